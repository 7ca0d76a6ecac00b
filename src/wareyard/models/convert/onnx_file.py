"""Writes a ready ONNX file into a graph, so that it gives the labels of the file's own label output."""

from pathlib import Path

import numpy as np
from onnx import ModelProto

from wareyard.base import Floats
from wareyard.models.comparison import Answers, Original
from wareyard.models.convert import labels
from wareyard.models.convert.adopt import ForeignGraph, adopt_outputs
from wareyard.models.convert.label_output import Label
from wareyard.models.graph import Graph
from wareyard.models.limits import MAX_BYTES, require
from wareyard.models.validation.check import parse


def read(file: str | Path | bytes) -> ModelProto:
    if not isinstance(file, bytes):
        with Path(file).open("rb") as opened:
            file = opened.read(MAX_BYTES + 1)
    require(len(file) <= MAX_BYTES, f"it is larger than the limit of {MAX_BYTES:,} bytes")
    return parse(file)


def add_file(graph: Graph, model: ModelProto, rows: Floats) -> tuple[str, Original]:
    """The name of the scores in the graph, and how to ask the file itself."""
    source = ForeignGraph(model, labelled=True)
    source.check_width(graph.inputs)
    label, (scores, *picked) = source.label, _run(source, rows)
    width = scores[0].size
    # Such an output may also be a flag beside a predicted value, or a list for each row.
    if label is None or (label.classes is None and (width == 1 or picked[0].size > len(rows))):
        source = ForeignGraph(model)
        return adopt_outputs(graph, graph.INPUT, source)[0], lambda rows: Answers(_run(source, rows)[0])

    classes = len(label.classes or ()) or width
    duels = labels.duels(classes) if _scores_pairs(source, classes) else None
    one_margin = (width, classes) == (1, 2)
    require(
        width == classes or one_margin or duels,
        f"the model has {classes} classes, and gives {width} scores a row",
    )

    def ask(rows: Floats) -> Answers:
        scores, picked = _run(source, rows)
        scores = scores.reshape(len(rows), width)
        if duels:
            scores = (scores > 0) @ duels[0] + duels[1]
        return Answers(scores * [-1, 1] if one_margin else scores, _numbers(label, picked, classes))

    value, number = adopt_outputs(graph, graph.INPUT, source)
    value = graph.op("Reshape", graph.cast(value), graph.integers([-1, width]))
    if duels:
        value = graph.affine(graph.cast(graph.op("Greater", value, graph.constant(0))), *duels)
    elif one_margin:
        value = graph.op("Mul", value, graph.constant([-1, 1]))
    return labels.follow(graph, value, number, classes), ask


def _scores_pairs(source: ForeignGraph, classes: int) -> bool:
    """Whether the scores are an SVM's margins for each pair of classes. Three classes have three of those."""
    node = source.maker(source.output)
    while node.op_type == "Cast":
        node = source.maker(node.input[0])
    calibrated = any(each.name == "prob_a" and each.floats for each in node.attribute)
    return node.op_type == "SVMClassifier" and classes > 2 and not calibrated


def _run(source: ForeignGraph, rows: Floats) -> list[Floats]:
    """Each output. A graph saved for a fixed number of rows is given just that many."""
    size = source.batch or len(rows)
    padded = np.resize(rows, (-(-len(rows) // size), size, rows.shape[1]))
    outputs = list(zip(*source.evaluate(source.outputs, list(padded)), strict=True))
    require(
        all(batches[0].size % size == 0 for batches in outputs),
        "the model does not give scores and a label for each row",
    )
    by_row = (
        [each if each.shape[:1] == (size,) else each.reshape(size, -1) for each in batches]
        for batches in outputs
    )
    return [np.concatenate(batches)[: len(rows)] for batches in by_row]


def _numbers(label: Label, picked: Floats, classes: int) -> Floats:
    """The columns of the file's labels."""
    known = label.classes if label.spelt and label.classes else range(classes)
    places = {each: place for place, each in enumerate(known)}
    given = picked.ravel().tolist()
    require(
        len(given) == len(picked) and places.keys() >= set(given),
        "the model's label output does not name one of its scores for each row",
    )
    return np.array([places[each] for each in given])
