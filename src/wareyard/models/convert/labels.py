"""Makes a classifier's highest score that of its own label, since the market answers by the highest."""

from itertools import combinations

import numpy as np

from wareyard.base import Floats
from wareyard.models.graph import Graph

# A sum of a thousand votes in float32 is off by less than this.
TIE = 1e-5


def follow(graph: Graph, scores: str, label: str, classes: int) -> str:
    """The scores, with the highest and the label's exchanged. `label` is each row's class, counted from 0."""
    label = graph.op("Reshape", graph.cast(label, np.int64), graph.integers([-1, 1]))
    best, places = graph.op("ArgMax", scores, axis=1), graph.integers(np.arange(classes))
    top, own = (graph.op("GatherElements", scores, each, axis=1) for each in (best, label))
    others = graph.op("Where", graph.op("Equal", best, places), own, scores)
    # A class that ties with the label must not win by coming first.
    step = graph.op("Add", graph.op("Mul", graph.op("Abs", top), graph.constant(2e-7)), graph.constant(1e-30))
    others = graph.op("Min", others, graph.op("Sub", top, step))
    return graph.op("Where", graph.op("Equal", label, places), top, others)


def first_of_ties(graph: Graph, shares: str, classes: int) -> str:
    """A tied vote goes to the first class, as in scikit-learn, however float32 has rounded the sums."""
    top = graph.op("GatherElements", shares, graph.op("ArgMax", shares, axis=1), axis=1)
    tied = graph.op("Greater", shares, graph.op("Sub", top, graph.constant(TIE)))
    return follow(graph, shares, graph.op("ArgMax", graph.cast(tied), axis=1), classes)


def duels(classes: int) -> tuple[Floats, Floats]:
    """The affine map from "the first class wins", for each pair, to each class's share of the votes."""
    first, second = np.eye(classes)[np.array(list(combinations(range(classes), 2))).T]
    return (first - second) / len(first), second.mean(axis=0)
