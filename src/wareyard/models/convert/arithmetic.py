"""Whether an estimator computes in float32 or in float64.

A tree splits halfway between two training values, so whole numbers and short decimals often lie exactly on a
split. The last bit of the arithmetic before the tree then decides their side.
"""

from typing import Any

import numpy as np

from wareyard.base import Floats
from wareyard.models.convert import histogram, trees
from wareyard.models.convert.decimals import as_decimals
from wareyard.models.convert.steps import is_a, parts_of

_MOST_TRIED = 100_000  # pairs of a split and a column
# What scikit-learn's transformers keep in the type of the rows that they were fitted on.
_TYPED_LIKE_THE_ROWS = ("data_min_", "max_abs_", "center_", "categories_", "components_")


def fitted_in_float32(estimator: Any) -> bool | None:
    """None if the estimator shows no sign of either type."""
    parts = list(parts_of(estimator))
    edges = [each[[0, -1]] for part in parts for each in getattr(part, "bin_edges_", ())]
    ends = np.concatenate([np.empty(0), *edges])  # A discretizer's outer edges are values of the rows.
    if (as_decimals(ends.astype(np.float32)) != ends).any() and (ends.astype(np.float32) == ends).all():
        return True
    kept = (vars(part).get(name) for part in parts for name in _TYPED_LIKE_THE_ROWS)
    if types := [each[0].dtype for each in kept if each is not None]:
        return bool(types[0] == np.float32)
    found = _between_float32s(np.concatenate([np.empty(0), *map(_thresholds, parts)]))
    return _scaled_in_float32(parts) if found is None else found


def _thresholds(part: Any) -> Floats:
    if is_a(part, "lightgbm", "Booster"):
        return trees.thresholds_of(part)
    return histogram.thresholds_of(part) if histogram.is_boosting(part) else np.empty(0)


def _between_float32s(thresholds: Floats) -> bool | None:
    """Halfway between two float32 numbers, a float64 ends in many zeros. LightGBM moves it by its last bit.

    Thresholds between whole numbers are the same in both types, and so is LightGBM's own beside zero.
    """
    bits = thresholds[np.abs(thresholds) > 1e-30].view(np.uint64) + 1
    telling = bits[bits % 2**34 > 2]
    return bool(np.mean(telling % 2**16 <= 2) > 0.5) if len(telling) else None


def _scaled_in_float32(parts: list[Any]) -> bool | None:
    """A StandardScaler keeps float64 either way, but the trees behind it split between its results.

    So the type that it worked in is the one that reproduces more splits from the numbers on either side.
    """
    scalers = [part for part in parts if is_a(part, "sklearn.preprocessing", "StandardScaler")]
    scaler = next((each for each in scalers if hasattr(each, "scale_")), None)
    grown = [part.tree_ for part in parts if hasattr(part, "tree_")]
    if scaler is None or not grown:
        return None
    # Later steps may have moved the columns, so each split is tried with each.
    splits = np.unique(np.concatenate([tree.threshold[tree.feature >= 0] for tree in grown[:10]]))
    splits = splits[:: len(splits) * scaler.n_features_in_ // _MOST_TRIED + 1]
    mean = scaler.mean_ if scaler.with_mean else np.zeros(scaler.n_features_in_)
    scale = scaler.scale_ if scaler.with_std else np.ones(scaler.n_features_in_)
    splits, mean, scale = map(np.ravel, np.broadcast_arrays(splits[:, None], mean, scale))
    units = 10.0 ** np.arange(4)[:, None]
    raw = (splits * scale + mean) * units
    sides = np.stack([np.floor(raw - 0.25), np.ceil(raw + 0.25)]) / units

    def reproduced(dtype: type) -> int:
        scaled = (sides.astype(dtype) - mean.astype(dtype)) / scale.astype(dtype)
        halfway = scaled.astype(np.float32).mean(axis=0, dtype=np.float64)
        return int((halfway == splits).any(axis=0).sum())

    narrow, wide = reproduced(np.float32), reproduced(np.float64)
    return None if narrow == wide else narrow > wide
