"""How well models do on labelled specifications. An entry is measured when first needed, and kept."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from wareyard.base import Floats
from wareyard.cache import Recent
from wareyard.market.catalogue import Catalogue
from wareyard.market.meter import Meter
from wareyard.methods.labels import as_labels, squared_errors
from wareyard.methods.losses import NO_ANSWER
from wareyard.methods.specification import Specification
from wareyard.models.model import Model, ModelError

_ANSWERS: Recent[Floats] = Recent(128 * 2**20)


def answers(model: Model, specification: Specification, classifying: bool) -> Floats:
    """The model's scores at each point, in the form of labels; `NO_ANSWER` everywhere if it fails on them."""

    def run() -> Floats:
        try:
            return as_labels(model.scores(specification.points), classifying)
        except ModelError:
            return np.full((len(specification.points), model.outputs), NO_ANSWER)

    return _ANSWERS.get((model.digest, specification.digest, classifying), run, lambda got: got.nbytes + 400)


@dataclass(eq=False)
class Claim:
    """One developer's word for what is true at a specification's points. Another may claim otherwise."""

    specification: int
    learnwares: list[int]
    labels: Floats
    losses: dict[int, float] = field(default_factory=dict)  # root mean squared errors, by learnware

    def champions(self, count: int) -> list[int]:
        """The best of all the learnwares that any query has tried here."""
        return sorted(self.losses, key=self.losses.__getitem__)[:count]


class Appraisal:
    def __init__(self, catalogue: Catalogue, meter: Meter) -> None:
        self.catalogue, self._meter = catalogue, meter
        self._claims: dict[int, list[Claim]] = {}

    def claims(self, specification: int) -> list[Claim]:
        """Each lists its developer's learnwares, the best first."""
        if specification not in self._claims:
            by_developer: dict[str, list[int]] = {}
            for each in self.catalogue.described_by[specification]:
                by_developer.setdefault(self.catalogue.learnwares[each].developer, []).append(each)
            self._claims[specification] = [self._claim(specification, own) for own in by_developer.values()]
        return self._claims[specification]

    def errors(self, learnwares: Sequence[int], claim: Claim) -> Floats:
        """Squared errors, of shape (learnwares, points)."""
        return squared_errors(self.answers(learnwares, claim.specification), claim.labels)

    def losses(self, learnwares: Sequence[int], claim: Claim) -> Floats:
        if missing := [each for each in learnwares if each not in claim.losses]:
            weights = self.catalogue.specifications[claim.specification].weights
            measured = np.sqrt((self.errors(missing, claim) * weights).sum(axis=1))
            claim.losses.update(zip(missing, measured.tolist(), strict=True))
            self._meter.add(
                len(weights) * sum(self.catalogue.learnwares[each].model.flops for each in missing)
            )
        return np.array([claim.losses[each] for each in learnwares])

    def estimate(self, learnware: int, claim: Claim) -> float:
        """In the scenario's own measure: the error rate, or the RMSE against the labels."""
        if not self.catalogue.classifying:
            return float(self.losses([learnware], claim)[0])
        said = self.answers([learnware], claim.specification)[0].argmax(axis=1)
        right = claim.labels[np.arange(len(said)), said]
        return max(1 - float(self.catalogue.specifications[claim.specification].weights @ right), 0.0)

    def answers(self, learnwares: Sequence[int], specification: int) -> Floats:
        catalogue, where = self.catalogue, self.catalogue.specifications[specification]
        models = (catalogue.learnwares[each].model for each in learnwares)
        return np.array([answers(model, where, catalogue.classifying) for model in models])

    def _claim(self, specification: int, own: list[int]) -> Claim:
        """Without labels, the developer's models stand in for them, as in ELSI's Eq. 5."""
        labels = self.catalogue.learnwares[own[0]].labels
        if labels is None:
            labels = np.median(self.answers(own, specification), axis=0)
        claim = Claim(specification, own, labels.astype(np.float64))
        self.losses(own, claim)
        own.sort(key=claim.losses.__getitem__)
        return claim
