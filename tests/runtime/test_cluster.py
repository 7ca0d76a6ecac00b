"""Most tests share one cluster, and the last of those kills one of its nodes."""

import json
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

import wareyard
from support.cluster import IPS, certificates, nodes, two_nodes
from support.learners import SOURCE
from support.small import wareyard as command
from support.small import write_market

IN_JOB = """
import os
from sklearn.linear_model import Ridge as make

assert "OF_THE_JOB" in os.environ
"""


@pytest.fixture(scope="module")
def cluster():
    with two_nodes() as started:
        yield started


def start_run(cluster, folder, *arguments, **environment):
    """At the cluster's address, unless the arguments or the environment have one."""
    if "--address" not in arguments and "RAY_ADDRESS" not in environment:
        arguments = "--address", cluster.address, *arguments
    run = [sys.executable, "-m", "wareyard", "run", write_market(folder), "--out", folder / "run"]
    return subprocess.Popen(
        cluster.on(0, *run, *arguments),
        env=cluster.environment | environment,
        stderr=subprocess.PIPE,
        text=True,
    )


def refusal(cluster, folder, *arguments, **environment):
    run = start_run(cluster, folder, *arguments, **environment)
    said = run.communicate(timeout=180)[1]
    assert run.returncode == 2 and "Traceback" not in said and not (folder / "run").exists(), said
    return said


def assert_as_in_one_process(folder, *arguments):
    command("run", folder / "shops.toml", "--out", folder / "alone", "--backend", "local", *arguments)
    assert (folder / "run/summary.json").read_bytes() == (folder / "alone/summary.json").read_bytes()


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

    def test_other_versions_are_named(self, cluster, tmp_path):
        for name in ("wareyard", "daqp"):
            (tmp_path / f"site/{name}-9.9.dist-info").mkdir(parents=True)
            (tmp_path / f"site/{name}-9.9.dist-info/METADATA").write_text(f"Name: {name}\nVersion: 9.9\n")
        path = f"{tmp_path / 'site'}:{cluster.environment['PYTHONPATH']}"
        assert "this one has 9.9. They also differ in daqp." in refusal(cluster, tmp_path, PYTHONPATH=path)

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

    def test_a_sweep_needs_no_shared_files(self, cluster, tmp_path):
        scenario = write_market(tmp_path)
        shutil.copy(Path(__file__).parents[2] / "examples/method.py", tmp_path)
        saved = wareyard.run(scenario, out=tmp_path / "saved", backend="local", progress=False)
        sweep = [
            "sweep",
            scenario,
            f"--set=market.load={saved.folder}",
            "--set=plugins.method=method.py:RandomAnchors",
        ]
        sweep += ["--vary=data.path=shops.csv,absent.csv", "--audit"]
        # One cell is finished, and goes to a worker only to be audited.
        assert command(*sweep[:-1], "--backend=local", "--out", tmp_path / "spread").status == 1
        sweep.append("--seeds=2")
        assert command(*sweep, "--backend=local", "--out", tmp_path / "alone").status == 1

        cluster.hide(tmp_path)
        seconds, (received, sent) = cluster.seconds(1), cluster.traffic(1)
        spread = cluster.driver(sys.executable, "-m", "wareyard", *sweep, "--out", tmp_path / "spread")
        ran = subprocess.run(
            [*spread, "--address", cluster.address], env=cluster.environment, capture_output=True, text=True
        )
        assert ran.returncode == 1 and "Cells    4; 2 failed" in ran.stdout, ran.stderr
        assert (
            cluster.seconds(1) > seconds and cluster.traffic(1)[0] > received and cluster.traffic(1)[1] > sent
        )

        def modes(out):
            return {path.relative_to(out): path.stat().st_mode for path in out.rglob("*")}

        assert modes(tmp_path / "spread") == modes(tmp_path / "alone")
        for name in ("results.csv", "cells/*/summary.json", "cells/*/audit.json", "cells/*/report.html"):
            there, here = (
                [path.read_text() for path in sorted(tmp_path.glob(f"{out}/{name}"))]
                for out in ("spread", "alone")
            )
            assert there == here and here
        for cell in (tmp_path / "spread/cells").iterdir():
            assert command("verify", cell).status == 0
        deadline = time.monotonic() + 120
        while left := list(cluster.folder.glob("wareyard-sweep-*")):  # These hold rows and keys.
            assert time.monotonic() < deadline, left
            time.sleep(0.05)

    def test_a_ray_job_joins_its_cluster_and_gives_the_summary_of_one_process(
        self, cluster, tmp_path, monkeypatch
    ):
        (tmp_path / "in_job.py").write_text(IN_JOB)
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.setenv("OF_THE_JOB", "1")
        learners = "--set", 'developers.learners=[{kind="estimator", path="in_job.make"}]'
        job = {"runtime_env": {"env_vars": {"OF_THE_JOB": "1"}}, "metadata": {"job_submission_id": "job"}}
        run = start_run(
            cluster,
            tmp_path,
            *learners,
            PYTHONPATH=f"{tmp_path}:{cluster.environment['PYTHONPATH']}",
            RAY_ADDRESS=cluster.address,
            RAY_JOB_CONFIG_JSON_ENV_VAR=json.dumps(job),
            OF_THE_JOB="1",
        )
        said = run.communicate(timeout=240)[1]
        assert run.returncode == 0 and "Rebuilding" not in said, said
        assert f"Joined the Ray cluster at {cluster.address}, named by this Ray job: 2 nodes, 2 CPUs." in said
        assert_as_in_one_process(tmp_path, *learners)

    def test_auto_finds_the_cluster_and_a_dead_node_changes_no_result(self, cluster, tmp_path):
        before = cluster.actors(1)
        run = start_run(cluster, tmp_path, "--address", "auto")
        while run.poll() is None and cluster.actors(1) == before:
            time.sleep(0.02)
        assert cluster.actors(1) > before, (
            f"no host was placed on the second node: {run.communicate(timeout=60)[1]}"
        )
        cluster.kill(1)
        said = run.communicate(timeout=240)[1]
        assert run.returncode == 0 and "Rebuilding" in said, said
        assert f"Joined the Ray cluster at {cluster.address}, found by --address auto: 2 nodes" in said
        assert_as_in_one_process(tmp_path)


@pytest.mark.slow
@pytest.mark.root
@pytest.mark.ray
def test_four_nodes_that_cannot_see_the_run_share_a_sharded_market_and_give_the_same_summary(tmp_path):
    settings = "--set", 'developers.learners=["linear", "lightgbm"]'
    run = [
        sys.executable,
        "-m",
        "wareyard",
        "run",
        write_market(tmp_path),
        "--out",
        tmp_path / "run",
        *settings,
    ]
    with nodes(4) as cluster:
        cluster.hide(tmp_path)
        spread = cluster.driver(*run, "--set", "market.shards=4", "--address", cluster.address)
        ran = subprocess.run(spread, env=cluster.environment, capture_output=True, text=True, timeout=300)
        assert ran.returncode == 0 and "Rebuilding" not in ran.stderr, ran.stderr
        assert sorted(map(cluster.actors, cluster.nodes)) == [3, 3, 3, 4]
    assert_as_in_one_process(tmp_path, *settings)
