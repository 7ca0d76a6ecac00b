import tempfile
from collections import Counter
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.scripted import Faulty, Scripted, play, triple
from wareyard.errors import InputError, RunError
from wareyard.protocol.port import Lost, Received
from wareyard.protocol.trace.accounting import GROUPS, tally
from wareyard.protocol.trace.verify import run_digest, verify
from wareyard.protocol.wire.envelope import Envelope
from wareyard.runtime.network import NetworkSettings, Partition, Presence
from wareyard.runtime.spool import Spool

SLOW = {"latency_ms": 40, "upload_mbps": 0.8, "download_mbps": 8}  # 100,000 and 1,000,000 bytes a second


def arrivals(log):
    return [time for time, what in log if isinstance(what, Received)]


@pytest.mark.parametrize(("up", "down"), [(0.8, 8), (8, 0.8)])
def test_a_transfer_takes_the_latency_plus_its_size_over_the_narrower_end(tmp_path, up, down):
    parties = [Scripted("a", [("b", triple(width=5000))]), Scripted("b")]
    outcomes, trace = play(
        tmp_path, parties, network=NetworkSettings(latency_ms=40, upload_mbps=up, download_mbps=down)
    )
    (entry,) = trace.messages()
    assert (
        arrivals(outcomes["setup"]["b"])
        == [entry.fate.arrived]
        == [pytest.approx(0.04 + entry.size / 100_000)]
    )
    assert tally([entry], GROUPS["lane"])["setup"].seconds == entry.fate.arrived


def test_a_partys_uploads_share_its_uplink(tmp_path):
    parties = [Scripted("a", [(to, triple(width=5000)) for to in "bcd"]), *map(Scripted, "bcd")]
    _, trace = play(tmp_path, parties, network=NetworkSettings(**SLOW))
    for turn, entry in zip((1, 2, 3), trace.messages(), strict=True):
        assert entry.fate.arrived == pytest.approx(0.04 + turn * entry.size / 100_000)


def test_a_partys_downloads_share_its_downlink(tmp_path):
    parties = [*(Scripted(name, [("d", triple(width=5000))]) for name in "abc"), Scripted("d")]
    _, trace = play(
        tmp_path, parties, network=NetworkSettings(latency_ms=40, upload_mbps=80, download_mbps=0.8)
    )
    for turn, entry in zip((1, 2, 3), trace.messages(), strict=True):
        assert entry.fate.arrived == pytest.approx(0.04 + turn * entry.size / 100_000)


def test_computation_and_timers_take_virtual_time(tmp_path):
    class Thinker(Scripted):
        def begin(self, port):
            port.work(6e9)
            port.set_timer(0.5, token=7)

        def wake(self, port, token):
            port.send("b", triple(token))

    _, trace = play(tmp_path, [Thinker("a"), Scripted("b")], network=NetworkSettings(gigaflops=2))
    assert [(entry.time, trace.open(entry)) for entry in trace.messages()] == [(3.5, triple(7))]


def test_reported_bytes_are_the_lengths_of_the_envelopes_that_left(tmp_path, monkeypatch):
    lengths, hold = [], Spool.hold

    def watch(self, data, bundles):
        sealed = msgspec.msgpack.decode(data, type=Envelope)
        lengths.append(len(data) - len(sealed.signature[64:]))  # A batch's proof is the simulator's own.
        return hold(self, data, bundles)

    monkeypatch.setattr(Spool, "hold", watch)
    script = [(to, triple(width=width)) for to in "bc" for width in (1, 60, 20_000)]
    _, trace = play(tmp_path, [Scripted("a", script), Scripted("b"), Scripted("c")])
    traffic = tally(trace.messages(), GROUPS["party"])
    assert (traffic["a"].messages, traffic["a"].bytes) == (6, sum(lengths))
    assert traffic["b"].bytes == sum(lengths[:3])
    assert 4 * 20_061 < traffic["b"].payload < 4 * 20_061 + 100


