"""The metrics against scikit-learn's, and what a scenario may name as one."""

import numpy as np
import pytest
from sklearn import metrics

import wareyard
from support.audits import clinics
from wareyard import InputError
from wareyard.api.run import make_study
from wareyard.scenarios.config.loading import make_plan
from wareyard.scenarios.market.baselines import best_constant
from wareyard.scenarios.market.metrics import Metric, Predicted, metric_named

SCENARIO = {"data": {"target": "y", "party": "site", "min_rows": 20}}
CLASSES = clinics(3, 40, 2)
NUMBERS = CLASSES | {"y": CLASSES["x0"] ** 2}


def auc(y, shares):
    if shares.shape[1] == 2:
        return metrics.roc_auc_score(y, shares[:, 1])
    if len(set(y)) == shares.shape[1]:
        return metrics.roc_auc_score(y, shares, multi_class="ovr")
    return np.mean([metrics.roc_auc_score(y == each, shares[:, each]) for each in set(y)])


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
@pytest.mark.parametrize(("classes", "present"), [(2, 2), (4, 4), (4, 2)])
def test_metrics_of_classes(classes, present):
    """The probabilities have ties and zeros."""
    rng = np.random.default_rng(0)
    y = rng.binomial(present - 1, 0.3, 300)
    shares = (rng.multinomial(4, np.ones(classes) / classes, 300) / 4).astype(np.float32)
    predicted = Predicted.of(shares, True)
    expected = {
        "error-rate": 1 - metrics.accuracy_score(y, predicted.values),
        "balanced-error": 1 - metrics.balanced_accuracy_score(y, predicted.values),
        "log-loss": metrics.log_loss(y, shares, labels=range(classes)),
        "auc": 1 - auc(y, shares),
    }
    found = {name: metric_named(name, classes).loss(predicted, y) for name in expected}
    assert found == pytest.approx(expected, rel=1e-6)


def test_metrics_of_numbers():
    y, values = np.random.default_rng(0).normal(size=(2, 50))
    assert [metric_named(name, None).loss(Predicted(values), y) for name in ("rmse", "mae")] == pytest.approx(
        [metrics.root_mean_squared_error(y, values), metrics.mean_absolute_error(y, values)]
    )


@pytest.mark.parametrize("name", ["rmse", "mae", "error-rate", "log-loss"])
def test_no_constant_on_a_grid_beats_the_best_one(name):
    rng, grid = np.random.default_rng(0), np.linspace(0, 1, 201)
    classes = None if name in ("rmse", "mae") else 2
    y = rng.binomial(1, 0.7, 41) if classes else rng.random(41) ** 4
    metric, everyone = metric_named(name, classes), np.zeros(41, int)
    tables = np.c_[1 - grid, grid] if classes else grid[:, None]
    least = min(metric.loss(Predicted.of(each[None], bool(classes)).take(everyone), y) for each in tables)
    assert metric.loss(best_constant(y, metric).take(everyone), y) <= least + 1e-7


def test_the_best_constant_follows_a_researchers_metric():
    def pinball(y, predicted):
        return metrics.mean_pinball_loss(y, predicted.values, alpha=0.9)

    assert best_constant(np.arange(101.0), Metric(None, "", None, pinball)).values == [90]


def study_of(metric, table):
    plan = make_plan(SCENARIO, data=table, settings={"metric": metric})
    return make_study(plan, plan.load_data(), False)


@pytest.mark.parametrize(
    ("metric", "table", "message"),
    [
        ("logloss", CLASSES, "metric cannot be 'logloss'. Did you mean 'log-loss'?"),
        ("AUC", NUMBERS, "'auc' does not suit this task, which is regression. Choose from 'rmse', 'mae'"),
        ("mae", CLASSES, "'mae' does not suit this task, which is classification"),
        (
            "auc",
            CLASSES | {"y": CLASSES["site"]},
            "undefined for every user, as none has rows of two classes",
        ),
        ("mine.py", CLASSES, "names no function in a file"),
        ("mine.py:cots", CLASSES, "mine.py has no function 'cots'. Did you mean 'cost'?"),
        ("mine.py:cost", CLASSES, "mine.py:cost, line 2: ZeroDivisionError"),
        ("python:cost", CLASSES, "stands for a function that was passed in Python"),
        (lambda y, said: y == said, CLASSES, "must give one number, and not this ndarray"),
        (lambda y, said, probabilities: 0, NUMBERS, "takes `probabilities`, and this task is regression"),
    ],
)
def test_a_metric_that_cannot_be_used_is_refused_before_the_run(
    metric, table, message, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text("def cost(y, predicted):\n    return 1 / 0\n")
    with pytest.raises(InputError, match=message):
        study_of(metric, table)


def test_no_metric_is_for_hmr_and_no_unnamed_one_for_a_sweep(tmp_path):
    with pytest.raises(InputError, match="metric is for a market"):
        make_plan("hmr-toy", settings={"metric": "auc"})
    with pytest.raises(InputError, match="Put the metric in a file"):
        wareyard.sweep(SCENARIO | {"metric": metrics.zero_one_loss}, data=CLASSES, out=tmp_path)


def test_a_metric_that_fails_on_some_predictions_only_is_not_averaged():
    metric = Metric(None, "odd", None, lambda y, predicted: 0 if (predicted.values == y).all() else np.nan)
    assert metric.defined(np.ones(2))
    with pytest.raises(InputError, match="odd gave nan for some predictions"):
        metric.loss(Predicted(np.zeros(2)), np.ones(2))
