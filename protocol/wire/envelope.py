"""The bytes that cross a link: a signed header, and a payload that only the recipient can open."""

import hashlib
from collections.abc import Sequence
from typing import Annotated

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from wareyard.protocol.errors import Violation, require
from wareyard.protocol.limits import MAX_ENVELOPE_BYTES, MAX_PARTS
from wareyard.protocol.messages.base import NAME_PATTERN, Index, NonNegative, Record
from wareyard.protocol.roster import Roster
from wareyard.protocol.wire.codec import Plain
from wareyard.protocol.wire.keys import Identity, is_signed

Hash = Annotated[bytes, msgspec.Meta(min_length=32, max_length=32)]
Signature = Annotated[bytes, msgspec.Meta(min_length=64, max_length=64)]

_SALT, _KEY, _TAG = 16, 32, 16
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
    signature: Signature
    wrapped: bytes
    parts: Annotated[tuple[bytes, ...], msgspec.Meta(max_length=MAX_PARTS)]


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Envelope).decode


def seal(sender: Identity, roster: Roster, header: Header, plains: Sequence[Plain]) -> bytes:
    return encoded(sealed(sender, roster, header, plains))


def encoded(envelope: Envelope) -> bytes:
    return _encode(envelope)


def sealed(sender: Identity, roster: Roster, header: Header, plains: Sequence[Plain]) -> Envelope:
    head = _encode(header)
    salt = sender.derive(b"salt", head)[:_SALT]
    commitment = _commit(salt, plains)
    keys, parts = [], []
    for data, digest in plains:
        keys.append(key := sender.derive(b"part", digest))
        parts.append(AESGCM(key).encrypt(_PART_NONCE, data, None))
    # The commitment differs for each header and content, so it serves as the wrapping's nonce.
    pair = AESGCM(sender.pair_key(roster.members[header.recipient].sealing_key))
    wrapped = pair.encrypt(commitment[:12], salt + b"".join(keys), head)
    signature = sender.sign(roster.run_id + head + commitment)
    return Envelope(header, commitment, signature, wrapped, tuple(parts))


def sealed_size(header: Header, lengths: Sequence[int]) -> int:
    """The length that `seal` would give for plaintexts of these lengths."""
    empty = Envelope(header, bytes(32), bytes(64), b"", (b"",) * len(lengths))
    fields = [_SALT + _KEY * len(lengths), *lengths]
    return len(_encode(empty)) + sum(_grown(length + _TAG) for length in fields)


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
        check_size(sealed_size(header, [len(plain.data) for plain in plains]))


def check_address(header: Header, roster: Roster) -> None:
    if header.lane >= len(roster.lanes):
        raise Violation("address", "the header names a lane that is not in the run")
    parties = len(roster.members)
    if header.sender >= parties or header.recipient >= parties or header.sender == header.recipient:
        raise Violation("address", "a message goes from one party of the run to another")


def check_signature(roster: Roster, header: Header, commitment: bytes, signature: bytes) -> None:
    sender = roster.members[header.sender]
    if not is_signed(sender.signing_key, signature, roster.run_id + _encode(header) + commitment):
        raise Violation("signature", f"the signature is not that of {sender.name}")


def unseal(recipient: Identity, roster: Roster, envelope: Envelope) -> list[Plain]:
    header = envelope.header
    pair = AESGCM(recipient.pair_key(roster.members[header.sender].sealing_key))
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
