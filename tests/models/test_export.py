"""Each export is compared with its original on rows that `export` did not see."""

import subprocess
import sys

import lightgbm
import numpy as np
import onnx
import pytest
import skl2onnx
from onnx import TensorProto, helper, numpy_helper
from scipy.special import softmax
from sklearn import ensemble, linear_model, preprocessing, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from wareyard.models.convert.max_model import join
from wareyard.models.export import export
from wareyard.models.model import ModelError

pytestmark = pytest.mark.filterwarnings("ignore")

X, FRESH = np.random.default_rng(0).normal(size=(2, 150, 4)).astype(np.float32)
X[:, 3], FRESH[:, 3] = X[:, 3] > 0, FRESH[:, 3] > 0
VALUE = 3 * X[:, 0] + X[:, 1] * X[:, 2]
LABELS = {2: np.array(["secret-no", "secret-yes"])[(VALUE > 0) * 1], 3: np.digitize(VALUE, [-1, 1]) * 7}
TREES = {"n_estimators": 5, "verbose": -1, "n_jobs": 1}

CLASSIFIERS = {
    "logistic": lambda: linear_model.LogisticRegression(),
    "svc": lambda: svm.SVC(probability=True, random_state=0),
    "calibrated svc": lambda: CalibratedClassifierCV(svm.SVC(), ensemble=False, cv=2),
    "tree": lambda: DecisionTreeClassifier(random_state=0),
    "forest": lambda: ensemble.RandomForestClassifier(5, random_state=0),
    "boosting": lambda: ensemble.GradientBoostingClassifier(n_estimators=5, random_state=0),
    "histogram boosting": lambda: ensemble.HistGradientBoostingClassifier(max_iter=5),
    "adaboost": lambda: ensemble.AdaBoostClassifier(n_estimators=5, random_state=0),
    "bagging": lambda: ensemble.BaggingClassifier(n_estimators=3, random_state=0),
    "bayes": lambda: GaussianNB(),
    "discriminant": lambda: LinearDiscriminantAnalysis(),
    "mlp": lambda: MLPClassifier((8, 8), activation="tanh", max_iter=20, random_state=0),
    "lightgbm": lambda: lightgbm.LGBMClassifier(**TREES),
    "pipeline": lambda: make_pipeline(
        SimpleImputer(), preprocessing.StandardScaler(), PCA(3), MLPClassifier(8, max_iter=20, random_state=0)
    ),
    "columns": lambda: make_pipeline(
        make_column_transformer((preprocessing.MinMaxScaler(), [0, 1]), (preprocessing.OneHotEncoder(), [3])),
        linear_model.LogisticRegression(),
    ),
    "search": lambda: RandomizedSearchCV(
        lightgbm.LGBMClassifier(**TREES), {"num_leaves": [3]}, n_iter=1, cv=2
    ),
    "nested pipeline": lambda: make_pipeline(
        "passthrough", preprocessing.StandardScaler(), make_pipeline(PCA(3), lightgbm.LGBMClassifier(**TREES))
    ),
    "vote": lambda: make_pipeline(
        PCA(3),
        ensemble.VotingClassifier(
            [("a", GaussianNB()), ("b", "drop"), ("c", lightgbm.LGBMClassifier(**TREES))],
            voting="soft",
            weights=[1, 5, 2],
        ),
    ),
    "lightgbm pipeline": lambda: make_pipeline(
        preprocessing.RobustScaler(), lightgbm.LGBMClassifier(**TREES)
    ),
}
REGRESSORS = {
    "ridge": lambda: linear_model.Ridge(),
    "poisson": lambda: linear_model.PoissonRegressor(),
    "svr": lambda: svm.SVR(),
    "forest": lambda: ensemble.ExtraTreesRegressor(5, random_state=0),
    "boosting": lambda: ensemble.GradientBoostingRegressor(n_estimators=5, random_state=0),
    "histogram boosting": lambda: ensemble.HistGradientBoostingRegressor(max_iter=5),
    "mlp": lambda: MLPRegressor(hidden_layer_sizes=8, max_iter=20, random_state=0),
    "polynomial": lambda: make_pipeline(preprocessing.PolynomialFeatures(), linear_model.Lasso(0.1)),
    "lightgbm": lambda: lightgbm.LGBMRegressor(**TREES),
    "vote": lambda: ensemble.VotingRegressor([("a", svm.SVR()), ("b", lightgbm.LGBMRegressor(**TREES))]),
    "lightgbm poisson": lambda: lightgbm.LGBMRegressor(objective="poisson", **TREES),
    "lightgbm forest": lambda: lightgbm.LGBMRegressor(boosting_type="rf", colsample_bytree=0.5, **TREES),
    "lightgbm without splits": lambda: lightgbm.LGBMRegressor(min_child_samples=200, **TREES),
}


