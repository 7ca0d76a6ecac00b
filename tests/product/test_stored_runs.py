"""Runs that earlier releases stored must open whole. scripts/make_run_fixtures.py made these."""

import json
import shutil
from pathlib import Path

import pytest

from support.small import wareyard
from wareyard.report.page import write_report

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def stored(tmp_path, request):
    return shutil.copytree(FIXTURES / getattr(request, "param", "runs-1"), tmp_path / "runs")


@pytest.mark.parametrize(
    ("stored", "name"),
    [run.parts[-3:-1] for run in sorted(FIXTURES.glob("runs-*/*/summary.json"))],
    indirect=["stored"],
)
def test_a_stored_run_verifies_opens_reports_and_audits(stored, name):
    run = stored / name
    summary = json.loads((run / "summary.json").read_bytes())
    assert summary["digest"] in wareyard("verify", run).out
    lines = [json.loads(line) for line in wareyard("trace", run, "--jsonl", "--payloads").out.splitlines()]
    assert sum(line["bytes"] for line in lines) == summary["traffic"]["bytes"]
    assert all((line["content"] is not None) == (line["status"] == "accepted") for line in lines)
    assert summary["digest"] in write_report(run).read_text(encoding="utf-8")
    assert wareyard("audit", run, "--data", stored).status == 0
    assert json.loads((run / "audit.json").read_bytes())["raw_rows"]["exposed"] is not None


@pytest.mark.parametrize("stored", ["runs-1", "runs-2"], indirect=True)
def test_a_stored_redacted_trace_verifies(stored):
    said = wareyard("verify", stored / "redacted")
    assert said.status == 0 and "redacted" in said.out


@pytest.mark.parametrize(
    ("file", "command"), [("trace/records", "verify"), ("private/scenario.json", "audit")]
)
def test_a_newer_format_is_named_as_the_cause(stored, file, command):
    path = stored / "market" / file
    newer = path.read_bytes().replace(b"WAREYARD\1", b"WAREYARD\7").replace(b'"format": 1', b'"format": 7')
    path.write_bytes(newer)
    said = wareyard(command, stored / "market")
    assert said.status != 0 and "has format 7" in said.err
