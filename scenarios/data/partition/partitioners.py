"""Partitioners: each gives every party's name and row numbers."""

from collections.abc import Sequence

import numpy as np

from wareyard.base import Floats, Ints
from wareyard.errors import InputError
from wareyard.scenarios.data.cells.column import Column, find
from wareyard.scenarios.data.limits import MAX_PARTIES
from wareyard.scenarios.data.settings import Partitioning

DIRICHLET_DRAWS = 200
CLUSTER_SAMPLE = 20_000


def by_columns(columns: Sequence[Column], rows: Ints) -> dict[str, Ints]:
    """One party for each combination of values, named by those values."""
    categories = [column.take(rows).as_category() for column in columns]
    owner: Ints = np.zeros(len(rows), np.int64)
    for category in categories:
        owner = ranked(owner * len(category.labels) + category.values)[1]
    if owner.max() >= MAX_PARTIES:
        raise InputError(f"data.party makes {owner.max() + 1:,} parties; the limit is {MAX_PARTIES:,}.")
    parts: dict[str, Ints] = {}
    for members in _members(owner, int(owner.max()) + 1):
        name = "/".join(category.labels[category.values[members[0]]] for category in categories)
        while name in parts:  # "a/b" with "c", and "a" with "b/c"
            name += "'"
        parts[name] = rows[members]
    return parts


def ranked(codes: Ints) -> tuple[Ints, Ints]:
    """The different codes in order, and each code's place among them. Small ones are counted, not sorted."""
    if codes.min() < 0 or codes.max() > len(codes):
        return np.unique(codes, return_inverse=True)
    occurs = np.bincount(codes) > 0
    return np.flatnonzero(occurs), (np.cumsum(occurs) - 1)[codes]


def by_classes(rule: Partitioning, target: Column, rows: Ints, rng: np.random.Generator) -> dict[str, Ints]:
    """Each party holds its listed classes. A shared class is cut in proportion to its holders' shares."""
    weights = np.zeros((len(target.labels), len(rule.classes)))
    for party, labels in enumerate(rule.classes):
        for place, label in enumerate(labels):
            code = target.labels.index(find(str(label), target.labels, "data.partition.classes", "class"))
            weights[code, party] = rule.shares[party][place] if rule.shares else 1
    codes = target.values[rows]
    return _deal(rows, codes, _apportion(np.bincount(codes, minlength=len(weights)), weights), rng)


def by_dirichlet(
    rule: Partitioning, codes: Ints, rows: Ints, min_rows: int, rng: np.random.Generator
) -> dict[str, Ints]:
    """Label skew: each class is cut in shares from Dirichlet(alpha), drawn until no party is too small."""
    sizes = np.bincount(codes)
    for _ in range(DIRICHLET_DRAWS):
        counts = _apportion(sizes, rng.dirichlet(np.full(rule.parties or 1, rule.alpha), len(sizes)))
        if counts.sum(axis=0).min() >= min_rows:
            return _deal(rows, codes, counts, rng)
    raise InputError(
        f"In {DIRICHLET_DRAWS} draws with alpha = {rule.alpha:g}, none gave each of {rule.parties} parties "
        f"{min_rows} rows. Raise data.partition.alpha, or lower data.partition.parties or data.min_rows."
    )


def by_clusters(X: Floats, rows: Ints, parties: int, rng: np.random.Generator) -> dict[str, Ints]:
    """Feature skew: the cells of k-means on the encoded columns."""
    from sklearn.cluster import KMeans

    sample = X[rng.permutation(len(X))[: max(CLUSTER_SAMPLE, 10 * parties)]]
    if (distinct := len(np.unique(sample, axis=0))) < parties:
        raise InputError(f"{parties} clusters cannot be made of {distinct} distinct rows.")
    means = KMeans(parties, n_init=3, random_state=int(rng.integers(2**31))).fit(sample)
    return _numbered(rows, means.predict(X), parties)


def by_time(times: Floats, rows: Ints, parties: int) -> dict[str, Ints]:
    """Consecutive periods of about equal size. Rows of one moment stay together."""
    _, moment, sizes = np.unique(times, return_inverse=True, return_counts=True)
    if len(sizes) < parties:
        raise InputError(f"{parties} periods cannot be made of {len(sizes)} distinct times.")
    middle = np.cumsum(sizes) - sizes / 2
    return _numbered(rows, (middle * parties // len(times)).astype(np.int64)[moment], parties)


def _apportion(sizes: Ints, weights: Floats) -> Ints:
    """Rows of each class for each party. A class without weights goes to nobody."""
    running = np.cumsum(weights, axis=1)
    ends = np.round(sizes[:, None] * running / np.maximum(running[:, -1:], 1e-300)).astype(np.int64)
    return np.diff(ends, axis=1, prepend=0)


def _deal(rows: Ints, codes: Ints, counts: Ints, rng: np.random.Generator) -> dict[str, Ints]:
    classes, parties = counts.shape
    owner = np.full(len(rows), -1)
    for members, shares in zip(_members(codes, classes), counts, strict=True):
        owner[rng.permutation(members)[: shares.sum()]] = np.repeat(np.arange(parties), shares)
    return _numbered(rows[owner >= 0], owner[owner >= 0], parties)


def _members(owner: Ints, groups: int) -> list[Ints]:
    return np.split(np.argsort(owner, kind="stable"), np.cumsum(np.bincount(owner, minlength=groups))[:-1])


def _numbered(rows: Ints, owner: Ints, parties: int) -> dict[str, Ints]:
    width = len(str(parties))
    return {f"party-{i:0{width}}": rows[members] for i, members in enumerate(_members(owner, parties), 1)}
