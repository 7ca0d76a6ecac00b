"""A model as parties hold it: the bytes of a checked ONNX graph.

ONNX and its runtime are imported on first use, so a process that only carries models pays for neither.
"""

import hashlib
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wareyard.base import Floats
from wareyard.cache import remembered
from wareyard.models.forest import Forest
from wareyard.models.limits import MAX_BYTES, ModelError, first_line, require
from wareyard.models.plain import Layout, Values

__all__ = ["Model", "ModelError", "scores_together"]

_Facts: TypeAlias = tuple[int, int, int, int, Layout | None]

_FLOPS_A_BATCH = 2**22  # It bounds the values that a batch of models computes, too.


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
        if len(data) > MAX_BYTES:
            raise ModelError(f"the model has {len(data):,} bytes; the limit is {MAX_BYTES:,}")
        data = bytes(data)
        digest = hashlib.sha256(data).digest()
        return cls(data, digest, *remembered(("checked", digest), lambda: _check(data, digest)))

    def scores(self, X: Floats) -> NDArray[np.float32]:
        """A row of scores for each row of X: one for each class, or the predicted value."""
        rows = np.ascontiguousarray(X, dtype=np.float32)
        if rows.ndim != 2 or rows.shape[1] != self.inputs:
            raise ModelError(
                f"the model takes rows of {self.inputs} columns, and was given the shape {rows.shape}"
            )
        scores = np.empty((len(rows), self.outputs), np.float32)
        for start in range(0, len(rows), self.rows_a_call):
            batch = slice(start, start + self.rows_a_call)
            scores[batch] = self._run(rows[batch])
        require(np.isfinite(scores).all(), "the model gave a score that is not finite")
        return scores

    def scores_on_each(self, tables: Sequence[Floats]) -> list[NDArray[np.float32] | None]:
        """`scores` of each table, bit for bit, or None where it fails. Small tables share the fixed costs."""
        singles = [np.ascontiguousarray(each, dtype=np.float32) for each in tables]
        fit = all(each.shape[1:] == (self.inputs,) and 0 < len(each) <= self.rows_a_call for each in singles)
        if not (self._layout and fit):
            return list(map(self._scores_or_none, singles))
        found = self._run_in_numpy(self._layout, singles)
        return [each if np.count_nonzero(np.isfinite(each)) == each.size else None for each in found]

    def tensors(self) -> list[NDArray[Any]]:
        """Every numeric constant in the graph: all that its holder can read without running it."""
        from wareyard.models.validation.check import constants

        return constants(self.onnx)

    def _scores_or_none(self, X: Floats) -> NDArray[np.float32] | None:
        try:
            return self.scores(X)
        except ModelError:
            return None

    def _run_in_numpy(self, layout: Layout, tables: Sequence[Values]) -> list[Values]:
        plain = self.onnx
        if layout.after_trees:
            forest = _forest(self.onnx, self.digest)
            assert forest
            with np.errstate(all="ignore"):
                plain, sums = forest.rest, forest.sums(np.concatenate(tables))
            tables = [sums[start:end].copy() for start, end in pairwise([0, *accumulate(map(len, tables))])]
        return [each[0] for each in layout.run_on_each([plain], tables)]

    def _run(self, rows: NDArray[np.float32]) -> NDArray[np.float32]:
        if self._layout:
            return self._run_in_numpy(self._layout, [rows])[0]
        try:
            memory = 2**17 + 3 * len(self.onnx)
            session = remembered(("session", self.digest), lambda: open_session(self.onnx), memory)
            (scores,) = session.run(None, {"x": rows})
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise ModelError(f"the model does not run: {first_line(error)}") from error
        require(scores.shape == (len(rows), self.outputs), "the model's output has not the declared shape")
        return scores


def _check(data: bytes, digest: bytes) -> _Facts:
    """The full check, unless a model of the same layout has passed it."""
    forest = _forest(data, digest) if Forest.may_be_in(data) else None
    plain, in_trees = (forest.rest, forest.flops) if forest else (data, 0)
    key = "layouts", len(plain), bool(forest)
    alike: deque[_Facts] = remembered(key, lambda: deque(maxlen=8), 8 * len(plain))
    for inputs, outputs, flops, rows_a_call, layout in alike:
        if layout and layout.matches(plain):
            return inputs, outputs, flops + in_trees, rows_a_call, layout
    from wareyard.models.validation.check import check_graph

    facts = check_graph(data)
    layout = Layout.of(plain, after_trees=bool(forest))
    Model(data, digest, *facts)._run(np.zeros((1, facts.inputs), np.float32))
    if layout:
        alike.append((*facts._replace(flops=facts.flops - in_trees), layout))
    return *facts, layout


def _forest(data: bytes, digest: bytes) -> Forest | None:
    return remembered(("forest", digest), lambda: Forest.of(data), lambda got: got.nbytes if got else 0)


def scores_together(models: Sequence[Model], X: Floats) -> NDArray[np.float32]:
    """Each model's `scores`, bit for bit, of shape (models, rows, outputs). One that fails has only NaN.

    They must have equally many outputs. Plain ones of one layout are run in batches.
    """
    rows = np.ascontiguousarray(X, dtype=np.float32)
    scores = np.empty((len(models), len(rows), models[0].outputs), np.float32)
    alike: dict[int, list[int]] = {}
    for place, model in enumerate(models):
        alike.setdefault(id(model._layout or model), []).append(place)
    for places in alike.values():
        first = models[places[0]]
        fits = rows.shape[1:] == (first.inputs,) and 0 < len(rows) <= first.rows_a_call
        if fits and first._layout and not first._layout.after_trees:
            step = 1 + _FLOPS_A_BATCH // (len(rows) * first.flops)
            for start in range(0, len(places), step):
                batch = places[start : start + step]
                scores[batch] = first._layout.run([models[place].onnx for place in batch], rows)
            continue
        for place in places:
            found = models[place]._scores_or_none(rows)
            scores[place] = np.nan if found is None else found
    if np.count_nonzero(finite := np.isfinite(scores)) < scores.size:
        scores[~finite.all(axis=(1, 2))] = np.nan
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
