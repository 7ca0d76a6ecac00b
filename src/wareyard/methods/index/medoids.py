"""k-medoids, which divides each node of the index tree."""

import numpy as np

from wareyard.base import Floats, Ints
from wareyard.methods.optional import import_without

# A node with more members than this picks its medoids from a sample, which keeps the build near-linear.
SAMPLE = 96


def k_medoids(distances: Floats, count: int, rng: np.random.Generator) -> Ints:
    if len(distances) <= count:
        return np.arange(len(distances))
    kmedoids = import_without("kmedoids", "sklearn")  # which would take a second to import
    # Given its first medoids and one thread, FasterPAM draws nothing at random itself.
    first = rng.choice(len(distances), count, replace=False)
    found = kmedoids.fasterpam(np.ascontiguousarray(distances), first, n_cpu=1)
    return np.unique(found.medoids).astype(np.intp)


def nearest_medoids(to_medoids: Floats, rng: np.random.Generator) -> Ints:
    """Each member's nearest medoid. Ties fall at random, or equidistant members would grow into a chain."""
    tied = to_medoids <= to_medoids.min(axis=0) + 1e-9
    return (tied * (1 + rng.random(tied.shape))).argmax(axis=0)
