"""The page of an HMR run, in Chromium. Its rows are checked against the trace's payloads and the data."""

import re
import shutil
import tomllib
from itertools import groupby, pairwise

import numpy as np
import pytest

from support import release
from support.audits import run
from support.browser import DESKTOP, PHONE, check_page, first_screen
from support.browser import table as shown
from support.peers import QUICK, blobs, play_out
from support.small_market import read_csv
from wareyard.protocol.trace.reader import Trace
from wareyard.report.page import write_report

pytestmark = [pytest.mark.chromium, pytest.mark.slow]

BLOBS = blobs(spread=1)
X = BLOBS["X"].astype(np.float32)
TABLE = {"a": X[:, 0], "b": X[:, 1], "y": BLOBS["y"]}
RELAY = """
from wareyard.extend import *

class Share(Message):
    example: Triple

class Relay(Party):
    def begin(self, port):
        self.models, self.peers = self.home.models(port), port.names("peer")
        if self.name == self.peers[0]:
            for x in (self.home.X[3], self.home.X[3] + 1):
                port.send(self.peers[1], Share(Triple(Array.pack(x), self.home.y[3], 3)))

    def receive(self, port, got):
        if self.name == self.peers[1]:
            port.send(self.peers[2], got.message)

class Mine(Protocol):
    roles = {"peer": Relay}
    rules = [Rule(Share, "peer", "peer", ("idle", "open"), "open")]

    def result(self, peer):
        return peer.models
"""


def played(folder, settings, table=TABLE, holdings=((0, 1), (1, 2), (2, 3)), **options):
    """The numbers are not scaled, so a triple holds a row as the table has it."""
    data = {
        "target": "y",
        "min_rows": 5,
        "partition": {"by": "classes", "classes": [[f"kind {each}" for each in held] for held in holdings]},
        "schema": {name: {"mean": 0, "scale": 1} for name in "ab" if name in table},
    }
    scenario = {"kind": "hmr", "data": data, "hmr": {"budget": 6, "learners": [QUICK], "stop_early": False}}
    return run(folder, scenario, settings, table, **options)


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    settings = {"rivals.fedavg.rounds": 3, "rivals.statistics.features": 16}
    return played(tmp_path_factory.mktemp("compared"), settings, compare=True, baselines=True)


def numbers(row):
    return [int(each) for each in row["message"].split(", ")]


def check_against_the_trace(rows, done, lane):
    """Every triple that left is there once, with its true ends, and holds the row of that number."""
    sent = {e.number: (e, t) for e, t in done.messages("triple") if e.lane == lane and e.fate.transmissions}
    assert [number for row in rows for number in numbers(row)] == list(sent) != []
    assert len(rows) == done.summary["calibration"][lane]["examples"]
    for row in rows:
        for number, recipient in zip(numbers(row), row["to"].split(", "), strict=True):
            entry, triple = sent[number]
            assert (entry.sender, entry.recipient) == (f"peer:{row['from']}", f"peer:{recipient}")
            assert triple.x.values.tolist() == X[int(row["row"])].tolist()


def accuracy_before(done, lane, number):
    """Of the max-model predictor of the models last sent before this message, worked out afresh."""
    test = done.dataset.test
    latest = {e.sender: m for e, m in done.messages("peer-model") if e.lane == lane and e.number < number}
    best = np.full((len(test), 4), -np.inf)
    for each in latest.values():
        scores = each.model.model.scores(test.X)[:, : len(each.classes)]
        best[:, each.classes] = np.maximum(best[:, each.classes], scores)
    return 100 * np.mean(best.argmax(axis=1) == test.y)


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_the_first_screen_says_which_method_did_best_and_at_what_price(compared, visit, size):
    screen, summary = first_screen(visit(compared.folder, size)), compared.summary
    name, best = max(
        summary["calibration"].items(), key=lambda pair: (pair[1]["accuracy"], -pair[1]["bytes"])
    )
    rows = f"{best['examples']} raw rows" if best["examples"] else "no raw row"
    assert (
        f"{name} did best: {100 * best['accuracy']:.4g}%, for {best['bytes']:,} bytes and {rows}." in screen
    )
    for key in ("before", "after", "pooled"):
        assert f"{100 * summary['accuracy'][key]:.4g}% accuracy {key}" in screen
    for method in summary["calibration"] if size == DESKTOP else ["default"]:
        assert re.search(rf"{method} (A few peers|HMR as published|A rival)", screen)


