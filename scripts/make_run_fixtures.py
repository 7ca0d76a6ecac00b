"""Writes the sample runs of a new format version: python scripts/make_run_fixtures.py tests/fixtures/runs-N

The samples of a released version are never written again: they stand for what users have stored.
"""

import contextlib
import json
import shutil
import sys
from pathlib import Path

import numpy as np

import wareyard
from wareyard.protocol.trace.reader import Trace
from wareyard.protocol.trace.redaction import redact

DATA = {"path": "plants.csv", "target": "species", "party": "garden", "min_rows": 20}
LINEAR = {"learners": ["linear"]}
MARKET = {"data": DATA, "developers": LINEAR, "specification": {"size": 3, "min_rows_per_point": 4}}
TEAMS = MARKET | {"market": {"method": "hmr"}, "data": DATA | {"users": {"mix": 3, "count": 1}}}
OWN = {"plugins": {"protocol": "feedback.py:Feedback", "params": {"tries": 2}}, "users": {"known_labels": 3}}
RUNS = {
    "feedback": (MARKET | OWN, False),
    "market": (MARKET | {"network": {"loss": 0.2, "retries": 1}, "privacy": {"max_anchors": 2}}, True),
    "teams": (TEAMS | {"hmr": {"budget": 1}}, False),
    "hmr": ({"kind": "hmr", "data": DATA, "hmr": LINEAR | {"budget": 2}, "specification": {"size": 2}}, True),
}


def write_table(path: Path) -> None:
    rng = np.random.default_rng(0)
    lines = ["garden,height,width,species"]
    for garden in range(3):
        for species in (garden, garden + 1):
            points = rng.normal([species, 2 * garden], 0.6, (20, 2))
            lines += [f"g{garden},{height:.2f},{width:.2f},s{species}" for height, width in points]
    path.write_text("\n".join(lines) + "\n")


def main(out: Path) -> None:
    out.mkdir()
    write_table(out / "plants.csv")
    shutil.copy(Path(__file__).parents[1] / "examples" / "feedback.py", out)
    for name, (scenario, compare) in RUNS.items():
        with contextlib.chdir(out):
            run = wareyard.run(scenario, data=out, out=out / name, compare=compare, backend="local").folder
        shutil.rmtree(run / "figures")
        for made_again in ("report.html", "private/lock"):
            (run / made_again).unlink(missing_ok=True)
        stored = run / "private/scenario.json"
        stored.write_text(json.dumps(json.loads(stored.read_text()) | {"folders": []}))
    (out / "feedback.py").unlink()  # Its run must open without it.
    redact(Trace(out / "market"), out / "redacted")
    wareyard.audit_run(out / "redacted", report=False)  # Its seal is not signed.
    wareyard.audit_run(out / "hmr", out=out / "audited", report=False)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
