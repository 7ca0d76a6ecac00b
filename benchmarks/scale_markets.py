"""The submissions and users of `market-10k` at any size, made without a run.

Training takes most of a run, so only 10,000 learnwares are trained. A larger market is copies of those, each
with its columns rotated by one more place. The generator treats all columns alike, so a copy is as if of new
families of tasks, on which the same learners had been trained. The users are dealt among the copies.
"""

from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import onnx
from onnx import numpy_helper

from wareyard import Specification
from wareyard.api.run import make_study
from wareyard.market.registry.changes import Key
from wareyard.parties.recipes import SpecificationRecipe
from wareyard.parties.user.home import UserHome
from wareyard.protocol.budget import BudgetMeter, Budgets
from wareyard.protocol.messages.parts import SpecPart
from wareyard.protocol.port import Port, Setting
from wareyard.protocol.roster import Member, Opening, Roster
from wareyard.scenarios.config.loading import make_plan

LEARNWARES_A_PART, MOST_TRAINED, USERS = 3.125, 10_000, 1000


class Submitted(NamedTuple):
    key: Key
    specification: bytes
    models: list[bytes]


def lone_port(lane):
    """For a party whose messages are handed to it, and whose own are left in the outbox."""
    no_key = bytes(32)
    roster = Roster(Opening((Member("market", "market", no_key, no_key),), (lane.name,), no_key))
    setting = Setting(roster, lane.name, lane.protocol.table, stored=False, seed=0)
    return Port(setting, 0, BudgetMeter(Budgets(), roster), None)


def users_of(study, dataset):
    """Each user's home, and the targets of its rows."""
    homes = [home for home in study.homes if home.role == "user"]
    return [(home, rows.y) for home, (_, rows) in zip(homes, dataset.users, strict=True)]


def generated_market(learnwares, seed=0, cache=None):
    """The study, the submissions and the users. What is trained is kept in the folder `cache`, if given."""
    copies, parts = -(-learnwares // MOST_TRAINED), round(min(learnwares, MOST_TRAINED) / LEARNWARES_A_PART)
    settings = {"data.generated.parts": parts, "data.users.count": min(parts, USERS)}
    plan = make_plan("market-10k", seed=seed, settings=settings)
    dataset = plan.load_data()
    study = make_study(plan, dataset, False)
    if copies > len(study.terms.columns) or (copies > 1 and learnwares % MOST_TRAINED):
        raise SystemExit(f"Beyond {MOST_TRAINED:,}, a size must be a multiple of that, of 200,000 at most.")
    kept = Path(cache, f"{parts}-{seed}.msgpack") if cache else None
    if kept and kept.exists():
        trained = msgspec.msgpack.decode(kept.read_bytes(), type=list[Submitted])
    else:
        trained = list(submissions(study))
        if kept:
            kept.parent.mkdir(parents=True, exist_ok=True)
            kept.write_bytes(msgspec.msgpack.encode(trained))
    rotated = [rotated_submission(each, turn, study.terms) for turn in range(1, copies) for each in trained]
    users = users_of(study, dataset)
    dealt = [(rotated_user(home, place % copies), y) for place, (home, y) in enumerate(users)]
    return study, trained + rotated, dealt


def submissions(study):
    setup = study.lanes[0]
    port = lone_port(setup)
    for home in study.homes:
        if home.role == "developer":
            setup.protocol.party(home).begin(port)
            sent = port.outbox.pop().received.message
            models = [each.model.onnx for each in sent.models]
            yield Submitted(Key(home.name, 0), sent.specification.data, models)


def rotated_submission(submitted, turn, terms):
    part = SpecPart(submitted.specification)
    whole = part.specification
    turned = Specification(np.roll(whole.points, turn, axis=1), whole.weights, whole.gamma)
    part = SpecPart.pack(turned, columns=terms.columns, labels=part.labels, noise=part.noise)
    models = [rotated_model(each, turn, len(terms.columns)) for each in submitted.models]
    return Submitted(Key(f"{submitted.key.developer}+{turn}", 0), part.data, models)


def rotated_model(data, turn, columns):
    """Its first operator is a product with its first constant, or an ensemble of trees."""
    model = onnx.ModelProto.FromString(data)
    if (first := model.graph.node[0]).op_type == "Gemm":
        weights = model.graph.initializer[0]
        weights.raw_data = np.roll(numpy_helper.to_array(weights), turn, axis=0).tobytes()
    else:
        (split,) = (each for each in first.attribute if each.name == "nodes_featureids")
        split.ints[:] = ((np.array(split.ints) + turn) % columns).tolist()
    return model.SerializeToString()


def rotated_user(home, turn):
    old = home.description
    rows = SpecificationRecipe(np.roll(home.X, turn, axis=1), old.settings, old.gamma, old.seed)
    return UserHome(home.name, home.terms, rows, home.defences, home.settings)
