"""A sweep's page in Chromium."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import wareyard
from support.browser import PHONE, check_page, first_screen
from support.small_market import PARTS, read_csv, write_small_market
from wareyard.report.sweep import write_sweep_report

pytestmark = [pytest.mark.slow, pytest.mark.chromium]

QUIET = {"backend": "local", "progress": False}
LINEAR = {"developers.learners": ["linear"]}
KEY = "developers.ratio"


@pytest.fixture(scope="module")
def scenario(tmp_path_factory):
    return write_small_market(tmp_path_factory.mktemp("small"))


@pytest.fixture(scope="module")
def swept(scenario):
    out = scenario.parent / "sweep"
    return out, wareyard.sweep(
        scenario, out=out, vary={KEY: [0.25, 1, 0.5]}, seeds=2, settings=LINEAR, **QUIET
    )


def opened(page):
    """The title of the open cell, and its own method's result. It closes the cell."""
    dialog = page.locator("dialog[open]")
    found = dialog.locator("h3").inner_text(), dialog.locator("td").nth(1).inner_text()
    page.keyboard.press("Escape")
    return found


def expected(table, number):
    row = table.iloc[number - 1]
    return f"Cell {number}: {KEY}={row[KEY]:g}, repeat {2 - number % 2} of 2", f"{row['loss']:.4g}"


def test_best_setting_is_named_with_its_paired_interval(swept, visit):
    out, table = swept
    (best, ours), (second, theirs), _ = sorted(table.groupby(KEY)["loss"], key=lambda pair: pair[1].mean())
    low, high = stats.ttest_rel(theirs.to_numpy(), ours.to_numpy()).confidence_interval()
    page = visit(out, PHONE)
    seen = first_screen(page)
    assert f"The best setting is {KEY}={best:g} " in seen and f"The runner-up, {KEY}={second:g} " in seen
    assert f"over 2 seeds (95% interval {low:.3g} to {high:.3g}" in seen
    assert "picked as the best of 3 settings" in seen
    check_page(page)


def test_cell_opens_from_the_table_and_from_a_point_by_mouse_and_keyboard(swept, visit):
    out, table = swept
    page = visit(out)
    for _ in range(2):  # The address does not change the second time.
        page.locator("#cells a", has_text="4").click()
        assert opened(page) == expected(table, 4)
    page.locator("#cells a", has_text="5").press("Enter")
    page.get_by_role("button", name="Next cell").press("Enter")
    assert opened(page) == expected(table, 6)

    page.locator("#result-by-setting svg:visible [data-target=cell-3]").click()
    assert opened(page) == expected(table, 3)
    page.locator("#result-by-setting svg:visible [tabindex='0']").press("ArrowRight")
    page.keyboard.press("Enter")
    check_page(page)
    assert opened(page) == expected(table, 5)
    assert page.locator(":focus").get_attribute("data-target") == "cell-5"


def test_one_seed_is_tested_over_users_and_says_so(scenario, visit, tmp_path):
    table = wareyard.sweep(scenario, out=tmp_path, vary={KEY: [0.25, 1]}, settings=LINEAR, **QUIET)
    seen = first_screen(visit(tmp_path))
    assert f"is {table['loss'].max() - table['loss'].min():.3g} behind in a paired test over 4 users" in seen
    assert "on one seed" in seen and "--seeds 10" in seen


def test_settings_with_other_users_get_no_interval_from_one_seed(scenario, visit, tmp_path):
    wareyard.sweep(scenario, out=tmp_path, vary={"data.users.unseen": PARTS[:2]}, settings=LINEAR, **QUIET)
    page = visit(tmp_path, at="#cell-1")
    assert opened(page)[0] == f"Cell 1: data.users.unseen={PARTS[0]}, repeat 1 of 1"
    assert "That has no interval" in first_screen(page)
    assert all(f"unseen={name}" in page.locator("#loss-bytes").text_content() for name in PARTS[:2])


def test_intervals_of_accuracy_end_at_100(visit, tmp_path):
    x = np.random.default_rng(0).normal(size=(300, 2))
    data = pd.DataFrame(
        {"a": x[:, 0], "b": x[:, 1], "y": np.where(x[:, 0] > 0, "u", "v"), "site": ["p", "q"] * 150}
    )
    scenario = {"kind": "hmr", "data": {"target": "y", "party": "site"}, "hmr": {"learners": ["linear"]}}
    table = wareyard.sweep(scenario, data=data, out=tmp_path, vary={"hmr.budget": [0]}, seeds=2, **QUIET)
    assert stats.ttest_1samp(table["accuracy.after"], 0).confidence_interval().high > 1
    for name in ("settings", "accuracy-bytes"):
        assert float(read_csv(tmp_path / f"figures/{name}.csv")[0]["high"]) == 1
    page = visit(tmp_path, at="#cell-2")
    assert opened(page)[1] == f"{100 * table['accuracy.after'][1]:.4g}"
    ticks = [text for text in page.locator("figure text").all_text_contents() if text.endswith("%")]
    assert max(float(tick[:-1]) for tick in ticks) == 100
    headings, cells = (page.locator(f"#settings {tag}").all_text_contents() for tag in ("th", "td"))
    assert cells[headings.index("high (%)")] == "100"


def test_ten_thousand_cells_make_a_bounded_page_that_opens_any_of_them(swept, visit, tmp_path):
    rng, real = np.random.default_rng(0), swept[1].iloc[0].drop(["seed", "error"]).to_dict()
    varied = [name for name in real if name.startswith(("loss", "query_", "paired")) and "pairs" not in name]
    rows = [
        real
        | {
            name: real[name] * factor
            for name, factor in zip(varied, rng.uniform(1, 2, len(varied)), strict=True)
        }
        | {"market.rounds": rounds, "market.models": models, "repeat": repeat}
        for rounds, models, repeat in itertools.product(range(100), range(25), range(1, 5))
    ]
    report = write_sweep_report(tmp_path, "many", ["market.rounds", "market.models"], rows, False)
    assert report.stat().st_size < 2_500_000
    page = visit(tmp_path)
    assert page.locator("*").count() < 10_000
    page.fill("[name=cell]", "10000")
    page.keyboard.press("Enter")
    title = "Cell 10000: market.rounds=99, market.models=24, repeat 4 of 4"
    assert opened(page) == (title, f"{rows[-1]['loss.default']:.4g}")
