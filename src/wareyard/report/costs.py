"""What each method's loss cost: in bytes, counted two ways, and in exposure."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from wareyard.protocol.trace.reader import Trace
from wareyard.report.run import Run
from wareyard.report.standings import Standings, interval_over
from wareyard.report.toolkit.axes import Axis
from wareyard.report.toolkit.blocks import Block, Choice, Figure, Section
from wareyard.report.toolkit.charts import Point, Series, plot
from wareyard.report.toolkit.statistics import pareto_front, reach_of
from wareyard.report.toolkit.text import listed
from wareyard.report.verdicts import Summary

QUERY_BYTES = Axis("bytes a query", "bytes", log=True)
ALL_BYTES = Axis("bytes in all", "bytes", log=True)
EXPOSURE = Axis("exposure", include=(0, 0.1))
FRONT = "The grey line is the Pareto front, which joins the points that no other beats on both axes."

_INTERVALS = "with 95% intervals over users"


def all_bytes(summary: Summary, trace: Trace) -> dict[str, int]:
    """For each lane, what all parties sent in it, and in the set-up if it builds on that."""
    sent = summary["traffic"]["by_lane"]
    return {lane: sum(sent.get(each, 0) for each in trace.builds_on(lane)) for lane in summary["query_bytes"]}


def costly_elsewhere(summary: Summary, trace: Trace) -> list[str]:
    """Lanes whose queries are cheap because of work outside them, which the other lanes do not share."""
    found = []
    for lane, asked in summary["query_bytes"].items():
        of_users = (asked + summary["delivery_bytes"][lane]) * summary["queries"][lane]["total"]
        trains = (
            trace.builds_on(lane) == (lane,) and summary["traffic"]["by_lane"].get(lane, 0) > 2 * of_users
        )
        if trains or lane == "fedavg" or (lane == "hmr" and summary.get("teams", {}).get("bytes")):
            found.append(lane)
    return found


def off_the_front(lanes: Sequence[str]) -> str:
    return f" It leaves out {listed(lanes)}, whose training is not in these bytes." * bool(lanes)


def choice_of_bytes(of_queries: Sequence[Block], in_all: Sequence[Block]) -> Choice:
    return Choice("bytes", "Which bytes count?", {"Query bytes": of_queries, "All bytes": in_all})


def section(run: Run, standings: Standings) -> Section:
    apart = costly_elsewhere(run.summary, run.trace)
    of_queries = _against(
        standings,
        "loss-bytes",
        f"Loss against the mean bytes of a query, both ways, {_INTERVALS}. Submissions, training and the "
        "delivery of models are not counted.",
        run.summary["query_bytes"],
        QUERY_BYTES,
        apart,
    )
    in_all = _against(
        standings,
        "loss-all-bytes",
        f"Loss against all the bytes that a method needs, {_INTERVALS}: submissions or training, "
        "every query, and the delivery of models.",
        all_bytes(run.summary, run.trace),
        ALL_BYTES,
    )
    blocks = [choice_of_bytes([of_queries], [in_all]), _exposure(run, standings), *_by_visit(run, standings)]
    return Section("Cost", blocks)


def _exposure(run: Run, standings: Standings) -> Block:
    if not run.audit:
        return "Run “wareyard audit” on this folder to add loss against what the messages give away."
    unknown = [lane for lane in standings.lanes if run.audit["exposure"].get(lane) is None]
    if unknown == standings.lanes:
        return "The audit could not measure exposure: it lacked the data, or had too few held-out rows."
    caption = (
        "Loss against exposure: the advantage (2·AUC − 1) of the best membership attack on each "
        f"method's messages after the set-up, {_INTERVALS}."
    )
    caption += f" The audit has no such figure for {listed(unknown)}." * bool(unknown)
    return _against(standings, "loss-exposure", caption, run.audit["exposure"], EXPOSURE)


def _against(
    standings: Standings,
    name: str,
    caption: str,
    costs: Mapping[str, float | None],
    axis: Axis,
    apart: Sequence[str] = (),
) -> Figure:
    points = [
        Point(cost, *standings.loss[lane], lane)
        for lane in standings.lanes
        if lane in standings.loss and (cost := costs.get(lane)) is not None
    ]
    series = [Series(point.label, [point], "points", standings.style(point.label)) for point in points]
    comparable = [point for point in points if point.label not in apart]
    if len(comparable) > 1:
        series.append(Series("Pareto front", pareto_front(comparable), "front"))
        caption += f" {FRONT}{off_the_front(apart)}"
    levels = {"oracle": standings.mean("oracle")} if "oracle" in standings.loss else {}
    return plot(name, caption, series, axis, standings.axis, levels)


def _by_visit(run: Run, standings: Standings) -> list[Block]:
    losses = run.details["loss_by_visit"]
    if max(len(losses[lane]) for lane in standings.lanes) < 2:
        return []
    figures: list[Block] = []
    for key, axis in (("loss", standings.axis), ("query_bytes", QUERY_BYTES)):
        series = [
            Series(
                lane,
                [
                    Point(
                        visit + 1,
                        *interval_over((q[key] for q in queries if q["visit"] == visit), axis.label),
                    )
                    for visit, loss in enumerate(losses[lane])
                    if key != "loss" or loss is not None
                ],
            )
            for lane, queries in standings.queries.items()
        ]
        if key == "loss":
            means = [point[1:4] for each in series for point in each.points]
            least, greatest = reach_of(means, standings.mean(standings.ranked[0]))
            # The winner's whole course stays on the scale.
            own = [point.y for point in series[standings.lanes.index(standings.ranked[0])].points]
            axis = replace(axis, reach=(min(least, *own), max(greatest, *own)))
        caption = f"Mean {axis.label} on each of a user's visits, {_INTERVALS}."
        figures.append(
            plot(f"{key.replace('_', '-')}-by-visit", caption, series, Axis("visit", "count"), axis)
        )
    return figures
