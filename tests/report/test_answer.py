"""What the first screen says, for losses that are given by hand."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from wareyard.report import answer
from wareyard.report.standings import Standings
from wareyard.report.sweep_best import Ranking
from wareyard.report.sweep_settings import Settings
from wareyard.report.verdicts import BASELINES

BASE = np.array([10.0, 20, 30, 40])
STEADY, ERRATIC = np.array([1.0, 1.1, 0.9, 1.0]), np.array([3.0, -2, 2, -1])


def said(losses, parts="abcd", models=1, paired=None):
    """`losses` has each user's, by name. The first is the run's own method."""
    users = [{"name": str(at), "parts": {part: 1}} for at, part in enumerate(parts)]
    queries = {}
    for name, each in losses.items():
        if name == "default-single":
            for query, loss in zip(queries["default"], each, strict=True):
                query["loss_single"] = loss
        elif name in (*BASELINES, "oracle") and name != "fedavg":
            for user, loss in zip(users, each, strict=True):
                user[name] = loss
        else:
            held = [0] * (models if name == "default" else 1)
            queries[name] = [
                {"user": str(at), "loss": loss, "learnwares": held} for at, loss in enumerate(each)
            ]
    summary = {
        "metric": "RMSE",
        "loss": {name: None if None in list(each) else np.mean(each) for name, each in losses.items()},
        "queries": {lane: {"total": len(users), "failed": 0} for lane in queries},
        "paired": paired or {},
    }
    run = SimpleNamespace(summary=summary, details={"users": users, "queries": queries})
    lead, points = answer.blocks(Standings(run), summary)
    return lead.text, " ".join(points)


def test_winner_need_not_be_the_own_method_and_is_never_the_oracle_or_a_baseline():
    methods = {"default": BASE + 3 * STEADY, "rkme-task": BASE, "elsi-hash": BASE + STEADY}
    lead, points = said(methods | {"oracle": BASE - 5, "fedavg": BASE - STEADY, "pooled": BASE + 9})
    assert lead == (
        "rkme-task won, with RMSE 25.00. Its lead of 1 over elsi-hash is clear. "
        "A baseline did better: fedavg."
    )
    low, high = stats.ttest_1samp(STEADY, 0).confidence_interval()
    assert f"elsi-hash is 1 behind (95% interval {low:.3g} to {high:.3g}" in points
    assert "fedavg beats rkme-task by 1: clear" in points
    assert "default, is number 3 of 3. It trails rkme-task by 3: clear" in points


def test_no_win_is_claimed_while_any_lead_is_within_noise():
    lead, points = said(
        {"default": BASE, "a": BASE + STEADY / 4, "b": BASE + ERRATIC, "pooled": BASE + STEADY}
    )
    assert lead.startswith("default came first") and lead.endswith("is clear. No baseline did better.")
    assert "The lead over b is within noise." in points and "pooled, trails default by 1: clear" in points


def test_users_of_one_part_count_as_one():
    losses = {"default": BASE + 9, "a": BASE, "b": BASE + STEADY}
    assert said(losses)[0].endswith("clear.") and said(losses, parts="aaaa")[0].endswith("untested.")


def test_tie_at_no_loss():
    lead, points = said({"default": 0 * BASE, "a": 0 * BASE, "random": STEADY, "pooled": 0 * BASE})
    assert lead == "default and a tie for first place, with RMSE 0. No baseline did better."
    assert "random is 1 behind" in points and "pooled, ties with default" in points


def test_one_user():
    lead, points = said({"default": [1.0], "random": [3.0]}, parts="a")
    assert lead == "default came first, with RMSE 1.000. Its lead of 2 over random is untested."
    assert "this run has 1 user." in points and "--compare" in points and "No baseline was run" in points


def test_own_method_without_a_loss():
    lead, points = said({"default": [None] * 4, "mine": BASE})
    assert lead.startswith("Only mine served") and "default, has no loss" in points


@pytest.mark.parametrize("models", [1, 3])
def test_several_models_against_one_is_said(models):
    losses = {"default": BASE, "default-single": BASE + 2 * STEADY, "a": BASE + STEADY, "b": BASE + 5}
    even = (
        "3 models on average, and its rivals one. Held to one, it has RMSE 27.00, which is 1 behind a (clear)"
    )
    assert (even in said(losses, models=models)[1]) == (models > 1)


def test_method_that_learnt_from_labels_is_ranked_on_the_same_rows():
    test = {"difference": 0.5, "low": 0.1, "high": 0.9, "p": 0.01, "pairs": 4, "rows": "unlabelled"}
    lead, points = said({"mine": BASE, "default": BASE + 1}, paired={"mine": {"default": test}})
    assert lead.startswith("default won") and "mine is 0.5 behind on the unlabelled rows" in points


def test_method_that_learnt_from_labels_is_ranked_on_the_same_rows_against_every_rival():
    test = {"difference": -0.5, "low": -0.9, "high": -0.1, "p": 0.01, "pairs": 4, "rows": "unlabelled"}
    losses = {"mine": BASE + 2, "default": BASE, "a": BASE + STEADY}
    assert said(losses, paired={"mine": {"default": test, "a": test}})[0].startswith("mine won")


def test_baseline_that_is_scored_on_other_rows_says_so():
    points = said({"random": BASE + 9, "a": BASE, "own-labels": BASE - STEADY})[1]
    assert "It is scored on the unlabelled rows, and a on all." in points


def ranking(results, key="k"):
    """`results` has each setting's loss by seed. A later setting is cheaper."""
    rows = [
        {
            "cell": len(results) * (seed - 1) + k + 1,
            key: k,
            "repeat": seed,
            "metric": "RMSE",
            "method": "m",
            "loss.m": loss,
            "query_bytes.m": 9 - k,
        }
        for k, losses in enumerate(results)
        for seed, loss in losses.items()
    ]
    return Ranking(Settings(None, [key], rows, False))


