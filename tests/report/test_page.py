"""Reports of real runs: their numbers against the summary and the trace, and their pages in Chromium."""

import json
import shutil
from collections import Counter
from dataclasses import replace
from itertools import cycle, islice
from types import SimpleNamespace

import pytest

import wareyard
from support.browser import check_page, first_screen
from support.small_market import COLUMNS, PARTS, read_csv, write_small_market
from wareyard.protocol.trace.reader import Trace
from wareyard.report import exchanges, traffic
from wareyard.report.page import write_report
from wareyard.report.standings import last_losses, paired_by_user
from wareyard.report.toolkit.document import write_document

QUIET = {"backend": "local", "progress": False}


@pytest.fixture(scope="module")
def scenario(tmp_path_factory):
    return write_small_market(tmp_path_factory.mktemp("small"))


@pytest.fixture(scope="module")
def result(scenario):
    settings = {"market.method": "elsi-traverse", "network.loss": 0.3, "users.visits": 2}
    return wareyard.run(scenario, out=scenario.parent / "run", settings=settings, compare=True, **QUIET)


def test_figures_hold_the_summarys_numbers(result):
    figures, summary = result.folder / "figures", result.summary
    losses = {row["label"]: float(row["RMSE"]) for row in read_csv(figures / "loss.csv")}
    assert losses == pytest.approx(summary["loss"])
    labelled = [row for row in read_csv(figures / "loss-bytes.csv") if row["label"]]
    costs = {row["label"]: float(row["bytes a query"]) for row in labelled}
    assert costs == summary["query_bytes"]
    by_kind = Counter()
    for row in read_csv(figures / "traffic.csv"):
        by_kind[row["part"]] += int(row["bytes"])
    assert by_kind == summary["traffic"]["by_kind"]
    drawn = {path.stem for path in figures.glob("*.svg")}
    assert (
        {"loss", "loss-bytes", "zeta", "tree", "traffic"} <= drawn <= {p.stem for p in figures.glob("*.csv")}
    )


def test_zeta_figure_starts_at_the_mean_of_the_first_round(result):
    queries = json.loads((result.folder / "details.json").read_text())["queries"]["elsi-traverse"]
    first = [query["zetas"][0] for query in queries if query["visit"] == 0]
    row = read_csv(result.folder / "figures" / "zeta.csv")[0]
    assert float(row["mean ζ"]) == pytest.approx(sum(first) / len(first))


def test_no_cell_is_a_formula(result):
    tables = [read_csv(path) for path in (result.folder / "figures").glob("*.csv")]
    cells = {cell for table in tables for row in table for cell in (*row, *row.values())}
    assert {"'=1+1", "'=SUM(A1)"} <= cells
    assert not any(cell.startswith("=") for cell in cells)


