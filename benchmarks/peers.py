"""wareyard beside its peers, in one run and as ratios. Run it on an idle machine.

Each peer gets an environment of its own:

    python -m venv flower && flower/bin/pip install 'flwr[simulation]==1.42.*'
    python -m venv learnware
    learnware/bin/pip install torch==2.13.0 numpy scipy pyyaml 'qpsolvers[clarabel]'
    learnware/bin/pip install --no-deps learnware==0.4.0.post1 fast_pytorch_kmeans==0.2.0.1

Flower and its Ray contact the outside by default, so no peer starts unless loopback is the only interface:

    sudo unshare --net sh -c 'ip link set lo up && exec "$@"' - \\
        python benchmarks/peers.py --flower flower/bin/python --learnware learnware/bin/python

A peer that is left out is not compared. Every measurement runs in a fresh process, and the sides take turns.
"""

import argparse
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from specification import exposure, mixture

from wareyard.runtime.ray_backend.switches import OWN_RAY, QUIET, WORKER
from wareyard.scenarios.config.loading import make_plan

HERE = Path(__file__).resolve().parent
PEERS_QUIET = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
GAMMA = 0.1
DRAWS = {200: 10, 400: 10, 2000: 10, 20_000: 3}


def require_loopback_only():
    others = [name for _, name in socket.if_nameindex() if name != "lo"]
    if others:
        sys.exit(f"No peer was started, because there is more than loopback here: {', '.join(others)}.")


def measure(python, script, *arguments):
    """What the script writes to the file that is its first argument."""
    require_loopback_only()
    with tempfile.TemporaryDirectory(prefix="wy", dir="/tmp") as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")  # Ray then skips its metadata probe.
        environment = os.environ | QUIET | OWN_RAY | WORKER | PEERS_QUIET | {"HOME": home, "RAY_TMPDIR": home}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        if python != sys.executable:
            environment.pop("PYTHONPATH", None)
        result = Path(home, "result.json")
        command = [python, HERE / script, result, *map(str, arguments)]
        ran = subprocess.run(command, env=environment, capture_output=True, text=True)
        if ran.returncode or not result.exists():
            sys.exit(f"{script} failed:\n{ran.stderr[-3000:]}")
        return json.loads(result.read_bytes())


def round_trips(flower, clients, repeats):
    """Each side reports when each round ended. The first is start-up, and the rate is that of the rest."""
    sides = {
        "wareyard, an echo": (sys.executable, "peers_echo_wareyard.py", 16, "ids"),
        "wareyard, with an array in reply": (sys.executable, "peers_echo_wareyard.py", 11, "weights"),
        "Flower, an echo": (flower, "peers_echo_flower.py", 3),
    }
    workers = len(os.sched_getaffinity(0))
    rates, starts, payloads = {side: [] for side in sides}, {side: [] for side in sides}, {}
    for _ in range(repeats):
        for side, (python, script, rounds, *reply) in sides.items():
            launched = time.time()
            found = measure(python, script, clients, rounds, workers, *reply)
            first, *_, last = found["ends"]
            rates[side].append(clients * (rounds - 1) / (last - first))
            starts[side].append(found["first_reply"] - launched)
            payloads[side] = found["payload"]
    print(f"One server and {clients:,} clients on Ray, with {workers} workers. Medians of {repeats} runs.")
    print("wareyard's messages are checked, signed, sealed and traced.\n")
    print("| System | Payload, B | Round trips a second | Range | Times Flower's | First reply after, s |")
    print("|---|---|---|---|---|---|")
    theirs = statistics.median(rates["Flower, an echo"])
    for side, each in rates.items():
        rate = statistics.median(each)
        print(
            f"| {side} | {payloads[side]:.0f} | {rate:,.0f} | {min(each):,.0f}–{max(each):,.0f} "
            f"| {rate / theirs:.1f} | {statistics.median(starts[side]):.1f} |"
        )
    print()


