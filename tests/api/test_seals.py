"""`verify` covers a run's results and its audit, and the audit trusts no results that were changed."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.small import wareyard, write_market
from wareyard import audit_run, run, sweep
from wareyard.protocol.trace import seals
from wareyard.protocol.trace.reader import Trace
from wareyard.protocol.wire.keys import Secrets

FIXTURES = Path(__file__).parents[1] / "fixtures"
QUIET = {"backend": "local", "progress": False}
RESULTS, AUDIT = ("summary.json", "details.json"), ("audit.json", "ledger.csv")
SEALS = ("results.seal", "audit.seal")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Two audited runs of one scenario, which differ only in their keys."""
    scenario = write_market(tmp_path_factory.mktemp("seals"), ("north", "south"))
    for name in ("run", "twin"):
        audit_run(run(scenario, out=scenario.parent / name, **QUIET).folder)
    return scenario.parent


@pytest.fixture
def folder(home, tmp_path):
    return shutil.copytree(home / "run", tmp_path / "run")


@pytest.fixture
def older(tmp_path):
    return shutil.copytree(FIXTURES / "release-0.2.0/teams", tmp_path / "older")


def change(path, **keys):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | keys))


def edit(path):
    """One digit, so that the file stays well formed."""
    head, _, tail = path.read_bytes().rpartition(b"1")
    path.write_bytes(head + b"2" + tail)


def rehash(seal, **keys):
    """What anyone can do without the keys."""
    names = json.loads(seal.read_bytes())["files"]
    hashes = {name: hashlib.sha256((seal.parent / name).read_bytes()).hexdigest() for name in names}
    change(seal, files=hashes, **keys)


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def fault(*command):
    said = wareyard(*command)
    assert said.status == 1, said
    return said.err


def verified(folder):
    said = wareyard("verify", folder)
    assert said.status == 0, said
    return said.out


@pytest.mark.parametrize("keys", [True, False])
@pytest.mark.parametrize("harm", [edit, Path.unlink])
@pytest.mark.parametrize("name", [*RESULTS, *AUDIT, *SEALS])
def test_an_edited_or_deleted_file_fails_with_or_without_the_keys(folder, name, harm, keys):
    if not keys:
        shutil.rmtree(folder / "private")
    said = verified(folder)
    assert said.count("wrote and signed them") == 2 and "Not covered" not in said
    harm(folder / name)
    assert name in fault("verify", folder) and name in fault("verify", folder / "trace")


@pytest.mark.parametrize("keys", [True, False])
@pytest.mark.parametrize("forged", [{}, {"signature": None}])
@pytest.mark.parametrize(("name", "seal"), [("summary.json", "results.seal"), ("audit.json", "audit.seal")])
def test_a_seal_cannot_be_made_to_fit_without_signing(folder, name, seal, forged, keys):
    if not keys:
        shutil.rmtree(folder / "private")
    edit(folder / name)
    rehash(folder / seal, **forged)
    assert "sign" in fault("verify", folder)


def test_beside_the_keys_no_audit_passes_as_made_without_them(folder):
    change(folder / "audit.json", digest=None, findings=[])
    rehash(folder / "audit.seal", signature=None)
    assert "is not signed" in fault("verify", folder)


@pytest.mark.parametrize("names", [(*RESULTS, "results.seal"), (*AUDIT, "audit.seal")])
def test_another_runs_files_and_seal_do_not_pass(home, folder, names):
    for name in names:
        shutil.copy(home / "twin" / name, folder)
    assert "is another run's" in fault("verify", folder)
    change(folder / names[-1], run=Trace(folder).roster.run_id.hex())
    assert "its signature is not" in fault("verify", folder)


def test_one_seal_does_not_stand_for_the_other(folder):
    shutil.copy(folder / "audit.seal", folder / "results.seal")
    assert "the seal of other files" in fault("verify", folder)


def test_a_run_cannot_pose_as_one_from_before_seals(folder):
    for name in SEALS:
        (folder / name).unlink()
    records = folder / "trace/records"
    records.write_bytes(records.read_bytes().replace(b"WAREYARD\3", b"WAREYARD\1", 1))
    assert "the chain breaks" in fault("verify", folder)


@pytest.mark.parametrize(
    ("content", "words"), [(b"", "damaged"), (b'{"format": 1}', "damaged"), (b'{"format": 7}', "format 7")]
)
def test_an_unreadable_seal_is_named(folder, content, words):
    (folder / "results.seal").write_bytes(content)
    assert words in fault("verify", folder)


