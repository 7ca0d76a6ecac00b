"""The user's side of the default search: it chooses models without labels, and combines them row by row."""

from collections.abc import Mapping, Sequence

import numpy as np

from wareyard.base import Floats
from wareyard.methods.rkme.mixture import Mixture
from wareyard.methods.sketch.labels import as_labels
from wareyard.methods.sketch.routing import ErrorMap, evidence
from wareyard.parties.user.elsi import AnchorUser
from wareyard.parties.user.home import KnownLabels
from wareyard.protocol.messages.base import Message
from wareyard.protocol.messages.elsi import Decline, Delivery
from wareyard.protocol.messages.parts import ModelPart
from wareyard.protocol.messages.sketch import Choice, Shortlist, Sketches
from wareyard.protocol.port import Port

# Added to each share before labels are weighed, so that they can overturn what the market was sure of.
_OPEN_MIND = 0.05


class SketchUser(AnchorUser):
    """It weighs sketches as it would any anchors, and then chooses from the shortlist."""

    _choosing: "Choosing | None" = None

    def _visit(self, port: Port) -> None:
        self._choosing = None
        super()._visit(port)

    def _reply(self, port: Port, question: Message) -> Message | None:
        home = self.home
        match question:
            case Sketches(anchors):
                named = [not size for size in anchors.sizes]
                return self._answer(port, anchors.ids, home.terms.unpack(anchors), named, frugal=True)
            case Shortlist(finalists, errors):
                weighing = self._weigh(port, finalists.ids, home.terms.unpack(finalists), afresh=True)
                if weighing is None:
                    return Decline()
                self._choosing = Choosing(home.X, weighing.mixture, errors.values)
                port.work(self._choosing.flops)
                return Choice(self._choosing.choose(home.terms.models, weighing.private))
        return super()._reply(port, question)

    def _use(self, port: Port, delivery: Delivery) -> None:
        super()._use(port, delivery)
        if self._choosing:  # The finalists are more detailed than anything whose weights the market saw.
            self._answers[-1].zeta, self._answers[-1].fits = self._choosing.zeta, self._choosing.fits

    def _wanted(self, delivery: Delivery) -> dict[int, ModelPart]:
        """By their rows of the shortlist."""
        first, *others = self._choosing.chosen if self._choosing else (0,)
        return {first: delivery.model} | {
            c.candidate: c.model for c in delivery.companions if c.candidate in others
        }

    def _combine(self, scores: Mapping[int, Floats]) -> tuple[Floats, Floats]:
        assert self._choosing
        known = self.home.known_labels(leave_out=False) if self.home.settings.known_labels else None
        return self._choosing.combine(scores, self.home.terms.classifying, known)


class Choosing:
    """`mixture` is of the first finalists or all of them, and `errors` is the shortlist's table."""

    def __init__(self, X: Floats, mixture: Mixture, errors: Floats) -> None:
        points = sum(len(each.weights) for each in mixture.anchors)
        self._map = ErrorMap(mixture.anchors, mixture.weights, np.exp(errors[:, :points], dtype=np.float64))
        self._ties = self._map.ties(X)
        self.flops = 2 * X.size * points
        self.zeta = mixture.zeta
        self.fits = bool(mixture.zeta**2 <= mixture.weights @ mixture.gram @ mixture.weights)
        self.chosen: Sequence[int] = ()

    def choose(self, count: int, private: bool) -> tuple[int, ...]:
        """A private choice sees the rows only through the mixture, which has its noise."""
        mass = self._map.prior if private else self._ties.mean(axis=0)
        self.chosen = tuple(self._map.choose(mass, count))
        return self.chosen

    def combine(
        self, scores: Mapping[int, Floats], classifying: bool, known: KnownLabels | None
    ) -> tuple[Floats, Floats]:
        """One table of scores from several, given by their rows of the shortlist: without labels, and with.

        The labelled rows themselves keep their first answer, so that no row is scored on its own label.
        """
        shares = self._map.shares(self._ties, list(scores))
        answers = np.array([as_labels(each, classifying) for each in scores.values()])
        blind = np.einsum("rm,mrk->rk", shares, answers)
        if known is None:
            return blind, blind
        shares = (shares + _OPEN_MIND) * evidence(answers[:, known.rows], known.y, classifying)
        informed = np.einsum("rm,mrk->rk", shares / shares.sum(axis=1, keepdims=True), answers)
        informed[known.rows] = blind[known.rows]
        return blind, informed
