"""Generated tables in which each site has a rule of its own, so that another site's model is of no use."""

from typing import Any, NamedTuple

import numpy as np
import pandas


class Sites(NamedTuple):
    """`apart` is the spread of the sites' centres, where each site's own rows have a spread of 1."""

    sites: int
    columns: int
    apart: float
    noise: float
    curved: bool = False
    classes: bool = False


KINDS = {
    "sites-apart": Sites(12, 6, 3.0, 0.5),
    "sites-overlapping": Sites(20, 6, 0.7, 0.5),
    "sites-curved": Sites(16, 4, 1.5, 0.3, curved=True),
    "sites-classes": Sites(16, 5, 1.0, 0.5, classes=True),
    "sites-exact": Sites(30, 10, 1.0, 0.05),
}
ROWS = 500


def table(kind: Sites, seed: int) -> pandas.DataFrame:
    rng, frames = np.random.default_rng(seed), []
    for site in range(kind.sites):
        local = rng.normal(size=(ROWS, kind.columns))
        y = local @ rng.normal(0, 2, kind.columns) + rng.normal(0, kind.noise, ROWS)
        if kind.curved:
            y += 3 * np.sin(local @ rng.normal(size=kind.columns))
        frame = pandas.DataFrame(local + rng.normal(0, kind.apart, kind.columns)).add_prefix("x")
        target = np.where(y > 0, "yes", "no") if kind.classes else y + rng.normal(0, 10)
        frames.append(frame.assign(site=f"site-{site}", y=target))
    return pandas.concat(frames, ignore_index=True)


def scenario() -> dict[str, Any]:
    return {"kind": "market", "data": {"target": "y", "party": "site", "drop": "site", "test_share": 0.4}}