def test_the_results_do_not_depend_on_the_keys(home):
    for name in (*RESULTS, *AUDIT):
        assert (home / "run" / name).read_bytes() == (home / "twin" / name).read_bytes()


@pytest.mark.parametrize(("name", "harm"), [*((name, edit) for name in RESULTS), (SEALS[0], Path.unlink)])
def test_the_audit_refuses_changed_results_at_once_and_resuming_mends_them(home, folder, name, harm):
    harm(folder / name)
    before = snapshot(folder)
    said = fault("audit", folder)
    assert name in said and "--resume" in said and "Attacking" not in said
    assert snapshot(folder) == before
    run(home / "shops.toml", out=folder, resume=True, **QUIET)
    assert verified(folder).count("wrote and signed them") == 2
    assert "Privacy audit" in (folder / "report.html").read_text(encoding="utf-8")


def test_the_audit_refuses_a_wrong_digest_even_under_a_good_seal(folder):
    change(folder / "summary.json", digest="0" * 64)
    trace = Trace(folder)
    results = seals.results_in(trace.home)
    seals.write_sealed(trace, results, [path.read_bytes() for path in results.files])
    before = snapshot(folder)
    assert all("is not that of the trace" in fault(command, folder) for command in ("verify", "audit"))
    assert snapshot(folder) == before


def test_a_wrong_recorders_key_signs_nothing(folder):
    keys = folder / "private/keys"
    Secrets(1, bytes(32), Secrets.load(keys).parties).save(keys)
    said = fault("audit", folder)
    assert "not this trace's keys" in said and "Attacking" not in said


def kill_before(name, monkeypatch):
    replace = Path.replace

    def dying(path, target):
        if Path(target).name == name:
            raise KeyboardInterrupt
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", dying)


@pytest.mark.parametrize("name", [SEALS[0], *RESULTS])
def test_a_run_killed_among_its_results_claims_none_and_resumes(home, tmp_path, monkeypatch, name):
    command = "run", home / "shops.toml", "--backend", "local", "--out", tmp_path / "run"
    with monkeypatch.context() as patch:
        kill_before(name, patch)
        assert wareyard(*command).status == 130
    assert not (tmp_path / "run/summary.json").exists()
    said = wareyard("verify", tmp_path / "run")
    assert "no results were checked" in said.out if name in SEALS else said.status == 1
    assert wareyard(*command, "--resume").status == 0
    assert "as the run wrote" in verified(tmp_path / "run")


@pytest.mark.parametrize("name", AUDIT)
def test_an_audit_killed_after_its_seal_fails_until_it_is_repeated(folder, monkeypatch, name):
    command = "audit", folder, "--policy", "max_raw_rows=5"
    with monkeypatch.context() as patch:
        kill_before(name, patch)
        assert wareyard(*command).status == 130
    assert "Audit the run again" in fault("verify", folder)
    assert wareyard(*command).status == 0 and "as an audit with" in verified(folder)


def test_an_edited_audit_is_not_drawn_when_the_page_is_written_again(home, folder):
    change(folder / "audit.json", not_checked=["all is well"])
    run(home / "shops.toml", out=folder, resume=True, **QUIET)
    assert "all is well" not in (folder / "report.html").read_text(encoding="utf-8")
    assert "audit.json" in fault("verify", folder)


@pytest.mark.parametrize("redacted", [True, False])
def test_an_audit_without_keys_is_hashed_and_said_to_be_unsigned(folder, tmp_path, redacted):
    if redacted:
        assert wareyard("trace", folder, "--redact", tmp_path / "export").status == 0
        folder = tmp_path / "export"
    else:
        shutil.rmtree(folder / "private")
    audit_run(folder)
    said = verified(folder)
    assert "anyone could have written" in said and ("as the run wrote" in said) != redacted
    edit(folder / "audit.json")
    assert "audit.json is not the file that was sealed" in fault("verify", folder)
    (folder / "audit.seal").unlink()
    assert "audit.seal is missing" in fault("verify", folder)


def test_an_older_run_is_told_what_is_not_covered_and_only_its_new_audit_is_sealed(older):
    assert verified(older).count("Not covered") == 2
    audit_run(older)
    said = verified(older)
    assert "older than seals" in said and "as an audit with" in said and said.count("Not covered") == 1
    edit(older / "audit.json")
    assert "audit.json" in fault("verify", older)


def test_an_older_run_with_another_digest_is_refused_before_the_attacks(older):
    change(older / "audit.json", digest="0" * 64)
    assert "audit.json is not that of the trace" in fault("verify", older)
    change(older / "summary.json", digest="0" * 64)
    before, said = snapshot(older), fault("audit", older)
    assert "summary.json is not that of the trace" in said and "Attacking" not in said
    assert snapshot(older) == before


