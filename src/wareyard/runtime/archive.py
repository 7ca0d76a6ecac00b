"""All that the driver writes down of a run while it goes on, and from which it can give any event again.

The saved market is kept here too, and sent its changes, so that nodes need no shared files. It counts the
events that it has taken, so a replay applies none twice.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from wareyard.protocol.crew import Shared
from wareyard.protocol.trace.lane_log import LaneLog
from wareyard.protocol.trace.recorder import Recorder
from wareyard.runtime.calls import Stepped, Turn, pack
from wareyard.runtime.checkpoints import Checkpoints
from wareyard.runtime.events import Arrival, Event
from wareyard.runtime.journal import Journal
from wareyard.runtime.spool import Spool
from wareyard.runtime.store import StateStore


class Archive:
    """The trace's lanes, the journals, the checkpoints and the store. Scratch files go to `folder`."""

    def __init__(
        self,
        recorder: Recorder,
        folder: Path,
        object_bytes: float,
        store: StateStore | None,
        checkpoints: Checkpoints | None,
    ) -> None:
        self._recorder, self._folder, self.store, self.checkpoints = recorder, folder, store, checkpoints
        self.spool = Spool(lambda lane, number: self._logs[lane].envelope(number), object_bytes)
        self._logs: dict[int, LaneLog] = {}
        self._journals: dict[int, Journal] = {}
        self._files = ExitStack()

    def close(self) -> None:
        self._files.close()

    def open_lane(self, lane: int) -> LaneLog:
        self._logs[lane] = self._files.enter_context(closing(self._recorder.open_lane(lane)))
        self._journals[lane] = self._files.enter_context(closing(Journal(self._folder)))
        return self._logs[lane]

    def end_lane(self, lane: int, results: object) -> None:
        """The results come last: where they are found, all else of the lane is on disk."""
        if self.store:
            self.store.commit()
        self._recorder.end_lane(self._logs[lane])
        if self.checkpoints:
            self.checkpoints.keep_results(lane, (results, self.store.position if self.store else 0))
        if lane:  # A host can always be rebuilt from the set-up.
            self._logs.pop(lane).close()
            self._journals.pop(lane).close()

    def note(self, host: int | None, events: Sequence[tuple[int, Event]], stepped: Stepped) -> None:
        """What a host answered to these events, each in its lane. A `host` that cannot die is None."""
        for lane, segment in stepped.segments:
            self._logs[lane].add_segment(segment)
        if self.store and stepped.changes:
            for log in self._logs.values():  # A resumed run must repeat all that the store has taken in.
                log.flush()
            self.store.keep(stepped.changes)
        if self.checkpoints:
            for place, worklog in stepped.worklogs.items():
                self.checkpoints.keep_work(*events[place], worklog)
        if host is not None:
            for lane in {lane for lane, _ in events}:
                self._journals[lane].write(host, [event for its, event in events if its == lane])

    def turns(self, events: Iterable[tuple[int, Event]]) -> tuple[bytes, list[Shared]]:
        """The events as a host takes them, and the bundles that their envelopes lie in."""
        events = list(events)
        arrivals = [(lane, event.what.message) for lane, event in events if isinstance(event.what, Arrival)]
        loan = self.spool.deliver(arrivals)
        envelopes = iter(loan.envelopes)
        turns = [
            Turn(
                lane,
                event,
                next(envelopes) if isinstance(event.what, Arrival) else b"",
                self.checkpoints.work(lane, event) if self.checkpoints else b"",
            )
            for lane, event in events
        ]
        return pack(turns), loan.bundles

    def past(self, host: int, lane: int) -> Iterator[tuple[bytes, list[Shared]]]:
        """The turns that a host has been through in a lane."""
        for events in self._journals[lane].read(host) if lane in self._journals else ():
            yield self.turns((lane, event) for event in events)
