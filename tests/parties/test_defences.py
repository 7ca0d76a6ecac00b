import copy

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from wareyard.methods.privacy.copies import RowFinder
from wareyard.methods.privacy.gaussian import BudgetSpent
from wareyard.models.convert.precision import reduce
from wareyard.models.export import export
from wareyard.models.training.train import train
from wareyard.parties.defences import Defences, PrivacySettings


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def X(rng):
    return rng.normal(3, 2, size=(120, 5)).astype(np.float32)


def test_by_default_nothing_is_changed_or_refused(X, rng):
    defences = Defences(PrivacySettings())
    before = rng.bit_generator.state
    assert [defences.visit(X, 0.1, rng) for _ in range(3)] == [None] * 3
    assert rng.bit_generator.state == before
    assert defences.allow_anchors(10**6) == 10**6
    assert defences.shareable(X, np.arange(len(X))).all()


def test_specifications_are_made_once(X, rng):
    defences = Defences(PrivacySettings(specification_epsilon=2))
    made = defences.specifications([X[:1], X[1:]], 4, 0.1, rng)
    assert [len(each.points) for each in made] == [1, 4]
    with pytest.raises(BudgetSpent):
        defences.specifications([X], 4, 0.1, rng)


def test_the_budget_and_the_cap_last_across_visits_and_forks(X, rng):
    defences = Defences(PrivacySettings(weights_epsilon=1, visits=2, max_anchors=7))
    defences.visit(X[:50], 0.1, rng)
    assert defences.allow_anchors(4) == 4
    for lane in (copy.deepcopy(defences), defences):
        lane.visit(X[:50], 0.1, rng)
        assert [lane.allow_anchors(4), lane.allow_anchors(4)] == [3, 0]
        with pytest.raises(BudgetSpent):
            lane.visit(X[:50], 0.1, rng)


def test_the_budget_is_divided_among_the_planned_visits_by_default(X, rng):
    defences = Defences(PrivacySettings(weights_epsilon=1), planned_visits=3)
    for _ in range(3):
        defences.visit(X[:50], 0.1, rng)
    with pytest.raises(BudgetSpent):
        defences.visit(X[:50], 0.1, rng)


@pytest.mark.parametrize(
    ("run", "idle"),
    [
        (("market", "default", False), ["privacy.withhold_outliers"]),
        (("market", "rkme-task", False), ["privacy.weights_epsilon", "privacy.withhold_outliers"]),
        (("market", "hmr", False), []),
        (("hmr", "default", False), ["privacy.weights_epsilon"]),
    ],
)
def test_defences_with_nothing_to_act_on_are_named(run, idle):
    notes = PrivacySettings(weights_epsilon=1, withhold_outliers=0.1).idle(*run)
    assert [note.split()[0] for note in notes] == idle


@pytest.mark.parametrize(
    ("estimator", "embeds"),
    [
        (SVC(probability=True), True),
        (make_pipeline(StandardScaler(), SVC(probability=True)), True),
        (make_pipeline(StandardScaler(), LogisticRegression()), False),
    ],
)
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_model_that_embeds_rows_is_held_back(X, estimator, embeds):
    model = export(estimator.fit(X, X[:, 0] > 3), X)
    assert Defences(PrivacySettings(refuse_rows_in_models=True)).may_send(model, X) != embeds
    assert Defences(PrivacySettings()).may_send(model, X)


def test_chosen_rows_outliers_and_their_twins_are_withheld(X):
    X[7] = 100
    X[9] = X[3]
    defences = Defences(PrivacySettings(withhold_rows=(1003, 5), withhold_outliers=0.005))
    assert np.flatnonzero(~defences.shareable(X, 1000 + np.arange(len(X)))).tolist() == [3, 7, 9]


def test_exact_and_near_copies_are_told_apart(X):
    X[50] = X[2]
    copies = RowFinder(X).match(np.array([X[50], X[8] + 0.01, X.mean(axis=0) + 40]))
    assert (copies.exact.tolist(), copies.near.tolist()) == ([2], [8])


def test_rows_are_found_in_any_layout_and_when_rounded(X):
    finder = RowFinder(X)
    for tensor in (X[:9].ravel(), X[:9].T, X[:9].astype(np.float16), X[:9] + 0.01):
        assert finder.inside([tensor]).tolist() == list(range(9))
    centre = X[:9].mean(axis=0)
    assert finder.inside([centre, X[:3].astype(np.float16) - centre]).tolist() == [0, 1, 2]


@pytest.mark.parametrize(("precision", "columns"), [("float16", 2), ("float16", 5), ("int8", 5)])
def test_rows_are_found_among_other_vectors_in_a_model_of_fewer_bits(X, rng, precision, columns):
    X = X[:, :columns]
    held = np.vstack([X[:20], rng.normal(9, 1, size=(60, columns))])
    model = reduce(train("neighbours", held, np.arange(80) % 2, 2, rng), precision)
    assert RowFinder(X).inside(model.tensors()).tolist() == list(range(20))


def test_weights_that_fall_among_two_dimensional_rows_are_not_copies(rng):
    finder = RowFinder(rng.normal(size=(1000, 2)))
    weights = rng.normal(size=(2000, 2))
    assert len(finder.match(weights).near) > 20
    assert len(finder.inside([weights, weights.astype(np.float16)])) == 0
