"""The Gaussian kernel k(x, z) = exp(−γ‖x − z‖²), arranged as one matrix product and one `exp`."""

import numpy as np

from wareyard.base import Floats

# Expanding the square loses about 1e-7·γ‖x‖² of the exponent in float32. Beyond this, pay for float64.
_FLOAT32_REACH = 64.0


def squared_distances(left: Floats, right: Floats) -> Floats:
    """‖x − z‖² for each row of `left` and each row of `right`, in float64."""
    centre = right.mean(axis=0, dtype=np.float64)
    left, right = left - centre, right - centre
    squares = left @ (-2 * right.T)
    squares += _squared_norms(left)[:, None]
    squares += _squared_norms(right)
    return np.maximum(squares, 0, out=squares)


class KernelRows:
    """Rows prepared once, so that their kernel with many sets of points is cheap."""

    def __init__(self, rows: Floats, gamma: float) -> None:
        self._gamma = gamma
        self._centre = rows.mean(axis=0, dtype=np.float64)
        centred = rows - self._centre
        reach = gamma * _squared_norms(centred)
        # Points that are far from all the rows have no kernel with them to lose, so the rows decide.
        self.dtype = np.dtype(np.float32 if reach.max() <= _FLOAT32_REACH else np.float64)
        self._extended = np.empty((len(rows), rows.shape[1] + 2), self.dtype)
        self._extended[:, :-2] = centred * np.sqrt(2 * gamma)
        self._extended[:, -2] = -reach
        self._extended[:, -1] = 1

    def exponents(self, points: Floats) -> Floats:
        """−γ‖x − z‖², of shape (rows, points)."""
        centred = points - self._centre
        extended = np.empty((len(points), points.shape[1] + 2), self.dtype)
        reach = self._gamma * _squared_norms(centred)
        if self.dtype == np.float32:
            # A point too far out to be written in float32 stays out of the rows' reach.
            centred[reach > 1e30], reach = 0, np.minimum(reach, 1e30)
        extended[:, :-2] = centred * np.sqrt(2 * self._gamma)
        extended[:, -2] = 1
        extended[:, -1] = -reach
        return self._extended @ extended.T

    def kernel(self, points: Floats) -> Floats:
        """k(x, z), of shape (rows, points)."""
        exponents = self.exponents(points)
        # The floor keeps clear of subnormal numbers, on which every later product is a hundred times slower.
        np.clip(exponents, -60, 0, out=exponents)
        return np.exp(exponents, out=exponents)


def gaussian(left: Floats, right: Floats, gamma: float) -> Floats:
    """k(x, z) for each row of `left` and each row of `right`."""
    return KernelRows(left, gamma).kernel(right)


def _squared_norms(rows: Floats) -> Floats:
    return np.einsum("ij,ij->i", rows, rows)
