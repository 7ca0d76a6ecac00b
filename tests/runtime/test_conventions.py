"""Which Ray a run uses, and what it leaves for a caller who uses Ray too."""

import json
import os
import subprocess
import sys
import tempfile

import pytest

from support.small import wareyard, write_market
from wareyard.runtime.address import choose_target


@pytest.mark.parametrize(
    ("given", "variable", "address", "source"),
    [
        (None, "", "local", "--address"),
        (None, "local", "local", "RAY_ADDRESS"),
        (None, "auto", "auto", "RAY_ADDRESS"),
        (None, "head:6379", "head:6379", "RAY_ADDRESS"),
        ("auto", "head:6379", "head:6379", "RAY_ADDRESS"),
        ("auto", "local", "auto", "--address"),
        ("other:1234", "head:6379", "other:1234", "--address"),
        ("local", "http://head:8265", "local", "--address"),
    ],
)
def test_a_given_address_comes_before_the_variable(monkeypatch, given, variable, address, source):
    monkeypatch.setenv("RAY_ADDRESS", variable)
    assert choose_target(given) == (address, source)


@pytest.mark.ray
@pytest.mark.parametrize("command", ["run", "sweep"])
@pytest.mark.parametrize(
    ("address", "words"),
    [
        ("ray://127.0.0.1:10001", "is for Ray Client"),
        ("http://127.0.0.1:8265", "Ray's dashboard"),
        ("127.0.0.1", "HOST:PORT"),
    ],
)
def test_an_address_of_another_kind_is_refused(tmp_path, monkeypatch, command, address, words):
    arguments = command, write_market(tmp_path), "--out", tmp_path / "out"
    given = wareyard(*arguments, "--address", address)
    monkeypatch.setenv("RAY_ADDRESS", address)
    inherited = wareyard(*arguments)
    assert (given.status, inherited.status) == (2, 2) and not (tmp_path / "out").exists()
    assert words in given.err and words in inherited.err and "wareyard: RAY_ADDRESS: " in inherited.err


def test_the_local_backend_ignores_the_variable(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "ray://127.0.0.1:10001")
    said = wareyard("run", write_market(tmp_path), "--backend", "local", "--out", tmp_path / "out")
    assert said.status == 0 and "Ray" not in said.err


@pytest.mark.ray
@pytest.mark.root
@pytest.mark.slow
def test_auto_without_a_cluster_starts_none(tmp_path):
    alone = ["unshare", "--net", "--pid", "--fork", "--mount-proc"]  # No other Ray can be found from there.
    run = [sys.executable, "-m", "wareyard", "run", write_market(tmp_path), "--out", tmp_path / "out"]
    ran = subprocess.run(
        [*alone, *run], env=os.environ | {"RAY_ADDRESS": "auto"}, capture_output=True, text=True
    )
    assert ran.returncode == 2 and not (tmp_path / "out").exists(), ran.stderr
    assert "no Ray cluster is running" in ran.stderr and "comes from RAY_ADDRESS" in ran.stderr


IN_TURN = """
import json, logging, os, sys
from functools import partial
from wareyard.errors import InputError
from wareyard.progress import shown
from wareyard.runtime.backend import open_backend
from wareyard.runtime.ray_backend.start import quiet_switches, ray

def token():
    return ray._raylet.AuthenticationTokenLoader.instance().get_raw_token()

def state():
    spread = ray._private.ray_constants.ENABLE_RAY_CLUSTER
    return dict(os.environ), logging.getLogger("ray").level, spread, ray.is_initialized()

def ours(address):
    before = state()
    with shown() as progress, open_backend("ray", 1, address, (), progress) as backend:
        assert backend.result(backend.call(backend.start(partial(list, "a")), "copy")) == ["a"]
        used = token()
    assert state() == before
    return used

tokens = [ours("local")]
del os.environ["RAY_JOB_CONFIG_JSON_ENV_VAR"]
with quiet_switches():
    ray.init(
        address="local", num_cpus=1, num_gpus=0, resources={"TPU": 0}, include_dashboard=False,
        object_store_memory=2**27,
    )
    tokens.append(ours(None))
    try:
        ours("local")
    except InputError as error:
        print(error, file=sys.stderr)
    assert ray.get(ray.put(1)) == 1
    ray.shutdown()
print(json.dumps([*tokens, ours("local"), token(), ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV]))
"""


@pytest.mark.ray
@pytest.mark.slow
def test_the_callers_ray_works_after_ours_with_ours_and_before_ours(tmp_path):
    home, theirs = tmp_path, "7" * 64
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    # A Ray of our own has no use for a job's address or packages, and the caller's Ray comes before both.
    job = {"runtime_env": {"working_dir": "gcs://_ray_pkg_0123.zip"}, "metadata": {}}
    environment = {"RAY_ADDRESS": "ray://127.0.0.1:1", "RAY_JOB_CONFIG_JSON_ENV_VAR": json.dumps(job)}
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        environment |= {"RAY_AUTH_TOKEN": theirs, "HOME": str(home), "TMPDIR": short}
        ran = subprocess.run(
            [sys.executable, "-c", IN_TURN],
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=300,
        )
    assert ran.returncode == 0, ran.stderr
    first, shared, last, left, follows_uv = json.loads(ran.stdout.splitlines()[-1])
    assert shared == left == theirs and theirs not in (first, last) and follows_uv
    assert "Using the Ray that this program started or joined, at 127.0.0.1:" in ran.stderr
    assert ": 1 node, 1 CPU." in ran.stderr and "Ray is already running in this process" in ran.stderr
