"""The report's sections for an HMR run."""

from collections.abc import Iterator
from typing import Any

from wareyard.report import hmr_regions, hmr_rows, hmr_words
from wareyard.report.run import Run
from wareyard.report.toolkit import charts, text
from wareyard.report.toolkit.axes import Axis
from wareyard.report.toolkit.blocks import Block, Cards, Figure, Headline, Lead, Section, Table, Terms
from wareyard.report.toolkit.charts import Point, Series

_STYLES = {"default": 0, "paper": 1, "broadcast": 2, "fedavg": 3, "statistics": 4}
_CURVES = {
    "fedavg": "A point of fedavg is its model after some rounds, with a copy for every peer. "
    "A run planned for so few rounds may do better. Its first rounds are left out while below all else.",
    "statistics": "A point of statistics uses only the first of its features, and counts only their bytes.",
}
_CLASSES_LISTED = 12


def style_of(lane: str) -> int:
    """A lane looks the same in every figure."""
    return _STYLES.get(lane, len(_STYLES))


def sections(run: Run) -> list[Section]:
    summary, details = run.summary, run.details["hmr"]
    names_rows = bool(run.audit) or any(details.get("sent", {}).values())
    return [
        _result(summary, details),
        hmr_rows.section(summary, details),
        *hmr_regions.sections(summary, details["regions"]),
        _cost(summary, details["curves"]),
        _peers(details["peers"], names_rows),
    ]


def against_rivals(summary: dict[str, Any]) -> Iterator[tuple[bool, str]]:
    """For each rival, whether it beats the run's own method with no more bytes, and a sentence."""
    method, own = next(iter(summary["calibration"].items()))
    for rival, within in summary.get("equal_bytes", {}).items():
        if within["accuracy"] is None:
            yield (
                False,
                f"{rival} has no result within the {own['bytes']:,} bytes of {method}, with these settings.",
            )
            continue
        cut = f", with fewer {'rounds' if rival == 'fedavg' else 'features'},"
        stopped = cut * (within["bytes"] < summary["calibration"][rival]["bytes"])
        beaten = within["accuracy"] > own["accuracy"]
        yield (
            beaten,
            f"{rival}{stopped} {'beats' if beaten else 'does not beat'} {method} with no more bytes: "
            f"{within['accuracy']:.2%} for {within['bytes']:,} bytes, "
            f"against {own['accuracy']:.2%} for {own['bytes']:,}.",
        )


def _result(summary: dict[str, Any], details: dict[str, Any]) -> Section:
    accuracy, methods, own = summary["accuracy"], summary["calibration"], details["method"]
    rows = sum(peer["rows"] for peer in details["peers"])
    cards = [
        Headline(text.percent(accuracy[key]), label, note)
        for key, label, note in (
            ("before", "accuracy before", "The peers' own models together: the highest score wins."),
            ("after", f"accuracy after {own}", f"Calibrated, for {_price(summary, details, own)}."),
            ("pooled", "accuracy pooled", f"The best of their learners, given all {rows:,} rows."),
        )
    ]
    table = [
        (
            name,
            round(100 * each["accuracy"], 2),
            each["examples"],
            each["bytes"],
            hmr_words.ENDINGS[each["ending"]],
        )
        for name, each in methods.items()
    ]
    columns = "method", "accuracy (%)", "examples", "bytes", "stopped because"
    blocks: list[Block] = [
        _lead(summary, details),
        Cards(cards),
        Terms("meanings", {name: hmr_words.meaning(summary, name) for name in methods}),
        Table("methods", "Each method's result and cost. An example is one row, sent once.", columns, table),
        *(sentence for _, sentence in against_rivals(summary)),
        f"Accuracy is the joint predictor's, on the test rows of all classes.{_precision(details)} "
        f"A peer by itself gets {text.percent(accuracy['alone'])} on average, "
        "which is the baseline if messages were lost.",
    ]
    return Section("Result", blocks, style="hmr")


