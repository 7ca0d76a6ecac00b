import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from support.samples import gaussian_mixture
from wareyard.errors import InputError
from wareyard.methods.rkme.rkhs import empirical, mmd_squared
from wareyard.methods.rkme.specification import Specification


def smallest_cell(X, points):
    return np.bincount(cdist(X, points).argmin(axis=1), minlength=len(points)).min()


def near_copies(X, points):
    rows = np.unique(X, axis=0)
    gaps = cdist(rows, rows) + np.diag(np.full(len(rows), np.inf))
    return (cdist(points, rows) < gaps.min(axis=1) / 4).any(axis=1).sum()


@pytest.mark.parametrize("seed", range(4))
def test_the_mixture_is_matched_closely(seed):
    X = gaussian_mixture(2000, seed=seed)
    fitted = Specification.fit(X)
    assert mmd_squared(fitted, empirical(X, 0.1)) <= 0.002
    assert smallest_cell(X, fitted.points) >= 10


@given(
    rows=st.integers(12, 300),
    columns=st.sampled_from([1, 2, 5, 40]),
    min_rows=st.integers(2, 12),
    gamma=st.sampled_from([1e-4, 0.1, 50.0]),
    shape=st.sampled_from(["normal", "outliers", "repeated", "grid", "offset", "constant column"]),
    seed=st.integers(0, 99),
)
def test_no_point_stands_for_few_rows_or_copies_one(rows, columns, min_rows, gamma, shape, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    X = {
        "normal": X,
        "outliers": rng.standard_cauchy(X.shape),
        "repeated": np.vstack([X, np.repeat(X[:3] + 9, 30, axis=0)]),
        "grid": np.round(2 * X),
        "offset": 100 * X + 1e6,
        "constant column": np.column_stack([X, np.full(rows, 7.0)]),
    }[shape].astype(np.float32)
    fitted = Specification.fit(X, gamma=gamma, min_rows_per_point=min_rows, seed=seed)
    assert fitted.points.dtype == np.float32
    assert fitted.weights.min() > 0
    assert fitted.weights.sum() == pytest.approx(1)
    assert len(fitted.points) == 1 or smallest_cell(np.unique(X, axis=0), fitted.points) >= min_rows
    assert near_copies(X, fitted.points) == 0


def test_the_rules_cover_the_rows_that_a_sample_leaves_out(monkeypatch):
    monkeypatch.setattr("wareyard.methods.rkme.reduction._SAMPLE", 100)
    monkeypatch.setattr("wareyard.methods.rkme.cells._BLOCK", 77)
    X = gaussian_mixture(1500, columns=1).astype(np.float32)
    fitted = Specification.fit(X, size=20, gamma=30, min_rows_per_point=2)
    assert len(fitted.points) > 10
    assert smallest_cell(X, fitted.points) >= 2
    assert near_copies(X, fitted.points) == 0
    assert mmd_squared(fitted, empirical(X, 30)) < 0.01


def test_repeated_rows_keep_their_mass():
    rng = np.random.default_rng(0)
    X = np.vstack([np.tile(rng.normal(size=(50, 2)), (9, 1)), 30 + rng.normal(size=(50, 2))])
    fitted = Specification.fit(X)
    assert fitted.weights[fitted.points[:, 0] < 15].sum() == pytest.approx(0.9, abs=0.05)


def test_identical_rows_give_one_point():
    assert Specification.fit(np.ones((50, 3))).points.tolist() == [[1, 1, 1]]


def test_lifting_the_rule_keeps_a_small_table_exactly():
    X = gaussian_mixture(40)
    assert mmd_squared(Specification.fit(X, min_rows_per_point=1), empirical(X, 0.1)) < 1e-6


def test_the_seed_alone_decides():
    X = gaussian_mixture(300)
    assert (
        Specification.fit(X, seed=1)
        == Specification.fit(np.asfortranarray(X), seed=1)
        != Specification.fit(X)
    )


def test_it_cannot_be_changed():
    points = np.zeros((1, 2), np.float32)
    specification = Specification(points, [1.0], 0.1)
    points += 1
    assert not specification.points.any()
    with pytest.raises(ValueError, match="read-only"):
        specification.points[0] = 1


@pytest.mark.parametrize(
    ("X", "options", "cause"),
    [
        (np.ones((1, 2)), {}, "only 1"),
        (np.ones(30), {}, "shape"),
        (np.ones((0, 2)), {}, "shape"),
        ([[1.0, np.nan]] * 20, {}, "nan in row 0, column 1"),
        ([["a"]] * 20, {}, "real numbers"),
        (np.ones((20, 2)), {"gamma": 0}, "gamma"),
        (np.ones((20, 2)), {"size": 0}, "size"),
        (np.ones((20, 2)), {"min_rows_per_point": 2.5}, "min_rows_per_point"),
    ],
)
def test_bad_input_is_named(X, options, cause):
    with pytest.raises(InputError, match=cause):
        Specification.fit(X, **options)


@pytest.mark.parametrize("weights", [[0.5], [1.5, -0.5], [0.2, 0.2], [np.nan, 1.0]])
def test_weights_must_lie_on_the_simplex(weights):
    with pytest.raises(InputError, match="weights"):
        Specification(np.zeros((2, 1)), weights, 0.1)
