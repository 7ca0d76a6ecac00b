"""The submissions and users of `market-10k` at any size, made without a run.

Training takes most of a run, so only 10,000 learnwares are trained. A larger market is copies of those, each
with its columns rotated by one more place. The generator treats all columns alike, so a copy is as if of new
families of tasks, on which the same learners had been trained. The users are dealt among the copies.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import onnx
from onnx import numpy_helper

from benchmarks.suites.speed.scale import settings_of
from wareyard import Specification
from wareyard.api.run import make_study
from wareyard.base import Floats
from wareyard.errors import InputError
from wareyard.market.registry.changes import Key
from wareyard.parties.recipes import SpecificationRecipe
from wareyard.parties.user.home import UserHome
from wareyard.protocol.budget import BudgetMeter, Budgets
from wareyard.protocol.definition import Lane
from wareyard.protocol.messages.parts import SpecPart
from wareyard.protocol.messages.terms import Terms
from wareyard.protocol.port import Port, Setting
from wareyard.protocol.roster import Member, Opening, Roster
from wareyard.scenarios.config.loading import make_plan
from wareyard.scenarios.study import Study

MOST_TRAINED = 10_000


class Submitted(NamedTuple):
    key: Key
    specification: bytes
    models: list[bytes]


def lone_port(lane: Lane) -> Port:
    """For a party whose messages are handed to it, and whose own are left in the outbox."""
    no_key = bytes(32)
    roster = Roster(Opening((Member("market", "market", no_key, no_key),), (lane.name,), no_key))
    setting = Setting(roster, lane.name, lane.protocol.table, stored=False, seed=0)
    return Port(setting, 0, BudgetMeter(Budgets(), roster), None)


def generated_market(
    learnwares: int, folder: Path
) -> tuple[Study, list[Submitted], list[tuple[UserHome, Floats]]]:
    """The study, the submissions, and each user with its targets. What is trained is kept in the folder."""
    copies, size = -(-learnwares // MOST_TRAINED), min(learnwares, MOST_TRAINED)
    plan = make_plan("market-10k", seed=0, settings=settings_of(size))
    dataset = plan.load_data()
    study = make_study(plan, dataset, False)
    if copies > len(study.terms.columns) or (copies > 1 and learnwares % MOST_TRAINED):
        raise InputError(f"Beyond {MOST_TRAINED:,}, a size must be a multiple of that, of 200,000 at most.")
    if not (kept := folder / f"{size}.msgpack").exists():
        kept.write_bytes(msgspec.msgpack.encode(list(submissions(study))))
    trained = msgspec.msgpack.decode(kept.read_bytes(), type=list[Submitted])
    rotated = [rotated_submission(each, turn, study.terms) for turn in range(1, copies) for each in trained]
    users = zip((home for home in study.homes if home.role == "user"), dataset.users, strict=True)
    dealt = [(rotated_user(home, place % copies), rows.y) for place, (home, (_, rows)) in enumerate(users)]
    return study, trained + rotated, dealt


def submissions(study: Study) -> Iterator[Submitted]:
    setup = study.lanes[0]
    port = lone_port(setup)
    for home in study.homes:
        if home.role == "developer":
            setup.protocol.party(home).begin(port)
            sent = port.outbox.pop().received.message
            models = [each.model.onnx for each in sent.models]
            yield Submitted(Key(home.name, 0), sent.specification.data, models)


def rotated_submission(submitted: Submitted, turn: int, terms: Terms) -> Submitted:
    part = SpecPart(submitted.specification)
    whole = part.specification
    turned = Specification(np.roll(whole.points, turn, axis=1), whole.weights, whole.gamma)
    part = SpecPart.pack(turned, columns=terms.columns, labels=part.labels, noise=part.noise)
    models = [rotated_model(each, turn, len(terms.columns)) for each in submitted.models]
    return Submitted(Key(f"{submitted.key.developer}+{turn}", 0), part.data, models)


def rotated_model(data: bytes, turn: int, columns: int) -> bytes:
    """Its first operator is a product with its first constant, or an ensemble of trees."""
    model = onnx.ModelProto.FromString(data)
    if (first := model.graph.node[0]).op_type == "Gemm":
        weights = model.graph.initializer[0]
        weights.raw_data = np.roll(numpy_helper.to_array(weights), turn, axis=0).tobytes()
    else:
        (split,) = (each for each in first.attribute if each.name == "nodes_featureids")
        split.ints[:] = ((np.array(split.ints) + turn) % columns).tolist()
    return model.SerializeToString()


def rotated_user(home: UserHome, turn: int) -> UserHome:
    old = home.description
    rows = SpecificationRecipe(np.roll(home.X, turn, axis=1), old.settings, old.gamma, old.seed)
    return UserHome(home.name, home.terms, rows, home.defences, home.settings)
