"""Leakage against loss for each narrower defence, on Bank and Beijing.

A case is one kind of content under all its settings, so that the settings share their trained models. Only
the attacks on that content are made: a whole audit would take several times as long.
"""

from collections.abc import Iterable
from dataclasses import replace
from itertools import takewhile

from benchmarks.figures.cases import Case, Setup, Suite
from benchmarks.figures.markdown import table
from benchmarks.suites.privacy.runs import Json, Run, Values
from wareyard.audit.attacks.battery import Battery
from wareyard.audit.exposure.observation import Observation, observers
from wareyard.audit.findings.finding import Finding
from wareyard.audit.findings.rows import RowAttacks
from wareyard.audit.findings.updates import UpdateAttacks
from wareyard.audit.findings.users import UserAttacks
from wareyard.progress import SILENT
from wareyard.protocol.roster import SETUP

DATA = ("bank", "beijing")
CUT = {"data.max_rows": 625}
NEIGHBOURS = {"developers.learners": ["linear", "lightgbm", "network", "neighbours"]}
# By what is defended: each setting's name and keys. Costs are counted from the first.
SETTINGS = {
    "specifications": {
        "Default": {},
        "1 row a point": {"specification.min_rows_per_point": 1},
        "25 rows": {"specification.min_rows_per_point": 25},
        "100 rows": {"specification.min_rows_per_point": 100},
        "ε 16": {"privacy.specification_epsilon": 16},
        "ε 4": {"privacy.specification_epsilon": 4},
        "ε 1": {"privacy.specification_epsilon": 1},
    },
    "weights": {
        "Default": {},
        "32 anchors": {"privacy.max_anchors": 32},
        "ε 8": {"privacy.weights_epsilon": 8},
        "ε 2": {"privacy.weights_epsilon": 2},
    },
    "models": {"sent": NEIGHBOURS, "refused": NEIGHBOURS | {"privacy.refuse_rows_in_models": True}},
    "triples": {
        "none": {},
        "half": {"privacy.withhold_outliers": 0.5},
        "all": {"privacy.withhold_outliers": 1},
    },
}

# HMR needs classes, so on Beijing its peers tell the season, and each has seen two.
SEASONS = [["winter", "spring"], ["spring", "summer"], ["summer", "autumn"]]
PEERS = {
    "bank": {"path": "bank-full.csv", "target": "y", "partition": {"by": "dirichlet", "parties": 3}},
    "beijing": {
        "path": "PRSA_Data_Dongsi_20130301-20170228.csv",
        "target": "season",
        "features": ["PM2.5", "PM10", "SO2", "NO2", "CO", "O3", "TEMP", "PRES", "DEWP", "RAIN", "WSPM"],
        "derive": {"season": {"op": "season", "column": "month"}},
        "partition": {"by": "classes", "classes": SEASONS},
    },
}


def measure(setup: Setup, content: str, name: str) -> Json:
    scenario = (
        {"kind": "hmr", "data": PEERS[name], "hmr": {"method": "paper"}} if content == "triples" else name
    )
    figures, dataset = {}, None
    for title, settings in SETTINGS[content].items():
        run = Run(setup, scenario, CUT | settings, dataset=dataset)
        summary, dataset = run.summary(), run.dataset
        loss = 1 - summary["accuracy"]["after"] if content == "triples" else summary["loss"]["default"]
        if content == "weights":
            # Probes come after the pick and leave the loss alone, so a sample of the users is enough.
            sample = replace(dataset, users=dataset.users[::4])
            run = Run(setup, scenario, CUT | settings | {"market.probes": 32}, dataset=sample)
        figures[title] = {"loss": loss, **_leak(run, content)}
    return figures


def _leak(run: Run, content: str) -> Json:
    truth, roster = run.truth(), run.trace.roster
    observation, lane = Observation(run.trace, truth, SILENT), roster.lanes[1]
    if content == "weights":
        return _best(UserAttacks(observation, truth, run.scenario, lane).findings())
    if content == "specifications":
        battery = Battery(truth.classes, run.scenario.seed, plain_labels=observation.plain_labels)
        attacks = RowAttacks(observation, truth, run.scenario, battery, UpdateAttacks(run.trace, truth, 1))
        (market,) = (each for each in observers(roster, ()) if each.name == "market")
        return _best(takewhile(lambda each: each.payload == "specification", attacks.findings(market, SETUP)))
    return {"rows": len(observation.ledger.rows(lane, True, content.removesuffix("s")))}


def _best(findings: Iterable[Finding]) -> Json:
    attacks = [each for each in findings if each.tpr_at_1_percent is not None]
    return {"found": max(each.tpr_at_1_percent for each in attacks), "auc": max(each.auc for each in attacks)}


def _cell(values: Values, content: str, name: str, setting: str) -> str:
    settings = values[f"defences/{content}/{name}"]
    cost = settings[setting]["loss"] / settings["Default"]["loss"] - 1
    return f"{settings[setting]['found']:.1%}" + f" ({cost:+.1%})".replace("-", "−") * (setting != "Default")


def defences(values: Values) -> str:
    rows = [
        [
            f"**{content.capitalize()}**" if setting == "Default" else setting,
            *(_cell(values, content, name, setting) for name in DATA),
        ]
        for content in ("specifications", "weights")
        for setting in SETTINGS[content]
    ]
    return table(["Defence", *map(str.capitalize, DATA)], rows)


def raw_rows(values: Values) -> str:
    def both(content: str, setting: str, figure: str, form: str) -> str:
        return " and ".join(format(values[f"defences/{content}/{n}"][setting][figure], form) for n in DATA)

    models = [values[f"defences/models/{name}"] for name in DATA]
    cost = max(each["refused"]["loss"] / each["sent"]["loss"] - 1 for each in models)
    left = sum(each["refused"]["rows"] for each in models) or "none"
    before, after = (both("triples", setting, "loss", ".0%") for setting in ("none", "all"))
    return (
        f"`neighbours` models expose {both('models', 'sent', 'rows', ',')} raw rows, and "
        f"`refuse_rows_in_models` leaves {left}, for at most {cost:.1%} more loss. Three peers under the "
        f"paper's HMR send {both('triples', 'none', 'rows', ',')} rows, or "
        f"{both('triples', 'half', 'rows', ',')} with `withhold_outliers=0.5`. Withholding all raises their "
        f"error from {before} to {after}"
    )


SUITE = Suite(
    [
        Case(f"defences/{content}/{name}", measure, (content, name), 10 * len(settings), ("data",))
        for content, settings in SETTINGS.items()
        for name in DATA
    ],
    {"narrower-defences": defences, "raw-row-defences": raw_rows},
)
