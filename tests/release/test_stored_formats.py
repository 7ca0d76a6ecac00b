"""What users stored with release 0.2.0 must open whole. scripts/make_release_fixtures.py made these."""

import copy
import gzip
import json
import shutil
from functools import partial

import pytest

import wareyard
from support import release
from support.release import FIXTURES, command, differences, printed, read_csv, read_json
from wareyard.protocol.trace.reader import Trace

READINGS = json.loads(gzip.decompress((FIXTURES / "readings.json.gz").read_bytes()))
RUNS = list(READINGS["traces"])
# Figures that are computed again, on what may be another processor.
RECOMPUTED = 1e-4


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(FIXTURES, tmp_path / "stored")


def files(folder):
    """Enough to tell whether any file was written again, even with the same content."""
    found = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in found}


def numbers(rows):
    def number(text):
        try:
            return float(text)
        except ValueError:
            return text

    return [{column: number(text) for column, text in row.items()} for row in rows]


@pytest.mark.parametrize("name", RUNS)
def test_verify_gives_the_stored_digest(stored, name):
    assert f"Digest {read_json(FIXTURES / name / 'summary.json')['digest']}" in printed(
        "verify", stored / name
    )


@pytest.mark.parametrize("name", RUNS)
def test_trace_lists_counts_and_exports_every_message_as_the_release_did(stored, name):
    then, now = READINGS["traces"][name], release.trace_views(stored / name)
    assert differences(then["messages"], now["messages"], 1e-6) == []
    for view, rows in then["tables"].items():
        assert len(now["tables"][view]) == len(rows), view
        for old, new in zip(rows, now["tables"][view], strict=True):  # A further column is no difference.
            words = iter(new.split())
            assert all(word in words for word in old.split() if word.strip("─")), (view, old, new)


def test_a_stored_trace_can_be_redacted(stored):
    printed("trace", stored / "market", "--redact", stored / "redacted")
    assert "redacted" in printed("verify", stored / "redacted")
    assert printed("trace", stored / "redacted", "--jsonl") == printed("trace", stored / "market", "--jsonl")


