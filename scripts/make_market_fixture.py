"""Makes a sample of the current store format: PYTHONPATH=tests python scripts/make_market_fixture.py.

A released format's sample is never made again, so this refuses to overwrite one.
"""

from pathlib import Path

from support.shops import SPECIFICATIONS, rows, slope
from wareyard import Market
from wareyard.market.storage.database import STORE_FORMAT

with Market() as market:
    market.save(Path(__file__).parents[1] / "tests" / "fixtures" / f"market-{STORE_FORMAT}.sqlite")
    for site in range(7):
        market.submit(slope(site), SPECIFICATIONS[site], f"site {site}")
    market.search(rows(3))
    market.withdraw("site 3")
    market.replace("site 1", slope(10), SPECIFICATIONS[1])
    for method in ("default", "elsi-hash"):
        market.search(rows(1), method)