def test_each_row_of_the_papers_method_has_its_own_gain_and_leads_to_its_message(compared, visit):
    page = visit(compared.folder, PHONE, dark=True)
    page.locator("#rows-by-method input:checked").press("ArrowRight")
    rows = shown(page, "rows-paper")
    check_against_the_trace(rows, compared, "paper")
    levels = [accuracy_before(compared, "paper", n) for n in (*(numbers(row)[0] for row in rows), np.inf)]
    assert len(set(levels)) > 2
    for row, (before, after) in zip(rows, pairwise(levels), strict=True):
        assert float(row["gain (points)"]) == pytest.approx(after - before, abs=0.006)
        assert float(row["accuracy after (%)"]) == pytest.approx(after, abs=0.006)
    saved = read_csv(compared.folder / "figures/rows-paper.csv")
    assert [float(row["gain (points)"]) for row in saved] == [float(row["gain (points)"]) for row in rows]
    check_page(page)
    page.locator("#rows-paper td a").last.press("Enter")
    said = page.locator(".marked:focus").get_attribute("aria-label")
    assert said.startswith(f"Message {numbers(rows[-1])[-1]}, from peer:{rows[-1]['from']} to ")
    assert "triple" in said


def test_the_default_methods_gains_are_its_batches_and_its_rows_can_be_withheld(compared, visit, tmp_path):
    page = visit(compared.folder)
    rows, batches = shown(page, "rows-default"), shown(page, "batches-default")
    check_against_the_trace(rows, compared, "default")
    assert "the gain is a whole batch's" in page.locator("#rows-by-method").inner_text()
    curve = release.read_json(compared.folder / "details.json")["hmr"]["curves"]["default"][:-1]
    assert len(batches) == 3
    for batch, (before, after) in zip(batches, pairwise(curve), strict=True):
        own = [row for row in rows if row["batch"] == batch["batch"]]
        assert int(batch["rows"]) == len(own) == after["examples"] - before["examples"]
        gain = 100 * (after["accuracy"] - before["accuracy"])
        assert float(batch["gain (points)"]) == pytest.approx(gain, abs=0.006)
        assert {row["its batch's gain (points)"] for row in own} == {batch["gain (points)"]}

    withheld = tomllib.loads(page.locator("#withhold-default dd").inner_text())["privacy"]["withhold_rows"]
    assert withheld == audited_rows(compared, tmp_path / "audit")
    again = played(tmp_path, {"privacy.withhold_rows": withheld})
    later = {int(row["row"]) for row in read_csv(again.folder / "figures/rows-default.csv")}
    assert later and later.isdisjoint(withheld)


def test_a_row_that_is_sent_again_counts_once_as_in_the_audit(visit, tmp_path):
    done = played(tmp_path, {"hmr.method": "paper", "hmr.budget": 30})
    exposed = done.audit(effort=0)["raw_rows"]["exposed"]
    said = f"{exposed} distinct raw rows (30 examples)"
    assert exposed < 30 and visit(done.folder).inner_text("main").count(said) == 3


