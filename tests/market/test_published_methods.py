import numpy as np
import pytest

from support.markets import alter, homes, play_market, sites
from support.objects import numbers_within
from support.samples import brute_product
from wareyard.cache import forget_everything
from wareyard.errors import InputError
from wareyard.market.search.elsi.search import ElsiHash

PUBLISHED = ["elsi-hash", "elsi-traverse", "rkme-task", "a-distance"]
ELSI = {"market.method": "elsi-traverse"}


@pytest.fixture(scope="module", params=[False, True], ids=["regression", "classification"])
def compared(request):
    return play_market(table=sites(classes=request.param), compare=True)


def specifications_of(played):
    submitted = sorted(
        (entry.sender, message) for entry, message in played.messages if entry.kind == "submit"
    )
    return [message.specification.specification for _, message in submitted]


def test_every_method_beats_a_random_pick_and_none_beats_the_oracle(compared):
    loss = compared.summary["loss"]
    assert compared.summary["learnwares"] == 24
    assert len(compared.details["tree"]) == 12
    for method in PUBLISHED:
        assert loss["oracle"] - 1e-6 <= loss[method] < 0.7 * loss["random"]
        assert compared.summary["queries"][method] == {
            "total": 12,
            "failed": 0,
            "cut_short": 0,
            "nothing_fits": 0,
            "untrusted": 0,
        }


def eq_6(played, lane):
    """Each of the lane's queries, with every learnware's estimate."""
    known, models = specifications_of(played), {}
    for submission in played.sent("submit", "setup"):
        models |= {part.model.digest: part.model for part in submission.models}
    learnwares = played.outcomes["setup"]["market"].learnwares.values()

    def eq_5(model, column):
        points, beta = known[column].points, known[column].weights
        mine = model.scores(points)
        theirs = np.array(
            [models[each.digest].scores(points) for each in learnwares if each.specification == column]
        )
        if model.outputs == 1:
            return np.sqrt((theirs - mine)[:, :, 0] ** 2 @ beta).mean()
        return np.mean((theirs.argmax(axis=2) != mine.argmax(axis=1)) @ beta)

    table = np.array([[eq_5(models[each.digest], column) for column in range(12)] for each in learnwares])
    last = {e.sender: m for e, m in played.messages if (e.kind, e.lane) == ("weights", lane)}
    return [
        (query, table[:, query["anchors"]] @ last[query["user"]].weights.values)
        for query in played.details["queries"][lane]
    ]


def test_elsi_delivers_the_minimum_of_eq_6(compared):
    for query, estimates in eq_6(compared, "elsi-traverse"):
        assert query["estimate"] == pytest.approx(estimates.min(), abs=1e-6)
        assert estimates[query["learnwares"][0]] == pytest.approx(estimates.min(), abs=1e-6)
        assert query["zetas"] == sorted(query["zetas"], reverse=True)
        assert query["zeta"] == query["zetas"][-1]


def test_rkme_task_delivers_a_model_of_the_nearest_specification(compared):
    known, kinds = specifications_of(compared), set()
    uploads = {e.sender: m for e, m in compared.messages if (e.kind, e.lane) == ("upload", "rkme-task")}
    for query in compared.details["queries"]["rkme-task"]:
        user = uploads[query["user"]].specification.specification
        nearest = np.argmin([brute_product(each, each) - 2 * brute_product(user, each) for each in known])
        specification, kind = divmod(query["learnwares"][0], 2)
        assert specification == nearest
        kinds.add(kind)
    assert kinds == {0, 1}, "ties must fall at random"


@pytest.fixture(scope="module")
def with_three(compared):
    classes = compared.summary["metric"] == "error rate"
    return play_market({"market.published_models": 3}, sites(classes=classes), compare=True)


@pytest.mark.parametrize("method", [*PUBLISHED, "random"])
def test_further_models_leave_the_first_as_it_was_and_are_averaged(compared, with_three, method):
    for one, three in zip(*(each.details["queries"][method] for each in (compared, with_three)), strict=True):
        assert len(set(three["learnwares"])) == 3
        assert three["learnwares"][:1] == one["learnwares"]
        assert (three["estimate"], three["zeta"]) == (one["estimate"], one["zeta"])
    assert with_three.summary["loss"][method] != compared.summary["loss"][method]
    assert with_three.details["queries"]["default"] == compared.details["queries"]["default"]


