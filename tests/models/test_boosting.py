"""LightGBM's C interface against its Python package."""

import subprocess
import sys

import numpy as np
import pytest

from wareyard.errors import RunError
from wareyard.models.training import openmp
from wareyard.models.training.boosting import boost

QUIET = {"num_threads": 1, "deterministic": True, "force_col_wise": True, "verbosity": -1}
X = np.random.default_rng(0).normal(size=(300, 4)).astype(np.float32)


def trees_in(text):
    return text[: text.index("end of trees")]


@pytest.mark.parametrize(
    ("objective", "y", "rounds"),
    [
        ({"objective": "regression"}, X[:, 0] * X[:, 1], 20),
        ({"objective": "binary"}, X[:, 0] > X[:, 1], 20),
        ({"objective": "multiclass", "num_class": 4}, X.argmax(axis=1), 100),
    ],
    ids=["regression", "binary", "more text than the first buffer holds"],
)
def test_the_trees_are_those_of_the_python_package(objective, y, rounds):
    lightgbm = openmp.import_lightgbm()
    expected = lightgbm.train(QUIET | objective, lightgbm.Dataset(X, y), rounds, keep_training_booster=True)
    found = boost(QUIET | objective, np.asfortranarray(X), y, rounds)
    assert trees_in(found) == trees_in(expected.model_to_string())
    assert (len(found) > 2**18) == (rounds == 100)


def test_a_failure_gives_lightgbms_own_reason():
    with pytest.raises(RunError, match="Unknown objective"):
        boost(QUIET | {"objective": "unheard-of"}, X, X[:, 0], 1)


def test_a_library_that_lies_elsewhere_is_found_by_the_package(monkeypatch):
    monkeypatch.setattr(openmp, "_IN_THE_WHEEL", ())
    assert openmp.lightgbm_library.__wrapped__() is openmp.import_lightgbm().basic._LIB


@pytest.mark.slow
def test_a_market_of_generated_regression_tasks_needs_no_slow_import(tmp_path):
    script = """if True:
        import sys, wareyard
        settings = {"data.generated.parts": 12, "data.users.count": 2, "developers.shares": []}
        wareyard.run("market-10k", settings=settings, backend="local", progress=False)
        print(sorted({"sklearn", "lightgbm", "pandas", "pyarrow", "scipy.stats"} & set(sys.modules)))

        import kmedoids, sklearn.base
        print(issubclass(kmedoids.KMedoids, sklearn.base.BaseEstimator), kmedoids.fasterpam([[0.0]], 1).loss)
    """
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.splitlines() == ["[]", "True 0.0"]
