"""Runs the manual's `sh` and `python` blocks, each page's in order, in a folder of its own.

They run in this process, so that models are trained once; other tests cover Ray. Blocks that install the
project or run a benchmark are left out, and a block that cannot run anywhere is marked `text`.
"""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from support.small import wareyard
from wareyard.runtime.backend import open_backend

ROOT = Path(__file__).parents[2]


def blocks(page):
    found = re.findall(
        r"^```(sh|python|toml(?=\n# \w+\.toml))\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S
    )
    return [(language, code) for language, code in found if not re.search(r"pip install|benchmarks", code)]


def name(page):
    return page.relative_to(ROOT).as_posix()


PAGES = [page for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))] if blocks(page)]
# The page that a newcomer follows first. The others run more markets, and count as slow.
FIRST = ("README.md",)


@pytest.fixture(scope="module")
def run_opening(tmp_path_factory):
    """Runs a page's first commands. A later page that opens with the same gets a copy of what they wrote."""
    left = {}

    def run(code):
        if code in left:
            shutil.copytree(left[code], Path.cwd(), dirs_exist_ok=True)
        else:
            run_lines(code)
            left[code] = shutil.copytree(Path.cwd(), tmp_path_factory.mktemp("opening"), dirs_exist_ok=True)

    return run


def run_lines(code):
    for line in filter(None, code.replace("\\\n", " ").splitlines()):
        run_line(line)


def run_line(line):
    """A command may end in `> FILE`, or in a comment that says it exits 1."""
    words = shlex.split(line, comments=True)
    redirect = words[-2:-1] == [">"]
    assert words[0].endswith("wareyard"), line
    said = wareyard(*words[1 : -2 if redirect else None])
    assert said.status == ("exits 1" in line), (line, said.err)
    if redirect:
        Path(words[-1]).write_text(said.out, encoding="utf-8")


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=name(page), marks=[pytest.mark.slow] * (name(page) not in FIRST))
        for page in PAGES
    ],
)
def test_the_pages_commands_work(page, tmp_path, monkeypatch, run_opening):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    for module in ("run", "sweeps.sweep"):
        monkeypatch.setattr(f"wareyard.api.{module}.open_backend", lambda *_: open_backend("local"))
    names = {}
    for place, (language, code) in enumerate(blocks(page)):
        if file := re.match(r"# (\w+\.(?:py|toml))(, continued)?", code):
            with Path(file[1]).open("a" if file[2] else "w", encoding="utf-8") as written:
                written.write(code)
        if language == "python":
            exec(code, names)
        elif language == "sh":
            (run_lines if place else run_opening)(code)


@pytest.mark.parametrize("guide", ["market", "budget", "audit", "protocol"])
def test_no_block_of_a_guide_is_left_out(guide):
    page = ROOT / "docs" / "guides" / f"{guide}.md"
    assert 2 * len(blocks(page)) == page.read_text(encoding="utf-8").count("```") > 0
