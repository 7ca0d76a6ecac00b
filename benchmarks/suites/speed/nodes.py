"""A run on several Ray nodes that cannot see its folder, beside the same run in one process."""

import resource
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from benchmarks.figures.cases import Case, Setup, Suite
from benchmarks.figures.markdown import listed
from benchmarks.suites.speed.cluster import nodes
from benchmarks.suites.speed.processes import summary_hash
from benchmarks.suites.speed.scale import market
from wareyard.errors import RunError

LEARNWARES, NODES = 1000, 4


def spread_out(setup: Setup, learnwares: int, count: int) -> dict[str, Any]:
    """Each node's processor time, and its bytes in and out. The first has the head and the driver."""
    run, alone, spread = [sys.executable, "-m", "wareyard", "run"], setup.scratch / "1", setup.scratch / "2"
    _run([*run, *market(learnwares, 1), "--backend=local", "--out", alone])
    with nodes(count) as cluster:
        cluster.hide(setup.scratch)
        command = cluster.driver(
            *run, *market(learnwares, count), "--address", cluster.address, "--out", spread
        )
        before = [(cluster.seconds(node), *cluster.traffic(node)) for node in cluster.nodes]
        driver = _run(command, cluster.environment)
        after = [(cluster.seconds(node), *cluster.traffic(node)) for node in cluster.nodes]
    used = [[b - a for a, b in zip(*pair, strict=True)] for pair in zip(before, after, strict=True)]
    used[0][0] += driver
    columns = dict(zip(("seconds", "received", "sent"), zip(*used, strict=True), strict=True))
    return columns | {"same": summary_hash(alone) == summary_hash(spread)}


def _run(command: Sequence[Any], environment: Mapping[str, str] | None = None) -> float:
    """Returns its processor time."""
    start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    ran = subprocess.run(command, env=environment, capture_output=True, text=True)
    if ran.returncode:
        raise RunError(f"A run failed:\n{ran.stderr[-3000:]}")
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start


def sentence(values: Mapping[str, Any]) -> str:
    def shares(amounts: Sequence[float]) -> str:
        return listed([f"{each / sum(amounts):.0%}" for each in amounts])

    run = values["nodes"]
    return (
        f"give {'the same digest as' if run['same'] else '**another digest** than'} one process. They do "
        f"{shares(run['seconds'])} of the work, and send {shares(run['sent'])} "
        f"of {sum(run['sent']) / 1e6:,.0f} MB"
    )


SUITE = Suite([Case("nodes", spread_out, (LEARNWARES, NODES), 90, ("root",))], {"nodes": sentence})
