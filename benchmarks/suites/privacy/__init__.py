"""The audit's strength, and what each defence costs."""

from benchmarks.figures.cases import joined
from benchmarks.suites.privacy import known, noise, null, strength, tree

SUITE = joined(strength.SUITE, known.SUITE, tree.SUITE, null.SUITE, noise.SUITE)
