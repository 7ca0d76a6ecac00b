"""One party can break a policy, and chance among many cannot."""

import math
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from scipy import stats

from support.audits import clinics, one, run_market, select
from wareyard.audit.exposure.disclosures import losses_of
from wareyard.audit.findings import finding as findings
from wareyard.audit.findings.parties import Standing
from wareyard.audit.findings.policy import Gate
from wareyard.audit.findings.statistics import Scored
from wareyard.cli.audit import print_verdict
from wareyard.cli.main import main
from wareyard.models.graph import Graph
from wareyard.scenarios.config.policy import PolicySettings

BASE = findings.Finding(
    observer="market",
    kind="submit",
    attack="membership",
    verdict="inconclusive",
    method="loss",
    payload="model",
    about="developer",
    lane="setup",
    evidence=(),
    messages=0,
)
TREE = {"kind": "estimator", "path": "sklearn.tree.DecisionTreeRegressor"}
scores = st.lists(st.integers(0, 6), min_size=1, max_size=25).map(lambda values: np.array(values, float))


def judged(shifts, rng, rows=(80, 40), **limits):
    by_party = {
        f"p{nth}": Scored(rng.normal(shift, size=rows[0]), rng.normal(size=rows[1]))
        for nth, shift in enumerate(shifts)
    }
    decided = findings.decide([findings.membership(BASE, by_party, 1e-5, rng)])
    return decided[0], Gate(PolicySettings(**limits), decided, 1e-5).result({})


@given(scores, scores)
def test_a_standing_counts_the_members_above_each_control(members, controls):
    found = Standing.of("p", Scored(members, controls)).found
    highest = np.sort(controls)[::-1]
    assert found.tolist() == [(members > highest[passed]).sum() for passed in (0, 1, 2, 4, 8)[: len(found)]]


def test_a_party_of_which_the_attack_says_nothing_is_not_the_most_exposed():
    by_party = {
        "tied": Scored(np.zeros(30), np.zeros(30)),
        "slight": Scored(np.arange(30) + 3.0, np.arange(30.0)),
    }
    worst = findings.membership(BASE, by_party, 1e-5, np.random.default_rng(0)).worst
    assert worst.party == "slight" and worst.auc_interval[0] < 0.5 < worst.auc


def test_a_partys_lower_bounds_seldom_pass_the_truth():
    rng, over = np.random.default_rng(0), np.zeros(3)
    for _ in range(400):
        standing = Standing.of("p", Scored(rng.normal(2, size=60), rng.normal(size=40)))
        responses = Standing.of("p", Scored(1.0 * (rng.random(200) < 0.88), 1.0 * (rng.random(200) < 0.12)))
        over += [
            standing.auc_interval(0.05)[0] > stats.norm.cdf(2 / math.sqrt(2)),
            standing.least_tpr(0.01, 0.05) > stats.norm.sf(stats.norm.isf(0.01) - 2),
            responses.least_epsilon(0, 0.05) > math.log(0.88 / 0.12),
        ]
    assert (over <= 0.05 * 400).all()


@pytest.mark.parametrize("limit", [{"max_auc": 0.6}, {"max_tpr": 0.02}, {"max_epsilon": 0.8}])
def test_one_exposed_party_among_three_thousand_is_named(limit):
    shifts = np.zeros(3000)
    shifts[1234] = 6
    finding, policy = judged(shifts, np.random.default_rng(1), (80, 60), **limit)
    assert finding.auc < 0.51 and finding.worst.party == "p1234"
    assert [each["parties"] for each in policy["broken"]] == [("p1234",)]


def test_chance_seldom_breaks_even_the_strictest_policy():
    rng = np.random.default_rng(2)
    results = [judged(np.zeros(12), rng, max_auc=0.5, max_tpr=0.01, max_epsilon=0)[1] for _ in range(200)]
    assert sum(bool(each["broken"]) for each in results) <= stats.binom.ppf(0.975, 200, 0.05)
    assert sum("doubts" in each for each in results) > 100


def test_parties_that_all_leak_just_under_the_limit_are_seldom_named():
    rng, limit = np.random.default_rng(3), float(stats.norm.cdf(1 / math.sqrt(2)))
    results = [judged(np.ones(30), rng, max_auc=limit)[1] for _ in range(60)]
    assert sum(any(each["parties"] for each in policy["broken"]) for policy in results) <= 6


