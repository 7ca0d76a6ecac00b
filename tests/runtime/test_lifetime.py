"""What a run leaves behind, in the process that called it and on the machine."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

from support.processes import marked_environment, survivors
from support.small import write_market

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


@pytest.mark.parametrize("sign", ["gcs_server", "ray::"], ids=["while Ray starts", "while parties work"])
def test_ctrl_c_leaves_no_process_behind(tmp_path, sign):
    environment = marked_environment()
    command = [sys.executable, "-m", "wareyard", "run", "flights", "--workers", "1"]
    with subprocess.Popen(
        command,
        env=environment,
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=heed_ctrl_c,
    ) as run:
        while not any(sign in " ".join(words) for words in survivors(environment)):
            assert run.poll() is None
            time.sleep(0.05)
        os.killpg(run.pid, signal.SIGINT)  # A terminal signals the whole group.
        said = run.communicate(timeout=120)[1].decode()
    assert (run.returncode, survivors(environment)) == (130, [])
    assert said.endswith("interrupted.\n") and "Traceback" not in said
    assert not (tmp_path / "runs/flights/summary.json").exists()
