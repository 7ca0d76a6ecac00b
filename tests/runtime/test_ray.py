"""Real Ray actors. The tests share one Ray, which each run finds already started."""

import copy
import os
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import wareyard
from support.faults import Saboteur
from support.hostile import ATTEMPTS, hostile_parties
from support.learners import importable_learners
from support.probes import Crashing, Witness
from support.scripted import Faulty, Scripted, invite, play, triple
from support.small import write_market
from wareyard.api.run import make_study
from wareyard.errors import InputError, RunError
from wareyard.folders import RunFolder
from wareyard.protocol.trace.reader import Trace
from wareyard.protocol.trace.verify import verify
from wareyard.runtime.backend import open_backend
from wareyard.runtime.simulation import simulate
from wareyard.scenarios.config.loading import make_plan

pytestmark = pytest.mark.ray


@pytest.fixture(scope="module")
def backend():
    with open_backend("ray", 2) as opened:
        yield opened


def play_study(folder, study, backend=None):
    return simulate(study.homes, study.lanes, RunFolder(folder), backend=backend), Trace(folder)


@pytest.mark.slow
def test_one_digest_on_ray_with_any_workers_and_in_process(backend, tmp_path):
    scenario = write_market(tmp_path)
    settings = {
        "developers.learners": ["linear", "lightgbm", "network"],
        "network.preset": "mobile",
        "network.loss": 0.1,
    }

    def summary(name, **options):
        return wareyard.run(
            scenario, out=tmp_path / name, settings=settings, compare=True, progress=False, **options
        ).summary

    local = summary("local", backend="local")
    assert summary("one", workers=1) == summary("two", workers=2) == local
    assert summary("reseeded", backend="local", seed=1)["digest"] != local["digest"]


@pytest.mark.slow
def test_a_private_market_sends_and_spends_the_same_on_ray(backend, tmp_path):
    options = {"settings": {"privacy.epsilon": 8, "evolution.replacements": 0.5}, "progress": False}
    scenario = write_market(tmp_path)
    options["settings"]["developers.learners"] = ["private-linear", "private-network"]
    local = wareyard.run(scenario, out=tmp_path / "local", backend="local", **options).summary
    assert local["privacy"]["spent"] == 8
    assert wareyard.run(scenario, out=tmp_path / "ray", workers=2, **options).summary == local


@pytest.mark.slow
def test_learners_that_the_caller_can_import_give_the_same_on_ray(backend, tmp_path, monkeypatch):
    scenario = write_market(tmp_path)
    learners = [{"kind": "estimator", "path": path} for path in importable_learners(tmp_path, monkeypatch)]
    options = {"settings": {"developers.learners": learners}, "progress": False}
    local = wareyard.run(scenario, out=tmp_path / "local", backend="local", **options)
    assert local.summary["learnwares"] == 4 * len(learners)
    assert wareyard.run(scenario, out=tmp_path / "ray", workers=1, **options).summary == local.summary
    assert wareyard.sweep(scenario, out=tmp_path / "sweep", workers=1, **options).digest[0] == local.digest


def test_a_learner_that_cannot_travel_is_refused_before_anything_is_written(backend, tmp_path, monkeypatch):
    script = {"__name__": "__main__", "lock": threading.Lock()}
    exec("from sklearn.linear_model import Ridge\ndef make():\n    with lock: return Ridge()", script)
    monkeypatch.setattr(sys.modules["__main__"], "make", script["make"], raising=False)
    settings = {"developers.learners": [{"kind": "estimator", "path": "__main__.make"}]}
    with pytest.raises(InputError, match=r"'__main__\.make' cannot be sent .*_thread\.lock"):
        wareyard.run(write_market(tmp_path), out=tmp_path / "run", settings=settings, progress=False)
    assert not (tmp_path / "run").exists()


