"""Small linear models and networks, run with numpy. For them a check and a session cost far more than a run.

Models of one architecture differ only in the bytes of their constants, and the check asks only that those be
finite. So a `Layout` that one model has passed with vouches for every other that matches it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wareyard.cache import remembered

Values = NDArray[np.float32]

_MOST_BYTES = 2**16
_TO_FLOAT32 = ("to", 1)  # the one attribute that a plain model may have, on a Cast that changes nothing


def _softmax(logits: Values) -> Values:
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


_OPERATORS: dict[str, Callable[..., Values]] = {
    "Gemm": lambda left, right, biases=0: left @ right + biases,
    "Add": np.add,
    "Cast": lambda values: values,
    "Mul": np.multiply,
    "Relu": lambda values: np.maximum(values, 0),
    "Sigmoid": lambda logits: 1 / (1 + np.exp(-logits)),
    "Softmax": _softmax,
    "TreeEnsemble": lambda sums: sums,
}


class _Constant(NamedTuple):
    name: str
    shape: tuple[int, ...]  # as a matrix, which is how it would be broadcast
    start: int
    end: int


class _Step(NamedTuple):
    operator: str
    inputs: tuple[str, ...]
    output: str


@dataclass(frozen=True)
class Layout:
    """`frame` holds the bytes before each constant and after the last, by their offsets.

    One that is `after_trees` is of a `Forest`'s rest, and is run on its sums.
    """

    frame: tuple[tuple[int, bytes], ...]
    constants: tuple[_Constant, ...]
    steps: tuple[_Step, ...]
    after_trees: bool

    def __reduce__(self) -> tuple[Any, ...]:
        """Models that reach a process one by one must still share their layout, to be run together."""
        return _shared_layout, (self.frame, self.constants, self.steps, self.after_trees)

    @classmethod
    def of(cls, checked: bytes, after_trees: bool = False) -> "Layout | None":
        """None unless the model is plain."""
        from wareyard.models.validation.check import parse

        if len(checked) > _MOST_BYTES:
            return None
        graph = parse(checked).graph
        for node in graph.node[after_trees:]:
            settings = [(each.name, each.i) for each in node.attribute]
            if node.op_type not in _OPERATORS or "" in node.input or settings not in ([], [_TO_FLOAT32]):
                return None
            if after_trees and "x" in node.input:
                return None
        if after_trees and graph.node[0].input != ["x"]:
            return None
        frame, constants, end = [], [], 0
        for tensor in graph.initializer:
            if tensor.data_type != tensor.FLOAT or len(tensor.dims) > 2:
                return None
            written, before = tensor.SerializeToString(), end
            end = checked.index(written, end) + len(written)  # The numbers are a tensor's last field.
            shape = (1, 1, *tensor.dims)[-2:]
            constants.append(_Constant(tensor.name, shape, end - len(tensor.raw_data), end))
            frame.append((before, checked[before : constants[-1].start]))
        steps = tuple(_Step(node.op_type, tuple(node.input), node.output[0]) for node in graph.node)
        return cls((*frame, (end, checked[end:])), tuple(constants), steps, after_trees)

    def matches(self, data: bytes) -> bool:
        """For bytes as long as the model's that it was taken from."""
        for start, part in self.frame:
            if not data.startswith(part, start):
                return False
        numbers = np.frombuffer(b"".join([data[each.start : each.end] for each in self.constants]), "<f4")
        return np.count_nonzero(np.isfinite(numbers)) == len(numbers)

    def run(self, models: Sequence[bytes], rows: Values) -> Values:
        """Of shape (models, rows, outputs). Each model has its own products, so company changes no score."""
        return self.run_on_each(models, [rows])[0]

    def run_on_each(self, models: Sequence[bytes], tables: Sequence[Values]) -> list[Values]:
        """`run` on each table of rows. The constants are read once."""
        values, found = {}, []
        for name, shape, start, end in self.constants:
            # They are copied, since BLAS may round differently on numbers that are not aligned.
            numbers = b"".join([data[start:end] for data in models])
            values[name] = np.ndarray((len(models), *shape), "<f4", numbers)
        with np.errstate(all="ignore"):  # The caller refuses scores that are not finite.
            for rows in tables:
                values["x"] = rows[None]
                for operator, inputs, output in self.steps:
                    values[output] = _OPERATORS[operator](*map(values.__getitem__, inputs))
                found.append(values[output])
        return found


def _shared_layout(*fields: Any) -> Layout:
    return remembered(("layout", fields), lambda: Layout(*fields), sum(len(part) for _, part in fields[0]))
