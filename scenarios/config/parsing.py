"""From plain values to checked settings, with errors that name the key and the near miss."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from wareyard.errors import InputError, suggest

T = TypeVar("T")

_NAME = r'"[^"]+"|[^."]+'
_PLAIN_WORDS = {
    "int": "a whole number",
    "float": "a number",
    "str": "text",
    "bool": "true or false",
    "array": "a list",
    "object": "a table",
}


def parse_value(text: str) -> Any:
    """A value from the command line: TOML if it is TOML, None for null, and otherwise text."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        return {"True": True, "False": False, "null": None}.get(text, text)


def parse_assignment(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"{text!r} is not of the form KEY=VALUE, such as market.ratio=0.4.")
    return key.strip(), parse_value(value.strip())


def override(table: Mapping[str, Any], key: str, value: Any, kind: type) -> dict[str, Any]:
    """A copy of the table with one dotted key set. A name with a dot in it goes in double quotes.

    None unsets the key: one that `kind` does not allow to be None is removed, and so has its default.
    UNSET also removes a key that may hold anything, such as a plug-in's param, where None is a value.
    """
    if not re.fullmatch(rf"({_NAME})(\.({_NAME})){{0,7}}", key):
        raise InputError(f"{key!r} is not a setting's name, such as market.ratio.")
    path = [name.strip('"') for name in re.findall(_NAME, key)]
    nullable = inspect.NoneType if value is msgspec.UNSET else inspect.NoneType | inspect.AnyType
    value = None if value is msgspec.UNSET else value
    allowed = _types_at(inspect.type_info(kind), path) if value is None else []
    removing = allowed and not any(isinstance(each, nullable) for each in allowed)

    def put(old: Any, name: str, *rest: str) -> Any:
        inner = old if isinstance(old, Mapping) else {}
        if removing and name not in inner:
            return old
        if removing and not rest:
            return {other: each for other, each in inner.items() if other != name}
        return {**inner, name: put(inner.get(name), *rest) if rest else value}

    return put(table, *path)


def convert(table: Mapping[str, Any], kind: type[T]) -> T:
    try:
        plain = msgspec.to_builtins(table, enc_hook=_plain)
    except (TypeError, RecursionError) as error:
        raise InputError(f"A setting is not a number, text, a list or a table: {error}.") from None
    try:
        return msgspec.convert(plain, kind)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
        raise InputError(_explain(problem, place.rstrip("`").lstrip("."), inspect.type_info(kind))) from None


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "__fspath__"):
        return str(value)
    raise TypeError(f"it is a {type(value).__name__}")


def _explain(problem: str, place: str, root: inspect.Type) -> str:
    here = _types_at(root, place)
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        name, prefix = unknown[1], f"{place}." if place else ""
        siblings = [f.name for t in here if isinstance(t, inspect.StructType) for f in t.fields]
        hint = suggest(name, siblings)
        elsewhere = [key for key in _keys(root) if key.rpartition(".")[2] == name]
        if name in elsewhere:
            hint = f"{name!r} belongs at the top of the file, before any table. {hint}"
        elif elsewhere:
            hint = f"Did you mean {' or '.join(map(repr, elsewhere[:3]))}?"
        return f"Unknown key {prefix + name!r}. {hint}"
    if choice := re.fullmatch(r"Invalid (?:enum )?value '?(.*?)'?", problem, re.DOTALL):
        options = [str(value) for t in here if isinstance(t, inspect.LiteralType) for value in t.values]
        tags = [str(t.tag) for t in _types_at(root, place.rpartition(".")[0]) if getattr(t, "tag", None)]
        return f"{place} cannot be {choice[1]!r}. {suggest(choice[1], options or tags)}"
    if missing := re.fullmatch(r"Object missing required field `(.*)`", problem):
        return f"{place} needs the key {missing[1]!r}."
    if problem.startswith("Expected "):
        return f"{place} must be {re.sub('`(.*?)`', _in_words, problem[9:]).replace(', got', ', not')}."
    return f"In {place}: {problem}" if place and not problem.startswith(place) else problem


def _in_words(names: re.Match[str]) -> str:
    kinds = [name for name in names[1].split(" | ") if name != "null"] or ["nothing"]
    return " or ".join(_PLAIN_WORDS.get(name, name) for name in kinds)


def _alternatives(kind: inspect.Type) -> list[inspect.Type]:
    if isinstance(kind, inspect.Metadata):
        return _alternatives(kind.type)
    if isinstance(kind, inspect.UnionType):
        return [leaf for option in kind.types for leaf in _alternatives(option)]
    return [kind]


def _types_at(root: inspect.Type, place: str | list[str]) -> list[Any]:
    """The types allowed after these keys, or at one of msgspec's paths, such as `a.b[0].c`."""
    kinds = [root]
    for step in re.findall(r"\[[^]]*]|\w+", place) if isinstance(place, str) else place:
        kinds = [leaf for kind in kinds for child in _children(kind, step) for leaf in _alternatives(child)]
    return kinds


def _children(kind: inspect.Type, step: str) -> list[inspect.Type]:
    if isinstance(kind, inspect.StructType):
        return [field.type for field in kind.fields if field.name == step]
    if isinstance(kind, inspect.DictType):
        return [kind.value_type]
    return [kind.item_type] if isinstance(kind, inspect.CollectionType) else []


def _keys(kind: inspect.Type, prefix: str = "") -> Iterator[str]:
    for option in _alternatives(kind):
        if isinstance(option, inspect.StructType):
            for field in option.fields:
                yield prefix + field.name
                yield from _keys(field.type, f"{prefix}{field.name}.")
