"""The market's losses and bytes."""

from benchmarks.figures.cases import Suite, joined
from benchmarks.suites.market import (
    baselines,
    budget,
    budget_tables,
    elsi_hash,
    even,
    even_tables,
    growth,
    ideas,
    ideas_tables,
    paper,
    paper_tables,
    sites,
    specification,
    strangers,
    strangers_tables,
)

SUITE = joined(
    Suite([*strangers.CASES, *sites.CASES, *baselines.CASES], strangers_tables.BLOCKS),
    Suite(even.CASES, even_tables.BLOCKS),
    Suite(budget.CASES, budget_tables.BLOCKS, budget_tables.PICTURES),
    Suite(paper.CASES, paper_tables.BLOCKS),
    growth.SUITE,
    Suite([*ideas.CASES, *elsi_hash.CASES, *specification.CASES], ideas_tables.BLOCKS),
)
