"""A model as parties hold it: the bytes of a checked ONNX graph.

ONNX and its runtime are imported on first use, so a process that only carries models pays for neither.
"""

import hashlib
from collections import deque
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wareyard.base import Floats
from wareyard.cache import remembered
from wareyard.models.limits import MAX_BYTES, ModelError, first_line, require
from wareyard.models.plain import Layout

__all__ = ["Model", "ModelError"]

_Facts: TypeAlias = tuple[int, int, int, int, Layout | None]


@dataclass(frozen=True, slots=True)
class Model:
    """A function from (n, inputs) to (n, outputs), both float32. Make one with `from_bytes`."""

    onnx: bytes = field(repr=False, compare=False)
    digest: bytes = field(repr=False)  # SHA-256 of `onnx`
    inputs: int
    outputs: int
    flops: int  # an estimate, for one row
    rows_a_call: int = field(repr=False)
    _layout: Layout | None = field(default=None, repr=False, compare=False)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Model":
        """Checks bytes from anyone. Raises `ModelError` with the reason for a refusal."""
        require(len(data) <= MAX_BYTES, f"the model has {len(data):,} bytes; the limit is {MAX_BYTES:,}")
        data = bytes(data)
        digest = hashlib.sha256(data).digest()

        def check() -> _Facts:
            alike: deque[_Facts] = remembered(("layouts", len(data)), lambda: deque(maxlen=8), 8 * len(data))
            if known := next((each for each in alike if each[-1] and each[-1].matches(data)), None):
                return known
            from wareyard.models.validation.check import check_graph

            facts = check_graph(data)
            cls(data, digest, *facts)._run(np.zeros((1, facts.inputs), np.float32))
            if layout := Layout.of(data):
                alike.append((*facts, layout))
            return *facts, layout

        return cls(data, digest, *remembered(("checked", digest), check))

    def scores(self, X: Floats) -> NDArray[np.float32]:
        """A row of scores for each row of X: one for each class, or the predicted value."""
        rows = np.ascontiguousarray(X, dtype=np.float32)
        require(
            rows.ndim == 2 and rows.shape[1] == self.inputs,
            f"the model takes rows of {self.inputs} columns, and was given the shape {rows.shape}",
        )
        scores = np.empty((len(rows), self.outputs), np.float32)
        for start in range(0, len(rows), self.rows_a_call):
            batch = slice(start, start + self.rows_a_call)
            scores[batch] = self._run(rows[batch])
        require(np.isfinite(scores).all(), "the model gave a score that is not finite")
        return scores

    def tensors(self) -> list[NDArray[Any]]:
        """Every numeric constant in the graph: all that its holder can read without running it."""
        from wareyard.models.validation.check import constants

        return constants(self.onnx)

    def _run(self, rows: NDArray[np.float32]) -> NDArray[np.float32]:
        if self._layout:
            return self._layout.run(self.onnx, rows)
        try:
            memory = 2**17 + 3 * len(self.onnx)
            session = remembered(("session", self.digest), lambda: open_session(self.onnx), memory)
            (scores,) = session.run(None, {"x": rows})
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise ModelError(f"the model does not run: {first_line(error)}") from error
        require(scores.shape == (len(rows), self.outputs), "the model's output has not the declared shape")
        return scores


def open_session(data: bytes) -> Any:
    """One thread on the CPU, so that scores do not depend on the machine's load or its core count."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = False  # An arena would hold each idle session's peak memory.
    options.enable_mem_pattern = False
    options.log_severity_level = 4
    # Left to guess, the runtime reads bytes 4 to 7 and may hand the rest to another parser.
    options.add_session_config_entry("session.load_model_format", "ONNX")
    return onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"], enable_fallback=0)
