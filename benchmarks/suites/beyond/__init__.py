"""Differing columns, text, photographs, data frames and `combine`."""

from benchmarks.figures.cases import joined
from benchmarks.suites.beyond import beside_learnware, columns, combine, frames, learnware_files, text

SUITE = joined(*(each.SUITE for each in (beside_learnware, columns, text, frames, combine, learnware_files)))
