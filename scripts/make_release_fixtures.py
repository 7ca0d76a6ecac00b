"""Has release 0.2.0 write a sample of every stored format, what it reads in them, and its public surface.

    git worktree add ../release a706828
    PYTHONPATH=../release/src:tests python scripts/make_release_fixtures.py FOLDER

tests/release checks today's code against tests/fixtures/release-0.2.0. Those files stand for what users have
stored and written, so a failing test is never mended by making them again, and this overwrites nothing.
"""

import gzip
import json
import re
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
from msgspec import inspect

import wareyard
from support import release, surface

PLUGIN = '''\
"""Some of these users break a message rule, so that the trace has refusals."""

from wareyard.extend import User


class Faulty(User):
    def reply(self, weights, zeta):
        return (2 * weights if self.rng.random() < 0.4 else weights), zeta
'''
LEARNERS = [{"kind": kind} for kind in ("linear", "lightgbm", "network", "svm", "neighbours")]
LEARNERS += [{"kind": "estimator", "path": "sklearn.tree.DecisionTreeClassifier"}]
# Between them, these leave every optional key at its default.
SPARSE_SCENARIOS = {
    "generated": release.SMALL | {"data": {"source": "generated", "generated": {"parts": 2}}},
    "torch": release.SMALL
    | {
        "data": release.THREE_GARDENS,
        "hmr": {"learners": ["cnn", {"kind": "cnn"}, {"kind": "torch", "path": "torch.nn.Linear"}]},
    },
    "plain": {"data": release.THREE_GARDENS},
    "tables": {
        "data": {
            "path": "plants.csv",
            "target": "species",
            "partition": {"by": "clusters", "parties": 2},
            "derive": {"bed": {"op": "block", "rows": 100}},
            "schema": {"height": {"mean": 0, "scale": 1}, "soil": {"categories": ["clay", "sand"]}},
            "features": ["height", "soil"],
            "min_rows": 20,
        },
        "developers": {"learners": LEARNERS},
        "hmr": {"learners": LEARNERS},
        "network": {"partitions": [{"parties": ["*"]}], "presence": [{"parties": ["*"]}]},
    },
}


