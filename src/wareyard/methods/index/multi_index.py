"""Exact nearest neighbours in Hamming space by multi-index hashing (Norouzi, Punjani and Fleet, 2014).

faiss has an index of this name, but it searches a fixed radius, so it misses neighbours, and it cannot
change a code once it is stored.
"""

import heapq
from collections import defaultdict
from functools import cache
from itertools import combinations, pairwise


class MultiIndex:
    """Codes of `bits` bits, cut into pieces, with one hash table for each piece."""

    def __init__(self, bits: int, expected: int) -> None:
        # Pieces of log₂(n) bits leave about one code in each bucket.
        count = -(-bits // max(1, expected.bit_length() - 1))
        edges = [bits * piece // count for piece in range(count + 1)]
        self._pieces = [(start, end - start) for start, end in pairwise(edges)]
        self._tables: list[defaultdict[int, set[int]]] = [defaultdict(set) for _ in self._pieces]
        self._codes: dict[int, int] = {}

    def put(self, key: int, code: int) -> None:
        """Store a code, in place of the key's earlier one."""
        if key in self._codes:
            self.remove(key)
        self._codes[key] = code
        for table, (start, width) in zip(self._tables, self._pieces, strict=True):
            table[_piece(code, start, width)].add(key)

    def remove(self, key: int) -> None:
        code = self._codes.pop(key)
        for table, (start, width) in zip(self._tables, self._pieces, strict=True):
            table[_piece(code, start, width)].discard(key)

    def nearest(self, code: int, count: int) -> list[int]:
        """The keys of the `count` nearest codes, nearest first. Ties go to the lower key.

        Each probe widens one table's radius by one bit. After n probes, a code that is still unseen
        differs from the query in at least n bits, so every nearer one has been found.
        """
        found: dict[int, int] = {}
        at_distance: defaultdict[int, int] = defaultdict(int)
        certain = probes = 0
        while certain < count and len(found) < len(self._codes):
            radius, turn = divmod(probes, len(self._pieces))
            table, (start, width) = self._tables[turn], self._pieces[turn]
            centre = _piece(code, start, width)
            for flips in _masks(width, radius):
                for key in table.get(centre ^ flips, ()):
                    if key not in found:
                        found[key] = (self._codes[key] ^ code).bit_count()
                        at_distance[found[key]] += 1
            certain += at_distance[probes]
            probes += 1
        return heapq.nsmallest(count, found, key=lambda key: (found[key], key))


def _piece(code: int, start: int, width: int) -> int:
    return (code >> start) & ((1 << width) - 1)


@cache
def _masks(width: int, ones: int) -> tuple[int, ...]:
    return tuple(sum(1 << bit for bit in chosen) for chosen in combinations(range(width), ones))
