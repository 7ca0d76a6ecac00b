"""A run from before seals has only its files' shape to show damage. Every reader gives a message."""

import copy
import json
import shutil

import pytest

from support import release
from support.small import wareyard
from wareyard import InputError
from wareyard.api.result import Result
from wareyard.protocol.trace.reader import Trace
from wareyard.report.page import check_drawable, write_report

GONE = object()
DAMAGE = {
    "cut short": lambda text: text[: len(text) // 2],
    "a list": lambda text: "[]",
    "nested without end": lambda text: '{"format": 1, "users": ' + "[" * 100_000,
    "no keys": lambda text: '{"format": 1}',
    "a wrong type": lambda text: text.replace('"visit": 0', '"visit": "0"', 1),
    "a stranger": lambda text: text.replace('"user": "user:', '"user": "nobody:', 1),
}


def stored(tmp_path, name):
    return shutil.copytree(release.FIXTURES / name, tmp_path / name)


def damage(path, how):
    path.write_text(DAMAGE[how](path.read_text(encoding="utf-8")), encoding="utf-8")


def files(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("how", DAMAGE)
def test_every_reader_names_the_file_and_writes_nothing(tmp_path, how):
    run = stored(tmp_path, "teams")
    damage(run / "details.json", how)
    before = files(run)
    for command, status in (("verify", 1), ("audit", 2)):
        said = wareyard(command, run)
        assert said.status == status and "details.json is damaged" in said.err and "Attacking" not in said.err
    for read in (lambda: write_report(run), Result(release.read_json(run / "summary.json"), run).queries):
        with pytest.raises(InputError, match=r"details\.json is damaged"):
            read()
    assert files(run) == before


def test_a_sweep_names_the_cell_and_writes_nothing(tmp_path):
    out = stored(tmp_path, "sweep")
    cell = min((out / "cells").iterdir())
    damage(cell / "details.json", "no keys")
    before = files(out)
    with pytest.raises(InputError, match=rf"{cell.name}.details\.json is damaged.*Remove that cell"):
        release.sweep(release.FIXTURES, out)
    assert files(out) == before


def places(value, place=()):
    """Every key, and the first item of every list. Of tables of one shape, such as methods', the first."""
    inner = value.items() if isinstance(value, dict) else enumerate(value[:1]) if type(value) is list else ()
    for key, each in list(inner)[: 1 if place[-1:] in (("queries",), ("curves",), ("maps",)) else None]:
        yield (*place, key)
        yield from places(each, (*place, key))


def changed(content, place, value):
    table = content = copy.deepcopy(content)
    for key in place[:-1]:
        table = table[key]
    if value is GONE:
        del table[place[-1]]
    else:
        table[place[-1]] = value
    return content


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the mean of no losses
@pytest.mark.parametrize("name", ["teams", "hmr"])
def test_no_missing_key_or_wrong_value_gives_a_traceback(tmp_path, name):
    run = stored(tmp_path, name)
    trace, whole = Trace(run), release.read_json(run / "details.json")
    result, refused = Result(release.read_json(run / "summary.json"), run), set()
    for place in places(whole):
        for value in (GONE, None, "text", [], {}, -7):
            (run / "details.json").write_text(json.dumps(changed(whole, place, value)))
            for read in [lambda: check_drawable(trace), *[result.queries] * (name != "hmr")]:
                try:
                    read()
                except InputError as error:
                    assert "details.json" in str(error)
                    refused.add(place)
    assert refused >= {(key,) for key in whole}
