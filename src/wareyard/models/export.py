"""Turns a user's fitted estimator, PyTorch module or ONNX file into a `Model` that predicts the same.

Names, metadata and class labels are removed, so one fitted model always gives the same bytes.
"""

import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax

from wareyard.base import Floats
from wareyard.models.comparison import CHECKED_ROWS, Answers, Original, check_resolution, compare, rows_like
from wareyard.models.convert import onnx_file, trees, xgb
from wareyard.models.convert.arithmetic import fitted_in_float32
from wareyard.models.convert.decimals import add_decimals, as_decimals
from wareyard.models.convert.label_output import classes_in
from wareyard.models.convert.pytorch import add_module
from wareyard.models.convert.scikit import Writer, advice, by_class
from wareyard.models.convert.steps import categories_of, is_a, parts_of, steps_of
from wareyard.models.graph import Graph
from wareyard.models.limits import ModelError, first_line, require
from wareyard.models.model import Model


def export(estimator: Any, sample: Floats) -> Model:
    """Exports, then compares with the original on rows of `sample`, and raises `ModelError` if they differ.

    `estimator` is a fitted scikit-learn estimator or pipeline, a LightGBM model, a PyTorch module that
    takes (n, d), or an ONNX file's path or bytes. A classifier's columns follow its `classes_`.
    """
    return _export(estimator, sample, for_market=False)


def export_for_market(estimator: Any, points: Floats) -> Model:
    """As `export`, where a specification's points are all that is known, and the answers are `predict`'s.

    It is also compared on rows like real ones, and a classifier's highest score is that of its own label.
    """
    return _export(estimator, np.asarray(points, np.float64), for_market=True)


def classes_of(estimator: Any) -> list[Any] | None:
    """The labels of the exported model's columns, if the original names them."""
    if isinstance(estimator, str | Path | bytes):
        return classes_in(onnx_file.read(estimator).graph)
    return np.asarray(estimator.classes_).tolist() if hasattr(estimator, "classes_") else None


