"""Writes a trace's root, which ties its lanes together. The recorder has no party's key."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from wareyard.folders import write_whole
from wareyard.protocol.errors import TraceError
from wareyard.protocol.roster import Opening, Roster
from wareyard.protocol.trace import records
from wareyard.protocol.trace.appender import not_repeated
from wareyard.protocol.trace.frames import CutShort, Frame, read_lane, read_preamble, read_root
from wareyard.protocol.trace.lane_log import LaneLog
from wareyard.protocol.trace.payloads import Parts
from wareyard.protocol.trace.records import Closing, LaneEnd, PartSummary, encode, sha256
from wareyard.protocol.wire.keys import Identity


class Recorder:
    """The root is replaced whole whenever a lane ends, and is signed once all have.

    In a trace that an earlier attempt left, the lanes that had ended stay as they are.
    """

    def __init__(self, folder: Path, roster: Roster, identity: Identity) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._roster, self._identity = folder, roster, identity
        self._ends = dict(self._earlier_ends())
        self._write()
        (folder / records.PAYLOADS_FILE).unlink(missing_ok=True)  # An older format's.

    def has_ended(self, lane: int) -> bool:
        return lane in self._ends

    def open_lane(self, lane: int) -> LaneLog:
        folder, start = (
            self._folder / records.lane_folder(lane),
            records.lane_start(self._roster.run_id, lane),
        )
        return LaneLog(
            folder, lane, start, self._identity, self._ends[lane][1] if lane in self._ends else None
        )

    def end_lane(self, log: LaneLog) -> None:
        """Returns once the lane and the root are on disk."""
        self._ends[log.lane] = log.finish()
        self._write()

    def _write(self) -> None:
        version, opening = records.TRACE_FORMAT, self._roster.opening.encoded()
        chain = records.link(records.chain_start(version), opening)
        frames = [records.PREAMBLE.pack(records.MAGIC, version, 0), records.frame(opening, chain)]
        for lane, (head, parts) in sorted(self._ends.items()):
            tail = encode(parts)
            record = encode(LaneEnd(lane, head, sha256(tail)))
            frames.append(records.frame(record, chain := records.link(chain, record), tail))
        if len(self._ends) == len(self._roster.lanes):
            closing = encode(Closing(self._identity.sign(chain)))
            frames.append(records.frame(closing, records.link(chain, closing)))
        write_whole(self._folder / records.RECORDS_FILE, b"".join(frames), durable=True)

    def _earlier_ends(self) -> Iterator[tuple[int, tuple[bytes, list[PartSummary]]]]:
        """A trace of an older format has no lane that can be kept."""
        root = self._folder / records.RECORDS_FILE
        with suppress(CutShort):
            if not root.exists() or read_preamble(root)[0] != records.TRACE_FORMAT:
                return
            for frame in read_root(self._folder):
                record = frame.record
                if isinstance(record, Opening) and sha256(frame.encoded) != self._roster.run_id:
                    raise not_repeated(f"the first record of {root}")
                if isinstance(record, LaneEnd) and self._is_whole(frame, record):
                    yield record.lane, (record.head, frame.read_tail(list[PartSummary]))

    def _is_whole(self, frame: Frame, end: LaneEnd) -> bool:
        try:
            for _ in read_lane(self._folder, self._roster.run_id, end):
                pass
            Parts(self._folder, {end.lane: frame}).check_heads()
        except TraceError:
            return False
        return True
