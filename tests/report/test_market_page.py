"""A market's page in Chromium, as someone sees it who was sent the one file."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import wareyard
from support.browser import DESKTOP, PHONE, check_page, download, first_screen, table
from support.small_market import PARTS, read_csv
from wareyard.protocol.trace.reader import Trace

pytestmark = [pytest.mark.slow, pytest.mark.chromium]

QUIET = {"backend": "local", "progress": False}
EXAMPLES = Path(__file__).parents[2] / "examples"
SCENARIO = {
    "data": {"target": "y", "party": "site"},
    "developers": {"learners": ["linear"]},
    "specification": {"size": 4},
}
METHODS = ("default", "elsi-hash", "elsi-traverse", "rkme-task", "a-distance", "random")


def sites():
    """Each has its own rule, so that another site's model is often wrong."""
    rng, names = np.random.default_rng(0), [*PARTS, "e", "f"]
    place = np.repeat(np.arange(len(names)), 200)
    a, b = rng.normal(size=(2, len(place)))
    y = np.where(b * (-1) ** place + rng.normal(0, 0.1, len(place)) > 0, "yes", "no")
    return pd.DataFrame({"site": np.array(names)[place], "a": a + 4 * place, "b": b, "y": y})


def play(folder, settings, **options):
    return wareyard.run(SCENARIO, data=sites(), out=folder, settings=settings, **options, **QUIET)


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    """Its own method is the worst, so the summary has no test of the winner against the runner-up."""
    settings = {"market.method": "random", "fedavg.rounds": 3}
    return play(tmp_path_factory.mktemp("run"), settings, compare=True, baselines=True)


def drawn(page, name):
    return page.locator(f"#{name} svg:visible text").all_text_contents()


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_first_screen_says_who_won_and_how_the_baselines_did(result, visit, size):
    loss = result.summary["loss"]
    best = min(loss[name] for name in METHODS)
    winners = [name for name in METHODS if loss[name] == pytest.approx(best)]
    beaten = min(loss[name] for name in ("pooled", "fedavg", "average", "constant")) < best
    page = visit(result.folder, size)
    seen = first_screen(page)
    lead = re.search(
        r"Result ([^A-Z]*?) (won|came first|tie for first place), with error rate ([\d.]+)%", seen
    )
    assert lead[1].split(",")[0].split()[0] in winners and (lead[2][:3] == "tie") == (len(winners) > 1)
    assert float(lead[3]) == pytest.approx(100 * best, 1e-3)
    assert re.search(r"paired test over 6 users, \S+ is [\d.]+ points behind \(95% interval", seen)
    assert ("No baseline did better" in seen) != beaten and "did better" in seen
    assert "own method, random, is number 6 of 6" in seen


def test_every_name_is_explained_and_the_page_is_sound(result, visit):
    page = visit(result.folder)
    assert sorted(page.locator("#names dt").all_text_contents()) == sorted(result.summary["loss"])
    assert len(set(page.locator("#names dd").all_text_contents())) == len(result.summary["loss"])
    check_page(page)


def test_random_is_shown_with_its_value_and_does_not_stretch_the_axis(result, visit):
    page, random = visit(result.folder), 100 * result.summary["loss"]["random"]
    ticks = [float(each[:-1]) for each in drawn(page, "loss")[: drawn(page, "loss").index("error rate")]]
    assert max(ticks) < random / 2
    assert {"random", f"{random:.4g}%", "off the scale"} <= set(drawn(page, "loss"))
    assert f"random: {random:.4g}%, off the scale" in drawn(page, "loss-bytes")


def test_reader_chooses_which_bytes_count(result, visit):
    page, figures = visit(result.folder), result.folder / "figures"
    assert "bytes a query" in drawn(page, "loss-bytes") and not drawn(page, "loss-all-bytes")
    page.get_by_label("Query bytes").press("ArrowRight")
    assert "bytes in all" in drawn(page, "loss-all-bytes") and not drawn(page, "loss-bytes")
    sent = result.summary["traffic"]["by_lane"]
    in_all = {row["series"]: row["bytes in all"] for row in read_csv(figures / "loss-all-bytes.csv")}
    assert (int(in_all["fedavg"]), int(in_all["default"])) == (
        sent["fedavg"],
        sent["setup"] + sent["default"],
    )


