"""No cell's value, seed or local path is in report.html, figures/, audit.json or ledger.csv."""

import base64
import json
import pickle
import re
import shutil
import zlib

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from support import release
from support.small import wareyard
from support.small_market import read_csv
from support.tables import loaded
from wareyard import audit_run, run, sweep
from wareyard.api.sweeps.cells import make_cells
from wareyard.api.sweeps.shareable import shareable_rows

QUIET = {"backend": "local", "progress": False}
SEED = 86753091234
# Every planted word has "zq" in it, and every planted number one of these runs of digits.
PLANTED = re.compile(r"zq|8675309|99999\.999|4242424", re.IGNORECASE)
CODE = """
from wareyard.extend import Attack

class Nearness(Attack):
    def on_losses(self, X, y, losses):
        return -losses.mean(axis=0)

def worst(truth, predicted):
    return abs(truth - predicted).max()
"""


def leaks(*folders):
    """The planted things in all that may be shared, in these folders and those below them."""
    found = []
    for folder in folders:
        patterns = "report.html", "figures/*", "audit.json", "ledger.csv", "audit.seal"
        shared = [path for pattern in patterns for path in folder.rglob(pattern)]
        assert folder / "report.html" in shared
        for path in shared:
            text = path.read_text(encoding="utf-8")
            # Base64 would hide a word, and spell others by chance.
            text = re.sub(r"""'sha256-.*'|"signature": ".*\"""", "", text)
            text = re.sub(r'(?<=data-packed=")[^"]+', unpacked, text)
            text = re.sub(r"\d+\.\d{9,}|\b[0-9a-f]{64}\b", "", text)  # as would these, a run of digits
            found += [
                (path.name, text[max(m.start() - 40, 0) : m.end() + 20]) for m in PLANTED.finditer(text)
            ]
    return found


def unpacked(found):
    return zlib.decompress(base64.b64decode(found[0])).decode()


