"""The one way in which rows reach a private result: as sums in which each row's part is cut to a bound."""

import math

import numpy as np

from wareyard.base import Floats, Ints
from wareyard.methods.privacy.gaussian import Budget, Gaussian


class Curator(Budget):
    """Holds the μ that was bought for one piece of work, and pays for each sum with a share of it.

    A later sum may depend on earlier ones. Whatever is computed from the sums alone is then μ-private.
    """

    def __init__(self, mu: float, rng: np.random.Generator) -> None:
        super().__init__(mu)
        # A stream of its own, so that no other draw gives a hint of the noise.
        self._rng = np.random.default_rng(rng.integers(2**63, size=4))

    def deviation(self, share: float) -> float:
        """Of the noise on a sum whose bound is 1."""
        return 2 / (self.mu * math.sqrt(share))

    def count_deviation(self, share: float) -> float:
        return self.deviation(share) / math.sqrt(2)

    def counts(self, share: float, cells: Ints, size: int) -> Floats:
        """How many rows are in each of `size` cells. A replaced row leaves one and enters another."""
        return self.publish(np.bincount(cells, minlength=size).astype(np.float64), math.sqrt(2), share)

    def sums(self, share: float, bound: float, *factors: tuple[Floats, Floats]) -> list[Floats]:
        """For each pair of tables (A, B), the sum over the rows of aᵢ ⊗ bᵢ.

        All that one row adds is shrunk to a norm of `bound`, so replacing it moves the sums by twice that.
        """
        return self.sums_and_norms(share, bound, *factors)[0]

    def sums_and_norms(
        self, share: float, bound: float, *factors: tuple[Floats, Floats]
    ) -> tuple[list[Floats], Floats]:
        """Also each row's `norms`. Those have no noise, and are as secret as the rows."""
        pairs = [(np.asarray(a, np.float64), np.asarray(b, np.float64)) for a, b in factors]
        lengths = norms(*pairs)
        kept = (bound / np.maximum(lengths, bound))[:, None]
        if not (finite := np.isfinite(lengths)).all():  # One NaN would show through any noise.
            pairs, kept = [(a[finite], b[finite]) for a, b in pairs], kept[finite]
        exact = [a.T @ (kept * b) for a, b in pairs]
        noisy = self.publish(np.concatenate([each.ravel() for each in exact]), 2 * bound, share)
        pieces = np.split(noisy, np.cumsum([each.size for each in exact])[:-1])
        return [piece.reshape(each.shape) for piece, each in zip(pieces, exact, strict=True)], lengths

    def publish(self, exact: Floats, sensitivity: float, share: float) -> Floats:
        return exact + Gaussian(sensitivity, self.spend(share)).noise(len(exact), self._rng)


def norms(*factors: tuple[Floats, Floats]) -> Floats:
    """The norm of all that each row adds to `Curator.sums`."""
    return np.sqrt(sum(np.einsum("ij,ij->i", a, a) * np.einsum("ij,ij->i", b, b) for a, b in factors))