def write_table(path: Path) -> None:
    rng = np.random.default_rng(0)
    lines = ["garden,soil,height,width,seeds,species"]
    for garden in range(8):
        for height, width, noise in rng.normal([garden % 4, 2 * (garden // 4), 0], 0.7, (60, 3)):
            species = (garden + (height + noise / 3 > garden % 4)) % 4
            seeds = 20 + (garden - 3) * height + width + noise
            soil = rng.choice(["clay", "sand"])
            lines.append(f"g{garden},{soil},{height:.2f},{width:.2f},{seeds:.2f},s{species}")
    path.write_text("\n".join(lines) + "\n")


def write_market(folder: Path) -> None:
    """A market that was filled from Python, with named columns and classes."""
    gardens = {f"g{n}": release.garden(folder, f"g{n}") for n in range(7)}
    made = {
        name: release.learnware(rows[release.MEASURES], rows["species"]) for name, rows in gardens.items()
    }
    with wareyard.Market(["s0", "s1", "s2", "s3"], seed=3) as market:
        market.save(folder / "python.sqlite")
        for name in list(made)[:6]:
            market.submit(*made[name], name)
        release.searches(market, gardens["g1"][release.MEASURES])
        market.withdraw("g2")
        market.replace("g5", *made["g6"])


def choices(kind: inspect.Type, key: str = ""):
    """Each key that takes one of a few values, with each value."""
    match kind:
        case inspect.LiteralType():
            yield from ((key, value) for value in kind.values)
        case inspect.Metadata():
            yield from choices(kind.type, key)
        case inspect.UnionType():
            for option in kind.types:
                yield from choices(option, key)
        case inspect.DictType():
            yield from choices(kind.value_type, f"{key}.name")
        case inspect.CollectionType():
            yield from ((k, [value]) for k, value in choices(kind.item_type, key) if k == key)
        case inspect.StructType():
            for field in kind.fields:
                yield from choices(field.type, f"{key}.{field.name}".lstrip("."))


def scenario_with(key: str, value: object) -> dict:
    """The smallest scenario in which the key may have this value."""
    if key == "data.partition.by":
        needs = {"classes": [[0], [1]]} if value == "classes" else {"parties": 2}
        return {"data": {"time": "day", "partition": {"by": value, **needs}}}
    if key == "data.derive.name.op":
        needs = {"column": "day"} if value != "block" else {}
        needs |= {"rows": 2} if value in ("block", "lag", "window") else {}
        return {"data": {"time": "day", "derive": {"name": {"op": value, **needs}}}}
    for name in reversed(key.split(".")):
        value = {name: value}
    return value


def describe_scenarios(folder: Path, scratch: Path) -> dict:
    # The release's own module: nothing public lists a key's values.
    from wareyard.scenarios.schema import Scenario

    chosen = [scenario_with(key, value) for key, value in choices(inspect.type_info(Scenario))]
    chosen.remove({"hmr": {"learners": ["cnn"]}})  # It needs PyTorch, and is in the scenario "torch".
    defaults = {
        name: {"given": given, "resolved": surface.resolved(given, folder, scratch / name)}
        for name, given in SPARSE_SCENARIOS.items()
    }
    objections = {json.dumps(each): surface.objection(each, folder) for each in chosen}
    assert not any(objections.values()), {each: why for each, why in objections.items() if why}
    return {"bundled": surface.bundled_names(), "defaults": defaults, "choices": chosen}


def listed(content: dict) -> str:
    """JSON in which an object that holds no other object or list takes one line."""
    text = json.dumps(content, indent=1)
    return re.sub(r"{\n[^][{}]*}", lambda flat: json.dumps(json.loads(flat[0])), text) + "\n"


def strip(folder: Path) -> None:
    """Removes what is made again on demand, and the paths of this machine."""
    for figures in list(folder.rglob("figures")):
        shutil.rmtree(figures)
    for name in ("report.html", "lock", ".lock"):
        for path in list(folder.rglob(name)):
            path.unlink()
    for path in folder.rglob("private/scenario.json"):
        path.write_text(json.dumps(release.read_json(path) | {"folders": []}))


def write_all(folder: Path, scratch: Path) -> None:
    write_table(folder / "plants.csv")
    (folder / "plugin.py").write_text(PLUGIN)
    write_market(folder)
    results = {name: release.run(name, folder, folder / name) for name in release.RUNS}
    for result in results.values():
        wareyard.audit_run(result.folder)
    table = release.sweep(folder, folder / "sweep")
    keys = {name: surface.result_keys(result) for name, result in results.items()}
    described = {
        "python": surface.python_names(results["market"], folder),
        "commands": {name: surface.usage(name) for name in surface.command_names()},
        "scenarios": describe_scenarios(folder, scratch),
        "results": keys | {"sweep": surface.sweep_keys(table, folder / "sweep")},
    }
    (folder / "surface.json").write_text(listed(described))
    strip(folder)

    copy = shutil.copytree(folder, scratch / "copy")  # A search writes to a market's file.
    runs = [*release.RUNS, *(f"sweep/{cell}" for cell in table["folder"])]
    read = {
        "traces": {name: release.trace_views(copy / name) for name in runs},
        "markets": release.market_views(copy),
        "loaded": release.run_from_saved(copy / "market", copy, scratch / "loaded").summary,
    }
    (folder / "readings.json.gz").write_bytes(gzip.compress(json.dumps(read).encode(), mtime=0))


def main(out: Path) -> None:
    if wareyard.__version__ != "0.2.0":
        sys.exit(f"This is wareyard {wareyard.__version__}. Put release 0.2.0 first on PYTHONPATH.")
    print(f"wareyard {wareyard.__version__} in {Path(wareyard.__file__).parent}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "stored").resolve()
        folder.mkdir()
        with chdir(folder):
            write_all(folder, Path(scratch))
        if taken := [path.name for path in folder.iterdir() if (out / path.name).exists()]:
            sys.exit(f"{out} already holds {', '.join(sorted(taken))}.")
        shutil.copytree(folder, out, dirs_exist_ok=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
