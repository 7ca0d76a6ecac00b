"""Private training: gradient descent on all the rows at once, with each row's gradient clipped, and noise.

This is DP-SGD (Abadi et al., 2016) without sampling, so its steps compose exactly. The clipping bound follows
the gradients (Andrew et al., 2021). With no hidden units it trains a logistic or a linear regression.
"""

import math
from typing import NamedTuple

import numpy as np

from wareyard.base import Floats
from wareyard.methods.privacy import scales
from wareyard.methods.privacy.curator import Curator

# Rows are scaled to this usual length. A network cuts each column off at so many of its usual deviations.
_LENGTH, _REACH = 2.0, 6.0
_WHITENING_SHARE, _WIDEST_WHITENED, _STEEPEST = 0.045, 512, 2.0
# The bound moves, by this much a step, until it clips this share of the gradients. Clipping pulls a
# regression towards the median, so once the noise on a mean is slight, fewer are clipped.
_BOUND_SHARE, _BOUND_RATE, _CLIPPED, _SLIGHT, _HIGHEST_BOUND = 0.05, 0.3, 0.4, 1e-3, 4.0


class _Pace(NamedTuple):
    """The rate is divided by 1 + (noise / `patience`)^`power`, so that fewer rows take shorter steps."""

    rate: float
    patience: float
    power: float
    momentum: float
    bound: float
    start: float  # the size of the first hidden weights
    hidden: float  # the gain of the hidden units
    direct: float  # the gain of the way round them


_FOR_VALUES = _Pace(2.25, 0.0019, 1.35, 0.65, 1.0, 0.4, 1.5, 0.95)
_FOR_CLASSES = _Pace(6.7, 0.0033, 1.0, 0.85, 0.7, 1.0, 2.0, 1.7)


class Trained(NamedTuple):
    """It gives z·direct + relu(z·inner)·outer, where z is x − centre, cut off at ±reach, and then a 1."""

    centre: Floats
    reach: float
    direct: Floats
    inner: Floats
    outer: Floats


def descend(
    X: Floats,
    targets: Floats,
    classifying: bool,
    hidden: int,
    steps: int,
    radius: float,
    curator: Curator,
    rng: np.random.Generator,
) -> Trained:
    """Spends all that `curator` has left. `targets` are one-hot or standardised, and `radius` is public."""
    centre, radius = scales.centre_and_radius(X, radius, curator)
    reach = _REACH * max(1.0, radius / math.sqrt(X.shape[1])) if hidden else math.inf
    rows = np.clip(X - centre, -reach, reach) * (_LENGTH / radius)
    turn = None if classifying or X.shape[1] > _WIDEST_WHITENED else _whitening(rows, curator)
    Z = np.column_stack([rows if turn is None else rows @ turn, np.ones(len(X))])
    direct, inner, outer = _weights(Z, targets, classifying, hidden, steps, curator, rng)
    for layer in (direct, inner):
        layer[:-1] = (layer[:-1] if turn is None else turn @ layer[:-1]) * (_LENGTH / radius)
    return Trained(centre, reach, direct, inner, outer)


def _whitening(rows: Floats, curator: Curator) -> Floats:
    """A matrix that evens out the rows' spread, as far as it stands above the noise. It speeds descent."""
    bound, (count, width) = 1.5 * _LENGTH**2, rows.shape
    share = _WHITENING_SHARE * curator.left
    (moments,) = curator.sums(share, bound, (rows, rows))
    spreads, axes = np.linalg.eigh((moments + moments.T) / (2 * count))
    spreads = np.maximum(spreads, 1e-9)
    gains = 1 / (
        spreads + bound * curator.deviation(share) / count * math.sqrt(2 * width) + spreads.mean() / 10
    )
    gains *= min(
        spreads.sum() / (spreads @ gains), _STEEPEST / min((spreads * gains).max(), _LENGTH**2 * gains.min())
    )
    return (axes * np.sqrt(gains)) @ axes.T


def _weights(
    Z: Floats,
    targets: Floats,
    classifying: bool,
    hidden: int,
    steps: int,
    curator: Curator,
    rng: np.random.Generator,
) -> tuple[Floats, Floats, Floats]:
    """The mean of the later half of the steps."""
    pace, count = _FOR_CLASSES if classifying else _FOR_VALUES, len(Z)
    noise = curator.deviation(curator.left) / count
    rate = pace.rate / (1 + (noise / pace.patience) ** pace.power)
    unclipped = 1 - _CLIPPED * min(1.0, noise / _SLIGHT)
    layers = _first_layers(Z.shape[1], hidden, targets.shape[1], pace.start, rng)
    speeds, means = ([np.zeros_like(each) for each in layers] for _ in range(2))
    share, bound, gain = curator.left / steps, pace.bound, pace.hidden / math.sqrt(hidden or 1)
    straight, averaged = pace.direct * Z, steps - steps // 2
    for step in range(steps):
        direct, inner, outer = layers
        units = Z @ inner
        np.maximum(units, 0, out=units)
        units *= gain
        said = straight @ direct + units @ outer
        if classifying:
            said = np.exp(said - said.max(axis=1, keepdims=True))
            said /= said.sum(axis=1, keepdims=True)
        error = said - targets
        back = error * (gain * outer.T) if error.shape[1] == 1 else error @ (gain * outer.T)
        back *= units > 0
        factors = (straight, error), (Z, back), (units, error)
        slopes, lengths = curator.sums_and_norms(
            share * (1 if classifying else 1 - _BOUND_SHARE), bound, *factors
        )
        if not classifying:
            bound = min(_moved(bound, lengths, unclipped, curator, share * _BOUND_SHARE), _HIGHEST_BOUND)
        for layer, speed, mean, slope in zip(layers, speeds, means, slopes, strict=True):
            speed += (1 - pace.momentum) * (slope / count - speed)
            layer -= rate * speed
            mean += layer * (step >= steps // 2) / averaged
    return pace.direct * means[0], means[1], gain * means[2]


def _first_layers(
    inputs: int, hidden: int, outputs: int, size: float, rng: np.random.Generator
) -> list[Floats]:
    """Units come in pairs that cancel, so the network starts at zero."""
    pairs = np.arange(hidden) // 2
    inner = size * rng.standard_normal((inputs, hidden))[:, pairs] / _LENGTH
    outer = rng.choice([-1.0, 1.0], (hidden, outputs))[pairs] * (-1.0) ** np.arange(hidden)[:, None]
    outer[2 * (hidden // 2) :] = 0
    return [np.zeros((inputs, outputs)), inner, outer]


def _moved(bound: float, lengths: Floats, unclipped: float, curator: Curator, share: float) -> float:
    clipped, within = curator.counts(share, (lengths <= bound).astype(int), 2) / len(lengths)
    doubt = curator.count_deviation(share) / len(lengths) / math.sqrt(2)
    excess = (1 + within - clipped) / 2 - unclipped
    return bound * math.exp(-_BOUND_RATE * excess / (1 + (5 * doubt) ** 2))
