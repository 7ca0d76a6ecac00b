"""The audit's strength, and what each defence costs."""

from benchmarks.figures.cases import joined
from benchmarks.suites.privacy import (
    defences,
    epsilon,
    exposure,
    known,
    noise,
    null,
    population,
    strength,
    tree,
)

SUITE = joined(
    *(each.SUITE for each in (strength, known, tree, null, noise, epsilon, population, exposure, defences))
)
