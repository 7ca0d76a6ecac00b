"""Inner products and distances between kernel mean embeddings, in batches."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, combinations_with_replacement

import numpy as np

from wareyard.base import Floats
from wareyard.cache import remembered
from wareyard.errors import InputError
from wareyard.methods.rkme.kernel import KernelRows, exponentiate, gaussian, gaussian_of_many
from wareyard.methods.rkme.norm import GROUP_ROWS, squared_norm_by_groups
from wareyard.methods.rkme.specification import Specification

# Kernel blocks of about this many entries stay in the processor's cache.
_BLOCK = 1 << 17
_TILE = 256
_ROW_LENGTH = 256


def mismatch(one: Specification, other: Specification) -> str | None:
    """Why the two cannot be compared, if they cannot."""
    if one.gamma != other.gamma:
        return f"their kernels differ (gamma {one.gamma:g} and {other.gamma:g})"
    if one.points.shape[1] != other.points.shape[1]:
        return f"they have {one.points.shape[1]} and {other.points.shape[1]} columns"
    if one.columns and other.columns and one.columns != other.columns:
        return "their columns differ in name or order"
    return None


def require_comparable(specifications: Sequence[Specification]) -> None:
    """Refuse a mix of kernels or columns, whose distances would mean nothing."""
    named = next((each for each in specifications if each.columns), None)
    for each in specifications:
        if reason := mismatch(named or specifications[0], each):
            raise InputError(f"These specifications cannot be compared: {reason}.")


def empirical(X: Floats, gamma: float) -> Specification:
    """The rows' own embedding, with every row a point. It is for use at home, and must never be sent."""
    return Specification(X, np.full(len(X), 1 / len(X)), gamma)


def empirical_squared_norm(rows: Specification) -> float:
    """‖μ‖² of `empirical` rows. It is exact for a few thousand, and beyond that takes linear time."""

    def exact(X: Floats) -> float:
        group = rows if X is rows.points else empirical(X, rows.gamma)
        return _product(group, group)

    return remembered(("norm", rows.digest), lambda: squared_norm_by_groups(rows.points, exact))


def inner_products(left: Sequence[Specification], right: Sequence[Specification]) -> Floats:
    """⟨μᵢ, μⱼ⟩, of shape (left, right)."""
    require_comparable([*left, *right])
    products = np.zeros((len(left), len(right)))
    if products.size:
        stack = _Stack(right)
        for row, specification in enumerate(left):
            products[row] = stack.products(specification, 0)
    return products


def sketch_products(
    candidates: Sequence[Specification], anchors: Sequence[Specification], many: bool = False
) -> Floats:
    """⟨μ_c, aᵢ⟩ of shape (candidates, anchors), from one kernel matrix: anchors have few points.

    `many` says that the candidates have far more, for which there is a quicker way.
    """
    left, right = _Stack(anchors), _Stack(candidates)
    kernel = (gaussian_of_many if many else gaussian)(left.points, right.points, anchors[0].gamma)
    kernel *= right.weights.astype(kernel.dtype)
    by_candidate = np.add.reduceat(kernel, right.starts, axis=1).astype(np.float64)
    return np.add.reduceat(by_candidate * left.weights[:, None], left.starts).T


def gram(specifications: Sequence[Specification]) -> Floats:
    """`inner_products` of a list with itself, exactly symmetric and at half the cost."""
    require_comparable(specifications)
    products = np.zeros((len(specifications), len(specifications)))
    if products.size:
        stack = _Stack(specifications)
        for row, specification in enumerate(specifications):
            products[row, row:] = products[row:, row] = stack.products(specification, row)
    return products


def inner_product(one: Specification, other: Specification) -> float:
    """⟨μ, μ′⟩ for one pair, remembered: most users are sent the same anchors."""
    first, second = (one, other) if one.digest <= other.digest else (other, one)
    return remembered(("product", first.digest, second.digest), lambda: _product(first, second))


def gram_row(one: Specification, others: Sequence[Specification]) -> list[float]:
    """`inner_product` with each of `others`, at one look-up of the memo for them all."""
    row: dict[bytes, float] = remembered(("products", one.digest), dict, 100 * _ROW_LENGTH)

    if len(row) > _ROW_LENGTH:
        row.clear()
    for other in others:
        if other.digest not in row:
            row[other.digest] = inner_product(one, other)
    return [row[other.digest] for other in others]


def squared_norms(specifications: Sequence[Specification]) -> Floats:
    """‖μ‖² of each."""
    return np.array([inner_product(each, each) for each in specifications])


