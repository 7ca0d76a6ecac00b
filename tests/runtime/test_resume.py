import json
import os
import shutil
import subprocess
import sys

import pytest
from filelock import FileLock

from support.small import wareyard, write_market
from wareyard.protocol.wire.keys import Secrets

LOCAL = ("--backend", "local")


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    scenario = write_market(tmp_path_factory.mktemp("resume"))
    assert wareyard("run", scenario, *LOCAL, "--out", scenario.parent / "run").status == 0
    return scenario, scenario.parent / "run"


def cut_off(whole, folder, records=0.5, payloads=0.5):
    shutil.copytree(
        whole[1], folder, ignore=shutil.ignore_patterns("summary.json", "details.json", "report.html")
    )
    for name, share in {"records": records, "part-*": payloads}.items():
        for path in (folder / "trace").rglob(name):
            data = path.read_bytes()
            path.write_bytes(data[: int(share * len(data))])
    return folder


def content(folder):
    trace = {
        path.relative_to(folder): path.read_bytes() for path in folder.glob("trace/**/*") if path.is_file()
    }
    return trace, (folder / "summary.json").read_bytes()


@pytest.mark.parametrize(
    ("records", "payloads"), [(0, 0), (0.01, 0.9), (0.63, 0.2), (0.999, 1), (1, 0.5), (1, 1)]
)
def test_a_resumed_run_is_the_uninterrupted_one_byte_for_byte(whole, tmp_path, records, payloads):
    folder = cut_off(whole, tmp_path / "run", records, payloads)
    assert wareyard("run", whole[0], *LOCAL, "--out", folder, "--resume").status == 0
    assert content(folder) == content(whole[1])


@pytest.mark.parametrize(
    ("arguments", "words"), [(["--seed", "1"], "differs in seed"), (["--compare"], "differs in --compare")]
)
def test_another_run_is_not_resumed_over_it(whole, tmp_path, arguments, words):
    folder = cut_off(whole, tmp_path / "run")
    before = (folder / "trace/records").read_bytes()
    said = wareyard("run", whole[0], *LOCAL, "--out", folder, "--resume", *arguments)
    assert said.status == 2 and words in said.err and (folder / "trace/records").read_bytes() == before


def test_a_trace_that_the_run_does_not_repeat_is_left_as_it_is(whole, tmp_path):
    folder = cut_off(whole, tmp_path / "run")
    damaged = (folder / "trace/lane-1/records").read_bytes()[:-9] + b"different"
    (folder / "trace/lane-1/records").write_bytes(damaged)
    said = wareyard("run", whole[0], *LOCAL, "--out", folder, "--resume")
    assert said.status == 1 and "does not repeat itself" in said.err
    assert (folder / "trace/lane-1/records").read_bytes() == damaged


@pytest.mark.parametrize(
    ("harm", "words"),
    [
        (lambda keys: keys.unlink(), "are missing"),
        (lambda keys: shutil.rmtree(keys.parent), "are missing"),
        (lambda keys: keys.write_bytes(b""), "are damaged"),
        (lambda keys: Secrets.draw(2).save(keys), "are another run's"),
    ],
    ids=["no keys", "no private folder", "empty keys", "other keys"],
)
def test_without_its_keys_a_run_is_not_resumed_and_nothing_changes(whole, tmp_path, harm, words):
    folder = cut_off(whole, tmp_path / "run", records=0.95)
    harm(folder / "private/keys")
    before = {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
    said = wareyard("run", whole[0], *LOCAL, "--out", folder, "--resume")
    assert said.status == 2 and f"keys {words}" in said.err
    assert {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")} == before


def test_a_run_killed_before_it_had_keys_is_resumed_and_its_partial_files_are_cleared(whole, tmp_path):
    (private := tmp_path / "run/private").mkdir(parents=True)
    shutil.copy(whole[1] / "private/scenario.json", private)
    for name in (".keys.partial", ".market.sqlite.4321.partial"):
        (private / name).write_bytes(b"half")
    assert wareyard("run", whole[0], *LOCAL, "--out", private.parent, "--resume").status == 0
    assert content(private.parent)[1] == content(whole[1])[1] and not list(private.glob("*.partial"))


def test_a_killed_redaction_can_be_repeated(whole, tmp_path):
    (tmp_path / ".trace.partial").mkdir()
    (tmp_path / ".trace.partial/records").write_bytes(b"half")
    assert wareyard("trace", whole[1], "--redact", tmp_path).status == 0
    assert list(tmp_path.iterdir()) == [tmp_path / "trace"] and wareyard("verify", tmp_path).status == 0


def test_the_keys_and_their_names_are_on_disk_before_the_trace_begins(whole, tmp_path, monkeypatch):
    folder, fsync, synced = tmp_path / "run", os.fsync, set()

    def watched(descriptor):
        if not (folder / "trace").exists():
            synced.add((os.fstat(descriptor).st_ino, (folder / "private/keys").exists()))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", watched)
    assert wareyard("run", whole[0], *LOCAL, "--out", folder).status == 0
    keys_named = {"private/scenario.json": False, "private/keys": False, "private": True, ".": True}
    assert {((folder / name).stat().st_ino, named) for name, named in keys_named.items()} <= synced


def test_a_run_that_is_still_going_is_not_resumed(whole, tmp_path):
    folder = cut_off(whole, tmp_path / "run")
    with FileLock(folder / "private/lock"):
        assert "Another run is writing" in wareyard("run", whole[0], *LOCAL, "--out", folder, "--resume").err


@pytest.mark.root
@pytest.mark.slow
def test_a_full_disk_stops_the_run_cleanly_and_it_can_be_resumed(whole, tmp_path):
    (tmp_path / "disk").mkdir()
    script = """
        mount -t tmpfs -o size=24k none disk
        "$@"; echo "first $?"
        mount -o remount,size=20m disk
        "$@" --resume && cp -r disk/run run
    """
    command = [sys.executable, "-m", "wareyard", "run", whole[0], *LOCAL, "--out", "disk/run"]
    ran = subprocess.run(
        ["unshare", "--mount", "sh", "-c", script, "-", *command],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    )
    assert "first 1" in ran.stdout and "No space left" in ran.stderr and "Traceback" not in ran.stderr
    assert json.loads((tmp_path / "run/summary.json").read_bytes()) == json.loads(content(whole[1])[1])
    assert wareyard("verify", tmp_path / "run").status == 0
