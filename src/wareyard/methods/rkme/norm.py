"""‖μ‖² of a user's rows, in time that is linear in their number.

It is the kernel's mean over all pairs of rows. Many rows are dealt at random into groups, and pairs within a
group stand for all pairs: an incomplete U-statistic (Blom, 1976). That is unbiased. Every row is in equally
many pairs, so its error is only about the kernel's standard deviation over the root of the number of pairs.
"""

from collections.abc import Callable

from wareyard.base import Floats, stream

GROUP_ROWS = 4096


def squared_norm_by_groups(X: Floats, exact: Callable[[Floats], float]) -> float:
    """`exact` gives ‖μ‖² of a group. Up to `GROUP_ROWS` rows are one group, and the answer is then exact.

    The groups depend on the number of rows alone, and one row moves the answer by under 2 / rows, as it does
    the exact one. So the same noise makes both private.
    """
    if (groups := _groups(len(X))) == 1:
        return exact(X)
    order, between = stream(0, "groups").permutation(len(X)), 0.0
    for start in range(groups):
        size = len(rows := X[order[start::groups]])
        # A row's kernel with itself is 1. Without those, this is `size` times the mean over pairs.
        between += size * (size * exact(rows) - 1) / (size - 1)
    return (1 + (1 - 1 / len(X)) * between) / len(X)


def squared_norm_flops(X: Floats) -> int:
    """What it is charged in virtual time."""
    return 2 * X.size * len(X) // _groups(len(X))


def _groups(rows: int) -> int:
    return -(-rows // GROUP_ROWS)
