"""Counts the market's computation, which it pays for in virtual time.

A model costs its graph's estimate at each point, an inner product 2·n₁·n₂·d for points of d columns, Eq. 11
its new products and the cube of the anchors, and Eq. 6 two for each model and weight. A result that the
process remembers is charged all the same. `parties/recipes.py` has the cost of training and of fitting.
"""


class FlopCounter:
    """Floating-point operations since they were last taken."""

    def __init__(self) -> None:
        self._flops = 0

    def add(self, flops: int) -> None:
        self._flops += flops

    def take(self) -> int:
        flops, self._flops = self._flops, 0
        return flops