@pytest.mark.parametrize(
    ("name", "words"),
    [("hmr", "as the run wrote"), ("audited", "as an audit with"), ("redacted", "anyone could have written")],
)
def test_stored_seals_of_the_first_format_hold(name, words):
    assert words in verified(FIXTURES / "runs-2" / name)


def test_an_audit_elsewhere_is_the_same_verifies_by_itself_and_leaves_the_run_alone(folder, tmp_path):
    before, other = snapshot(folder), tmp_path / "deep/other"
    said = wareyard("audit", folder, "--out", other)
    assert said.status == 0 and str(other) in said.out and snapshot(folder) == before
    for name in (*AUDIT, "audit.seal", "report.html", "figures/loss.csv"):
        assert (other / name).read_bytes() == (folder / name).read_bytes()
    assert audit_run(folder, out=other, policy={"max_raw_rows": 5})["policy"]["limits"] == {"max_raw_rows": 5}
    run_id = verified(folder).splitlines()[-1]
    shutil.rmtree(folder)
    assert Trace(other).redacted and "as an audit with" in verified(other) and run_id in verified(other)
    edit(other / "audit.json")
    assert "audit.json" in fault("verify", other)


def test_an_audit_elsewhere_overwrites_nothing_else(home, folder, tmp_path):
    audit_run(home / "twin", out=tmp_path / "twin's")
    shutil.copytree(folder, tmp_path / "copy")
    (tmp_path / "file").touch()
    before = snapshot(tmp_path)
    for taken in ("twin's", "copy", "file", "file/below", "run/trace"):
        said = wareyard("audit", folder, "--out", tmp_path / taken)
        assert said.status == 2 and taken in said.err and "Attacking" not in said.err
    assert wareyard("audit", folder, "--out", tmp_path / "new", "--data", "nowhere").status == 2
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("name", ["trace", *AUDIT])
def test_a_killed_audit_elsewhere_can_be_repeated(folder, tmp_path, monkeypatch, name):
    other = tmp_path / "other"
    if name == "trace":
        (other / ".trace.partial").mkdir(parents=True)
    else:
        with monkeypatch.context() as patch:
            kill_before(name, patch)
            assert wareyard("audit", folder, "--out", other).status == 130
    audit_run(folder, out=other)
    assert "as an audit with" in verified(other)


def unprivileged(*arguments):
    """The command in a process that permissions bind, even if it is root's."""
    bound = ["setpriv", "--bounding-set", "-dac_override,-dac_read_search"] * (os.geteuid() == 0)
    if bound and not shutil.which("setpriv"):
        pytest.skip("root needs setpriv to be bound by permissions")
    command = [*bound, sys.executable, "-m", "wareyard", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_read_only_folder_is_audited_to_another_place(folder, tmp_path):
    for path in (folder, *folder.rglob("*")):
        path.chmod(path.stat().st_mode & 0o555)
    refused = unprivileged("audit", folder)
    assert refused.returncode == 2 and "--out" in refused.stderr and len(refused.stderr.splitlines()) == 1
    assert unprivileged("audit", folder, "--out", tmp_path / "other").returncode == 0
    assert (tmp_path / "other/audit.json").read_bytes() == (folder / "audit.json").read_bytes()

    (folder / "private").chmod(0)  # as another user's is
    assert unprivileged("audit", folder, "--out", tmp_path / "keyless").returncode == 0
    (folder / "private").chmod(0o700)
    assert "anyone could have written" in verified(tmp_path / "keyless")


def test_a_sweep_seals_its_cells_redoes_an_edited_audit_and_refuses_edited_results(home, tmp_path):
    command = "sweep", home / "shops.toml", "--backend", "local", "--audit", "--out", tmp_path
    table = sweep(home / "shops.toml", out=tmp_path, audit=True, **QUIET)
    cell, rows = tmp_path / table["folder"][0], (tmp_path / "results.csv").read_bytes()
    change(cell / "audit.json", exposure={"default": 0.123})
    assert wareyard(*command).status == 0 and (tmp_path / "results.csv").read_bytes() == rows
    assert verified(cell).count("wrote and signed them") == 2
    edit(cell / "summary.json")
    assert "Remove that cell's folder" in fault(*command)
    shutil.rmtree(cell)
    assert wareyard(*command).status == 0 and (tmp_path / "results.csv").read_bytes() == rows
