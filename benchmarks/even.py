"""The default against the published methods on even terms: as many models, no labels, and all the bytes.

    python benchmarks/even.py DATA --out runs/even

DATA is the folder of the publishers' files. The bundled scenarios with twins run with their own settings,
and each seed trains its models once. Bytes are counted on the first seed, through the whole runtime.
Results are kept under --out, so the same command resumes an interrupted run, and copies of it with
different --only can share the work. Empty that folder after changing a method.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from statistics import fmean

from direct import play_directly
from even_tables import MARKETS, MOST, UNLABELLED, Results, tables
from lanes import study_of
from paper_results import PUBLISHED

from wareyard.api.run import play
from wareyard.cache import forget_everything
from wareyard.errors import WareyardError
from wareyard.folders import RunFolder, read_json, write_json, write_whole
from wareyard.methods.losses import decisions
from wareyard.parties.user.user import average
from wareyard.protocol.definition import Lane
from wareyard.protocol.roster import SETUP
from wareyard.protocol.trace.accounting import GROUPS, tally
from wareyard.protocol.trace.reader import Trace
from wareyard.runtime.threads import single_threaded
from wareyard.scenarios.config.loading import Plan, make_plan
from wareyard.scenarios.data.dataset import Dataset
from wareyard.scenarios.market.oracle import true_loss
from wareyard.scenarios.market.protocols import searches
from wareyard.scenarios.study import Study

FORMAT = 1
DATA_SETS = ("flights", "bank", "mushroom", "beijing")
NO_LABELS = {"developers.labels": False}
FRUGAL = {"market.precision": "8-bit", "market.compress": True, "market.sparse_weights": True}
UPLOADING = "elsi-upload"  # elsi-traverse, with `market.upload`
RIVALS = ("elsi-traverse", UPLOADING, "rkme-task")
# The published methods read no labels, so their set-up is not charged for any.
TRANSFERS = {
    "1 model, float32": (NO_LABELS, ("elsi-traverse", "rkme-task")),
    "1 model": (FRUGAL | NO_LABELS, RIVALS),
    "1 model, ours": (FRUGAL | {"market.models": 1}, ("default",)),
    f"{MOST} models": (FRUGAL | NO_LABELS | {"market.published_models": MOST}, RIVALS),
    f"{MOST} models, ours": (FRUGAL | {"market.models": MOST}, ("default",)),
}


class Repeat:
    """One data set under one seed. Its models are trained once, and remembered by the process."""

    def __init__(self, name: str, seed: int, data: Path) -> None:
        self._name, self._seed, self._data = name, seed, data

    def losses(self, settings: dict, rivals: Sequence[str]) -> dict[str, float]:
        """The default's losses, and each rival's with its first 1 to `MOST` models, as "METHOD N"."""
        plan = self._plan(settings | {"market.models": MOST, "market.published_models": MOST})
        study = study_of(plan, self._dataset, rivals)
        summary, details = play_directly(study, self._seed)
        losses = {name: summary["loss"][name] for name in ("default", "default-single")}
        for rival in rivals:
            by_user = with_fewer_models(study, details["queries"][rival])
            losses |= {f"{rival} {n}": fmean(each) for n, each in enumerate(zip(*by_user, strict=True), 1)}
        return {name: _unit(study) * loss for name, loss in losses.items()}

    def transfers(self, settings: dict, methods: Sequence[str]) -> dict[str, dict[str, float]]:
        """Each method's loss, and its mean bytes for one user."""
        plan = self._plan(settings | {"market.method": methods[0]})
        study = study_of(plan, self._dataset, [each for each in methods[1:] if each != UPLOADING])
        if UPLOADING in methods:
            study.lanes.append(Lane(UPLOADING, searches(upload=True)["elsi-traverse"]))
        with tempfile.TemporaryDirectory() as folder:
            outcomes, trace = play(plan, study, RunFolder(Path(folder))), Trace(Path(folder))
            summary, _ = study.score(outcomes, trace)
            setup = tally(trace.messages(), GROUPS["lane"])[SETUP].bytes
        return {
            method: {
                "loss": _unit(study) * summary["loss"][method],
                "query": summary["query_bytes"][method],
                "delivery": summary["delivery_bytes"][method],
                "setup": setup / len(self._dataset.users),
                "failed": summary["queries"][method]["failed"],
            }
            for method in methods
        }

    @cached_property
    def _dataset(self) -> Dataset:
        return self._plan({}).load_data()

    def _plan(self, settings: dict) -> Plan:
        no_oracle = {"users.oracle": 1}  # No table shows it, and it would run every model for every user.
        return make_plan(self._name, data=self._data, seed=self._seed, settings=no_oracle | settings)


def _unit(study: Study) -> int:
    """Error rates are shown in per cent."""
    return 100 if study.terms.classifying else 1


def with_fewer_models(study: Study, queries: Sequence[dict]) -> Iterator[list[float]]:
    """Each user's loss with 1 to `MOST` models. A method's first n are what it would deliver if held to n."""
    held, classifying = study.homes[0].state.catalogue.learnwares, study.terms.classifying
    for query, (_, rows) in zip(queries, study.dataset.users, strict=True):
        if query["failure"]:
            yield [query["loss"]] * MOST
            continue
        scores = [held[each].model.load().scores(rows.X) for each in query["learnwares"]]
        means = (average(scores[:n], classifying) for n in range(1, MOST))
        yield [*(true_loss(decisions(each, classifying), rows, classifying) for each in means), query["loss"]]


def run_repeat(name: str, seed: int, counted: bool, data: Path, out: Path) -> dict[str, dict]:
    """Run whatever this repeat still lacks, and save after each step. Bytes are measured if `counted`."""
    path, repeat = out / f"{name}-{seed}.json", Repeat(name, seed, data)
    saved = read_json(path, FORMAT) if path.exists() else {"format": FORMAT, "losses": {}, "transfers": {}}
    steps = [("losses", market, (settings, PUBLISHED)) for market, settings in MARKETS.items()]
    steps.append(("losses", UNLABELLED, (NO_LABELS, ())))
    if counted:
        steps += [("transfers", *each) for each in TRANSFERS.items()]
    for kind, key, arguments in steps:
        if key not in saved[kind]:
            saved[kind][key] = getattr(repeat, kind)(*arguments)
            write_json(path, saved)
            print(f"{name}, seed {seed}, {key}: {time.process_time():.0f} s of CPU so far", file=sys.stderr)
    forget_everything()
    return saved


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/even"))
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(5)))
    parser.add_argument("--only", nargs="+", choices=DATA_SETS, default=list(DATA_SETS))
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    results: Results = {name: {} for name in args.only}
    try:
        with single_threaded():
            for seed in args.seeds:
                for name in results:
                    results[name][seed] = run_repeat(name, seed, seed == args.seeds[0], args.data, args.out)
    except WareyardError as error:
        parser.exit(error.exit_status, f"{error}\n")
    text = tables(results)
    write_whole(args.out / "tables.md", text.encode())
    print(text)


if __name__ == "__main__":
    main()
