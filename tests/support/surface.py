"""Describes the public surface as plain data: names, commands, scenario keys and the keys of results."""

import importlib
import inspect
import re

import numpy as np

import wareyard
import wareyard.extend
from support.release import MEASURES, QUIET, garden, learnware, printed, read_csv, read_json

# Their keys tell what happened in one run, and are no part of the format.
_TALLIES = ("refusals", "traffic.undelivered", "traffic.by_kind", "traffic.by_direction")


def parameters(function):
    return [
        {"name": each.name, "kind": each.kind.name.lower()}
        | ({} if each.default is each.empty else {"default": repr(each.default)})
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]


def members(cls):
    """Each public method's parameters, and each attribute. A property counts as an attribute."""
    own = [base for base in cls.__mro__ if base.__module__.partition(".")[0] == "wareyard"]
    names = {name for base in own for name in (*vars(base), *inspect.get_annotations(base))}
    special = {"__enter__", "__exit__", "__len__", "__eq__", "__hash__", "_repr_html_"}
    found = {}
    for name in sorted(name for name in names if not name.startswith("_") or name in special):
        value = getattr(cls, name, None)
        if inspect.isfunction(value) or inspect.ismethod(value):
            found[name] = {} if name in special else {"parameters": parameters(value)}
        elif name not in special:
            found[name] = {"value": value} if isinstance(value, int | str) else {}
    return found


def python_names(result, data):
    """Every public name, and the members of what `run`, `search` and `export` return."""
    export = importlib.import_module("wareyard.models.export").export
    public = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in (wareyard, wareyard.extend)
        for name in module.__all__
    }
    public["wareyard.models.export.export"] = export
    bases = public | {"Exception": Exception, "ValueError": ValueError}
    bases = {name: base for name, base in bases.items() if inspect.isclass(base)}
    found = {}
    for name, value in public.items():
        if inspect.isclass(value):
            found[name] = {"bases": [n for n, b in bases.items() if value is not b and issubclass(value, b)]}
            found[name] |= {} if issubclass(value, Exception) else {"parameters": parameters(value)}
            found |= {f"{name}.{member}": entry for member, entry in members(value).items()}
        else:
            found[name] = {"parameters": parameters(value)}

    rows = garden(data, "g0")
    X = rows[MEASURES].to_numpy(np.float32)
    model, specification = learnware(X, rows["species"])
    market = wareyard.Market(model.classes_.tolist())
    market.submit(model, specification)
    for call, value in {"run()": result, "search()": market.search(X), "export()": export(model, X)}.items():
        found |= {f"{call}.{member}": entry for member, entry in members(type(value)).items()}
    return found


def usage(*command):
    """From `--help`: the flags, each with the values that it takes, and what must be given."""
    text = " ".join(printed(*command, "--help").partition("\n\n")[0].split())
    flag = r"(?<![\w-])(--?[a-z][a-z-]*)( [^\s\[\]|-][^\s\]]*)?( \[\S+ \.\.\.])?"
    flags = {name: "many" if more else "one" if one else "none" for name, one, more in re.findall(flag, text)}
    while (outside := re.sub(r"\[[^][]*]", "", text)) != text:
        text = outside
    words = re.sub(flag, r"\1", text).split()[2 + len(command) :]
    return {"flags": flags, "required": [word if word.startswith("-") else "value" for word in words]}


def command_names():
    return re.findall(r"^    ([a-z][a-z-]*) ", printed("--help"), re.M)


def bundled_names():
    return re.findall(r"^\s*(\S+) +(?:market|hmr) ", printed("list"), re.M)


def resolved(scenario, data, out):
    """The scenario with every default filled in, as its run keeps it."""
    wareyard.run(scenario, data=data, out=out, **QUIET)
    return read_json(out / "private/scenario.json")["scenario"]


def objection(scenario, taken):
    """Why the scenario does not load, or None. The folder `taken` is not empty, so that nothing runs."""
    try:
        wareyard.run(scenario, out=taken, **QUIET)
    except wareyard.InputError as error:
        return None if str(taken) in str(error) else str(error)
    raise AssertionError(f"{taken} was overwritten")


def key_paths(value, place=""):
    if isinstance(value, list):
        return {path for item in value for path in key_paths(item, f"{place}[]")}
    if not isinstance(value, dict) or place in _TALLIES:
        return set()
    inner = {f"{place}.{key}" if place else key: item for key, item in value.items()}
    return set(inner).union(*(key_paths(item, path) for path, item in inner.items()))


def result_keys(result):
    """The keys and columns of an audited run's files and data frames."""
    files = ("summary.json", "details.json", "audit.json")
    found = {file: sorted(key_paths(read_json(result.folder / file))) for file in files}
    found["ledger.csv"] = list(read_csv(result.folder / "ledger.csv")[0])
    found |= {"losses()": list(result.losses().reset_index()), "messages()": list(result.messages())}
    return found | ({"queries()": list(result.queries())} if result.summary["kind"] == "market" else {})


def sweep_keys(table, folder):
    return {"sweep()": list(table), "results.csv": list(read_csv(folder / "results.csv")[0])}
