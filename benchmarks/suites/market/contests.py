"""What `paper.py` stores, and the statistics that compare its methods."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from scipy import stats

from wareyard.audit.findings.statistics import holm
from wareyard.folders import read_json, write_json

FORMAT = 1
RATIOS = (0.4, 0.6, 0.8, 1.0)
# Whether each data set's loss is an error rate, and not an RMSE.
DATA_SETS = {
    "postures": True,
    "bank": True,
    "mushroom": True,
    "m5": False,
    "beijing": False,
    "flights": False,
}
JUDGED = ("bank", "mushroom", "m5", "beijing", "flights")  # Postures has nine parts: too few to judge by.
PUBLISHED = ("random", "a-distance", "rkme-task", "elsi-hash", "elsi-traverse")
LEVEL = 0.05


class Result(msgspec.Struct):
    """One method in one market. `losses` is by visit; bytes and processor seconds are means for a query."""

    data: str
    seed: int
    ratio: float
    method: str
    learnwares: int
    losses: list[float]
    oracle: float
    query_bytes: float | None
    delivery_bytes: float | None
    failed: int
    market_seconds: float | None
    user_seconds: float | None


def read_results(path: Path) -> list[Result]:
    return msgspec.convert(read_json(path, FORMAT)["results"], list[Result]) if path.exists() else []


def write_results(path: Path, results: Sequence[Result]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_json(path, {"format": FORMAT, "results": results})


# By data set and ratio, and then by method (the oracle too): the loss in each repeat.
Losses = dict[tuple[str, float], dict[str, np.ndarray]]


def paired_losses(results: Iterable[Result]) -> Losses:
    """Keeps the repeats that every method of a cell has finished, so that all its losses pair up."""
    cells = defaultdict(lambda: defaultdict(dict))
    for each in results:
        if len(each.losses) == 1:
            cells[each.data, each.ratio][each.method][each.seed] = each.losses[0]
            cells[each.data, each.ratio]["oracle"][each.seed] = each.oracle
    losses = {}
    for key in ((data, ratio) for data in DATA_SETS for ratio in RATIOS if (data, ratio) in cells):
        if seeds := sorted(set.intersection(*map(set, cells[key].values()))):
            losses[key] = {
                method: np.array([by_seed[s] for s in seeds]) for method, by_seed in cells[key].items()
            }
    return losses


def paired_p(one: np.ndarray, other: np.ndarray) -> float:
    """The two-sided paired t-test. Differences that never vary give it nothing to test, and count as 1."""
    return float(stats.ttest_rel(one, other).pvalue) if np.ptp(one - other) > 1e-12 else 1.0


class Contest(NamedTuple):
    """A method against the published one with the least mean loss. A regret is the loss above the oracle."""

    data: str
    ratio: float
    rival: str
    regret: float
    rival_regret: float
    p: float
    adjusted_p: float

    @property
    def verdict(self) -> str:
        if self.adjusted_p >= LEVEL:
            return "no difference shown"
        return "better" if self.regret < self.rival_regret else "worse"


def contests(losses: Losses, method: str) -> list[Contest]:
    """One for each judged data set and ratio. Together they are the family for Holm's correction."""
    rows = []
    for (data, ratio), cell in losses.items():
        rivals = {rival: cell[rival].mean() for rival in PUBLISHED if rival in cell}
        if data in JUDGED and method in cell and rivals:
            rival, oracle = min(rivals, key=rivals.get), cell["oracle"].mean()
            regrets = cell[method].mean() - oracle, rivals[rival] - oracle
            rows.append((data, ratio, rival, *regrets, paired_p(cell[method], cell[rival])))
    return [
        Contest(*row, adjusted) for row, adjusted in zip(rows, holm([row[-1] for row in rows]), strict=True)
    ]
