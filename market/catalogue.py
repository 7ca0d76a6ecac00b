"""What the market holds: each admitted learnware, and each distinct specification once."""

from dataclasses import dataclass

from wareyard.base import Floats
from wareyard.methods.specification import Specification
from wareyard.models.model import Model


@dataclass(frozen=True, eq=False)
class Learnware:
    """A model, its developer, the id of its specification, and any labels for its points."""

    model: Model
    developer: str
    specification: int
    labels: Floats | None = None


class Catalogue:
    """Ids are positions in `learnwares` and `specifications`.

    Models that share a specification share its id. As duplicates, they would waste anchors.
    """

    def __init__(self, classifying: bool) -> None:
        self.classifying = classifying
        self.learnwares: list[Learnware] = []
        self.specifications: list[Specification] = []
        self.described_by: list[list[int]] = []  # for each specification, its learnwares
        self._ids: dict[bytes, int] = {}

    def add(
        self, model: Model, specification: Specification, developer: str, labels: Floats | None = None
    ) -> int:
        """Returns the new learnware's id."""
        shared = self._ids.setdefault(specification.digest, len(self.specifications))
        if shared == len(self.specifications):
            self.specifications.append(specification)
            self.described_by.append([])
        self.described_by[shared].append(len(self.learnwares))
        self.learnwares.append(Learnware(model, developer, shared, labels))
        return len(self.learnwares) - 1