def messy(rows=240):
    """A table with a reason for every note that quotes a cell."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows).round(3)

    def with_one(values, odd):
        return [*values[:7], odd, *values[8:]]

    return pd.DataFrame(
        {
            "site": np.repeat(["north", "south"], rows // 2),
            "x": with_one(x, "zqslip"),
            "level": with_one(rng.normal(size=rows).round(3), -99999.999),
            "length": [f"{value:.2f} zq" for value in rng.uniform(1, 9, rows)],
            "grade": rng.choice(["1", "2", "3", "4", "zqmixed"], rows),
            "code": [f"{number}zq{number}" for number in rng.integers(10, 35, rows)],
            "colour": with_one(rng.choice(["zqred", "zqblue"], rows), "ZQRED"),
            "shape": rng.choice(["zqround", "zqflat", "zqunlisted"], rows),
            "y": (4242424242 + x).round(3),
        }
    )


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("zqhome")
    (home / "zqdata").mkdir()
    text = "zqtitle\n\n" + messy().to_csv(index=False, sep=";") + "Source: zqfooter\n"
    (home / "zqdata/zqfile.csv").write_text(text, encoding="utf-8")
    (home / "zqdata/zqother.pdf").write_bytes(b"%PDF")
    for folder in ("zqcode", "zqmore"):
        (home / folder).mkdir()
        (home / folder / "mine.py").write_text(CODE)
    (home / "study.toml").write_text(
        f"""
        seed = {SEED}
        description = "zqdescription"
        developers.learners = ["linear"]
        specification.size = 4
        [data]
        path = "zqdata"
        target = "y"
        party = "site"
        min_rows = 20
        schema.shape.categories = ["zqround", "zqflat"]
        """
    )
    return home


@pytest.fixture(scope="module")
def market(home):
    settings = {"metric": f"{home}/zqcode/mine.py:worst"}
    return run(home / "study.toml", out=home / "zqrun", settings=settings, **QUIET)


def test_the_summary_and_the_terminal_quote_what_the_page_only_describes(home, market, tmp_path):
    notes = "\n".join(market.summary["data"]["notes"])
    said = wareyard("run", home / "study.toml", "--backend", "local", "--out", tmp_path)
    quoted = "zqslip -99999.999 'zq' zqmixed ZQRED zqunlisted 4242424242 zqdata zqfile.csv zqother.pdf"
    assert [word for word in quoted.split() if word not in notes or word not in said.err] == []
    assert re.search(r"such as '\d+zq", notes) and "mixes numbers with text such as 'zqmixed'" in notes
    assert leaks(market.folder, tmp_path) == []
    page = (market.folder / "report.html").read_text(encoding="utf-8")
    assert "read 1 cell with no number as missing." in page and "A file: skipped 1 title line" in page


def test_an_audit_with_an_attack_from_a_file(home, market, tmp_path):
    found = audit_run(market.folder, out=tmp_path, attacks=[f"{home}/zqcode/mine.py:Nearness"])
    assert "mine.py:Nearness" in {each["method"] for each in found["findings"]}
    assert leaks(tmp_path) == []


def test_audits_of_moved_changed_and_missing_data_and_of_an_export(home, tmp_path):
    data = shutil.copytree(home, tmp_path / "zqfirst", ignore=shutil.ignore_patterns("zqrun"))
    folder = run(data / "study.toml", out=tmp_path / "zqrun", **QUIET).folder
    data = data.rename(tmp_path / "zqmoved")
    said = wareyard("audit", folder)
    assert "zqfirst" in said.err and leaks(folder) == []
    assert "could not be read again" in release.read_json(folder / "audit.json")["not_checked"][0]
    assert audit_run(folder, data=data)["raw_rows"]["exposed"] is not None and leaks(folder) == []

    data = data.rename(tmp_path / "zqfirst")
    messy().assign(y="zqword").to_csv(data / "zqdata/zqfile.csv", index=False)
    assert "zqword" in wareyard("audit", folder).err and leaks(folder) == []

    assert wareyard("trace", folder, "--redact", tmp_path / "zqexport").status == 0
    audit_run(tmp_path / "zqexport")
    assert leaks(tmp_path / "zqexport") == []


def test_a_run_from_a_saved_market(home, market, tmp_path):
    settings = {"market.load": str(market.folder)}
    audit_run(run(home / "study.toml", out=tmp_path, settings=settings, **QUIET).folder)
    assert leaks(tmp_path) == []


@pytest.mark.slow
@pytest.mark.parametrize("features", [["colour"], ["x", "z"]])
def test_hmr_draws_its_regions_without_a_label_or_an_extreme(tmp_path, features):
    table = messy().assign(x=np.tile([0.0, 42.42], 120), z=np.tile([0.0, 1, 2], 80))
    table["y"] = np.where(table["colour"] == "zqblue", "yes", "no")
    unscaled = {name: {"mean": 0, "scale": 1} for name in features if name != "colour"}
    data = {"target": "y", "party": "site", "min_rows": 20, "features": features, "schema": unscaled}
    scenario = {"kind": "hmr", "data": data, "hmr": {"learners": ["linear"], "budget": 2}}
    audit_run(run(scenario, data=table, seed=SEED, out=tmp_path, **QUIET).folder, data=table)
    regions = json.loads((tmp_path / "details.json").read_bytes())["hmr"]["regions"]
    assert "colour=zqblue" in regions["columns"] or 42.42 in regions["extent"]
    assert leaks(tmp_path) == []
    across = [float(row["x"]) for row in read_csv(tmp_path / "figures/regions.csv")]
    assert min(across) + max(across) == pytest.approx(1)


def test_an_older_runs_page_has_none_of_its_notes(tmp_path):
    folder = shutil.copytree(release.FIXTURES / "teams", tmp_path / "zqolder")
    summary = release.read_json(folder / "summary.json")
    summary["data"]["notes"].append("Column 'x': read 1 cell with no number as missing, such as 'zqslip'.")
    (folder / "summary.json").write_text(json.dumps(summary))
    audit_run(folder)
    assert leaks(folder) == []
    assert "summary.json has the notes" in (folder / "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_sweep_over_paths_and_seeds_with_a_cell_that_fails(home, tmp_path):
    vary = {"data.path": [str(home / "zqdata"), "zqdata/zqfile.csv", "zqnowhere.csv"]}
    table = sweep(home / "study.toml", vary=vary, seeds=2, audit=True, out=tmp_path, **QUIET)
    assert list(table["seed"]) == [SEED, SEED + 1] * 3 and "zqnowhere" in table["error"][5]
    assert leaks(tmp_path) == []
    assert read_csv(tmp_path / "figures/failures.csv") == [
        {"cell": "5", "data.path": "value 3", "repeat": "1"},
        {"cell": "6", "data.path": "value 3", "repeat": "2"},
    ]
    assert read_csv(tmp_path / "figures/paired-settings.csv")[0]["pairs"] == "2"
    shared = "".join(
        p.read_text(encoding="utf-8") for p in (tmp_path / "report.html", *tmp_path.glob("fi*/*"))
    )
    assert not any(cell.name in shared for cell in (tmp_path / "cells").iterdir())


def test_an_older_sweeps_table_of_failures_does_not_outlive_its_page(tmp_path):
    out = shutil.copytree(release.FIXTURES / "sweep", tmp_path / "sweep")
    (out / "figures").mkdir()
    (out / "figures/failures.csv").write_text(f"seed,reason\n{SEED},zqpath\n")
    (out / "figures/mine.csv").touch()
    release.sweep(release.FIXTURES, out)
    assert not (out / "figures/failures.csv").exists() and (out / "figures/mine.csv").exists()


NUMBERED = ["value 1", "value 2"]
TREE = {"kind": "estimator", "path": "sklearn.tree.DecisionTreeRegressor"}


@pytest.mark.parametrize(
    ("key", "values", "shown"),
    [
        ("market.ratio", [0.4, 1], [0.4, 1]),
        ("market.method", ["default", "random"], ["default", "random"]),
        ("data.target", ["x", "y"], ["x", "y"]),
        ("developers.learners", [["linear"], ["svm"]], ['["linear"]', '["svm"]']),
        ("plugins.params.tries", [1, 2], [1, 2]),
        ("plugins.method", ["zq/a.py:A", "C:\\zq\\b.py:B"], ["a.py:A", "b.py:B"]),
        ("metric", ["mae", "zq/a.py:f"], ["mae", "a.py:f"]),
        ("plugins.method", ["zq1/a.py:A", "zq2/a.py:A"], NUMBERED),
        ("data.keep.colour", [["zqred"], [7]], NUMBERED),
        ('"data".keep."a.b"', [[6], [7]], NUMBERED),
        ("data.read", [{"missing": -99}, {"header": 2}], NUMBERED),
        ("data.offset", [4242424242, None], ["value 1", None]),
        ("description", ["zqa", "zqb"], NUMBERED),
        ("plugins.params.file", ["zqa", "zqb"], NUMBERED),
        ("plugins.params.noise_seed", [SEED, 1], NUMBERED),
        ("developers.learners", [[TREE | {"params": {"random_state": n}}] for n in (SEED, 1)], NUMBERED),
    ],
)
def test_a_varied_setting_is_shown_only_if_it_can_hold_no_secret(home, key, values, shown):
    cells = make_cells(home / "study.toml", {key: values}, 1, None, {}, False)
    rows = shareable_rows(cells, [cell.values | {"digest": None, "error": "zq"} for cell in cells])
    assert rows == [{key: each, "digest": None, "repeat": 1} for each in shown]


def shareable_notes(data, *quoted):
    assert all(word in " ".join(data.notes) for word in quoted)
    return " ".join(note.shareable for note in pickle.loads(pickle.dumps(data.notes)))


def test_notes_on_workbooks_and_several_files(tmp_path):
    for name in ("zqa", "zqb"):
        with pd.ExcelWriter(tmp_path / f"{name}.xlsx") as book:
            pd.DataFrame({"about": ["it"]}).to_excel(book, sheet_name="first", index=False)
            table = messy()[["site", "x", "y"]].replace("south", "Nan")
            table.to_excel(book, sheet_name="zqsheet", index=False)
    (tmp_path / "zqempty.csv").touch()
    data = loaded(tmp_path, path="zq*", target="y", party="site", min_rows=20)
    notes = shareable_notes(data, "Each of 2 files: read the sheet 'zqsheet'", "zqempty", "'Nan'")
    assert not PLANTED.search(notes) and "Nan" not in notes and "read one of 2 sheets" in notes


def test_notes_on_images(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(40):
        (folder := tmp_path / f"zqgroup{number % 2}" / f"zqfolder{number % 4}").mkdir(
            parents=True, exist_ok=True
        )
        Image.fromarray(rng.uniform(-31337, -31336, (4, 4)).astype(np.float32)).save(folder / f"{number}.tif")
    (tmp_path / "zqlist.txt").touch()
    data = loaded(tmp_path, "hmr", path=".", party="group", min_rows=4)
    notes = shareable_notes(data, "zqgroup", "zqfolder", "zqlist", "-31337")
    assert not PLANTED.search(notes) and "31337" not in notes
