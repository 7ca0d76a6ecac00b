import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wareyard.methods.privacy.curator import Curator
from wareyard.methods.privacy.gaussian import BudgetSpent
from wareyard.methods.privacy.labels import judge
from wareyard.methods.privacy.scales import locate
from wareyard.methods.privacy.synthetic import synthesise
from wareyard.models.training.learners import PrivateNetwork
from wareyard.models.training.train import Allowance, TooFewRows, train

LEARNERS = ["private-linear", "private-network"]


def curator(mu=1.5, seed=0):
    return Curator(mu, np.random.default_rng(seed))


def test_sums_are_those_of_the_clipped_outer_products():
    rng = np.random.default_rng(0)
    a, b, c, d = (rng.normal(size=(30, width)) for width in (3, 2, 1, 4))
    expected = np.zeros(10)
    for row in range(30):
        whole = np.concatenate([np.outer(a[row], b[row]).ravel(), np.outer(c[row], d[row]).ravel()])
        expected += whole * min(1, 2.5 / np.linalg.norm(whole))
    got = curator(1e12).sums(1.0, 2.5, (a, b), (c, d))
    assert np.concatenate([each.ravel() for each in got]) == pytest.approx(expected)


@given(st.floats(), st.floats(), st.floats())
def test_no_value_moves_a_sum_by_more_than_twice_its_bound(first, second, other):
    rows = np.random.default_rng(1).normal(size=(5, 2))
    with np.errstate(all="ignore"):
        sums = [
            curator().sums(1.0, 1.0, (np.vstack([rows, row]), np.ones((6, 1))))[0]
            for row in ([first, second], [other, 1.0])
        ]
    assert np.linalg.norm(sums[0] - sums[1]) <= 2 + 1e-9


def test_noise_has_the_size_that_its_share_pays_for_and_the_rest_is_refused():
    paid = curator(2.0)
    nothing = np.zeros((1, 200))
    assert paid.sums(0.25, 3.0, (nothing, nothing))[0].std() == pytest.approx(2 * 3 / 1.0, rel=0.02)
    assert paid.counts(0.5625, np.zeros(1, int), 40_000)[1:].std() == pytest.approx(2**0.5 / 1.5, rel=0.02)
    with pytest.raises(BudgetSpent):
        paid.counts(0.2, np.zeros(1, int), 2)


@pytest.mark.parametrize(("mean", "spread"), [(0, 1), (1010, 8), (-3e9, 2e6), (2e-7, 1e-7), (80, 75)])
def test_targets_are_located_with_no_bounds_given(mean, spread):
    paid = curator()
    centre, scale = locate(np.random.default_rng(2).normal(mean, spread, 800), paid)
    assert abs(centre - mean) < spread / 2
    assert 0.6 < scale / spread < 1.7
    assert paid.spent < 0.05


def test_where_noise_hides_the_targets_size_no_wild_model_is_made():
    rng = np.random.default_rng(3)
    assert [locate(rng.normal(size=10), curator(0.1, seed)) for seed in range(200)] == [None] * 200
    with pytest.raises(TooFewRows):
        train("private-linear", np.ones((10, 2)), rng.normal(size=10), None, rng, Allowance(0.1, 3.0))


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("width", [1, 6])
def test_with_little_noise_a_private_regression_is_least_squares(learner, width):
    rng = np.random.default_rng(4)
    X = rng.normal(size=(1500, width)) + rng.normal(size=(1500, 1)) + 1
    y = 500 + 30 * X @ rng.normal(size=width) + 5 * rng.normal(size=1500)
    model = train(learner, X, y, None, rng, Allowance(20.0, 3.0))
    assert np.sqrt(np.mean((model.scores(X)[:, 0] - y) ** 2)) < 5 * 1.25


def test_the_network_learns_what_no_line_can():
    rng = np.random.default_rng(5)
    X = rng.normal(size=(2000, 2))
    y = (X[:, 0] * X[:, 1] > 0).astype(int)
    right = [
        np.mean(train(each, X, y, 2, rng, Allowance(1.5, 3.0)).scores(X).argmax(axis=1) == y)
        for each in LEARNERS
    ]
    assert right[0] < 0.65 and right[1] > 0.9


@pytest.mark.parametrize("learner", ["private-linear", PrivateNetwork(hidden=3, steps=1)])
def test_a_models_size_shows_neither_its_classes_nor_that_its_target_is_constant(learner):
    rng = np.random.default_rng(6)
    X, one, all_three = rng.normal(size=(90, 3)), np.zeros(90, int), np.arange(90) % 3
    for classes in (3, None):
        models = [train(learner, X, y, classes, rng, Allowance(3.0, 3.0)) for y in (one, all_three)]
        assert len(models[0].onnx) == len(models[1].onnx)


def test_judging_prefers_the_better_model_and_finds_its_loss():
    rng = np.random.default_rng(7)
    y = rng.normal(size=2000)
    answers = [(y + error * rng.normal(size=2000))[:, None] for error in (0.3, 0.6)]
    weights, noise = judge(answers, y, False, np.ones(2), curator())
    assert weights[0] > 0.95
    assert 0.3 < noise < 0.6


def test_stand_ins_have_the_classes_sizes_and_shapes_but_no_rare_class():
    rng = np.random.default_rng(8)
    y = np.repeat([1, 3, 4], [1500, 500, 1])
    X = rng.normal(size=(2001, 3)) * [1, 0.3, 0.3] + 3 * np.eye(5)[y, 1:4]
    drawn, labels = synthesise(X, y, 6, 3.0, paid := curator(), rng)
    assert np.bincount(labels, minlength=6) == pytest.approx([0, 1500, 0, 500, 0, 0], abs=20)
    assert set(labels) == {1, 3}
    assert drawn[labels == 3].mean(axis=0) == pytest.approx([0, 0, 3], abs=0.25)
    assert drawn[labels == 1].std(axis=0) == pytest.approx([1, 0.3, 0.3], abs=0.15)
    assert paid.spent == pytest.approx(1)


@pytest.mark.parametrize("usual", [0, 5])
def test_a_target_that_is_mostly_one_value_keeps_the_scale_of_the_others(usual):
    rng = np.random.default_rng(9)
    X = rng.normal(size=(4000, 2))
    y = usual + 100 * np.maximum(X[:, 0] - 1, 0)
    assert 0.2 < locate(y, curator(0.25 if not usual else 1.5))[1] / y.std() < 3
    model = train("private-network", X, y, None, rng, Allowance(30.0, 3.0))
    assert np.sqrt(np.mean((model.scores(X)[:, 0] - y) ** 2)) < 0.3 * y.std()
