"""What a definition may hold, and that a trace can rebuild it from data."""

import re
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wareyard import InputError
from wareyard.extend import (
    Array,
    Index,
    Message,
    ModelPart,
    Party,
    Protocol,
    Record,
    Rule,
    SpecPart,
    Triple,
    at_most,
    between,
    derived_from,
)
from wareyard.folders import RunFolder
from wareyard.protocol.definition import Lane
from wareyard.protocol.errors import Violation
from wareyard.protocol.messages.schema import describe, rebuild
from wareyard.protocol.party import Home
from wareyard.protocol.rules import Definition
from wareyard.protocol.trace.reader import Trace
from wareyard.protocol.trace.tables import BUILT_IN, table_of
from wareyard.protocol.trace.verify import verify
from wareyard.protocol.wire import codec
from wareyard.runtime.network import NetworkSettings
from wareyard.runtime.simulation import simulate

ROLES = {"user": Party, "market": Party}


def message_with(annotation):
    return msgspec.defstruct("Note", [("body", annotation)], bases=(Message,))


def define(*rules, **members):
    return type("Mine", (Protocol,), {"roles": ROLES, "rules": rules, **members})


class Inner(Record):
    text: str


class Chain(Record):
    rest: "Chain | None"


class Pair(Record):
    one: Triple
    other: Triple


class Wider(Triple):
    more: bool = False


REFUSED = [
    (bytes, "Note.body is free bytes"),
    (bytearray, "Note.body is free bytes"),
    (msgspec.Raw, "Note.body is free bytes"),
    (Annotated[bytes, at_most(8)], "Note.body is free bytes"),
    (str, "Note.body is free text"),
    (str | None, "Note.body is free text"),
    (Annotated[str, msgspec.Meta(max_length=4)], "Note.body is free text"),
    (Annotated[tuple[str, ...], at_most(2)], "Note.body is free text"),
    (Inner, "Note.body.text is free text"),
    (Array, "Note.body is an unbounded array"),
    (Annotated[tuple[Array, ...], at_most(2)], "Note.body is an unbounded array"),
    (Annotated[Array, at_most(10**12)], "Note.body needs a whole bound"),
    (tuple[Index, ...], "Note.body is an unbounded tuple"),
    (int, "Note.body is an unbounded number"),
    (Annotated[float, msgspec.Meta(ge=0)], "Note.body is an unbounded number"),
    (np.ndarray, "Note.body has a type that cannot be sent"),
    (list[float], "Note.body has a type that cannot be sent"),
    (dict[str, float], "Note.body has a type that cannot be sent"),
    (Any, "Note.body has a type that cannot be sent"),
    (Index | str, "Note.body has a type that cannot be sent"),
    (Chain, "Note.body.rest may neither contain itself"),
    (Wider, "nor extend Triple"),
    (Pair, "Note.body holds two triples"),
    (Triple | None, "Note.body holds any number of triples"),
    (Annotated[tuple[Triple, ...], at_most(3)], "Note.body holds any number of triples"),
]


@pytest.mark.parametrize(("annotation", "words"), REFUSED)
def test_a_field_outside_the_closed_set_is_refused_by_name(annotation, words):
    with pytest.raises(InputError, match=re.escape(words)):
        define(Rule(message_with(annotation), "user", "market"))


class Ping(Message):
    pass


FAULTS = [
    (lambda: define(Rule(Ping, "usr", "market")), "Did you mean 'user'"),
    (lambda: define(Rule(Ping, "user", "market", before="asked")), "Ping can never be sent"),
    (lambda: define(Rule(Ping, "user", "market"), Rule(Ping, "user", "market")), "Two rules"),
    (lambda: define(Rule(Ping, "user", "market", after="<b>")), "'<b>' cannot be a name"),
    (lambda: define(Rule(dict, "user", "market")), "extends Message"),
    (lambda: define(Ping), "must list Rule objects"),
    (lambda: define(*(Rule(message_with(bool), *way) for way in (ROLES, reversed(ROLES)))), "Two classes"),
    (lambda: define(Rule(message_with(Annotated[bool, derived_from("market")]), *ROLES)), "holds no rows"),
    (lambda: define(roles={"user": dict}), "extends Party"),
    (lambda: define(counts={"user": 2}), "`counts` is for roles"),
    (lambda: define(counts={"market": 10**9}), "from 1 to 1,000"),
]


