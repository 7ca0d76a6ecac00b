"""The page of an audit, in Chromium. Each card is checked against the one finding that it tells of."""

import re

import numpy as np
import pytest
from sklearn.svm import SVC

import wareyard
from support import release
from support.audits import clinics, run, run_market, select
from support.browser import DESKTOP, PHONE, check_page, first_screen
from support.peers import QUICK, blobs
from support.small import wareyard as command
from support.small_market import read_csv
from wareyard.cli.audit import print_verdict
from wareyard.protocol.trace.reader import Trace

pytestmark = [pytest.mark.chromium, pytest.mark.slow]


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    """Audited into another folder, as with `--out`."""
    home = tmp_path_factory.mktemp("market")
    done = run_market(home, {"users.visits": 2, "market.generalist": False}, clinics(24, 60))
    return home / "out", done.audit(out=home / "out", effort=0, report=True, policy={"max_auc": 0.6})


@pytest.fixture(scope="module")
def peers(tmp_path_factory):
    partition = {"by": "classes", "classes": [["kind 0", "kind 1"], ["kind 2", "kind 3"]]}
    scenario = {
        "kind": "hmr",
        "data": {"target": "y", "partition": partition, "test_share": 0.5},
        "hmr": {"method": "paper", "budget": 4, "learners": [QUICK]},
    }
    table = blobs(spread=1, rows=200)
    table["X"] = np.column_stack([table["X"], np.random.default_rng(1).normal(size=800)])
    return run(tmp_path_factory.mktemp("peers"), scenario, None, table)


def cards(page):
    return page.locator(".leaks dl").evaluate_all("""(cards) => cards.map((card) => Object.fromEntries(
        [...card.querySelectorAll("dt")].map((term) =>
            [term.textContent.trim(), term.nextElementSibling.textContent.trim()])))""")


def sentence(card):
    return next(iter(card.values()))


def figures_of(finding):
    """Every number that a card may show of this finding, as it would be written."""
    flat = [v for each in (finding, finding["worst"]) for k, v in each.items() if k != "roc"]
    values = [v for each in flat for v in (each if isinstance(each, list) else [each])]
    shares = [each for each in values if isinstance(each, float)]
    wholes = {str(each) for each in values if isinstance(each, int)}
    return wholes | {f"{s:.2f}" for s in shares} | {f"{s:.1%}" for s in shares} | {"1%", "0.5"}


def advantage(finding):
    if finding["attack"] == "membership":
        return 2 * max(finding["auc_interval"][0], finding["worst"]["auc_interval"][0]) - 1
    return (finding["rate_interval"][0] - finding["control_rate"]) / (1 - finding["control_rate"])


def worst_line(audit, capsys):
    print_verdict(audit, "DIR", whole=False)
    return " ".join(capsys.readouterr().out.partition("\nWorst")[2].partition("\nRows")[0].split())


def test_every_kind_of_leak_has_a_card_of_one_finding_and_the_worst_is_first(market, visit):
    folder, audit = market
    leaks = [each for each in select(audit, verdict="leak") if each["lane"] in audit["gated_lanes"]]
    worst = {}
    for each in sorted(leaks, key=advantage, reverse=True):
        worst.setdefault((each["attack"], each["about"]), each)
    assert {attack for attack, _ in worst} == {"population", "linking", "membership", "attribute"}
    for card, finding in zip(cards(visit(folder)), worst.values(), strict=True):
        assert f"“{finding['method']}”" in card[finding["attack"].capitalize()]
        assert sentence(card).split()[1] == finding["observer"] and card["To mend it"] == finding["remedy"]
        assert card.pop("Severity").startswith(f"{100 * advantage(finding):.0f} of 100")
        numbers = set(re.findall(r"(?<![\w.])\d+(?:\.\d+)?%?", " ".join([*card, *card.values()])))
        assert len(numbers) > 4 and numbers <= figures_of(finding)


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_a_population_is_on_the_first_screen_and_the_terminal_agrees(market, visit, capsys, size):
    folder, audit = market
    page = visit(folder, size, dark=size == PHONE)
    screen, card = first_screen(page), cards(page)[0]
    rate = max(each["rate"] for each in select(audit, attack="population", lane="default"))
    assert rate > 0.9 and f"{rate:.1%} right" in screen and "The policy is broken." in screen
    assert "population" in sentence(card) and sentence(card) in screen and card["To mend it"] in screen
    assert worst_line(audit, capsys).startswith(sentence(card))


