"""A message's fields as data. The set of types is closed, so no message has room for text or loose bytes."""

import math
import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Annotated, Any, Literal, TypeAlias

import msgspec
from msgspec import inspect
from msgspec.structs import replace

from wareyard.errors import InputError
from wareyard.protocol.errors import Violation
from wareyard.protocol.limits import MAX_ARRAY_VALUES
from wareyard.protocol.messages.arrays import Array
from wareyard.protocol.messages.base import Message, Record, at_most
from wareyard.protocol.messages.parts import ModelPart, SpecPart
from wareyard.protocol.messages.triple import Triple

FieldType: TypeAlias = Literal[
    "flag", "integer", "number", "choice", "array", "specification", "model", "triple", "record", "tuple"
]
_CLASSES: dict[FieldType, type] = {
    "flag": bool,
    "array": Array,
    "specification": SpecPart,
    "model": ModelPart,
    "triple": Triple,
}
_ALLOWED = (
    "A field is a bounded int or float, a bool, a Literal, a bounded Array, a SpecPart, a ModelPart, "
    "a Triple, a Record, or a bounded tuple[..., ...] of one of these. It may also be None."
)
_FREE = {
    inspect.StrType: "is free text, which could hold a row. List the choices in a Literal.",
    **dict.fromkeys(
        (inspect.BytesType, inspect.ByteArrayType, inspect.MemoryViewType, inspect.RawType),
        "is free bytes, which could hold a row. Send a SpecPart, a ModelPart or a bounded Array.",
    ),
}


class Field(Record, frozen=True):
    """`low` and `high` bound a number, and `high` a tuple's length or an array's size.

    `fields` are a record's, or a tuple's one item. `source` is the role that `derived_from` names.
    """

    name: str
    type: FieldType
    low: int | float = 0
    high: int | float = 0
    choices: tuple[str | int | bool | None, ...] = ()
    fields: tuple["Field", ...] = ()
    optional: bool = False
    source: str | None = None

    def descendants(self) -> Iterator["Field"]:
        yield self
        for field in self.fields:
            yield from field.descendants()


@cache
def describe(message: type[Message]) -> Field:
    """The message as one field, named for its kind. Raises `InputError` for a field that is not allowed."""
    try:
        described = _describe(inspect.type_info(message), message.__name__, ())
        msgspec.msgpack.Decoder(message)
    except InputError:
        raise
    except (TypeError, ValueError, NameError) as error:
        raise InputError(f"The fields of {message.__name__} cannot be read: {error}.") from None
    return replace(described, name=message.kind)


def _describe(kind: inspect.Type, path: str, within: tuple[type, ...], most: Any = None) -> Field:
    name = path.rpartition(".")[2]
    match kind:
        case inspect.Metadata(type=inner, extra=extra):
            field = _describe(inner, path, within, (extra or {}).get("at_most", most))
            return replace(field, source=(extra or {}).get("derived_from", field.source))
        case inspect.UnionType(types=(inner, inspect.NoneType()) | (inspect.NoneType(), inner)):
            return _without_triple(replace(_describe(inner, path, within, most), optional=True), path)
        case inspect.BoolType():
            return Field(name, "flag")
        case inspect.IntType() | inspect.FloatType():
            return _number(kind, name, path)
        case inspect.LiteralType(values=values):
            return Field(name, "choice", choices=values)
        case inspect.CustomType(cls=cls) if cls is Array:
            return Field(name, "array", high=_bound(most, path, "array", "Array"))
        case inspect.CustomType(cls=cls) if cls in (SpecPart, ModelPart):
            return Field(name, "specification" if cls is SpecPart else "model")
        case inspect.VarTupleType(item_type=item, max_length=length):
            high = _bound(length if most is None else most, path, "tuple", "tuple[..., ...]")
            items = (_describe(item, path, within),)
            return _without_triple(Field(name, "tuple", high=high, fields=items), path)
        case inspect.StructType(cls=cls) if issubclass(cls, Record):
            return _record(kind, name, path, within)
    raise InputError(
        f"The field {path} {_FREE.get(type(kind), 'has a type that cannot be sent. ' + _ALLOWED)}"
    )


def _number(kind: inspect.IntType | inspect.FloatType, name: str, path: str) -> Field:
    low, high = kind.gt if kind.ge is None else kind.ge, kind.lt if kind.le is None else kind.le
    whole = isinstance(kind, inspect.IntType)
    if low is None or high is None or not math.isfinite(high - low):
        example = f"Annotated[{'int' if whole else 'float'}, between(0, 100)]"
        raise InputError(f"The field {path} is an unbounded number. Bound it, as in {example}.")
    if low > high:
        raise InputError(f"The field {path} can hold no value: its lower bound is above its upper one.")
    return Field(name, "integer" if whole else "number", low, high)


