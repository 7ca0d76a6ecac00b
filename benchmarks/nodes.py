"""A run on several Ray nodes that cannot see its folder, beside the same run in one process.

    sudo python benchmarks/nodes.py --nodes 4 -- market-10k --set market.shards=4

Each node has namespaces of its own, on a closed network with mutual TLS. It needs root and iproute2.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1] / "tests"


def children_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("arguments", nargs="+", help="of `wareyard run`")
    parser.add_argument("--nodes", type=int, default=4)
    options = parser.parse_args()
    sys.path.append(str(TESTS))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(TESTS)]))
    from support.cluster import nodes

    run = [sys.executable, "-m", "wareyard", "run", *options.arguments, "--out"]
    with tempfile.TemporaryDirectory() as folder:
        alone, spread = Path(folder, "alone"), Path(folder, "spread")
        subprocess.run(
            [*run, alone, "--backend=local", "--set=market.shards=1"], check=True, stdout=sys.stderr
        )
        with nodes(options.nodes) as cluster:
            cluster.hide(folder)
            before = [(cluster.seconds(node), *cluster.traffic(node)) for node in cluster.nodes]
            started, command = children_seconds(), cluster.driver(*run, spread, "--address", cluster.address)
            subprocess.run(command, env=cluster.environment, check=True, stdout=sys.stderr)
            driver = children_seconds() - started
            after = [(cluster.seconds(node), *cluster.traffic(node)) for node in cluster.nodes]
        summaries = [json.loads((out / "summary.json").read_bytes()) for out in (alone, spread)]
    used = [[b - a for a, b in zip(*pair, strict=True)] for pair in zip(before, after, strict=True)]
    used[0][0] += driver
    totals = [sum(column) for column in zip(*used, strict=True)]
    print("| Node | Processor time | Bytes in | Bytes out |\n|---|---|---|---|")
    for node, own in enumerate(used):
        print(
            f"| {node} |",
            " | ".join(f"{each / total:.0%}" for each, total in zip(own, totals, strict=True)),
            "|",
        )
    print(f"| All | {totals[0]:.0f} s | {totals[1] / 1e6:,.0f} MB | {totals[2] / 1e6:,.0f} MB |\n")
    print(f"Node 0 has the head, and the driver, which took {driver / totals[0]:.0%} of all processor time.")
    print(f"The parties sent {summaries[0]['traffic']['bytes'] / 1e6:,.0f} MB.")
    print("The digest and the summary are", "the same." if summaries[0] == summaries[1] else "DIFFERENT.")
    sys.exit(summaries[0] != summaries[1])


if __name__ == "__main__":
    main()
