"""The first screen of a market's page: which method won, how surely, and whether a baseline did better."""

from collections.abc import Iterator
from statistics import fmean

from wareyard.report import verdicts
from wareyard.report.standings import Standings, is_level
from wareyard.report.toolkit.blocks import Block, Code, Lead, Linked
from wareyard.report.toolkit.text import counted, listed
from wareyard.report.verdicts import Summary, Test, evidence, gap, is_clear_lead, margin, strength


def blocks(standings: Standings, summary: Summary) -> list[Block]:
    """For a run in which some method has a loss."""
    first = standings.ranked[0]
    # From here on, a test is of a rival's loss less the winner's: above zero, the winner leads.
    leads = {name: standings.test(name, first) for name in standings.ranked if name not in standings.winners}
    baselines = {name: standings.test(name, first) for name in standings.baselines}
    baselines = dict(sorted(baselines.items(), key=lambda pair: pair[1]["difference"]))
    better = [
        name
        for name, test in baselines.items()
        if test["difference"] < 0 and not is_level(standings.mean(name), standings.mean(first))
    ]
    sure = len(standings.winners) == 1 and bool(leads) and all(map(is_clear_lead, leads.values()))
    lead = _winner(standings, leads, sure)
    if better:
        lead += f" {'A baseline' if len(better) == 1 else 'Baselines'} did better: {listed(better)}."
    elif baselines:
        lead += " No baseline did better."
    points = [
        *_paired(standings, leads),
        _baselines(standings, baselines, better),
        *_own(standings, leads),
        *_models(standings),
        *_labels(standings),
        *_unserved(standings, summary),
        *verdicts.untrusted(summary),
        *verdicts.caveats(summary),
    ]
    return [Lead(lead, "good" if sure and not better else "doubt"), points]


def _winner(standings: Standings, leads: dict[str, Test], sure: bool) -> str:
    first, result = standings.ranked[0], f"with {standings.metric} {standings.show(standings.ranked[0])}"
    if len(standings.winners) > 1:
        return f"{listed(standings.winners)} tie for first place, {result}."
    if not leads:
        return f"Only {first} served its users, {result}."
    second, test = next(iter(leads.items()))
    return (
        f"{first} {'won' if sure else 'came first'}, {result}. "
        f"Its lead of {gap(test, standings.metric)} over {second} is {strength(test)}."
    )


def _where(test: Test) -> str:
    return " on the unlabelled rows" * (test.get("rows") == "unlabelled")


def _paired(standings: Standings, leads: dict[str, Test]) -> Iterator[str]:
    if not leads:
        return
    (second, test), *others = leads.items()
    users = counted(test["pairs"], "users")
    if test["p"] is None:
        said = f"{second} has {standings.show(second)}. A paired test needs two independent users, and this "
        said += f"run has {users}{', all alike' * (test['pairs'] > 1)}."
    else:
        said = (
            f"In a paired test over {users}, {second} is {gap(test, standings.metric)} behind{_where(test)} "
            f"({evidence(test, standings.metric)})."
        )
        if close := [name for name, other in others if strength(other) != "clear"]:
            said += f" The lead over {listed(close)} is within noise{' too' * (strength(test) != 'clear')}."
    if set(standings.methods) - {standings.own} <= {"default", "random"}:
        said = Linked(said, " Add ", Code("--compare"), " for the published searches.")
    yield said


def _baselines(standings: Standings, tests: dict[str, Test], better: list[str]) -> str:
    first, metric = standings.ranked[0], standings.metric
    if not tests:
        return Linked(
            "No baseline was run. Add ", Code("--baselines"), " for FedAvg, pooled training and others."
        )
    name, test = next(iter(tests.items()))
    # Only the run's own method is also scored without the labelled rows.
    apart = f" It is scored on the unlabelled rows, and {first} on all."
    apart *= name == "own-labels" and "rows" not in test
    if better:
        said = f"{name} beats {first}{_where(test)} {margin(verdicts.turned(test), metric)}"
        return said + apart + " It needs all the data in one place." * (name == "pooled")
    if is_level(standings.mean(name), standings.mean(first)):
        return f"The best baseline, {name}, ties with {first}."
    return f"The best baseline, {name}, trails {first}{_where(test)} {margin(test, metric)}{apart}"


def _own(standings: Standings, leads: dict[str, Test]) -> Iterator[str]:
    own = standings.own
    if own not in standings.loss:
        yield f"This run's own method, {own}, has no loss: it left a user without a model."
    elif own in leads:
        ahead = standings.ranked[: standings.ranked.index(own)]
        place = 1 + sum(not is_level(standings.mean(name), standings.mean(own)) for name in ahead)
        said = f"This run's own method, {own}, is number {place} of {len(standings.ranked)}"
        if own == next(iter(leads)):
            yield f"{said}."
        else:
            yield f"{said}. It trails {ahead[0]}{_where(leads[own])} {margin(leads[own], standings.metric)}"


def _models(standings: Standings) -> Iterator[str]:
    """Several models against one is no even match, so the even one is given too."""
    rivals = [name for name in standings.ranked if name != "default"]
    counts = {
        lane: fmean(delivered)
        for lane in standings.ranked
        if lane != "hmr"  # A team counts as one learnware.
        if (
            delivered := [
                len(query["learnwares"]) for query in standings.queries[lane] if query["learnwares"]
            ]
        )
    }
    if not rivals or counts.get("default", 0) <= 1 or "default-single" not in standings.loss:
        return
    if counts.get(rivals[0], 1) > 1:
        return
    # A random pick goes without saying, and a user's own protocol does not tell how many models it delivers.
    single = [name for name in rivals if counts.get(name) == 1]
    others = (
        "its rivals" if single == rivals and len(rivals) > 1 else listed([n for n in single if n != "random"])
    )
    test = standings.test("default-single", rivals[0])
    side = "behind" if test["difference"] > 0 else "ahead of"
    size = gap({"difference": abs(test["difference"])}, standings.metric)
    match = (
        f"{size} {side} {rivals[0]} ({strength(test)})" if test["difference"] else f"level with {rivals[0]}"
    )
    against = f", and {others} one" if others else ""
    yield (
        f"default gives a user {counts['default']:.3g} models on average{against}. "
        f"Held to one, it has {standings.metric} {standings.show('default-single')}, which is {match}."
    )


def _labels(standings: Standings) -> Iterator[str]:
    if "default-labelled" in standings.loss:
        helped = f"{standings.metric} {standings.show('default-labelled')}"
        yield f"default uses no labels. With those that the users know, it has {helped}."


def _unserved(standings: Standings, summary: Summary) -> Iterator[str]:
    for lane in dict.fromkeys([standings.ranked[0], standings.own]):
        counts = summary["queries"][lane]
        if counts["failed"] and lane in standings.loss:
            yield (
                f"{lane} failed in {counts['failed']:,} of {counts['total']:,} queries. "
                "A user left without a model is scored as by a blind pick."
            )
