"""The audit's strength, and what each defence costs."""

from benchmarks.figures.cases import joined

SUITE = joined()
