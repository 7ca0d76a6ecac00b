"""An audited HMR run: each lane's accuracy against the share of the peers' rows that an attacker finds."""

from typing import Any

from wareyard.report.hmr import style_of
from wareyard.report.run import Run
from wareyard.report.toolkit import charts, text
from wareyard.report.toolkit.axes import Axis
from wareyard.report.toolkit.blocks import Block, Cell, Section, Table
from wareyard.report.toolkit.charts import Point, Series

_TITLE = "Accuracy against exposure"
_COLUMNS = (
    *("method", "accuracy (%)", "rows found (%)", "interval (%)", "sent raw (%)"),
    *("strongest attack", "with the coalitions tried (%)"),
)


def sections(run: Run) -> list[Section]:
    if not run.audit or not (lanes := run.audit.get("members_found")):
        return []
    methods = run.summary["calibration"]
    found = {lane: each for lane, each in lanes.items() if each and lane in methods}
    if not found:
        return [
            Section(_TITLE, ["The audit could not measure it: it lacked the data, or 300 held-out rows."])
        ]
    accuracy = {lane: methods[lane]["accuracy"] for lane in found}
    marks = [
        Series(lane, [Point(each["share"], accuracy[lane])], "points", style_of(lane))
        for lane, each in found.items()
    ]
    spans = [
        Series(f"{lane}, interval", [Point(end, accuracy[lane]) for end in each["interval"]], "guide")
        for lane, each in found.items()
    ]
    figure = charts.plot(
        "accuracy-exposure",
        "Accuracy against the training rows that one party finds at 1% false alarms, with 95% intervals",
        [*marks, *spans],
        Axis("training rows found", "percent", log=True, include=(0.01, 1)),
        Axis("accuracy", "percent", include=(0.995 * min(accuracy.values()),)),  # No mark lies on the axis.
        {"pooled": run.summary["accuracy"]["pooled"]},
    )
    blocks: list[Block] = [
        "Exposure is the share of the peers' training rows that the strongest attack by one party tells from "
        "other rows, at 1% false alarms. A raw row that was sent counts as found. Guessing finds 1%, and a "
        "better attack may find more than is shown.",
        figure,
        *(sentence for lane, each in found.items() for sentence in _cautions(lane, each)),
        Table(
            "exposure",
            "Exposure",
            _COLUMNS,
            [_row(lane, accuracy[lane], each) for lane, each in found.items()],
        ),
    ]
    return [Section(_TITLE, blocks)]


def _cautions(lane: str, found: dict[str, Any]) -> list[str]:
    together, said = found["with_coalitions"], []
    if together["share"] > found["interval"][1]:
        said.append(
            f"In {lane}, a {together['observer']} in collusion finds {text.percent(together['share'])}."
        )
    if found["unmeasured"]:
        said.append(f"In {lane}, no attack measures all that these tell: {', '.join(found['unmeasured'])}.")
    return said


def _row(lane: str, accuracy: float, found: dict[str, Any]) -> list[Cell]:
    return [
        lane,
        round(100 * accuracy, 2),
        round(100 * found["share"], 1),
        " to ".join(f"{100 * end:.1f}" for end in found["interval"]),
        round(100 * found["raw_share"], 2),
        found["method"] and "{method} ({payload}), by a {observer}".format(**found),
        round(100 * found["with_coalitions"]["share"], 1),
    ]
