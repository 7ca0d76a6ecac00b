"""Shards, tasks, bundles and lanes on real Ray actors, and what happens when one of them dies."""

import copy
import os
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import wareyard
from support import faults
from support.faults import Saboteur
from support.markets import sites
from support.scripted import Scripted, lanes_named, play, triple
from support.small import wareyard as command
from support.small import write_market
from wareyard.api.run import make_study, score
from wareyard.api.run import play as play_study
from wareyard.folders import RunFolder
from wareyard.protocol.trace.reader import Trace
from wareyard.protocol.trace.verify import verify
from wareyard.runtime.archive import Archive
from wareyard.runtime.backend import open_backend
from wareyard.runtime.checkpoints import Checkpoints
from wareyard.runtime.simulation import simulate
from wareyard.runtime.tasks import Tasks
from wareyard.runtime.values import Values
from wareyard.scenarios.config.loading import make_plan
from wareyard.scenarios.market import oracle

pytestmark = [pytest.mark.ray, pytest.mark.slow]

SCENARIO = {
    "data": {"target": "y", "party": ["site"], "drop": ["site"], "min_rows": 20},
    "developers": {"learners": ["linear", "lightgbm"]},
    "evolution": {"arrivals": 0.2, "withdrawals": 0.2, "seconds": 0.6},
    "users": {"visits": 2},
}


@pytest.fixture(scope="module")
def backend():
    with open_backend("ray", 2) as opened:
        yield opened


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    out = tmp_path_factory.mktemp("alone")
    return wareyard.run(SCENARIO, data=sites(10, 150), out=out, backend="local", progress=False).summary


def summary_on(backend, folder, shards):
    plan = make_plan(SCENARIO, data=sites(10, 150), settings={"market.shards": shards})
    study, folder = make_study(plan, dataset := plan.load_data(), compare=False), RunFolder(folder)
    summary = score(plan, dataset, study, play_study(plan, study, folder, backend), folder, Tasks(backend))
    assert verify(Trace(folder.path)).digest == summary["digest"]
    return summary


def test_shards_and_scoring_tasks_change_no_result_and_a_shard_may_die(backend, alone, tmp_path, monkeypatch):
    monkeypatch.setattr(oracle, "_WORTH_TASKS", 0)
    monkeypatch.setattr("wareyard.api.summary._WORTH_TASKS", 0)
    monkeypatch.setattr("wareyard.protocol.trace.digest._BYTES_A_BUNDLE", 2**18)
    monkeypatch.setattr(oracle, "_BYTES_A_TASK", 2**17)
    counter = Saboteur(backend, [])
    assert summary_on(counter, tmp_path / "calm", 2) == alone
    saboteur = Saboteur(backend, [counter.calls // 3, 2 * counter.calls // 3], shards=True)
    assert summary_on(saboteur, tmp_path / "stormy", 2) == alone
    assert saboteur.kills == 2 and len(list(tmp_path.glob("stormy/trace/lane-1/part-*"))) > 3


def test_tasks_run_in_other_processes_and_come_back_in_order(backend):
    assert list(Tasks(backend).map(pow, ((2, n) for n in range(7)), here=False)) == [2**n for n in range(7)]
    assert os.getpid() not in Tasks(backend).map(os.getpid, [(), ()], here=False)


def test_large_envelopes_pass_from_host_to_host_and_each_host_writes_its_part(backend, tmp_path, monkeypatch):
    def parties():
        return [Scripted(me, [(to, triple(n, 30_000)) for n in range(3)]) for me, to in ("ab", "ba")]

    carried, turns = [], Archive.turns
    expected, trace = play(tmp_path / "alone", parties())
    monkeypatch.setattr(Archive, "turns", lambda *call: carried.append(turns(*call)) or carried[-1])
    outcomes, spread = play(tmp_path / "ray", parties(), backend=backend)
    assert outcomes == expected and verify(spread).digest == verify(trace).digest
    assert sum(len(packed) for packed, _ in carried) < 1000 < trace.payload_bytes / 700
    assert sum(len(bundles) for _, bundles in carried) >= 2
    assert len(list(tmp_path.glob("ray/trace/lane-0/part-*"))) == 2


def test_an_envelope_whose_bundle_died_with_its_host_is_read_from_the_trace(backend, tmp_path):
    def parties():
        return [Scripted("a", [("b", triple(1, 60_000))]), Scripted("b", [("a", triple(2, 60_000))])]

    expected, trace = play(tmp_path / "alone", parties())
    saboteur = Saboteur(backend, [7])  # After two calls each to brief, to admit and to begin.
    outcomes, stormy = play(tmp_path / "ray", parties(), backend=saboteur)
    assert saboteur.kills == 1 and outcomes == expected and verify(stormy).digest == verify(trace).digest


def test_lanes_are_under_way_together(backend, tmp_path, monkeypatch):
    order = []

    def note(name, method):
        monkeypatch.setattr(Archive, name, lambda *call: order.append((name, call[1])) or method(*call))

    note("open_lane", Archive.open_lane)
    note("end_lane", Archive.end_lane)
    parties = [Scripted("a", [("b", triple())], lane="two"), Scripted("b")]
    outcomes, _ = play(tmp_path, parties, lanes=["one", "two", "three"], backend=backend)
    assert order[:4] == [("open_lane", 0), ("end_lane", 0), ("open_lane", 1), ("open_lane", 2)]
    assert [len(outcomes[lane]["b"]) for lane in ("one", "two", "three")] == [0, 1, 0]


def test_a_rebuilt_host_does_not_train_again(backend, tmp_path):
    class Trains(Scripted):
        def begin(self, port):
            def train():
                with (tmp_path / "trainings").open("a") as file:
                    return file.write(self.name) + 6

            port.send(*self.script, triple(port.worklog.once("model", train, int.to_bytes, int.from_bytes)))

    single = copy.copy(backend)
    single.workers = 1
    saboteur = Saboteur(single, [4])
    with closing(Checkpoints(tmp_path / "checkpoints", {}, Values([]))) as checkpoints:
        parties, folder = [Trains("a", ["b"]), Trains("b", ["a"])], RunFolder(tmp_path)
        outcomes = simulate(parties, lanes_named(), folder, backend=saboteur, checkpoints=checkpoints)
    assert saboteur.calls > 7 and (tmp_path / "trainings").read_text() == "ab"
    assert [got.message for _, got in outcomes["setup"]["a"]] == [triple(7)]


def test_a_driver_that_dies_in_the_middle_of_checkpoints_is_resumed_to_the_same_summary(tmp_path):
    run = ["run", write_market(tmp_path), "--backend", "local", "--resume", "--out"]
    for write, share in [(3, 0.5), (9, 0.99)]:
        dying = [sys.executable, Path(faults.__file__), write, share, *run, tmp_path / "run"]
        assert subprocess.run(list(map(str, dying)), capture_output=True).returncode == -signal.SIGKILL
    for name in ("run", "calm"):
        assert command(*run, tmp_path / name).status == 0
    assert (tmp_path / "run/summary.json").read_bytes() == (tmp_path / "calm/summary.json").read_bytes()
