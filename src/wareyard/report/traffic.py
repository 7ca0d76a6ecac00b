"""The sections that come from the trace alone: what was sent, and what was refused."""

from collections import Counter
from collections.abc import Iterator
from typing import TypeAlias

from wareyard.protocol.trace.accounting import FIGURES, GROUPS, Traffic, tally
from wareyard.protocol.trace.reader import Entry, Trace
from wareyard.report.exchanges import Collector
from wareyard.report.toolkit import text
from wareyard.report.toolkit.axes import Axis
from wareyard.report.toolkit.blocks import Block, Cell, Section, Table
from wareyard.report.toolkit.charts import stacks

Groups: TypeAlias = dict[tuple[str, str, str], Traffic]  # by grouping, lane and name

_GROUPINGS = ("lane", "kind", "phase", "direction", "party")


def sections(trace: Trace) -> list[Section]:
    """Reads the trace's messages once, for both the tables and the diagrams."""
    exchanges = Collector()

    def keys(entry: Entry) -> Iterator[tuple[str, str, str]]:
        exchanges.add(entry)
        return ((grouping, entry.lane, name) for grouping in _GROUPINGS for name in GROUPS[grouping](entry))

    groups = tally(trace.messages(), keys)
    return [_traffic(groups), exchanges.section(), _refusals(trace)]


def _traffic(groups: Groups) -> Section:
    by_kind: dict[str, dict[str, float]] = {}
    for (grouping, lane, kind), traffic in groups.items():
        if grouping == "kind":
            by_kind.setdefault(lane, {})[kind] = traffic.bytes
    if not by_kind:
        return Section("Traffic", ["No message was sent."])
    lanes = [traffic for (grouping, _, _), traffic in groups.items() if grouping == "lane"]
    blocks: list[Block] = [
        f"The parties sent {sum(lane.messages for lane in lanes):,} messages, "
        f"{text.in_bytes(sum(lane.bytes for lane in lanes))} in all. "
        "Bytes are those of the encoded envelopes, "
        "counted for each recipient and each retry. Overhead is headers, signatures and keys. "
        "Seconds are virtual.",
        stacks(
            "traffic",
            "Bytes by kind of message, in the set-up and for each method.",
            by_kind,
            Axis("bytes", "bytes"),
        ),
        Table(
            "traffic-by-method",
            "Traffic in the set-up and for each method.",
            ("method", *FIGURES),
            [
                (lane, *traffic.figures().values())
                for (by, lane, _), traffic in groups.items()
                if by == "lane"
            ],
        ),
    ]
    return Section("Traffic", [*blocks, *(_table(groups, grouping) for grouping in _GROUPINGS[1:])])


def _table(groups: Groups, grouping: str) -> Table:
    found = [(lane, name, traffic) for (by, lane, name), traffic in groups.items() if by == grouping]
    caption = f"Traffic by {grouping}"
    if grouping == "party":
        found.sort(key=lambda each: -each[2].bytes)
        caption += ", sent and received, busiest first"
    rows: list[tuple[Cell, ...]] = [
        (lane, name, *traffic.figures().values()) for lane, name, traffic in found
    ]
    return Table(f"traffic-by-{grouping}", caption, ("method", grouping, *FIGURES), rows, folded=True)


def _refusals(trace: Trace) -> Section:
    counts = Counter((refusal.lane, refusal.party, refusal.reason) for refusal in trace.refusals())
    rows = [(*key, count) for key, count in counts.most_common()]
    caption = "Messages that broke the protocol. Each was recorded, and none was acted on."
    table = Table("refusals", caption, ("method", "refused at", "reason", "messages"), rows)
    return Section("Refusals", [table] if rows else [])
