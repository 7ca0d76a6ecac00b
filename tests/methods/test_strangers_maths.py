"""The maths behind estimates, routing and a few labels, against brute force."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.stats import multivariate_normal

from wareyard.methods.rkme.mixture import Mixture
from wareyard.methods.rkme.rkhs import empirical, inner_product
from wareyard.methods.rkme.specification import Specification
from wareyard.methods.sketch import forecast, labels, prior
from wareyard.methods.sketch.kinship import significant_weights, strangeness

seeds = st.integers(0, 2**32 - 1)


@given(seeds, st.integers(8, 30), st.integers(1, 12))
def test_the_trends_residuals_are_those_of_leaving_each_row_out(seed, rows, width):
    rng = np.random.default_rng(seed)
    F, y = rng.normal(size=(rows, width)), rng.normal(size=(rows, 1))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(labels, "_PENALTIES", np.array([2.0]))
        _, residuals = labels._ridge(F - F.mean(axis=0), y - y.mean())
    for row in range(rows):
        A, b = np.delete(F, row, 0), np.delete(y, row, 0)
        centred = A - A.mean(axis=0)
        slopes = np.linalg.solve(centred.T @ centred + 2 * np.eye(width), centred.T @ b)
        assert residuals[row] == pytest.approx(y[row] - b.mean() - (F[row] - A.mean(axis=0)) @ slopes)


def test_the_stated_noise_is_the_true_one():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 2))
    curved = labels.describe_targets(X[:30], X, np.sin(2 * X[:, 0]) + rng.normal(0, 0.5, 2000), None)
    flipped = labels.describe_targets(X[:30], X, (X[:, 0] > 0) ^ (rng.random(2000) < 0.2), 2)
    assert curved.noise == pytest.approx(0.5, rel=0.06) and flipped.noise == pytest.approx(0.2, abs=0.03)


def process(seed, rows=12, outputs=2):
    rng = np.random.default_rng(seed)
    X, deviations, residuals = (
        rng.normal(size=shape) for shape in ((rows, 3), (2, rows, outputs), (rows, outputs))
    )
    return prior.Correction(X, deviations, residuals, X), X, deviations, residuals


@given(seeds)
def test_the_process_gives_the_conditional_mean_with_and_without_each_row(seed):
    fitted, X, deviations, residuals = process(seed)
    for output, K in enumerate(np.tensordot(fitted._scales, fitted._kernels(X, deviations), 1)):
        noisy, r = K + np.eye(len(K)), residuals[:, output]
        np.testing.assert_allclose(fitted(X, deviations)[:, output], K @ np.linalg.solve(noisy, r), atol=1e-8)
        without_first = K[0, 1:] @ np.linalg.solve(noisy[1:, 1:], r[1:])
        assert fitted.left_out[0, output] == pytest.approx(without_first, abs=1e-8)


@given(seeds)
def test_the_surprise_is_the_negative_log_posterior_and_has_its_gradient(seed):
    fitted, X, deviations, residuals = process(seed, outputs=1)
    kernels, r = fitted._kernels(X, deviations), residuals[:, 0]

    def brute(logarithms):
        shape = np.tensordot(np.exp(logarithms), kernels, 1)[0] + np.eye(len(r))
        density = multivariate_normal(cov=shape * (r @ np.linalg.solve(shape, r)) / len(r)).logpdf(r)
        return (((logarithms - prior._PRIOR_MEAN) / prior._PRIOR_WIDTH) ** 2).sum() / 2 - density

    here, there = np.random.default_rng(seed).normal(size=(2, len(kernels)))
    (value, slope), (other, _) = (prior.surprise(each, kernels, residuals) for each in (here, there))
    assert value - other == pytest.approx(brute(here) - brute(there), abs=1e-6)
    np.testing.assert_allclose(slope, approx_fprime(here, brute, 1e-6), atol=1e-3)


def cloud(seed, centre, rows=300):
    return np.random.default_rng(seed).normal(size=(rows, 4)) + centre


@pytest.fixture(scope="module")
def mixture_of():
    anchors = [
        Specification.fit(cloud(place, centre), gamma=0.1) for place, centre in enumerate([0, 0.6, -0.6, 4])
    ]

    def weigh(X):
        rows = empirical(X, 0.1)
        mixture = Mixture(inner_product(rows, rows))
        mixture.add(anchors, np.array([inner_product(rows, each) for each in anchors]))
        return mixture

    return weigh


def test_a_twin_keeps_only_its_own_anchor_though_noise_weights_others(mixture_of):
    spurious = 0
    for seed in range(10, 30):
        mixture = mixture_of(X := cloud(seed, 0, 200))
        spurious += np.count_nonzero(mixture.weights) > 1
        assert significant_weights(mixture, X).tolist() == [1, 0, 0, 0]
        assert strangeness(mixture, len(X), apart=0.1) == 0
    assert spurious > 10


def test_a_real_second_part_is_kept_and_a_shifted_user_is_a_stranger(mixture_of):
    X = np.vstack([cloud(10, 0, 320), cloud(11, 4, 80)])
    np.testing.assert_allclose(significant_weights(mixture_of(X), X), [0.8, 0, 0, 0.2], atol=0.03)
    assert strangeness(mixture_of(cloud(12, [1, -1, 1, -1])), 300, apart=0.1) == 1


def test_a_user_no_nearer_than_developers_are_to_each_other_is_a_stranger(mixture_of):
    mixture = mixture_of(cloud(10, 0))
    assert strangeness(mixture, 300, apart=mixture.zeta**2) == 1


def test_unsureness_is_the_share_of_the_other_classes_at_that_steepness():
    shares = np.array([[0.75, 0.25], [0.0, 1.0]])
    np.testing.assert_allclose([forecast.unsureness(shares, each) for each in (1, 2)], [[0.25, 0], [0.1, 0]])


@pytest.mark.parametrize("classifying", [False, True])
def test_a_twins_interval_holds_another_samples_loss_nine_times_in_ten(classifying):
    rng, rows = np.random.default_rng(0), 100
    if classifying:
        stated, real = rng.binomial(rows, 0.2, (2, 2000)) / rows
    else:
        stated, real = np.sqrt((rng.laplace(size=(2, 2000, rows)) ** 2).mean(axis=2))
    low, high = np.transpose([forecast.interval(each, rows, 0.0, classifying) for each in stated])
    assert 0.86 < ((low <= real) & (real <= high)).mean() < 0.96
