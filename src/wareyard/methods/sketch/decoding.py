"""What a user's weights on some anchors say about specifications that it has never seen.

At the optimum w of ELSI's Eq. 11, ⟨μ_user, aᵢ⟩ − (Gw)ᵢ is the same for every anchor aᵢ with wᵢ > 0, and
no larger for the others. Put a candidate in the user's place, and see how far it is from meeting these
conditions. The market knows its own products with the anchors, so the anchors need not resemble anything.
"""

import numpy as np

from wareyard.base import Floats
from wareyard.methods.rkme.simplex import shortest_mixture
from wareyard.methods.selection import median

_RIDGE = 1e-4
_PASSES = 3
# A smaller share of the decoded mixture is taken for the noise of the user's sample.
SLIGHT = 0.03


class Decoding:
    """`products` is ⟨μ_c, aᵢ⟩ of shape (candidates, anchors), `gram` is G, and `weights` is w."""

    def __init__(self, products: Floats, gram: Floats, weights: Floats) -> None:
        active = weights > 0
        residuals = products - (gram @ weights).astype(products.dtype)
        residuals -= residuals[:, active].mean(axis=1, keepdims=True)
        self._equal, self._at_most = residuals[:, active], residuals[:, ~active]

    def misfits(self) -> Floats:
        """For each candidate: zero if it would have given this very reply."""
        return (self._equal**2).sum(axis=1) + (np.maximum(self._at_most, 0) ** 2).sum(axis=1)

    def mixture(self) -> Floats:
        """The mixture of candidates with the least misfit. Residuals are linear in it, so this is a QP.

        An inequality joins the equalities once a solution breaks it.
        """
        binding = np.zeros(self._at_most.shape[1], bool)
        for _ in range(_PASSES):
            residuals = np.hstack([self._equal, self._at_most[:, binding]])
            squares = (residuals**2).sum(axis=1)
            shares = shortest_mixture(residuals, _RIDGE * median(squares) + 1e-9 * squares.max() or 1.0)
            broken = (shares @ self._at_most > 0) & ~binding
            if not broken.any():
                break
            binding |= broken
        return shares


def ranking(misfits: Floats, mixture: Floats) -> list[int]:
    """Candidates, likeliest first. It takes turns, since the user may be like one of them or mix several."""
    alone = np.argsort(misfits, kind="stable").tolist()
    heavy = np.flatnonzero(mixture > SLIGHT)
    mixed = heavy[np.argsort(-mixture[heavy], kind="stable")].tolist()
    turns = (each for pair in zip(alone, mixed, strict=False) for each in pair)
    return list(dict.fromkeys([*turns, *alone]))
