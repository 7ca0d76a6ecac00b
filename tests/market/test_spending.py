"""Budgets, bad links, privacy limits, and the ways to spend less."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.markets import play_market, sites

LANE = "elsi-traverse"
ELSI = {"market.method": LANE}


@pytest.fixture(scope="module")
def plain():
    return play_market(ELSI)


def queries(changes):
    return play_market(ELSI | changes).details["queries"][LANE]


def test_a_spent_budget_ends_with_the_best_answer_so_far():
    cut, one_round = queries({"budget.query.rounds": 1}), queries({"market.rounds": 1})
    assert {query["cut_short"] for query in cut} == {"budget"}
    assert [query["learnwares"] for query in cut] == [query["learnwares"] for query in one_round]


def test_a_user_without_a_model_is_scored_as_by_a_blind_pick():
    played = play_market(ELSI | {"budget.delivery.bytes": 10})
    assert played.summary["queries"][LANE]["failed"] == 12
    for query, user in zip(played.details["queries"][LANE], played.details["users"], strict=True):
        assert query["failure"] == "delivery lost: budget"
        assert query["loss"] == user["blind"] > user["oracle"]


@pytest.mark.slow
@settings(max_examples=12)
@given(
    seed=st.integers(0, 99),
    method=st.sampled_from(["elsi-hash", "rkme-task"]),
    retries=st.sampled_from([0, 1, 8]),
    limit=st.integers(0, 4000),
)
def test_every_query_ends_in_an_answer_or_a_stated_failure(seed, method, retries, limit):
    network = {"loss": 0.2, "duplicates": 0.2, "churn": 0.2, "retries": retries}
    changes = {
        "seed": seed,
        "market.method": method,
        "network": network,
        "users.visits": 2,
        "market.branching": 2,
    }
    played = play_market(changes | {"budget.query.bytes": limit}, sites(6, 100))
    assert list(played.details["queries"]) == [method, "default", "random"]
    for lane, rows in played.details["queries"].items():
        assert len(rows) == 12
        assert all(row["failure"] != "unanswered" and (row["failure"] or row["learnwares"]) for row in rows)
        assert all(row["query_bytes"] <= limit for row in rows)
        if lane != "default":  # whose finalists are weighed twice
            assert all(len(row["anchors"]) == len(set(row["anchors"])) for row in rows)
        assert len(played.sent("delivery", lane)) == sum(bool(row["learnwares"]) for row in rows)


def test_the_network_changes_no_answer(plain):
    slow = queries({"network.preset": "mobile", "network.duplicates": 0.3})
    assert [query["learnwares"] for query in slow] == [
        query["learnwares"] for query in plain.details["queries"][LANE]
    ]


@pytest.mark.parametrize(
    "change",
    [{"market.precision": "float16"}, {"market.precision": "8-bit"}, {"market.sparse_weights": True}],
)
def test_each_economy_saves_bytes_and_keeps_the_loss(plain, change):
    summary = play_market(ELSI | change).summary
    assert summary["query_bytes"][LANE] < plain.summary["query_bytes"][LANE]
    assert summary["loss"][LANE] == pytest.approx(plain.summary["loss"][LANE], rel=0.05)


@pytest.mark.parametrize("change", [{"market.compress": True}, {"market.model_precision": "8-bit"}])
def test_smaller_models_are_delivered(change):
    networks = ELSI | {"developers.learners": [{"kind": "network", "hidden": [32, 32], "epochs": 5}]}
    full, small = (play_market(networks | extra, sites(3)).summary for extra in ({}, change))
    assert small["delivery_bytes"][LANE] < full["delivery_bytes"][LANE]
    assert small["loss"][LANE] == pytest.approx(full["loss"][LANE], rel=0.05)


@pytest.mark.parametrize("cache", [False, True])
def test_cached_anchors_are_sent_once(cache):
    played = play_market(ELSI | {"users.visits": 2, "users.cache_anchors": cache})
    rows = played.details["queries"][LANE]
    carried = [
        anchor for offer in played.sent("anchors", LANE) for anchor in offer.anchors if anchor.specification
    ]
    assert len(carried) == sum(len(row["anchors"]) for row in rows[:: 1 + cache])
    assert [row["zetas"] for row in rows[::2]] == [row["zetas"] for row in rows[1::2]]


def test_a_user_weighs_no_more_anchors_than_its_cap():
    rows = queries({"privacy.max_anchors": 5, "market.branching": 2})
    assert {(len(row["anchors"]), row["cut_short"], row["failure"]) for row in rows} == {
        (5, "declined", None)
    }


def test_a_user_whose_privacy_budget_is_gone_keeps_its_model():
    rows = queries({"privacy.weights_epsilon": 50.0, "privacy.visits": 1, "users.visits": 2})
    assert len(rows) == 24
    for first, second in zip(rows[::2], rows[1::2], strict=True):
        assert (first["failure"], second["anchors"], second["loss"]) == (None, [], first["loss"])
        assert "earlier model" in second["failure"]


def test_a_private_specification_is_made_once_for_all_visits():
    changes = {"market.method": "rkme-task", "privacy.specification_epsilon": 5.0, "specification.size": 5}
    uploads = play_market(changes | {"users.visits": 2}, sites(2)).sent("upload", "rkme-task")
    assert (len(uploads), len(set(uploads))) == (4, 2)
