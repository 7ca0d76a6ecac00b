"""Models that users fitted themselves, as a market takes them."""

import numpy as np
import pandas as pd
import pytest
import skl2onnx
from onnx import TensorProto, helper
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import wareyard
from wareyard.errors import InputError
from wareyard.models.export import export
from wareyard.models.foreign import as_model
from wareyard.models.training.learners import imported

RNG = np.random.default_rng(0)
X = np.column_stack([RNG.normal(size=300), RNG.integers(3, size=300), RNG.choice([-0.7, 1.3], 300)])
X = X.astype(np.float32)
Y = np.where(X[:, 0] + (X[:, 1] == 1) > X[:, 2], "yes", "no")


def pipeline(**options):
    columns = make_column_transformer((StandardScaler(), [0]), (OneHotEncoder(**options), [1, 2]))
    return make_pipeline(columns, LogisticRegression()).fit(X, Y)


@pytest.mark.parametrize("drop", [None, "first", "if_binary"])
def test_a_one_hot_pipeline_is_admitted_and_predicts_as_before(drop):
    fitted, market = pipeline(handle_unknown="ignore", drop=drop), wareyard.Market(classes=["no", "yes"])
    market.submit(fitted, wareyard.Specification.fit(X))
    assert market.search(X).predict(X).tolist() == fitted.predict(X).tolist()


@pytest.mark.parametrize("numeric", [["dose"], make_column_selector("dose"), [True, False, False]])
def test_a_pipeline_that_picks_columns_by_name_is_admitted(numeric):
    frame = pd.DataFrame(X, columns=["dose", "ward", "shift"])
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["ward"]),
        (make_pipeline(SimpleImputer(), StandardScaler()), numeric),
        remainder="passthrough",
    )
    fitted, market = (
        make_pipeline(columns, LogisticRegression()).fit(frame, Y),
        wareyard.Market(["no", "yes"]),
    )
    market.submit(fitted, wareyard.Specification.fit(frame))
    assert market.search(frame).predict(frame).tolist() == fitted.predict(frame).tolist()
    assert columns.transformers_[0][2] == ["ward"]


def test_an_encoder_that_refuses_new_values_is_told_what_to_set():
    with pytest.raises(InputError, match='handle_unknown="ignore"'):
        as_model(pipeline(), wareyard.Specification.fit(X).points, ["no", "yes"])


@pytest.mark.parametrize(("classes", "order"), [(["yes", "no"], [1, 0]), (["a", "b"], [0, 1])])
def test_an_onnx_files_columns_follow_its_labels(classes, order):
    fitted = LogisticRegression().fit(X, Y)
    model = as_model(skl2onnx.to_onnx(fitted, X[:1]).SerializeToString(), X, classes)
    np.testing.assert_allclose(model.scores(X), fitted.predict_proba(X)[:, order], atol=1e-5)


def test_an_imputer_is_dropped_only_if_it_replaces_nan():
    def file(missing):
        values = {"imputed_value_floats": [9.0], "replaced_value_float": missing}
        nodes = [
            helper.make_node("Imputer", ["x"], ["filled"], domain="ai.onnx.ml", **values),
            helper.make_node("Neg", ["filled"], ["y"]),
        ]
        ends = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, 3])] for name in "xy")
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 3)]
        return helper.make_model(
            helper.make_graph(nodes, "g", *ends), opset_imports=opsets
        ).SerializeToString()

    assert (export(file(np.nan), X).scores(X) == -X).all()
    with pytest.raises(InputError, match="Imputer"):
        export(file(0.0), X)


@pytest.mark.parametrize(("path", "advice"), [("m.onnx", "wareyard.Market"), ("m.py:make", "PYTHONPATH")])
def test_a_file_in_place_of_an_import_path(path, advice):
    with pytest.raises(InputError, match=advice):
        imported(path)
