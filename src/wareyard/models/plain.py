"""Small linear models and networks, run with numpy. For them a check and a session cost far more than a run.

Models of one architecture differ only in the bytes of their constants, and the check asks only that those be
finite. So a `Layout` that one model has passed with vouches for every other that matches it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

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
}


class _Constant(NamedTuple):
    name: str
    shape: tuple[int, ...]
    start: int
    end: int


class _Step(NamedTuple):
    operator: str
    inputs: tuple[str, ...]
    output: str


@dataclass(frozen=True)
class Layout:
    """`frame` holds the bytes before each constant and after the last, by their offsets."""

    frame: tuple[tuple[int, bytes], ...]
    constants: tuple[_Constant, ...]
    steps: tuple[_Step, ...]

    @classmethod
    def of(cls, checked: bytes) -> "Layout | None":
        """None unless the model is plain."""
        from wareyard.models.validation.check import parse

        if len(checked) > _MOST_BYTES:
            return None
        graph = parse(checked).graph
        for node in graph.node:
            settings = [(each.name, each.i) for each in node.attribute]
            if node.op_type not in _OPERATORS or "" in node.input or settings not in ([], [_TO_FLOAT32]):
                return None
        frame, constants, end = [], [], 0
        for tensor in graph.initializer:
            if tensor.data_type != tensor.FLOAT or len(tensor.dims) > 2:
                return None
            written, before = tensor.SerializeToString(), end
            end = checked.index(written, end) + len(written)  # The numbers are a tensor's last field.
            constants.append(_Constant(tensor.name, tuple(tensor.dims), end - len(tensor.raw_data), end))
            frame.append((before, checked[before : constants[-1].start]))
        steps = tuple(_Step(node.op_type, tuple(node.input), node.output[0]) for node in graph.node)
        return cls((*frame, (end, checked[end:])), tuple(constants), steps)

    def matches(self, data: bytes) -> bool:
        """For bytes as long as the model's that it was taken from."""
        return all(data.startswith(part, start) for start, part in self.frame) and all(
            np.isfinite(values).all() for values in self._constants(data).values()
        )

    def run(self, data: bytes, rows: Values) -> Values:
        values = self._constants(data) | {"x": rows}
        with np.errstate(all="ignore"):  # The caller refuses scores that are not finite.
            for operator, inputs, output in self.steps:
                values[output] = _OPERATORS[operator](*map(values.__getitem__, inputs))
        return values[output]

    def _constants(self, data: bytes) -> dict[str, Values]:
        """Each is copied, since BLAS may round differently on numbers that are not aligned."""
        return {
            name: np.frombuffer(data[start:end], "<f4").reshape(shape)
            for name, shape, start, end in self.constants
        }
