"""What a search of `wareyard.Market` found, and what its user can do with it at home."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

from numpy.typing import ArrayLike, NDArray

from wareyard.api import sparse_rows
from wareyard.api.task import Rows, Task
from wareyard.base import Floats
from wareyard.errors import InputError
from wareyard.methods.losses import decisions
from wareyard.methods.sketch.labels import as_labels
from wareyard.models.model import Model, ModelError
from wareyard.parties.user.adapting import Adapted
from wareyard.parties.user.choosing import Blend, Choosing
from wareyard.runtime.threads import single_threaded


@dataclass(frozen=True, eq=False)
class Match:
    """What a search found. `names` are the delivered learnwares, the best first.

    `predictions` and `probabilities` are for the rows that were searched with, from all delivered models
    together, and are None after a search by specification. `generalist` says whether the market's own model
    is among those.

    `estimate` is the error rate or RMSE to expect of `predictions`, with a 90% `interval`. Both are None
    unless the method is the default and the nearby developers stated their losses. `trusted` is false if
    nothing in the market should be trusted. `fits` is false if nothing in it resembles the rows, and `zeta`
    is their distance to it.

    `missing` has the columns that the best model was fitted on and the rows lack. It estimates them from the
    others. A missing category is filled in only where one is nearly sure. Elsewhere the model gets one that
    it has never seen, which can bias trees.
    """

    names: tuple[str, ...]  # of the delivered learnwares, the best first
    fits: bool
    zeta: float | None
    predictions: NDArray[Any] | None = field(repr=False)  # for the rows that were searched with
    probabilities: Floats | None = field(repr=False)  # behind them, in the order of the market's classes
    generalist: bool  # whether the market's own model came with the learnwares
    estimate: float | None
    interval: tuple[float, float] | None
    trusted: bool
    missing: tuple[str, ...]  # the columns that the best model was fitted on, and has to estimate here
    _first: Model = field(repr=False)
    _models: Mapping[int, Model] = field(repr=False)
    _choosing: Choosing | None = field(repr=False)
    _task: Task = field(repr=False)
    _searched: Rows | None = field(repr=False)  # None after a search by description alone
    _lacks: tuple[int, ...] = field(repr=False)  # the places of the columns that its models do without
    _adapted: Adapted | None = field(default=None, repr=False)

    @property
    def onnx(self) -> bytes:
        """The best model. It takes rows from `Market.encode`, and does not add a run's `data.offset` back."""
        return self._first.onnx

    def predict(self, X: ArrayLike, *, combined: bool = False) -> NDArray[Any]:
        """The best model's labels or values for any rows, or those of all the models `combined`.

        A match `with_labels` always combines.
        """
        return self._task.labels(decisions(self._scores(self._rows(X), combined), self._task.classifying))

    def predict_proba(self, X: ArrayLike, *, combined: bool = False) -> Floats:
        """The class probabilities behind `predict`, with a column for each of the market's classes."""
        if not self._task.classifying:
            raise InputError("This market predicts values, so it has no class probabilities. Use predict().")
        return as_labels(self._scores(self._rows(X), combined), True)

    def with_labels(self, X: ArrayLike, y: ArrayLike) -> Self:
        """A match that has learnt from these labelled rows too. The market hears nothing of them.

        It starts afresh from what was delivered. It has no estimate, since that was made without them.
        """
        task, rows = self._task, self._rows(X)
        with single_threaded():
            adapted = Adapted(
                rows.X,
                self._blend(rows),
                task.targets(y, len(rows.X)),
                task.classes,
                (self._searched or rows).X,
                task.heading.seed,
            )
        learnt = replace(self, estimate=None, interval=None, _adapted=adapted)
        return learnt if self.predictions is None else learnt._answered()

    def _answered(self) -> Self:
        """With its predictions made afresh, for the rows that were searched with."""
        assert self._searched
        task, scores = self._task, self._scores(self._searched, True)
        predictions = task.labels(decisions(scores, task.classifying))
        return replace(self, predictions=predictions, probabilities=scores if task.classifying else None)

    def _rows(self, given: ArrayLike) -> Rows:
        rows, spared = self._task.rows(given, self._searched), set(self._lacks)
        if needed := [name for name, places in rows.missing.items() if not spared.issuperset(places)]:
            raise InputError(
                f"The rows lack the column {needed[0]!r}, which this match reads. Search with these rows to "
                "get models that do without it."
            )
        X = rows.X.copy()
        X[:, self._lacks] = 0
        return rows._replace(X=X)

    def _scores(self, rows: Rows, combined: bool) -> Floats:
        if not (combined or self._adapted):
            return _run(self._first, rows)
        with single_threaded():
            blend = self._blend(rows)
            return self._adapted.scores(rows.X, blend) if self._adapted else blend.scores

    def _blend(self, rows: Rows) -> Blend:
        """As in a search, a model that fails on any of the rows is left out."""
        scores = {}
        for place, model in self._models.items():
            with suppress(ModelError):
                scores[place] = _run(model, rows)
        if not scores:
            raise InputError("Every delivered model fails on these rows.")
        if self._choosing is None:
            return Blend.evenly(scores, self._task.classifying)
        return self._choosing.blend(scores, self._choosing.tie(rows.X))


def _run(model: Model, rows: Rows) -> Floats:
    return model.scores(rows.X) if rows.matrix is None else sparse_rows.scores_of(model, rows.matrix)
