"""Markets whose parties differ in their columns: Beijing's stations, bike hire, and tables dealt at random.

    python benchmarks/columns.py DATA --out runs/columns

DATA is the folder of the publishers' files. Results are kept under --out, so the same command resumes an
interrupted run. Empty that folder after changing a method.
"""

import argparse
import sys
import tomllib
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np
import pandas as pd
from direct import play_directly

from wareyard.api.run import make_study
from wareyard.base import stream
from wareyard.folders import read_json, write_json
from wareyard.protocol.roster import SETUP
from wareyard.runtime.threads import single_threaded
from wareyard.scenarios.config.loading import BUNDLED, Plan, make_plan
from wareyard.scenarios.data.rows import Rows, joined
from wareyard.scenarios.market.baselines import pooled
from wareyard.scenarios.market.metrics import Predicted, metric_named

FORMAT = 1
KEPT = 6
BEIJING = tomllib.loads((BUNDLED / "beijing-strangers.toml").read_text())
# Where each part is a whole station, a user's six columns are seldom any developer's.
SPLITS = {"stations": {"data.party": "station", "data.max_rows": 4000}, "seasons of stations": {}}
CITIES, SEASONS = ("london", "seoul", "washington"), ("spring", "summer", "autumn", "winter")
# Each has its files, their separator, the target, the columns to leave out, and the share that a party keeps.
TABLES = {
    "mushroom": ("secondary_data_generated.csv*", ";", "class", [], 0.6),
    "hapt": ("hapt_windows.csv*", ",", "activity", ["person"], 0.3),
    "cars": ("uk_cars/*.csv*", ",", "price", ["model"], 0.6),
}
DEALT = [f"{name}, {users}" for name in TABLES for users in ("twins", "strangers")]
Figures = dict[str, float]


@cache
def stations(data: Path) -> dict[str, pd.DataFrame]:
    wanted = [*BEIJING["data"]["features"], "PM2.5", "station", "month"]
    return {path.name: pd.read_csv(path)[wanted] for path in sorted(data.rglob("PRSA_Data_*"))}


def summary_of(plan: Plan, *lanes: str, baselines: bool = False) -> dict[str, Any]:
    study = make_study(plan, plan.load_data(), compare=True, baselines=baselines)
    study.lanes = [lane for lane in study.lanes if lane.name in (SETUP, "default", *lanes)]
    return play_directly(study, plan.scenario.seed)[0]


def beijing(split: str, data: Path, seed: int) -> Figures:
    """Empty cells in place of a missing column are filled with its mean."""
    whole, features = stations(data), BEIJING["data"]["features"]
    lost = {name: list(stream(seed, "lost", name).permutation(features)[KEPT:]) for name in whole}
    plan = partial(make_plan, BEIJING, seed=seed, settings=SPLITS[split] | {"users.oracle": 1})
    uneven = plan(data={name: frame.drop(columns=lost[name]) for name, frame in whole.items()})
    empty = {name: frame.assign(**dict.fromkeys(lost[name], np.nan)) for name, frame in whole.items()}
    ours, filled = summary_of(uneven, "rkme-task"), summary_of(plan(data=empty))
    return {
        "Means filled in": filled["loss"]["default"],
        "RKME-task": ours["loss"]["rkme-task"],
        "Default, first model": ours["loss"]["default-single"],
        "Default": ours["loss"]["default"],
        "Pooled": pooled_on_own_columns(uneven, plan(data=whole)),
        "Estimate over loss": ours["estimates"]["default"]["ratio"],
    }


