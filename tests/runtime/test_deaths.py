"""What the message says when a worker, its node or the head is lost."""

import ctypes
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial

import pytest

from support.cluster import IPS, nodes
from wareyard.errors import WorkerDiedError
from wareyard.runtime.backend import open_backend

pytestmark = [pytest.mark.ray, pytest.mark.slow]


def death(backend, make, *call):
    with pytest.raises(WorkerDiedError) as died:
        backend.result(backend.call(backend.start(make), *call))
    assert "\n" not in str(died.value)
    return str(died.value)


@pytest.fixture(scope="class")
def backend():
    with open_backend("ray", 1) as opened:
        yield opened


class TestOneMachine:
    @pytest.mark.parametrize(
        ("end", "words"),
        [
            (partial(sys.exit, 3), "exited with code 3 on the node 127.0.0.1"),
            (partial(ctypes.string_at, 0), "crashed with SIGSEGV"),
            (partial(signal.raise_signal, signal.SIGKILL), "sent SIGKILL"),
        ],
        ids=["exit", "crash", "kill"],
    )
    def test_how_a_process_ended_is_named(self, backend, end, words):
        assert words in death(backend, partial(partial, end), "__call__")

    def test_an_exception_in_the_constructor_is_named(self, backend):
        said = death(backend, partial(int, "many"), "conjugate")
        assert said.endswith("because of ValueError: invalid literal for int() with base 10: 'many'.")


def test_rays_own_notices_stay_out_of_the_results(capfd):
    with open_backend("ray", 1):
        from wareyard.runtime.ray_backend import ray

        out = err = ""
        for _ in range(300):  # Its listener subscribes a moment after the start.
            ray._private.utils.push_error_to_driver(ray._private.worker.global_worker, "test", "a notice")
            time.sleep(0.1)
            out, err = map(str.__add__, (out, err), capfd.readouterr())
            if "a notice" in out + err:
                break
    assert out == "" and "a notice" in err


def test_a_lack_of_memory_is_named(monkeypatch):
    monkeypatch.setenv("RAY_memory_usage_threshold", "0.001")
    with open_backend("ray", 1) as backend:
        said = death(backend, partial(partial, time.sleep, 120), "__call__")
    assert re.search(r"ran out of memory \([\d.]+ of [\d.]+ GB in use\)", said), said


AT_WORK = """
import sys, time
from functools import partial
from wareyard.errors import RunError
from wareyard.runtime.backend import open_backend
from wareyard.runtime.ray_backend import head, ray
from wareyard.runtime.ray_backend.cluster import working_nodes

try:
    with open_backend("ray", None, "auto") as backend:
        head._PATIENCE_SECONDS = 1
        (node,) = [node["NodeID"] for node in ray.nodes() if node["NodeManagerAddress"] == sys.argv[1]]
        # Left to itself, the backend must choose the only node that has a CPU.
        start = backend.start if node in working_nodes() else partial(backend._start_on, node)
        worker = start(partial(partial, time.sleep, 0.05))
        assert ray.get(worker.__ray_call__.remote(lambda _: ray.util.get_node_ip_address())) == sys.argv[1]
        backend.result(backend.call(worker, "__call__"))
        print("at work", flush=True)
        while True:
            backend.result(backend.call(worker, "__call__"))
except RunError as error:
    print(error, "Ray is left running:", ray.is_initialized())
"""


@contextmanager
def at_work(cluster, node, worker):
    """A driver on one node that keeps calling a worker on the same or another."""
    command = cluster.driver(sys.executable, "-c", AT_WORK, IPS[worker], node=node)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=cluster.environment, text=True, **pipes) as driver:
        try:
            assert driver.stdout.readline() == "at work\n", driver.communicate(timeout=10)
            yield driver
        except BaseException:
            cluster.kill(node)
            raise


def last_words(driver):
    said, logged = driver.communicate(timeout=180)
    assert driver.returncode == 0 and "Traceback" not in logged, logged
    assert said.endswith("Ray is left running: False\n")
    return said


@pytest.fixture(scope="class")
def cluster():
    with nodes(3, cpus=[0, 1, 0]) as started:
        yield started


@pytest.mark.root
class TestThreeNodes:
    def test_a_dead_node_is_named(self, cluster):
        with at_work(cluster, 0, worker=2) as driver:
            cluster.kill(2)
            assert f"its node {IPS[2]} is dead" in last_words(driver)

    def test_a_head_that_loses_its_address_ends_the_runs_on_it_and_on_another_node(self, cluster):
        # The second driver is on the node of its worker, which goes on answering it.
        with at_work(cluster, 0, worker=1) as near, at_work(cluster, 1, worker=1) as far:
            cluster.drop_address(0)
            for driver in (near, far):
                assert f"Ray's head at {cluster.address} no longer answers" in last_words(driver)