def test_a_damaged_trace_does_not_verify(stored):
    payloads = stored / "market/trace/payloads"
    content = bytearray(payloads.read_bytes())
    content[len(content) // 2] ^= 1
    payloads.write_bytes(content)
    assert command("verify", stored / "market").status == 1


@pytest.mark.parametrize("name", RUNS)
def test_an_audit_finds_what_the_release_found_and_writes_the_report(stored, name):
    run, then = stored / name, read_json(FIXTURES / name / "audit.json")
    for made_again in ("audit.json", "ledger.csv"):
        (run / made_again).unlink()
    printed("audit", run, "--data", stored)
    now = read_json(run / "audit.json")

    figures = ("digest", "method", "alpha", "raw_rows", "ledger", "policy")
    assert differences({key: then[key] for key in figures}, now, RECOMPUTED) == []
    assert differences(read_csv(FIXTURES / name / "ledger.csv"), read_csv(run / "ledger.csv")) == []
    for lane, was in then["exposure"].items():  # Stronger attacks can only raise it.
        assert None in (was, now["exposure"][lane]) or now["exposure"][lane] >= was - 1e-6
    for finding in then["findings"]:
        # Notes may be reworded. The release's p was too small for rare events, and there are more findings to
        # correct it for. So a verdict at the edge may change, as may the likeliest column where none leaks.
        free = {"note", "p_value", "adjusted_p_value"}
        if 0.025 < finding.get("adjusted_p_value", 1) < 0.1:
            free |= {"verdict", "leaking_parties"}
        if "column" in finding and finding["verdict"] != "leak":
            free |= {"column", "risk", *(key for key in finding if "rate" in key)}
        kept = {key: value for key, value in finding.items() if key not in free}
        assert min((differences(kept, each, RECOMPUTED) for each in now["findings"]), key=len) == []

    page = (run / "report.html").read_text(encoding="utf-8")
    assert then["digest"] in page and "<svg" in page
    for file in ("summary.json", "details.json", "trace/records", "trace/payloads", "private/keys"):
        assert (run / file).read_bytes() == (FIXTURES / name / file).read_bytes()


@pytest.mark.parametrize("name", ["market", "hmr"])
def test_resume_finds_no_difference_from_a_stored_run_but_the_one_given(stored, name):
    with pytest.raises(wareyard.InputError, match=r"differs in seed\."):
        wareyard.run(
            release.RUNS[name],
            data=stored,
            out=stored / name,
            seed=1,
            compare=True,
            resume=True,
            **release.QUIET,
        )


@pytest.mark.parametrize("left", ["finished", "unscored", "cut off"])
def test_resume_keeps_what_the_release_finished_and_starts_anew_what_it_did_not(stored, left):
    run = stored / "market"
    records, then = (run / "trace/records").read_bytes(), read_json(run / "summary.json")
    (run / "report.html").unlink(missing_ok=True)
    for name in ("summary.json", "details.json", "audit.json", "ledger.csv") * (left != "finished"):
        (run / name).unlink()
    if left == "cut off":
        (run / "trace/records").write_bytes(records[: len(records) // 2])
    resume = partial(wareyard.run, release.RUNS["market"], data=stored, out=run, compare=True, resume=True)
    if left == "unscored":
        with pytest.raises(wareyard.InputError, match="whole trace from an older release"):
            resume(**release.QUIET)
    else:
        summary = resume(**release.QUIET).summary
        assert (summary == then) == (left == "finished") and (run / "report.html").exists()
        assert summary["learnwares"] == then["learnwares"] and command("verify", run).status == 0
    assert ((run / "trace/records").read_bytes() == records) == (left != "cut off")


def test_a_finished_sweep_gives_its_table_and_report_without_running(stored):
    out = stored / "sweep"
    (out / "results.csv").unlink()
    cells = files(out / "cells")
    table = release.sweep(stored, out)
    assert files(out / "cells") == cells
    then = read_csv(FIXTURES / "sweep/results.csv")
    assert differences(numbers(then), numbers(read_csv(out / "results.csv"))) == []
    assert list(table["digest"]) == [row["digest"] for row in then]
    assert "<svg" in (out / "report.html").read_text(encoding="utf-8")


def test_an_unfinished_sweep_keeps_its_old_cell_apart_and_mixes_no_versions(stored):
    out = stored / "sweep"
    finished, missing = then = read_csv(out / "results.csv")
    shutil.rmtree(out / missing["folder"])
    summary = (out / finished["folder"] / "summary.json").read_bytes()
    table = release.sweep(stored, out)
    [kept] = (out / "cells-0.2.0").iterdir()
    assert (kept / "summary.json").read_bytes() == summary and finished["digest"] in printed("verify", kept)
    assert list(table["status"]) == ["ok", "ok"] and finished["digest"] not in list(table["digest"])
    assert list(table["folder"]) == [row["folder"] for row in then]


def test_no_cell_is_added_to_a_sweep_of_an_unknown_version(stored):
    out = stored / "sweep"
    shutil.rmtree(out / read_csv(out / "results.csv")[0]["folder"])
    (out / "sweep.json").write_text(json.dumps(read_json(out / "sweep.json") | {"version": "0.1.9"}))
    with pytest.raises(wareyard.InputError, match=r"begun by wareyard 0\.1\.9"):
        release.sweep(stored, out)


def test_saved_markets_find_and_predict_what_they_did(stored):
    """The default method's further models and its blend have been improved. Its best model is the same."""
    then, now = copy.deepcopy(READINGS["markets"]), release.market_views(stored)
    for views in (then, now):
        for found in (view[garden]["default"] for view in views.values() for garden in ("g0", "g3", "g6")):
            found.update(names=found["names"][0], predictions=len(found["predictions"]))
    assert differences(then, now, 1e-3) == []


@pytest.mark.parametrize("file", ["python.sqlite", "market/private/market.sqlite"])
def test_a_saved_market_takes_changes_and_keeps_them(stored, file):
    rows = release.garden(stored, "g7")
    with wareyard.Market.open(stored / file) as market:
        X = (rows[release.MEASURES] if file == "python.sqlite" else market.encode(rows)) + 5
        model, specification = release.learnware(X, rows["species"])
        gone, *kept = market.names
        market.submit(model, specification, "new")
        market.withdraw(gone)
    with wareyard.Market.open(stored / file) as market:
        assert {*market.names} == {*kept, "new"}
        match = market.search(X)
        assert match.names[0] == "new"
        assert list(match.predict(X)) == list(model.predict(X))


def test_a_run_starts_from_a_stored_runs_market_and_leaves_it_unchanged(stored):
    before = files(stored / "market")
    summary = release.run_from_saved(stored / "market", stored, stored / "later").summary
    assert differences({key: READINGS["loaded"][key] for key in ("learnwares", "loss")}, summary, 0.02) == []
    assert "submit" not in summary["traffic"]["by_kind"]
    assert files(stored / "market").items() >= before.items()


@pytest.mark.parametrize("folder", [FIXTURES / "market", FIXTURES.parent / "runs-2" / "feedback"])
def test_an_opening_of_either_format_is_encoded_as_it_was_signed(folder):
    trace = Trace(folder)
    assert trace.roster.opening.encoded() == next(trace.frames()).encoded
