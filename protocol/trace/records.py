"""The trace's format: a signed root, and for each lane a chain of records and its hosts' parts.

The root, `records`, is the magic bytes, the format's version, a byte that is 1 if the trace is redacted, then
frames: the opening, the end of each lane, and the closing. `lane-N/records` is frames alone.
A frame is two lengths, the record, the chain's hash so far, and a tail. The tail is what redaction removes:
the chain covers it only through the record's `seal`. The parts hold the ciphertexts: see `parts.py`.

Formats 1 and 2 have no folders. All their records are in the root, and all ciphertexts in `payloads`.

A lane's records name ciphertexts by hash, so they are the same on any hosts, and a resumed run can be
compared with them.
"""

import hashlib
import struct
from collections.abc import Sequence
from typing import Annotated, TypeAlias

import msgspec

from wareyard.protocol.errors import Reason
from wareyard.protocol.messages.base import Index, NonNegative, Record
from wareyard.protocol.port import Cause
from wareyard.protocol.roster import Opening
from wareyard.protocol.wire.envelope import Attestation, Envelope, Hash, Header, Signature

TRACE_FORMAT = 3
LAST_SINGLE_CHAIN = 2  # Format 1 differs from it only in that its opening has no definitions.
MAGIC = b"WAREYARD"
PREAMBLE = struct.Struct("<8sHB")
LENGTHS = struct.Struct("<II")
RECORDS_FILE, PAYLOADS_FILE = "records", "payloads"


class Sent(Record, frozen=True, tag=1):
    """An envelope that `origin` handed to the network. These records number a chain's messages, from 0."""

    lane: Index
    origin: Index
    header: Header
    commitment: Hash
    signature: Attestation
    size: Index
    seal: Hash

    def envelope(self, wrapped: bytes, parts: Sequence[bytes]) -> Envelope:
        return Envelope(self.header, self.commitment, self.signature, wrapped, tuple(parts))


class Transmitted(Record, frozen=True, tag=2):
    """One attempt to carry a message. Traffic is the sum of these."""

    message: Index
    left: NonNegative
    arrived: NonNegative | None


class Abandoned(Record, frozen=True, tag=3):
    message: Index
    time: NonNegative
    cause: Cause


class Refused(Record, frozen=True, tag=4):
    """`party` refused a message, or, if `message` is None, one of its own was not let out."""

    lane: Index
    party: Index
    time: NonNegative
    message: Index | None
    reason: Reason
    seal: Hash


class Closing(Record, frozen=True, tag=5):
    """The recorder's signature over the chain. Without it, a trace is incomplete."""

    signature: Signature


class LaneEnd(Record, frozen=True, tag=6):
    """A lane is finished. `head` is the last hash of its chain, and the tail lists its parts."""

    lane: Index
    head: Hash
    seal: Hash


AnyRecord: TypeAlias = Opening | Sent | Transmitted | Abandoned | Refused | LaneEnd | Closing


class SentTail(Record, frozen=True):
    """The wrapped keys, and the hash of each ciphertext."""

    wrapped: bytes
    parts: tuple[Hash, ...]


class PartSummary(Record, frozen=True):
    """`digest` is the hash of the heads of all its entries."""

    number: Index
    size: Annotated[int, msgspec.Meta(ge=0)]
    digest: Hash


class PlacedTail(Record, frozen=True):
    """In formats 1 and 2: the wrapped keys, each ciphertext's offset and length, and one hash of them."""

    wrapped: bytes
    parts: tuple[tuple[int, Index], ...]
    digest: Hash


class RefusedTail(Record, frozen=True):
    """The detail can quote a payload, so it is salted, and redacted with the payloads."""

    salt: bytes
    detail: str


def chain_start(version: int) -> bytes:
    return sha256(MAGIC + version.to_bytes(2, "little"))


def lane_start(run_id: bytes, lane: int) -> bytes:
    return sha256(run_id + lane.to_bytes(4, "little"))


def lane_folder(lane: int) -> str:
    return f"lane-{lane}"


def link(chain: bytes, record: bytes) -> bytes:
    return sha256(chain + record)


def sha256(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def frame(record: bytes, chain: bytes, tail: bytes = b"") -> bytes:
    return b"".join((LENGTHS.pack(len(record), len(tail)), record, chain, tail))


encode = msgspec.msgpack.Encoder().encode