@pytest.mark.parametrize("method", ["elsi-traverse", "elsi-hash"])
def test_elsis_further_models_are_the_next_by_eq_6(with_three, method):
    for query, estimates in eq_6(with_three, method):
        assert estimates[query["learnwares"]] == pytest.approx(np.sort(estimates)[:3], abs=1e-6)


def test_rkme_task_exhausts_the_nearest_specification_before_the_next(with_three):
    known = specifications_of(with_three)
    uploads = {e.sender: m for e, m in with_three.messages if (e.kind, e.lane) == ("upload", "rkme-task")}
    for query in with_three.details["queries"]["rkme-task"]:
        user = uploads[query["user"]].specification.specification
        order = np.argsort([brute_product(each, each) - 2 * brute_product(user, each) for each in known])
        assert [each // 2 for each in query["learnwares"]] == [order[0], order[0], order[1]]


def test_no_method_delivers_more_models_than_it_considered():
    played = play_market({"market.published_models": 8, "market.candidates": 2}, sites(3), compare=True)
    for method in [*PUBLISHED, "random"]:
        counts = {len(set(query["learnwares"])) for query in played.details["queries"][method]}
        assert counts == {2 if method == "elsi-hash" else 6}


def test_query_bytes_are_the_traces_without_the_deliveries(compared):
    assert set(compared.summary["query_bytes"]) == {*PUBLISHED, "default", "random"}
    for lane, mean in compared.summary["query_bytes"].items():
        sizes = [entry.size for entry in compared.entries if entry.lane == lane and entry.phase == "search"]
        assert len(sizes) >= 12
        assert mean == pytest.approx(sum(sizes) / 12)


@pytest.mark.parametrize("method", PUBLISHED)
def test_a_method_is_the_same_alone_and_with_nothing_remembered(method):
    settings = {"market.method": method, "market.candidates": 4}
    together = play_market(settings | {"market.method": "random"}, compare=True)
    forget_everything()
    alone = play_market(settings)
    assert list(alone.summary["query_bytes"]) == [method, "default", "random"]
    assert alone.details["queries"][method] == together.details["queries"][method]
    assert alone.summary["loss"]["default"] == together.summary["loss"]["default"]


def test_the_hash_narrows_the_choice_and_queries_refine_it():
    markets, first_codes = [], {}

    def made(*arguments):
        markets.append(ElsiHash(*arguments))
        first_codes.update({f: entry.code for f, entry in markets[-1].hash_table.entries.items()})
        return markets[-1]

    def watch(lane, party):
        if (lane, party.name) == ("elsi-hash", "market"):
            assert party.method is ElsiHash
            alter(party, method=made)

    borrowing = {"market.method": "elsi-hash", "market.candidates": 3, "market.loss_floor": 0.1}
    played = play_market(borrowing, sites(24), watch=watch)
    table = markets[0].hash_table
    assert played.summary["loss"]["elsi-hash"] < played.summary["loss"]["random"]
    assert any(entry.code != first_codes[f] for f, entry in table.entries.items())
    weights = {0: 1.0}
    code = table.projections.query_code(weights)
    by_distance = sorted(range(48), key=lambda f: ((table.entries[f].code ^ code).bit_count(), f))
    assert table.candidates(weights, 48).tolist() == by_distance


def test_an_upload_takes_one_message_and_finds_as_good_a_model():
    descent, upload = play_market(ELSI), play_market(ELSI | {"market.upload": True})
    assert {entry.kind for entry in upload.entries if entry.lane == "elsi-traverse"} == {"upload", "delivery"}
    assert upload.summary["loss"]["elsi-traverse"] < 1.3 * descent.summary["loss"]["elsi-traverse"]


@pytest.mark.parametrize(("settings", "rounds"), [({"market.rounds": 2}, 2), ({"market.tolerance": 2.0}, 1)])
def test_the_descent_stops_after_its_rounds_or_within_its_tolerance(settings, rounds):
    queries = play_market(ELSI | {"market.branching": 2} | settings).details["queries"]["elsi-traverse"]
    assert {len(query["zetas"]) for query in queries} == {rounds}


@pytest.mark.parametrize("method", PUBLISHED)
def test_a_user_whom_nothing_fits_is_told_and_still_scored(method):
    def lose_the_left_half(study):
        for developer in homes(study, "developer")[2:11]:
            alter(developer, recipes=[])

    played = play_market({"market.method": method}, change=lose_the_left_half)
    queries = played.details["queries"][method]
    assert (queries[0]["fits"], queries[6]["fits"]) == (True, False)
    assert queries[6]["loss"] >= played.details["users"][6]["oracle"] - 1e-6
    assert played.summary["queries"][method]["nothing_fits"] == sum(not query["fits"] for query in queries)


def test_smaller_markets_lie_within_larger_ones():
    small, large = (
        {
            each.digest
            for each in play_market(ELSI | {"market.ratio": ratio})
            .outcomes["setup"]["market"]
            .learnwares.values()
        }
        for ratio in (0.25, 0.75)
    )
    assert (len(small), len(large)) == (6, 18)
    assert small < large


def test_a_market_of_one_learnware_delivers_it():
    played = play_market({"market.ratio": 0.001}, compare=True)
    assert played.summary["learnwares"] == 1
    assert list(played.summary["loss"].values()) == pytest.approx(
        [played.summary["loss"]["oracle"]] * len(played.summary["loss"])
    )


def test_repeated_rows_a_constant_column_and_a_constant_target_work():
    table = {name: np.repeat(column, 3) for name, column in sites(4, 40).items()}
    table["c"] = np.ones(480)
    table["y"][:120] = 1.0
    played = play_market(table=table, compare=True)
    assert all(counts["failed"] == 0 for counts in played.summary["queries"].values())
    assert played.details["queries"]["rkme-task"][0]["loss"] == 0


def test_developers_with_one_specification_share_a_node():
    def copy_the_first(study):
        first, *others = homes(study, "developer")
        for developer in others:
            alter(developer, description=first.description)

    played = play_market(compare=True, change=copy_the_first)
    assert (played.summary["learnwares"], len(played.details["tree"])) == (24, 1)
    assert all(counts["failed"] == 0 for counts in played.summary["queries"].values())


def test_too_few_rows_for_a_specification():
    played = play_market({"market.method": "rkme-task"}, sites(3, 30))
    assert {query["failure"] for query in played.details["queries"]["rkme-task"]} == {
        "too few rows for a specification"
    }
    with pytest.raises(InputError, match="min_rows_per_point is 25"):
        play_market({"specification.min_rows_per_point": 25}, sites(3, 30))


@pytest.mark.parametrize("granted", [0, 3])
def test_users_hold_no_labels(granted):
    """But for those that the scenario grants, which show that the search finds what is there."""
    labels, parties = {}, []

    def note(study):
        labels.update({f"user:{name}": rows.y for name, rows in study.dataset.users})
        parties.extend(homes(study, "user"))

    def watch(lane, party):
        if party.name in labels:
            parties.append(party)

    played = play_market({"users.known_labels": granted}, sites(3), True, note, watch)
    assert len(parties) == 3 * (1 + len(played.outcomes))
    for party in parties:
        numbers = numbers_within(party)
        for name, y in labels.items():
            assert np.isin(np.float32(y), numbers).sum() == (granted if name == party.name else 0)


def test_a_later_run_trains_nothing_again(monkeypatch):
    forget_everything()
    first = play_market(ELSI)
    monkeypatch.setattr("wareyard.parties.recipes.train", None)
    monkeypatch.setattr("wareyard.parties.recipes.Specification.fit", None)
    assert play_market(ELSI).details == first.details
    assert play_market(ELSI | {"market.ratio": 0.5, "market.precision": "8-bit"}).summary["learnwares"] == 12