def _bound(most: Any, path: str, what: str, spelt: str) -> int:
    if most is None:
        raise InputError(
            f"The field {path} is an unbounded {what}. Bound it, as in Annotated[{spelt}, at_most(100)]."
        )
    if not isinstance(most, int) or not 1 <= most <= MAX_ARRAY_VALUES:
        raise InputError(
            f"The field {path} needs a whole bound from 1 to {MAX_ARRAY_VALUES:,}, not {most!r}."
        )
    return most


def _record(kind: inspect.StructType, name: str, path: str, within: tuple[type, ...]) -> Field:
    if kind.cls is Triple:
        return Field(name, "triple")
    if kind.cls in within or issubclass(kind.cls, Triple):
        raise InputError(f"The field {path} may neither contain itself nor extend Triple.")
    if (
        not (kind.array_like and kind.forbid_unknown_fields)
        or kind.tag
        or kind.cls.__struct_config__.omit_defaults
    ):
        raise InputError(f"{kind.cls.__name__} may not change how its fields are encoded.")
    if taken := {"kind", "check"} & {field.name for field in kind.fields}:
        raise InputError(f"The field {path}.{taken.pop()} needs another name: every message has that one.")
    fields = tuple(_describe(each.type, f"{path}.{each.name}", (*within, kind.cls)) for each in kind.fields)
    record = Field(name, "record", fields=fields)
    if triples(record) > 1:
        raise InputError(f"{path} holds two triples. Send each in a message of its own.")
    return record


def _without_triple(field: Field, path: str) -> Field:
    """Budgets and redacted traces count examples by a message's kind, so the kind must fix their number."""
    if triples(field):
        raise InputError(f"The field {path} holds any number of triples. Send each in a message of its own.")
    return field


def named(message: type[Message], error: Exception) -> str:
    """A decoder's complaint, with the field's name in place of a path of positions such as `$[1][0]`."""
    complaint, _, path = str(error).partition(" - at `$")
    field, name = describe(message), ""
    for place in map(int, re.findall(r"\[(\d+)\]", path)):
        if field.type == "tuple":
            field, name = field.fields[0], f"{name}[{place}]"
        elif place < len(field.fields):
            field, name = field.fields[place], f"{name}.{field.fields[place].name}"
    return f"{complaint} in the field {name[1:]}" if name else complaint


def triples(field: Field) -> int:
    return sum(each.type == "triple" for each in field.descendants())


def rebuild(schema: Field) -> type[Message]:
    """A class that decodes what the described one encoded, made without its author's code."""
    fields = [(each.name, _annotation(each)) for each in schema.fields]
    made: Any = msgspec.defstruct(
        schema.name, fields, bases=(Message,), module="", namespace={"kind": schema.name}
    )
    return made


def _annotation(field: Field) -> Any:
    plain: Any = _CLASSES.get(field.type)
    marks = [msgspec.Meta(extra={"derived_from": field.source})]
    if field.type in ("integer", "number"):
        plain = int if field.type == "integer" else float
        marks.append(msgspec.Meta(ge=field.low, le=field.high))
    elif field.type == "choice":
        plain = Literal[field.choices]
    elif field.type == "record":
        fields = [(each.name, _annotation(each)) for each in field.fields]
        plain = msgspec.defstruct(field.name, fields, bases=(Record,))
    elif field.type == "tuple":
        plain = tuple[_annotation(field.fields[0]), ...]  # type: ignore[misc]
    if field.type in ("array", "tuple"):
        marks.append(at_most(int(field.high)))
    annotated: Any = Annotated[plain, *marks]
    return annotated | None if field.optional else annotated


def checker(field: Field) -> Callable[[Any], None] | None:
    """What checks a decoded value's sizes and triple, or None if decoding has checked everything."""
    inner = [(each.name, check) for each in field.fields if (check := checker(each))]

    def check_value(value: Any) -> None:
        if value is None:
            return
        if field.type == "record":
            for name, check in inner:
                check(getattr(value, name))
        elif field.type == "triple":
            value.check()
        elif (size := math.prod(value.shape) if field.type == "array" else len(value)) > field.high:
            raise Violation("limit", f"{field.name} has {size:,} values, and may have {field.high:,}")
        else:
            for _, check in inner:
                for item in value:
                    check(item)

    return check_value if inner or field.type in ("array", "tuple", "triple") else None
