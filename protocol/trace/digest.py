"""One hash of who said what, and when. It covers no key or ciphertext, so a rerun reproduces it."""

import hashlib
from collections.abc import Iterator
from functools import cache

import msgspec

from wareyard.protocol.errors import Violation
from wareyard.protocol.trace import records
from wareyard.protocol.trace.reader import Entry, Trace
from wareyard.protocol.wire import codec, envelope
from wareyard.protocol.wire.envelope import Envelope
from wareyard.protocol.wire.keys import Identity

_BYTES_A_BUNDLE = 4 * 2**20

# Each envelope comes with its recipient's secret and its sender's public key.
_decode_bundle = msgspec.msgpack.Decoder(list[tuple[bytes, bytes, Envelope]]).decode


class Digest:
    """It takes each of the trace's messages, in order."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        cast = [(member.name, member.role) for member in trace.roster.members]
        self._hash = hashlib.sha256(records.encode((cast, trace.roster.lanes)))

    def open(self, entry: Entry) -> list[codec.Plain]:
        """Add a message, and return its plaintexts."""
        try:
            plains = self._trace.plaintexts(entry)
        except Violation:
            if entry.accepted:
                raise
            plains = []
        self.add(entry, [plain.digest for plain in plains])
        return plains

    def add(self, entry: Entry, plaintext_hashes: list[bytes]) -> None:
        fate = entry.fate
        ending = (fate.transmissions, fate.arrived, fate.refused, fate.abandoned)
        self._hash.update(records.encode((entry.sent.header, plaintext_hashes, ending)))

    def bundles(self) -> Iterator[bytes]:
        """All messages, in batches for `open_bundle`."""
        trace, bundle, size = self._trace, [], 0
        for entry in trace.messages():
            header = entry.sent.header
            sender = trace.roster.members[header.sender]
            bundle.append((trace.secret(header.recipient), sender.sealing_key, trace.envelope(entry)))
            if (size := size + entry.size) >= _BYTES_A_BUNDLE:
                yield records.encode(bundle)
                bundle, size = [], 0
        yield records.encode(bundle)

    def hex(self) -> str:
        return self._hash.hexdigest()


def open_bundle(bundle: bytes) -> list[list[bytes] | None]:
    """The hashes of each message's plaintexts, or None for one that does not open."""
    identity = cache(Identity)

    def hashes(secret: bytes, senders_key: bytes, sealed: Envelope) -> list[bytes] | None:
        try:
            return [plain.digest for plain in envelope.decrypt(identity(secret), senders_key, sealed)]
        except Violation:
            return None

    return [hashes(*each) for each in _decode_bundle(bundle)]