def test_a_protocol_without_triples_is_not_said_to_keep_its_rows(visit, tmp_path):
    leaky = RELAY.replace("example: Triple", "example: SpecPart").replace(
        "Triple(Array.pack(x), self.home.y[3], 3)", "SpecPart.pack(Specification(x[None], np.ones(1), 1.0))"
    )
    (tmp_path / "leaky.py").write_text(f"import numpy as np\nfrom wareyard import Specification{leaky}")
    page = visit(played(tmp_path, {"plugins.protocol": f"{tmp_path}/leaky.py:Mine", "hmr.budget": 0}).folder)
    assert "With mine, no triple left the peers." in page.inner_text("#rows-by-method")
    assert "no raw row" not in page.inner_text(".headlines")


def audited_rows(done, out):
    routes = done.audit(out=out, effort=0)["raw_rows"]["routes"]
    sent = (r["rows"] for r in routes if (r["lane"], r["payload"]) == ("default", "triple"))
    return sorted(row for rows in sent for row in rows)


@pytest.mark.parametrize(("size", "least"), [(DESKTOP, 400), (PHONE, 320)], ids=["desktop", "phone"])
def test_decision_regions_are_large_and_show_each_class_where_it_is(compared, visit, size, least):
    figure = visit(compared.folder, size, dark=size == PHONE).locator("#regions svg:visible")
    drawn = figure.evaluate("""(svg) => [...svg.querySelectorAll("path")].map((path) => {
        const { left, right } = path.getBoundingClientRect();
        const corner = path.isPointInFill(new DOMPoint(0.5, 159.5));
        const [panel, fill] = ["transform", "fill"].map((name) => path.getAttribute(name));
        return { left, right, corner, panel, fill };
    })""")
    legend = figure.evaluate("""(svg) => Object.fromEntries([...svg.querySelectorAll("rect[width='10']")].map(
        (square) => [square.getAttribute("fill"), square.nextElementSibling.textContent]))""")
    assert list(legend.values()) == [f"class kind {each}" for each in range(4)]
    maps = release.read_json(compared.folder / "details.json")["hmr"]["regions"]["maps"]
    panels = [list(paths) for _, paths in groupby(drawn, lambda path: path["panel"])]
    for paths, grid in zip(panels, maps.values(), strict=True):
        assert max(p["right"] for p in paths) - min(p["left"] for p in paths) >= least
        assert [legend[p["fill"]] for p in paths if p["corner"]] == [f"class kind {grid[0][0]}"]


@pytest.mark.parametrize("method", ["paper", "default"])
def test_a_lost_triple_has_left_and_bought_nothing(visit, tmp_path, method):
    lossy = {"network.loss": 0.2, "network.retries": 0}
    done = played(tmp_path, {"hmr.method": method, "hmr.budget": 12} | lossy)
    rows, entries = shown(visit(done.folder), f"rows-{method}"), list(Trace(done.folder).messages())
    check_against_the_trace(rows, done, method)
    arrived = [[entries[number].accepted for number in numbers(row)] for row in rows]
    assert {any(each) for each in arrived} == {True, False}
    for row, each in zip(rows, arrived, strict=True):
        assert ("never reached" in row["note"]) == (not all(each))
        assert any(each) or row.get("gain (points)", row.get("its batch's gain (points)")) == "–"


def test_a_batch_is_scored_with_a_model_that_came_only_in_a_copy_of_the_state(tmp_path):
    settings = {
        "seed": 14,
        "hmr.budget": 12,
        "hmr.stop_early": False,
        "network.loss": 0.1,
        "network.retries": 0,
    }
    done = play_out(tmp_path, ((0, 1), (1, 2), (2, 3)), blobs(spread=1.2, rows=40), settings)
    batches = done.details["hmr"]["sent"]["default"]
    assert done.sent("state-copy") and len(batches) == 4
    assert all(earlier["after"] == later["before"] is not None for earlier, later in pairwise(batches))


