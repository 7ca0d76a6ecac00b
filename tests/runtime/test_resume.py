import json
import shutil
import subprocess
import sys

import pytest
from filelock import FileLock

from support.small import wareyard, write_market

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
    for name, share in {"records": records, "payloads": payloads}.items():
        data = (folder / "trace" / name).read_bytes()
        (folder / "trace" / name).write_bytes(data[: int(share * len(data))])
    return folder


def content(folder):
    return [(folder / name).read_bytes() for name in ("trace/records", "trace/payloads", "summary.json")]


@pytest.mark.parametrize(("records", "payloads"), [(0, 0), (0.01, 0.9), (0.63, 0.2), (0.999, 1), (1, 1)])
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
    damaged = (folder / "trace/records").read_bytes()[:-9] + b"different"
    (folder / "trace/records").write_bytes(damaged)
    said = wareyard("run", whole[0], *LOCAL, "--out", folder, "--resume")
    assert said.status == 1 and "does not repeat itself" in said.err
    assert (folder / "trace/records").read_bytes() == damaged


def test_a_run_that_is_still_going_is_not_resumed(whole, tmp_path):
    folder = cut_off(whole, tmp_path / "run")
    with FileLock(folder / "private/lock"):
        assert "Another run is writing" in wareyard("run", whole[0], *LOCAL, "--out", folder, "--resume").err


@pytest.mark.root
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
    assert json.loads((tmp_path / "run/summary.json").read_bytes()) == json.loads(content(whole[1])[2])
    assert wareyard("verify", tmp_path / "run").status == 0
