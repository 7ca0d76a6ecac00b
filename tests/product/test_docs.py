"""What the manual says of the code must be so."""

import re
from pathlib import Path

import pytest

from wareyard import extend
from wareyard.protocol.trace.tables import BUILT_IN

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def text(page):
    return (ROOT / page).read_text(encoding="utf-8")


def rules_shown():
    """A row of the page's table stands for each of its kinds between each of its pairs of parties."""
    for row in re.findall(r"^\| (`.*) \|$", text("docs/protocol.md"), re.M):
        kinds, phase, pairs, states, _content = row.split(" | ")
        before, after = states.split(" → ")
        for kind in kinds.split(", "):
            for pair in pairs.split(", "):
                yield kind.strip("`"), *pair.split(" → "), tuple(before.split(", ")), after, phase


def test_the_protocol_page_shows_the_rule_table_and_every_kind():
    shown = sorted(rules_shown())
    assert shown == sorted(
        (r.message.kind, r.sender, r.recipient, r.before, r.after, r.phase) for r in BUILT_IN.rules.values()
    )
    assert {kind for kind, *_ in shown} == set(BUILT_IN.messages)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"]\((?!https?:)([^)#]*)#?([^)]*)\)", text(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", text(target), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


def test_the_guide_names_all_that_extend_offers():
    assert [name for name in extend.__all__ if not re.search(rf"\b{name}\b", text("docs/extending.md"))] == []


def test_every_file_that_a_page_names_exists():
    sources = [path.as_posix() for path in ROOT.glob("[!.]*/**/*.py")]
    named = {name for page in PAGES for name in re.findall(r"`([\w/]+/\w+\.py)`", text(page))}
    assert named and [name for name in named if not any(each.endswith(f"/{name}") for each in sources)] == []


def test_the_readme_lists_every_page():
    assert [page for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in text("README.md")] == []
