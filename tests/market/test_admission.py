import numpy as np
import pytest

from support.markets import play_market, sites
from support.scripted import Scripted, invite
from wareyard.market.registry.admission import REASONS
from wareyard.methods.rkme.specification import Specification
from wareyard.models.graph import dense_model
from wareyard.protocol.messages.arrays import Array
from wareyard.protocol.messages.elsi import Query, Submit, Upload, Weights, Withdraw
from wareyard.protocol.messages.parts import ModelPart, SpecPart


def specification(points=((1.0, 1.0),), gamma=2.0, columns=("a", "b")):
    return SpecPart.pack(Specification(points, np.full(len(points), 1 / len(points)), gamma), columns=columns)


def model(inputs=2, outputs=1, weight=1.0):
    return ModelPart.pack(
        dense_model([(np.full((inputs, outputs), weight), np.zeros(outputs))], softmax=False)
    )


class Talker(Scripted):
    """Sends its first message as its lane begins, and each later one in answer to the market."""

    def __init__(self, role, lane, *script):
        super().__init__("scripted", list(script), role, lane)

    def begin(self, port):
        if port.lane == self.lane:
            assert port.send("market", self.script.pop(0))

    def receive(self, port, got):
        self.log.append(got.message)
        if self.script:
            assert port.send("market", self.script.pop(0))

    def outcome(self):
        return self.log if self.role == "user" else {}


def play_with(party, method="elsi-traverse"):
    return play_market({"market.method": method}, sites(3), change=lambda study: invite(study, party))


@pytest.mark.parametrize(
    ("reason", "part", "offered"),
    [
        ("kernel", specification(gamma=0.5), model()),
        ("columns", specification(columns=("b", "a")), model()),
        ("columns", specification(points=[[1.0, 2.0, 3.0]]), model()),
        ("points", specification(points=np.ones((101, 2))), model()),
        ("inputs", specification(), model(inputs=3)),
        ("outputs", specification(), model(outputs=2)),
        ("fails", specification(), model(weight=3e38)),
    ],
)
def test_each_refusal_gives_its_reason_and_the_run_goes_on(reason, part, offered):
    played = play_with(Talker("developer", "setup", Submit(part, (offered,))))
    assert (reason,) in [receipt.refusals for receipt in played.sent("receipt", "setup")]
    assert played.details["refused"] == [
        {"developer": "scripted", "reason": REASONS[reason], "learnwares": 1}
    ]
    assert (played.summary["learnwares"], len(played.details["tree"])) == (6, 3)


def test_one_bad_model_does_not_sink_its_neighbours():
    played = play_with(Talker("developer", "setup", Submit(specification(), (model(outputs=2), model()))))
    assert played.summary["learnwares"] == 7


@pytest.mark.parametrize("method", ["elsi-hash", "elsi-traverse"])
def test_a_model_that_fails_on_others_points_is_never_picked(method):
    fragile = Submit(specification(points=[[0.0, 0.0]]), (model(weight=3e38),))
    played = play_with(Talker("developer", "setup", fragile), method)
    assert played.summary["learnwares"] == 7
    picked = [query["learnwares"][0] for query in played.details["queries"][method]]
    (fragile,) = (each["id"] for each in played.details["learnwares"] if each["developer"] == "scripted")
    assert len(picked) == 3 and fragile not in picked


def test_a_late_submission_is_admitted_and_can_be_withdrawn_once():
    script = Submit(specification(), (model(),)), Withdraw(), Withdraw()
    played = play_with(Talker("developer", "random", *script), "random")
    assert played.sent("receipt", "random")[0].refusals == (None,)
    assert [each.learnwares for each in played.sent("withdrawn", "random")] == [1, 0]


@pytest.mark.parametrize(
    ("method", "script", "reason"),
    [
        ("rkme-task", [Upload(specification(gamma=0.5))], "kernel"),
        ("elsi-hash", [Upload(specification(columns=("x", "y")))], "columns"),
        ("a-distance", [Query()], "method"),
        ("default", [Query(), Weights(Array.pack([1.0]), 0.1, (99,))], "weights"),
        ("elsi-hash", [Query(), Weights(Array.pack([1.0]), 0.1, (99,))], "weights"),
    ],
)
def test_an_unsuitable_query_is_told_why(method, script, reason):
    played = play_with(Talker("user", method, *script), method)
    assert played.outcomes[method]["scripted"][-1].reason == reason
    assert played.summary["queries"][method]["failed"] == 0


def test_an_empty_market_says_so():
    played = play_market({"budget.party.bytes": 300}, sites(3), compare=True)
    assert played.summary["learnwares"] == 0
    assert set(played.summary["loss"].values()) == {None}
    assert {query["failure"] for query in played.details["queries"]["random"]} == {"no match: empty"}
