"""The bytes that cross a link: a signed header, and a payload that only the recipient can open.

A broadcast is one envelope for each recipient, so that every message has one size and one fate, and is
attributable alone.
"""

import hashlib
from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, NamedTuple

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from wareyard.protocol.errors import Violation, require
from wareyard.protocol.limits import MAX_ENVELOPE_BYTES, MAX_PARTS
from wareyard.protocol.messages.base import NAME_PATTERN, Index, NonNegative, Record
from wareyard.protocol.roster import Roster
from wareyard.protocol.wire import batches
from wareyard.protocol.wire.codec import Plain
from wareyard.protocol.wire.keys import Identity, is_signed

Hash = Annotated[bytes, msgspec.Meta(min_length=32, max_length=32)]
Signature = Annotated[bytes, msgspec.Meta(min_length=64, max_length=64)]

# A signature alone, or followed by the proof that a signed batch holds the message.
Attestation = Annotated[bytes, msgspec.Meta(min_length=64, max_length=64 + batches.PROOF_BYTES)]

_SIGNATURE = 64
_SALT, _KEY, _TAG = 16, 32, 16
_BATCH_MARK = b"batch"  # No header's encoding begins so.
_MOST_ADDED_A_PART = 512  # bytes, even if one part bears the whole header
# A part's key is derived from its content, so no key ever meets a second plaintext.
_PART_NONCE = bytes(12)


class Header(Record, frozen=True):
    """`sequence` counts the sender's messages in the lane. `payload` is the plaintext's length."""

    lane: Index
    sender: Index
    recipient: Index
    sequence: Index
    exchange: Index
    kind: Annotated[str, msgspec.Meta(pattern=NAME_PATTERN)]
    time: NonNegative
    payload: Index


class Envelope(Record, frozen=True):
    """`wrapped` holds the commitment's salt and each part's key, encrypted for the recipient."""

    header: Header
    commitment: Hash
    signature: Attestation
    wrapped: bytes
    parts: Annotated[tuple[bytes, ...], msgspec.Meta(max_length=MAX_PARTS)]


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Envelope).decode


class Unsigned(NamedTuple):
    """An envelope but for its signature. `statement` is what that must cover."""

    header: Header
    commitment: bytes
    wrapped: bytes
    parts: tuple[bytes, ...]
    statement: bytes

    def signed(self, signature: bytes) -> Envelope:
        return Envelope(self.header, self.commitment, signature, self.wrapped, self.parts)


def seal(sender: Identity, roster: Roster, header: Header, plains: Sequence[Plain]) -> bytes:
    unsigned = encrypt(sender, roster, header, plains)
    return _encode(unsigned.signed(sender.sign(unsigned.statement)))


def encoded(envelope: Envelope) -> bytes:
    return _encode(envelope)


def encrypt(sender: Identity, roster: Roster, header: Header, plains: Sequence[Plain]) -> Unsigned:
    head = _encode(header)
    salt = sender.derive(b"salt", head)[:_SALT]
    commitment = _commit(salt, plains)
    keys, parts = [salt], []
    for data, digest in plains:
        keys.append(key := sender.derive(b"part", digest))
        parts.append(AESGCM(key).encrypt(_PART_NONCE, data, None))
    # The commitment differs for each header and content, so it serves as the wrapping's nonce.
    pair = AESGCM(sender.pair_key(roster.members[header.recipient].sealing_key))
    wrapped = pair.encrypt(commitment[:12], b"".join(keys), head)
    return Unsigned(header, commitment, wrapped, tuple(parts), roster.run_id + head + commitment)


def sign_batch(sender: Identity, roster: Roster, batch: Sequence[Unsigned]) -> list[Envelope]:
    root, proofs = batches.prove([each.statement for each in batch])
    signature = sender.sign(roster.run_id + _BATCH_MARK + root)
    return [each.signed(signature + proof) for each, proof in zip(batch, proofs, strict=True)]


def is_signed_alone(envelope: Envelope) -> bool:
    return len(envelope.signature) == _SIGNATURE


