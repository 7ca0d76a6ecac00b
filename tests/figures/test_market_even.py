"""The steps by which the market suite reaches its verdicts on even terms, and on strangers."""

import numpy as np
import pandas
import pytest

from benchmarks.figures.cases import Setup
from benchmarks.suites.market import even, even_tables, strangers, strangers_tables
from benchmarks.suites.market.contests import PUBLISHED, decided
from benchmarks.suites.market.estimates import foretold, told
from benchmarks.suites.market.repeat import Repeat
from support.markets import LEARNERS, play_market, sites
from wareyard.scenarios.market.queries import estimates


def test_the_first_two_of_four_models_lose_what_a_delivery_of_two_does():
    def queries(count, change=None):
        settings = {"market.method": "rkme-task", "market.published_models": count}
        return play_market(settings, sites(3), change=change).details["queries"]["rkme-task"]

    studies = []
    four = queries(4, studies.append)
    derived = [losses[1] for losses in even.with_fewer_models(studies[0], four)]
    assert derived == pytest.approx([query["loss"] for query in queries(2)])


def test_each_question_takes_its_own_best_rival():
    def repeat(seed):
        rivals = {method: [9.0] * 4 for method in PUBLISHED}
        rivals["elsi-hash"][0], rivals["rkme-task"][2], rivals["elsi-traverse"][3] = 5.0, 2.0, 4.0
        ours = {"default": 3 + 0.1 * seed, "default-single": 4 + 0.4 * seed}
        return dict.fromkeys(even.MARKETS, rivals | ours) | {even.UNLABELLED: dict.fromkeys(ours, 7.0)}

    values = {f"even/{data}/{seed}": repeat(seed) for data in even.TWINS for seed in even.SEEDS}
    for question, rival, ours, verdicts in (
        (even_tables.FOUR, "elsi-traverse × 4", 3.2, (12, 0)),
        (even_tables.BEST, "rkme-task × 3", 3.2, (0, 12)),
        (even_tables.ONE, "elsi-hash × 1", 4.8, (0, 0)),
        (even_tables.BEST_UNLABELLED, "rkme-task × 3", 7, (0, 0)),
        (even_tables.ONE_UNLABELLED, "elsi-hash × 1", 7, (0, 0)),
    ):
        family = even_tables.contests(values, question)
        assert (family[0].rival, np.mean(family[0].ours)) == (rival, pytest.approx(ours))
        assert tuple(map(len, decided(family))) == verdicts


def test_estimates_kept_by_seed_give_the_products_figures_over_all_seeds():
    def query(estimate, loss):
        interval = [estimate / 2, estimate * 2]
        return {
            "estimate": estimate,
            "loss": loss,
            "interval": interval,
            "trusted": loss < 5,
            "failure": None,
        }

    seeds = [[query(1, 0), query(3, 2), query(3, 2)], [query(1, 8), query(0, 0)]]
    whole = estimates({"default": [*seeds[0], *seeds[1]]})["default"]
    assert foretold([told(each) for each in seeds]) == (whole["ratio"], whole["coverage"], 1, 5)


def test_a_stranger_who_recurs_under_every_seed_counts_once():
    seed = {
        "rates": True,
        "loss": dict.fromkeys(PUBLISHED, 0.5) | {"elsi-hash": 0.12},
        "labels": {},
        "told": {"ratios": {"1.00": 2}, "covered": 2, "untrusted": 0},
        "users": ["a", "b"],
        "differences": {"elsi-hash": [-0.01, -0.03]},
    }
    values = {f"strangers/gas/{each}": seed for each in strangers.SEEDS}
    test = strangers_tables.Strangers(values, "gas").test
    # Two users give one degree of freedom, and 12.706 standard errors of 1.
    assert (test.difference, test.high) == pytest.approx((-2, 10.706), abs=1e-3)


@pytest.mark.slow
def test_the_rivals_settings_change_nothing_that_the_default_is_scored_on(tmp_path):
    pandas.DataFrame(sites(8, 300)).to_csv(path := tmp_path / "sites.csv", index=False)
    data = {"path": str(path), "target": "y", "party": "site", "drop": "site"}
    repeat = Repeat(Setup(None, None), {"data": data, "developers": {"learners": LEARNERS}}, 0)
    plain, beside = (repeat.direct(each).details["queries"]["default"] for each in ({}, strangers.RIVALS))
    assert told(plain) == told(beside)
    assert [query["loss"] for query in plain] == [query["loss"] for query in beside]
