import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from support.audits import clinics, run
from wareyard.cli.main import main
from wareyard.folders import RunFolder
from wareyard.protocol.wire.keys import Secrets
from wareyard.report.audit import sections

FIXTURE = Path(__file__).parents[1] / "fixtures" / "audit.json"
SCENARIO = """
[data]
path = "clinics.csv"
target = "y"
party = "site"
drop = "site"
min_rows = 20
[specification]
min_rows_per_point = 1
[developers]
learners = ["linear"]
[policy]
max_raw_rows = 100000
"""


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    table = pd.DataFrame(clinics(count=3, rows=100)).rename(columns={"x0": "<script>x"})
    table.assign(site="=<script>" + table["site"]).to_csv(home / "clinics.csv", index=False)
    (home / "s.toml").write_text(SCENARIO, encoding="utf-8")
    return run(home, home / "s.toml").folder


@pytest.fixture
def folder(original, tmp_path):
    return Path(shutil.copytree(original, tmp_path / "run"))


def audit(folder, *arguments):
    return main(["audit", str(folder), *map(str, arguments)])


def written(folder):
    return json.loads(RunFolder(folder).audit.read_text(encoding="utf-8"))


def test_it_writes_the_same_audit_each_time_and_adds_to_the_report(folder, capsys):
    assert audit(folder) == 0
    assert "The policy holds." in capsys.readouterr().out
    first = written(folder)
    assert first["raw_rows"]["exposed"] == first["findings"][0]["exact_copies"] == 240
    assert first["findings"][0]["verdict"] == "leak"
    assert all({"observer", "kind", "attack", "verdict"} <= set(each) for each in first["findings"])
    page = RunFolder(folder).report.read_text(encoding="utf-8")
    assert page.index("Privacy audit") < page.index("Who saw what")
    assert "<script>s0" not in page
    assert "&lt;script&gt;s0" in page
    assert audit(folder / "trace") == 0
    assert written(folder) == first


@pytest.mark.parametrize(
    "limit", ["max_auc=0.7", "max_epsilon=0.1", "max_raw_rows=0", "no_raw_rows_to=market", "max_tpr=0.5"]
)
def test_a_broken_limit_exits_1(folder, capsys, limit):
    assert audit(folder, "--policy", limit) == 1
    assert {each["limit"] for each in written(folder)["policy"]["broken"]} == {limit.partition("=")[0]}
    assert "The policy is broken" in capsys.readouterr().out


def test_limits_that_hold_exit_0(folder):
    assert audit(folder, "--policy", "max_auc=1", "--policy", 'no_raw_rows_to=["developer", "peer"]') == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--policy", "max_acu=0.7"], "'max_auc'"),
        (["--policy", "max_auc=7"], "policy.max_auc"),
        (["--policy", "no_raw_rows_to=markets"], "Did you mean 'market'"),
        (["--coalition", "market", "users"], "Did you mean 'user'"),
        (["--data", "nowhere"], "nowhere"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(folder, capsys, arguments, message):
    assert audit(folder, *arguments) == 2
    assert message in capsys.readouterr().err
    assert not RunFolder(folder).audit.exists()


@pytest.mark.parametrize("name", ["records", "lane-1/records", "lane-0/part-0"])
def test_a_damaged_trace_is_named(folder, capsys, name):
    path = folder / "trace" / name
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    assert audit(folder) == 1
    assert "The trace fails at" in capsys.readouterr().err
    assert not RunFolder(folder).audit.exists()


def test_wrong_keys_are_named(folder, capsys):
    keys = RunFolder(folder).keys
    parties = len(Secrets.load(keys).parties)
    keys.unlink()
    Secrets.draw(parties).save(keys)
    assert audit(folder) == 1
    assert "are not this trace's keys" in capsys.readouterr().err


def test_without_the_data_it_does_what_it_can_until_told_where_the_data_went(
    original, folder, tmp_path, capsys
):
    stored = RunFolder(folder).scenario
    stored.write_text(json.dumps(json.loads(stored.read_bytes()) | {"folders": [str(tmp_path)]}))
    assert audit(folder) == 1
    blind = written(folder)
    assert blind["raw_rows"]["exposed"] is None
    assert "could not be read again" in blind["not_checked"][0]
    assert audit(folder, "--data", original.parent) == 0
    sizes = [sorted(line["bytes"] for line in each["ledger"]) for each in (written(folder), blind)]
    assert sizes[0] == sizes[1]

    pd.read_csv(original.parent / "clinics.csv")[1:].to_csv(tmp_path / "clinics.csv", index=False)
    assert audit(folder, "--data", tmp_path) == 2
    assert "not the data that the run read" in capsys.readouterr().err


def test_the_first_format_still_makes_a_report():
    stored = json.loads(FIXTURE.read_bytes())
    assert stored["format"] == 1
    _, card, *_, rows, _ = sections(stored)[0].blocks
    assert f"{stored['raw_rows']['by_payload']['model']} raw rows" in card.meanings
    assert rows.startswith(f"Raw rows that left their owner: {stored['raw_rows']['exposed']} (")
