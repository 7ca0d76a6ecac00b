"""What the manual says of the code must be so."""

import re
from pathlib import Path

import pytest

from wareyard.protocol.rules import KINDS, RULES

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text(page):
    return (ROOT / page).read_text(encoding="utf-8")


def rule_table():
    rows = [
        f"| `{r.message.kind}` | {r.sender} | {r.recipient} | {', '.join(r.before)} | {r.after} | {r.phase} |"
        for r in RULES
    ]
    return "\n".join(
        ["| Kind | From | To | In the state | Leads to | Phase |", "|---|---|---|---|---|---|", *rows]
    )


def test_the_protocol_page_shows_the_rule_table_and_every_kind():
    page = text("docs/protocol.md")
    assert rule_table() + "\n\n" in page
    assert set(re.findall(r"^\| `([a-z-]+)` \|", page.partition("## What a message holds")[2], re.M)) >= set(
        KINDS
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"]\((?!https?:)([^)#]*)#?([^)]*)\)", text(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", text(target), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in text("README.md")] == []