def rkhs_distances(products: Floats, left_norms: Floats, right_norms: Floats) -> Floats:
    """ELSI's Eq. 7, the squared distance ‖μᵢ − μⱼ‖², from inner products and squared norms."""
    return np.maximum(left_norms[:, None] + right_norms - 2 * products, 0)


def mmd_squared(one: Specification, other: Specification) -> float:
    """Eq. 7 for one pair. With `empirical` rows on one side, it is what Eq. 1 minimises."""
    return max(inner_product(one, one) + inner_product(other, other) - 2 * inner_product(one, other), 0.0)


def product_flops(one: Specification, other: Specification) -> int:
    """What one inner product is charged in virtual time."""
    return 2 * one.points.size * len(other.points)


def densities(X: Floats, specifications: Sequence[Specification]) -> Floats:
    """μⱼ(x) = Σ β·k(z, x) at each row, of shape (rows, specifications)."""
    return np.column_stack([_density(each, X) for each in specifications])


def densities_of_few(X: Floats, specifications: Sequence[Specification]) -> Floats:
    """`densities` from one kernel matrix, which is quicker for a few specifications and many rows."""
    stack = _Stack(specifications)
    owners = np.repeat(np.eye(len(specifications)), [len(each.weights) for each in specifications], axis=0)
    shares, found = owners * stack.weights[:, None], []
    for start in range(0, len(X), GROUP_ROWS):
        rows = KernelRows(X[start : start + GROUP_ROWS], specifications[0].gamma)
        points, weights = rows.factor(stack.points).T, shares.astype(rows.dtype)
        found += [exponentiate(block @ points) @ weights for block in _blocks(rows.extended, len(weights))]
    return np.concatenate(found, dtype=np.float64)


class _Stack:
    """The points of many specifications, end to end."""

    def __init__(self, specifications: Sequence[Specification]) -> None:
        self.points = np.concatenate([each.points for each in specifications])
        weights = [each.weights for each in specifications]
        self.weights = np.concatenate(weights)
        self.starts = np.array([0, *accumulate(map(len, weights[:-1]))])

    def products(self, specification: Specification, first: int) -> Floats:
        """Its inner product with each member, from the `first` on."""
        start = self.starts[first]
        terms = _density(specification, self.points[start:]) * self.weights[start:]
        return np.add.reduceat(terms, self.starts[first:] - start)


def _product(one: Specification, other: Specification) -> float:
    if len(one.weights) > _TILE and one.digest == other.digest:
        return _squared_norm(one)
    require_comparable([one, other])
    return float(_density(one, other.points) @ other.weights)


def _squared_norm(specification: Specification) -> float:
    """The kernel matrix is symmetric, so only its tiles on and above the diagonal are computed."""
    rows = KernelRows(specification.points, specification.gamma)
    left, right = rows.extended, rows.factor(specification.points)
    weights, total = specification.weights.astype(rows.dtype), 0.0
    tiles = [slice(start, start + _TILE) for start in range(0, len(weights), _TILE)]
    for one, other in combinations_with_replacement(tiles, 2):
        tile = float(weights[one] @ exponentiate(left[one] @ right[other].T) @ weights[other])
        total += tile if one is other else 2 * tile
    return total


def _density(specification: Specification, X: Floats) -> Floats:
    first, *others = (
        np.concatenate([weights @ rows.kernel(block) for block in _blocks(X, len(weights))], dtype=np.float64)
        for rows, weights in _prepared(specification)
    )
    return sum(others, first)


def _prepared(specification: Specification) -> list[tuple[KernelRows, Floats]]:
    """Its points and weights, in groups that stay in the cache. A user's rows are prepared only once."""
    points, weights = specification.points, specification.weights

    def prepare() -> list[tuple[KernelRows, Floats]]:
        groups = [slice(start, start + GROUP_ROWS) for start in range(0, len(weights), GROUP_ROWS)]
        prepared = [KernelRows(points[group], specification.gamma) for group in groups]
        return [
            (rows, weights[group].astype(rows.dtype)) for rows, group in zip(prepared, groups, strict=True)
        ]

    if len(weights) <= _TILE:
        return prepare()
    return remembered(
        ("prepared", specification.digest),
        prepare,
        lambda groups: sum(rows.extended.nbytes + weights.nbytes for rows, weights in groups),
    )


def _blocks(X: Floats, against: int) -> Iterator[Floats]:
    step = max(64, _BLOCK // against)
    return (X[start : start + step] for start in range(0, len(X), step))