@pytest.mark.parametrize("classes", LABELS)
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_classifier_keeps_its_probabilities_and_drops_its_labels(name, classes):
    fitted = CLASSIFIERS[name]().fit(X, LABELS[classes])
    model = export(fitted, X)
    np.testing.assert_allclose(model.scores(FRESH), fitted.predict_proba(FRESH), atol=1e-3)
    assert b"secret" not in model.onnx


def test_models_from_different_converters_join_into_one():
    names = ("bayes", "lightgbm", "forest", "histogram boosting", "svc", "adaboost", "logistic")
    models = [export(CLASSIFIERS[name]().fit(X, LABELS[3]), X) for name in names]
    joined = join([(range(3 * i, 3 * i + 3), model) for i, model in enumerate(models)], 3 * len(names))
    apart = np.hstack([model.scores(FRESH) for model in models])
    np.testing.assert_allclose(joined.scores(FRESH), apart, atol=1e-5)


@pytest.mark.parametrize("name", REGRESSORS)
def test_regressor_keeps_its_predictions(name):
    fitted = REGRESSORS[name]().fit(X, VALUE + 20)
    np.testing.assert_allclose(export(fitted, X).scores(FRESH)[:, 0], fitted.predict(FRESH), atol=1e-3)


@pytest.mark.parametrize("classes", LABELS)
@pytest.mark.parametrize(
    "make",
    [
        svm.LinearSVC,
        svm.SVC,
        linear_model.RidgeClassifier,
        linear_model.Perceptron,
        lambda: GridSearchCV(svm.SVC(), {"C": [1]}, cv=2),
    ],
)
def test_classifier_without_probabilities_keeps_its_labels(make, classes):
    fitted = make().fit(X, LABELS[classes])
    picked = fitted.classes_[export(fitted, X).scores(FRESH).argmax(axis=1)]
    assert np.mean(picked == fitted.predict(FRESH)) >= 0.99


def test_booster_splits_neighbouring_floats_exactly():
    steps = np.float32(1) + np.arange(40, dtype=np.float32)[:, None] * np.finfo(np.float32).eps
    settings = {"objective": "binary", "min_data_in_leaf": 1, "min_data_in_bin": 1, "verbosity": -1}
    booster = lightgbm.train(settings, lightgbm.Dataset(steps, np.arange(40) % 2), 5)
    assert np.ptp(booster.predict(steps)) > 0.1
    np.testing.assert_allclose(export(booster, steps).scores(steps)[:, 1], booster.predict(steps), atol=1e-6)


def test_support_vectors_are_readable_as_rows():
    fitted = svm.SVC().fit(X, LABELS[3])
    assert any(np.array_equal(held, X[fitted.support_]) for held in export(fitted, X).tensors())


@pytest.mark.slow
def test_bytes_do_not_depend_on_the_process(capsys):
    script = """if True:
        import numpy as np
        from sklearn import ensemble, pipeline, preprocessing
        from wareyard.models.export import export
        X = np.random.default_rng(0).normal(size=(50, 3))
        steps = preprocessing.StandardScaler(), ensemble.AdaBoostClassifier(n_estimators=3, random_state=0)
        print(export(pipeline.make_pipeline(*steps).fit(X, X.argmax(axis=1)), X).digest.hex())
    """
    exec(script, {})
    assert capsys.readouterr().out == subprocess.check_output([sys.executable, "-c", script], text=True)


