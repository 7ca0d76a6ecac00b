"""A user's work must be in proportion to its rows."""

import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from wareyard import Market, Specification
from wareyard.cache import forget_everything
from wareyard.methods.privacy.weights import PrivateEmbedding
from wareyard.methods.rkme import kernel, norm, rkhs
from wareyard.methods.sketch.routing import ErrorMap
from wareyard.models.graph import dense_model

GAMMA = 0.3


def brute(X):
    return np.exp(-GAMMA * cdist(X, X, "sqeuclidean")).mean()


@pytest.fixture
def small_groups(monkeypatch):
    for module in (norm, rkhs):
        monkeypatch.setattr(module, "GROUP_ROWS", 300)
    forget_everything()
    yield
    forget_everything()


def two_clouds(rows, seed=0):
    """Sorted by cloud, so neighbouring rows are no fair sample."""
    return np.random.default_rng(seed).normal(size=(rows, 3)) + 3 * (np.arange(rows) > rows / 3)[:, None]


def test_the_norm_of_one_group_is_exact():
    rows = rkhs.empirical(two_clouds(700), GAMMA)
    assert rkhs.empirical_squared_norm(rows) == rkhs.inner_product(rows, rows)
    assert rkhs.empirical_squared_norm(rows) == pytest.approx(brute(rows.points), rel=1e-5)


def test_the_norm_by_groups_is_unbiased_and_close(small_groups):
    samples = [two_clouds(1001, seed) for seed in range(20)]
    errors = [rkhs.empirical_squared_norm(rkhs.empirical(X, GAMMA)) - brute(X) for X in samples]
    assert 0 < np.abs(errors).max() < 2e-3 and abs(np.mean(errors)) < 3e-4


@pytest.mark.parametrize("row", [0, 1, 2, 300, 600])
def test_one_row_moves_the_norm_by_groups_no_more_than_the_exact_one(small_groups, row):
    X = np.zeros((601, 1))
    before = norm.squared_norm_by_groups(X, brute)
    X[row] = 100
    assert before == pytest.approx(1)
    assert before - norm.squared_norm_by_groups(X, brute) == pytest.approx(1 - brute(X))


def test_products_and_densities_by_groups_are_exact(small_groups):
    X, rng = two_clouds(1001), np.random.default_rng(1)
    anchors = [Specification(rng.normal(size=(n, 3)), rng.dirichlet([1] * n), GAMMA) for n in (1, 4, 9)]
    at_rows = np.column_stack(
        [np.exp(-GAMMA * cdist(X, a.points, "sqeuclidean")) @ a.weights for a in anchors]
    )
    products = rkhs.inner_products([rkhs.empirical(X, GAMMA)], anchors)[0]
    np.testing.assert_allclose(products, at_rows.mean(axis=0), rtol=1e-5)
    np.testing.assert_allclose(rkhs.densities_of_few(X, anchors), at_rows, atol=1e-5)


@pytest.mark.parametrize("method", ["default", "elsi-traverse"])
def test_ten_times_the_rows_take_ten_times_the_kernel_values(small_groups, monkeypatch, method):
    rng, market = np.random.default_rng(0), Market()
    for centre in range(5):
        model = dense_model([(rng.normal(size=(3, 1)), np.zeros(1))], softmax=False)
        market.submit(model.onnx, Specification.fit(3 * centre + rng.normal(size=(100, 3)), gamma=GAMMA))
    market.search(rng.normal(size=(50, 3)), method)
    exponentiate, counts = kernel.exponentiate, []

    def counted(exponents):
        counts[-1] += exponents.size
        return exponentiate(exponents)

    for module in (kernel, rkhs):
        monkeypatch.setattr(module, "exponentiate", counted)
    for rows in (600, 6000):
        counts.append(0)
        market.search(rng.normal(size=(rows, 3)), method)
    assert 5 < counts[1] / counts[0] < 11


def test_many_rows_are_tied_without_holding_their_ties():
    rng, X = np.random.default_rng(0), two_clouds(20_000)
    points, errors = Specification(two_clouds(200, 1), np.full(200, 1 / 200), GAMMA), rng.random((3, 200))
    map_ = ErrorMap([points], np.ones(1), errors)
    tracemalloc.start()
    try:
        tied, (_, peak) = map_.tie(X), tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    ties = map_.ties(X)
    assert peak < ties.nbytes / 2
    np.testing.assert_allclose(tied.mass, ties.mean(axis=0), rtol=1e-4)
    np.testing.assert_allclose(tied.errors, ties @ errors.T, rtol=1e-4)


def test_a_private_norm_takes_linear_work(small_groups, monkeypatch):
    density, pairs = PrivateEmbedding._density, []
    monkeypatch.setattr(
        PrivateEmbedding,
        "_density",
        lambda it, X, points, weights: pairs.append(len(X) * len(points)) or density(it, X, points, weights),
    )
    X = two_clouds(1500)
    private = PrivateEmbedding(X, GAMMA, 1e6, np.random.default_rng(0))
    assert sum(pairs) == 1500 * 300 and private.squared_norm == pytest.approx(brute(X), abs=2e-3)
