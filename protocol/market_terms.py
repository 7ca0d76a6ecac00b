"""What every party of one market agrees on before the first message."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

from wareyard.methods.specification import Specification, SpecificationSettings
from wareyard.protocol.parts import SpecPart, column_fingerprint

WirePrecision: TypeAlias = Literal["float32", "float16", "8-bit"]


@dataclass(frozen=True)
class Terms:
    """The task, the kernel, and how queries are encoded. `classes` is None for regression."""

    columns: tuple[str, ...]
    classes: int | None
    gamma: float
    specification: SpecificationSettings = SpecificationSettings()  # noqa: RUF009  (it is frozen)
    precision: WirePrecision = "float32"
    compress: bool = False
    sparse_weights: bool = False

    @property
    def classifying(self) -> bool:
        return self.classes is not None

    @cached_property
    def fingerprint(self) -> bytes:
        return column_fingerprint(self.columns)

    def pack(self, specification: Specification) -> SpecPart:
        """A specification as it travels in a query."""
        return SpecPart.pack(specification, self.precision, self.compress, columns=self.columns)

    def objection(self, part: SpecPart) -> Literal["kernel", "columns", "points"] | None:
        """Why a specification has no place in this market, if it has none."""
        points, columns = part.specification.points.shape
        if part.specification.gamma != self.gamma:
            return "kernel"
        if columns != len(self.columns) or part.columns != self.fingerprint:
            return "columns"
        return "points" if points > self.specification.size else None