def best_of(results):
    return ranking(results).opening()[0].text


def test_setting_does_not_win_by_failing_on_the_hard_seed():
    assert best_of([{1: 2.0}, {1: 1.0, 2: 9.0}]).startswith("The best setting is k=1")
    # Here no setting has every seed.
    assert best_of([{1: 2.0, 2: 3.0}, {1: 1.0, 3: 9.0}]).startswith("The best setting is k=1")


def test_setting_does_not_match_the_best_by_failing_on_the_hard_seed():
    _, points, cards = ranking([{1: 1.0, 2: 9.0}, {1: 2.0}]).opening(missing=1)
    assert len(cards.headlines) == 1 and "This leaves out 1 cell with no result." in points


def test_lead_is_never_below_zero():
    lead, points, _ = ranking([{1: 1.0, 2: 1.0}, {1: 0.9, 3: 5.0}, {2: 5.0, 3: 5.0}]).opening()
    assert lead.text.startswith("The best setting is k=0") and "next is ahead" in lead.text
    assert "k=1, is 0.1 ahead" in points[0]


def test_settings_with_other_data_are_compared_with_a_caution():
    results = [{1: 1.0, 2: 2.0}, {1: 3.0, 2: 4.1}]
    for key in ("data.test_share", "market.models"):
        assert ("easier test" in " ".join(ranking(results, key).opening()[1])) == key.startswith("data")


def test_cells_that_are_not_in_a_run_are_listed():
    assert ranking([{1: 1.0, 2: 2.0}, {1: 3.0, 2: 4.0}]).best.cells == "cells 1, 3"


def test_settings_that_tie_are_not_told_apart():
    assert best_of([{1: 1.0, 2: 2.0}] * 2) == (
        "2 settings tie for best, with RMSE 1.500. The one with the fewest bytes is k=1."
    )
