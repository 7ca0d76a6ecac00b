"""The RKME indexed tree (ELSI, Algorithm 1), which also grows and shrinks in place.

A subtree is built anew once it has had half as many changes as it had members, as in a scapegoat tree. That
keeps it near the tree that Algorithm 1 would build, at an amortised cost of O(log² n) products a change.

Algorithm 1 alone grows a chain from specifications that hardly overlap: the one of least norm is nearest to
all. So far below the depth of a balanced tree, members are split evenly instead.
"""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from wareyard.base import Floats, Ints
from wareyard.methods.index.medoids import SAMPLE, k_medoids, nearest_medoids
from wareyard.methods.rkme.rkhs import gram, inner_product, inner_products, rkhs_distances
from wareyard.methods.rkme.specification import Specification

ROOT = -1
_LEAST_SLACK = 4
_DEPTH_A_DOUBLING = 3


@dataclass(eq=False)
class Node:
    """One subtree. `anchor` is a specification's id, and `slack` counts down the changes to a rebuild."""

    anchor: int
    depth: int
    parent: "Node | None"
    size: int
    slack: int = _LEAST_SLACK
    children: list["Node"] = field(default_factory=list)


class Branch(NamedTuple):
    """A node as plain values. One with no slack says that this anchor has left the tree."""

    anchor: int
    slack: int
    children: tuple[int, ...]