def test_a_batch_that_was_undone(visit, tmp_path):
    y, odd = np.arange(400) % 4, np.random.default_rng(0).random(400) < 0.2
    table = {"word": [f"zq{each}" for each in (y + odd) % 4], "y": [f"kind {each}" for each in y]}
    settings = {"hmr.learners": ["linear"], "hmr.budget": 100, "hmr.stop_early": True}
    page = visit(played(tmp_path, settings, table, ((0, 1), (2, 3))).folder)
    (batch,) = shown(page, "batches-default")
    assert float(batch["gain (points)"]) < -10 and batch["note"].startswith("undone")
    assert {row["note"] for row in shown(page, "rows-default")} == {"undone, but the row had left"}
    assert "2 distinct raw rows (25 examples) left the peers, and bought nothing" in page.inner_text("main")
    assert "zq" not in page.text_content("main")


def test_private_stand_ins_are_not_called_raw_rows(visit, tmp_path):
    page = visit(played(tmp_path, {"hmr.method": "broadcast", "privacy.epsilon": 8}).folder)
    assert "6 private stand-in rows" in first_screen(page) and "No real row left" in page.inner_text("main")
    assert [row["row"] for row in shown(page, "rows-broadcast")] == ["stand-in"] * 6
    assert [row["rows"] for row in shown(page, "batches-broadcast")] == ["3", "3"]
    assert "raw" not in page.inner_text("#section-1") and not page.locator("#withhold-broadcast").count()


def test_a_protocol_of_ones_own_and_a_method_that_sends_no_row(visit, tmp_path):
    (tmp_path / "relay.py").write_text(RELAY)
    done = played(tmp_path, {"plugins.protocol": f"{tmp_path}/relay.py:Mine", "hmr.budget": 0})
    page = visit(done.folder)
    assert "mine Your protocol, relay.py:Mine." in first_screen(page)
    real = str(done.dataset.parts[0].train.ids[3])
    assert [(row["row"], row["from"], row["to"], row["note"]) for row in shown(page, "rows-mine")] == [
        (real, "party-1", "party-2", ""),
        ("not in the data", "party-1", "party-2", ""),
        (real, "party-2", "party-3", "a row of party-1, passed on"),
        ("not in the data", "party-2", "party-3", ""),
    ]
    assert "What they bought is not known" in page.inner_text("#rows-by-method")
    page.get_by_role("radio", name="default").check()
    assert "With default, no row left any peer." in page.inner_text("#rows-by-method")


def test_no_rows_class_can_be_read_from_its_peer(compared, visit, tmp_path):
    assert shown(visit(compared.folder), "peers")[0]["which"] == "kind 0, kind 1"
    done = played(tmp_path, {"hmr.method": "paper"}, holdings=((0, 1), (2,), (3,)))
    page = visit(done.folder)
    assert {"party-2", "party-3"} & {row["from"] for row in shown(page, "rows-paper")}
    assert "kind" not in page.text_content("#peers") + page.text_content("#rows-paper")
    assert not any("kind" in (done.folder / f"figures/{n}.csv").read_text() for n in ("peers", "rows-paper"))


def test_a_markets_teams_list_their_rows(visit, tmp_path):
    settings = {"market.method": "hmr", "data.users.mix": 2, "developers.learners": ["linear"]}
    done = played(tmp_path, settings | {"kind": "market", "hmr": {"budget": 3}})
    rows, sent = (
        shown(visit(done.folder), "rows-teams"),
        {e.number: (e, t) for e, t in done.messages("triple")},
    )
    assert len(rows) == done.summary["examples_sent"] > 0
    for row in rows:
        entry, triple = sent[numbers(row)[0]]
        assert (
            entry.sender == f"developer:{row['from']}"
            and triple.x.values.tolist() == X[int(row["row"])].tolist()
        )


def test_an_older_run_draws_and_says_what_it_lacks(visit, tmp_path):
    folder = shutil.copytree(release.FIXTURES / "hmr", tmp_path / "older")
    write_report(folder)
    page = visit(folder)
    assert "accuracy pooled" in first_screen(page) and "did not record which" in page.text_content("main")
