"""What a run leaves behind, in the process that called it and on the machine."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.processes import marked_environment, survivors
from support.small import write_market
from wareyard.signals import sigterm_as_interrupt

pytestmark = pytest.mark.ray

TEN_RUNS = """
import gc, json, logging, os, random, signal, sys, threading
import numpy, psutil, wareyard

def state():
    gc.collect()
    me = psutil.Process()
    return {
        "children": len(me.children(recursive=True)),
        "files": me.num_fds(),
        "threads": me.num_threads(),
        "megabytes": me.memory_info().rss / 2**20,
        "environment": dict(os.environ),
        "globals": repr((
            logging.root.handlers, logging.root.level, logging.getLogRecordFactory(), random.getstate(),
            numpy.random.get_state()[1].tolist(),
            signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM),
        )),
    }

states, digests = [state()], set()
for _ in range(10):
    digests.add(wareyard.run(sys.argv[1], workers=1, progress=False).digest)
    states.append(state())
print(json.dumps([len(digests), states]))
"""


@pytest.mark.slow
def test_ten_runs_in_one_process_leak_nothing(tmp_path):
    environment = marked_environment()
    command = [sys.executable, "-c", TEN_RUNS, write_market(tmp_path)]
    printed = subprocess.run(
        command, env=environment, cwd=tmp_path, check=True, stdout=subprocess.PIPE
    ).stdout
    digests, (before, _, second, *_, last) = json.loads(printed)
    assert digests == 1 and len(list((tmp_path / "runs").iterdir())) == 10
    assert last["children"] == 0 and survivors(environment) == []
    assert last["globals"] == before["globals"]
    changed = {name for name, _ in last["environment"].items() ^ before["environment"].items()}
    assert all(
        name.startswith(("KMP_", "RAY_CLIENT_MODE")) for name in changed
    )  # Libraries' imports set these.
    # Ray's threads end in their own time, so allow for stragglers, but not for one leaked in each run.
    assert last["files"] < second["files"] + 8 and last["threads"] < second["threads"] + 8
    assert last["megabytes"] < second["megabytes"] + 30


def heed_ctrl_c():
    """A shell that runs the tests in the background has them ignore it, and their children too."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.fixture
def temp():
    """Short enough for Ray's sockets."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield Path(folder)


@contextmanager
def running_until(sign, folder, temp):
    """A run and its environment, once one of its processes has `sign` in its command line."""
    environment = marked_environment(TMPDIR=str(temp))
    command = [sys.executable, "-m", "wareyard", "run", "flights", "--workers", "1"]
    with subprocess.Popen(
        command,
        env=environment,
        cwd=folder,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=heed_ctrl_c,
    ) as run:
        while not any(sign in " ".join(words) for words in survivors(environment)):
            assert run.poll() is None
            time.sleep(0.05)
        yield run, environment


@pytest.mark.parametrize(
    ("sign", "number"),
    [
        ("gcs_server", signal.SIGINT),
        ("ray::_Worker", signal.SIGINT),
        ("ray::_Worker", signal.SIGTERM),
    ],
    ids=["Ctrl-C while Ray starts", "Ctrl-C at work", "SIGTERM at work"],
)
@pytest.mark.slow
def test_an_interrupted_run_says_so_and_leaves_nothing_behind(tmp_path, temp, sign, number):
    with running_until(sign, tmp_path, temp) as (run, environment):
        os.killpg(run.pid, number)  # A terminal signals the whole group, and so does `timeout`.
        said = run.communicate(timeout=120)[1].decode()
    assert (run.returncode, survivors(environment), list(temp.iterdir())) == (130, [], [])
    assert said.endswith("interrupted.\n") and "Traceback" not in said and "SIGTERM" not in said
    assert not (tmp_path / "runs/flights/summary.json").exists()


@pytest.mark.slow
def test_after_sigkill_rays_processes_and_its_private_folder_are_removed(tmp_path, temp):
    with running_until("ray::_Worker", tmp_path, temp) as (run, environment):
        (folder,) = temp.iterdir()
        assert folder.stat().st_mode & 0o777 == 0o700
        run.kill()
    while any("reaper.py" in " ".join(words) for words in survivors(environment)):
        time.sleep(0.05)
    assert (survivors(environment), list(temp.iterdir())) == ([], [])


def test_a_start_clears_what_a_dead_driver_left_and_nothing_else(temp, monkeypatch):
    from wareyard.runtime.ray_backend.reaper import MARK
    from wareyard.runtime.ray_backend.workspace import workspace

    def agent(folder):
        return subprocess.Popen(["cat"], stdin=subprocess.PIPE, env=os.environ | {MARK: str(folder)})

    monkeypatch.setattr(tempfile, "tempdir", str(temp))
    (foreign := temp / "wyoming").mkdir()
    with workspace() as live:
        dead = shutil.copytree(live, temp / "wydead")  # The same files, but nobody holds the lock.
        with agent(live) as working, agent(dead) as orphan, workspace() as new:
            assert set(temp.iterdir()) == {foreign, live, new}
            assert (working.poll(), orphan.wait(60)) == (None, -signal.SIGKILL)


def test_a_programs_own_handler_of_sigterm_is_kept():
    heard = []
    before = signal.signal(signal.SIGTERM, lambda number, _: heard.append(number))
    try:
        with sigterm_as_interrupt():
            signal.raise_signal(signal.SIGTERM)
    finally:
        signal.signal(signal.SIGTERM, before)
    assert heard == [signal.SIGTERM]
