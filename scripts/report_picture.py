"""Retakes docs/report.png: the first screen of the page of `wareyard run flights --compare --baselines`.

Usage: python scripts/report_picture.py [RUN]. With the folder of such a run, it only draws the page again.
It needs Chromium on PATH, and the `test` extra.
"""

import io
import shutil
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import wareyard
from wareyard.report.page import write_report

PICTURE = Path(__file__).parents[1] / "docs" / "report.png"
WIDTH = 1000


def take(report: Path) -> None:
    """Down to the end of the first figure."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-lcd-text"]
        )
        page = browser.new_page(viewport={"width": WIDTH, "height": 2000}, offline=True)
        page.goto(report.resolve().as_uri())
        page.wait_for_selector("body[data-ready]")
        height = page.locator("#loss").evaluate("figure => figure.getBoundingClientRect().bottom + 16")
        shot = page.screenshot(clip={"x": 0, "y": 0, "width": WIDTH, "height": height})
    picture = Image.open(io.BytesIO(shot)).convert("RGB")
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(PICTURE, optimize=True)
    print(f"Wrote {PICTURE}: {picture.width} by {picture.height} pixels, {PICTURE.stat().st_size:,} bytes.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[1] if sys.argv[1:] else scratch)
        if not (folder / "summary.json").exists():
            wareyard.run("flights", out=folder, compare=True, baselines=True, backend="local")
        take(write_report(folder))
