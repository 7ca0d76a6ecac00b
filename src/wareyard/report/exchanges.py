"""Packs every message's header into the page, so that it can draw any exchange without the trace."""

import msgspec

from wareyard.protocol.roster import HOLDERS
from wareyard.protocol.trace.reader import Entry
from wareyard.report.toolkit.blocks import Block, Exchanges, Section
from wareyard.report.toolkit.packing import pack
from wareyard.report.toolkit.text import printable

MAX_MESSAGES = 1_000_000


class Collector:
    """An exchange is one party's conversation with the servers, or all that peers send under one number."""

    def __init__(self) -> None:
        self._names: dict[str, int] = {}
        self._kinds: dict[str, int] = {}
        self._fates = {"": 0}
        self._lanes: dict[str, dict[tuple[int | None, int], list[int]]] = {}
        self._last: dict[tuple[str, int | None, int], int] = {}
        self._kept = self._left_out = 0

    def add(self, entry: Entry) -> None:
        sender, recipient = _code(self._names, entry.sender), _code(self._names, entry.recipient)
        client = (
            sender
            if entry.recipient_role not in HOLDERS
            else None
            if entry.sender_role in HOLDERS
            else recipient
        )
        lane, key = self._lanes.setdefault(entry.lane, {}), (client, entry.exchange)
        if self._kept >= MAX_MESSAGES and key not in lane:  # An exchange is shown whole or not at all.
            self._left_out += 1
            return
        self._kept += 1
        kind, fate = _code(self._kinds, entry.kind), _code(self._fates, _failure(entry))
        fields = sender, recipient, kind, round(entry.time * 1e6), entry.size, entry.fate.transmissions, fate
        # The step from the number of the exchange's last message packs far smaller than the number does.
        step = entry.number - self._last.get((entry.lane, *key), 0)
        self._last[entry.lane, *key] = entry.number
        lane.setdefault(key, []).extend((*fields, step))

    def section(self) -> Section:
        if not self._kept:
            return Section("Exchanges", [])
        data = {
            "names": [printable(name) for name in self._names],
            "kinds": list(self._kinds),
            "fates": list(self._fates),
            "lanes": [
                (name, [(*key, flat) for key, flat in lane.items()])
                for name, lane in self._lanes.items()
                if lane
            ],
        }
        blocks: list[Block] = [
            "Each arrow is one message, with its size on the link. On the left are its number in “wareyard "
            "trace”, and the virtual time at which it was sent.",
            Exchanges(pack(msgspec.json.encode(data))),
        ]
        if self._left_out:
            blocks.append(f"The last {self._left_out:,} messages are not in this page: use wareyard trace.")
        return Section("Exchanges", blocks)


def _code(codes: dict[str, int], name: str) -> int:
    return codes.setdefault(name, len(codes))


def _failure(entry: Entry) -> str:
    if entry.fate.refused:
        return f"refused: {entry.fate.refused}"
    if entry.accepted:
        return ""
    return f"not delivered: {entry.fate.abandoned}" if entry.fate.abandoned else "not delivered"
