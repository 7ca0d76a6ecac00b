"""The classes with which a researcher changes one decision in a built-in protocol. See `wareyard.extend`.

They see arrays and specifications, never a party or a message, so the protocol can change beneath them.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wareyard.base import Floats, Ints
from wareyard.methods.rkme.specification import Specification


@dataclass(frozen=True, eq=False)
class Learnware:
    """`scores(X)` gives a row for each row of X: a score for each class, or the predicted value."""

    developer: str
    specification: Specification
    scores: Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class Query:
    """What the market knows of one user so far."""

    specification: Specification | None  # the user's own, if the method asks for uploads
    anchors: tuple[int, ...]  # the learnwares whose specifications the user has weighed
    weights: Floats  # one for each anchor: ELSI's Eq. 11
    zeta: float | None  # ζ, from the user's rows to that mixture


class Extension:
    """wareyard makes the instances, with no arguments, and then sets `params` and `rng`."""

    params: Mapping[str, Any]
    rng: np.random.Generator  # The only randomness that keeps a run reproducible.


class Method(Extension):
    """How the market identifies a learnware. One instance serves all of a run's queries."""

    uploads = False  # whether users open with their own specification
    learnwares: Sequence[Learnware]

    def prepare(self) -> None:
        """Called when `learnwares` has been set: before the first query, and after the market changes."""

    def anchors(self, query: Query) -> Sequence[int]:
        """The learnwares whose specifications the user is to weigh next. An empty list ends the search."""
        return ()

    def pick(self, query: Query) -> int | Sequence[int]:
        """The place in `learnwares` of the one to deliver, or of up to 8, the best first.

        The user averages several. A search may be cut short before any reply.
        """
        raise NotImplementedError


class Developer(Extension):
    """A developer who decides for itself what to submit. `X` and `y` are its training rows.

    Each compared method gets a fresh instance.
    """

    X: Floats
    y: Ints | Floats

    def specification(self, honest: Specification) -> Specification:
        return honest

    def models(self, honest: Sequence[bytes]) -> Sequence[Any]:
        """Fitted estimators, or ONNX bytes such as those of `honest`."""
        return honest


class User(Extension):
    """A user who decides for itself what to tell the market. `X` is its rows.

    Each compared method gets a fresh instance. The choice from a shortlist stays the usual one.
    """

    X: Floats

    def specification(self, honest: Specification) -> Specification:
        """What to upload, when the method asks for that."""
        return honest

    def reply(self, weights: Floats, zeta: float) -> tuple[Floats, float]:
        """The answer to the anchors so far. The weights must not be negative, and must sum to 1."""
        return weights, zeta


class Calibrator(Extension):
    """How an HMR peer learns. Each peer has its own instance, which may keep state between calls.

    A peer with one class starts with a constant model, without a call. The pooled baseline is a first `fit`
    on all the rows.
    """

    def fit(self, X: Floats, y: Ints, received_X: Floats, received_y: Ints) -> Any:
        """A fitted classifier with probabilities, for all the labels given.

        The peer's own labels count from 0. Among the received rows, the next number is the reserved class,
        which stands for every class that the peer lacks. The first call has received nothing.
        """
        raise NotImplementedError


class Attack(Extension):
    """A membership attack. It scores each candidate row, higher for a likelier member, or returns None.

    It meets the same controls and tests as the audit's own attacks, and gets no `params`.
    """

    def on_specifications(self, X: Floats, y: Ints | Floats, seen: Sequence[Specification]) -> Floats | None:
        """`seen` is what an observer saw of one party's specifications."""
        return None

    def on_losses(self, X: Floats, y: Ints | Floats, losses: Floats) -> Floats | None:
        """`losses` has a row for each model of one party that an observer saw, and a column a candidate."""
        return None
