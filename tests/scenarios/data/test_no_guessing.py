"""No row, party or unit is lost by a guess. Each kind of fault has several members here."""

import zipfile
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from support.small import wareyard as command
from support.tables import loaded, read_text
from wareyard.errors import InputError

KEYS = {"target": "y", "party": "site", "min_rows": 10}


def table(sites="pqrs", rows=200):
    rng = np.random.default_rng(0)
    a, b = rng.normal(20, 3, (2, rows)).round(1)
    return pd.DataFrame({"a": a, "b": b, "site": np.resize(list(sites), rows), "y": (2 * a - b).round(2)})


def from_csv(folder, frame, **keys):
    frame.to_csv(folder / "t.csv", index=False)
    return loaded(folder, path="t.csv", **KEYS | keys)


def names(data):
    return sorted(part.name for part in data.parts)


@pytest.mark.parametrize("more", [{}, {"categorical": "site"}, {"read": {"missing": [-200]}}])
@pytest.mark.parametrize("sites", [["EU", "NA", "SA"], ["APAC", "EMEA", "NA"], ["Nan", "Phrae", "Tak"]])
def test_a_party_may_be_named_like_a_missing_value(tmp_path, sites, more):
    data = from_csv(tmp_path, table(sites), **more)
    assert (names(data), data.rows_used) == (sites, 200)


def test_na_among_ordinary_names_is_left_to_the_scenario(tmp_path):
    frame = table(["Asia", "Europe", "NA"])
    with pytest.raises(InputError, match=r"'NA' \(line 4.*data\.read\.missing"):
        from_csv(tmp_path, frame)
    assert names(from_csv(tmp_path, frame, read={"missing": []})) == ["Asia", "Europe", "NA"]
    assert names(from_csv(tmp_path, frame, read={"missing": "NA"})) == ["Asia", "Europe"]


@pytest.mark.parametrize("sites", [["1", "2", "NA"], ["Asia", "Europe"] * 20 + ["NA"], ["EU", "SA", "NULL"]])
def test_a_missing_party_that_is_in_no_doubt_stays_missing(tmp_path, sites):
    assert names(from_csv(tmp_path, table(sites))) == sites[:2]


def test_a_class_may_be_named_like_a_missing_value(tmp_path):
    def classes(*labels):
        return from_csv(tmp_path, table().assign(y=np.resize(labels, 200))).schema.classes

    assert classes("Ca", "K", "Na") == ("Ca", "K", "Na")
    assert classes("NO", "YES", "NA") == ("NO", "YES")
    with pytest.raises(InputError, match="a name or a missing value"):
        classes("EU", "SA", "NA")


@pytest.mark.parametrize("sites", [["01", "1", "2"], ["1.1", "1.10", "2.5"]])
def test_two_spellings_of_a_number_are_not_merged_into_one_party(tmp_path, sites):
    with pytest.raises(InputError, match=r"two ways.*data\.categorical"):
        from_csv(tmp_path, table(sites))
    assert names(from_csv(tmp_path, table(sites), categorical="site")) == sites


@pytest.mark.parametrize("label", ["total knee replacement", "Total", "lump sum", "Total Recall {}"])
def test_a_row_that_adds_up_by_chance_is_a_row(tmp_path, label):
    rng = np.random.default_rng(0)
    labels = [label.format(row) if rng.random() < 0.09 or row == 1199 else "other" for row in range(1200)]
    frame = pd.DataFrame({"what": labels, "y": rng.integers(1, 9, 1200)})
    assert read_text(tmp_path, frame.to_csv(index=False))[0]["y"] == frame.y.tolist()


@pytest.mark.parametrize("label", ["Subtotal", "Shop {} total"])
def test_subtotals_are_skipped_however_many_and_beside_a_category_like_them(tmp_path, label):
    groups = [f"tea,{n}\nlump sum,50\ncake,{n + 7}\n{label.format(n)},{2 * n + 57}\n" for n in range(1, 9)]
    assert len(read_text(tmp_path, "what,y\n" + "".join(groups))[0]["y"]) == 24


def test_a_subtotal_that_is_out_of_date_is_left_to_the_scenario(tmp_path):
    text = "what,y\n" + "".join(f"tea,{n}\ncake,7\nSubtotal,{n + 7 + 5 * (n == 2)}\n" for n in range(1, 9))
    with pytest.raises(InputError, match=r"Line 7 .*data\.read\.totals"):
        read_text(tmp_path, text)
    for choice, rows in (("skip", 16), ("keep", 24)):
        assert len(read_text(tmp_path, text, read={"totals": choice})[0]["y"]) == rows


@pytest.mark.parametrize("files", [("t.data", "t.test"), ("a.csv", "b.txt"), ("a.csv", "b.2024", "README")])
def test_each_listed_file_is_read(tmp_path, files):
    for name in files:
        table().to_csv(tmp_path / name, index=False)
    assert loaded(tmp_path, path=files, **KEYS).rows_read == 200 * len(files)
    assert len(loaded(tmp_path, path=files, target="y", min_rows=10).parts) == len(files)


@pytest.mark.parametrize(
    ("tables", "others"),
    [
        (["p01", "q01"], ["README.txt"]),
        (["p.txt", "q.txt"], ["readme.txt", "LICENSE", "about.pdf"]),
        (["p.001", "q.002"], ["variables.txt"]),
        (["p.csv", "q.txt"], ["names.txt"]),
    ],
)
def test_a_folders_tables_are_told_from_what_describes_them(tmp_path, tables, others):
    for name in tables:
        table().to_csv(tmp_path / name, index=False)
    for name in others:
        (tmp_path / name).write_text("About these files\n\nOne for each site, with three readings a line.\n")
    data = loaded(tmp_path, path=".", target="y", min_rows=10)
    assert names(data) == [name.partition(".")[0] for name in tables]
    assert all(any(note.startswith("Ignored") and name in note for note in data.notes) for name in others)


