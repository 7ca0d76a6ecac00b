"""The tree, the neighbour index and the outlines, as their members come and go."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.samples import brute_product, scattered_specifications
from wareyard.methods.index.neighbours import NeighbourIndex
from wareyard.methods.index.tree import IndexTree
from wareyard.methods.rkme.rkhs import empirical
from wareyard.methods.rkme.specification import Specification
from wareyard.methods.sketch.decoding import Decoding
from wareyard.methods.sketch.outlines import Outlines

SPECIFICATIONS = scattered_specifications(120)
# Each step adds so many members, or removes the member at this place.
steps = st.lists(st.integers(-30, 6), max_size=60)


def tree(branching=3):
    return IndexTree(branching, np.random.default_rng(0))


def size(node):
    return 1 + sum(map(size, node.children))


def along_a_line(count):
    return {n: Specification([[0.05 * n]], [1.0], 0.3) for n in range(count)}


@given(steps, st.integers(2, 4))
def test_a_changing_tree_stays_whole_and_its_changes_rebuild_it(steps, branching):
    grown, held, saved, unused = tree(branching), {}, {}, iter(enumerate(SPECIFICATIONS))
    for step in steps:
        if step >= 0:
            new = dict(pair for _, pair in zip(range(step), unused, strict=False))
            held |= new
            grown.add(new)
        elif held:
            grown.remove(gone := list(held)[step % len(held)])
            del held[gone]
        saved |= {branch.anchor: branch for branch in grown.take_changes()}
        assert sorted(node.anchor for node in grown) == sorted(held) == sorted(grown.nodes)
        for node in grown:
            assert grown.nodes[node.anchor] is node and node.size == size(node)
            assert len(node.children) <= branching
            assert all(child.parent is node and child.depth == node.depth + 1 for child in node.children)
    if held:
        restored = tree(branching)
        restored.restore([branch for branch in saved.values() if branch.slack], held)
        assert restored.branches() == grown.branches()


def test_members_that_arrive_in_order_do_not_grow_a_chain():
    grown, built, members = tree(), tree(), along_a_line(600)
    for anchor, each in members.items():
        grown.add({anchor: each})
    built.add(members)
    assert max(node.depth for node in grown) <= 2 * max(node.depth for node in built)


def test_growing_ten_times_the_members_is_far_from_quadratic():
    def work(count):
        grown = tree(4)
        for anchor, each in enumerate(scattered_specifications(count, points=1)):
            grown.add({anchor: each})
        return grown.flops

    assert work(1200) < 40 * work(120)  # Quadratic growth would be 100 times.


@given(steps, st.integers(1, 9), st.sampled_from([3, 20]))
def test_neighbours_are_exact_through_every_change(steps, count, width):
    rng = np.random.default_rng(len(steps))
    points = dict(enumerate(rng.normal(size=(40, width))))
    index, issued = NeighbourIndex(points), len(points)
    for step in steps:
        added = {issued + n: rng.normal(size=width) for n in range(step)}
        removed = [list(points)[step % len(points)]] if step < 0 and len(points) > 1 else []
        issued += len(added)
        points = {each: point for each, point in (points | added).items() if each not in removed}
        index.update(added, removed)
        place = rng.normal(size=width)
        by_distance = sorted(points, key=lambda each: np.linalg.norm(points[each] - place))
        assert index.nearest(place, count) == by_distance[:count]


@pytest.mark.slow
@pytest.mark.parametrize("batch", [1, 400])
def test_members_that_do_not_overlap_do_not_grow_a_chain(batch):
    rng, grown = np.random.default_rng(0), tree(4)
    apart = [Specification(100 * n + rng.normal(size=(2, 1)), [0.5, 0.5], 0.3) for n in range(400)]
    for start in range(0, 400, batch):
        grown.add(dict(enumerate(apart[start : start + batch], start)))
    assert len(grown) == sum(map(size, grown.top)) == 400
    assert max(node.depth for node in grown) < 45  # A chain would be 100 deep.


@pytest.mark.parametrize("points", [1, 3])
def test_a_round_clouds_outline_has_its_products(points):
    rng = np.random.default_rng(0)
    clouds = {
        n: empirical(50 + rng.normal(size=3) + n / 2 * rng.normal(size=(4000, 3)), 0.3) for n in (1, 2, 3)
    }
    anchors = [
        Specification(50 + rng.normal(size=(points, 3)), rng.dirichlet([1] * points), 0.3) for _ in "ab"
    ]
    outlines = Outlines(np.full(3, 50.0), 0.3)
    outlines.update(clouds)
    ids, products = outlines.ids, outlines.products(anchors)
    expected = [[brute_product(clouds[each], anchor) for anchor in anchors] for each in ids]
    np.testing.assert_allclose(products, expected, rtol=0.08)


@given(steps)
def test_outlines_follow_every_change(steps):
    changing, held, unused = Outlines(np.zeros(3), 0.3), {}, iter(enumerate(SPECIFICATIONS))
    for step in steps:
        added = dict(pair for _, pair in zip(range(step), unused, strict=False))
        removed = [list(held)[step % len(held)]] if step < 0 and held else []
        held = {each: it for each, it in (held | added).items() if each not in removed}
        changing.update(added, removed)
    fresh = Outlines(np.zeros(3), 0.3)
    fresh.update(held)
    ids, found, expected = changing.ids, *(each.products(SPECIFICATIONS[:2]) for each in (changing, fresh))
    assert sorted(ids) == list(held)
    np.testing.assert_allclose(found[np.argsort(ids)], expected, rtol=1e-4)


@given(st.integers(0, 999), st.integers(1, 5))
def test_the_likeliest_outlines_are_those_of_a_full_scan(seed, count):
    rng, anchors, outlines = np.random.default_rng(seed), SPECIFICATIONS[:8], Outlines(np.zeros(3), 0.3)
    outlines.update(dict(enumerate(SPECIFICATIONS)))
    weights = rng.permutation(np.append(rng.dirichlet([1] * 3), np.zeros(5)))
    gram = np.array([[brute_product(one, other) for other in anchors] for one in anchors])
    misfits = Decoding(outlines.products(anchors), gram, weights).misfits()
    found = outlines.likeliest(anchors, gram, weights, count)
    np.testing.assert_allclose(np.sort(misfits[found]), np.sort(misfits)[:count], rtol=1e-3, atol=1e-9)
