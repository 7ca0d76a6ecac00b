"""Writes a PyTorch module into a graph."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from onnx import ModelProto

from wareyard.base import Floats
from wareyard.models.comparison import Answers, Original
from wareyard.models.convert.adopt import adopt
from wareyard.models.graph import Graph
from wareyard.models.limits import require


def add_module(graph: Graph, module: Any, rows: Floats) -> tuple[str, Original]:
    """The name of the scores in the graph, and how to ask the module itself."""
    import torch

    require(
        not any(isinstance(part, torch.nn.MultiheadAttention) for part in module.modules()),
        "MultiheadAttention is not supported, because its export is tied to one number of rows",
    )
    dtype = torch.float64 if any(p.dtype == torch.float64 for p in module.parameters()) else torch.float32

    def ask(rows: Floats) -> Answers:
        with _evaluating(module), torch.no_grad():
            scores = module(torch.tensor(rows, dtype=dtype))
        require(torch.is_tensor(scores), f"it returns a {type(scores).__name__}, not one tensor of scores")
        return Answers(scores.numpy())

    ask(rows[:2])
    file = io.BytesIO()
    with _evaluating(module), torch.no_grad():
        # The tracing exporter takes milliseconds, where the newer one takes seconds.
        torch.onnx.export(
            module,
            (torch.tensor(rows[:2], dtype=dtype),),
            file,
            dynamo=False,
            input_names=["x"],
            dynamic_axes={"x": {0: "n"}},
            opset_version=18,
        )
    return adopt(graph, graph.INPUT, ModelProto.FromString(file.getvalue())), ask


@contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        yield
    finally:
        for part, training in modes:
            part.training = training
