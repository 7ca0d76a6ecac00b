"""The command that measures the figures keeps what is finished, and goes on from there."""

import json

import pytest

from benchmarks.figures.cases import Case, Setup
from benchmarks.figures.origin import Origin
from benchmarks.figures.results import ResultsFile, plain
from benchmarks.figures.runner import Runner, unfinished
from support import cases
from wareyard.progress import SILENT

HERE = Origin("abc1234", "a machine")


@pytest.fixture
def results(tmp_path):
    return ResultsFile(tmp_path / "out" / "results.json")


@pytest.mark.slow
def test_a_case_that_dies_or_lacks_a_need_takes_only_those_after_it_along(results):
    results.add("dies", {"square": 0}, Origin("older", "a machine"), 1)
    wanted = [
        Case("after", cases.plus_one, after=("seven",)),
        Case("dies", cases.die),
        Case("after-dies", cases.plus_one, after=("dies",)),
        Case("unfed", cases.square, (1,), needs=("data", "flower")),
        Case("seven", cases.square, (7,)),
    ]
    left_out = Runner(Setup(None, None), results, HERE, 2, SILENT).run(wanted)
    assert set(left_out) == {"dies", "after-dies", "unfed"}
    assert left_out["unfed"] == "needs --data and --peers, with an environment for flower"
    stored = json.loads(results.path.read_text())["cases"]
    assert stored["seven"]["value"] == {"square": 49, "third": 2.33333, "threads": "1"}
    assert (stored["after"]["value"], stored["after"]["commit"], stored["after"]["machine"]) == (50, *HERE)
    assert stored["dies"]["commit"] == "older"
    assert {case.name for case in unfinished(wanted, results, HERE)} == set(left_out)


@pytest.mark.slow
def test_nothing_runs_beside_a_timed_case(results, tmp_path):
    (folder := tmp_path / "running").mkdir()
    wanted = [Case(name, cases.among, (name,), timed=name != "plain") for name in ("one", "plain", "two")]
    Runner(Setup(folder, None), results, HERE, 3, SILENT).run(wanted)
    assert results.values() == {name: [name] for name in ("one", "plain", "two")}


def test_only_a_value_from_this_commit_and_machine_counts_as_finished(results):
    origins = {"same": HERE, "older": HERE._replace(commit="0"), "elsewhere": HERE._replace(machine="b")}
    for name, origin in origins.items():
        results.add(name, 1, origin, 1)
    wanted = [Case(name, cases.die) for name in (*origins, "new")]
    assert [case.name for case in unfinished(wanted, results, HERE)] == ["older", "elsewhere", "new"]
    assert [case.name for case in unfinished(wanted, results, None)] == ["new"]


def test_two_commands_that_share_a_file_lose_nothing(results):
    other = ResultsFile(results.path)
    for number, file in enumerate([results, other, results]):
        file.add(str(number), number, HERE, 1)
    assert other.values() == {"0": 0, "1": 1, "2": 2}


def test_a_value_that_is_no_number_is_not_kept():
    with pytest.raises(ValueError, match="not JSON compliant"):
        plain({"loss": float("nan")})


def test_a_peer_does_not_start_where_it_could_call_home(tmp_path, monkeypatch):
    (python := tmp_path / "flower/bin/python").parent.mkdir(parents=True)
    python.touch()
    monkeypatch.setattr("socket.if_nameindex", lambda: [(1, "lo"), (2, "eth0")])
    assert "only loopback" in Setup(None, tmp_path).lacks("flower")
    monkeypatch.setattr("socket.if_nameindex", lambda: [(1, "lo")])
    assert Setup(None, tmp_path).lacks("flower") is None