def test_every_attempt_to_cross_the_boundary_is_refused_and_recorded_and_the_run_goes_on(backend, tmp_path):
    plan = make_plan(write_market(tmp_path))
    dataset = plan.load_data()
    undisturbed, study = (make_study(plan, dataset, compare=False) for _ in range(2))
    expected = undisturbed.score(*play_study(tmp_path / "calm", undisturbed)).summary["loss"]

    invite(study, *hostile_parties())
    outcomes, trace = play_study(tmp_path / "run", study, backend)

    senders = [entry.sender for entry in trace.messages()]
    refusals = [(r.party if r.message is None else senders[r.message], r) for r in trace.refusals()]
    refusals = [(name.removeprefix("hostile:"), r) for name, r in refusals if name.startswith("hostile:")]
    assert sorted(name for name, _ in refusals) == sorted(ATTEMPTS)
    for name, refusal in refusals:
        _, reason, words = ATTEMPTS[name]
        assert refusal.reason == reason and words in refusal.detail, (name, refusal)
    assert verify(trace).refusals >= len(ATTEMPTS)
    assert study.score(outcomes, trace).summary["loss"] == expected


@pytest.mark.parametrize(("isolation", "processes"), [("role", 3), ("party", 4)])
def test_roles_never_share_a_process_and_isolated_parties_share_none(backend, tmp_path, isolation, processes):
    parties = [Witness("market", role="market"), *(Witness(name, role="user") for name in "abc")]
    pids = play(tmp_path, parties, isolation=isolation, backend=backend)[0]["setup"]
    assert len(set(pids.values())) == processes and os.getpid() not in pids.values()
    assert pids["market"] not in [pids[name] for name in "abc"]


def test_a_party_that_raises_ends_the_run_with_its_name_and_error(backend, tmp_path):
    with pytest.raises(RunError, match=r"^b failed with ZeroDivisionError: no rows left \(scripted.py"):
        play(tmp_path, [Scripted("a", [("b", triple())]), Faulty("b")], backend=backend)


@pytest.mark.slow
def test_a_party_that_always_kills_its_process_ends_the_run_with_its_name(backend, tmp_path):
    with pytest.raises(RunError, match="The host of b died 4 times in a row"):
        play(tmp_path, [Scripted("a", [("b", triple())]), Crashing("b")], backend=backend)


@pytest.mark.slow
def test_killed_hosts_are_rebuilt_from_the_trace_and_the_digest_is_kept(backend, tmp_path):
    plan = make_plan(write_market(tmp_path))
    dataset, single = plan.load_data(), copy.copy(backend)
    single.workers = 1

    def run(name, moments):
        study, saboteur = make_study(plan, dataset, compare=False), Saboteur(single, moments)
        outcomes, trace = play_study(tmp_path / name, study, saboteur)
        return (verify(trace).digest, study.score(outcomes, trace).summary), saboteur

    expected, counter = run("calm", [])
    found, saboteur = run("stormy", [counter.calls * share // 4 for share in (1, 2, 3, 4)])
    assert saboteur.kills == 4 and saboteur.calls > counter.calls + 4
    assert found == expected


def test_the_rows_that_a_host_keeps_take_no_room_in_the_object_store(backend, tmp_path):
    def file_under(array):
        for line in Path("/proc/self/maps").read_text().splitlines():
            start, end = (int(each, 16) for each in line.split()[0].split("-"))
            if start <= array.ctypes.data < end:
                return "".join(line.split()[5:])
        raise LookupError

    class Holder(Scripted):
        rows = None

        def outcome(self):
            return file_under(self.rows)

    holder = Holder("a")
    holder.rows = np.ones(2**20)
    assert "plasma" in file_under(backend.remote.share(holder.rows).get())
    outcomes, _ = play(tmp_path, [holder, Scripted("b")], backend=backend)
    assert "plasma" not in outcomes["setup"]["a"]


@pytest.mark.parametrize(
    ("free", "shared", "store"),
    [(24_000, 12_000, 6000), (24_000, 2000, 1500), (24_000, 64, 512), (1000, 12_000, 512)],
)
def test_the_object_store_grows_with_the_machine_and_fits_in_a_container(
    tmp_path, monkeypatch, free, shared, store
):
    from wareyard.runtime.ray_backend import start

    asked = {}
    monkeypatch.setattr("ray.init", lambda **options: asked.update(options))
    monkeypatch.setattr("ray._private.utils.estimate_available_memory", lambda: free * 2**20)
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=shared * 2**20))
    start._start(2, tmp_path)
    assert asked["object_store_memory"] == store * 2**20
