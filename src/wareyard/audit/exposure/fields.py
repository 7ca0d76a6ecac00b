"""Reads a message of any protocol by the types of its fields, and notes the fields that no attack covers."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from wareyard.audit.exposure.disclosures import Carried, Disclosures
from wareyard.audit.truth import Truth
from wareyard.base import Floats
from wareyard.methods.digest import digest_of
from wareyard.protocol.messages.base import Message
from wareyard.protocol.messages.parts import ModelPart, SpecPart
from wareyard.protocol.messages.schema import Field, describe
from wareyard.protocol.roster import HOLDERS, Roster
from wareyard.protocol.trace.reader import Entry

MOST_SOURCES = 100
_SEARCHED = "searched for copies of rows, with no attack on what else they reveal"
_UNTOUCHED = "of whole numbers, flags or choices, which no attack reads"
_OWNERLESS = "that a server made with no role in `derived_from`, and so were only searched for rows"
_SAMPLED = f"that derive from a whole role, and were attacked for {MOST_SOURCES} of its parties"


class FieldReader:
    """A specification or model is its first sender's. Otherwise it is of the role that it is derived from."""

    def __init__(self, roster: Roster, truth: Truth | None, made: Disclosures) -> None:
        self._roster, self._truth, self._made = roster, truth, made
        self._origins: dict[bytes, str] = {}
        self._found: dict[tuple[bytes, str | None], list[str]] = {}
        # By lane and then by what is missing, the fields' names.
        self.gaps: defaultdict[str, defaultdict[str, dict[str, None]]] = defaultdict(
            lambda: defaultdict(dict)
        )

    def note(self, sender: str, parts: Sequence[SpecPart | ModelPart]) -> None:
        for part in parts:
            self._origins.setdefault(_key(part), sender)

    def read(self, entry: Entry, message: Message) -> list[Carried]:
        carried, numbers, gaps = [], [], self.gaps[entry.lane]
        for path, field, source, value in _leaves(describe(type(message)), message, entry.kind, None):
            if field.type in ("specification", "model"):
                carried += self._part(entry, path, source, value)
            elif field.type == "triple":
                carried.append(Carried(self._made.triple(entry.sender, value), len(value.x.packed.data)))
            elif field.type == "array":
                carried += self._values(entry, value.values, len(value.packed.data))
                gaps[_SEARCHED][path] = None
            elif field.type == "number":
                numbers.append(value)
                gaps[_SEARCHED][path] = None
            else:
                gaps[_UNTOUCHED][path] = None
        return carried + (self._values(entry, np.array(numbers), 0) if numbers else [])

    def _part(self, entry: Entry, path: str, source: str | None, part: SpecPart | ModelPart) -> list[Carried]:
        key = _key(part)
        if source is None and entry.sender_role in HOLDERS:
            self._origins.setdefault(key, entry.sender)
        origin = self._origins.get(key)
        owners = [origin] if origin else list(self._roster.names(source)) if source else []
        if len(owners) > MOST_SOURCES:
            owners = [owners[len(owners) * nth // MOST_SOURCES] for nth in range(MOST_SOURCES)]
            self.gaps[entry.lane][_SAMPLED][path] = None
        elif not owners:
            self.gaps[entry.lane][_OWNERLESS][path] = None
        if self._truth and (key, origin) not in self._found:
            tensors = [part.specification.points] if isinstance(part, SpecPart) else part.model.tensors()
            self._found[key, origin] = list(self._truth.embedded(origin, tensors, mixed=True))
        return [
            Carried(
                self._made.specifications(owner, [part.specification], labels=part.labels)
                if isinstance(part, SpecPart)
                else self._made.model(owner, part),
                len(part.data) if owner == origin else 0,
            )
            for owner in dict.fromkeys([*owners, *self._found.get((key, origin), ())])
        ]

    def _values(self, entry: Entry, values: Floats, size: int) -> list[Carried]:
        sender = entry.sender if entry.sender_role in HOLDERS else None
        return [
            Carried(each, size if each.owner == sender else 0) for each in self._made.numbers(sender, values)
        ]


def _key(part: SpecPart | ModelPart) -> bytes:
    """The same after a party has packed it again, or has left out a specification's labels."""
    return part.model.digest if isinstance(part, ModelPart) else digest_of(part.specification.points)


def _leaves(
    field: Field, value: Any, path: str, source: str | None
) -> Iterator[tuple[str, Field, str | None, Any]]:
    source = field.source or source
    if value is None:
        return
    if field.type == "record":
        for each in field.fields:
            yield from _leaves(each, getattr(value, each.name), f"{path}.{each.name}", source)
    elif field.type == "tuple":
        for item in value:
            yield from _leaves(field.fields[0], item, path, source)
    else:
        yield path, field, source, value
