import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext
from pickle import loads

import numpy as np
import psutil
import pytest
from joblib.externals.loky.backend.reduction import dumps
from threadpoolctl import threadpool_info

from support.audits import clinics, run, run_market
from support.processes import marked_environment, survivors
from wareyard import audit_run
from wareyard.audit import workers
from wareyard.audit.findings.statistics import quantiles
from wareyard.cli.main import main
from wareyard.errors import InputError, WorkerDiedError
from wareyard.progress import SILENT

# It has no guard, and would print twice if a worker ran it again.
SCRIPT = """
import sys, wareyard
print("began", flush=True)
try:
    wareyard.audit_run(sys.argv[1], out="out", workers=2, effort=int(sys.argv[2]), progress=True)
except (KeyboardInterrupt, wareyard.WareyardError) as error:
    print(type(error).__name__, error)
"""


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return run_market(tmp_path_factory.mktemp("small"), table=clinics(count=2, rows=60, columns=3))


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    home = tmp_path_factory.mktemp("private")
    scenario = {"data": {"source": "generated", "generated": {"parts": 4, "rows": 300}}}
    return run(home, scenario, {"privacy.epsilon": 8}).folder


class AtOnce:
    """A pool with no process. It works on copies of the arguments, as workers do."""

    count, result = 2, staticmethod(Future.result)

    def submit(self, function, *arguments):
        future = Future()
        future.set_result(function(*loads(dumps(arguments))))
        return future


def test_a_small_audit_starts_no_process_and_shared_work_gives_the_same(small, monkeypatch):
    monkeypatch.setattr("joblib.externals.loky.ProcessPoolExecutor", None)
    alone = small.audit()
    monkeypatch.setattr("wareyard.api.audit.open_workers", lambda *_: nullcontext(AtOnce()))
    assert small.audit(workers=2) == alone


@pytest.mark.parametrize("count", [0, -1, 1.5, "2"])
def test_a_wrong_number_of_workers_is_refused(tmp_path, count):
    with pytest.raises(InputError, match="workers must be"):
        audit_run(tmp_path, workers=count)


def test_workers_need_a_run(capsys):
    assert main(["audit", "--model", "m", "--members", "a", "--controls", "b", "--workers", "2"]) == 2
    assert "--workers needs a run's folder" in capsys.readouterr().err


@pytest.mark.parametrize("size", [1, 2, 7, 400])
def test_quantiles_are_numpys_bit_for_bit(size):
    rng = np.random.default_rng(size)
    values, shares = rng.normal(size=(4, size)).round(2).astype(np.float32), np.r_[0, 0.5, 1, rng.random(500)]
    np.testing.assert_array_equal(quantiles(values, shares), np.quantile(values, shares), strict=True)


@pytest.mark.slow
def test_a_worker_is_quiet_has_one_thread_and_ends_with_the_block(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    with workers.open_workers(2, SILENT) as pool:
        process = psutil.Process(pool.submit(os.getpid).result())
        assert process.environ()["ORT_DISABLE_TELEMETRY"] == process.environ()["OMP_NUM_THREADS"] == "1"
        assert {each["num_threads"] for each in pool.submit(threadpool_info).result()} == {1}
    assert not process.is_running() and os.environ["OMP_NUM_THREADS"] == "4"


@pytest.mark.slow
def test_a_worker_that_dies_in_the_middle_of_a_message_leaves_nothing_waiting():
    def die_halfway():
        from multiprocessing.connection import Connection

        Connection._send_bytes = lambda self, data: (self._send(b"\0\1\0\0half"), os._exit(1))

    before = set(threading.enumerate())
    with pytest.raises(WorkerDiedError), workers.open_workers(2, SILENT) as pool:
        dying = pool.submit(die_halfway)
        for _ in range(8):
            pool.submit(len, bytes(2**20))
        pool.result(dying)
    for thread in set(threading.enumerate()) - before:
        thread.join(10)
        assert not thread.is_alive()


@contextmanager
def script(folder, home, effort):
    (home / "mine.py").write_text(SCRIPT, encoding="utf-8")
    (home / "cwd").mkdir()
    (home / "tmp").mkdir()
    (home / "cwd" / "joblib.py").write_text(
        "print('It ran what the working folder holds.')", encoding="utf-8"
    )
    environment = marked_environment(TMPDIR=str(home / "tmp"))
    with subprocess.Popen(
        [sys.executable, home / "mine.py", folder, str(effort)],
        cwd=home / "cwd",
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()
    deadline = time.monotonic() + 10
    while survivors(environment) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert survivors(environment) == [] and list((home / "tmp").iterdir()) == []


@pytest.mark.slow
def test_one_worker_and_two_write_the_same_from_a_script_with_no_guard(private, tmp_path):
    with script(private, tmp_path, 1) as process:
        assert process.communicate(timeout=120)[0] == "began\n"
    assert audit_run(private, out=tmp_path / "alone", workers=1)["trials"]
    assert (tmp_path / "alone/audit.json").read_bytes() == (tmp_path / "cwd/out/audit.json").read_bytes()


def kill_a_worker(pid):
    next(each for each in psutil.Process(pid).children() if "--process-name" in each.cmdline()).kill()


@pytest.mark.slow
@pytest.mark.parametrize("stage", ["Verifying", "Attacking: setup"])
@pytest.mark.parametrize(
    ("stop", "said"),
    [
        (lambda pid: os.killpg(pid, signal.SIGINT), "KeyboardInterrupt"),
        (lambda pid: os.kill(pid, signal.SIGTERM), "KeyboardInterrupt"),
        (kill_a_worker, "WorkerDiedError A worker of the audit died"),
        (lambda pid: os.kill(pid, signal.SIGKILL), None),
    ],
    ids=["ctrl-c", "sigterm", "dead worker", "sigkill"],
)
def test_a_stopped_audit_leaves_no_file_and_no_process(private, tmp_path, stage, stop, said):
    with script(private, tmp_path, 64) as process:
        assert any(line.startswith(stage) for line in process.stderr)
        stop(process.pid)
        out, err = process.communicate(timeout=30)
    assert not (tmp_path / "cwd/out").exists()
    if said:
        assert out.startswith(f"began\n{said}") and "Traceback" not in err and "Warning" not in err
