"""A host's outgoing side: it writes its parts of the trace, and bundles large envelopes by destination."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from wareyard.protocol.crew import Objects, Shared
from wareyard.protocol.errors import Violation
from wareyard.protocol.port import Kept, Outgoing, Output, Refusal, Timer, Unsealed, seal_each
from wareyard.protocol.roster import Roster
from wareyard.protocol.trace.parts import PartWriter
from wareyard.protocol.wire import envelope
from wareyard.runtime.calls import Action, Posting, Refusing, Slice, Stepped, Waking, pack

# Ray itself sends anything smaller within a call, since an object costs as much as copying this many bytes.
_WORTH_AN_OBJECT = 100 * 2**10
_WORTH_A_SLICE = 2**10


class Dispatch:
    """`hosts` gives each party's host. Without `objects`, every envelope goes back within the call."""

    def __init__(self, roster: Roster, hosts: Sequence[int], part: int, objects: Objects | None) -> None:
        self._roster, self._hosts, self._part, self._objects = roster, hosts, part, objects
        self._writers: dict[int, PartWriter] = {}
        self._clear()

    def open_lane(self, lane: int) -> None:
        self._writers[lane] = PartWriter(lane, self._part)

    def close_lane(self, lane: int) -> None:
        del self._writers[lane]

    def add(self, lane: int, party: int, outputs: list[Output], worklog: bytes) -> None:
        """What one event led to."""
        if worklog:
            self._worklogs[len(self._events)] = worklog
        self._events.append((lane, party, outputs))
        self.size += len(worklog)
        for output in outputs:
            if isinstance(output, Unsealed):
                self.size += output.header.payload
            elif isinstance(output, Outgoing):
                self.size += len(output.data)

    def take(self) -> Stepped:
        """All that was added since this was last called."""
        due = [each for *_, outputs in self._events for each in outputs if isinstance(each, Unsealed)]
        sealed = iter(seal_each(due, self._roster))
        for *_, outputs in self._events:
            outputs[:] = [next(sealed) if isinstance(each, Unsealed) else each for each in outputs]
        actions = [self._act(*event) for event in self._events]
        bundles = self._bundle(self._objects) if self._objects else []
        segments = [(lane, segment) for lane, writer in self._writers.items() if (segment := writer.take())]
        stepped = Stepped(pack(actions), bundles, segments, self._changes, self._worklogs)
        self._clear()
        return stepped

    def _clear(self) -> None:
        self.size = 0
        self._events: list[tuple[int, int, list[Output]]] = []  # each with its lane and its party
        self._changes: list[object] = []
        self._worklogs: dict[int, bytes] = {}
        self._large: defaultdict[int, list[tuple[Posting, bytes]]] = defaultdict(list)

    def _act(self, lane: int, party: int, outputs: list[Output]) -> list[Action]:
        actions: list[Action] = []
        for output in outputs:
            if isinstance(output, Outgoing):
                actions.append(self._post(lane, party, output))
            elif isinstance(output, Timer):
                actions.append(Waking(*output))
            elif isinstance(output, Refusal):
                actions.append(Refusing(*output))
            elif isinstance(output, Kept):
                self._changes.append(output.change)
        return actions

    def _post(self, lane: int, party: int, outgoing: Outgoing) -> Action:
        time, data, sealed = outgoing
        try:
            sealed = sealed or envelope.parse(data, self._roster)
        except Violation as violation:
            return Refusing(time, None, violation.reason, str(violation))
        header, size = sealed.header, envelope.link_size(sealed, len(data))
        record, tail = self._writers[lane].write(party, sealed, size)
        posting = Posting(time, header.recipient, header.exchange, header.kind, size, record, tail, data)
        if size >= _WORTH_A_SLICE:
            self._large[self._hosts[header.recipient]].append((posting, data))
        return posting

    def _bundle(self, objects: Objects) -> list[tuple[Shared, int]]:
        bundles: list[tuple[Shared, int]] = []
        for group in self._large.values():
            if sum(len(data) for _, data in group) < _WORTH_AN_OBJECT:
                continue
            end = 0
            for posting, data in group:
                posting.envelope = Slice(len(bundles), end, end := end + len(data))
            # An array is read where it lies in the object store, and bytes would be copied out of it.
            bundles.append((objects.share(np.frombuffer(b"".join(data for _, data in group), np.uint8)), end))
        return bundles
