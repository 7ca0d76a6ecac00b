import math
import re
from xml.etree import ElementTree

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import stats

from support.small_market import read_csv
from wareyard.report.toolkit import text
from wareyard.report.toolkit.axes import Axis, Scale
from wareyard.report.toolkit.blocks import Headline, Linked, Section, Table, message_links
from wareyard.report.toolkit.charts import Bar, Point, Series, bars, dots, plot, stacks
from wareyard.report.toolkit.document import write_document
from wareyard.report.toolkit.spreadsheet import write_csv
from wareyard.report.toolkit.statistics import mean_interval, pareto_front, reach_of
from wareyard.report.tree import draw_tree

NUMBERS = st.floats(-1e15, 1e15).filter(lambda value: value == 0 or abs(value) > 1e-30)
X, Y = Axis("x"), Axis("y")


def elements(figure, tag):
    return list(ElementTree.fromstring(figure.svg).iter(f"{{http://www.w3.org/2000/svg}}{tag}"))


def tipped(figure, tag):
    return {each[0].text: each for each in elements(figure, tag) if len(each)}


@given(st.lists(NUMBERS, max_size=5), st.booleans(), st.sampled_from(["number", "count", "bytes", "percent"]))
@example([0, 5e4], True, "bytes")
@example([-3, -3], False, "number")
@example([10.00001, 10.00002], False, "percent")
@example([1000], True, "count")
def test_scale_covers_its_values_in_order_with_distinct_ticks(values, log, unit):
    scale = Scale(Axis("x", unit, log), values, 10, 110)
    assert 2 <= len(scale.ticks) <= 12
    assert len(set(scale.labels())) == len(scale.ticks)
    slack = 1e-8 * (scale.ticks[-1] - scale.ticks[0])
    assert all(scale.ticks[0] - slack <= value <= scale.ticks[-1] + slack for value in values)
    places = [scale(tick) for tick in scale.ticks]
    assert places == sorted(set(places)) and (places[0], places[-1]) == pytest.approx((10, 110))


def test_marks_stand_at_their_ticks():
    figure = plot("a", "", [Series("s", [Point(1000, 0.2), Point(1e6, 0.6)])], Axis("x", "bytes", True), Y)
    ticks = {each.text: (float(each.get("x")), float(each.get("y"))) for each in elements(figure, "text")}
    for x, y in [("1,000", "0.2"), ("1,000,000", "0.6")]:
        place = re.findall(r"[\d.]+", tipped(figure, "path")[f"s: {x}, {y}"].get("transform"))
        assert float(place[0]) == pytest.approx(ticks[x][0], abs=0.1)
        assert float(place[1]) == pytest.approx(ticks[y][1] - 4.2, abs=0.1)


def test_stack_is_divided_in_proportion():
    boxes = tipped(stacks("a", "", {"one": {"p": 1, "q": 3}, "two": {"q": 2}}, X), "rect")
    unit = float(boxes["p: 1"].get("width"))
    assert [float(boxes[tip].get("width")) / unit for tip in ("q: 3", "q: 2")] == pytest.approx([3, 2], 1e-3)
    assert float(boxes["q: 3"].get("x")) == pytest.approx(float(boxes["p: 1"].get("x")) + unit, abs=0.02)


def test_tree_puts_children_under_their_parents():
    parents = {7: None, 3: None, 5: 7, 1: 5, 9: 7}
    figure = draw_tree([{"id": n, "parent": p, "developer": f"developer:d{n}"} for n, p in parents.items()])
    assert [row[2:4] for row in figure.numbers.rows] == [(1, 4), (1, 1), (2, 2), (3, 1), (2, 1)]
    boxes = {int(tip[1]): box for tip, box in tipped(figure, "rect").items()}
    spans = {
        n: (float(box.get("x")), float(box.get("x")) + float(box.get("width"))) for n, box in boxes.items()
    }
    assert all(spans[p][0] < spans[n][0] < spans[n][1] < spans[p][1] for n, p in parents.items() if p)
    assert spans[5][1] < spans[9][0] and spans[7][1] < spans[3][0]


@given(st.text(), st.lists(NUMBERS | st.just(math.nan), max_size=3))
@example("<script>&\x00\ud800", [1.0])
def test_any_name_and_any_numbers_make_a_sound_svg(name, values):
    for figure in [
        plot("a", name, [Series(name, [Point(v, v, label=name) for v in values])], Axis(name), Y, {name: 1}),
        bars("a", name, [Bar(name, value) for value in values], Axis(name)),
        dots("a", name, [Bar(name, value) for value in values], Axis(name, reach=(-1, 1))),
        stacks("a", name, {name: {name: 1}}, X),
    ]:
        assert not elements(figure, "script")
        assert not any("nan" in each.get("d") for each in elements(figure, "path"))


