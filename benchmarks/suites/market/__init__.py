"""The market's losses and bytes."""

from benchmarks.figures.cases import Suite
from benchmarks.suites.market import even, sites, strangers

SUITE = Suite([*strangers.CASES, *even.CASES, *sites.CASES], {})
