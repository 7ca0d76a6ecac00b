"""Small runs, in process, and ways to read their audits."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

import wareyard
from wareyard.api.audit import audit
from wareyard.folders import RunFolder
from wareyard.protocol.trace.reader import Trace
from wareyard.scenarios.config.loading import StoredPlan


def clinics(count=6, rows=150, columns=8, seed=0):
    """Each clinic's rows lie around a centre of its own. The label is noisy, so models can memorise it."""
    rng = np.random.default_rng(seed)
    site = np.repeat(np.arange(count), rows)
    X = rng.normal(size=(len(site), columns)) + rng.normal(scale=1.5, size=(count, columns))[site]
    noisy = X[:, 0] - X[:, 0].reshape(count, rows).mean(axis=1)[site] + rng.normal(size=len(site))
    table = {f"x{column}": X[:, column] for column in range(columns)}
    return table | {"site": [f"s{each}" for each in site], "y": np.where(noisy > 0, "ill", "well")}


@dataclass
class Audited:
    folder: Path
    summary: dict
    table: dict | None

    def audit(self, **options):
        return audit(self.folder, **{"data": self.table, "report": False, **options})

    @property
    def dataset(self):
        return StoredPlan.read(RunFolder(self.folder)).load_data(self.table)

    def messages(self, kind):
        trace = Trace(self.folder)
        return [(entry, trace.open(entry)) for entry in trace.messages() if entry.kind == kind]


def run_market(folder, settings=None, table=None, **options):
    scenario = {
        "data": {"target": "y", "party": ["site"], "drop": ["site"], "min_rows": 20, "test_share": 0.4},
        "developers": {"learners": ["linear"]},
    }
    return run(folder, scenario, settings, table or clinics(), **options)


def run(folder, scenario, settings=None, table=None, **options):
    result = wareyard.run(
        scenario,
        out=folder / "run",
        data=table,
        settings=settings,
        backend="local",
        progress=False,
        **options,
    )
    return Audited(result.folder, result.summary, table)


def select(audited, **fields):
    return [each for each in audited["findings"] if fields.items() <= each.items()]


def one(audited, **fields):
    (finding,) = select(audited, **fields)
    return finding
