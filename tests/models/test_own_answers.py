"""A model in the market gives its own answers on new rows, or is refused with the cause."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import skl2onnx
from onnx import TensorProto, helper, numpy_helper
from sklearn import ensemble, linear_model, svm
from sklearn import preprocessing as steps
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from support.answers import answers, classes_from, table
from wareyard import InputError
from wareyard.models.export import export
from wareyard.models.graph import Graph
from wareyard.models.model import open_session
from wareyard.models.training import network
from wareyard.models.training.learners import Estimator, Network
from wareyard.models.training.train import train

pytestmark = pytest.mark.filterwarnings("ignore")

X, NEW, TARGET = table(places=1)
LABELS = [["yes", "no"], [3, 1, 2], [5, 2, 9, 7]]
FRAME, NEW_FRAME = (pd.DataFrame(rows, columns=["unit price", "stock", "age", "code"]) for rows in (X, NEW))


def forest():
    return ensemble.RandomForestRegressor(3, random_state=0)


def histogram(**options):
    return ensemble.HistGradientBoostingRegressor(max_iter=8, min_samples_leaf=2, **options)


def boosted():
    return lightgbm.LGBMRegressor(
        n_estimators=8, min_child_samples=2, min_data_in_bin=1, verbose=-1, n_jobs=1
    )


def assert_own_values(fitted, rows=X, new=NEW):
    np.testing.assert_allclose(answers(fitted, rows, new), fitted.predict(new), rtol=1e-4, atol=1e-4)


def file_of(nodes, outputs, constants=(), version=18):
    graph = helper.make_graph(
        nodes,
        "g",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [None, 4])],
        [helper.make_tensor_value_info(name, kind, None) for name, kind in outputs.items()],
        [numpy_helper.from_array(np.array(value), name) for name, value in dict(constants).items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", version)]).SerializeToString()


@pytest.mark.parametrize("labels", LABELS, ids=str)
@pytest.mark.parametrize(
    "estimator",
    [
        svm.SVC(),
        svm.NuSVC(decision_function_shape="ovo"),
        svm.SVC(probability=True, random_state=0),
        svm.LinearSVC(random_state=0),
        ensemble.BaggingClassifier(n_estimators=3, random_state=0),
        ensemble.StackingClassifier([("a", DecisionTreeClassifier(max_depth=3, random_state=0))], cv=2),
    ],
    ids=lambda estimator: str(estimator)[:24],
)
def test_a_file_gives_the_labels_of_its_label_output(estimator, labels):
    fitted = estimator.fit(X, classes_from(TARGET, labels))
    options = None if isinstance(fitted, svm.LinearSVC) else {"zipmap": False}
    file = skl2onnx.to_onnx(fitted, X[:1].astype(np.float32), options=options).SerializeToString()
    own = open_session(file).run(None, {"X": NEW.astype(np.float32)})[0]
    assert np.mean(own == fitted.predict(NEW)) > 0.99
    assert answers(file, X, NEW, labels).tolist() == own.tolist()


def test_a_file_that_picks_its_lowest_score_from_a_table_of_labels():
    nodes = [
        helper.make_node("Abs", ["x"], ["distances"]),
        helper.make_node("ArgMin", ["distances"], ["nearest"], axis=1, keepdims=0),
        helper.make_node("Gather", ["names", "nearest"], ["label"]),
    ]
    outputs = {"label": TensorProto.INT64, "distances": TensorProto.FLOAT}
    file = file_of(nodes, outputs, {"names": [40, 10, 30, 20]})
    own = np.array([40, 10, 30, 20])[np.abs(NEW).argmin(axis=1)]
    assert answers(file, X, NEW, [10, 20, 30, 40]).tolist() == own.tolist()


def test_a_file_with_some_labels_that_the_market_lacks_is_refused():
    fitted = linear_model.LogisticRegression().fit(X, classes_from(TARGET, ["no", "yes"]))
    file = skl2onnx.to_onnx(fitted, X[:1].astype(np.float32)).SerializeToString()
    with pytest.raises(InputError, match="the class 'no'"):
        answers(file, X, NEW, ["yes", "maybe"])


@pytest.mark.parametrize("labels", LABELS, ids=str)
@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(steps.StandardScaler(), svm.SVC(decision_function_shape="ovo")),
        svm.NuSVC(gamma=1.0),
        svm.SVC(probability=True, random_state=0),
        OneVsRestClassifier(svm.SVC()),
        linear_model.SGDClassifier("modified_huber", random_state=0),
        ensemble.RandomForestClassifier(10, random_state=0),  # Its votes often tie.
    ],
    ids=lambda estimator: str(estimator)[:24],
)
def test_a_classifier_gives_the_labels_of_its_predict(estimator, labels):
    fitted = estimator.fit(X, classes_from(TARGET, labels))
    assert answers(fitted, X, NEW, sorted(labels)).tolist() == fitted.predict(NEW).tolist()


def test_a_classifier_whose_label_contradicts_its_scores_is_refused():
    fitted = GaussianNB().fit(X, TARGET > 6)
    fitted.predict = lambda rows: fitted.predict_proba(rows)[:, 1] > 0.9
    with pytest.raises(InputError, match="its label is not the class with the highest score"):
        answers(fitted, X, NEW, [False, True])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("places", [0, 1])
@pytest.mark.parametrize(
    "make",
    [
        lambda: [steps.StandardScaler(), forest()],
        lambda: [steps.MinMaxScaler(), steps.MaxAbsScaler(), DecisionTreeRegressor(random_state=0)],
        lambda: [steps.RobustScaler(), histogram()],
        lambda: [steps.StandardScaler(), boosted()],
        lambda: [steps.StandardScaler(), SelectKBest(f_regression, k=3), forest()],
        lambda: [steps.KBinsDiscretizer(), linear_model.Ridge()],
        lambda: [steps.Binarizer(threshold=2), linear_model.Ridge()],
        lambda: [histogram()],
        lambda: [boosted()],
    ],
)
def test_rows_that_lie_on_a_split_keep_their_side(make, places, dtype):
    rows, new, target = table(places, dtype)
    assert_own_values(make_pipeline(*make()).fit(rows, target), rows, new)


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(steps.PolynomialFeatures(3), forest()),
        make_pipeline(
            make_column_transformer((steps.StandardScaler(), [1, 0]), remainder="passthrough"), forest()
        ),
        make_pipeline(steps.StandardScaler(), ensemble.VotingRegressor([("a", forest()), ("b", boosted())])),
    ],
)
def test_steps_of_other_kinds_before_trees(estimator):
    assert_own_values(estimator.fit(X, TARGET))


def test_a_threshold_that_is_a_training_value_of_many_digits():
    rows = np.random.default_rng(0).normal(size=(400, 4)).repeat(2, axis=0)
    fitted = histogram(max_bins=16).fit(rows, np.sin(3 * rows).sum(axis=1))
    assert_own_values(fitted, rows, rows)


def test_a_fault_that_only_real_rows_show_is_found_from_the_specification():
    fitted = ensemble.BaggingRegressor(make_pipeline(steps.MinMaxScaler(), forest()), 2, random_state=0)
    rows, new, target = table()
    with pytest.raises(InputError, match="put them before the ensemble"):
        answers(fitted.fit(rows, target), rows, new)


@pytest.mark.parametrize("loss", ["poisson", "gamma"])
def test_boosting_with_a_logarithmic_link(loss):
    assert_own_values(histogram(loss=loss).fit(X, TARGET))


@pytest.mark.parametrize("unknown", ["ignore", "infrequent_if_exist"])
@pytest.mark.parametrize("options", [{"min_frequency": 30}, {"max_categories": 3, "drop": "first"}])
def test_infrequent_categories_are_pooled(options, unknown):
    encoder = steps.OneHotEncoder(handle_unknown=unknown, **options)
    columns = make_column_transformer((encoder, [3]), remainder="passthrough")
    unseen = NEW[:5] * [1, 1, 1, 0]
    assert_own_values(
        make_pipeline(columns, linear_model.Ridge()).fit(X, TARGET), new=np.vstack([NEW, unseen])
    )


@pytest.mark.parametrize("order", [["code", "age", "stock", "unit price"], ["stock", "unit price"]])
@pytest.mark.parametrize(
    "fit",
    [
        lambda rows: lightgbm.train({"verbose": -1, "num_threads": 1}, lightgbm.Dataset(rows, TARGET), 5),
        lambda rows: boosted().fit(rows, TARGET),
        lambda rows: make_pipeline(steps.StandardScaler(), linear_model.Ridge()).fit(rows, TARGET),
        lambda rows: ensemble.VotingRegressor([("a", boosted()), ("b", forest())]).fit(rows, TARGET),
    ],
)
def test_columns_are_matched_by_name(fit, order):
    fitted = fit(FRAME[order])
    np.testing.assert_allclose(answers(fitted, FRAME, NEW_FRAME), fitted.predict(NEW_FRAME[order]), rtol=1e-4)


def test_a_model_with_wholly_other_names_takes_the_columns_in_order():
    fitted = linear_model.Ridge().fit(FRAME.add_prefix("old "), TARGET)
    np.testing.assert_allclose(answers(fitted, FRAME, NEW_FRAME), fitted.predict(NEW), rtol=1e-4)


@pytest.mark.parametrize(
    ("fit", "cause"),
    [
        (
            lambda: boosted().fit(FRAME.set_axis(["stock", "cost", "age", "code"], axis=1), TARGET),
            "column 'cost'",
        ),
        (
            lambda: boosted().fit(FRAME.astype({"code": pd.CategoricalDtype(ordered=True)}), TARGET),
            "categorical columns",
        ),
        (lambda: histogram(categorical_features=[3]).fit(FRAME, TARGET), "categorical splits"),
        (
            lambda: ensemble.BaggingRegressor(histogram(loss="gamma"), 2).fit(FRAME, TARGET),
            "the loss 'gamma' cannot be exported inside BaggingRegressor",
        ),
        (lambda: make_pipeline(steps.QuantileTransformer(), svm.SVR()).fit(X, TARGET), "QuantileTransformer"),
        (
            lambda: make_pipeline(make_column_transformer((steps.QuantileTransformer(), [0])), forest()).fit(
                X, TARGET
            ),
            "QuantileTransformer",
        ),
        (lambda: linear_model.Ridge().fit(X, TARGET + 1.7e9), "subtract a constant from the target"),
    ],
)
def test_a_refusal_names_its_cause(fit, cause):
    with pytest.raises(InputError, match=cause):
        answers(fit(), FRAME, NEW_FRAME)


@pytest.mark.parametrize(("kind", "axis"), [("Softmax", 0), ("LogSoftmax", -2), ("LpNormalization", 0)])
@pytest.mark.parametrize("version", [11, 18])
def test_the_check_refuses_a_graph_that_normalises_over_the_rows(kind, axis, version):
    graph = Graph(4)
    graph.version = version
    with pytest.raises(InputError, match=f"{kind} operator mixes rows"):
        graph.finish(graph.op(kind, graph.INPUT, axis=axis), 4)


def test_a_file_that_moves_scores_between_rows_is_refused():
    nodes = [helper.make_node("Transpose", ["x"], ["t"]), helper.make_node("Reshape", ["t", "shape"], ["y"])]
    with pytest.raises(InputError, match="mixes rows"):
        export(file_of(nodes, {"y": TensorProto.FLOAT}, {"shape": [-1, 4]}), X)


@pytest.mark.parametrize(
    ("learner", "cause"),
    [
        (Network(hidden=(2048,) * 5), "16,797,697 weights take at least 67,190,788 bytes"),
        (
            Estimator("sklearn.neural_network.MLPRegressor", {"hidden_layer_sizes": [5000, 4000]}),
            "20,000,000 inner weights",
        ),
    ],
)
def test_a_network_that_will_be_too_large_is_not_trained(learner, cause, monkeypatch):
    monkeypatch.delattr(network, "train_layers")
    monkeypatch.setattr(MLPRegressor, "fit", None)
    with pytest.raises(InputError, match=cause):
        train(learner, X, TARGET, None, np.random.default_rng(0))


def test_rows_and_trees_that_will_be_too_large_are_not_written(monkeypatch):
    monkeypatch.setattr("wareyard.models.limits.MAX_BYTES", 3000)
    with pytest.raises(InputError, match="the 200 rows that `neighbours` keeps take at least 4,000 bytes"):
        train("neighbours", X, TARGET, None, np.random.default_rng(0))
    with pytest.raises(InputError, match="its 399 tree nodes"):
        export(DecisionTreeRegressor().fit(X, np.arange(200)), X)
