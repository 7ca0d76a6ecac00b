import json

import pytest

from support.small import wareyard, write_market
from support.small_market import read_csv
from wareyard.cli.terminal import print_table
from wareyard.folders import write_json
from wareyard.report.toolkit.spreadsheet import write_csv

SHOPS = ["a\x1b[2J", "b\x9b2J\x7f", "c\u202ed", "wést"]
CONTROLS = set("\x1b\x9b\x7f\u202e")
BREAKS = "a\nb\rc\x0bd\x85e\u2028f"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("names")
    assert (
        wareyard("run", write_market(folder, SHOPS), "--backend=local", "--out", folder / "run").status == 0
    )
    assert wareyard("audit", folder / "run").status == 0
    return folder / "run"


def test_no_written_text_holds_a_control_character(run):
    texts = [path for path in run.rglob("*") if path.suffix in (".json", ".csv", ".html", ".svg")]
    assert [path.name for path in texts if CONTROLS & set(path.read_text(encoding="utf-8"))] == []
    cells = {cell for row in read_csv(run / "ledger.csv") for cell in row.values()}
    assert {r"user:a\x1b[2J", r"user:b\x9b2J\x7f", r"user:c\u202ed", "user:wést"} <= cells


def test_json_lines_are_escaped_and_still_give_the_names(run):
    out = wareyard("trace", run, "--jsonl", "--payloads").out
    assert not CONTROLS & set(out)
    assert {f"user:{shop}" for shop in SHOPS} <= {json.loads(line)["sender"] for line in out.splitlines()}


def test_no_kind_of_line_break_in_a_name_starts_a_line(tmp_path, capsys):
    write_csv(tmp_path / "t.csv", [BREAKS], [[BREAKS]])
    write_json(tmp_path / "t.json", BREAKS)
    print_table([[BREAKS], [BREAKS]])
    spelt = r"a\nb\rc\x0bd\x85e\u2028f"
    assert (tmp_path / "t.csv").read_text().splitlines() == [spelt, spelt]
    assert [json.loads(line) for line in (tmp_path / "t.json").read_text().splitlines()] == [BREAKS]
    assert [line.strip() for line in capsys.readouterr().out.splitlines()][::2] == [spelt, spelt]
