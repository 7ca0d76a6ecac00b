import json
import zipfile

import pytest

from wareyard import InputError, read_specification


def spec(point):
    return json.dumps({"z": [[point, 0.0]], "beta": [1.0], "gamma": 0.1})


def config(*listed):
    entries = "".join(
        f"  - class_name: RKME{kind}Specification\n    file_name: {name}\n" for kind, name in listed
    )
    return f"model:\n  class_name: M\n  kwargs: {{}}\nstat_specifications:\n{entries}"


def read(folder, members):
    with zipfile.ZipFile(folder / "l.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return read_specification(folder / "l.zip")


RIGHT, WRONG, NAMED = spec(7), spec(1), config(("Table", "s.json"))
# Merged, the last table would have 10**12 entries.
MERGES = "a0: &a0 {k: v}\n" + "".join(
    f"a{n + 1}: &a{n + 1} {{<<: [{', '.join([f'*a{n}'] * 10)}]}}\n" for n in range(12)
)
READABLE = {
    "the named file, not the default": {"learnware.yaml": NAMED, "s.json": RIGHT, "stat_spec.json": WRONG},
    "in a folder": {"m/learnware.yaml": NAMED, "m/s.json": RIGHT, "s.json": WRONG},
    "from Windows": {"m\\learnware.yaml": NAMED.encode("utf-16"), "m\\s.json": RIGHT},
    "from macOS": {"m/learnware.yaml": NAMED, "m/s.json": RIGHT, "__MACOSX/m/._learnware.yaml": "\0"},
    "below the configuration": {"learnware.yaml": config(("Stat", "./a/b.json")), "a/b.json": RIGHT},
    "among other kinds": {
        "learnware.yaml": config(("Image", "i.json"), ("Table", "s.json")),
        "i.json": WRONG,
        "s.json": RIGHT,
    },
    "around another learnware": {
        "learnware.yaml": NAMED,
        "s.json": RIGHT,
        "old/learnware.yaml": NAMED,
        "old/s.json": WRONG,
    },
    "none named": {"learnware.yaml": "model: {}", "stat_spec.json": RIGHT, "old/stat_spec.json": WRONG},
    "the default beside a damaged configuration": {"learnware.yaml": "{[", "stat_spec.json": RIGHT},
    "the default in place of a lost file": {"learnware.yaml": NAMED, "stat_spec.json": RIGHT},
    "merge keys are not expanded": {"learnware.yaml": MERGES + NAMED, "s.json": RIGHT},
}


@pytest.mark.parametrize("members", READABLE.values(), ids=READABLE)
def test_the_specification_is_the_one_that_the_configuration_names(tmp_path, members):
    assert read(tmp_path, members).points.tolist() == [[7, 0]]


def test_a_tag_in_the_configuration_runs_nothing(tmp_path):
    tagged = f"x: !!python/object/apply:os.mkdir ['{tmp_path / 'ran'}']\n"
    assert read(tmp_path, {"learnware.yaml": tagged + NAMED, "s.json": RIGHT}).points.tolist() == [[7, 0]]
    assert not (tmp_path / "ran").exists()


REFUSED = {
    "names 'gone.json', which the zip does not hold": config(("Table", "gone.json")),
    "names '../s.json', which the zip does not hold": config(("Table", "../s.json")),
    "names 'RKMEImageSpecification in s.json'": config(("Image", "s.json")),
    "must name one": config(("Table", "s.json"), ("Table", "t.json")),
    "passes the limit": NAMED + "#" * 70_000,
    "cannot be read: while parsing": "a: [",
    "cannot be read: Expected `array`": "stat_specifications: s.json",
    "cannot be read: maximum recursion": "[" * 600,
}


@pytest.mark.parametrize("words", REFUSED)
def test_a_configuration_that_leads_to_no_one_table_is_refused_with_the_cause(tmp_path, words):
    with pytest.raises(InputError, match=words):
        read(tmp_path, {"learnware.yaml": REFUSED[words], "s.json": RIGHT, "t.json": WRONG})


def test_a_zip_of_two_learnwares_is_refused(tmp_path):
    members = {"a/learnware.yaml": NAMED, "a/s.json": RIGHT, "b/learnware.yaml": NAMED, "b/s.json": WRONG}
    with pytest.raises(InputError, match=r"must hold one learnware\.yaml"):
        read(tmp_path, members)
