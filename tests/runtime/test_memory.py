"""What waits to be sent or received stays within bounds, and the bounds change no result."""

import tracemalloc
from random import Random

import pytest

from support.scripted import Scripted, play, triple
from wareyard.protocol.trace.verify import verify
from wareyard.runtime import hosts, slots, spool
from wareyard.runtime.calls import Slice
from wareyard.runtime.network import NetworkSettings
from wareyard.runtime.scratch import ScratchFile


class Loud(Scripted):
    def __init__(self, number):
        super().__init__(f"peer:{number}")
        self.number, self.heard = number, 0

    def begin(self, port):
        if self.number:
            port.send("peer:0", triple(self.number, width=25_000))

    def receive(self, port, got):
        self.heard += 1

    def outcome(self):
        return self.heard


def test_envelopes_that_are_all_sent_at_once_wait_on_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "_MEMORY_BYTES", 2**20)
    monkeypatch.setattr(slots, "BYTES_A_CALL", 2**19)
    tracemalloc.start()
    try:
        outcomes, trace = play(tmp_path, [Loud(number) for number in range(401)])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert outcomes["setup"]["peer:0"] == 400
    assert peak < trace.payload_bytes / 5


@pytest.mark.parametrize(
    ("module", "bound", "value"),
    [
        (spool, "_MEMORY_BYTES", 0),
        (slots, "BYTES_A_CALL", 1),
        (slots, "_EVENTS_A_CALL", 1),
        (hosts, "_GUESTS_A_CALL", 1),
    ],
)
def test_no_bound_changes_what_happens(tmp_path, monkeypatch, module, bound, value):
    def run(name):
        parties = [
            Scripted(me, [(to, triple(n, width=1 + 300 * n)) for n in range(4) for to in "abcde" if to != me])
            for me in "abcde"
        ]
        network = NetworkSettings(preset="mobile", loss=0.3, duplicates=0.2, retries=1)
        outcomes, trace = play(tmp_path / name, parties, network=network)
        return outcomes, verify(trace).digest

    expected = run("usual")
    monkeypatch.setattr(module, bound, value)
    assert run("bounded") == expected


def test_a_call_borrows_only_the_fullest_bundles_and_the_rest_comes_from_the_trace():
    held = spool.Spool(lambda lane, number: b"recorded %d" % number, 10**6)
    bundles = held.admit([(object(), 100)] * 50)
    for number in range(50):
        held.register(0, number, held.hold(Slice(number, 0, 1 + number), bundles))
    found = held.deliver([(0, number) for number in range(50)])
    assert found[:18] == [b"recorded %d" % number for number in range(18)]
    assert found[18:] == [spool.Piece(bundles[number], 0, 1 + number) for number in range(18, 50)]
    assert held.deliver([(0, 49)]) == [b"recorded 49"]


def test_the_scratch_file_gives_back_the_room_of_what_is_let_go():
    rng, scratch, held, largest = Random(0), ScratchFile(), {}, 0
    for _ in range(400):
        data = rng.randbytes(rng.randrange(200_000))
        held[rng.randrange(30)] = data, scratch.stow(data)
        largest = max(largest, scratch._file.seek(0, 2))
    assert all(stowed.read() == data for data, stowed in held.values())
    assert largest < 2 * 30 * 200_000 < 400 * 100_000 / 3
    data, stowed = held.popitem()[1]
    held.clear()
    scratch.tidy()
    assert scratch._file.seek(0, 2) == len(data) and stowed.read() == data