def _export(estimator: Any, sample: Floats, for_market: bool) -> Model:
    narrow_sample = np.asarray(sample).dtype == np.float32
    sample = np.asarray(sample, np.float32 if narrow_sample else np.float64)
    require(
        sample.ndim == 2 and sample.size, f"the sample must be rows of numbers; its shape is {sample.shape}"
    )
    rows = sample[:: -(-len(sample) // CHECKED_ROWS)].copy()
    require(np.isfinite(rows).all(), "the sample has missing or infinite values")
    name = Path(estimator).name if isinstance(estimator, str | Path) else type(estimator).__name__
    graph = Graph(rows.shape[1])
    try:
        with warnings.catch_warnings(action="ignore"):  # The converters' notices are not the user's concern.
            narrow = fitted_in_float32(estimator)
            wide = not (narrow_sample if narrow is None else narrow)
            rows = as_decimals(rows) if wide and narrow_sample else rows
            dtype = np.float64 if wide else np.float32
            scores, original = _convert(graph, estimator, rows.astype(dtype), Writer(wide, for_market))
            first = original(rows.astype(dtype))
            batches = [(rows, flat(first, len(rows)))]
            if for_market:
                made = rows_like(rows, categories_of(estimator))
                batches += _answered(original, (each.astype(dtype) for each in made))
        width = batches[0][1].scores.shape[1]
        if first.scores.ndim != 2:
            scores = graph.op("Reshape", scores, graph.integers([-1, width]))
        model = graph.finish(graph.cast(scores), width)
        compare(model, batches)
        if for_market and width == 1:
            check_resolution(np.concatenate([answers.scores for _, answers in batches]))
    except Exception as error:  # Converters, and the user's own `predict`, may raise anything.
        raise ModelError(f"cannot export {name}: {cause_of(error, estimator)}") from error
    return model


def cause_of(error: Exception, estimator: Any) -> str:
    cause = first_line(error)
    if "unknown categories" in cause:
        return 'it meets values that it was not fitted on, so its encoder needs handle_unknown="ignore"'
    if lacking := re.search(r"(?:shape calculator for type '|^)<class '[\w.]*?(\w+)'>", cause):
        return f"skl2onnx has no converter for {lacking[1]}"
    return cause + advice(estimator) if cause.startswith("the export differs") else cause


def flat(answers: Answers, count: int) -> Answers:
    return answers._replace(scores=np.asarray(answers.scores).reshape(count, -1))


def _answered(original: Original, batches: Iterable[Floats]) -> Iterator[tuple[Floats, Answers]]:
    """Made-up rows may lie where the original has no answer, and such a batch shows nothing."""
    for rows in batches:
        try:
            answers = flat(original(rows.copy()), len(rows))
        except (ArithmeticError, IndexError, ValueError):
            continue
        if (np.abs(answers.scores) < np.finfo(np.float32).max).all():
            yield rows, answers


def _convert(graph: Graph, estimator: Any, rows: Floats, writer: Writer) -> tuple[str, Original]:
    """The name of the scores in the graph, and how to ask the original."""
    if isinstance(estimator, str | Path | bytes):
        return onnx_file.add_file(graph, onnx_file.read(estimator), rows)
    if is_a(estimator, "torch.nn", "Module"):
        return add_module(graph, estimator, rows)
    require(
        not any(getattr(part, "pandas_categorical", None) for part in parts_of(estimator)),
        f"LightGBM's categorical columns {trees.NEED_ROWS}",
    )
    if is_a(estimator, "lightgbm", "Booster"):
        _check_width(estimator.num_feature(), rows)
        value = add_decimals(graph, graph.INPUT) if writer.wide else graph.INPUT
        return trees.add_booster(graph, value, estimator, writer.wide), lambda X: ask(estimator, X)
    if is_a(estimator, "xgboost", "Booster"):
        _check_width(estimator.num_features(), rows)
        return xgb.add_plain(graph, graph.INPUT, estimator), lambda X: ask(estimator, X)
    require(hasattr(estimator, "predict"), "it is not an estimator, a PyTorch module or an ONNX file")
    _ask_estimator(estimator, rows[:1].copy(), writer.by_label)  # Its own complaint is the clearest.
    return writer.add(graph, estimator), lambda X: _ask_estimator(estimator, X, writer.by_label)


def _check_width(width: int, rows: Floats) -> None:
    require(width == rows.shape[1], f"it takes {width} features, and the rows have {rows.shape[1]}")


def _ask_booster(booster: Any, rows: Floats) -> Answers:
    scores = booster.predict(rows)
    binary = booster.dump_model(num_iteration=1).get("objective", "").startswith("binary")
    return Answers(np.column_stack([1 - scores, scores]) if binary else scores)


def _ask_estimator(estimator: Any, rows: Any, by_label: bool) -> Answers:
    if len(names := getattr(estimator, "feature_names_in_", ())):
        import pandas

        _check_width(len(names), rows)
        rows = pandas.DataFrame(rows, columns=names)
    return ask(estimator, rows, by_label)


def ask(estimator: Any, rows: Any, by_label: bool = True) -> Answers:
    """The answers of a scikit-learn estimator or a booster, for rows in the form that it takes."""
    if is_a(estimator, "lightgbm", "Booster"):
        return _ask_booster(estimator, rows)
    if is_a(estimator, "xgboost", "Booster"):
        return Answers(xgb.booster_scores(estimator, rows))
    if not hasattr(estimator, "classes_"):
        return Answers(np.asarray(getattr(estimator, "predict_proba", estimator.predict)(rows)))
    require(np.ndim(estimator.classes_[0]) == 0, "it predicts several targets, and a market has one")
    if hasattr(estimator, "predict_proba"):
        scores = estimator.predict_proba(rows.copy())
    else:
        scores = softmax(_margins(estimator, rows.copy()), axis=1)
    if not by_label:
        return Answers(scores)
    predicted = np.asarray(estimator.predict(rows))
    require(predicted.size == rows.shape[0], "it predicts several targets, and a market has one")
    return Answers(scores, (predicted.reshape(-1, 1) == np.asarray(estimator.classes_)).argmax(axis=1))


def _margins(estimator: Any, rows: Any) -> Floats:
    require(hasattr(estimator, "decision_function"), "it has neither predict_proba nor decision_function")
    *head, last = steps_of(estimator, as_fitted=True)
    if by_class(last) is not last:
        for step in head:
            rows = step.transform(rows)
        estimator = by_class(last)
    margins: Floats = estimator.decision_function(rows)
    margins = margins if margins.ndim == 2 else np.column_stack([-margins, margins])
    require(margins.shape[1] == len(estimator.classes_), "it has no score for each class")
    return margins