@pytest.mark.parametrize(("make", "words"), FAULTS)
def test_a_faulty_table_is_refused_when_it_is_defined(make, words):
    with pytest.raises(InputError, match=re.escape(words)):
        make()


class Step(Record):
    values: Annotated[Array, at_most(3)] | None
    mood: Literal["good", "bad"]


class RichNote2(Message):
    steps: Annotated[tuple[Step, ...], at_most(2)]
    share: Annotated[float, between(0, 1)]
    count: Annotated[int, between(-1, 1e3)]
    example: Triple
    model: Annotated[ModelPart | None, derived_from("user")] = None
    specification: SpecPart | None = None


@given(
    sizes=st.lists(st.none() | st.integers(0, 4), max_size=3),
    share=st.sampled_from([0.0, 1.0, 1.5, np.nan]),
    count=st.sampled_from([-2, -1, 1000, 1001]),
    mood=st.sampled_from(["good", "bad", "odd"]),
    wrong=st.integers(0, 3),
)
def test_a_class_and_its_rebuilt_twin_accept_just_what_the_bounds_allow(sizes, share, count, mood, wrong):
    steps = tuple(Step(None if size is None else Array.pack(np.ones(size)), mood) for size in sizes)
    plains = codec.encode(RichNote2(steps, share, count, Triple(Array.pack([1.0]), 0, wrong)))
    valid = len(sizes) <= 2 and 4 not in sizes and share <= 1 and -1 <= count <= 1000 and wrong > 0
    for message in (RichNote2, rebuild(describe(RichNote2))):
        rule = Rule(message, *ROLES)
        assert (message.kind, rule.carries_row) == ("rich-note2", True)
        if valid and (mood != "odd" or not sizes):
            assert codec.encode(codec.decode(rule, plains)) == plains
        else:
            with pytest.raises(Violation):
                codec.decode(rule, plains)


def test_a_valid_message_of_every_type_of_field_survives_its_rebuilt_class():
    model = ModelPart.dense([(np.ones((1, 1)), np.zeros(1))], softmax=False)
    sent = RichNote2((Step(Array.pack([1, 2, 3]), "bad"),), 0.5, 1000, Triple(Array.pack([1.0]), 0, 1), model)
    got = codec.decode(Rule(rebuild(describe(RichNote2)), *ROLES), codec.encode(sent))
    assert (got.steps[0].values.values.tolist(), got.count, got.model) == ([1, 2, 3], 1000, model)


@pytest.mark.parametrize("table", [BUILT_IN, define(Rule(RichNote2, *ROLES, after="done"))().table])
def test_a_table_is_the_same_after_it_was_stored(table):
    definition = table.definition(True)
    stored = msgspec.msgpack.decode(msgspec.msgpack.encode(definition), type=Definition)
    assert table_of(stored).definition(True) == definition


class Pong(Message):
    pass


class Impatient(Party):
    """It goes on to its second message when it hears that its first was lost."""

    def begin(self, port):
        port.send(*({"user", "market"} - {self.name}), Ping())

    def lost(self, port, notice):
        if notice.sender == self.name == "user":
            port.set_timer(10)

    def wake(self, port, token):
        port.send("market", Pong())


def test_a_trace_verifies_when_lost_messages_moved_both_ends(tmp_path):
    rules = [Rule(Ping, *way, after="pinged") for way in (ROLES, reversed(ROLES))]
    protocol = define(*rules, Rule(Pong, *ROLES, before="pinged"), roles=dict.fromkeys(ROLES, Impatient))
    cut = {"partitions": [{"parties": ["user"], "end": 5}], "retries": 0}
    homes, network = [Home(role, role, None) for role in ROLES], msgspec.convert(cut, NetworkSettings)
    simulate(homes, [Lane("setup", protocol())], RunFolder(tmp_path), network=network)
    trace = Trace(tmp_path)
    assert [(entry.kind, entry.accepted) for entry in trace.messages()] == [
        ("ping", False),
        ("ping", False),
        ("pong", True),
    ]
    assert verify(trace).messages == 3
