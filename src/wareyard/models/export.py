"""Turns a user's fitted estimator, PyTorch module or ONNX file into a `Model` that predicts the same."""

import io
import re
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto
from scipy.special import softmax

from wareyard.base import Floats
from wareyard.models.convert import trees
from wareyard.models.convert.adopt import ForeignGraph, adopt
from wareyard.models.convert.merging import adopt_all
from wareyard.models.convert.one_hot import convert_one_hot
from wareyard.models.convert.steps import chained, steps_of
from wareyard.models.graph import Graph
from wareyard.models.limits import MAX_BYTES, ModelError, first_line, require
from wareyard.models.model import Model
from wareyard.models.validation.check import parse
from wareyard.models.validation.operators import ML

CHECKED_ROWS = 200
TOLERANCE = 1e-3  # of the spread of the original's scores
# In float32, a row that lies on a tree's threshold may fall to the other side.
STRAY_SHARE = 0.01

_ACTIVATIONS = {
    "relu": "Relu",
    "tanh": "Tanh",
    "logistic": "Sigmoid",
    "identity": "Identity",
    "softmax": "Softmax",
    "exp": "Exp",
}


def export(estimator: Any, sample: Floats) -> Model:
    """Exports, then compares with the original on rows of `sample`, and raises `ModelError` if they differ.

    `estimator` is a fitted scikit-learn estimator or pipeline, a LightGBM model, a PyTorch module that
    takes (n, d), or an ONNX file's path or bytes. A classifier's columns follow its `classes_`.
    """
    sample = np.asarray(sample, np.float32)
    require(
        sample.ndim == 2 and sample.size, f"the sample must be rows of numbers; its shape is {sample.shape}"
    )
    rows = sample[:: -(-len(sample) // CHECKED_ROWS)].copy()
    require(np.isfinite(rows).all(), "the sample has missing or infinite values")
    name = Path(estimator).name if isinstance(estimator, str | Path) else type(estimator).__name__
    graph = Graph(rows.shape[1])
    try:
        with warnings.catch_warnings(action="ignore"):  # The converters' notices are not the user's concern.
            scores, expected = _convert(graph, estimator, rows)
        if expected.ndim != 2:
            scores = graph.op("Reshape", scores, graph.integers([-1, expected[0].size]))
        model = graph.finish(graph.cast(scores), expected[0].size)
        _compare(model.scores(rows), expected.reshape(len(rows), -1))
    except Exception as error:  # Converters, and the user's own `predict`, may raise anything.
        cause = first_line(error)
        if "unknown categories" in cause:
            cause = 'it meets values that it was not fitted on, so its encoder needs handle_unknown="ignore"'
        elif lacking := re.search(r"(?:shape calculator for type '|^)<class '[\w.]*?(\w+)'>", cause):
            cause = f"skl2onnx has no converter for {lacking[1]}"
        raise ModelError(f"cannot export {name}: {cause}") from error
    return model


def _compare(scores: Floats, expected: Floats) -> None:
    allowed = TOLERANCE * np.ptp(expected) + 1e-5 * np.abs(expected).max()
    gaps = np.abs(scores - expected).max(axis=1)
    strays = np.count_nonzero(~(gaps <= allowed))
    require(
        strays <= STRAY_SHARE * len(gaps),
        f"the export differs from the original on {strays} of {len(gaps)} rows, by up to {gaps.max():.3g}",
    )


def _is_a(estimator: Any, module: str, *names: str) -> bool:
    """`isinstance` without an import: an object of a library's class means that the library is loaded."""
    return module in sys.modules and isinstance(
        estimator, tuple(getattr(sys.modules[module], n) for n in names)
    )


def _convert(graph: Graph, estimator: Any, rows: Floats) -> tuple[str, Floats]:
    """The name of the scores in the graph, and the original's scores for the rows."""
    if isinstance(estimator, str | Path | bytes):
        return _from_onnx(graph, estimator, rows)
    if _is_a(estimator, "torch.nn", "Module"):
        return _from_torch(graph, estimator, rows)
    if _is_a(estimator, "lightgbm", "Booster"):
        expected = estimator.predict(rows)
        if estimator.dump_model(num_iteration=1).get("objective", "").startswith("binary"):
            expected = np.column_stack([1 - expected, expected])
        return trees.add_booster(graph, graph.INPUT, estimator), expected
    require(hasattr(estimator, "predict"), "it is not an estimator, a PyTorch module or an ONNX file")
    return _from_sklearn(graph, estimator, _named(estimator, rows))


def _named(estimator: Any, rows: Floats) -> Any:
    """The rows as a data frame, if the estimator was fitted on one."""
    names = getattr(estimator, "feature_names_in_", ())
    if not len(names):
        return rows
    require(len(names) == rows.shape[1], f"it takes {len(names)} features, and the rows have {rows.shape[1]}")
    import pandas

    return pandas.DataFrame(rows, columns=names)


def _from_sklearn(graph: Graph, estimator: Any, rows: Any) -> tuple[str, Floats]:
    if hasattr(estimator, "predict_proba"):
        expected = estimator.predict_proba(rows)
        return _add_steps(graph, steps_of(estimator)), expected
    if not hasattr(estimator, "classes_"):
        expected = np.asarray(estimator.predict(rows))
        return _add_steps(graph, steps_of(estimator)), expected

    require(hasattr(estimator, "decision_function"), "it has neither predict_proba nor decision_function")
    margins = estimator.decision_function(rows)
    margins = margins if margins.ndim == 2 else np.column_stack([-margins, margins])
    require(margins.shape[1] == len(estimator.classes_), "it has no score for each class")
    return graph.op("Softmax", _add_steps(graph, steps_of(estimator))), softmax(margins, axis=1)


def _add_steps(graph: Graph, steps: list[Any]) -> str:
    """The last step's probabilities if it has them, and otherwise its margins or its prediction."""
    *head, last = steps
    if _is_a(last, "sklearn.ensemble", "VotingClassifier", "VotingRegressor"):
        return _add_vote(graph, head, last)
    if write := _writer(last):
        return write(graph, graph.cast(_converted(graph, head)) if head else graph.INPUT, last)
    scores = _converted(graph, steps)
    bare_pair = _is_a(last, "sklearn.svm", "SVC", "NuSVC") and not hasattr(last, "predict_proba")
    # ONNX's SVM, like libsvm, counts a positive margin for the first of two classes.
    return graph.op("Neg", scores) if bare_pair and len(last.classes_) == 2 else scores


def _add_vote(graph: Graph, head: list[Any], fitted: Any) -> str:
    given = np.ones(len(fitted.estimators)) if fitted.weights is None else np.array(fitted.weights)
    weights = given[[member != "drop" for _, member in fitted.estimators]]
    width = len(fitted.classes_) if hasattr(fitted, "classes_") else 1
    members = []
    for member in fitted.estimators_:
        own = Graph(graph.inputs)
        scores = own.cast(_add_steps(own, head + steps_of(member)))
        members.append(own.finish(own.op("Reshape", scores, own.integers([-1, width])), width))
    terms = [
        graph.op("Mul", scores, graph.constant(weight))
        for scores, weight in zip(adopt_all(graph, members), weights / weights.sum(), strict=True)
    ]
    return graph.op("Sum", *terms)


def _converted(graph: Graph, steps: list[Any]) -> str:
    from skl2onnx import convert_sklearn
    from skl2onnx.common.data_types import FloatTensorType
    from sklearn.preprocessing import OneHotEncoder

    model = convert_sklearn(
        chained(steps),
        initial_types=[("X", FloatTensorType([None, graph.inputs]))],
        target_opset={"": 18, ML: 3},
        custom_conversion_functions={OneHotEncoder: convert_one_hot},
    )
    return adopt(graph, graph.INPUT, model)


def _writer(estimator: Any) -> Callable[[Graph, str, Any], str] | None:
    """How to write it without the converter, which is slow for these or wrong for two classes."""
    if _is_a(estimator, "sklearn.neural_network", "MLPClassifier", "MLPRegressor"):
        return _add_perceptron
    if _is_a(estimator, "lightgbm", "LGBMModel"):
        return lambda graph, value, fitted: trees.add_booster(graph, value, fitted.booster_)
    if (
        _is_a(estimator, "sklearn.linear_model", "LogisticRegression", "RidgeClassifier", "RidgeClassifierCV")
        or _is_a(estimator, "sklearn.discriminant_analysis", "LinearDiscriminantAnalysis")
        or _is_a(estimator, "sklearn.svm", "LinearSVC")
    ):
        return _add_linear_classifier
    return None


def _add_perceptron(graph: Graph, value: str, fitted: Any) -> str:
    layers = list(zip(fitted.coefs_, fitted.intercepts_, strict=True))
    scores = graph.dense(value, layers, _ACTIVATIONS[fitted.activation])
    if fitted.out_activation_ == "logistic":
        return graph.both_classes(scores)
    return graph.op(_ACTIVATIONS[fitted.out_activation_], scores)


def _add_linear_classifier(graph: Graph, value: str, fitted: Any) -> str:
    weights = np.atleast_2d(fitted.coef_).T
    margins = graph.affine(value, weights, np.broadcast_to(fitted.intercept_, weights.shape[1]))
    pair = len(fitted.classes_) == 2
    if hasattr(fitted, "predict_proba"):
        return graph.both_classes(margins) if pair else graph.op("Softmax", margins)
    return graph.op("Mul", margins, graph.constant([-1, 1])) if pair else margins


def _from_torch(graph: Graph, module: Any, rows: Floats) -> tuple[str, Floats]:
    import torch

    modes = [(part, part.training) for part in module.modules()]
    require(
        not any(isinstance(part, torch.nn.MultiheadAttention) for part, _ in modes),
        "MultiheadAttention is not supported, because its export is tied to one number of rows",
    )
    module.eval()
    try:
        with torch.no_grad():
            batch = torch.from_numpy(rows)
            batch = batch.double() if any(p.dtype == torch.float64 for p in module.parameters()) else batch
            scores = module(batch)
            require(
                torch.is_tensor(scores), f"it returns a {type(scores).__name__}, not one tensor of scores"
            )
            # The tracing exporter takes milliseconds, where the newer one takes seconds.
            file = io.BytesIO()
            axes = {"x": {0: "n"}}
            torch.onnx.export(
                module,
                (batch[:2],),
                file,
                dynamo=False,
                input_names=["x"],
                dynamic_axes=axes,
                opset_version=18,
            )
    finally:
        for part, training in modes:
            part.training = training
    return adopt(graph, graph.INPUT, ModelProto.FromString(file.getvalue())), scores.numpy()


def classes_of(estimator: Any) -> list[Any] | None:
    """The labels of the exported model's columns, if the original names them."""
    if not isinstance(estimator, str | Path | bytes):
        return np.asarray(estimator.classes_).tolist() if hasattr(estimator, "classes_") else None
    for node in reversed(_read(estimator).graph.node):
        for attribute in node.attribute:
            if attribute.name.startswith("classlabels_"):
                return [*attribute.ints, *(text.decode(errors="replace") for text in attribute.strings)]
    return None


def _read(file: str | Path | bytes) -> ModelProto:
    if not isinstance(file, bytes):
        with Path(file).open("rb") as opened:
            file = opened.read(MAX_BYTES + 1)
    require(len(file) <= MAX_BYTES, f"it is larger than the limit of {MAX_BYTES:,} bytes")
    return parse(file)


def _from_onnx(graph: Graph, file: str | Path | bytes, rows: Floats) -> tuple[str, Floats]:
    model = _read(file)
    scores = adopt(graph, graph.INPUT, model)
    source = ForeignGraph(model)
    size = source.batch or len(rows)  # A graph saved for a fixed number of rows is given just that many.
    padded = np.resize(rows, (-(-len(rows) // size), size, rows.shape[1]))
    expected = np.concatenate([values[0] for values in source.evaluate([source.output], list(padded))])
    return scores, expected[: len(rows)]