def test_evidence_leads_to_its_messages_by_keyboard(market, visit):
    folder, _ = market
    page, entries = visit(folder, PHONE), list(Trace(folder).messages())
    check_page(page)
    exposed = [card["Most exposed"].split(",")[0].split(".")[0] for card in cards(page)]
    links = [page.locator(f"#leak-{place} dd a").first for place in (1, 3)]
    for link, party in zip(links, exposed[0:3:2], strict=True):
        entry = entries[int(link.inner_text())]
        link.press("Enter")
        marked = page.locator(f".marked[data-number='{entry.number}']:focus").get_attribute("aria-label")
        assert f"from {party} to {entry.recipient}: {entry.kind}" in marked
    for row in page.locator("#statistics tbody tr").evaluate_all(
        "rows => rows.map((row) => [row.cells[10].textContent, row.cells[10].querySelectorAll('a').length])"
    ):
        assert len(re.findall(r"\d+", row[0].partition(" and ")[0])) == row[1] > 0
    assert page.locator("#verdict a[href^='#message-']").count()


def test_intervals_end_at_100_per_cent_and_have_their_figures_unit(market, visit):
    folder, audit = market
    cells = visit(folder).locator("#statistics tbody td:nth-child(4)").all_text_contents()
    statistics = read_csv(folder / "figures/statistics.csv")
    assert all(float(end) <= 1 for row in statistics for end in row["interval"].split()[::2])
    saved = [row["95% interval"] for row in statistics]
    assert any(each.get("rate") == 1 for each in audit["findings"])
    for finding, cell, row in zip(audit["findings"], cells, saved, strict=True):
        if "rate" in finding or "auc" in finding:
            assert cell.strip() == row and row.endswith("%") == ("rate" in finding)
            assert float(row.split()[-1].rstrip("%")) <= (100 if "rate" in finding else 1)


def test_rows_that_left_come_before_hmrs_result(peers, visit, tmp_path, capsys):
    audit = peers.audit(out=tmp_path, effort=0, report=True)
    page, exposed = visit(tmp_path, dark=True), audit["raw_rows"]["exposed"]
    card = cards(page)[0]
    assert f"{exposed} raw rows" in card and sentence(card) in first_screen(page)
    assert worst_line(audit, capsys).startswith(sentence(card)) and "hmr.budget = 0" in card["To mend it"]
    sent = read_csv(tmp_path / "figures/rows-paper.csv")
    assert set(re.findall(r"\d+", card["Evidence"].partition(". The")[0])) <= {row["message"] for row in sent}
    (table,) = read_csv(tmp_path / "figures/exposure.csv")
    mark = read_csv(tmp_path / "figures/accuracy-exposure.csv")[0]
    assert float(table["rows found (%)"]) == pytest.approx(float(mark["training rows found (%)"]), abs=0.05)
    check_page(page)


def test_a_redacted_trace_counts_triples_and_still_shows_them(peers, visit, tmp_path):
    assert command("trace", peers.folder, "--redact", tmp_path / "export").status == 0
    wareyard.audit_run(tmp_path / "export")
    page = visit(tmp_path / "export", PHONE)
    assert f"{len(peers.messages('triple'))} triples" in first_screen(page)
    page.locator("#leak-1 dd a").first.press("Enter")
    assert ": triple" in page.locator(".marked:focus").get_attribute("aria-label")


def rows(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(400, 6))
    return X, (X[:, 0] + rng.normal(size=400) > 0).astype(int)


def audit_elsewhere(out, trained_on):
    model = SVC(gamma=5).fit(*trained_on)
    return wareyard.audit_model(model, rows(0), rows(1), effort=0, out=out, progress=False)


def test_an_audit_of_a_model_made_elsewhere_has_cards_and_no_messages(visit, tmp_path, capsys):
    audit = audit_elsewhere(tmp_path / "out", rows(0))
    page = visit(tmp_path / "out", PHONE)
    copied, members = cards(page)
    assert "400 raw rows" in first_screen(page) and worst_line(audit, capsys).startswith(sentence(copied))
    assert "of the members' table" in members["Most exposed"] and members["To mend it"]
    assert not page.locator("a[href^='#message-']").count() and "Evidence" not in page.inner_text(".leaks")
    check_page(page)


def test_an_audit_with_no_leak_says_so_and_claims_no_safety(visit, tmp_path):
    audit_elsewhere(tmp_path / "out", rows(2))
    page = visit(tmp_path / "out", PHONE, dark=True)
    assert not select(release.read_json(tmp_path / "out/audit.json"), verdict="leak") and not cards(page)
    assert re.search(r"No leak was detected\. Caution: .* does not mean safe", first_screen(page))
