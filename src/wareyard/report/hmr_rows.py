"""Which rows left which peer for whom, and what each bought. Only its number tells of a row."""

from collections.abc import Iterator, Sequence
from typing import Any

from wareyard.report import hmr_words
from wareyard.report.toolkit import text
from wareyard.report.toolkit.blocks import (
    Block,
    Cell,
    Choice,
    Lead,
    Section,
    Table,
    Terms,
    Unit,
    filled,
    message_links,
)

Batch = dict[str, Any]  # an item of `hmr.sent` in details.json
Row = dict[str, Any]  # an item of its `rows`

_MOST_WITHHELD = 300
_UNITS: dict[str, Unit] = {
    "accuracy before": "percent",
    "accuracy after": "percent",
    "gain": "points",
    "its batch's gain": "points",
}
_STILL_LEAKS = "Models and specifications can still give rows away: “wareyard audit” measures that."
_NUMBERS = "Rows are numbered from 0 in the data as read, as in audit.json."


def section(summary: dict[str, Any], details: dict[str, Any]) -> Section:
    """HMR's rivals have no message for a row."""
    lanes = [lane for lane in summary["calibration"] if lane not in summary.get("equal_bytes", ())]
    options = {lane: _lane(summary, details, lane) for lane in lanes}
    blocks = [Choice("rows-by-method", "Method", options)] if lanes[1:] else options[lanes[0]]
    return Section("Rows sent", blocks, style="hmr")


def of_teams(details: dict[str, Any]) -> list[Section]:
    """For a market whose developers calibrate as teams."""
    if (batches := details.get("team_rows")) is None:
        return []
    rows = [row for batch in batches for row in batch["rows"]]
    blocks: list[Block] = [Lead("No row left any developer."), _STILL_LEAKS]
    if rows:
        sent = hmr_words.raw_rows([row["row"] for row in rows], len(rows))
        blocks = [
            Lead(f"{sent} left the developers that calibrated as teams."),
            f"{_NUMBERS} What they bought is not known, since only a team's last predictor is scored.",
            _row_table("teams", batches, private=False, together=False),
            *_withholding("teams", rows),
        ]
    return [Section("Rows sent", blocks, style="hmr")]


def _lane(summary: dict[str, Any], details: dict[str, Any], lane: str) -> Sequence[Block]:
    method, batches = summary["calibration"][lane], details.get("sent", {}).get(lane)
    from_a_file = hmr_words.is_from_a_file(summary, lane)
    lead = f"With {lane}, {hmr_words.rows_sent(summary, details, lane)} left the peers"
    if from_a_file and not method["examples"]:
        return [Lead(f"{lead}."), "Its other messages may hold rows: “wareyard audit” looks for them."]
    if not method["examples"]:
        return [
            Lead(f"With {lane}, no row left any peer."),
            f"It stopped because {hmr_words.ENDINGS[method['ending']]}. {_STILL_LEAKS}",
        ]
    if batches is None:
        return [
            Lead(f"{lead}."),
            "The version that made this run did not record which. Run it again to see them here.",
        ]
    rows, private = [row for batch in batches for row in batch["rows"]], hmr_words.has_stand_ins(summary)
    together = not from_a_file and any(len(batch["rows"]) > 1 for batch in batches)
    blocks: list[Block] = [
        Lead(f"{lead}{_bought(batches)}."),
        " ".join(_cautions(rows, batches, private, from_a_file, together)),
        *_head_start(summary["accuracy"]["before"], batches[0]["before"]),
        *([_batch_table(lane, batches)] if together else []),
        _row_table(lane, batches, private, together),
    ]
    return blocks if from_a_file else [*blocks, *_withholding(lane, rows)]


def _withholding(lane: str, rows: Sequence[Row]) -> Iterator[Terms]:
    numbers = sorted({row["row"] for row in rows if row["row"] is not None and row["row"] >= 0})
    if 0 < len(numbers) <= _MOST_WITHHELD:
        advice = "This keeps them with their owners. The method may then send others, even equal ones."
        yield Terms(f"withhold-{lane}", {advice: f"privacy.withhold_rows = {numbers}"})


