"""What a user does with a match: probabilities, the blend on new rows, the estimate, and a few labels."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from support import regions
from wareyard import InputError, Market, Specification
from wareyard.models.graph import Graph


def rmse(predicted, y):
    return np.sqrt(((predicted - y) ** 2).mean())


@pytest.fixture(scope="module")
def market():
    return regions.market()


@pytest.fixture(scope="module")
def classes():
    made, models = Market(classes=["up", "flat", "down"]), []
    for number in range(5):
        X, y = regions.region(number)
        models.append(LogisticRegression().fit(X, np.where(y > np.median(y), "up", "down")))
        made.submit(models[-1], Specification.fit(X, size=8))
    return made, models


@pytest.mark.parametrize("method", ["default", "rkme-task"])
def test_the_blend_of_a_row_does_not_depend_on_its_company(market, method):
    X, _ = regions.region(100)
    match = market.search(X, method)
    np.testing.assert_allclose(match.predict(X[:3], combined=True), match.predictions[:3], rtol=1e-4)
    assert np.allclose(match.predict(X), match.predictions, rtol=1e-4) == (method != "default")


def test_probabilities_are_in_the_order_of_the_markets_classes(classes):
    (market, models), (X, _) = classes, regions.region(2)
    match = market.search(X)
    down, up = models[2].predict_proba(X).T
    np.testing.assert_allclose(match.predict_proba(X), np.c_[up, 0 * up, down], atol=1e-5)
    np.testing.assert_allclose(match.predict_proba(X, combined=True), match.probabilities, atol=1e-5)
    assert (np.array(["up", "flat", "down"])[match.probabilities.argmax(axis=1)] == match.predictions).all()


def test_values_have_no_probabilities(market):
    match = market.search(X := regions.region(2)[0])
    assert match.probabilities is None
    with pytest.raises(InputError, match="no class probabilities"):
        match.predict_proba(X)


def test_an_estimate_needs_the_developers_losses(market, classes):
    X, y = regions.region(2, rows=200)
    match = market.search(X)
    assert match.trusted and match.interval[0] < rmse(match.predictions, y) < match.interval[1] < 0.6
    silent = classes[0].search(X)
    assert silent.estimate is None and silent.interval is None
    assert not market.search(X + 100).trusted


@pytest.mark.parametrize("loss", [-1, 1.5, float("nan"), "0.1"])
def test_a_stated_loss_is_checked(classes, loss):
    market, models = classes
    with pytest.raises(InputError, match="loss must be an error rate, from 0 to 1"):
        market.submit(models[0], Specification.fit(regions.region(0)[0]), loss=loss)
    assert len(market) == 5


def test_a_few_labels_beat_the_market_and_leave_the_match_as_it_was(market):
    X, y = regions.region(101)
    match = market.search(X)
    before = match.predictions.copy()
    learnt = match.with_labels(X[:20], y[:20] + 3)
    assert rmse(learnt.predict(X[20:]), y[20:] + 3) < 0.45 < 2 < rmse(before[20:], y[20:] + 3)
    np.testing.assert_allclose(learnt.predictions, learnt.predict(X), rtol=1e-5)
    np.testing.assert_array_equal(match.predict(X, combined=True), before)
    assert learnt.estimate is None


def test_labels_teach_a_class_that_no_developer_knows(classes):
    X, _ = regions.region(2, rows=200)
    y = np.where(X[:, 1] > np.median(X[:, 1]), "flat", "up")
    assert (classes[0].search(X).with_labels(X[:40], y[:40]).predict(X[40:]) == y[40:]).mean() > 0.9


@pytest.mark.parametrize("count", [1, 2, 9, 10])
@pytest.mark.parametrize("scale", [0.0, 1e20])
def test_very_few_constant_or_huge_labels_give_finite_answers(market, count, scale):
    X, y = regions.region(2)
    assert np.isfinite(market.search(X).with_labels(X[:count], scale * y[:count]).predictions).all()


def test_bad_labels_are_named(market, classes):
    X, _ = regions.region(2)
    values, words = market.search(X), classes[0].search(X)
    for match, y, cause in (
        (values, [1.0], "one label for each of the 2 rows"),
        (values, ["a", "b"], "must hold numbers"),
        (values, [1.0, np.nan], "missing or infinite"),
        (values, [1.0, 1e200], "beyond"),
        (words, ["up", "Down"], "'Down', which is not one"),
    ):
        with pytest.raises(InputError, match=cause):
            match.with_labels(X[:2], y)


@pytest.mark.parametrize("width", [1e-4, 0.01])
def test_labels_of_nearly_one_row_do_not_ruin_the_others(market, width):
    (X, y), rng = regions.region(100), np.random.default_rng(0)
    match, close = market.search(X), X[0] + width * rng.normal(size=(30, 4))
    learnt = match.with_labels(close, regions.rule(close) + rng.normal(0, 0.3, 30))
    assert rmse(learnt.predictions, y) < 1.1 * rmse(match.predictions, y)


def root_of_first_column():
    graph = Graph(4)
    return graph.finish(
        graph.op("Sqrt", graph.op("Gather", graph.INPUT, graph.integers([0]), axis=1)), 1
    ).onnx


def test_a_model_that_fails_on_some_rows_spoils_neither_estimates_nor_the_blend():
    market, (X, y) = regions.market(2), regions.region(1)
    market.submit(root_of_first_column(), Specification.fit(np.abs(regions.region(0)[0])), "root", loss=0.3)
    market.submit(regions.learnware(0)[0], Specification.fit(X - [9, 0, 0, 0]), "far", loss=0.3)
    assert market.search(X + np.array([0, 0, 1, 0])).estimate < 100
    match = market.search(np.abs(X))
    assert "root" in match.names
    learnt = match.with_labels(np.abs(X[:12]), y[:12])
    assert np.isfinite([match.predict(-np.abs(X), combined=True), learnt.predict(-np.abs(X))]).all()
