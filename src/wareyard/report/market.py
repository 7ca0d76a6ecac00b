"""A market's results: how good the users' models are, what finding them cost, and how the search went."""

from collections.abc import Sequence

from wareyard.report import answer, comparisons, costs, evolution, names
from wareyard.report.run import Run
from wareyard.report.standings import Standings
from wareyard.report.toolkit import text
from wareyard.report.toolkit.axes import Axis
from wareyard.report.toolkit.blocks import Block, Cards, Cell, Figure, Heading, Headline, Lead, Section, Table
from wareyard.report.toolkit.charts import Bar, Point, Series, dots, plot
from wareyard.report.toolkit.statistics import mean_interval
from wareyard.report.tree import draw_tree

_COSTS = {"query_bytes": "bytes a query", "delivery_bytes": "bytes of models", "query_seconds": "seconds"}
_ENDINGS = {
    "failed": "failed",
    "cut_short": "cut short",
    "nothing_fits": "found no fit",
    "untrusted": "untrusted",
}


def sections(run: Run) -> list[Section]:
    standings = Standings(run)
    meanings: list[Block] = [
        Heading("What the names mean"),
        names.explained(standings.loss, run.summary, run.details),
    ]
    if not standings.ranked:
        nobody = Lead("No method won: the market holds no learnware that the users can run.", "bad")
        baselines: list[Block] = [_losses(run, standings), *meanings] if standings.loss else []
        return [Section("Result", [nobody, *_refused(run), *baselines])]
    result: list[Block] = [
        *answer.blocks(standings, run.summary),
        _losses(run, standings),
        *meanings,
        Heading(f"This run's own method: {standings.own}"),
        Cards(_headlines(run, standings)),
        _methods(run, standings),
        _by_user(standings),
    ]
    return [
        Section("Result", result),
        comparisons.section(standings, run.summary),
        costs.section(run, standings),
        _search(run, standings),
        *evolution.sections(run),
    ]


def _headlines(run: Run, standings: Standings) -> list[Headline]:
    own, summary = standings.own, run.summary
    counts, delivered = summary["queries"][own], summary["delivery_bytes"][own]
    troubles = [f"{counts[key]:,} {words}" for key, words in _ENDINGS.items() if counts.get(key)]
    references = [name for name in ("oracle", "random") if name in standings.loss and name != own]
    called = {"oracle": "oracle of a sample"} if summary.get("oracle_sample") else {}
    headlines = [
        Headline(
            standings.show(own) if own in standings.loss else "–",
            f"{standings.metric}, {own}",
            ", ".join(f"{called.get(name, name)} {standings.show(name)}" for name in references),
        ),
        Headline(
            text.number(round(summary["query_bytes"][own])),
            "bytes a query",
            f"and {text.in_bytes(delivered)} for the models" if delivered else "",
        ),
        Headline(
            f"{summary['query_seconds'][own]:.3g} s",
            "a query, in virtual time",
            ", ".join([f"{counts['total']:,} queries", *troubles]),
        ),
    ]
    if len(run.trace.builds_on(own)) > 1:
        headlines.append(Headline(f"{summary['learnwares']:,}", "learnwares", "in the market at the end"))
    return headlines


def _losses(run: Run, standings: Standings) -> Figure:
    items = [
        Bar(name, *loss, standings.style(name), names.gloss(name)) for name, loss in standings.loss.items()
    ]
    caption = (
        f"Mean {standings.metric} on the users' own rows: lower is better. The 95% intervals are over "
        "users, who differ widely, so two may overlap although a paired test tells the methods apart."
    )
    if (sample := run.summary.get("oracle_sample")) and "oracle" in standings.loss:
        caption += (
            f" The oracle is scored on a sample of {sample['users']:,} users, on whom {standings.own} has "
            f"{standings.axis.show(sample['loss'][standings.own])}."
        )
    return dots("loss", caption, sorted(items, key=lambda bar: bar.value), standings.axis, standings.winners)


def _methods(run: Run, standings: Standings) -> Table:
    summary, in_all = run.summary, costs.all_bytes(run.summary, run.trace)
    rows: list[Sequence[Cell]] = [
        (
            lane,
            standings.mean(lane) if lane in standings.loss else None,
            *(summary[key][lane] for key in _COSTS),
            *(summary["queries"][lane].get(key, 0) for key in _ENDINGS),
            in_all[lane],
        )
        for lane in standings.lanes
    ]
    seen = [
        words for key, words in _ENDINGS.items() if any(each.get(key) for each in summary["queries"].values())
    ]
    caption = (
        f"Each method's means{', and counts of its queries that ended badly' * bool(seen)}. "
        "Seconds are virtual. Bytes in all are those of every party, with the set-up if the method uses it."
    )
    means = ("method", standings.metric, *_COSTS.values())
    columns, shown = (*means, *_ENDINGS.values(), "bytes in all"), (*means, "bytes in all", *seen)
    return Table("methods", caption, columns, rows, units=standings.axis.units, shown=shown)


def _by_user(standings: Standings) -> Table:
    losses = standings.by_user
    rows = [(user, *(each[user] for each in losses.values())) for user in losses[standings.own]]
    caption, units = f"Each user's {standings.metric}", dict.fromkeys(losses, standings.axis.unit)
    return Table("loss-by-user", caption, ("user", *losses), rows, folded=True, units=units)


def _search(run: Run, standings: Standings) -> Section:
    tree = [draw_tree(run.details["tree"])] if run.details["tree"] else []
    blocks = [*_zeta(standings), *tree]
    if blocks:
        said = (
            "A specification is a summary of one party's rows. The market keeps the developers' in a "
            "tree, and sends a user some of them to weigh. Those are called anchors."
        )
        searched = any(query["zetas"] for query in standings.queries[standings.own])
        if "protocol" in run.summary.get("plugins", ()) and not searched:
            said += f" This section is about the built-in search that was run beside {standings.own}."
        blocks.insert(0, said)
    return Section("Search", [*blocks, *_refused(run)])


def _zeta(standings: Standings) -> list[Block]:
    series = [
        Series(lane, _by_round(descents), style=standings.style(lane))
        for lane, queries in standings.queries.items()
        if (descents := [query["zetas"] for query in queries if query["zetas"] and query["visit"] == 0])
    ]
    caption = (
        "ζ, the distance from a user's specification to its best mixture of anchors, on the first visit, "
        "with 95% intervals over users. A user who has finished keeps its last value."
    )
    axes = Axis("round", "count"), Axis("mean ζ", include=(0,))
    return [plot("zeta", caption, series, *axes)] if series else []


def _by_round(descents: Sequence[Sequence[float]]) -> list[Point]:
    return [
        Point(index + 1, *mean_interval([descent[min(index, len(descent) - 1)] for descent in descents]))
        for index in range(max(map(len, descents)))
    ]


def _refused(run: Run) -> list[Block]:
    columns = ("developer", "reason", "learnwares")
    rows = [[refusal[column] for column in columns] for refusal in run.details["refused"]]
    return [Table("admission", "Learnwares that the market did not admit.", columns, rows)] if rows else []
