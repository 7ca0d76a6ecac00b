import hashlib
import re
import shutil
from pathlib import Path

import msgspec
import pytest

from support.scripted import Scripted, play, triple
from support.small import wareyard
from wareyard.folders import RunFolder
from wareyard.protocol.errors import TraceError
from wareyard.protocol.messages.elsi import Query
from wareyard.protocol.trace import records
from wareyard.protocol.trace.reader import Trace
from wareyard.protocol.trace.redaction import redact
from wareyard.protocol.trace.verify import verify
from wareyard.protocol.wire import codec
from wareyard.protocol.wire.keys import Identity, Secrets


@pytest.fixture
def run(tmp_path):
    script = [("b", triple(1)), ("b", Query()), ("b", triple(2))]
    play(tmp_path / "run", [Scripted("a", script), Scripted("b", [("a", triple(3))])])
    return tmp_path / "run"


LANE = "lane-0/records"
FILES = ["records", LANE, "lane-0/part-0"]


def frames_of(run, file):
    return [frame for frame in Trace(run).frames() if frame.file == file]


def rewrite(run, file, frames):
    body = b"".join(records.frame(frame.encoded, frame.chain, frame.tail) for frame in frames)
    preamble = records.PREAMBLE.pack(records.MAGIC, records.TRACE_FORMAT, 0) * (file == "records")
    (run / "trace" / file).write_bytes(preamble + body)


def rechain(frames, chain, recorder=None):
    for frame in frames:
        closing = recorder and isinstance(frame.record, records.Closing)
        encoded = records.encode(records.Closing(recorder.sign(chain)) if closing else frame.record)
        chain = records.link(chain, encoded)
        yield frame._replace(encoded=encoded, chain=chain)


def forge(run, frames, recorder=None):
    """Put these in the lane, and mend both chains. With the recorder's secret, the closing is forged too."""
    opening, end, closing = frames_of(run, "records")
    frames = list(rechain(frames, records.lane_start(Trace(run).roster.run_id, 0)))
    end = end._replace(record=msgspec.structs.replace(end.record, head=frames[-1].chain))
    rewrite(run, LANE, frames)
    rewrite(
        run, "records", rechain([opening, end, closing], records.chain_start(records.TRACE_FORMAT), recorder)
    )


def failing_record(run):
    said = wareyard("verify", run)
    assert said.status == 1, said
    return int(re.search(r"fails at record (\d+)", said.err)[1])


def test_a_whole_trace_verifies(run):
    said = wareyard("verify", run)
    assert said.status == 0 and "3 messages among 2 parties, and 1 refusal" in said.out
    assert wareyard("verify", run / "trace").out == said.out


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("keys", [True, False])
def test_no_byte_can_change_unnoticed(run, name, keys):
    if not keys:
        shutil.rmtree(run / "private")
    path = run / "trace" / name
    data, starts = path.read_bytes(), [frame.offset for frame in frames_of(run, name)]
    for position in range(len(data)):
        with path.open("r+b") as file:  # In place: truncating a file takes as long as verifying it.
            file.write(data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :])
        with pytest.raises(TraceError, match="fails at record") as caught:
            verify(Trace(run))
        if starts and position >= starts[0]:
            assert f"record {sum(start <= position for start in starts) - 1} " in str(caught.value)


@pytest.mark.parametrize("file", FILES[:2])
def test_a_dropped_repeated_or_moved_record_is_named(run, file):
    frames = frames_of(run, file)
    for place in range(len(frames)):
        rewrite(run, file, frames[:place] + frames[place + 1 :])
        assert failing_record(run) == place
        rewrite(run, file, frames[: place + 1] + frames[place:])
        assert failing_record(run) == place + 1
    for place in range(len(frames) - 1):
        rewrite(run, file, [*frames[:place], frames[place + 1], frames[place], *frames[place + 2 :]])
        assert failing_record(run) == place


@pytest.mark.parametrize("name", FILES)
def test_a_trace_that_is_cut_short_or_extended_fails(run, name):
    path = run / "trace" / name
    data = path.read_bytes()
    for length in range(0, len(data), 7):
        path.write_bytes(data[:length])
        with pytest.raises(TraceError, match="cut short"):
            verify(Trace(run))
    path.write_bytes(data + b"\0")
    assert wareyard("verify", run).status == 1
    path.unlink()
    assert wareyard("verify", run).status == 1


def test_a_forger_who_mends_the_chain_is_caught_by_the_closing_signature(run):
    forge(run, frames_of(run, LANE)[:-1])
    assert "closing signature" in wareyard("verify", run).err


def test_even_the_recorder_cannot_change_what_a_party_signed(run):
    frames = frames_of(run, LANE)
    place = next(f.position for f in frames if isinstance(f.record, records.Sent))
    sent = frames[place].record
    later = msgspec.structs.replace(sent, header=msgspec.structs.replace(sent.header, time=9.0))
    frames[place] = frames[place]._replace(record=later)
    forge(run, frames, Identity(Secrets.load(RunFolder(run).keys).recorder))
    assert failing_record(run) == place
    assert "signature is not that of a" in wareyard("verify", run).err


def test_lanes_cannot_change_places_and_number_their_messages_as_one_trace(tmp_path):
    script = [("b", triple(1)), ("b", triple(1))]

    class Repeats(Scripted):
        def begin(self, port):
            for step in script:
                port.send(*step)
            port.outbox.append(port.outbox[0])

    _, trace = play(tmp_path, [Repeats("a"), Scripted("b")], lanes=["one", "two"])
    assert [entry.number for entry in trace.messages() if entry.fate.refused] == [2, 5, 8]
    assert [refusal.message for refusal in trace.refusals()] == [2, 5, 8]
    for old, new in [("lane-1", "spare"), ("lane-2", "lane-1"), ("spare", "lane-2")]:
        (tmp_path / "trace" / old).rename(tmp_path / "trace" / new)
    assert "of lane-1/records): the chain breaks" in wareyard("verify", tmp_path).err


def test_another_runs_keys_are_named_as_the_cause(run, tmp_path):
    play(tmp_path / "other", [Scripted("a"), Scripted("b")])
    shutil.copy(RunFolder(tmp_path / "other").keys, RunFolder(run).keys)
    assert "are not this trace's keys" in wareyard("verify", run).err


def test_a_redacted_trace_verifies_and_holds_nothing_of_the_payloads(run, tmp_path):
    full, out = Trace(run), tmp_path / "shared"
    redact(full, out)
    shared = Trace(out)
    assert verify(shared).messages == 3 and not shared.can_open

    def outline(trace):
        return [(e.sender, e.recipient, e.time, e.kind, e.size, e.status) for e in trace.messages()]

    assert outline(shared) == outline(full)
    assert [path.name for path in out.rglob("*") if path.is_file()] == ["records"] * 2
    data, secrets = b"".join(map(Path.read_bytes, out.rglob("records"))), Secrets.load(RunFolder(run).keys)
    hidden = [*secrets.parties, secrets.recorder, bytes.fromhex(verify(full).digest), b"may not send"]
    for entry in full.messages():
        plain, sealed = codec.encode(full.open(entry))[0], full.envelope(entry)
        hidden += [*plain, hashlib.sha256(plain.digest).digest(), sealed.wrapped, *sealed.parts]
    assert not [secret for secret in hidden if secret in data]
    assert wareyard("trace", run, "--redact", out).status == 2
