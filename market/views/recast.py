"""Recasts a submission in a user's columns. Points and models keep the market's width, with 0 elsewhere.

Every developer is compared in all of the user's columns. Distances over different sets of columns could not
be ranked, since fewer columns always look nearer. How columns and labels go together comes from one Gaussian,
fitted to a sample of the specifications. A recast model holds the submitted one whole, and gives away as
much.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wareyard.base import Floats, Ints
from wareyard.market.state import Holding
from wareyard.market.storage.models import StoredModel
from wareyard.methods.digest import digest_of
from wareyard.methods.rkme.specification import MAX_VALUE, Specification
from wareyard.methods.sketch.completion import Gaussian, Regression, joint_of
from wareyard.models.filling import Filling
from wareyard.models.model import ModelError
from wareyard.protocol.messages.parts import SpecPart
from wareyard.protocol.messages.terms import Terms

# So many specifications tell how the columns are related, however large the market is.
_MOST_SPECIFICATIONS = 256
# A specification this many times the usual size would swamp the moments of all the others.
_ABSURD = 100.0
_ROUNDS_CHARGED = 30


class Recaster:
    """In its Gaussians, the labels are further columns after the market's."""

    def __init__(self, parts: Sequence[SpecPart], terms: Terms) -> None:
        self._terms, self._width = terms, len(terms.columns)
        self._indicators = np.array(terms.indicators, int)
        # One for each set of columns comes first, so that no column is left out of a large market's sample.
        firsts = {part.lacks: part for part in reversed(parts)}
        self._sample = list(
            dict.fromkeys([*firsts.values(), *parts[:: 1 + len(parts) // _MOST_SPECIFICATIONS]])
        )
        self.flops = _ROUNDS_CHARGED * len(firsts) * self._width**3

    @cached_property
    def _joint(self) -> Gaussian:
        return joint_of([self._moments(part, part.labels) for part in _ordinary(self._sample)])

    @cached_property
    def _labels(self) -> Ints:
        return self._joint.columns[self._joint.columns >= self._width]

    def recast(self, holding: Holding, has: Ints) -> Holding | None:
        """For a user who `has` these columns. None if the developer has none of them."""
        part, models = holding
        if np.array_equal(own := part.covered, has):
            return holding
        # Only an absurd specification can have a column that the Gaussian lacks.
        if not np.isin(own, has).any() or not np.isin(own, self._joint.columns).all():
            return None
        read = np.intersect1d(has, self._joint.columns)
        new = np.setdiff1d(read, own)
        guess = self._joint.regression(new, own)
        filled = _filled(models, self._filling(part, read, new, guess), self._indicators)
        return Holding(self._specification(part, read, new, guess), tuple(filled))

    def _specification(self, part: SpecPart, read: Ints, new: Ints, guess: Regression) -> SpecPart:
        """Dropping coordinates gives the exact marginal. A `new` number is guessed, and a category is 0.

        Neither varies as real values do, so a developer who has more of the user's columns is nearer.
        """
        points, weights = part.specification.points, part.specification.weights
        moved = np.zeros(points.shape)
        moved[:, read] = points[:, read]
        moved[:, new] = guess(points[:, part.covered]) * ~np.isin(new, self._indicators)
        specification = Specification(moved.clip(-MAX_VALUE, MAX_VALUE), weights, self._terms.gamma)
        return SpecPart.pack(specification, columns=self._terms.columns, labels=part.labels, noise=part.noise)

    def _filling(self, part: SpecPart, read: Ints, new: Ints, guess: Regression) -> Filling:
        """Each table here has a row for each column that is read, and a last one of biases."""
        own = part.covered
        kept = np.isin(own, read)
        # A few points say little of many columns, so the whole market's covariance makes up for them.
        local = self._moments(part, None).towards(self._joint, len(own) / (len(own) + part.point_count))
        fill = local.extended(self._joint).regression(own[~kept], read)
        table = np.vstack([fill.weights, fill.biases])
        if not self._terms.classifying and len(new):
            # What is surprising in the user's further columns corrects the model's answer.
            picks, inputs = np.eye(len(table), len(read)), np.zeros((len(table), len(own)))
            inputs[:, kept], inputs[:, ~kept] = picks[:, np.isin(read, own)], table
            surprise = picks[:, ~np.isin(read, own)] - inputs @ guess.weights
            surprise[-1] -= guess.biases
            slopes = self._joint.regression(self._labels, np.concatenate([own, new])).weights[len(own) :]
            table = np.hstack([table, surprise @ slopes])
        return Filling(read, own[kept], own[~kept], table[:-1], table[-1])

    def _moments(self, part: SpecPart, labels: Floats | None) -> Gaussian:
        """Points and labels are averages. What is known of the rows' further variance is added."""
        own, weights = part.covered, part.specification.weights
        columns, points = own, part.specification.points[:, own]
        if labels is not None:
            columns, points = (
                np.r_[own, self._width + np.arange(labels.shape[1])],
                np.hstack([points, labels]),
            )
        moments = Gaussian.of(columns, points, weights)
        hot = np.flatnonzero(np.isin(own, self._indicators))
        shares = moments.mean[hot]
        moments.covariance[hot, hot] = np.maximum(moments.covariance[hot, hot], shares * (1 - shares))
        if labels is None:
            return moments
        if self._terms.classifying:
            unseen = np.diag(weights @ labels) - labels.T @ (labels * weights[:, None])
        else:
            unseen = np.array([[(part.noise or 0.0) ** 2]])
        moments.covariance[len(own) :, len(own) :] += unseen
        return moments


@dataclass(frozen=True, eq=False)
class _Filled:
    """Most models are never tried for a user, so each is rewritten only when it is read."""

    model: StoredModel
    filling: Filling
    indicators: Ints

    def read(self) -> bytes:
        """A model that this would take past a limit stays as it is, and gets 0 for what the user lacks."""
        model = self.model.load()
        with suppress(ModelError):
            model = self.filling.around(model, self.indicators)
        return model.onnx


def _filled(models: Iterable[StoredModel], filling: Filling, indicators: Ints) -> Iterable[StoredModel]:
    added = filling.weights.size + filling.biases.size
    for each in models:
        digest = digest_of(each.digest, *filling, indicators)
        yield StoredModel(
            digest, each.size + 4 * added, each.flops + 2 * added, _Filled(each, filling, indicators)
        )


def _ordinary(parts: list[SpecPart]) -> list[SpecPart]:
    def size(values: Floats | None) -> float:
        return 0.0 if values is None else float(np.abs(values).max())

    sizes = np.array(
        [(size(each.specification.points), max(size(each.labels), each.noise or 0)) for each in parts]
    )
    usual = np.quantile(sizes, 0.5, axis=0, method="lower")
    ordinary = ((sizes <= _ABSURD * usual) | (usual == 0)).all(axis=1)
    return [each for each, kept in zip(parts, ordinary, strict=True) if kept] or parts
