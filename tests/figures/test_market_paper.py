"""The statistics behind the market suite's account of the ELSI paper's experiment."""

import copy

import numpy as np
import pytest

from benchmarks.suites.direct import play_directly
from benchmarks.suites.market import paper, paper_tables
from benchmarks.suites.market.contests import PUBLISHED, Contest, decided, paired_p
from support.markets import play_market


def test_direct_play_gives_the_losses_of_a_traced_run():
    """`elsi-hash` is left out: its codes evolve with each query, so it depends on their order."""
    scores = []
    traced = play_market(compare=True).summary["loss"]
    play_market(compare=True, change=lambda study: scores.append(play_directly(copy.deepcopy(study), 0)))
    assert len(traced) == 8
    assert scores[0].summary["loss"] | {"elsi-hash": None} == traced | {"elsi-hash": None}


def test_the_paired_test_has_its_closed_form_for_two_repeats():
    # The differences 1 and 3 give t = 2, and with one degree of freedom t is Cauchy.
    assert paired_p([11.0, 23.0], [10.0, 20.0]) == pytest.approx(1 - 2 * np.arctan(2) / np.pi)
    assert paired_p([1.0] * 3, [1.0] * 3) == 1


def test_a_win_that_is_barely_significant_alone_is_none_among_two():
    barely = Contest("bank", "whole", "random", [1.0, 1.1], [2.0, 2.0])  # t = 19, and p = 0.033
    level = barely._replace(data="m5", ours=[1.0, 3.0])
    assert decided([barely]) == ([barely], [])
    assert decided([barely, level]) == ([], [])


def test_a_contest_is_against_the_best_rival_and_leaves_postures_out():
    def repeat(seed, shift):
        ours = 2 + seed + shift + 0.01 * (-1) ** seed
        losses = dict.fromkeys(PUBLISHED, 7 + seed) | {"rkme-task": 2 + seed, "default": ours, "oracle": seed}
        return {method: [loss] * len(paper.RATIOS) for method, loss in losses.items()}

    shifts = dict.fromkeys(paper.JUDGED, 0.0) | {"bank": -1.0, "flights": 0.5, "postures": -1.0}
    values = {f"paper/{data}/{seed}": repeat(seed, by) for data, by in shifts.items() for seed in paper.SEEDS}
    family = paper_tables.contests(values, "default")
    assert {each.rival for each in family} == {"rkme-task"}
    assert [[each.data for each in side] for side in decided(family)] == [["bank"] * 4, ["flights"] * 4]
    assert paper_tables.regret(values, "default") == pytest.approx((0.5 + 1.25 + 3) / 5)
