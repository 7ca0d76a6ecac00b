"""The statistics behind the claims in docs/experiments.md."""

import copy
import importlib
from pathlib import Path

import numpy as np
import pytest

from support.markets import play_market


@pytest.fixture
def paper(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module("paper_results")


def results(paper, data, method, losses):
    return [
        paper.Result(data, seed, 1.0, method, 10, [loss], 0.5, 0, 0, 0, None, None)
        for seed, loss in enumerate(losses)
    ]


def test_direct_play_gives_the_losses_of_a_traced_run(paper):
    """`elsi-hash` is left out: its codes evolve with each query, so it depends on their order."""
    direct, scores = importlib.import_module("direct"), []
    traced = play_market(compare=True).summary["loss"]
    play_market(
        compare=True, change=lambda study: scores.append(direct.play_directly(copy.deepcopy(study), 0))
    )
    assert len(traced) == 8
    assert scores[0].summary["loss"] | {"elsi-hash": None} == traced | {"elsi-hash": None}


def test_the_paired_test_has_its_closed_form_for_two_repeats(paper):
    # The differences 1 and 3 give t = 2, and with one degree of freedom t is Cauchy.
    assert paper.paired_p(np.array([11.0, 23.0]), np.array([10.0, 20.0])) == pytest.approx(
        1 - 2 * np.arctan(2) / np.pi
    )
    assert paper.paired_p(np.ones(3), np.ones(3)) == 1


def test_a_contest_is_against_the_best_rival_on_the_repeats_that_both_finished(paper):
    rival, wobble = np.array([1.0, 2.0, 3.0, 4.0]), np.array([0.01, -0.01, 0.01, -0.01])
    rows = []
    for data, shift in (("bank", -0.4), ("flights", 0.4), ("m5", 0.0), ("postures", -0.4)):
        rows += results(paper, data, "random", rival + 5) + results(paper, data, "rkme-task", [*rival, 99.0])
        rows += results(paper, data, "default", rival + shift + wobble)
    played = paper.contests(paper.paired_losses(rows), "default")
    assert {each.data: each.verdict for each in played} == {
        "bank": "better",
        "m5": "no difference shown",
        "flights": "worse",
    }
    assert {(each.rival, each.rival_regret) for each in played} == {("rkme-task", 2.0)}
    assert played[0].adjusted_p > 1.9 * played[0].p


def test_stored_results_are_read_back(paper, tmp_path):
    stored = paper.read_results(Path(__file__).parents[1] / "fixtures" / "paper-results.json")
    paper.write_results(tmp_path / "results.json", stored)
    assert paper.read_results(tmp_path / "results.json") == stored == results(paper, "bank", "random", [1.0])