def test_fedavg_is_on_no_front_that_leaves_out_its_training(result, visit):
    costs = result.summary["query_bytes"]
    assert costs["fedavg"] == min(costs.values())  # So by these bytes alone nothing would beat it.
    points = {(row["series"], row["label"]) for row in read_csv(result.folder / "figures/loss-bytes.csv")}
    assert ("fedavg", "fedavg") in points and ("Pareto front", "fedavg") not in points
    assert "leaves out fedavg" in visit(result.folder).locator("#loss-bytes figcaption").inner_text()


def test_figure_table_and_csv_have_one_unit(result, visit):
    page, summary = visit(result.folder), result.summary
    share, size = summary["loss"]["default"], summary["query_bytes"]["default"]
    tip = page.locator("#loss-bytes svg:visible title", has_text="default:").text_content()
    assert tip == f"default: {size:,.0f}, {100 * share:.4g}%"
    (row,) = (row for row in table(page, "methods") if row["method"] == "default")
    assert row["error rate (%)"] == f"{100 * share:.4g}"
    assert float(row["bytes a query"].replace(",", "")) == pytest.approx(size, abs=0.5)
    for name, key in (("methods", "method"), ("loss-bytes", "series"), ("loss", "label")):
        (saved,) = (r for r in read_csv(result.folder / f"figures/{name}.csv") if r[key] == "default")
        assert float(saved["error rate (%)"]) == pytest.approx(100 * share)
        assert float(saved["error rate"]) == pytest.approx(share)  # as released


def test_user_stays_picked_when_the_method_changes(result, visit):
    page = visit(result.folder)
    page.wait_for_selector(".message")
    picked = page.locator("[name=exchange] option").nth(3).inner_text()
    page.select_option("[name=exchange]", label=picked)
    for lane in ("rkme-task", "fedavg", "setup", "default"):
        page.select_option("[name=lane]", label=lane)
        if lane == "setup":
            assert "has no exchange here" in page.locator("[role=status]").inner_text()
        else:
            assert page.locator("[name=exchange] :checked").inner_text() == picked
            assert picked.removesuffix(" #0") in page.locator(".diagram title").all_text_contents()


def test_every_download_of_the_lone_page_is_the_file_in_figures(result, visit):
    page = visit(result.folder)
    files = {path.name: path.read_bytes() for path in (result.folder / "figures").iterdir()}
    links = page.locator("a[download]").evaluate_all("links => links.map(link => link.download)")
    assert sorted(links) == sorted([*files, "exchange.svg"])
    for name in sorted(files, key=lambda name: "all-bytes" in name):
        if "all-bytes" in name:
            page.get_by_label("All bytes").check()
        assert download(page, name) == files[name]
        page.wait_for_timeout(100)  # Chromium drops downloads past ten a second.
    assert download(page, "exchange.svg").startswith(b"<svg")


def test_own_protocol_has_its_result_roles_rules_and_exchanges(tmp_path, visit):
    done = play(tmp_path, {"plugins.protocol": f"{EXAMPLES}/two_markets.py:TwoMarkets"})
    page = visit(done.folder)
    assert "two-markets" in page.locator(".lead, .lead + ul").first.inner_text() + first_screen(page)
    assert "No baseline was run. Add --baselines" in first_screen(page)
    assert "two_markets.py:TwoMarkets" in page.locator("#names").inner_text()
    roles = {row["role"]: (row["parties"], row["may send"]) for row in table(page, "protocol-roles")}
    assert roles == {"developer": ("6", "listing"), "market": ("2", "nearest"), "user": ("6", "wanted")}
    sent = [entry for entry in Trace(done.folder).messages() if entry.lane == "two-markets"]
    rules = table(page, "protocol-rules")
    assert [(row["message"], row["in the state"], row["then"]) for row in rules[1:]] == [
        ("wanted", "idle", "asked"),
        ("nearest", "asked", "done"),
    ]
    for row in rules:
        assert row["bytes"] == f"{sum(entry.bytes for entry in sent if entry.kind == row['message']):,}"
        assert {row["message"], row["bytes"]} <= set(drawn(page, "protocol-bytes"))
    assert table(page, "protocol-messages")[-1]["holds"] == "a number from 0 to 2"
    assert "learnwares" not in page.locator(".headlines").inner_text()  # It does without the set-up's.
    page.locator("#protocol-rules a[href^='#message']").last.press("Enter")
    assert "nearest" in page.locator(".marked:focus").text_content()
    check_page(page)