def test_two_figures_cannot_share_a_file(tmp_path):
    figure = bars("twice", "", [], X)
    with pytest.raises(ValueError, match="twice"):
        write_document(tmp_path, "", "", [Section("s", [figure, figure])])


@pytest.mark.parametrize("formula", ["=1+1", "+1", "-1+1", "@SUM(A1)", " =1", "＝1"])
def test_formula_becomes_text_and_numbers_stay_numbers(tmp_path, formula):
    write_csv(tmp_path / "t.csv", [formula, "n", "gap", "s"], [[formula, -0.1 - 0.2, math.nan, "a-b;=1"]])
    (row,) = read_csv(tmp_path / "t.csv")
    (heading, cell), *others = row.items()
    assert heading == cell and cell.startswith("'") and cell.replace("'", "") == formula
    assert dict(others) == {"n": repr(-0.1 - 0.2), "gap": "", "s": "a-b;'=1"}


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5))), st.booleans())
def test_front_is_what_nothing_dominates(pairs, higher):
    def beats(a, b):
        return a != b and a[0] <= b[0] and (a[1] >= b[1] if higher else a[1] <= b[1])

    front = pareto_front([Point(*pair) for pair in pairs], higher)
    assert [point[:2] for point in front] == sorted(p for p in pairs if not any(beats(q, p) for q in pairs))


def test_interval_is_students():
    values = [9.0, 10.5, 12.0, 10.0]
    assert mean_interval(values)[1:] == pytest.approx(
        tuple(stats.ttest_1samp(values, 0).confidence_interval())
    )
    assert mean_interval([3.0]) == (3.0, None, None)
    assert mean_interval([0.0, 0.0, 1.0])[1] == 0


def test_numbers_read_well():
    assert [text.size(n) for n in (0, 999, 999.7, 84_021, 2.7e6)] == [
        "0 B",
        "999 B",
        "1 KB",
        "84 KB",
        "2.7 MB",
    ]
    assert [text.number(n) for n in (12345, 10.3149, 84021.4, None)] == ["12,345", "10.31", "84,021", "–"]
    assert text.percent(0.07) == "7%"


def test_links_reach_cells_and_cards_and_all_else_stays_text(tmp_path):
    cited = Linked("<b>see</b> ", message_links([3, 18]))
    blocks = [Table("t", "", ["evidence"], [[cited]]), cited, [cited]]
    page = write_document(tmp_path, "", "", [Section("s", blocks, [Headline("1", "", cited)])]).read_text()
    assert page.count('&lt;b&gt;see&lt;/b&gt; <a href="#message-3">3</a>, <a href="#message-18">18</a>') == 4
    assert read_csv(tmp_path / "figures" / "t.csv") == [{"evidence": "<b>see</b> 3, 18"}]


def test_interval_of_a_share_is_cut_in_every_kind_of_figure_and_that_of_a_difference_is_not():
    for unit, ends in (("percent", (0, 1)), ("points", (-0.2, 1.3))):
        axis, bar = Axis("y", unit), Bar("b", 0.9, -0.2, 1.3)
        assert bars("a", "", [bar], axis).numbers.rows[0][2:] == ends
        assert dots("a", "", [bar], axis).numbers.rows[0][2:] == ends
        assert plot("a", "", [Series("s", [Point(1, *bar[1:4])])], X, axis).numbers.rows[0][3:5] == ends
    assert mean_interval([0.9, 1.0], share=True)[2] == 1


def test_only_far_outliers_leave_the_axis():
    def reach(*means):
        return reach_of([(mean, None, None) for mean in means], means[0])

    assert reach(10.0, 10.01, 9.6, 11.7, 39, 62, 100) == (9.6, 11.7)
    assert reach(10.0, 10.2, 0.1) == (10, 10.2)
    assert reach(1.0, 2, 3, 6) == (1, 6) and reach(0.0, 0, 5) == (0, 5)


def test_no_two_entries_of_a_legend_share_a_colour():
    lines = plot("a", "", [Series(str(n), [Point(n, n)]) for n in range(20)], X, Y)
    assert len({mark.get("fill") for mark in tipped(lines, "path").values()}) == 20
    parts = stacks("a", "", {"one": {str(n): n + 1 for n in range(20)}}, X)
    keys = [box.get("fill") for box in elements(parts, "rect") if box.get("height") == "10"]
    assert len(set(keys)) == len(keys) and "9 others" in parts.svg and len(parts.numbers.rows) == 20
