"""Evolution, probes, teams, screening and a researcher's own classes, in every combination."""

from itertools import combinations

import pytest

import wareyard
from support.peers import blobs, play_out
from support.protocols import EXAMPLES
from wareyard.protocol.trace.verify import verify

TABLE = blobs(8, 0.2, 60)
HOLDINGS = ((0, 1), (2, 3), (4, 5), (6, 7))
PLAIN = {"developers.learners": ["linear"], "data.users.mix": 2, "users.visits": 2}
PARTS = {
    "teams": {"market.method": "hmr"},
    "probes": {"market.probes": 4},
    "evolution": {"evolution": {"arrivals": 0.25, "replacements": 0.25, "withdrawals": 0.25, "seconds": 2}},
    "screening": {"market.screen": True},
    "method": {"plugins.method": f"{EXAMPLES / 'method.py'}:RandomAnchors"},
}
EVERYTHING = {key: value for part in PARTS.values() for key, value in part.items()}


def market(folder, settings):
    return play_out(folder, HOLDINGS, TABLE, PLAIN | settings, kind="market")


@pytest.mark.parametrize(
    "chosen",
    [
        pytest.param(chosen, marks=[pytest.mark.slow] * (1 < count < len(PARTS)))
        for count in range(len(PARTS) + 1)
        for chosen in combinations(PARTS, count)
    ],
    ids=lambda chosen: "+".join(chosen) or "plain",
)
def test_each_part_acts_whatever_others_are_there(tmp_path, chosen):
    run = market(tmp_path, {key: value for name in chosen for key, value in PARTS[name].items()})
    lane, summary = next(iter(run.summary["queries"])), run.summary
    assert lane == ("custom" if "method" in chosen else "hmr" if "teams" in chosen else "default")
    assert verify(run.trace).refusals == 0
    assert {each["failed"] for each in summary["queries"].values()} == {0}
    probes = [each for _, sent in run.sent("anchors", lane) for each in sent.anchors if each.id > 10**6]
    assert bool(probes) == ("probes" in chosen)
    assert bool(run.sent("commission", lane)) == ("teams" in chosen)
    assert len(run.sent("withdrawn", lane)) == ("evolution" in chosen)
    assert set(summary["loss"]) >= {lane, "default"}


@pytest.mark.ray
@pytest.mark.slow
def test_all_parts_with_a_researchers_parties_give_one_digest_on_ray_and_pass_an_audit(tmp_path):
    parties = {"plugins.user": f"{EXAMPLES / 'parties.py'}:Evasive", "plugins.params.blur": 0.05}
    parties["plugins.developer"] = f"{EXAMPLES / 'parties.py'}:Careless"
    classes = [[f"kind {label}" for label in held] for held in HOLDINGS]
    scenario = {
        "data": {"target": "y", "min_rows": 5, "partition": {"by": "classes", "classes": classes}},
        "hmr": {"budget": 4},
    }
    given = {"data": TABLE, "settings": PLAIN | EVERYTHING | parties, "progress": False}
    here, there = (wareyard.run(scenario, out=tmp_path / on, backend=on, **given) for on in ("local", "ray"))
    assert here.summary["digest"] == there.summary["digest"] and here.summary["teams"]["count"]
    findings = wareyard.audit_run(here.folder, data=TABLE)["findings"]
    assert {"probes", "nearest mixture"} <= {each["method"] for each in findings}
    assert any(each["payload"] == "specification" and each["verdict"] == "leak" for each in findings)


@pytest.mark.parametrize("seed", range(6))
def test_a_team_that_loses_a_member_delivers_nothing_of_it(tmp_path, seed):
    leaving = {"evolution": {"withdrawals": 0.5, "seconds": 0.8}, "seed": seed}
    run = market(tmp_path, PARTS["teams"] | leaving)
    gone, deliveries = set(), 0
    teams = {entry.exchange: commission.team for entry, commission in run.sent("commission")}
    joint = {}
    for entry in run.trace.messages():
        if entry.lane != "hmr":
            continue
        if entry.kind == "withdrawn":
            gone.add(entry.recipient)
        elif entry.kind == "delivery":
            deliveries += 1
            joint[entry.number] = run.trace.open(entry), set(gone)
    owners = {each["id"]: each["developer"] for each in run.details["learnwares"]}
    assert deliveries == 8 and teams
    for delivery, left in joint.values():
        assert owners[delivery.learnware] not in left


def test_a_saved_markets_learnwares_team_up_if_their_developers_can_make_them_again(tmp_path):
    first = market(tmp_path / "first", PARTS["teams"])
    loaded = PARTS["teams"] | {"market.load": str(tmp_path / "first")}
    again = market(tmp_path / "again", loaded)
    assert not again.sent("submit") and again.summary["teams"]["count"] == first.summary["teams"]["count"] > 0
    assert again.summary["queries"]["hmr"]["cut_short"] == 0
    other = market(tmp_path / "other", loaded | {"developers.learners": ["network"]})
    assert other.sent("commission") and not other.sent("triple")
    assert other.summary["loss"]["hmr"] == other.summary["loss"]["default"]
    assert "declined" in {each["cut_short"] for each in other.details["queries"]["hmr"]}
