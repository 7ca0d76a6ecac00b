"""HMR and its rivals."""

from benchmarks.figures.cases import joined

SUITE = joined()
