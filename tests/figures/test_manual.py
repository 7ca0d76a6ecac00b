"""The manual's figures are those of the results file, and the results file's are those of the product."""

import subprocess
import sys

import pytest

from benchmarks.figures import manual, published
from benchmarks.figures.cases import Suite
from benchmarks.figures.markdown import table
from benchmarks.figures.origin import ROOT, commit
from benchmarks.figures.results import PUBLISHED, ResultsFile
from wareyard.errors import InputError

SUITE = Suite(
    [],
    {
        "loss": lambda values: table(["Loss"], [[str(values["a"])]]),
        "word": lambda values: rf"\1 {values['a']}",
    },
    {"a.svg": lambda values: f"<svg>{values['a']}</svg>"},
)
PAGE = "So <!--figure:word-->{}<!--/figure-->.\n\n<!--figure:loss-->\n{}<!--/figure-->\n![A](docs/a.svg)\n"


def test_the_manual_shows_what_the_results_file_holds():
    assert list(published.changes()) == [], "Run: python -m benchmarks --docs"


def test_the_results_file_holds_all_of_todays_cases_and_no_other_from_committed_code():
    records = ResultsFile(PUBLISHED).records()
    assert set(records) == {case.name for case in published.everything().cases}
    assert [name for name, record in records.items() if record["commit"].endswith("+")] == []


def test_every_figure_is_shown_and_no_table_of_results_is_written_by_hand():
    texts = {page: page.read_text(encoding="utf-8") for page in manual.pages(ROOT)}
    shown = [name for text in texts.values() for name, _ in manual.BLOCK.findall(text)]
    assert set(shown) == set(published.everything().blocks)
    for page in PUBLISHED.parent.glob("*.md"):
        assert "|---" not in manual.BLOCK.sub("", texts[page]), page


def test_a_page_or_a_picture_that_differs_from_the_results_is_noticed(tmp_path):
    (tmp_path / "docs").mkdir()
    (page := tmp_path / "README.md").write_text(PAGE.format("", ""))
    for path, text in manual.outdated(tmp_path, SUITE, {"a": 3}).items():
        path.write_text(text)
    assert page.read_text() == PAGE.format(r"\1 3", "| Loss |\n|---|\n| 3 |\n\n")
    assert manual.outdated(tmp_path, SUITE, {"a": 3}) == {}
    assert set(manual.outdated(tmp_path, SUITE, {"a": 4})) == {page, tmp_path / "docs/a.svg"}
    page.write_text(page.read_text().replace("| 3 |", "| 2 |"))
    assert set(manual.outdated(tmp_path, SUITE, {"a": 3})) == {page}


def test_a_figure_without_a_suite_or_a_measurement_is_an_error(tmp_path):
    (tmp_path / "README.md").write_text(PAGE.format("", ""))
    with pytest.raises(InputError, match="The case a has not been measured"):
        manual.outdated(tmp_path, SUITE, {})
    with pytest.raises(InputError, match="the figure word, which no suite makes"):
        manual.outdated(tmp_path, Suite([], {}), {"a": 3})


def numbers(value, place=()):
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from numbers(inner, (*place, key))
    elif isinstance(value, int | float):
        yield place, value


@pytest.mark.slow
def test_the_quick_form_measures_what_is_published_and_does_not_repeat_it(tmp_path):
    results = ResultsFile(tmp_path / "quick.json")
    command = [sys.executable, "-m", "benchmarks", "--quick", "--jobs", "1", "--results", results.path]
    first = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    measured, stored = results.values(), ResultsFile(PUBLISHED).values()
    assert set(measured) == {case.name for case in published.everything().cases if case.quick}
    assert all(f"{name} took" in first.stderr for name in measured)
    assert {record["commit"] for record in results.records().values()} == {commit()}
    for name in measured:
        # Another processor rounds differently, which moves a figure a little.
        assert dict(numbers(measured[name])) == pytest.approx(dict(numbers(stored[name])), rel=0.1, abs=0.02)
    again = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert again.stdout.startswith("Measured 0 cases.")
