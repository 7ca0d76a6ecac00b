"""Gets back the decimal that a float32 was rounded from, for models that compute in float64."""

import numpy as np

from wareyard.base import Floats
from wareyard.models.graph import Graph

_DIGITS = 7  # that float32 holds
_MOST_PLACES = 22  # Larger powers of ten are not exact in float64.


def as_decimals(rows: Floats) -> Floats:
    """In float64, with each value that is the rounding of a short decimal replaced by that decimal."""
    magnitudes = np.floor(np.log10(np.abs(rows) + 1e-30))
    scale = 10 ** np.clip(_DIGITS - 1 - magnitudes, 0, _MOST_PLACES).astype(np.float64)
    decimals = np.rint(rows * scale) / scale
    return np.where(decimals.astype(np.float32) == rows, decimals, rows)


def add_decimals(graph: Graph, value: str) -> str:
    """`as_decimals` in the graph, so that 0.3 is again the number that the user's table holds."""
    logarithms = graph.op("Log", graph.op("Add", graph.op("Abs", value), graph.constant(1e-30)))
    magnitudes = graph.op("Floor", graph.op("Div", logarithms, graph.constant(np.log(10))))
    places = graph.op("Sub", graph.constant(_DIGITS - 1), magnitudes)
    places = graph.op("Clip", places, graph.constant(0), graph.constant(_MOST_PLACES))
    scale = graph.op("Pow", graph.constant(10, np.float64), graph.cast(places, np.float64))
    wide = graph.cast(value, np.float64)
    decimals = graph.op("Div", graph.op("Round", graph.op("Mul", wide, scale)), scale)
    return graph.op("Where", graph.op("Equal", graph.cast(decimals), value), decimals, wide)
