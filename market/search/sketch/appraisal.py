"""How well models do on labelled specifications. An entry is measured when first needed, and kept."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np

from wareyard.base import Floats
from wareyard.market.flops import FlopCounter
from wareyard.market.registry.changes import Measured
from wareyard.market.registry.refinements import Column
from wareyard.market.state import MarketState
from wareyard.market.storage.models import scores_at, scores_at_each
from wareyard.methods.losses import NO_ANSWER
from wareyard.methods.rkme.specification import Specification
from wareyard.methods.sketch.labels import as_labels, squared_errors
from wareyard.models.model import Model, ModelError, scores_together

# With so few operations a row, running a model among others costs less than remembering its scores.
_LIGHT = 256


@dataclass(eq=False)
class Claim:
    """One developer's word for what is true at a specification's points. Another may claim otherwise."""

    specification: int
    where: Specification
    developer: str
    learnwares: list[int]
    labels: Floats
    losses: Column  # root mean squared errors
    noise: float | None  # the loss that the developer expects of a good model, if it said


class Appraisal:
    def __init__(self, state: MarketState, flops: FlopCounter) -> None:
        self.catalogue, self.classifying = state.catalogue, state.terms.classifying
        self._refinements, self._flops, self._worklog = state.refinements, flops, state.worklog
        self._outputs = state.terms.classes or 1
        self._claims: dict[int, list[Claim]] = {}

    def claims(self, specification: int) -> list[Claim]:
        """Each lists its developer's learnwares, the best first."""
        if specification not in self._claims:
            by_developer: dict[str, list[int]] = {}
            for each in self.catalogue.described_by[specification]:
                by_developer.setdefault(self.catalogue.learnwares[each].developer, []).append(each)
            self._claims[specification] = [self._claim(specification, own) for own in by_developer.values()]
        return self._claims[specification]

    def forget(self, specifications: Iterable[int]) -> None:
        for each in specifications:
            self._claims.pop(each, None)

    def champions(self, claim: Claim, count: int) -> list[int]:
        """The best of all the learnwares that any query has tried here."""
        return self.best_tried(claim.specification, claim.developer, count)

    def best_tried(self, specification: int, developer: str, count: int) -> list[int]:
        losses = self._refinements.column(specification, developer)
        held = (each for each in losses if each in self.catalogue.learnwares)
        return sorted(held, key=losses.__getitem__)[:count]

    def has_losses(self, specification: int, developer: str) -> bool:
        return bool(self._refinements.column(specification, developer))

    def note(self, specification: int, developer: str, losses: Mapping[int, float]) -> dict[int, float]:
        """Keep and pay for those of the losses that are new, which it returns."""
        column, catalogue = self._refinements.column(specification, developer), self.catalogue
        if new := {each: loss for each, loss in losses.items() if each not in column}:
            self._refinements.note(Measured(specification, developer, new))
            points = len(catalogue.specifications[specification].weights)
            self._flops.add(points * sum(catalogue.learnwares[each].model.flops for each in new))
        return new

    def errors(self, learnwares: Sequence[int], claim: Claim) -> Floats:
        """Squared errors, of shape (learnwares, points)."""
        return squared_errors(self.answers(learnwares, claim.where), claim.labels)

    def losses(self, learnwares: Sequence[int], claim: Claim) -> Floats:
        return self.table(learnwares, [claim])[0]

    def table(self, learnwares: Sequence[int], claims: Sequence[Claim]) -> Floats:
        """Losses, of shape (claims, learnwares)."""
        lacking = {claim: [each for each in learnwares if each not in claim.losses] for claim in claims}
        if lacking := {claim: missing for claim, missing in lacking.items() if missing}:
            measured = self._worklog.arrays("losses", partial(self._measure, lacking))
            for (claim, missing), losses in zip(lacking.items(), measured, strict=True):
                self.note(
                    claim.specification, claim.developer, dict(zip(missing, losses.tolist(), strict=True))
                )
        return np.array([[claim.losses[each] for each in learnwares] for claim in claims])

    def estimate(self, learnware: int, claim: Claim) -> float:
        """For one that has been tried here, in the scenario's measure: the error rate, or the RMSE."""
        if not self.classifying:
            return math.hypot(claim.losses[learnware], claim.noise or 0.0)
        said = self.answers([learnware], claim.where)[0].argmax(axis=1)
        return max(1 - float(claim.where.weights @ claim.labels[np.arange(len(said)), said]), 0.0)

    def answers(self, learnwares: Sequence[int], where: Specification) -> Floats:
        """Each model's scores at each point, in the form of labels; `NO_ANSWER` if it fails on them."""
        answers = np.full((len(learnwares), len(where.weights), self._outputs), NO_ANSWER)
        light: dict[int, Model] = {}
        for place, each in enumerate(learnwares):
            model = self.catalogue.learnwares[each].model
            if model.flops <= _LIGHT:
                try:
                    light[place] = model.load()
                except ModelError:
                    continue
            elif (scores := scores_at(model, where)) is not None:
                answers[place] = as_labels(scores, self.classifying)
        if light:
            together = scores_together(list(light.values()), where.points)
            ran = ~np.isnan(together[:, 0, 0])
            places, together = list(compress(light, ran.tolist())), together[ran]
            if places:
                answers[places] = (
                    [as_labels(each, True) for each in together] if self.classifying else together
                )
        return answers

    def _measure(self, wanted: Mapping[Claim, Sequence[int]]) -> list[Floats]:
        if len(wanted) > 1:
            self._run_ahead(wanted)
        return [
            np.sqrt((self.errors(learnwares, claim) * claim.where.weights).sum(axis=1))
            for claim, learnwares in wanted.items()
        ]

    def _run_ahead(self, wanted: Mapping[Claim, Sequence[int]]) -> None:
        """A heavy model runs quicker at all its claims in one go. Its scores are then remembered."""
        places: dict[int, list[Specification]] = {}
        for claim, learnwares in wanted.items():
            for each in learnwares:
                places.setdefault(each, []).append(claim.where)
        for each, specifications in places.items():
            if (model := self.catalogue.learnwares[each].model).flops > _LIGHT:
                scores_at_each(model, specifications)

    def _claim(self, specification: int, own: list[int]) -> Claim:
        """Without labels, the developer's models stand in for them, as in ELSI's Eq. 5."""
        first, where = self.catalogue.learnwares[own[0]], self.catalogue.specifications[specification]
        labels = np.median(self.answers(own, where), axis=0) if first.labels is None else first.labels
        losses = self._refinements.column(specification, first.developer)
        claim = Claim(
            specification, where, first.developer, own, labels.astype(np.float64), losses, first.noise
        )
        self.losses(own, claim)
        own.sort(key=losses.__getitem__)
        return claim
