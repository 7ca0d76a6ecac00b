"""The blocks on the default's ideas, bad learnwares, ELSI-hash and specifications."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

from benchmarks.figures.markdown import between, listed, table
from benchmarks.suites.market.elsi_hash import DATA_SETS
from benchmarks.suites.market.even import SEEDS, TWINS
from benchmarks.suites.market.ideas import BAD, ELSI, WITH_BAD
from benchmarks.suites.market.words import number, title

Values = Mapping[str, Any]
ABLATIONS = {
    "default": "Four models",
    "default-single": "One model",
    "no labels": "One, unlabelled",
    "no shortlist": "One, no shortlist",
    "no decoding": "One, no decoding",
}
CANDIDATES = {
    "traverse": "ELSI-traverse",
    "sparse": "Sparse rule",
    "default": "Default rule",
    "default, long": "With 2,400 bits",
}


def ablation(values: Values) -> str:
    def cell(data: str, key: str) -> str:
        return number(fmean(values[f"ablation/{data}/{seed}"][key] for seed in SEEDS))

    rows = ([name, *(cell(data, key) for data in TWINS)] for key, name in ABLATIONS.items())
    return table(["Default", *map(title, TWINS)], rows)


def descent(values: Values) -> str:
    found = values["ideas/descent"]
    ours, theirs = found["default"], found[ELSI]
    return (
        f"{found['specifications']} Mushroom specifications, the default reaches the user's nearest in "
        f"{ours['reached']:.1%} of queries, with {ours['anchors']:.0f} anchors on average. "
        f"ELSI-traverse does in {theirs['reached']:.1%}, with {theirs['anchors']:.0f}"
    )


def mixtures(values: Values) -> str:
    loss = values["ideas/mixtures"]
    return (
        f"errs on {loss['default']:.1f}% of rows, or {loss['default-single']:.1f}% with one model. "
        f"The oracle errs on {loss['oracle']:.1f}%, and ELSI-traverse on {loss[ELSI]:.1f}%"
    )


def spending(values: Values) -> str:
    found = [values[f"ideas/{data}"]["spending"] for data in TWINS]
    times = between((each[ELSI]["query"] / each["default"]["query"] for each in found), ".0f")
    higher = sum(each[ELSI]["loss"] > each["default"]["loss"] for each in found)
    return f"{times} times the default's bytes, for a higher loss on {higher} of {len(found)}"


def ten_labels(values: Values) -> str:
    found = [values[f"ideas/{data}"]["spending"] for data in TWINS]
    worse = sum(each["ten labels"] > each["default"]["loss"] for each in found)
    return f"{worse} of {len(found)} data sets"


def fiftieth(values: Values) -> str:
    found = {data: values[f"ideas/{data}"]["spending"] for data in TWINS}
    over = {data: each["a fiftieth"]["loss"] / each[ELSI]["loss"] - 1 for data, each in found.items()}
    return listed([f"{title(data)} (by {share:.0%})" for data, share in over.items() if share > 0])


def bad(values: Values) -> str:
    def cell(data: str, kind: str) -> str:
        loss = values[f"ideas/{data}"]["bad"][kind]
        return f"{number(loss['default'])} ({number(min(loss[ELSI], loss['rkme-task']))})"

    rows = ([title(data), *(cell(data, kind) for kind in BAD)] for data in WITH_BAD)
    return table(["Data", *map(str.capitalize, BAD)], rows)


def hashing(values: Values) -> str:
    rows = (
        [title(data), *(number(values[f"elsi-hash/{data}"][key][0]) for key in CANDIDATES)]
        for data in DATA_SETS
    )
    return table(["Data", *CANDIDATES.values()], rows)


def specifications(values: Values) -> str:
    bank = {rule: each["copies"] for rule, each in values["specification/bank"].items()}
    return (
        f"MMD² is {values['specification/mixture']['10']['mmd']:.4f}. On Bank, {bank['10']:.1%} of points "
        f"nearly copy a row, against {bank['1']:.1%} with the paper's construction"
    )


BLOCKS = {
    "market-ablation": ablation,
    "market-descent": descent,
    "market-mixtures": mixtures,
    "market-float32": spending,
    "market-ten-labels": ten_labels,
    "market-fiftieth": fiftieth,
    "market-bad": bad,
    "market-hash": hashing,
    "market-specifications": specifications,
}