def _bought(batches: Sequence[Batch]) -> str:
    """Over the batches that stayed."""
    kept = [batch for batch in batches if not batch["undone"]]
    if not kept:
        return ", and bought nothing: the peers found them harmful, and undid what they had learnt"
    before, after = kept[0]["before"], kept[-1]["after"]
    if before is None or after is None:
        return ""
    if before == after:
        return f", and accuracy stayed at {text.percent(after)}"
    return f", and accuracy went from {text.percent(before)} to {text.percent(after)}"


def _head_start(uncalibrated: float, first: float | None) -> Iterator[str]:
    if first is not None and first != uncalibrated:
        change = f"from {text.percent(uncalibrated)} to {text.percent(first)}"
        yield f"Before any row left, the method had already taken accuracy {change}."


def _cautions(
    rows: Sequence[Row], batches: Sequence[Batch], private: bool, from_a_file: bool, together: bool
) -> Iterator[str]:
    if private:
        yield "No real row left. Under privacy.epsilon a peer has only made-up rows, which have no numbers."
    else:
        yield _NUMBERS
    numbers = [row["row"] for row in rows if row["row"] is not None and row["row"] >= 0]
    if len(set(numbers)) < len(numbers):
        yield "A number repeats if its row was sent again, or an equal one was."
    if from_a_file:
        yield "What they bought is not known, since a protocol of your own is scored only at its end."
        return
    yield "A gain is the change in the joint predictor's test accuracy from just before a row left."
    if together:
        yield "These rows went in batches, so the gain is a whole batch's, and no one row's."
    yield "It includes the further training that came with it, which may help or harm by itself."
    if not all(any(copy["arrived"] for copy in row["copies"]) for row in rows):
        yield "A row that never arrived has no gain."
    if any(_gain(batch) is None for batch in batches):
        yield "Where none is given, messages were lost, and the trace has no predictor to score."


def _gain(batch: Batch) -> float | None:
    if batch["before"] is None or batch["after"] is None:
        return None
    return _rounded(batch["after"] - batch["before"])


def _rounded(share: float | None) -> float | None:
    return None if share is None else round(share, 4) + 0.0


def _batch_table(lane: str, batches: Sequence[Batch]) -> Table:
    table: list[Sequence[Cell]] = [
        (
            *(number, len(batch["rows"]), _rounded(batch["before"]), _rounded(batch["after"]), _gain(batch)),
            "undone: the earlier models came back" * batch["undone"],
        )
        for number, batch in enumerate(batches, 1)
    ]
    columns = "batch", "rows", "accuracy before", "accuracy after", "gain", "note"
    return _table(f"batches-{lane}", f"What each batch of {lane} bought", columns, table)


def _row_table(lane: str, batches: Sequence[Batch], private: bool, together: bool) -> Table:
    table: list[Sequence[Cell]] = [
        (
            _number(row, private),
            _name(row["sender"]),
            ", ".join(_name(copy["recipient"]) for copy in row["copies"]),
            _gain(batch) if any(copy["arrived"] for copy in row["copies"]) else None,
            number if together else _rounded(batch["after"]),
            message_links([copy["message"] for copy in row["copies"]]),
            "; ".join(_notes(row, batch)),
        )
        for number, batch in enumerate(batches, 1)
        for row in batch["rows"]
    ]
    bought = ("its batch's gain", "batch") if together else ("gain", "accuracy after")
    columns = "row", "from", "to", *bought, "message", "note"
    return _table(f"rows-{lane}", f"The rows that left with {lane}, in order", columns, table)


def _table(name: str, caption: str, columns: Sequence[str], rows: Sequence[Sequence[Cell]]) -> Table:
    return Table(name, caption, columns, rows, units=_UNITS, shown=filled(columns, rows))


def _number(row: Row, private: bool) -> str:
    """As text, so that it has no separator and can be copied."""
    if row["row"] is None:
        return "stand-in" if private else "not in the data"
    return "planted" if row["row"] < 0 else str(row["row"])


def _notes(row: Row, batch: Batch) -> Iterator[str]:
    if row["owner"] != row["sender"]:
        yield f"a row of {_name(row['owner'])}, passed on"
    if lost := [_name(copy["recipient"]) for copy in row["copies"] if not copy["arrived"]]:
        yield f"never reached {', '.join(lost)}"
    if batch["undone"]:
        yield "undone, but the row had left"


def _name(party: str) -> str:
    return party.removeprefix("peer:" if party.startswith("peer:") else "developer:")
