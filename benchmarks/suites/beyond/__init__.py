"""Columns that differ, text, photographs and data frames."""

from benchmarks.figures.cases import joined

SUITE = joined()
