"""Runs a fixed list of small scenarios, and compares their digests and scores with release 0.2.0's.

    python scripts/digests.py                 every case; exits 1 if any differs
    python scripts/digests.py living teams    only these
    python scripts/digests.py --write FILE    records them instead

A digest holds only for one platform and one set of libraries, so this is a script and not a test. Elsewhere,
record with the release first, and then pass that file to --against.
"""

import argparse
import json
import platform
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import wareyard

ROOT = Path(__file__).resolve().parents[1]
RECORDED = ROOT / "tests" / "fixtures" / "release-0.2.0" / "digests.json"
LIBRARIES = ("lightgbm", "numpy", "onnx", "onnxruntime", "scikit-learn", "scipy", "skl2onnx")


class Case(NamedTuple):
    scenario: str | Path
    settings: dict[str, Any]
    compare: bool = False


LINEAR = {"developers.learners": ["linear"]}
FLIGHTS = {"data.party": "carrier", "data.max_rows": 250, "specification.size": 12}
SMALL = FLIGHTS | LINEAR
DIGITS = {"data.max_rows": 200, "specification.size": 8} | LINEAR
SINGLE = DIGITS | {"market.method": "default", "hmr": {}}
LIVING = {"data.generated": {"parts": 16, "rows": 200, "columns": 5, "family": 4}, "users.visits": 2} | LINEAR
LOSSY = {"network": {"preset": "mobile", "loss": 0.25, "duplicates": 0.1, "retries": 1, "churn": 0.05}}
BUDGETS = {"budget.query": {"bytes": 4000, "rounds": 2}, "budget.delivery.bytes": 2500}
PRIVACY = {"privacy": {"specification_epsilon": 4, "weights_epsilon": 8, "max_anchors": 10}}
DISHONEST = {"developers.poor": 0.25, "developers.false_specifications": 0.25}
WIRE = {"precision": "8-bit", "model_precision": "float16", "compress": True, "sparse_weights": True}
CACHED = {"users": {"visits": 2, "cache_anchors": True}}
TOY = {"hmr.budget": 8}

CASES = {
    "flights": Case("flights", FLIGHTS),
    "flights-compare": Case("flights", SMALL | {"data.party": ["carrier", "origin"]}, compare=True),
    "digits-compare": Case("digits-market", DIGITS, compare=True),
    "known-labels": Case("digits-market", SINGLE | {"users.known_labels": 10}),
    "known-values": Case("flights", SMALL | {"users.known_labels": 10, "data.users.mix": 2}),
    "living": Case("living-market", LIVING, compare=True),
    "lossy-budgets": Case("flights", SMALL | LOSSY | BUDGETS, compare=True),
    "privacy": Case("flights", SMALL | PRIVACY, compare=True),
    "screening": Case("flights", SMALL | DISHONEST | {"market.screen": True}),
    "wire": Case("flights", SMALL | CACHED | {"market": WIRE | {"method": "elsi-hash"}}),
    "upload": Case("flights", SMALL | {"market": {"method": "elsi-traverse", "upload": True, "ratio": 0.6}}),
    "teams": Case("digits-market", DIGITS | {"hmr": {"method": "paper", "budget": 3}}),
    "probes": Case("flights", SMALL | {"market.probes": 4}, compare=True),
    "hmr-paper": Case("hmr-toy", TOY),
    "hmr-default": Case("hmr-toy", TOY | {"hmr.method": "default"}),
    "hmr-compare": Case("digits", {"data.max_rows": 200, "hmr.budget": 4}, compare=True),
    "hmr-lossy": Case("hmr-toy", TOY | LOSSY, compare=True),
    "plugin-method": Case(ROOT / "examples" / "method.toml", {}),
    "plugin-parties": Case(ROOT / "examples" / "parties.toml", {}),
    "plugin-calibrator": Case(ROOT / "examples" / "calibrator.toml", {"hmr.budget": 6, "data.max_rows": 200}),
}


def this_platform() -> dict[str, str]:
    system = {"system": platform.system(), "machine": platform.machine(), "python": platform.python_version()}
    return system | {library: version(library) for library in LIBRARIES}


def measure(case: Case) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as out:
        options = {"settings": case.settings, "compare": case.compare, "backend": "local", "progress": False}
        summary = wareyard.run(case.scenario, out=out, **options).summary
    figures = {"digest": summary["digest"]}
    for table in summary:
        if table.startswith(("loss", "accuracy")):
            figures |= {f"{table}.{name}": score for name, score in summary[table].items()}
    for method, outcome in summary.get("calibration", {}).items():
        figures[f"calibration.{method}.accuracy"] = outcome["accuracy"]
    return figures | {f"traffic.{key}": summary["traffic"][key] for key in ("messages", "bytes")}


def differences(then: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """What was recorded and is now missing or different. A further figure is no difference."""
    return [
        key if key == "digest" else f"{key} {value} -> {now.get(key, 'missing')}"
        for key, value in then.items()
        if key not in now or now[key] != value
    ]


def record(names: list[str], file: Path) -> int:
    cases = {}
    for name in names:
        start = time.perf_counter()
        cases[name] = measure(CASES[name])
        print(f"{name:18} {time.perf_counter() - start:4.1f} s  {cases[name]['digest'][:16]}", flush=True)
    content = {"version": wareyard.__version__, "platform": this_platform(), "cases": cases}
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")
    return 0


def compare(names: list[str], file: Path) -> int:
    recorded = json.loads(file.read_bytes())
    if moved := differences(recorded["platform"], this_platform()):
        print(f"Recorded on another platform, so digests may differ: {'; '.join(moved)}", file=sys.stderr)
    status = 0
    for name in names:
        start = time.perf_counter()
        try:
            then = recorded["cases"].get(name)
            found = differences(then, measure(CASES[name])) if then else ["not recorded"]
        except Exception as error:  # One broken case must not hide the others.
            found = [f"raised {error!r}"]
        verdict = f"DIFFERS: {'; '.join(found)}" if found else "same"
        print(f"{name:18} {time.perf_counter() - start:4.1f} s  {verdict}", flush=True)
        status |= bool(found)
    return status


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", metavar="CASE", nargs="*", help=", ".join(CASES))
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--write", metavar="FILE", type=Path, help="record the cases in this file")
    mode.add_argument("--against", metavar="FILE", type=Path, default=RECORDED, help="compare with this file")
    args = parser.parse_args()
    if unknown := [name for name in args.cases if name not in CASES]:
        parser.error(f"there is no case {unknown[0]!r}. The cases are {', '.join(CASES)}")
    print(f"wareyard {wareyard.__version__} in {Path(wareyard.__file__).parent}", file=sys.stderr)
    names = args.cases or list(CASES)
    return record(names, args.write) if args.write else compare(names, args.against)


if __name__ == "__main__":
    sys.exit(main())