def test_report_needs_nothing_private(result, tmp_path):
    shutil.copytree(result.folder, tmp_path / "copy", ignore=shutil.ignore_patterns("private", "report.html"))
    assert write_report(tmp_path / "copy").read_bytes() == (result.folder / "report.html").read_bytes()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"budget.query.bytes": 0}, "4 queries, 4 "),
        ({"budget.run.bytes": 0}, "holds no learnware"),
        ({"market.ratio": 0.1}, "in the market at the end"),
    ],
)
def test_run_that_goes_badly_still_has_a_report(scenario, tmp_path, settings, words):
    folder = wareyard.run(scenario, out=tmp_path, settings=settings, **QUIET).folder
    assert words in (folder / "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.chromium
def test_names_stay_text_and_figures_fit(result, visit):
    page = visit(result.folder)
    assert (
        page.locator(".headlines strong").first.inner_text()
        == f"{result.summary['loss']['elsi-traverse']:#.4g}"
    )
    assert all(name in page.locator("main").text_content() for name in (*PARTS, *COLUMNS))
    check_page(page)


@pytest.mark.slow
@pytest.mark.chromium
@pytest.mark.parametrize("lane", ["elsi-traverse", "rkme-task"])
def test_diagram_shows_the_chosen_exchange_as_the_trace_has_it(result, visit, lane):
    page, user = visit(result.folder), f"user:{PARTS[3]}"
    page.wait_for_selector(".message")
    page.select_option("[name=lane]", label=lane)
    page.fill("[name=party]", PARTS[3].upper())
    page.select_option("[name=exchange]", label=f"{user} #1")
    sent = [
        entry
        for entry in Trace(result.folder).messages()
        if (entry.lane, entry.exchange) == (lane, 1) and user in (entry.sender, entry.recipient)
    ]
    shown = page.locator(".message").all_text_contents()
    assert len(shown) == len(sent) > 1
    for line, entry in zip(shown, sent, strict=True):
        assert line.startswith(f"{entry.time:.3f} s{entry.kind} · {entry.size:,} B")
        assert (f"sent {entry.fate.transmissions} times" in line) == (entry.fate.transmissions > 1)
    assert f"{sum(entry.bytes for entry in sent):,} bytes" in page.locator("[role=status]").inner_text()
    page.fill("[name=party]", "nobody")
    assert page.locator("[role=status]").inner_text() == "No exchange matches."


def crowd(folder, users):
    """A real trace's first query, as if each of so many users had made it."""
    entries = [entry for entry in Trace(folder).messages() if entry.lane == "elsi-traverse"]
    query = [next(e for e in entries if e.sender_role == role) for role in ("user", "market")]
    ends = islice(cycle(zip(query, ["sender", "recipient"], strict=True)), 2 * users)
    messages = [replace(entry, **{end: f"user:{i // 2}"}) for i, (entry, end) in enumerate(ends)]
    return SimpleNamespace(messages=lambda: messages, refusals=list)


@pytest.mark.slow
@pytest.mark.chromium
def test_ten_thousand_parties_make_a_small_page_that_finds_any_of_them(result, visit, tmp_path):
    report = write_document(tmp_path, "crowd", "", traffic.sections(crowd(result.folder, 10_000)))
    assert report.stat().st_size < 300_000
    assert len(read_csv(tmp_path / "figures" / "traffic-by-party.csv")) == 10_001
    page = visit(tmp_path)
    page.wait_for_selector(".message")
    assert page.locator("*").count() < 3000
    page.fill("[name=party]", "user:9999")
    assert page.locator(".diagram title").all_text_contents() == ["user:9999", "market"]


def test_page_says_when_it_leaves_messages_out(result, monkeypatch):
    monkeypatch.setattr(exchanges, "MAX_MESSAGES", 5)
    _, section, _ = traffic.sections(crowd(result.folder, 10))
    assert section.blocks[-1].startswith("The last 14 messages")


@pytest.mark.slow
@pytest.mark.chromium
def test_link_to_a_message_opens_its_exchange(result, visit):
    entries = list(Trace(result.folder).messages())
    page = visit(result.folder, at=f"#message-{entries[-1].number}")
    for entry in (entries[-1], entries[0], entries[len(entries) // 2]):
        page.evaluate(f"location.hash = 'message-{entry.number}'")
        marked = page.locator(f".marked[data-number='{entry.number}']:focus")
        assert f"from {entry.sender} to {entry.recipient}: {entry.kind}," in marked.get_attribute(
            "aria-label"
        )
        assert f"{entry.kind} · {entry.size:,} B" in first_screen(page)
        assert page.locator("[name=lane] :checked").inner_text() == entry.lane
    page.evaluate(f"location.hash = 'message-{len(entries)}'")
    assert f"--message {len(entries)}" in page.locator("dialog[open]").inner_text()


def test_paired_test_that_the_page_makes_is_the_scorers_own(scenario, tmp_path):
    done = wareyard.run(scenario, out=tmp_path, settings={"data.users.count": 7}, **QUIET)
    details = json.loads((tmp_path / "details.json").read_text())
    ours, theirs = (last_losses(details["queries"][lane]) for lane in ("default", "random"))
    test = done.summary["paired"]["default"]["random"]
    assert paired_by_user(ours, theirs, details["users"]) | {"rows": "all"} == pytest.approx(test)
    assert paired_by_user(ours, theirs, [{"name": name} for name in ours])["p"] != pytest.approx(test["p"])
