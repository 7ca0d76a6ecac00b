"""The RKME indexed tree (ELSI, Algorithm 1)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from wareyard.base import Floats, Ints
from wareyard.methods.rkhs import gram, inner_products, rkhs_distances, squared_norms
from wareyard.methods.specification import Specification

# A node with more members than this picks its medoids from a sample, which keeps the build near-linear.
_SAMPLE = 96


@dataclass(eq=False)
class Node:
    """One subtree. Its anchor is a specification's position in the list that the tree was built from."""

    anchor: int
    depth: int
    parent: "Node | None"
    size: int
    children: list["Node"] = field(default_factory=list)


class IndexTree:
    """Every specification is the anchor of exactly one node. The root has no anchor, and is left implicit."""

    def __init__(
        self, specifications: Sequence[Specification], branching: int, rng: np.random.Generator
    ) -> None:
        self.top: list[Node] = []
        self.nodes: dict[int, Node] = {}
        self._specifications = specifications
        self._norms = squared_norms(specifications)
        pending: list[tuple[Node | None, Ints, Floats | None]] = [
            (None, np.arange(len(specifications)), None)
        ]
        while pending:
            parent, members, distances = pending.pop()
            if not len(members):
                continue
            if distances is None and len(members) <= _SAMPLE:
                distances = self._distances_among(members)
            medoids, owners = self._divide(members, distances, branching, rng)
            for cluster, medoid in enumerate(medoids):
                rest = np.setdiff1d(np.flatnonzero(owners == cluster), medoids)
                node = Node(int(members[medoid]), parent.depth + 1 if parent else 1, parent, len(rest) + 1)
                (parent.children if parent else self.top).append(node)
                self.nodes[node.anchor] = node
                pending.append(
                    (node, members[rest], None if distances is None else distances[np.ix_(rest, rest)])
                )

    def __len__(self) -> int:
        return len(self.nodes)

    def __iter__(self) -> Iterator[Node]:
        """Every node, each after its parent."""
        return iter(self.nodes.values())

    def _distances_among(self, members: Ints) -> Floats:
        products = gram([self._specifications[member] for member in members])
        return rkhs_distances(products, np.diag(products), np.diag(products))

    def _divide(
        self, members: Ints, distances: Floats | None, branching: int, rng: np.random.Generator
    ) -> tuple[Ints, Ints]:
        """Line 4: the medoids' positions in `members`, and each member's cluster."""
        if distances is not None:
            medoids = _k_medoids(distances, branching, rng)
            return medoids, _nearest(distances[medoids], rng)
        sample = rng.choice(len(members), _SAMPLE, replace=False)
        medoids = sample[_k_medoids(self._distances_among(members[sample]), branching, rng)]
        left, right = ([self._specifications[each] for each in side] for side in (members[medoids], members))
        to_medoids = rkhs_distances(
            inner_products(left, right), self._norms[members[medoids]], self._norms[members]
        )
        return medoids, _nearest(to_medoids, rng)


def _k_medoids(distances: Floats, count: int, rng: np.random.Generator) -> Ints:
    if len(distances) <= count:
        return np.arange(len(distances))
    import kmedoids  # it imports scikit-learn, which only the market should pay for

    # Given its first medoids and one thread, FasterPAM draws nothing at random itself.
    first = rng.choice(len(distances), count, replace=False)
    return np.unique(kmedoids.fasterpam(distances, first, n_cpu=1).medoids).astype(np.intp)


def _nearest(to_medoids: Floats, rng: np.random.Generator) -> Ints:
    """Each member's nearest medoid. Ties fall at random, or equidistant members would grow into a chain."""
    tied = to_medoids <= to_medoids.min(axis=0) + 1e-9
    return (tied * (1 + rng.random(tied.shape))).argmax(axis=0)