def test_a_member_of_a_zip_can_be_named(tmp_path):
    text = table().to_csv(index=False)
    with zipfile.ZipFile(tmp_path / "inner.zip", "w") as inner:
        inner.writestr("deep.csv", text)
        inner.writestr("codes.csv", "code,meaning\n1,urgent\n")
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        for name in ("t/visits [1].csv", "t/2024/a.csv", "t/2024/b.csv", "t/old/visits [1].csv"):
            archive.writestr(name, text)
        archive.write(tmp_path / "inner.zip", "t/inner.zip")
    members = {
        "t/visits [1].csv": 1,
        "visits [1].csv": 1,
        "t/2024": 2,
        "2024/*.csv": 2,
        "inner.zip/deep.csv": 1,
    }
    for member, files in members.items():
        assert loaded(tmp_path, path=f"t.zip/{member}", **KEYS).rows_read == 200 * files, member
    with pytest.raises(InputError, match=r"holds no 'visits 1\.csv'\. Did you mean"):
        loaded(tmp_path, path="t.zip/visits 1.csv", **KEYS)


@pytest.mark.parametrize("padding", ["", ";;;;"])
@pytest.mark.parametrize("empty", [20, 320])
@pytest.mark.parametrize("titles", [1, 8])
def test_titles_above_rows_that_have_no_readings(tmp_path, titles, empty, padding):
    frame = table(rows=400).assign(c=1.5, day=pd.date_range("2020-01-01", periods=400))
    frame.loc[: empty - 1, ["a", "b", "c", "y"]] = np.nan
    above = "".join(f"KEY {n}:;{'-27,5' if n % 2 else 'HILL'}{padding}\n" for n in range(titles))
    columns, _ = read_text(tmp_path, above + frame.to_csv(sep=";", decimal=",", index=False))
    assert list(columns) == list(frame)
    assert columns["a"] == [None] * empty + frame.a[empty:].tolist()


@pytest.mark.parametrize("mark", [-200, -200.0, "-200", "-200,0"])
@pytest.mark.parametrize("cells", ["-200 1.5", "-200.0 1.5", "-200,0 1,5", "-200,000 1,5", "-2e2 1.5"])
def test_a_numeric_mark_is_missing_in_every_spelling(tmp_path, mark, cells):
    text = "n;x\n" + "".join(f"1;{cell}\n" for cell in cells.split())
    assert read_text(tmp_path, text, read={"missing": [mark]})[0]["x"] == [None, 1.5]


def test_a_numeric_mark_leaves_the_usual_ones_and_acts_among_categories(tmp_path):
    columns, _ = read_text(tmp_path, "n,x\n1,red\n2,NA\n3,-9.0\n4,red\n", read={"missing": -9})
    assert columns["x"] == ["red", None, None, "red"]


@pytest.mark.parametrize("column", ["a", "y"])
@pytest.mark.parametrize("sentinel", [-9999, -200, -999.9, 9999, -1])
def test_a_likely_sentinel_is_pointed_out_until_it_is_declared(column, sentinel):
    frame = table()
    frame.loc[[5, 40, 90], column] = sentinel
    (note,) = (note for note in loaded(table=frame, **KEYS).notes if "read.missing" in note)
    assert f"{column!r} has {sentinel} in 3 rows" in note and f"[{sentinel}]" in note
    assert "read.missing" not in " ".join(loaded(table=frame, read={"missing": [sentinel]}, **KEYS).notes)


def test_round_values_at_the_end_of_a_range_are_no_sentinels():
    steps = {"a": np.resize([0, 50, 100], 200), "b": np.resize([-1, 0, 1], 200), "y": np.arange(-100, 100)}
    assert "read.missing" not in " ".join(loaded(table=table().assign(**steps), **KEYS).notes)


def test_a_duration_is_seconds_however_it_was_stored(tmp_path):
    seconds = np.arange(200) * 1801 - 3600
    frame = table().assign(y=pd.to_timedelta(seconds, "s"))
    units = [frame.astype({"y": f"timedelta64[{unit}]"}) for unit in ("s", "ms", "us", "ns")]
    parties = {site: each[each.site == site] for site, each in zip("pqrs", units, strict=True)}
    python = frame.assign(y=[str(timedelta(seconds=int(each))) for each in seconds])
    for data in (loaded(table=units[3], **KEYS), from_csv(tmp_path, frame), from_csv(tmp_path, python)):
        assert (data.test.y == seconds[data.test.ids]).all()
        assert "Column 'y' was read as numbers in 's'." in data.notes
    assert np.isin(loaded(table=parties, **KEYS).test.y, seconds).all()


@pytest.mark.parametrize(
    "extra",
    [
        {"": None, " ": None},
        {"Unnamed: 4": ["see above", *[None] * 199]},
        {"remark": [0.5, 1.5, *[None] * 198]},
    ],
)
def test_init_takes_no_trailing_column_of_next_to_nothing_for_the_target(tmp_path, extra):
    table().rename(columns={"y": "price"}).assign(**extra).to_csv(tmp_path / "t.csv", index=False)
    assert 'target = "price"' in command("init", tmp_path / "t.csv").out