def link_size(envelope: Envelope, length: int) -> int:
    """The bytes that count for an envelope of this length: those that it would have if signed alone.

    A batch only saves the simulator's time, so no figure and no budget depends on it.
    """
    return length - batches.PROOF_BYTES * (len(envelope.signature) == _SIGNATURE + batches.PROOF_BYTES)


def sealed_size(header: Header, lengths: Sequence[int]) -> int:
    """The length that `seal` would give for plaintexts of these lengths."""
    size = len(_encode(Envelope(header, bytes(32), bytes(_SIGNATURE), b"", (b"",) * len(lengths))))
    for length in (_SALT + _KEY * len(lengths), *lengths):
        size += _grown(length + _TAG)
    return size


def _grown(length: int) -> int:
    """How much longer MessagePack's `bin` is than an empty one."""
    return length + (0 if length < 2**8 else 1 if length < 2**16 else 3)


def parse(data: bytes, roster: Roster) -> Envelope:
    """Read the outside of an envelope, which takes no key."""
    check_size(len(data))
    try:
        envelope = _decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Violation("schema", f"not an envelope: {error}") from None
    require(_encode(envelope) == data, "the envelope is not in its shortest encoding")
    check_address(envelope.header, roster)
    return envelope


def check_size(size: int) -> None:
    if size > MAX_ENVELOPE_BYTES:
        raise Violation("limit", f"{size:,} bytes is past the limit of {MAX_ENVELOPE_BYTES:,}")


def check_fits(header: Header, plains: Sequence[Plain]) -> None:
    """That the envelope would not be too long."""
    if header.payload + _MOST_ADDED_A_PART * len(plains) > MAX_ENVELOPE_BYTES:
        check_size(sealed_size(header, [len(plain.data) for plain in plains]) + batches.PROOF_BYTES)


def check_address(header: Header, roster: Roster) -> None:
    if header.lane >= len(roster.lanes):
        raise Violation("address", "the header names a lane that is not in the run")
    parties = len(roster.members)
    if header.sender >= parties or header.recipient >= parties or header.sender == header.recipient:
        raise Violation("address", "a message goes from one party of the run to another")


def check_signature(roster: Roster, header: Header, commitment: bytes, signature: bytes) -> None:
    sender, statement = roster.members[header.sender], roster.run_id + _encode(header) + commitment
    if len(signature) == _SIGNATURE:
        signed = is_signed(sender.signing_key, signature, statement)
    elif root := batches.root_of(statement, signature[_SIGNATURE:]):
        signed = _batch_is_signed(
            sender.signing_key, signature[:_SIGNATURE], roster.run_id + _BATCH_MARK + root
        )
    else:
        signed = False
    if not signed:
        raise Violation("signature", f"the signature is not that of {sender.name}")


_batch_is_signed = lru_cache(maxsize=1024)(is_signed)


def unseal(recipient: Identity, roster: Roster, envelope: Envelope) -> list[Plain]:
    return decrypt(recipient, roster.members[envelope.header.sender].sealing_key, envelope)


def decrypt(recipient: Identity, senders_key: bytes, envelope: Envelope) -> list[Plain]:
    header, pair = envelope.header, AESGCM(recipient.pair_key(senders_key))
    try:
        opened = pair.decrypt(envelope.commitment[:12], envelope.wrapped, _encode(header))
        require(len(opened) == _SALT + _KEY * len(envelope.parts), "parts and keys do not pair up", "seal")
        plains, start, payload = [], _SALT, 0
        for part in envelope.parts:
            data = AESGCM(opened[start : start + _KEY]).decrypt(_PART_NONCE, part, None)
            plains.append(Plain.of(data))
            start, payload = start + _KEY, payload + len(data)
    except InvalidTag:
        raise Violation("seal", "the payload does not open with the recipient's key") from None
    require(
        _commit(opened[:_SALT], plains) == envelope.commitment, "the payload is not the signed one", "seal"
    )
    require(payload == header.payload, "the payload's length is wrong", "seal")
    return plains


def _commit(salt: bytes, plains: Sequence[Plain]) -> bytes:
    """Salted, so that nobody can confirm a guess at the payload from a redacted trace."""
    return hashlib.sha256(salt + b"".join([plain.digest for plain in plains])).digest()
