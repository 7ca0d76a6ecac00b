"""Fits each learner and writes the result straight into a graph, which is far quicker than a converter.

A fitter gets class indices from 0 to `classes` - 1, all of which occur, or else a standardised target and
None. It returns the name of the value that holds the probabilities or the prediction.
"""

from itertools import combinations, pairwise
from typing import Any, assert_never

import numpy as np
from numpy.typing import NDArray

from wareyard.base import Floats
from wareyard.errors import InputError
from wareyard.models.convert import trees
from wareyard.models.graph import Graph
from wareyard.models.limits import check_size, first_line
from wareyard.models.model import Model
from wareyard.models.training import network
from wareyard.models.training.boosting import boost
from wareyard.models.training.learners import SVM, Estimator, Learner, LightGBM, Linear, Neighbours, Network

Labels = NDArray[Any]

ODDS = 4  # the log-odds that an SVM's margin of 1 stands for; its scores are not calibrated further
GIVEN = "It is given an array without column names, with numbers standardised and categories one-hot."


def fit(learner: Learner, X: Floats, y: Labels, classes: int | None, rng: np.random.Generator) -> Model:
    graph = Graph(X.shape[1])
    if classes is not None:
        seen, indices = np.unique(y.astype(np.int64), return_inverse=True)
        scores = (
            _fit(graph, learner, X, indices, len(seen), rng) if len(seen) > 1 else graph.fixed(np.ones(1))
        )
        return graph.finish(graph.spread(scores, seen, classes), classes)
    y = y.astype(np.float64)
    if y.min() == y.max():
        return graph.finish(graph.fixed(y[:1]), 1)
    if isinstance(learner, Estimator):  # Its parameters and its loss refer to the target's own units.
        return graph.finish(_fit(graph, learner, X, y, None, rng), 1)
    mean, scale = y.mean(), y.std()
    standard = _fit(graph, learner, X, (y - mean) / scale, None, rng)
    return graph.finish(graph.affine(standard, np.array([[scale]]), np.array([mean])), 1)


def _fit(
    graph: Graph, learner: Learner, X: Floats, y: Labels, classes: int | None, rng: np.random.Generator
) -> str:
    match learner:
        case Linear():
            return _linear(graph, learner, X, y, classes)
        case LightGBM():
            return _lightgbm(graph, learner, X, y, classes)
        case Network():
            return _network(graph, learner, X, y, classes, rng)
        case SVM():
            return _svm(graph, learner, X, y, classes)
        case Neighbours():
            return _neighbours(graph, learner, X, y, classes)
        case Estimator():
            return _estimator(graph, learner, X, y, classes, rng)
    assert_never(learner)


def _tame(X: Floats) -> tuple[Floats, Floats, Floats]:
    """Centres the columns and shrinks the wide ones: (rows, centre, scale).

    Narrow ones are left alone. A column that barely varies in one party's rows may vary in another's,
    and stretching it would make the model wild there.
    """
    centre, scale = X.mean(axis=0, dtype=np.float64), np.maximum(X.std(axis=0, dtype=np.float64), 1)
    return (X - centre) / scale, centre, scale


def _on_raw_columns(weights: Floats, biases: Floats, centre: Floats, scale: Floats) -> tuple[Floats, Floats]:
    weights = weights / scale[:, None]
    return weights, biases - centre @ weights


def _linear(graph: Graph, settings: Linear, X: Floats, y: Labels, classes: int | None) -> str:
    rows, centre, scale = _tame(X)
    if classes is None:
        weights = np.linalg.solve(rows.T @ rows + settings.penalty * np.eye(len(centre)), rows.T @ y)
        return graph.affine(graph.INPUT, *_on_raw_columns(weights[:, None], np.zeros(1), centre, scale))
    fitted = settings.logistic(rows, y)
    logits = graph.affine(graph.INPUT, *_on_raw_columns(fitted.coef_.T, fitted.intercept_, centre, scale))
    return graph.both_classes(logits) if classes == 2 else graph.op("Softmax", logits)


def _lightgbm(graph: Graph, settings: LightGBM, X: Floats, y: Labels, classes: int | None) -> str:
    objective = {None: "regression", 2: "binary"}.get(classes, "multiclass")
    parameters = {
        "objective": objective,
        "num_class": classes if objective == "multiclass" else 1,
        "num_leaves": settings.leaves,
        "learning_rate": settings.rate,
        "min_data_in_leaf": settings.min_rows_per_leaf,
        "lambda_l2": 1.0,  # Without it, a leaf of a rare class can take a huge value.
        "num_threads": 1,
        "deterministic": True,
        "force_col_wise": True,  # Otherwise LightGBM times both layouts, and the clock picks one.
        "metric": "none",
        "verbosity": -1,
    }
    return trees.add_text(graph, graph.INPUT, boost(parameters, X, y, settings.trees))


