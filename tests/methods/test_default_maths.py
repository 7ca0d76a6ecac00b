"""The default method's mathematics: labels, sketches, decoding and routing."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wareyard.methods.rkme.rkhs import gram, inner_products, sketch_products
from wareyard.methods.rkme.simplex import shortest_mixture, solve_simplex
from wareyard.methods.rkme.specification import Specification
from wareyard.methods.sketch.decoding import Decoding, ranking
from wareyard.methods.sketch.labels import as_labels, label_points
from wareyard.methods.sketch.routing import ErrorMap
from wareyard.methods.sketch.sketch import covers, merge

seeds = st.integers(0, 2**32 - 1)


def blob(rng, centre, points=12, gamma=0.2):
    weights = rng.dirichlet(np.full(points, 5.0))
    return Specification(centre + rng.normal(size=(points, len(centre))), weights, gamma)


def test_labels_follow_a_curve_better_than_the_means_of_cells():
    rng = np.random.default_rng(0)
    X, points = rng.uniform(-2, 2, (1500, 2)), rng.uniform(-2, 2, (25, 2))

    def curve(at):
        return np.sin(1.5 * at[:, 0]) + at[:, 1] ** 2

    y = curve(X) + 0.2 * rng.normal(size=len(X))
    cells = ((X[:, None] - points) ** 2).sum(axis=2).argmin(axis=1)
    means = np.array([y[cells == each].mean() for each in range(len(points))])
    labels = label_points(points, X, y, None)[:, 0]
    assert np.abs(labels - curve(points)).mean() < 0.3 * np.abs(means - curve(points)).mean()


def test_a_point_on_a_single_row_does_not_repeat_its_noise():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 3)), rng.integers(2, size=100)
    labels = label_points(X, X, y, 2)
    assert labels[np.arange(100), y].mean() < 0.65


@given(seeds, st.integers(1, 40), st.integers(2, 5))
def test_class_labels_are_shares_for_any_rows(seed, rows, classes):
    rng = np.random.default_rng(seed)
    X = rng.integers(2, size=(rows, 2)).astype(np.float32)
    labels = label_points(rng.normal(size=(6, 2)), X, rng.integers(classes - 1, size=rows), classes)
    assert labels.shape == (6, classes) and labels.min() >= 0
    np.testing.assert_allclose(labels.sum(axis=1), 1)
    assert not labels[:, -1].any()


def test_columns_that_hold_nothing_change_no_label():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 3)), rng.normal(size=60)
    y, wide = y + 3 * X[:, 0], np.pad(X, ((0, 0), (0, 600)))
    np.testing.assert_allclose(
        label_points(wide[:5], wide, y, None), label_points(X[:5], X, y, None), atol=1e-4
    )


def test_logits_become_shares_and_shares_stay():
    shares = np.array([[0.2, 0.8], [0.9, 0.1]])
    np.testing.assert_array_equal(as_labels(shares, True), shares)
    np.testing.assert_allclose(as_labels(np.log(shares) + 7, True), shares)


@given(seeds, st.integers(1, 15))
def test_merging_keeps_the_mean_of_points_and_of_values(seed, size):
    rng = np.random.default_rng(seed)
    whole, grain = blob(rng, np.zeros(3)), 0.01
    sketch, averaging = merge(whole, size, grain)
    small = sketch.specification(grain, whole.gamma)
    assert len(small.points) == min(size, 12)
    np.testing.assert_allclose(small.points, averaging @ whole.points, atol=grain * 0.501)
    exact = (averaging > 0) @ whole.weights
    np.testing.assert_allclose(exact @ averaging, whole.weights)
    np.testing.assert_allclose(small.weights, exact, atol=0.02)


def test_two_fits_of_like_rows_cover_each_other_and_shifted_ones_do_not():
    rng = np.random.default_rng(0)
    one, other, shifted = (Specification.fit(rng.normal(size=(500, 3)) + by, 30) for by in (0, 0, 2))
    assert covers(one, other) and covers(other, one)
    assert not covers(one, shifted)


@given(seeds)
def test_a_candidate_has_no_misfit_exactly_when_it_gives_the_same_reply(seed):
    rng = np.random.default_rng(seed)
    candidates = [blob(rng, centre) for centre in rng.normal(size=(10, 4))]
    anchors = [blob(rng, centre, points=2) for centre in rng.normal(size=(12, 4))]
    products, among = sketch_products(candidates, anchors), gram(anchors)
    np.testing.assert_allclose(products, inner_products(candidates, anchors), atol=1e-6)
    replies = np.array([solve_simplex(among, row) for row in products])
    misfits = Decoding(products, among, replies[0]).misfits()
    same = np.abs(replies - replies[0]).max(axis=1) < 1e-6
    assert misfits[same].max() < 1e-14 < misfits[~same].min()


def test_a_mixture_is_decoded_from_anchors_that_resemble_none_of_its_parts():
    rng = np.random.default_rng(1)
    centres = 1.5 * rng.normal(size=(30, 8))
    candidates = [blob(rng, centre, gamma=0.05) for centre in centres]
    anchors = [Specification([centre], [1.0], 0.05) for centre in 1.5 * rng.normal(size=(60, 8))]
    products, among, truth = sketch_products(candidates, anchors), gram(anchors), np.zeros(30)
    truth[[3, 11, 20]] = 0.5, 0.3, 0.2
    decoding = Decoding(products, among, solve_simplex(among, truth @ products))
    np.testing.assert_allclose(decoding.mixture(), truth, atol=0.02)
    assert {3, 11, 20} <= set(ranking(decoding.misfits(), decoding.mixture())[:6])


@pytest.fixture
def two_regions():
    """A specialist for each region, a generalist, and a model that is poor everywhere."""
    regions = [Specification([[at], [at + 1]], [0.5, 0.5], 1.0) for at in (-10.0, 10.0)]
    errors = np.array([[1e-4, 1e-4, 4, 4], [4, 4, 1e-4, 1e-4], [0.5] * 4, [9.0] * 4])
    return ErrorMap(regions, np.array([0.5, 0.5]), errors)


def test_the_estimate_follows_where_the_rows_lie(two_regions):
    mass = two_regions.ties(np.array([[-10.0], [-9.2], [-9.5], [10.4]])).mean(axis=0)
    expected = [0.75 * 0.01 + 0.25 * 2, 0.75 * 2 + 0.25 * 0.01, 0.5**0.5, 3]
    np.testing.assert_allclose(two_regions.losses(mass), expected)
    assert two_regions.choose(mass, 1) == [0]


def test_each_row_goes_to_its_specialist(two_regions):
    ties = two_regions.ties(np.array([[-9.7], [10.3]]))
    chosen = two_regions.choose(ties.mean(axis=0), 3)
    assert chosen[0] == 2 and set(chosen[1:]) == {0, 1}
    tied = two_regions.tie(np.array([[-9.7], [10.3]]))
    np.testing.assert_allclose(two_regions.shares(tied, [2, 0, 1]), [[0, 1, 0], [0, 0, 1]], atol=1e-3)


@given(st.integers(1, 60), st.integers(1, 12), st.floats(-8, 4))
def test_the_shortest_mixture_is_the_quadratic_programmes_at_any_scale(count, width, magnitude):
    vectors = np.random.default_rng(count).normal(0.5, 1, (count, width))
    expected = solve_simplex(vectors @ vectors.T + 0.01 * np.eye(count), np.zeros(count))
    scale = 10.0**magnitude
    np.testing.assert_allclose(shortest_mixture(scale * vectors, 0.01 * scale**2), expected, atol=1e-5)