def test_export_that_differs_from_the_original_is_refused():
    fitted = linear_model.Ridge().fit(X, VALUE)
    fitted.predict = lambda rows: rows @ fitted.coef_ + fitted.intercept_ + 1
    with pytest.raises(ModelError, match="differs from the original on 150 of 150 rows"):
        export(fitted, X)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: linear_model.Ridge(), "not fitted"),
        (lambda: KNeighborsClassifier().fit(X, LABELS[2]), "'Scan', which is not allowed"),
        (lambda: lightgbm.LGBMRegressor(**TREES).fit(X, X[:, 3], categorical_feature=[3]), "categorical"),
        (lambda: lightgbm.LGBMRegressor(linear_tree=True, **TREES).fit(X, VALUE), "linear trees"),
        (lambda: linear_model.Ridge().fit(X[:, :2], VALUE), "features"),
        (
            lambda: make_pipeline(preprocessing.SplineTransformer(), svm.SVR()).fit(X, VALUE),
            "no converter for SplineTransformer",
        ),
        (lambda: ensemble.VotingClassifier([("a", GaussianNB())]).fit(X, LABELS[2]), "neither predict_proba"),
        (lambda: {"weights": 1}, "not an estimator"),
        (lambda: "absent.onnx", "No such file"),
        (lambda: b"\x80\x04N.", "pickle"),
    ],
)
def test_what_cannot_be_exported_is_refused_with_the_cause(make, reason):
    with pytest.raises(ModelError, match=reason):
        export(make(), X)


def test_ready_file_loses_its_names_and_metadata(tmp_path):
    fitted = ensemble.RandomForestClassifier(3, random_state=0).fit(X, LABELS[2])
    proto = skl2onnx.to_onnx(fitted, X[:1], name="secret-name")
    proto.doc_string = "secret-doc"
    onnx.save(proto, tmp_path / "forest.onnx")
    model = export(tmp_path / "forest.onnx", X)
    np.testing.assert_allclose(model.scores(FRESH), fitted.predict_proba(FRESH), atol=1e-5)
    assert b"secret" not in model.onnx


def one_image_at_a_time(opset):
    nodes = [
        helper.make_node("Reshape", ["image", "flat"], ["row"]),
        helper.make_node("Softmax", ["row"], ["p"]),
    ]
    graph = helper.make_graph(
        nodes,
        "net",
        [helper.make_tensor_value_info("image", TensorProto.DOUBLE, [1, 2, 2])],
        [helper.make_tensor_value_info("p", TensorProto.DOUBLE, [1, 4])],
        [numpy_helper.from_array(np.array([1, -1]), "flat")],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])


@pytest.mark.parametrize("opset", [9, 13, 23])
def test_ready_file_for_one_image_takes_many_flat_rows(opset):
    model = export(one_image_at_a_time(opset).SerializeToString(), X)
    np.testing.assert_allclose(model.scores(FRESH), softmax(FRESH, axis=1), atol=1e-6)


def test_ready_file_may_not_read_other_files(tmp_path):
    path = tmp_path / "net.onnx"
    onnx.save(one_image_at_a_time(13), path, save_as_external_data=True, size_threshold=0)
    with pytest.raises(ModelError, match="external data"):
        export(path, X)


@pytest.mark.torch
@pytest.mark.parametrize("norm", ["BatchNorm2d", "InstanceNorm2d"])
def test_convolutional_network_that_reshapes_its_input(norm):
    import torch
    from torch import nn

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Sequential(
                nn.Conv2d(1, 4, 3, padding=1), getattr(nn, norm)(4), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout()
            )
            self.mix = nn.Sequential(
                nn.Conv2d(4, 4, 1), nn.GroupNorm(2, 4), nn.GELU(), nn.AdaptiveAvgPool2d(2)
            )
            self.head = nn.Linear(16, 3)

        def forward(self, x):
            x = self.mix(self.body(x.view(x.size(0), 1, 8, 8)))
            return self.head(x.view(x.size(0), -1)).softmax(1)

    with torch.random.fork_rng():
        torch.manual_seed(0)
        net = Net()
    sample, fresh = np.random.default_rng(0).random((2, 7, 64), np.float32)
    model = export(net, sample)
    assert net.training
    assert model == export(net, fresh[:1])
    np.testing.assert_allclose(model.scores(fresh), net.eval()(torch.tensor(fresh)).detach(), atol=1e-5)


@pytest.mark.torch
def test_modules_in_double_precision_and_those_that_are_refused():
    import torch
    from torch import nn

    module = nn.Linear(4, 3).double()
    expected = module(torch.from_numpy(FRESH).double()).detach()
    np.testing.assert_allclose(export(module, X).scores(FRESH), expected, atol=1e-5)
    with pytest.raises(ModelError, match="returns a tuple"):
        export(nn.GRU(4, 2), X)
    with pytest.raises(ModelError, match="MultiheadAttention is not supported"):
        export(nn.TransformerEncoderLayer(4, 2), X)
