"""From the end of a descent to a few finalists, and the few models that are worth trying on them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import compress, islice
from statistics import median_low

import numpy as np

from wareyard.market.search.sketch.appraisal import Appraisal, Claim
from wareyard.market.search.sketch.disputes import outvoted
from wareyard.methods.sketch.decoding import SLIGHT
from wareyard.methods.sketch.routing import sharpen
from wareyard.protocol.messages.elsi import MAX_CANDIDATES

FINALISTS = 6
_RUNNERS_UP = 14
# Models tried from each finalist's developer, each runner-up's, and each finalist's earlier queries.
_OWN, _NEARBY, _CHAMPIONS = 8, 2, 2
_FROM_ONE_DEVELOPER = 2
# Labels or errors this many times the usual size would swamp every sum and average that they entered.
_ABSURD = 1e3


class Reranker:
    """`finalists` are claims and `candidates` are learnwares, both with the likeliest first."""

    def __init__(
        self,
        appraisal: Appraisal,
        ranked: Sequence[int],
        shares: Mapping[int, float],
        deliverable: Callable[[int], bool],
        screen: bool,
    ) -> None:
        """Only `screen` lets a vote drop a finalist: honest developers can disagree about like rows too."""
        self._appraisal = appraisal
        claims = (claim for specification in ranked for claim in appraisal.claims(specification))
        leading = plausible(list(islice(claims, FINALISTS + _RUNNERS_UP)))
        entrants = _entrants(appraisal, leading[:FINALISTS], leading[FINALISTS:])
        doubted = outvoted(appraisal, leading[:FINALISTS], entrants) if screen else []
        self.finalists = [claim for claim in leading[:FINALISTS] if claim not in doubted] or leading[:1]
        weights = np.array([shares.get(claim.specification, 0.0) + SLIGHT for claim in self.finalists])
        self.weights = sharpen(weights)
        entrants = [each for each in entrants if deliverable(each)] or entrants
        losses = appraisal.table(entrants, self.finalists)
        if not appraisal.classifying:
            usual = np.quantile(losses, 0.5, axis=1, keepdims=True, method="lower")
            sane = ((losses <= _ABSURD * usual) | (usual == 0)).any(axis=0)
            entrants, losses = list(compress(entrants, sane)), losses[:, sane]
        overall = np.argsort(self.weights @ losses, kind="stable")
        places = dict.fromkeys([overall[0], *losses[: MAX_CANDIDATES // 2].argmin(axis=1), *overall])
        self.candidates = self._varied([entrants[place] for place in places])

    def estimate(self, learnware: int) -> float:
        return float(self.weights @ [self._appraisal.estimate(learnware, each) for each in self.finalists])

    def _varied(self, learnwares: list[int]) -> list[int]:
        """One developer's models make the same mistakes, so averaging many of them gains little."""
        listed: Counter[str] = Counter()
        kept = []
        for each in learnwares:
            developer = self._appraisal.catalogue.learnwares[each].developer
            listed[developer] += 1
            if listed[developer] <= _FROM_ONE_DEVELOPER:
                kept.append(each)
        return kept[:MAX_CANDIDATES]


def plausible(claims: list[Claim], lead: bool = True) -> list[Claim]:
    """If the first claim may `lead`, it sets the scale too: a user whose task is of another size keeps it."""
    sizes = [float(np.abs(claim.labels).max()) for claim in claims]
    usual = max(sizes[0] * lead, median_low(sizes))
    return [claim for claim, size in zip(claims, sizes, strict=True) if size <= _ABSURD * usual or not usual]


def _entrants(appraisal: Appraisal, finalists: list[Claim], runners_up: list[Claim]) -> list[int]:
    groups = [
        *(claim.learnwares[:_OWN] for claim in finalists),
        *(appraisal.champions(claim, _CHAMPIONS) for claim in finalists),
        *(claim.learnwares[:_NEARBY] for claim in runners_up),
    ]
    return list(dict.fromkeys(each for group in groups for each in group))
