import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.samples import brute_product, scattered_specifications
from wareyard.errors import InputError
from wareyard.methods.rkme import rkhs
from wareyard.methods.rkme.a_distance import a_distance
from wareyard.methods.rkme.mixture import Mixture
from wareyard.methods.rkme.simplex import solve_simplex
from wareyard.methods.rkme.specification import Specification


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 1e5), (300, 0), (1e4, 0)])
def test_products_match_their_definition(scale, offset):
    specifications = [
        Specification(each.points * scale + offset, each.weights, each.gamma)
        for points in (1, 7, 600)
        for each in scattered_specifications(2, seed=points, points=points)
    ]
    expected = np.array([[brute_product(one, other) for other in specifications] for one in specifications])
    assert rkhs.gram(specifications) == pytest.approx(expected, abs=1e-5)
    assert rkhs.inner_products(specifications[:3], specifications) == pytest.approx(expected[:3], abs=1e-5)
    assert rkhs.squared_norms(specifications) == pytest.approx(np.diag(expected), abs=1e-5)


def test_the_distance_between_two_points_has_a_closed_form():
    one, other = Specification([[0, 0]], [1], 0.1), Specification([[3, 4]], [1], 0.1)
    assert rkhs.mmd_squared(one, other) == pytest.approx(2 - 2 * np.exp(-2.5))
    assert rkhs.densities(np.array([[0.0, 0.0]]), [one, other])[0] == pytest.approx([1, np.exp(-2.5)])


@pytest.mark.parametrize("measure", [rkhs.mmd_squared, rkhs.inner_product, a_distance])
@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (Specification([[0, 0]], [1], 0.2), "kernels differ"),
        (Specification([[0]], [1], 0.1), "columns"),
        (Specification([[0, 0]], [1], 0.1, ["b", "a"]), "name or order"),
    ],
)
def test_other_kernels_and_columns_are_refused(measure, other, cause):
    with pytest.raises(InputError, match=cause):
        measure(Specification([[0, 0]], [1], 0.1, ["a", "b"]), other)


@given(size=st.integers(1, 40), rank=st.integers(1, 40), seed=st.integers(0, 999), single=st.booleans())
def test_the_simplex_solution_meets_its_kkt_conditions(size, rank, seed, single):
    rng = np.random.default_rng(seed)
    vectors = rng.normal(size=(size, rank))[rng.integers(size, size=size)] / np.sqrt(rank)
    gram, target = vectors @ vectors.T, vectors @ rng.normal(size=rank) / np.sqrt(rank)
    weights = solve_simplex(gram.astype(np.float32) if single else gram, target)
    gradient = gram @ weights - target
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    assert gradient[weights > 0].max() - gradient.min() < (1e-4 if single else 1e-6)


@given(seed=st.integers(0, 999))
def test_zeta_is_the_true_distance_and_never_rises(seed):
    user, *anchors = scattered_specifications(9, seed)
    mixture, zetas = Mixture(brute_product(user, user)), []
    for batch in (anchors[:3], anchors[:2], anchors[3:6], anchors[6:]):
        mixture.add(batch, np.array([brute_product(user, each) for each in batch]))
        zetas.append(mixture.zeta)
    blend = Specification(
        np.vstack([each.points for each in mixture.anchors]),
        np.concatenate([w * each.weights for w, each in zip(mixture.weights, mixture.anchors, strict=True)]),
        user.gamma,
    )
    assert zetas == sorted(zetas, reverse=True)
    assert zetas[-1] ** 2 == pytest.approx(rkhs.mmd_squared(user, blend), abs=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_a_distance_equals_refitting_without_each_point(seed):
    from sklearn.linear_model import Ridge

    rng = np.random.default_rng(seed)
    one, other = (
        Specification(rng.normal(at, size=(12, 3)), rng.dirichlet(np.ones(12)), 1) for at in (0, 0.7)
    )
    X, y = np.vstack([one.points, other.points]).astype(float), np.repeat([1, -1], 12)
    weights, error = np.append(one.weights, other.weights) / 2, 0
    for held in range(24):
        rest = np.arange(24) != held
        guess = Ridge(alpha=0.01).fit(X[rest], y[rest], weights[rest]).predict(X[[held]])[0]
        error += weights[held] * (guess * y[held] <= 0)
    assert a_distance(one, other) == pytest.approx(2 * (1 - 2 * error))
