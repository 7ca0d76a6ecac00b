"""HMR's max-model predictor as one ONNX graph, so that whoever receives it holds an ordinary model."""

from collections.abc import Sequence

import numpy as np

from wareyard.models.adopt import adopt
from wareyard.models.check import parse
from wareyard.models.graph import Graph
from wareyard.models.model import Model


def join(parties: Sequence[tuple[Sequence[int], Model]], classes: int) -> Model:
    """Each party gives its classes and a model whose first columns are their probabilities."""
    graph = Graph(parties[0][1].inputs)
    scores = []
    for own, model in parties:
        every = adopt(graph, graph.INPUT, parse(model.onnx))
        kept = graph.op("Gather", every, graph.integers(np.arange(len(own))), axis=1)
        scores.append(graph.spread(kept, np.array(own), classes))
    return graph.finish(graph.op("Max", *scores), classes)