def _network(
    graph: Graph, settings: Network, X: Floats, y: Labels, classes: int | None, rng: np.random.Generator
) -> str:
    widths = [graph.inputs, *settings.hidden, classes or 1]
    weights = sum((before + 1) * after for before, after in pairwise(widths))
    check_size(4 * weights, f"the network's {weights:,} weights")
    rows, centre, scale = _tame(X)
    examples = rows.astype(np.float32), _targets(y, classes).astype(np.float32)
    start = network.initial_layers(widths, rng)
    first, *rest = network.train_layers(start, settings, lambda: examples, classes is not None, rng)
    scores = graph.dense(graph.INPUT, [_on_raw_columns(*first, centre, scale), *rest])
    return scores if classes is None else graph.op("Softmax", scores)


def _targets(y: Labels, classes: int | None) -> Floats:
    return y[:, None] if classes is None else (y[:, None] == np.arange(classes)).astype(np.float32)


def _closeness(graph: Graph, rows: Floats) -> str:
    """Minus the squared distance from each input to each of these rows, which the graph holds as they are."""
    centre = graph.constant(rows.mean(axis=0))  # Far from the origin, float32 would lose the differences.
    x, held = graph.op("Sub", graph.INPUT, centre), graph.op("Sub", graph.constant(rows), centre)
    own, theirs = (graph.op("ReduceSumSquare", each, graph.integers([1])) for each in (x, held))
    crossed = graph.op("Gemm", x, held, graph.op("Transpose", theirs), transB=1, alpha=2.0, beta=-1.0)
    return graph.op("Sub", crossed, own)


def _svm(graph: Graph, settings: SVM, X: Floats, y: Labels, classes: int | None) -> str:
    from sklearn.svm import SVC, SVR

    gamma = settings.gamma or 1 / (float(X.var(axis=0, dtype=np.float64).sum()) or 1)
    fitted = (SVR if classes is None else SVC)(C=settings.c, gamma=gamma).fit(X, y)
    closeness = _closeness(graph, fitted.support_vectors_)
    kernel = graph.op("Exp", graph.op("Mul", closeness, graph.constant(gamma)))
    if classes is None:
        return graph.affine(kernel, fitted.dual_coef_.T, fitted.intercept_)
    if classes == 2:
        return graph.both_classes(graph.affine(kernel, ODDS * fitted.dual_coef_.T, ODDS * fitted.intercept_))

    # One machine for each pair of classes. A class scores the chance that it wins all of its pairs.
    owner = np.repeat(np.arange(classes), fitted.n_support_)
    pairs = np.array(list(combinations(range(classes), 2)))
    weights = np.zeros((len(owner), len(pairs)))
    for machine, (first, second) in enumerate(pairs):
        weights[owner == first, machine] = fitted.dual_coef_[second - 1, owner == first]
        weights[owner == second, machine] = fitted.dual_coef_[first, owner == second]
    odds = graph.affine(kernel, ODDS * weights, ODDS * fitted.intercept_)
    surprise = graph.op("Softplus", graph.op("Concat", graph.op("Neg", odds), odds, axis=1))
    charged = graph.constant(-_targets(pairs.T.ravel(), classes))
    return graph.op("Softmax", graph.op("MatMul", surprise, charged))


def _neighbours(graph: Graph, settings: Neighbours, X: Floats, y: Labels, classes: int | None) -> str:
    check_size(4 * len(X) * (graph.inputs + (classes or 1)), f"the {len(X):,} rows that `neighbours` keeps")
    count = graph.integers([min(settings.k, len(X))])
    _, nearest = graph.node("TopK", [_closeness(graph, X), count], [], 2)
    labels = graph.op("Gather", graph.constant(_targets(y, classes)), nearest)
    return graph.op("ReduceMean", labels, graph.integers([1]), keepdims=0)


def _estimator(
    graph: Graph, settings: Estimator, X: Floats, y: Labels, classes: int | None, rng: np.random.Generator
) -> str:
    from wareyard.models.convert.adopt import adopt
    from wareyard.models.export import export
    from wareyard.models.validation.check import parse

    seed = int(rng.integers(2**31))
    with settings.seeding(seed):
        estimator = settings.build(seed)
        _check_perceptron(estimator)
        try:
            estimator.fit(X.copy(), y)  # The rows may be a view of what other parties hold too.
        except Exception as error:
            raise InputError(
                f"{settings.path!r} cannot be fitted: {first_line(error).rstrip('.')}. {GIVEN}"
            ) from error
    model = export(estimator, X)
    if model.outputs != (classes or 1):
        task = "regression" if classes is None else "classification"
        scores = "one score" if model.outputs == 1 else f"{model.outputs} scores"
        raise InputError(f"{settings.path!r} gives {scores} a row, so it does not suit this {task}")
    return adopt(graph, graph.INPUT, parse(model.onnx))


def _check_perceptron(estimator: Any) -> None:
    """The weights between its hidden layers are known before it is fitted, whatever comes before it."""
    from wareyard.models.convert.steps import is_a, parts_of

    for part in parts_of(estimator):
        if is_a(part, "sklearn.neural_network", "MLPClassifier", "MLPRegressor"):
            weights = sum(a * b for a, b in pairwise(np.ravel(part.hidden_layer_sizes).tolist()))
            check_size(4 * weights, f"the network's {weights:,} inner weights")
