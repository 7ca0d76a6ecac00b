"""The default against the published methods on even terms: as many models, no labels, and all the bytes."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

from benchmarks.figures.cases import Case, Setup
from benchmarks.suites.direct import play_directly
from benchmarks.suites.market.contests import PUBLISHED
from benchmarks.suites.market.estimates import told
from benchmarks.suites.market.repeat import Repeat, Settings, needs
from wareyard.methods.losses import decisions
from wareyard.parties.user.user import average
from wareyard.protocol.definition import Lane
from wareyard.protocol.roster import SETUP
from wareyard.scenarios.market.oracle import true_loss
from wareyard.scenarios.market.protocols import searches
from wareyard.scenarios.study import Study

SEEDS = range(5)
SECONDS = {"flights": 20, "bank": 25, "mushroom": 30, "beijing": 20}
TWINS = tuple(SECONDS)
MOST = 4  # models for one user
WHOLE, UNLABELLED = "whole", "no labels"
MARKETS = {WHOLE: {}, "40% of models": {"market.ratio": 0.4}, "40% of developers": {"developers.ratio": 0.4}}
NO_LABELS = {"developers.labels": False}
FRUGAL = {"market.precision": "8-bit", "market.compress": True, "market.sparse_weights": True}
UPLOADING = "elsi-upload"  # elsi-traverse, with `market.upload`
RIVALS = ("elsi-traverse", UPLOADING, "rkme-task")
AS_PUBLISHED = "float32"


def measure(setup: Setup, name: str, seed: int) -> dict[str, Any]:
    """Bytes are counted on the first seed."""
    repeat = Repeat(setup, name, seed)
    found = {market: _losses(repeat, seed, settings, PUBLISHED) for market, settings in MARKETS.items()}
    found[UNLABELLED] = _losses(repeat, seed, NO_LABELS, ())
    found["told"] = told(repeat.direct({}).details["queries"]["default"])
    if seed == SEEDS[0]:
        # The published methods read no labels, so their set-up is not charged for any.
        found["bytes"] = {AS_PUBLISHED: _transfers(repeat, NO_LABELS, ("elsi-traverse", "rkme-task"))} | {
            str(count): _transfers(repeat, FRUGAL | {"market.models": count}, ("default",))
            | _transfers(repeat, FRUGAL | NO_LABELS | {"market.published_models": count}, RIVALS)
            for count in (1, MOST)
        }
    return found


def _losses(repeat: Repeat, seed: int, settings: Settings, rivals: Sequence[str]) -> dict[str, Any]:
    """The default's losses, and each rival's with its first 1 to `MOST` models."""
    counts = {"market.models": MOST, "market.published_models": MOST}
    study = repeat.study({**settings, **counts}, ("default", *rivals))
    (summary, details), unit = play_directly(study, seed), _unit(study)
    losses = {name: unit * summary["loss"][name] for name in ("default", "default-single")}
    for rival in rivals:
        by_user = with_fewer_models(study, details["queries"][rival])
        losses[rival] = [unit * fmean(each) for each in zip(*by_user, strict=True)]
    return losses


def _transfers(repeat: Repeat, settings: Settings, methods: Sequence[str]) -> dict[str, dict[str, float]]:
    """Each method's loss, and its mean bytes for one user."""
    study = repeat.study(settings, [each for each in methods if each != UPLOADING])
    if UPLOADING in methods:
        study.lanes.append(Lane(UPLOADING, searches(upload=True)["elsi-traverse"]))
    (summary, _), lanes = repeat.traced(study)
    return {
        method: {
            "loss": _unit(study) * summary["loss"][method],
            "query": summary["query_bytes"][method],
            "delivery": summary["delivery_bytes"][method],
            "setup": lanes[SETUP] / len(repeat.dataset.users),
            "failed": summary["queries"][method]["failed"],
        }
        for method in methods
    }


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


CASES = [
    Case(f"even/{name}/{seed}", measure, (name, seed), seconds * (1 if seed else 2), needs(name))
    for seed in SEEDS
    for name, seconds in SECONDS.items()
]
