"""The tests share one cluster, and the last of them kills one of its nodes."""

import json
import socket
import subprocess
import sys
import time

import pytest

import wareyard
from support.cluster import IPS, certificates, two_nodes
from support.learners import SOURCE
from support.small import wareyard as command
from support.small import write_market


@pytest.fixture(scope="module")
def cluster():
    with two_nodes() as started:
        yield started


def start_run(cluster, folder, *arguments, **environment):
    run = [sys.executable, "-m", "wareyard", "run", write_market(folder), "--out", folder / "run"]
    return subprocess.Popen(
        cluster.on(0, *run, "--address", cluster.address, *arguments),
        env=cluster.environment | environment,
        stderr=subprocess.PIPE,
        text=True,
    )


def refusal(cluster, folder, *arguments, **environment):
    run = start_run(cluster, folder, *arguments, **environment)
    said = run.communicate(timeout=180)[1]
    assert run.returncode == 2 and "Traceback" not in said and not (folder / "run").exists(), said
    return said


@pytest.mark.ray
def test_an_address_where_nothing_answers_is_refused(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        said = command("run", write_market(tmp_path), "--address", f"127.0.0.1:{deaf.getsockname()[1]}")
    assert said.status == 2 and "Nothing answers" in said.err


@pytest.mark.slow
@pytest.mark.root
@pytest.mark.ray
class TestTwoNodes:
    def test_a_wrong_token_is_named(self, cluster, tmp_path):
        assert "token is missing or wrong" in refusal(cluster, tmp_path, RAY_AUTH_TOKEN="0" * 64)

    def test_missing_tls_is_named(self, cluster, tmp_path):
        assert "RAY_USE_TLS" in refusal(cluster, tmp_path, RAY_USE_TLS="0")

    def test_a_strangers_certificate_is_named(self, cluster, tmp_path):
        assert "CERTIFICATE_VERIFY_FAILED" in refusal(cluster, tmp_path, **certificates(tmp_path))

    def test_too_few_cpus_are_named(self, cluster, tmp_path):
        assert "2 CPUs, which is too few for 3" in refusal(cluster, tmp_path, "--workers", "3")

    def test_another_version_is_named(self, cluster, tmp_path):
        (tmp_path / "site/wareyard-9.9.dist-info").mkdir(parents=True)
        (tmp_path / "site/wareyard-9.9.dist-info/METADATA").write_text("Name: wareyard\nVersion: 9.9\n")
        path = f"{tmp_path / 'site'}:{cluster.environment['PYTHONPATH']}"
        assert "this one has 9.9" in refusal(cluster, tmp_path, PYTHONPATH=path)

    @pytest.mark.parametrize(
        ("there", "words"),
        [(None, "No module named 'mine'"), (SOURCE.format(2), "differs from the one here")],
    )
    def test_a_learner_that_a_node_lacks_is_named(self, cluster, tmp_path, there, words):
        for name, source in {"here": SOURCE.format(1), "there": there}.items():
            (tmp_path / name).mkdir()
            if source:
                (tmp_path / name / "mine.py").write_text(source)
        subprocess.run(cluster.on(1, "mount", "--bind", tmp_path / "there", tmp_path / "here"), check=True)
        learners = 'developers.learners=[{kind="estimator", path="mine.make"}]'
        path = f"{tmp_path / 'here'}:{cluster.environment['PYTHONPATH']}"
        said = refusal(cluster, tmp_path, "--set", learners, PYTHONPATH=path)
        assert f"On the node {IPS[1]}" in said and words in said

    @pytest.mark.parametrize("node_dies", [False, True])
    def test_the_digest_is_that_of_one_process(self, cluster, tmp_path, node_dies):
        before = cluster.actors(1)
        run = start_run(cluster, tmp_path)
        while run.poll() is None and cluster.actors(1) == before:
            time.sleep(0.02)
        assert cluster.actors(1) > before, f"no host was placed on the second node: {run.communicate()[1]}"
        if node_dies:
            cluster.kill(1)
        said = run.communicate(timeout=240)[1]
        assert run.returncode == 0 and ("Rebuilding" in said) == node_dies, said
        alone = wareyard.run(tmp_path / "shops.toml", out=tmp_path / "alone", backend="local", progress=False)
        assert json.loads((tmp_path / "run/summary.json").read_bytes()) == alone.summary
