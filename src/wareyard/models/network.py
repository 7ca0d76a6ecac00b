"""Trains a small ReLU network by AdamW (Loshchilov and Hutter, 2019).

A market trains thousands of tiny networks, and at that size a library's overhead for each step is most
of the cost. Here all the weights are views of one vector, so an update is a handful of array operations.
"""

from itertools import pairwise

import numpy as np

from wareyard.base import Floats
from wareyard.models.graph import Layer
from wareyard.models.learners import Network

BATCH = 128
MIN_BATCHES = 8  # an epoch, so that a small party's network still gets enough steps
MOMENTUM, MEMORY = 0.9, 0.99


def fit_layers(
    settings: Network, X: Floats, targets: Floats, softmax: bool, rng: np.random.Generator
) -> list[Layer]:
    """Minimises cross-entropy on one-hot targets if `softmax`, and otherwise the squared error."""
    X, targets = X.astype(np.float32), targets.astype(np.float32)
    sizes = [X.shape[1], *settings.hidden, targets.shape[1]]
    count = sum((fan_in + 1) * fan_out for fan_in, fan_out in pairwise(sizes))
    values, gradient, mean, square = np.zeros((4, count), np.float32)
    layers, slopes = _views(values, sizes), _views(gradient, sizes)
    for weights, _ in layers:
        weights[:] = rng.normal(0, (2 / sum(weights.shape)) ** 0.5, weights.shape)

    batches = min(max(-(-len(X) // BATCH), MIN_BATCHES), len(X))
    edges = np.linspace(0, len(X), batches + 1).astype(int).tolist()
    step, steps = 0, settings.epochs * batches
    for _ in range(settings.epochs):
        order = rng.permutation(len(X))
        rows, wanted = X[order], targets[order]
        for start, end in pairwise(edges):
            backpropagate(layers, slopes, rows[start:end], wanted[start:end], softmax)
            rate = settings.rate * (1 - step / steps)
            step += 1
            mean += (1 - MOMENTUM) * (gradient - mean)
            square += (1 - MEMORY) * (gradient * gradient - square)
            unbias = (1 - MEMORY**step) ** 0.5 / (1 - MOMENTUM**step)
            values *= 1 - rate * settings.decay
            values -= rate * unbias * mean / (np.sqrt(square) + 1e-8)
    return layers


def backpropagate(
    layers: list[Layer], slopes: list[Layer], X: Floats, targets: Floats, softmax: bool
) -> None:
    """Writes the gradient of the batch's mean loss into `slopes`."""
    inputs = [X]
    for weights, biases in layers[:-1]:
        inputs.append(np.maximum(inputs[-1] @ weights + biases, 0))
    scores = inputs[-1] @ layers[-1][0] + layers[-1][1]
    if softmax:
        scores = np.exp(scores - scores.max(axis=1, keepdims=True))
        scores /= scores.sum(axis=1, keepdims=True)
    error = (scores - targets) / len(X)
    for depth in reversed(range(len(layers))):
        np.dot(inputs[depth].T, error, out=slopes[depth][0])
        error.sum(axis=0, out=slopes[depth][1])
        if depth:
            error = np.dot(error, layers[depth][0].T) * (inputs[depth] > 0)


def _views(vector: Floats, sizes: list[int]) -> list[Layer]:
    layers = []
    for fan_in, fan_out in pairwise(sizes):
        block, vector = np.split(vector, [(fan_in + 1) * fan_out])
        layers.append((block[:-fan_out].reshape(fan_in, fan_out), block[-fan_out:]))
    return layers