def _lead(summary: dict[str, Any], details: dict[str, Any]) -> Lead:
    """Of methods that are equally accurate, the cheapest is named."""
    methods, before, own = summary["calibration"], summary["accuracy"]["before"], details["method"]
    best = min(methods, key=lambda name: (-methods[name]["accuracy"], methods[name]["bytes"]))
    top, after = methods[best]["accuracy"], methods[own]["accuracy"]
    tone = "good" if before < after == top else "bad" if after < before else "doubt"
    if len(methods) == 1:
        change = f"from {text.percent(before)} to {text.percent(after)}"
        did = (
            "left accuracy as it was"
            if after == before
            else f"{'raised' if after > before else 'lowered'} accuracy {change}"
        )
        return Lead(f"The method {own} {did}, for {_price(summary, details, own)}.", tone)
    price = _price(summary, details, best)
    said = f"Of {len(methods)} methods, {best} did best: {text.percent(top)}, for {price}."
    if level := [name for name in methods if name != best and methods[name]["accuracy"] == top]:
        said += f" It is level with {text.listed(level)}."
    if after < top:
        said += f" This run's own, {own}, is {100 * (top - after):.2f} points behind."
    return Lead(said + " None beat the uncalibrated models." * (top <= before), tone)


def _price(summary: dict[str, Any], details: dict[str, Any], lane: str) -> str:
    spent = text.in_bytes(summary["calibration"][lane]["bytes"])
    return f"{spent} and {hmr_words.rows_sent(summary, details, lane)}"


def _precision(details: dict[str, Any]) -> str:
    if not (tested := details.get("test_rows")):
        return ""
    return (
        f" There are {tested:,}, so one is worth {100 / tested:.2g} points. "
        "This is one seed: sweep over several before you trust a small difference."
    )


def _cost(summary: dict[str, Any], curves: dict[str, Any]) -> Section:
    levels = {"pooled": summary["accuracy"]["pooled"], "uncalibrated": summary["accuracy"]["before"]}
    rivals, curves = summary.get("equal_bytes", {}), _without_first_rounds(curves, levels)
    calibrating = {name: curve for name, curve in curves.items() if name not in rivals}
    blocks: list[Block] = [_curves("bytes", Axis("bytes sent", "bytes", log=len(curves) > 1), curves, levels)]
    if rivals:
        blocks.append(" ".join(_CURVES[rival] for rival in rivals))
    sent = "stand-ins sent" if hmr_words.has_stand_ins(summary) else "raw examples sent"
    return Section("Cost", [*blocks, _curves("examples", Axis(sent, "count"), calibrating, levels)])


def _without_first_rounds(curves: dict[str, Any], levels: dict[str, float]) -> dict[str, Any]:
    """FedAvg begins at chance, which would squeeze all that matters into the top of the figure."""
    if "fedavg" not in curves:
        return curves
    others = [stage["accuracy"] for name, curve in curves.items() if name != "fedavg" for stage in curve]
    lowest, rounds = min(*levels.values(), *others), curves["fedavg"]
    first = next((place for place, stage in enumerate(rounds) if stage["accuracy"] >= lowest), 0)
    return curves | {"fedavg": rounds[max(first - 1, 0) :]}


def _curves(cost: str, axis: Axis, curves: dict[str, Any], levels: dict[str, float]) -> Figure:
    series = [
        Series(
            method,
            [Point(stage[cost], stage["accuracy"]) for stage in curve],
            style=style_of(method),
        )
        for method, curve in curves.items()
    ]
    caption = f"Accuracy against {axis.label}"
    return charts.plot(f"accuracy-{cost}", caption, series, axis, Axis("accuracy", "percent"), levels)


def _peers(peers: list[dict[str, Any]], names_rows: bool) -> Section:
    """A row's class is a cell's value, and the row's peer would tell it if that peer had only one."""
    telling = names_rows and any(len(peer["classes"]) == 1 for peer in peers)
    rows = [
        (
            *(peer["name"], peer["learner"], peer["rows"], len(peer["classes"])),
            None if telling or len(peer["classes"]) > _CLASSES_LISTED else ", ".join(peer["classes"]),
        )
        for peer in peers
    ]
    blocks: list[Block] = [
        Table("peers", "Who holds what", ("peer", "learner", "rows", "classes", "which"), rows)
    ]
    if telling:
        blocks.append(
            "The classes are not named: a peer holds only one, and this page names rows by their peer. "
            "details.json has them."
        )
    return Section("Peers", blocks)