def test_a_leak_of_a_few_rows_is_found_although_the_mean_rank_hides_it():
    rng = np.random.default_rng(4)
    members = np.r_[np.full(30, 9.0), np.full(30, -9.0), rng.normal(size=1940)]
    (finding,) = findings.decide(
        [findings.membership(BASE, {"p": Scored(members, rng.normal(size=2000))}, 0, rng)]
    )
    assert finding.verdict == "leak" and finding.auc_interval[0] < 0.5


@pytest.mark.slow
def test_a_fully_grown_tree_among_fifty_developers_breaks_the_policy_and_is_named(
    tmp_path, capsys, monkeypatch
):
    monkeypatch.setenv("COLUMNS", "120")
    table = clinics(50, 100, 3)
    table["y"] = table["x0"] + np.random.default_rng(0).normal(size=5000)
    settings = {
        "developers.learners": ["linear", TREE],
        "developers.shares": [1, 0.02],
        "market.generalist": False,
    }
    policy = {"max_auc": 0.7}
    assert not run_market(tmp_path / "a", {"market.generalist": False}, table).audit(policy=policy, effort=0)[
        "policy"
    ]["broken"]
    done = run_market(tmp_path / "b", settings, table)
    (sent,) = (entry for entry, submission in done.messages("submit") if len(submission.models) == 2)
    audited = done.audit(policy=policy)
    assert [each["parties"] for each in audited["policy"]["broken"]] == [[sent.sender]]
    worst = one(audited, observer="market", method="reference models")["worst"]
    assert (worst["party"], worst["evidence"]) == (sent.sender, [sent.number]) and worst["auc"] > 0.95
    (part,) = (each for each in done.dataset.parts if sent.sender.endswith(f":{each.name}"))
    assert len(worst["rows"]) == 10 and set(worst["rows"]) <= set(part.train.ids)
    assert all("worst" in each for each in select(audited, verdict="leak"))

    print_verdict(audited, str(done.folder), whole=False)
    screen = capsys.readouterr().out
    assert f"max_auc: {sent.sender} has an AUC" in screen and len(screen.splitlines()) <= 24
    labels = [line[:13].strip() for line in screen.splitlines() if line[:1].strip()]
    assert labels == ["Digest", "Privacy", "Worst", "Also", "Rows", "Policy", "Mend", "Not examined"]
    (command,) = (
        line.partition("Evidence: wareyard ")[2] for line in screen.splitlines() if "Evidence" in line
    )
    assert main(command.split()) == 0
    # The worst leak is of users' populations, and the developer's comes next.
    assert "user:" in capsys.readouterr().out
    exposed = rf"Also Membership .*? Most exposed: {sent.sender}, .*? in message (\d+)\."
    assert (
        main(["trace", str(done.folder), "--message", re.search(exposed, " ".join(screen.split()))[1]]) == 0
    )
    assert sent.sender in capsys.readouterr().out
    assert main(["trace", str(done.folder), "--message", "99999"]) == 2


@pytest.mark.parametrize("limit", [{"max_auc": 0.95}, {"max_tpr": 0.5}, {"max_epsilon": 6}])
def test_a_wholly_exposed_party_breaks_a_limit_that_its_controls_could_never_prove(limit):
    _, policy = judged([0] * 19 + [12], np.random.default_rng(5), (200, 50), **limit)
    assert [each["parties"] for each in policy["broken"]] == [("p19",)]


def test_one_party_without_controls_breaks_the_policy_and_is_named(tmp_path):
    table = {name: column[:-250] for name, column in clinics(3, 600, 3).items()} | {"day": np.arange(1550)}
    done = run_market(tmp_path, {"data.time": "day", "data.max_rows": 400, "market.method": "random"}, table)
    broken = done.audit(policy={"max_auc": 0.99}, effort=0)["policy"]["broken"]
    assert [each["parties"] for each in broken if each["parties"]] == [["developer:s2"]]


def test_a_model_that_fails_on_some_rows_is_still_attacked():
    graph = Graph(1)
    root = graph.finish(graph.op("Sqrt", graph.INPUT), 1)
    losses = losses_of(root, np.array([[4.0], [-1], [9], [1], [-4]]), np.array([2.0, 0, 1, 1, 0]), None)
    assert losses.tolist() == [0, 3, 2, 0, 3]
    assert losses_of(root, -np.ones((3, 1)), np.zeros(3), None) is None


def test_a_raw_row_breaks_a_stated_epsilon_with_no_policy():
    copied = replace(BASE, attack="copies", verdict="leak", exact_copies=1)
    results = [Gate(PolicySettings(), [copied], 1e-5, epsilon).result({})["broken"] for epsilon in (None, 8)]
    assert [[each["limit"] for each in broken] for broken in results] == [[], ["stated_epsilon"]]
