"""Whether the members suit what is audited. On columns in the wrong order or units, every attack fails."""

from collections.abc import Iterator

import numpy as np

from wareyard.audit.attacks.candidates import Game
from wareyard.audit.attacks.membership import row_losses
from wareyard.audit.findings.statistics import Scored, rank_test
from wareyard.base import Floats, Ints, stream
from wareyard.methods.rkme.specification import Specification
from wareyard.scenarios.data.dataset import FeatureSchema
from wareyard.scenarios.data.notes import some

_CHECK = "Unless that is expected, check the columns' order and scaling"
_OR_ELSE = "on other rows than its own, attacks miss a leak."
_LEVEL = 0.01


def losses(scores: Floats, game: Game) -> dict[str, float]:
    """The error rate or the RMSE, on the members and on the controls."""
    y = game.candidates.y
    return {
        name: _loss(scores[side], y[side])
        for name, side in (("members", game.member), ("controls", ~game.member))
    }


def _loss(scores: Floats, y: Ints | Floats) -> float:
    if scores.shape[1] > 1:
        return float((scores.argmax(axis=1) != y).mean())
    return float(np.sqrt(np.mean((scores[:, 0] - y) ** 2)))


def model_misfit(scores: Floats, game: Game) -> Iterator[str]:
    scores, y = scores[game.member], game.candidates.y[game.member]
    classes = range(scores.shape[1]) if scores.shape[1] > 1 else None
    constant = 1 - np.bincount(y.astype(int)).max() / len(y) if classes else y.std()
    shuffled = stream(0, "audit", "misfit").permutation(y)
    # Where one class is rare, a sound model may err as often as a constant, and still rank the rows.
    apart = Scored(row_losses(scores, shuffled, classes), row_losses(scores, y, classes))
    if _loss(scores, y) > 1.1 * constant or (
        _loss(scores, y) > 0.9 * constant and rank_test([apart]) > _LEVEL
    ):
        also = ", and the order of the classes" if classes else ""
        yield f"On the members, the model does no better than a constant. {_CHECK}{also}: {_OR_ELSE}"


def specification_misfit(specification: Specification, X: Floats, schema: FeatureSchema) -> Iterator[str]:
    """Points are means of rows, so they have the rows' mean, and vary no more than the rows do."""
    mean, spread = X.mean(axis=0, dtype=np.float64), X.std(axis=0, dtype=np.float64)
    off = specification.points - mean
    centre, reach = np.abs(specification.weights @ off), np.sqrt(specification.weights @ off**2)
    # A private specification's noise is as large in a column that hardly varies as in any other.
    unit = np.maximum(spread, np.median(spread))
    far = (unit > 0) & ((centre > unit) | (reach > 3 * unit))
    if far.any():
        columns = some((schema.columns[at] for at in np.flatnonzero(far)), 3)
        yield f"The specification's points lie far from the members in {columns}. {_CHECK}: {_OR_ELSE}"