class IndexTree:
    """Every specification is the anchor of exactly one node. The root has none, and is nobody's `parent`."""

    def __init__(self, branching: int, rng: np.random.Generator) -> None:
        self.nodes: dict[int, Node] = {}
        self.rebuilds = self.flops = 0
        self._root = Node(ROOT, 0, None, 0)
        self._branching, self._rng = branching, rng
        self._specifications: dict[int, Specification] = {}
        self._norms: dict[int, float] = {}
        self._changed: set[int] = set()

    def __len__(self) -> int:
        return len(self.nodes)

    def __iter__(self) -> Iterator[Node]:
        """Every node, each after its parent."""
        return _below(self._root)

    @property
    def top(self) -> list[Node]:
        return self._root.children

    def add(self, specifications: Mapping[int, Specification]) -> None:
        """One by one, unless they are so many that the whole tree is due to be rebuilt."""
        self._specifications.update(specifications)
        if specifications and (not self.nodes or len(specifications) >= self._root.slack):
            self._rebuild(self._root, [*self.nodes, *specifications])
            return
        for anchor, specification in specifications.items():
            path = [self._root]
            while len(path[-1].children) >= self._branching:
                path.append(self._nearest_child(path[-1], specification)[0])
            self._attach(path[-1], anchor, 1)
            self._count(path, 1)

    def remove(self, anchor: int) -> None:
        """A leaf near to it takes its place, so the rest of its subtree stays where it is."""
        node = leaf = self.nodes[anchor]
        while leaf.children:
            leaf = self._nearest_child(leaf, self._specifications[anchor])[0]
        path = self._above(leaf)
        path[-1].children.remove(leaf)
        node.anchor = leaf.anchor
        self.nodes[node.anchor] = node
        del self.nodes[anchor], self._specifications[anchor]
        self._norms.pop(anchor, None)
        self._changed.add(anchor)
        self._count(path, -1)

    def nearest(self, specification: Specification) -> int:
        """The nearest anchor that a greedy descent meets."""
        met, node = [], self._root
        while node.children:
            node, distance = self._nearest_child(node, specification)
            met.append((distance, node.anchor))
        return min(met)[1]

    def branches(self) -> list[Branch]:
        return [_branch(node) for node in (self._root, *self)]

    def take_changes(self) -> list[Branch]:
        """The branches that differ since this was last called."""
        changed, self._changed = sorted(self._changed), set()
        nodes = ((anchor, self._root if anchor == ROOT else self.nodes.get(anchor)) for anchor in changed)
        return [_branch(node) if node else Branch(anchor, 0, ()) for anchor, node in nodes]

    def restore(self, branches: Iterable[Branch], specifications: Mapping[int, Specification]) -> None:
        """Turn an empty tree into the one with these branches. Raises `LookupError` if they make none."""
        unused = {branch.anchor: branch for branch in branches}
        pending = [self._root]
        while pending:
            node = pending.pop()
            _, node.slack, children = unused.pop(node.anchor)
            pending += [self._attach(node, child, 1) for child in children]
        for node in reversed(list(self)):
            (node.parent or self._root).size += node.size
        self._specifications = {anchor: specifications[anchor] for anchor in self.nodes}
        self._changed.clear()

    def copy(self, ids: Mapping[int, int] | None = None) -> "IndexTree":
        """A tree that shares nothing that changes. `ids` gives each anchor another id in it."""
        new = {ROOT: ROOT, **(ids or {anchor: anchor for anchor in self.nodes})}
        other = IndexTree(self._branching, self._rng)
        other.restore(
            (Branch(new[a], slack, tuple(new[c] for c in below)) for a, slack, below in self.branches()),
            {new[anchor]: each for anchor, each in self._specifications.items()},
        )
        return other

    def _above(self, node: Node) -> list[Node]:
        path = []
        while node.parent:
            path.append(node.parent)
            node = node.parent
        return [self._root, *reversed(path)]

    def _attach(self, parent: Node, anchor: int, size: int) -> Node:
        node = Node(anchor, parent.depth + 1, None if parent is self._root else parent, size, _slack(size))
        parent.children.append(node)
        self.nodes[anchor] = node
        self._changed.add(anchor)
        return node

    def _count(self, path: Sequence[Node], growth: int) -> None:
        for node in path:
            node.size += growth
            node.slack -= 1
            self._changed.add(node.anchor)
        if due := next((node for node in path if node.slack <= 0), None):
            # An ancestor that is hardly larger would soon be due itself, and repeat the work.
            head = next(node for node in path if node.size <= 1.5 * due.size)
            self._rebuild(head, [node.anchor for node in _below(head)])

    def _rebuild(self, head: Node, anchors: list[int]) -> None:
        """Algorithm 1 below `head`. The draws start afresh, so the result depends on the members alone."""
        rng = copy.deepcopy(self._rng)
        head.children, head.size = [], len(anchors) + (head is not self._root)
        head.slack = _slack(head.size)
        self.rebuilds += 1
        deepest = _DEPTH_A_DOUBLING * len(self._specifications).bit_length()
        self._changed.add(head.anchor)
        pending: list[tuple[Node, Ints, Floats | None]] = [(head, np.sort(np.array(anchors, int)), None)]
        while pending:
            parent, members, distances = pending.pop()
            if not len(members):
                continue
            if distances is None and len(members) <= SAMPLE:
                distances = self._distances_among(members.tolist())
            medoids, owners = self._divide(members, distances, rng)
            if parent.depth >= deepest:
                owners = _evenly(owners, len(medoids))
            owners[medoids] = -1
            for cluster, medoid in enumerate(medoids):
                rest = np.flatnonzero(owners == cluster)
                node = self._attach(parent, int(members[medoid]), len(rest) + 1)
                pending.append((node, members[rest], None if distances is None else distances[rest][:, rest]))

    def _divide(self, members: Ints, distances: Floats | None, rng: np.random.Generator) -> tuple[Ints, Ints]:
        """Line 4: the medoids' positions in `members`, and each member's cluster."""
        if distances is not None:
            medoids = k_medoids(distances, self._branching, rng)
            return medoids, nearest_medoids(distances[medoids], rng)
        sample = rng.choice(len(members), SAMPLE, replace=False)
        medoids = sample[k_medoids(self._distances_among(members[sample].tolist()), self._branching, rng)]
        left, right = members[medoids].tolist(), members.tolist()
        products = self._products([self._specifications[each] for each in left], right)
        distances = rkhs_distances(products, self._squared_norms(left), self._squared_norms(right))
        return medoids, nearest_medoids(distances, rng)

    def _nearest_child(self, node: Node, specification: Specification) -> tuple[Node, float]:
        """With its squared distance, less the specification's norm. The smaller subtree wins a tie."""
        anchors = [child.anchor for child in node.children]
        distances = self._squared_norms(anchors) - 2 * self._products([specification], anchors)[0]
        tied = [node.children[place] for place in np.flatnonzero(distances <= distances.min() + 1e-9)]
        return min(tied, key=lambda child: child.size), float(distances.min())

    def _distances_among(self, anchors: list[int]) -> Floats:
        members = [self._specifications[anchor] for anchor in anchors]
        self.flops += sum(each.points.size for each in members) * sum(len(each.weights) for each in members)
        products = gram(members)
        return rkhs_distances(products, np.diag(products), np.diag(products))

    def _products(self, left: list[Specification], anchors: list[int]) -> Floats:
        right = [self._specifications[anchor] for anchor in anchors]
        self.flops += 2 * sum(each.points.size for each in left) * sum(len(each.weights) for each in right)
        return inner_products(left, right)

    def _squared_norms(self, anchors: list[int]) -> Floats:
        for anchor in anchors:
            if anchor not in self._norms:
                each = self._specifications[anchor]
                self._norms[anchor] = inner_product(each, each)
        return np.array([self._norms[anchor] for anchor in anchors])


def _slack(size: int) -> int:
    return max(size // 2, _LEAST_SLACK)


def _evenly(owners: Ints, clusters: int) -> Ints:
    """Each cluster keeps its members up to an equal share, and the others fill those that fall short."""
    share = -(-len(owners) // clusters)
    surplus = np.concatenate([np.flatnonzero(owners == each)[share:] for each in range(clusters)])
    room = np.maximum(share - np.bincount(owners, minlength=clusters), 0)
    owners[surplus] = np.repeat(np.arange(clusters), room)[: len(surplus)]
    return owners


def _branch(node: Node) -> Branch:
    return Branch(node.anchor, node.slack, tuple(child.anchor for child in node.children))


def _below(head: Node) -> Iterator[Node]:
    pending = [head]
    while pending:
        children = pending.pop().children
        yield from children
        pending += children