def test_a_partition_delays_a_message_until_a_retry_gets_through(tmp_path):
    network = NetworkSettings(**SLOW, partitions=(Partition(("a", "c"), 0, 1.0),))
    parties = [Scripted("a", [("b", triple()), ("c", triple())]), Scripted("b"), Scripted("c")]
    _, trace = play(tmp_path, parties, network=network)
    across, inside = trace.messages()
    # Attempts wait 0.2, 0.4 and 0.8 s, so the fourth is the first after the partition.
    assert across.fate.arrived == pytest.approx(1.4 + 0.04 + 4 * across.size / 100_000)
    assert (across.fate.transmissions, inside.fate.transmissions) == (4, 1)
    assert tally(trace.messages(), GROUPS["lane"])["setup"].retries == 3


def test_a_party_begins_when_it_joins_and_is_unreachable_once_it_leaves(tmp_path):
    network = NetworkSettings(presence=(Presence(("b",), joins=2.0), Presence(("c",), leaves=1.0)), retries=2)
    parties = [Scripted("a"), Scripted("b", [("a", triple()), ("c", triple())]), Scripted("c")]
    outcomes, trace = play(tmp_path, parties, network=network)
    assert [(e.time, e.status, e.fate.transmissions) for e in trace.messages()] == [
        (2.0, "accepted", 1),
        (2.0, "undelivered (link)", 3),
    ]
    for end in "bc":
        assert [what for _, what in outcomes["setup"][end]] == [Lost("b", "c", 0, "triple", "link")]


def test_the_share_of_lost_transmissions_is_the_one_asked_for(tmp_path):
    parties = [Scripted("a", [("b", triple(n)) for n in range(800)]), Scripted("b")]
    _, trace = play(tmp_path, parties, network=NetworkSettings(loss=0.2))
    traffic = tally(trace.messages(), GROUPS["lane"])["setup"]
    assert traffic.retries / traffic.messages == pytest.approx(0.2, abs=0.04)


@given(st.integers(0, 10**6), st.integers(0, 8), st.sampled_from([0.2, 0.6]))
def test_on_a_bad_network_each_message_is_applied_once_and_in_order_or_reported_lost(seed, retries, loss):
    network = NetworkSettings(
        "mobile", loss=loss, duplicates=0.3, churn=0.2, churn_seconds=0.3, retries=retries
    )
    scripts = {name: [(to, triple(n), n) for n in range(5) for to in "abc" if to != name] for name in "abc"}
    with tempfile.TemporaryDirectory() as folder:
        outcomes, trace = play(
            Path(folder), [Scripted(*item) for item in scripts.items()], seed=seed, network=network
        )
        assert verify(trace).refusals == 0
    told = Counter()
    for name, log in outcomes["setup"].items():
        for sender in set("abc") - {name}:
            assert [what.exchange for _, what in log if what.sender == sender] == list(range(5))
        told.update(what for _, what in log if isinstance(what, Lost))
    assert set(told.values()) <= {2}


def test_a_bad_network_is_reproducible_and_a_lane_ignores_the_other_lanes(tmp_path):
    def run(name, lanes, seed=0):
        parties = [Scripted("a", [("b", triple(n)) for n in range(20)], lane="x"), Scripted("b")]
        outcomes, trace = play(
            tmp_path / name, parties, lanes, seed=seed, network=NetworkSettings("mobile", loss=0.3)
        )
        return outcomes["x"], run_digest(trace)

    assert run("first", ["x"]) == run("again", ["x"]) != run("reseeded", ["x"], seed=1)
    assert run("alone", ["x"])[0] == run("compared", ["w", "x"])[0]


def test_a_party_that_raises_ends_the_run_with_its_name_and_error(tmp_path):
    with pytest.raises(RunError, match="b failed with ZeroDivisionError: no rows left"):
        play(tmp_path, [Scripted("a", [("b", triple())]), Faulty("b")])


def test_a_window_that_names_nobody_is_refused(tmp_path):
    with pytest.raises(InputError, match="Did you mean 'peer:one'"):
        play(
            tmp_path, [Scripted("peer:one")], network=NetworkSettings(partitions=(Partition(("peer:oen",)),))
        )
    assert not list(tmp_path.iterdir())
