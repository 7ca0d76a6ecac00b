"""A party that goes round its own endpoint's checks, so that only the recipient's are left."""

import hashlib
import pickle

import msgspec
import numpy as np
from onnx import TensorProto, helper

from support.scripted import Scripted, triple
from wareyard.methods.rkme.specification import Specification
from wareyard.protocol.messages.arrays import Array, PackedArray
from wareyard.protocol.messages.elsi import Query, Submit, Weights, Withdraw
from wareyard.protocol.messages.parts import ModelPart, SpecPart
from wareyard.protocol.port import Outgoing
from wareyard.protocol.roster import SETUP
from wareyard.protocol.wire import codec, envelope
from wareyard.protocol.wire.codec import Plain

SPECIFICATION = SpecPart.pack(Specification([[0.0, 1.0]], [1.0], 0.1))


def forbidden_model():
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, 2]) for name in "xy")
    graph = helper.make_graph([helper.make_node("RandomUniformLike", ["x"], ["y"])], "model", [x], [y])
    return helper.make_model(
        graph, ir_version=10, opset_imports=[helper.make_opsetid("", 17)]
    ).SerializeToString()


class Hostile(Scripted):
    """Makes one named attempt on the market. `before` is what it sends first, by the rules."""

    def __init__(self, attempt, role, lane, before=()):
        super().__init__(f"hostile:{attempt}", before, role, lane)
        self.attempt = attempt

    def begin(self, port):
        super().begin(port)
        if port.lane == self.lane:
            getattr(self, self.attempt)(port)

    def smuggle(self, port, kind, plains, claimed=None):
        roster = port.roster
        sender, size = roster.id(claimed or self.name), sum(len(plain.data) for plain in plains)
        lane = roster.lanes.index(port.lane)
        header = envelope.Header(lane, sender, roster.id(roster.market), 1000, 0, kind, port.now, size)
        port.outbox.append(Outgoing(port.now, envelope.seal(port.identity, roster, header, plains)))

    def submit(self, port, specification=SPECIFICATION, model=b""):
        self.smuggle(port, "submit", codec.encode(Submit(specification, (ModelPart(b"\0" + model),))))

    def points(self, port, packed):
        fields = msgspec.msgpack.decode(SPECIFICATION.data)
        self.submit(port, SpecPart(msgspec.msgpack.encode([packed, *fields[1:]])))

    def wrong_role(self, port):
        self.smuggle(port, "withdraw", codec.encode(Withdraw()))

    def early_query(self, port):
        self.smuggle(port, "query", codec.encode(Query()))

    def row(self, port):
        self.smuggle(port, "triple", codec.encode(triple()))

    def wrong_state(self, port):
        self.smuggle(port, "weights", codec.encode(Weights(Array.pack([1.0]), 0.0)))

    def unknown_kind(self, port):
        self.smuggle(port, "rows", codec.encode(Query()))

    def unknown_field(self, port):
        fields = msgspec.msgpack.decode(codec.encode(Query())[0].data)
        self.smuggle(port, "query", [Plain.of(msgspec.msgpack.encode([*fields, [[1.0, 2.0]]]))])

    def unnamed_part(self, port):
        self.smuggle(port, "query", [*codec.encode(Query()), Plain.of(b"1.0,2.0")])

    def oversized_array(self, port):
        self.points(port, Array.pack(np.zeros((1000, 9000)), compress=True).packed)

    def compression_bomb(self, port):
        self.points(
            port, PackedArray("f4", (1, 2), True, Array.pack(np.zeros(10**6), compress=True).packed.data)
        )

    def non_finite_array(self, port):
        self.points(port, Array.pack([[0.0, np.nan]]).packed)

    def forged_sender(self, port):
        victim = next(name for name in port.roster.names("user") if not name.startswith("hostile"))
        self.smuggle(port, "query", codec.encode(Query()), claimed=victim)

    def swapped_payload(self, port):
        plain = codec.encode(Query())[0]
        self.smuggle(port, "query", [Plain(plain.data, hashlib.sha256(b"something else").digest())])

    def replay(self, port):
        port.outbox.append(port.outbox[0])

    def pickled_model(self, port):
        self.submit(port, model=pickle.dumps(np.ones(3)))

    def pickled_message(self, port):
        self.smuggle(port, "query", [Plain.of(pickle.dumps(Query()))])

    def pickled_envelope(self, port):
        port.outbox.append(Outgoing(port.now, pickle.dumps(Query())))

    def forbidden_operator(self, port):
        self.submit(port, model=forbidden_model())


# attempt: (role, the reason that must be recorded, a word of its detail)
ATTEMPTS = {
    "wrong_role": ("user", "role", "may not send 'withdraw'"),
    "early_query": ("user", "schema", "no rule lists a message of kind 'query'"),
    "row": ("user", "schema", "no rule lists a message of kind 'triple'"),
    "wrong_state": ("user", "state", "idle"),
    "unknown_kind": ("user", "schema", "no rule lists a message of kind"),
    "unknown_field": ("user", "schema", "at most length"),
    "unnamed_part": ("user", "schema", "does not name"),
    "oversized_array": ("developer", "limit", "past the limit"),
    "compression_bomb": ("developer", "limit", "expands past"),
    "non_finite_array": ("developer", "schema", "not finite"),
    "forged_sender": ("user", "signature", "signature"),
    "swapped_payload": ("user", "seal", "not the signed one"),
    "replay": ("user", "replay", "sent before"),
    "pickled_model": ("developer", "model", "pickle"),
    "pickled_message": ("user", "schema", "not a valid"),
    "pickled_envelope": ("user", "schema", "not an envelope"),
    "forbidden_operator": ("developer", "model", "RandomUniformLike"),
}


def hostile_parties():
    """Developers make their attempts in the set-up, and users in the default search."""
    opening = {"replay": [("market", Query())]}
    lanes = {"developer": SETUP, "user": "default", "early_query": SETUP}
    return [
        Hostile(name, role, lanes.get(name, lanes[role]), opening.get(name, ()))
        for name, (role, _, _) in ATTEMPTS.items()
    ]
