"""Runs that lose their driver or their head. Each has a Ray of its own, in a process of its own."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import psutil
import pytest

from support.processes import marked_environment, survivors
from support.small import wareyard, write_market

pytestmark = [pytest.mark.ray, pytest.mark.slow]

HEAD_DIES = """
import pathlib, psutil, sys
from support.scripted import Scripted, play
from wareyard.errors import RunError
from wareyard.runtime.backend import open_backend
from wareyard.runtime.ray_backend import head

head._PATIENCE_SECONDS = 0
try:
    with open_backend("ray", 1) as backend:
        (server,) = [child for child in psutil.Process().children() if child.name() == "gcs_server"]
        server.kill()
        server.wait()
        play(pathlib.Path(sys.argv[1]), [Scripted("a")], backend=backend)
except RunError as error:
    print(error)
"""


def test_a_lost_head_is_named_and_leaves_no_process_behind(tmp_path):
    environment = marked_environment()
    command = [sys.executable, "-c", HEAD_DIES, tmp_path]
    ran = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=180)
    assert ran.returncode == 0 and "no longer answers" in ran.stdout and "--resume" in ran.stdout, ran.stderr
    assert survivors(environment) == []


def test_a_killed_driver_is_resumed_to_the_same_summary(tmp_path):
    scenario, out = write_market(tmp_path), tmp_path / "run"
    command = [sys.executable, "-m", "wareyard", "run", scenario, "--workers", "1", "--out", out]
    with (
        tempfile.TemporaryDirectory(prefix="wy", dir="/tmp") as litter,
        subprocess.Popen(command, env=marked_environment(TMPDIR=litter), stderr=subprocess.DEVNULL) as run,
    ):
        while not any(out.glob("trace/lane-0/part-*")):
            assert run.poll() is None
            time.sleep(0.005)
        driver = psutil.Process(run.pid)
        driver.suspend()
        for process in [driver, *driver.children(recursive=True)]:
            with suppress(psutil.Error):
                process.kill()
    assert not (out / "summary.json").exists()

    for folder, *resume in [(out, "--resume"), (tmp_path / "calm",)]:
        assert wareyard("run", scenario, "--backend", "local", "--out", folder, *resume).status == 0
    resumed, calm = (json.loads((tmp_path / name / "summary.json").read_bytes()) for name in ("run", "calm"))
    assert resumed == calm
