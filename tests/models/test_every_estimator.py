"""Each of scikit-learn's classifiers and regressors gives its own answers in a market, or is refused."""

import inspect

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression, OrthogonalMatchingPursuitCV
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import all_estimators, get_tags

from support.answers import answers, classes_from, table
from wareyard import InputError

pytestmark = pytest.mark.filterwarnings("ignore")

X, NEW, TARGET = table(count=120)
X, NEW = np.abs(X), np.abs(NEW)  # Naive Bayes for counts takes nothing negative.
TWO, FOUR = (1, 0), (5, 2, 9, 7)
SETTINGS = {
    "random_state": 0,
    "n_estimators": 4,
    "max_iter": 20,
    "cv": 2,
    "Cs": 2,
    "n_components": 1,
    "max_subpopulation": 50,
    "radius": 100.0,
    "min_categories": 50,
    "voting": "soft",
}
# What may be refused, under the words of its cause. Any other estimator must agree.
REFUSED = {
    "has no converter for": """
        CCA DummyClassifier DummyRegressor FixedThresholdClassifier IsotonicRegression KernelRidge
        LabelPropagation LabelSpreading NearestCentroid PLSCanonical RegressorChain SelfTrainingClassifier
        TransformedTargetRegressor
    """,
    "which is not allowed": """
        AdaBoostRegressor KNeighborsClassifier KNeighborsRegressor RadiusNeighborsClassifier
        RadiusNeighborsRegressor
    """,
    "Gaussian processes": "GaussianProcessClassifier GaussianProcessRegressor",
    "several targets": "ClassifierChain MultiOutputClassifier",
    "neither predict_proba nor decision_function": "OutputCodeClassifier",
    "its label is not the class with the highest score": "TunedThresholdClassifierCV",
}
CAUSES = {name: cause for cause, names in REFUSED.items() for name in names.split()}
CASES = [
    pytest.param(kind, labels, id=f"{name}-{len(labels or 'y')}")
    for role, tasks in (("classifier", (TWO, FOUR)), ("regressor", (None,)))
    for name, kind in all_estimators(role)
    for labels in tasks
    if not (labels is FOUR and "Threshold" in name)
]


def made(kind, classifying):
    """Small and seeded. One that wraps others gets a linear model, and a tree if it takes several."""
    parameters = inspect.signature(kind).parameters
    linear, tree = (
        (LogisticRegression, DecisionTreeClassifier)
        if classifying
        else (LinearRegression, DecisionTreeRegressor)
    )
    given = {name: value for name, value in SETTINGS.items() if name in parameters}
    if "estimators" in parameters:
        given["estimators"] = [("a", linear()), ("b", tree(max_depth=3, random_state=0))]
    elif "estimator" in parameters and not kind.__module__.startswith("sklearn.ensemble"):
        given["estimator"] = linear()
    if kind is OrthogonalMatchingPursuitCV:  # Its `max_iter` counts columns.
        del given["max_iter"]
    return kind(**given)


def left_to_rounding(classifier, rows):
    """Where two classes tie on paper, and the last bits of a float64 part them."""
    if not hasattr(classifier, "predict_proba"):
        return np.zeros(len(rows), bool)
    shares = classifier.predict_proba(rows)
    gaps = shares.max(axis=1, keepdims=True) - shares
    return ((gaps > 0) & (gaps < 1e-12)).any(axis=1)


@pytest.mark.parametrize(("kind", "labels"), CASES)
def test_it_agrees_or_is_refused_with_the_cause(kind, labels):
    estimator = made(kind, labels is not None)
    target, tags = TARGET if labels is None else classes_from(TARGET, labels), get_tags(estimator)
    rows, new = (X, NEW) if tags.input_tags.two_d_array else (X[:, :1], NEW[:, :1])
    if not tags.target_tags.single_output:
        target = target[:, None] if labels is None else np.unique(target, return_inverse=True)[1][:, None]
    own = estimator.fit(rows, target).predict(new).ravel()
    if kind.__name__ in CAUSES:
        with pytest.raises(InputError, match=CAUSES[kind.__name__]):
            answers(estimator, rows, new, labels)
    elif labels:
        settled = ~left_to_rounding(estimator, new)
        assert settled.mean() > 0.95
        assert answers(estimator, rows, new, labels)[settled].tolist() == own[settled].tolist()
    else:
        np.testing.assert_allclose(answers(estimator, rows, new), own, atol=1e-3 * np.ptp(own) + 1e-5)
