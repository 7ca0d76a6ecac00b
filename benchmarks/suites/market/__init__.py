"""The market's losses and bytes."""

from benchmarks.figures.cases import joined

SUITE = joined()
