"""Each quick form of a search's step must give what the plain one does."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import fcluster, linkage

from support.samples import brute_product, scattered_specifications
from wareyard.methods.index.neighbours import NeighbourIndex
from wareyard.methods.rkme.rkhs import empirical, sketch_products
from wareyard.methods.rkme.specification import Specification
from wareyard.methods.selection import ceiling, median
from wareyard.methods.sketch.decoding import Decoding
from wareyard.methods.sketch.outlines import Outlines
from wareyard.methods.sketch.sketch import _groups, merge
from wareyard.parties.user.elsi import Weighing


@given(st.integers(1, 3000), st.integers(1, 200))
def test_a_ceiling_lets_enough_through_and_a_median_is_numpys(length, count):
    values, count = np.random.default_rng(length).normal(size=length), min(count, length)
    assert count <= np.count_nonzero(values <= ceiling(values, count)) <= 2 * count + 2
    assert median(values) == np.median(values)


@given(st.integers(3, 40), st.integers(2, 39), st.booleans())
def test_wards_groups_are_scipys(count, size, tied):
    points, size = np.random.default_rng(count).normal(size=(count, 2)), min(size, count - 1)
    points = points.round() if tied else points
    assert (
        _groups(points, size).tolist() == (fcluster(linkage(points, "ward"), size, "maxclust") - 1).tolist()
    )


@pytest.mark.parametrize(("scale", "far"), [(1, 0), (1e-25, 0), (1e-3, 1e4), (1e17, 0), (1, 1e18)])
def test_a_scan_is_exact_where_float32_is_not(scale, far):
    points = scale * np.random.default_rng(0).normal(size=(900, 12))
    points[:300, 0] += far
    places = [points[0], points[400], points[500:503].mean(axis=0)]
    nearest = [np.linalg.norm(points - each, axis=1).argsort()[:5].tolist() for each in places]
    assert NeighbourIndex(dict(enumerate(points))).nearest_each(places, 5) == nearest


@pytest.mark.parametrize("points", [1, 3])
def test_the_likeliest_outlines_are_those_of_a_full_decoding(points):
    rng = np.random.default_rng(0)
    held = [
        Specification(rng.normal(size=(points, 4)), rng.dirichlet([1] * points), 0.2) for _ in range(1500)
    ]
    outlines, anchors = Outlines(np.zeros(4), 0.2), held[:12]
    outlines.update({2 * place: each for place, each in enumerate(held)})
    gram, weights = outlines.products(anchors)[:12], np.append(rng.dirichlet([1] * 5), np.zeros(7))
    products = outlines.products(anchors)
    expected = sorted(2 * Decoding(products, gram, weights).misfits().argsort()[:6])
    assert outlines.likeliest(anchors, gram, weights, 6) == expected
    region = outlines.narrowed(anchors, gram, weights, 400)
    bounds = (products - gram @ weights)[:, :5].var(axis=1)
    assert region.ids.tolist() == sorted(2 * bounds.argsort()[:400])
    assert region.likeliest(anchors, gram, weights, 6) == expected


@pytest.mark.parametrize(("scale", "offset", "far"), [(1, 0, 0), (1, 1e5, 0), (300, 0, 0), (1, 0, 1e17)])
def test_a_pools_products_match_their_definition(scale, offset, far):
    def moved(specifications, last=0):
        shifts = [offset] * (len(specifications) - 1) + [offset + last]
        return [
            Specification(each.points * scale + shift, each.weights, each.gamma)
            for each, shift in zip(specifications, shifts, strict=True)
        ]

    anchors = moved(scattered_specifications(5, seed=1, points=2))
    pool = [*anchors, *moved(scattered_specifications(4, seed=2, points=60), far)]
    expected = np.array([[brute_product(one, other) for other in anchors] for one in pool])
    assert sketch_products(pool, anchors, many=True) == pytest.approx(expected, abs=1e-5)


def test_a_sketch_of_one_point_is_the_mean_on_the_grid():
    sketch, averaging = merge(Specification([[0, 4], [9, 9], [2, 0]], [0.25, 0, 0.75], 0.1), 1, 0.5)
    assert (sketch.steps.tolist(), sketch.levels.tolist()) == ([[3, 2]], [63])
    assert averaging.tolist() == [[0.25, 0, 0.75]]


def test_finalists_weighed_in_one_batch_match_their_definition():
    own, *finalists = scattered_specifications(5, points=40)
    rows = empirical(own.points, own.gamma)
    weighing = Weighing(rows, None).afresh()
    weighing.add(finalists)
    expected = np.array([[brute_product(one, other) for other in finalists] for one in (rows, *finalists)])
    assert weighing.densities.shape == (40, 4)
    assert weighing.mixture.products == pytest.approx(expected[0], abs=1e-5)
    assert weighing.mixture.gram == pytest.approx(expected[1:], abs=1e-5)
