"""The speed suite's guard, and the sums behind its figures."""

import sys

import numpy as np
import pytest

from benchmarks.suites.speed import kills, peers, resume, specifications
from benchmarks.suites.speed.ranges import ranged, ranged_ratio
from wareyard.errors import InputError, RunError

REPORTER = "import json, os, sys; json.dump(dict(os.environ), open(sys.argv[1], 'w'))"


def test_no_peer_starts_unless_loopback_is_the_only_interface(tmp_path, monkeypatch):
    (script := tmp_path / "peer.py").write_text(f"open({str(tmp_path / 'started')!r}, 'w')")
    monkeypatch.setattr("socket.if_nameindex", lambda: [(1, "lo"), (2, "eth0")])
    with pytest.raises(InputError, match="eth0"):
        peers.measure(sys.executable, script)
    assert not (tmp_path / "started").exists()


def test_a_peer_is_told_to_keep_quiet_whatever_the_caller_has_set(tmp_path, monkeypatch):
    (script := tmp_path / "peer.py").write_text(REPORTER)
    quiet = {"FLWR_TELEMETRY_ENABLED": "0", "RAY_USAGE_STATS_ENABLED": "0", "HF_HUB_OFFLINE": "1"}
    for name in quiet:
        monkeypatch.setenv(name, "loud")
    monkeypatch.setattr("socket.if_nameindex", lambda: [(1, "lo")])
    assert quiet.items() <= peers.measure(sys.executable, script).items()


def test_the_judge_of_specifications_gives_the_distance_between_two_points():
    row, point = np.zeros((1, 2)), {"points": [[3.0, 4.0]], "weights": [1.0]}
    assert specifications.mmd_squared(row, 1, point, 0.1) == pytest.approx(2 - 2 * np.exp(-2.5))
    with pytest.raises(RunError, match="simplex"):
        specifications.mmd_squared(row, 1, point | {"weights": [0.5]}, 0.1)


def test_a_ratio_is_of_the_medians_and_its_range_is_of_the_turns():
    assert ranged_ratio([10, 40, 30], [2, 4, 10]) == "7.5 (3.0–10.0)"
    assert (ranged([1000, 3000, 2500]), ranged([2.1, 2.2])) == ("2,500 (1,000–3,000)", "2")


def test_a_run_that_a_kill_changed_shows_in_the_count():
    values = {case.name: {"kills": {"host": 2}, "runs": 2, "same": 2} for case in kills.CASES}
    values["kills/flights"]["same"] = 1
    assert "Of 10 runs, 9 end" in kills.sentence(values)


def test_a_kill_is_timed_from_the_beginning_of_its_stage():
    stages = {"start": 10, "training": 50, "queries": 30, "scoring": 10}
    assert resume.moment(stages, 0.8) == ("queries", 20)
    assert resume.moment(stages, 0.25) == ("training", 15)
