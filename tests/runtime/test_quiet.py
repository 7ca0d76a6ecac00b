"""Watches every socket and child process of a real run."""

import ipaddress
import os
import re
import subprocess
import sys

import pytest

from support.small import write_market
from wareyard.errors import RunError
from wareyard.runtime.backend import open_backend

ADDRESS = re.compile(r'inet_addr\("([^"]+)"\)|inet_pton\(AF_INET6, "([^"]+)"')
CALLS = "connect,bind,sendto,sendmsg,sendmmsg,execve"


def watched(command, folder):
    """The system calls of a command, run where only loopback exists and with none of the switches set."""
    home = folder / "home"
    home.mkdir()
    # A second guard: should the product's own switch fail, this file stops Ray's cloud probe.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("RAY_", "ORT_"))} | {
        "HOME": str(home)
    }
    strace = [
        "strace",
        "-f",
        "-qq",
        "-v",
        "--seccomp-bpf",
        "-s",
        "300",
        "-e",
        f"trace={CALLS}",
        "-o",
        folder / "calls",
    ]
    namespace = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    subprocess.run([*namespace, *strace, *command], env=environment, cwd=folder, check=True, timeout=600)
    return (folder / "calls").read_text(errors="replace").splitlines(), home


def beyond_loopback(calls):
    """Calls that name another address, or that ask a name server."""

    def is_loopback(text):
        address = ipaddress.ip_address(text)
        return (getattr(address, "ipv4_mapped", None) or address).is_loopback

    return [
        call
        for call in calls
        if "htons(53)" in call or not all(is_loopback(v4 or v6) for v4, v6 in ADDRESS.findall(call))
    ]


@pytest.mark.root
def test_the_watcher_notices_a_socket_that_listens_everywhere(tmp_path):
    calls, _ = watched(
        [sys.executable, "-c", "import socket; socket.socket().bind(('0.0.0.0', 0))"], tmp_path
    )
    assert len(beyond_loopback(calls)) == 1


@pytest.mark.root
@pytest.mark.ray
@pytest.mark.slow
def test_a_run_stays_on_loopback_and_starts_no_telemetry(tmp_path):
    command = [sys.executable, "-m", "wareyard", "run", write_market(tmp_path), "--workers", "1"]
    calls, home = watched(command, tmp_path)
    assert sum(bool(ADDRESS.search(call)) for call in calls) > 10
    assert beyond_loopback(calls) == []
    started = [call for call in calls if "execve(" in call]
    assert not [call for call in started if "dashboard/dashboard.py" in call]
    workers = [call for call in started if "default_worker.py" in call]
    assert len(workers) >= 3
    assert all("ORT_DISABLE_TELEMETRY=1" in call and "RAY_USAGE_STATS_ENABLED=0" in call for call in workers)
    assert [path.name for path in home.rglob("*") if path.is_file()] == ["ray_bootstrap_config.yaml"]


@pytest.mark.ray
@pytest.mark.parametrize("gone", ["start_api_server", "ENABLE_RAY_CLUSTER", "enable_auto_connect"])
def test_ray_is_not_started_if_a_switch_is_gone_and_the_others_are_put_back(monkeypatch, gone):
    from wareyard.runtime.ray_backend import ray

    private = ray._private
    owners = {
        "start_api_server": private.node.Node,
        "ENABLE_RAY_CLUSTER": private.ray_constants,
        "enable_auto_connect": private.auto_init_hook,
    }
    monkeypatch.delattr(owners[gone], gone)
    monkeypatch.setattr(ray, "init", lambda **_: pytest.fail("Ray was started"))
    before = [getattr(owner, name, None) for name, owner in owners.items()]
    with pytest.raises(RunError, match="lacks a switch"), open_backend("ray", 1):
        pass
    assert [getattr(owner, name, None) for name, owner in owners.items()] == before
    assert private.node.Node.start_monitor.__module__ == "ray._private.node"
