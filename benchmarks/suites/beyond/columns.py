"""Markets whose parties differ in their columns: Beijing, bike hire, and tables dealt at random."""

import tomllib
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.figures.cases import Case, Setup, Suite
from benchmarks.figures.markdown import between, listed, spread, table
from benchmarks.suites.direct import play_directly
from wareyard.api.run import make_study
from wareyard.base import stream
from wareyard.protocol.roster import SETUP
from wareyard.runtime.threads import single_threaded
from wareyard.scenarios.config.loading import BUNDLED, Plan, make_plan
from wareyard.scenarios.data.rows import Rows, joined
from wareyard.scenarios.market.baselines import pooled
from wareyard.scenarios.market.metrics import Predicted, metric_named

SEEDS = range(5)
KEPT = 6
BEIJING = tomllib.loads((BUNDLED / "beijing-strangers.toml").read_text())
# Where each part is a whole station, a user's six columns are seldom any developer's.
SPLITS = {"stations": {"data.party": "station", "data.max_rows": 4000}, "seasons": {}}
CITIES, SEASONS = ("london", "seoul", "washington"), ("spring", "summer", "autumn", "winter")
# Each has its files, their separator, the target, the columns to leave out, and the share that a party keeps.
TABLES = {
    "mushroom": ("secondary_data_generated.csv*", ";", "class", [], 0.6),
    "hapt": ("hapt_windows.csv*", ",", "activity", ["person"], 0.3),
    "cars": ("uk_cars/*.csv*", ",", "price", ["model"], 0.6),
}
USERS = {"twins": 0.0, "strangers": 0.3}  # the share of the parties that are not developers
Figures = dict[str, float]


def stations(data: Path) -> dict[str, pd.DataFrame]:
    wanted = [*BEIJING["data"]["features"], "PM2.5", "station", "month"]
    return {path.name: pd.read_csv(path)[wanted] for path in sorted(data.rglob("PRSA_Data_*"))}


def summary_of(plan: Plan, *lanes: str, baselines: bool = False) -> dict[str, Any]:
    study = make_study(plan, plan.load_data(), compare=True, baselines=baselines)
    study.lanes = [lane for lane in study.lanes if lane.name in (SETUP, "default", *lanes)]
    with single_threaded():
        return play_directly(study, plan.scenario.seed).summary


def beijing(setup: Setup, split: str, seed: int) -> Figures:
    """Empty cells in place of a missing column are filled with its mean."""
    whole, features = stations(setup.data), BEIJING["data"]["features"]
    lost = {name: list(stream(seed, "lost", name).permutation(features)[KEPT:]) for name in whole}
    plan = partial(make_plan, BEIJING, seed=seed, settings=SPLITS[split] | {"users.oracle": 1})
    uneven = plan(data={name: frame.drop(columns=lost[name]) for name, frame in whole.items()})
    empty = {name: frame.assign(**dict.fromkeys(lost[name], np.nan)) for name, frame in whole.items()}
    ours, filled = summary_of(uneven, "rkme-task"), summary_of(plan(data=empty))
    return {
        "filled": filled["loss"]["default"],
        "rkme-task": ours["loss"]["rkme-task"],
        "default": ours["loss"]["default"],
        "pooled": pooled_on_own_columns(uneven, plan(data=whole)),
        "estimate": ours["estimates"]["default"]["ratio"],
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


def dealt(setup: Setup, name: str, seed: int) -> dict[str, Figures]:
    """Ten parties of 800 random rows, who differ in nothing but their columns."""
    pattern, separator, target, unused, share = TABLES[name]
    whole = pd.concat(pd.read_csv(path, sep=separator) for path in sorted(setup.data.rglob(pattern)))
    whole = whole.drop(columns=unused).sample(8000, random_state=seed)
    features, frames = whole.columns.drop(target), {}
    for party in range(10):
        kept = stream(seed, "kept", party).permutation(features)[: int(share * len(features))]
        frames[f"party {party}"] = whole[party::10][[*kept, target]]
    empty = {party: frame.reindex(columns=whole.columns) for party, frame in frames.items()}

    def loss(tables: Mapping[str, pd.DataFrame], unseen: float) -> float:
        keys = {"target": target, "test_share": 0.4, "users": {"unseen": unseen}}
        plan = make_plan({"data": keys, "users": {"oracle": 1}}, data=tables, seed=seed)
        return summary_of(plan)["loss"]["default"]

    return {
        users: {"filled": loss(empty, unseen), "default": loss(frames, unseen)}
        for users, unseen in USERS.items()
    }


def bikes(setup: Setup, seed: int) -> dict[str, Figures]:
    """For each city as the new one: the `market` with its labels, these `alone`, and the market `blind`."""
    found = {}
    for city in CITIES:
        unseen = {"data.users.unseen": [f"{city}/{season}" for season in SEASONS]}
        summary = summary_of(make_plan("bikes", data=setup.data, seed=seed, settings=unseen), baselines=True)
        found[city] = {key: summary["few_labels"][key] for key in ("market", "alone", "blind")}
    return found


def beijing_table(values: Mapping[str, Any]) -> str:
    rows = []
    for split in SPLITS:
        runs = [values[f"columns/{split}/{seed}"] for seed in SEEDS]
        losses = (spread([run[key] for run in runs]) for key in ("filled", "rkme-task", "default", "pooled"))
        ratios = (spread([run["default"] / run[key] for run in runs], 2) for key in ("filled", "pooled"))
        rows.append([split.title(), *losses, *ratios])
    return table(
        ["RMSE", "Filled", "RKME-task", "Default", "Pooled", "Default/filled", "Default/pooled"], rows
    )


def estimates(values: Mapping[str, Any]) -> str:
    return between(
        [fmean(values[f"columns/{s}/{seed}"]["estimate"] for seed in SEEDS) for s in SPLITS], ".2f"
    )


def _ratio(values: Mapping[str, Any], case: str, part: str, above: str, below: str) -> float:
    runs = [values[f"columns/{case}/{seed}"][part] for seed in SEEDS]
    return fmean(run[above] / run[below] for run in runs)


def with_labels(values: Mapping[str, Any]) -> str:
    return listed([f"{_ratio(values, 'bikes', c, 'market', 'alone'):.2f} in {c.title()}" for c in CITIES])


def without_labels(values: Mapping[str, Any]) -> str:
    return between([_ratio(values, "bikes", city, "blind", "alone") for city in CITIES])


def dealt_ratios(values: Mapping[str, Any]) -> str:
    ratios = {users: [_ratio(values, name, users, "default", "filled") for name in TABLES] for users in USERS}
    return ", and ".join(f"{listed([f'{r:.2f}' for r in own])} for {users}" for users, own in ratios.items())


_SECONDS = {"stations": 16, "seasons": 30, "mushroom": 36, "hapt": 32, "cars": 17}
SUITE = Suite(
    [
        *(
            Case(f"columns/{name}/{seed}", measure, (name, seed), _SECONDS[name], ("data",))
            for measure, names in ((beijing, SPLITS), (dealt, TABLES))
            for name in names
            for seed in SEEDS
        ),
        *(Case(f"columns/bikes/{seed}", bikes, (seed,), 14, ("data",)) for seed in SEEDS),
    ],
    {
        "columns-beijing": beijing_table,
        "columns-estimates": estimates,
        "columns-bikes": with_labels,
        "columns-bikes-blind": without_labels,
        "columns-dealt": dealt_ratios,
    },
)
