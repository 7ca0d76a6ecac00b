"""Fits the private learners. The rows reach the graph only through a `Curator`, so its shape never varies."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wareyard.base import Floats
from wareyard.methods.privacy.curator import Curator
from wareyard.methods.privacy.descent import Trained, descend
from wareyard.methods.privacy.scales import locate
from wareyard.models.graph import Graph
from wareyard.models.limits import check_size
from wareyard.models.model import Model
from wareyard.models.training.learners import Private, PrivateNetwork


def train_privately(
    learner: Private,
    X: Floats,
    y: NDArray[Any],
    classes: int | None,
    radius: float,
    curator: Curator,
    rng: np.random.Generator,
) -> Trained | None:
    """A classifier scores every class, so it does not show which ones the rows have. None: too few rows."""
    hidden, outputs = learner.hidden if isinstance(learner, PrivateNetwork) else 0, classes or 1
    weights = (X.shape[1] + 1) * (hidden + outputs) + hidden * outputs
    check_size(4 * weights, f"the network's {weights:,} weights")
    if (found := (0.0, 1.0) if classes else locate(y.astype(np.float64), curator)) is None:
        return None
    level, scale = found
    targets = 1.0 * (y[:, None] == np.arange(classes)) if classes else ((y - level) / scale)[:, None]
    trained = descend(X, targets, classes is not None, hidden, learner.steps, radius, curator, rng)
    direct = scale * trained.direct
    direct[-1] += level
    return trained._replace(direct=direct, outer=scale * trained.outer)


def graph_of(trained: Trained, classifying: bool) -> Model:
    graph, slopes, biases = Graph(len(trained.centre)), trained.direct[:-1], trained.direct[-1]
    if len(trained.outer):
        centred = graph.op("Sub", graph.INPUT, graph.constant(trained.centre))
        rows = graph.op("Clip", centred, graph.constant(-trained.reach), graph.constant(trained.reach))
        layers = [(trained.inner[:-1], trained.inner[-1]), (trained.outer, np.zeros(len(biases)))]
        scores = graph.op("Add", graph.affine(rows, slopes, biases), graph.dense(rows, layers))
    else:
        scores = graph.affine(graph.INPUT, slopes, biases - trained.centre @ slopes)
    return graph.finish(graph.op("Softmax", scores) if classifying else scores, len(biases))
