"""`wareyard init` drafts a scenario whose data loads."""

import argparse
import contextlib
import io
import os
import tomllib

import numpy as np
import pytest
from PIL import Image

from support.small import wareyard
from support.tables import loaded, patients
from wareyard.cli import init
from wareyard.cli.main import main
from wareyard.errors import InputError


def run_init(*arguments):
    parser = argparse.ArgumentParser()
    init.configure(parser)
    return init.execute(parser.parse_args(map(str, arguments)))


def drafted(folder, table, *options):
    table.to_csv(folder / "my täble.csv", index=False)
    assert run_init(folder / "my täble.csv", "--out", folder / "s.toml", *options) == 0
    keys = tomllib.loads((folder / "s.toml").read_text(encoding="utf-8"))["data"]
    return keys, loaded(folder, **keys)


def test_it_guesses_the_target_and_the_parties(tmp_path):
    keys, data = drafted(tmp_path, patients(3000).iloc[:, ::-1])
    assert keys == {"path": "my täble.csv", "target": "outcome", "party": ["site"]}
    assert len(data.parts) == 3


def test_given_names_are_used_and_stay_text(tmp_path):
    odd = 'a "b" \\ \x7f # [c] 😀'
    keys, data = drafted(
        tmp_path, patients().rename(columns={"age": odd}), "--target", odd, "--party", "smoker"
    )
    assert (keys["target"], data.schema.task, len(data.parts)) == (odd, "regression", 2)


@pytest.mark.parametrize("rows", [45, 400])
def test_parties_are_made_up_when_no_column_names_them(rows, tmp_path):
    keys, data = drafted(tmp_path, patients(rows)[["weight", "balance"]])
    assert len(data.parts) == keys["partition"]["parties"] > 1


def test_ambiguities_become_guesses_to_check(tmp_path):
    dose = np.where(np.arange(120) % 4, np.arange(120).astype(str), "trace")
    keys, _ = drafted(tmp_path, patients().assign(visit=["01/02/2023", "03/04/2023"] * 60, dose=dose))
    assert (keys["read"], keys["drop"]) == ({"dates": "day-first"}, ["dose"])


def test_a_column_that_gives_the_target_away_names_no_parties(tmp_path):
    table = patients(900)
    keys, _ = drafted(tmp_path, table.assign(site=table.outcome.str.upper()))
    assert keys["party"] == ["smoker"]


def test_large_images_are_shrunk(tmp_path):
    for number, pixels in enumerate(
        np.random.default_rng(0).integers(256, size=(60, 70, 70), dtype=np.uint8)
    ):
        (folder := tmp_path / "images" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{number}.png")
    assert run_init(tmp_path / "images", "--out", tmp_path / "s.toml") == 0
    keys = tomllib.loads((tmp_path / "s.toml").read_text(encoding="utf-8"))["data"]
    assert loaded(tmp_path, **keys).schema.image_shape == (28, 28)


def test_the_printed_draft_works_from_anywhere_and_no_file_is_overwritten(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    patients().to_csv("t.csv")
    run_init("t.csv")
    assert loaded(tmp_path / "elsewhere", **tomllib.loads(capsys.readouterr().out)["data"]).rows_read == 120
    with pytest.raises(InputError, match="exists already"):
        run_init("t.csv", "--out", "t.csv")


def test_file_names_in_another_encoding(tmp_path):
    files = [tmp_path / os.fsdecode(name) for name in (b"caf\xe9.csv", b"th\xe9.csv")]
    for start, file in enumerate(files):
        patients()[start::2].to_csv(file, index=False)
    parts = loaded(tmp_path, path=".", target="outcome", min_rows=10).parts
    assert [part.name for part in parts] == ["caf\\xe9", "th\\xe9"]
    said = wareyard("init", files[0], "--out", tmp_path / "s.toml")
    assert said.status == 2 and "Rename it" in said.err and not (tmp_path / "s.toml").exists()


def test_output_that_cannot_carry_a_character_spells_it_out(tmp_path):
    patients().to_csv(tmp_path / "t.csv")
    out = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    with contextlib.redirect_stdout(out):
        assert main(["init", str(tmp_path / "t.csv"), "--out", str(tmp_path / "é.toml")]) == 0
    assert b"\\xe9.toml" in out.buffer.getvalue()
