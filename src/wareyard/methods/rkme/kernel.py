"""The Gaussian kernel k(x, z) = exp(−γ‖x − z‖²), arranged as one matrix product and one `exp`."""

import copy

import numpy as np

from wareyard.base import Floats

# Expanding the square loses about 1e-7·γ‖x‖² of the exponent in float32. Beyond this, pay for float64.
_FLOAT32_REACH = 64.0
_BLOCK = 2**14  # values


def squared_distances(left: Floats, right: Floats) -> Floats:
    """‖x − z‖² for each row of `left` and each row of `right`, in float64."""
    centre = _mean(right)
    left, right = left - centre, right - centre
    squares = left @ (-2 * right.T)
    squares += _squared_norms(left)[:, None]
    squares += _squared_norms(right)
    return np.maximum(squares, 0, out=squares)


class KernelRows:
    """Rows prepared once, so that their kernel with many sets of points is cheap.

    In scaled coordinates the exponent is −½‖u − v‖²: the product of (u, −½‖u‖², 1) and (v, 1, −½‖v‖²).
    """

    def __init__(self, rows: Floats, gamma: float) -> None:
        self._scale = np.sqrt(2 * gamma)
        self._centre = _mean(rows)
        centred = rows - self._centre
        reach = gamma * _squared_norms(centred)
        # Points that are far from all the rows have no kernel with them to lose, so the rows decide.
        self.dtype = np.dtype(np.float32 if reach.max() <= _FLOAT32_REACH else np.float64)
        self.extended = np.empty((len(rows), rows.shape[1] + 2), self.dtype)
        self.extended[:, :-2] = centred * self._scale
        self.extended[:, -2] = -reach
        self.extended[:, -1] = 1

    def first(self, count: int) -> "KernelRows":
        """The first rows, in the same coordinates."""
        if count >= len(self.extended):
            return self
        fewer = copy.copy(self)
        fewer.extended = self.extended[:count]
        return fewer

    def scaled(self, points: Floats) -> Floats:
        scaled = points.astype(np.float64)
        scaled -= self._centre
        scaled *= self._scale
        return scaled

    def unscaled(self, scaled: Floats) -> Floats:
        return scaled / self._scale + self._centre

    def extend(self, scaled: Floats) -> Floats:
        """Scaled points, as the factor that goes with `extended`."""
        extended = np.empty((len(scaled), scaled.shape[1] + 2), self.dtype)
        reach = _squared_norms(scaled) / 2
        if self.dtype == np.float32 and reach.max(initial=0) > 1e30:
            # A point too far out to be written in float32 stays out of the rows' reach.
            scaled, reach = scaled * (reach <= 1e30)[:, None], np.minimum(reach, 1e30)
        extended[:, :-2] = scaled
        extended[:, -2] = 1
        extended[:, -1] = -reach
        return extended

    def factor(self, points: Floats) -> Floats:
        """`extend` of the `scaled` points. Many are taken in blocks, which stay in the processor's cache."""
        if len(points) <= (step := 1 + _BLOCK // points.shape[1]):
            return self.extend(self.scaled(points))
        blocks = (points[start : start + step] for start in range(0, len(points), step))
        return np.concatenate([self.extend(self.scaled(block)) for block in blocks])

    def exponents(self, points: Floats) -> Floats:
        """−γ‖x − z‖², of shape (rows, points)."""
        return self.extended @ self.factor(points).T

    def rounding(self, points: Floats) -> float:
        """A bound on the error of any of `exponents`."""
        reach = _squared_norms(self.scaled(points)).max() / 2 - self.extended[:, -2].min()
        precision = np.finfo(self.dtype.name)
        return float(2 * (self.extended.shape[1] + 2) * (precision.eps * reach + precision.tiny))

    def kernel(self, points: Floats) -> Floats:
        """k(x, z), of shape (rows, points)."""
        return exponentiate(self.exponents(points))


def exponentiate(exponents: Floats) -> Floats:
    """In place. The floor keeps clear of subnormal numbers, which slow later products a hundredfold."""
    exponents.clip(-60, 0, out=exponents)
    return np.exp(exponents, out=exponents)


def gaussian(left: Floats, right: Floats, gamma: float) -> Floats:
    """k(x, z) for each row of `left` and each row of `right`."""
    return KernelRows(left, gamma).kernel(right)


def gaussian_of_many(few: Floats, many: Floats, gamma: float) -> Floats:
    """`gaussian`, but for its rounding. Preparing `many` float32 points would cost more than their kernel."""
    centre = _mean(few).astype(many.dtype)
    with np.errstate(all="ignore"):
        left, right = few - centre, many - centre
        near, far = gamma * _squared_norms(left), gamma * _squared_norms(right)
    if not (near.max() <= _FLOAT32_REACH and far.max() <= 1e30):
        return gaussian(few, many, gamma)
    exponents = (2 * gamma * left) @ right.T
    exponents -= near[:, None]
    exponents -= far
    return exponentiate(exponents)


def _mean(rows: Floats) -> Floats:
    return np.add.reduce(rows, axis=0, dtype=np.float64) / len(rows)


def _squared_norms(rows: Floats) -> Floats:
    return np.einsum("ij,ij->i", rows, rows)
