"""A user's own protocol as its trace defines it, beside what was really sent. None of its code is needed."""

from collections import Counter
from collections.abc import Iterator, Mapping

from wareyard.protocol.messages.schema import Field
from wareyard.protocol.rules import Definition
from wareyard.protocol.trace.accounting import Traffic, tally
from wareyard.protocol.trace.reader import Entry, Trace
from wareyard.report.run import Run
from wareyard.report.toolkit.axes import Axis
from wareyard.report.toolkit.blocks import Block, Cell, Section, Table, message_links
from wareyard.report.toolkit.charts import Bar, bars
from wareyard.report.toolkit.text import counted, in_bytes, listed, number

Route = tuple[str, str, str]  # a kind of message, its sender's role and its recipient's

_PLAIN = {"flag": "yes or no", "triple": "a raw row", "specification": "a specification", "model": "a model"}


def sections(run: Run) -> list[Section]:
    if not (plugin := run.summary.get("plugins", {}).get("protocol")):
        return []
    trace = run.trace
    lane = next(iter(run.summary["query_bytes" if run.summary["kind"] == "market" else "calibration"]))
    definition = trace.roster.opening.definitions[trace.roster.lanes.index(lane)]
    first: dict[Route, int] = {}

    def route(entry: Entry) -> Iterator[Route]:
        if entry.lane == lane:
            key = entry.kind, entry.sender_role, entry.recipient_role
            first.setdefault(key, entry.number)
            yield key

    sent = tally(trace.messages(), route)
    by_kind: Counter[str] = Counter()
    for (kind, _, _), traffic in sent.items():
        by_kind[kind] += traffic.bytes
    start = "starts from what the set-up left" if definition.uses_setup else "does without the set-up"
    total = counted(sum(traffic.messages for traffic in sent.values()), "messages")
    blocks: list[Block] = [
        f"{lane} is the protocol {plugin['class']}. It {start}. Its parties sent {total}, "
        f"{in_bytes(by_kind.total())} in all."
    ]
    if refused := sum(refusal.lane == lane for refusal in trace.refusals()):
        blocks.append(f"{counted(refused, 'messages')} broke its rules. Refusals, below, says how.")
    if definition.rules:
        blocks += [_roles(trace, definition, sent), _rules(definition, sent, first), _messages(definition)]
    if by_kind:
        items = [Bar(kind, size) for kind, size in by_kind.most_common()]
        blocks.append(
            bars("protocol-bytes", f"The bytes of {lane}, by kind of message.", items, Axis("bytes", "bytes"))
        )
    return [Section("Protocol", blocks)]


def _roles(trace: Trace, definition: Definition, sent: Mapping[Route, Traffic]) -> Table:
    rules = definition.rules
    rows: list[tuple[Cell, ...]] = [
        (
            role,
            len(trace.roster.names(role)),
            ", ".join(dict.fromkeys(rule.kind for rule in rules if rule.sender == role)) or "nothing",
            ", ".join(dict.fromkeys(rule.kind for rule in rules if rule.recipient == role)) or "nothing",
            sum(traffic.bytes for (_, sender, _), traffic in sent.items() if sender == role),
        )
        for role in dict.fromkeys(role for rule in rules for role in (rule.sender, rule.recipient))
    ]
    return Table(
        "protocol-roles", "Its roles.", ("role", "parties", "may send", "may get", "bytes sent"), rows
    )


def _rules(definition: Definition, sent: Mapping[Route, Traffic], first: Mapping[Route, int]) -> Table:
    rows: list[tuple[Cell, ...]] = []
    for rule in definition.rules:
        route = rule.kind, rule.sender, rule.recipient
        traffic, example = sent.get(route, Traffic()), message_links([first[route]] if route in first else [])
        states = " or ".join(rule.before), rule.after
        rows.append((*route, *states, rule.phase, traffic.messages, traffic.bytes, example))
    caption = (
        "Its rules: who may send what, in which state of an exchange, and which state follows. "
        "The last column opens the first such message."
    )
    columns = ("message", "from", "to", "in the state", "then", "phase", "sent", "bytes", "first")
    return Table("protocol-rules", caption, columns, rows)


def _messages(definition: Definition) -> Table:
    rows = [
        (message.name, *cells)
        for message in definition.messages
        for cells in [(field.name, _holds(field)) for field in message.fields] or [("", "nothing")]
    ]
    return Table(
        "protocol-messages",
        "What its messages can hold.",
        ("message", "field", "holds"),
        rows,
        len(rows) > 15,
    )


def _holds(field: Field) -> str:
    match field.type:
        case "integer" | "number":
            kind = "a whole number" if field.type == "integer" else "a number"
            said = f"{kind} from {number(field.low)} to {number(field.high)}"
        case "choice":
            said = f"one of {', '.join(map(str, field.choices))}"
        case "array":
            said = f"up to {counted(int(field.high), 'numbers')}"
        case "tuple":
            said = f"up to {counted(int(field.high), 'items')}, each {_holds(field.fields[0])}"
        case "record":
            said = "a record of " + listed(
                [f"{f.name} ({_holds(f)})" for f in field.fields], len(field.fields)
            )
        case _:
            said = _PLAIN[field.type]
    return f"{said}, or nothing" if field.optional else said