def mean_kernel(left, right, gamma):
    """For each row of `left`. It is written out here, so that neither side's code judges the other."""
    blocks = np.array_split(left, 1 + len(left) // 500)
    return np.concatenate([np.exp(-gamma * cdist(b, right, "sqeuclidean")).mean(axis=1) for b in blocks])


def mmd_squared(X, own, points, weights, gamma):
    assert weights.min() > -1e-6 and abs(weights.sum() - 1) < 1e-6, "the weights are off the simplex"
    gram = np.exp(-gamma * cdist(points, points, "sqeuclidean"))
    return own - 2 * weights @ mean_kernel(points, X, gamma) + weights @ gram @ weights


class Fits(NamedTuple):
    """One figure for each table."""

    points: np.ndarray
    copies: np.ndarray
    mmd: np.ndarray
    milliseconds: np.ndarray


def cases(data):
    """Each case's name, tables and γ. Of a real table, every fourth party's training rows are taken."""
    for rows, draws in DRAWS.items():
        yield f"Mixture, {rows:,} rows", [mixture(rows, seed) for seed in range(draws)], GAMMA
    for name in ("flights", "bank") if data else ("flights",):
        dataset = make_plan(name, data=data if name != "flights" else None).load_data()
        tables = [part.train.X.astype(np.float64) for part in dataset.parts[::4]]
        yield f"{name}, {len(tables)} parts", tables, dataset.schema.gamma


def fit_all(learnware, tables, gamma, repeats):
    """Our fits and its fits, in each way of comparing them."""
    owns = [mean_kernel(X, X, gamma).mean() for X in tables]

    def fit(side, python, options):
        with tempfile.TemporaryDirectory() as folder:
            saved, jobs = Path(folder, "tables.npz"), Path(folder, "jobs.json")
            np.savez(saved, *tables)
            jobs.write_text(json.dumps([(f"arr_{n % len(tables)}", gamma, o) for n, o in enumerate(options)]))
            runs = [measure(python, "peers_fit.py", side, saved, jobs) for _ in range(repeats)]
        figures = []
        for (X, own), fits in zip(cycle(zip(tables, owns, strict=True)), zip(*runs, strict=True)):
            points, weights = np.array(fits[0]["points"]), np.array(fits[0]["weights"])
            mmd = mmd_squared(X, own, points, weights, gamma)
            seconds = statistics.median(each["seconds"] for each in fits)
            figures.append((len(points), exposure(X, points)[0], mmd, 1000 * seconds))
        return [Fits(*part.T) for part in np.split(np.array(figures), len(options) // len(tables))]

    defaults = [{}] * len(tables)
    ours, lifted = fit("wareyard", sys.executable, defaults + [{"min_rows_per_point": 1}] * len(tables))
    as_many = [{"size": int(count)} for count in (*ours.points, *lifted.points)]
    theirs, like_ours, like_lifted = fit("learnware", learnware, defaults + as_many)
    return {
        "Each side's defaults": (ours, theirs),
        "Equal points": (ours, like_ours),
        "Rules lifted": (lifted, theirs),
        "Rules lifted, equal points": (lifted, like_lifted),
    }


def specifications(learnware, data, repeats):
    print("At most 100 points, one thread. Ours / its. Means over the tables, and median processor time.")
    print("For equal points, it is asked for as many as we kept. min_rows_per_point = 1 lifts our rules.\n")
    print("| Rows | Comparison | Points | MMD² | We fit better | Near copies | ms | Times faster |")
    print("|---|---|---|---|---|---|---|---|")
    for name, tables, gamma in cases(data):
        for setting, sides in fit_all(learnware, tables, gamma, repeats).items():
            ours, theirs = sides
            times = [np.median(side.milliseconds) for side in sides]
            cells = [
                " / ".join(f"{side.points.mean():.0f}" for side in sides),
                " / ".join(f"{side.mmd.mean():.2g}" for side in sides),
                f"{(ours.mmd < theirs.mmd).sum()} of {len(tables)}",
                " / ".join(f"{side.copies.sum() / side.points.sum():.0%}" for side in sides),
                " / ".join(f"{each:,.0f}" for each in times),
                f"{times[1] / times[0]:.1f}",
            ]
            print(f"| {name} | {setting} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--flower", metavar="PYTHON")
    parser.add_argument("--learnware", metavar="PYTHON")
    parser.add_argument("--data", type=Path, help="the folder of the bank data, which is then fitted too")
    parser.add_argument("--clients", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if not (options.flower or options.learnware):
        parser.error("give --flower, --learnware or both")
    require_loopback_only()
    if options.flower:
        round_trips(options.flower, options.clients, options.repeats)
    if options.learnware:
        specifications(options.learnware, options.data, options.repeats)


if __name__ == "__main__":
    main()
