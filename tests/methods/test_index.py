import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.samples import scattered_specifications
from wareyard.methods.index.loss_codes import (
    LossCode,
    Projections,
    Thresholds,
    sign_code,
    survey,
)
from wareyard.methods.index.multi_index import MultiIndex
from wareyard.methods.index.tree import IndexTree
from wareyard.methods.rkme import rkhs
from wareyard.methods.rkme.rkhs import mmd_squared

seeds = st.integers(0, 999)
THRESHOLDS = Thresholds(floor=0.4, ceiling=2.0, step=0.6)


def query_vector(weights):
    """p(w) of Eq. 8."""
    return np.append(weights / np.linalg.norm(weights), 0.0)


def loss_vector(losses, ceiling):
    """q(L) of Eq. 8, for losses from 0 to `ceiling`. Its last coordinate brings its length to 1."""
    rest = 2 * np.sqrt(max(ceiling * losses.sum() - losses @ losses, 0.0))
    return np.append(ceiling - 2 * losses, rest) / (np.sqrt(len(losses)) * ceiling)


def grow(count, seed=0, branching=3):
    return tree_of(scattered_specifications(count, seed), branching, seed)


def tree_of(specifications, branching, seed=0):
    tree = IndexTree(branching, np.random.default_rng(seed))
    tree.add(dict(enumerate(specifications)))
    return tree


def below(node):
    return [node.anchor] + [anchor for child in node.children for anchor in below(child)]


def encode(losses, projections, thresholds):
    (measured,) = survey(lambda _, anchor: losses[[anchor]], np.arange(1), projections.tree, thresholds)
    return LossCode(measured, projections, thresholds)


def dense_losses(tree, losses):
    """L̂ as the paper describes it in words."""
    dense = np.minimum(losses, THRESHOLDS.ceiling)
    for node in reversed(list(tree)):
        if losses[node.anchor] > max(0.4, 2.0 - 0.6 * (node.depth - 1)):
            dense[below(node)] = min(losses[node.anchor], THRESHOLDS.ceiling)
    return dense


@pytest.mark.parametrize("count", [0, 1, 3, 40, 250])
def test_each_specification_anchors_one_node(count):
    tree = grow(count)
    assert sorted(anchor for node in tree.top for anchor in below(node)) == list(range(count))
    for node in tree:
        assert node.size == len(below(node))
        assert len(node.children) == min(3, node.size - 1)
        assert all(child.depth == node.depth + 1 and child.parent is node for child in node.children)


@pytest.mark.parametrize("count", [30, 120])
def test_a_specification_lies_under_its_nearest_top_anchor(count):
    specifications, tree = scattered_specifications(count), grow(count)
    for node in tree.top:
        for member in below(node):
            distances = {
                top.anchor: mmd_squared(specifications[member], specifications[top.anchor])
                for top in tree.top
            }
            assert distances[node.anchor] <= min(distances.values()) + 1e-5


def test_top_anchors_are_medoids():
    specifications, tree = scattered_specifications(30), grow(30)
    for node in tree.top:
        members = below(node)
        cost = [sum(mmd_squared(specifications[a], specifications[b]) for b in members) for a in members]
        assert cost[0] <= min(cost) + 1e-5


def test_a_large_tree_needs_few_of_the_pairs(monkeypatch):
    pairs, products = [], rkhs._Stack.products

    def counted(stack, specification, first):
        pairs.append(len(row := products(stack, specification, first)))
        return row

    monkeypatch.setattr(rkhs._Stack, "products", counted)
    grow(1500)
    assert 1500 < sum(pairs) < 0.15 * 1500**2 / 2


def test_identical_specifications_do_not_grow_a_chain():
    tree = tree_of(scattered_specifications(1) * 150, 4)
    assert len(tree) == 150
    assert max(node.depth for node in tree) <= 7


@given(seed=seeds)
def test_eq_9_turns_the_least_loss_into_the_greatest_cosine(seed):
    rng = np.random.default_rng(seed)
    losses, weights = rng.uniform(0, 3, (20, 7)), rng.dirichlet(np.ones(7))
    vectors = np.array([loss_vector(row, 3.0) for row in losses])
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1)
    assert np.linalg.norm(query_vector(weights)) == pytest.approx(1)
    assert (vectors @ query_vector(weights)).argmax() == (losses @ weights).argmin()


@given(count=st.integers(1, 40), seed=seeds)
def test_algorithm_2_and_its_refinements_equal_hashing_the_dense_vector(count, seed):
    rng, tree = np.random.default_rng(seed), grow(count, seed)
    projections, losses = Projections(tree, 150, rng), rng.uniform(0, 2.4, count)
    entry, dense = encode(losses, projections, THRESHOLDS), dense_losses(tree, losses)
    for anchor in [*rng.permutation(count), 0]:
        assert [entry.loss(each) for each in range(count)] == dense.tolist()
        assert entry.code == sign_code(loss_vector(dense, 2.0) @ projections.a)
        entry.refine(anchor, losses[anchor])
        dense[anchor] = min(losses[anchor], 2.0)


def test_algorithm_2_does_not_measure_below_a_poor_anchor():
    tree = grow(40)
    good, poor = survey(lambda models, _: 9.0 * models, np.arange(2), tree, THRESHOLDS)
    assert sorted(good) == list(range(40))
    assert list(poor) == [node.anchor for node in tree.top]


@pytest.mark.parametrize("typical", [0.1, 1.0, 1.9])
def test_bits_agree_as_often_as_eq_10_says(typical):
    rng, tree, bits = np.random.default_rng(0), grow(6), 40_000
    projections, losses = Projections(tree, bits, rng), typical + rng.uniform(-0.1, 0.1, 6)
    weights, entry = rng.dirichlet(np.ones(6)), encode(losses, projections, Thresholds(2, 2, 0))
    agreement = 1 - (entry.code ^ projections.query_code(dict(enumerate(weights)))).bit_count() / bits
    assert agreement == pytest.approx(
        1 - np.arccos(query_vector(weights) @ loss_vector(losses, 2)) / np.pi, abs=0.01
    )


@given(bits=st.sampled_from([1, 7, 64, 150]), size=st.integers(1, 300), count=st.integers(1, 60), seed=seeds)
def test_multi_index_hashing_finds_the_true_nearest_codes(bits, size, count, seed):
    rng, index, codes = np.random.default_rng(seed), MultiIndex(bits, size), {}
    centre = rng.normal(size=bits)
    for key in [*range(size), *rng.integers(size, size=size).tolist()]:
        codes[key] = sign_code(centre + rng.uniform(0, 3) * rng.normal(size=bits))
        index.put(key, codes[key])
    query = sign_code(centre)
    assert (
        index.nearest(query, count)
        == sorted(codes, key=lambda key: ((codes[key] ^ query).bit_count(), key))[:count]
    )


def test_multi_index_hashing_looks_at_few_codes_when_some_are_near():
    rng, index = np.random.default_rng(0), MultiIndex(150, 4000)
    centre = rng.normal(size=150)
    for key in range(4000):
        index.put(key, sign_code(centre * (key < 10) + 0.1 * rng.normal(size=150)))
    examined = []

    class Watched(dict):
        def __getitem__(self, key):
            examined.append(key)
            return super().__getitem__(key)

    index._codes = Watched(index._codes)
    assert sorted(index.nearest(sign_code(centre), 10)) == list(range(10))
    assert 10 <= len(examined) < 100
