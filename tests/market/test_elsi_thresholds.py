"""U_l, U_r and Δ_U: the settings, and the values that a market takes without them."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

from support.markets import play_market, sites
from support.samples import scattered_specifications
from wareyard.errors import InputError
from wareyard.market.search.elsi import thresholds as rules
from wareyard.market.search.elsi.hash_table import HashTable
from wareyard.market.settings import MarketSettings
from wareyard.methods.index.loss_codes import Thresholds
from wareyard.methods.index.tree import IndexTree

PARTS, MODELS = 40, 400
RAMP = np.tile(np.linspace(0, 10, 101)[:, None], PARTS)


def market(losses, classifying=False, seed=0, **settings):
    """A state and a table with these losses, by model and specification."""
    specifications = dict(enumerate(scattered_specifications(PARTS)))
    tree = IndexTree(4, np.random.default_rng(0))
    tree.add(specifications)
    state = SimpleNamespace(
        catalogue=SimpleNamespace(ids=list(range(len(losses))), specifications=specifications),
        terms=SimpleNamespace(classifying=classifying),
        settings=MarketSettings(**settings),
        surviving=lambda weights, _: weights,
        refinements=(),
        tree=tree,
        seed=seed,
    )
    return state, SimpleNamespace(losses=lambda ids, anchor: losses[ids, anchor])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, (math.inf, 5, 0)),
        ({"loss_ceiling": 4}, (0.4, 4, 1)),
        ({"loss_floor": 0}, (0, 9, 2.25)),
        ({"loss_step": 0}, (0.9, 9, 0)),
        ({"loss_floor": 7, "loss_ceiling": 3, "loss_step": 2}, (7, 3, 2)),
    ],
)
def test_each_setting_is_taken_and_the_others_follow(settings, expected):
    found = rules.thresholds(*market(RAMP, **settings))
    assert (found.floor, found.ceiling, found.step) == pytest.approx(expected)


def test_a_large_market_does_not_measure_its_whole_table():
    most = rules.SMALL_TABLE // PARTS
    assert rules.thresholds(*market(np.full((most, PARTS), 0.5), True)) == Thresholds(math.inf, 0.5, 0)
    assert rules.thresholds(*market(np.full((most + 1, PARTS), 0.5), True)) == Thresholds(0.1, 1, 0.25)


@pytest.mark.parametrize(("worst", "ceiling"), [(0.3, 0.3), (0.0, 1.0)])
def test_mostly_perfect_models_still_give_a_positive_ceiling(worst, ceiling):
    losses = np.zeros((9, PARTS))
    losses[0] = worst
    assert rules.thresholds(*market(losses, True)).ceiling == ceiling


def test_the_default_finds_specialists_that_the_sparse_rule_misses():
    """As on Mushroom, a part's own model is perfect there, and any other is right by luck."""
    losses = np.random.default_rng(0).uniform(0.3, 0.6, (MODELS, PARTS))
    np.fill_diagonal(losses, 0)

    def served(rule):
        found = []
        for seed in range(3):
            state, table = market(losses, True, seed)
            codes = HashTable(state, table, rule(state, table))
            found += [losses[codes.candidates({part: 1.0}, 20), part].min() == 0 for part in range(PARTS)]
        return np.mean(found)

    assert served(rules.thresholds) > 0.95
    assert served(rules.sparse) < 0.85


def test_the_settings_reach_a_run():
    """Under a ceiling below every loss all codes are alike, so every user has the same candidate."""

    def delivered(settings):
        played = play_market({"market.method": "elsi-hash", "market.candidates": 1} | settings, sites(4))
        return {query["learnwares"][0] for query in played.details["queries"]["elsi-hash"]}

    assert len(delivered({})) == 4
    assert delivered({"market.loss_ceiling": 1e-9}) == {0}


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("loss_ceiling", 0, "must be a number > 0"),
        ("loss_floor", -0.1, "must be a number >= 0"),
        ("loss_step", math.nan, "must be a number"),
        *((key, 25, "is 25, but .* error rates") for key in ("loss_floor", "loss_ceiling", "loss_step")),
    ],
)
def test_nonsense_is_refused(key, value, message):
    with pytest.raises(InputError, match=f"market.{key} {message}"):
        play_market({f"market.{key}": value}, sites(3, classes=True))
