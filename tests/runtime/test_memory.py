"""What waits to be sent or received stays within bounds, and the bounds change no result."""

import tracemalloc
import weakref
from itertools import accumulate, pairwise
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


class Stored:
    """Stands for an object in Ray's store, which lasts while anybody holds it."""


def spool_of(bundles, sizes, room=10**6):
    """`sizes` gives a bundle's envelopes. A message's number is 100 times its bundle's, plus its place."""
    held = spool.Spool(lambda lane, number: b"recorded %d" % number, room)
    stored = [Stored() for _ in range(bundles)]
    admitted = held.admit([(each, sum(sizes(number))) for number, each in enumerate(stored)])
    for number in range(bundles):
        for place, ends in enumerate(pairwise(accumulate(sizes(number), initial=0))):
            held.register(0, 100 * number + place, held.hold(Slice(number, *ends), admitted))
    return held, [weakref.ref(each) for each in stored]


def test_a_call_borrows_only_the_fullest_bundles_and_the_rest_comes_from_the_trace():
    held, stored = spool_of(50, lambda number: [1 + number, 5])
    loan = held.deliver([(0, 100 * number) for number in range(50)])
    assert loan.envelopes[:18] == [b"recorded %d" % (100 * number) for number in range(18)]
    lent = [(loan.bundles[each.bundle], each.start, each.end) for each in loan.envelopes[18:]]
    assert lent == [(stored[number](), 0, 1 + number) for number in range(18, 50)]
    assert held.deliver([(0, 4900)]) == ([b"recorded 4900"], [])


def test_bundles_whose_envelopes_arrive_shuffled_leave_the_store_long_before_the_last_arrives():
    held, stored = spool_of(1000, lambda _: [10] * 32)
    messages = [(0, 100 * number + place) for number in range(1000) for place in range(32)]
    Random(0).shuffle(messages)
    for first in range(0, len(messages) // 5, 256):
        held.deliver(messages[first : first + 256])
    assert sum(each() is not None for each in stored) < len(stored) / 5


def test_a_bundle_takes_its_room_until_it_has_left_the_store():
    held, (stored,) = spool_of(1, lambda _: [90, 10], room=100)
    held.deliver([(0, 0)])
    assert stored() and held.admit([(Stored(), 1)]) == [None]
    held.forget(0, 1)
    assert not stored() and held.admit([(Stored(), 100), (Stored(), 1)])[1:] == [None]
    held.distrust_bundles()
    assert all(held.admit([(Stored(), 100)]))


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
