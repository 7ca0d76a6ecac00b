"""Time, memory and faults, alone and beside the peers."""

from benchmarks.figures.cases import joined

SUITE = joined()