def pooled_on_own_columns(uneven: Plan, whole: Plan) -> float:
    """All the developers' rows, with values that they do not have in the market, in each user's columns."""
    held, complete, metric = uneven.load_data(), whole.load_data(), metric_named(None, None)
    training, losses = joined([part.train for part in complete.parts]), []

    @cache
    def model(columns: tuple[int, ...]) -> Any:
        return pooled(whole.scenario, Rows(training.X[:, columns], training.y, training.ids), metric)[1]

    for (_, user), (_, rows) in zip(held.users, complete.users, strict=True):
        assert np.array_equal(user.ids, rows.ids)
        names = np.delete(held.schema.columns, user.lacks)
        own = tuple(map(complete.schema.columns.index, names))
        losses.append(metric.loss(Predicted.of(model(own).scores(rows.X[:, own]), False), rows.y))
    return fmean(losses)


def dealt(case: str, data: Path, seed: int) -> Figures:
    """Ten parties of 800 random rows, who differ in nothing but their columns."""
    name, users = case.split(", ")
    pattern, separator, target, unused, share = TABLES[name]
    whole = pd.concat(pd.read_csv(path, sep=separator) for path in sorted(data.rglob(pattern)))
    whole = whole.drop(columns=unused).sample(8000, random_state=seed)
    features, frames = whole.columns.drop(target), {}
    for party in range(10):
        kept = stream(seed, "kept", party).permutation(features)[: int(share * len(features))]
        frames[f"party {party}"] = whole[party::10][[*kept, target]]
    keys = {"target": target, "test_share": 0.4, "users": {"unseen": 0.3 * (users == "strangers")}}
    plan = partial(make_plan, {"data": keys, "users": {"oracle": 1}}, seed=seed)
    empty = {party: frame.reindex(columns=whole.columns) for party, frame in frames.items()}
    return {
        label: summary_of(plan(data=tables))["loss"]["default"]
        for label, tables in (("Means filled in", empty), ("Default", frames))
    }


def bikes(city: str, data: Path, seed: int) -> Figures:
    unseen = {"data.users.unseen": [f"{city}/{season}" for season in SEASONS]}
    few = summary_of(make_plan("bikes", data=data, seed=seed, settings=unseen), baselines=True)["few_labels"]
    return {"Market alone": few["blind"], "Labels alone": few["alone"], "Market and labels": few["market"]}


def table(title: str, results: dict[str, list[Figures]], ratios: list[tuple[str, str]]) -> str:
    """Each cell is the mean over the seeds, and its standard error."""

    def cell(values: list[float]) -> str:
        digits = 3 if fmean(values) < 10 else 1
        error = f" ± {stdev(values) / len(values) ** 0.5:.{digits}f}" if len(values) > 1 else ""
        return f"{fmean(values):,.{digits}f}{error}"

    rows = {
        name: [[each[name] for each in runs] for runs in results.values()]
        for name in next(iter(results.values()))[0]
    }
    for above, below in ratios:
        rows[f"{above} / {below.lower()}"] = [
            [each[above] / each[below] for each in runs] for runs in results.values()
        ]
    lines = [
        [title, *results],
        ["---"] * (1 + len(results)),
        *([name, *map(cell, row)] for name, row in rows.items()),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/columns"))
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(5)))
    parser.add_argument("--only", nargs="+", choices=(names := [*SPLITS, *CITIES, *DEALT]), default=names)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)

    def kept(measure: Callable[[str, Path, int], Figures], name: str, seed: int) -> Figures:
        if not (path := args.out / f"{name}-{seed}.json").exists():
            with single_threaded():
                write_json(path, {"format": FORMAT, "figures": measure(name, args.data, seed)})
            print(f"{name}, seed {seed}: done", file=sys.stderr)
        return read_json(path, FORMAT)["figures"]

    for title, measure, names, ratios in (
        ("Beijing, RMSE", beijing, SPLITS, [("Default", "Means filled in"), ("Default", "Pooled")]),
        ("The new city, RMSE", bikes, CITIES, [("Market and labels", "Labels alone")]),
        ("Like parties", dealt, DEALT, [("Default", "Means filled in")]),
    ):
        if results := {n: [kept(measure, n, seed) for seed in args.seeds] for n in names if n in args.only}:
            print(table(title, results, ratios), end="\n\n")


if __name__ == "__main__":
    main()
