"""Who gets which rows: the parts, their training and test rows, and the market's users. Row numbers only."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from wareyard.base import Floats, Ints, stream
from wareyard.errors import InputError, suggest
from wareyard.scenarios.data.cells.column import match
from wareyard.scenarios.data.limits import MAX_ROWS, MAX_USER_ROWS
from wareyard.scenarios.data.notes import Note, count, quote, some
from wareyard.scenarios.data.settings import DataSettings, Users

FEWEST_ROWS = 20  # the least that is ever advised for a part


@dataclass(frozen=True)
class Split:
    train: Ints
    test: Ints
    spare: Ints


def large_enough(parts: dict[str, Ints], settings: DataSettings, notes: list[Note]) -> dict[str, Ints]:
    """Leaves out the parts that are too small to protect, unless the scenario asked for each of them."""
    small = {name: len(rows) for name, rows in parts.items() if len(rows) < settings.min_rows}
    if not small:
        return parts
    if settings.partition:
        raise InputError(
            f"data.partition asks for {len(parts)} parties, but {some(small)} would have fewer than "
            f"{settings.min_rows} rows (as few as {min(small.values())}). Ask for fewer, "
            "or lower data.min_rows."
        )
    if len(small) == len(parts):
        raise InputError(
            f"No party has {settings.min_rows} rows (data.min_rows): the largest of {len(small):,} has "
            f"{max(small.values())}. {_remedy(list(small.values()), settings.min_rows)}"
        )
    sizes = ", ".join(f"{quote(name)} ({size})" for name, size in small.items())
    notes.append(
        Note(
            f"Left out {count(len(small), 'part')} with fewer than {settings.min_rows} rows (data.min_rows), "
            f"{count(sum(small.values()), 'row')} in all: {sizes}."
        )
    )
    return {name: rows for name, rows in parts.items() if name not in small}


def _remedy(sizes: list[int], min_rows: int) -> str:
    """A setting that runs on parts of these sizes, which are all too small."""
    total, second = sum(sizes), sorted(sizes)[-2:][0]
    coarser = "choose a data.party with fewer values"
    if second < 2:
        return f"To make larger parts of the {total:,} rows, {coarser}."
    fewest = min(second, FEWEST_ROWS)
    kept = [size for size in sizes if size >= fewest]
    lower = (
        f"Add min_rows = {fewest} under [data] to run with {count(len(kept), 'part')} and {sum(kept):,} of "
        f"the {total:,} rows; parts this small are hard to protect."
    )
    return f"{lower} Or {coarser}." if total >= 2 * min_rows else lower


def stratified(shuffled: Ints, classes: Ints) -> Ints:
    """Reorders rows so that every stretch of them holds the classes in proportion."""
    codes = classes[shuffled]
    order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
    rank = np.empty(len(codes))
    rank[order] = np.arange(len(codes)) - (np.cumsum(sizes) - sizes)[codes[order]]
    return shuffled[np.argsort((rank + 0.5) / sizes[codes], kind="stable")]


def split(name: str, shuffled: Ints, share: float, most: int | None, times: Floats | None) -> Split:
    """Holds out `share` of a part, its first rows or else its latest, and cuts it to `most` rows."""
    held = np.arange(len(shuffled)) < _test_size(len(shuffled), share)
    if times is not None and share:
        when = times[shuffled]
        later = when[when > when.min()]
        if not len(later):
            raise InputError(f"All rows of {quote(name)} have the same time, so data.time cannot split them.")
        held = when >= max(np.sort(when)[-held.sum()], later.min())
    train, test = shuffled[~held], shuffled[held]
    if most is None or len(shuffled) <= most:
        return Split(train, test, train[:0])
    tests = _test_size(most, share)
    return Split(train[: most - tests], test[:tests], train[most - tests :][:most])


def _test_size(rows: int, share: float) -> int:
    return min(max(round(rows * share), 1), rows - 1) if share else 0


def choose_unseen(names: list[str], small: Collection[str], users: Users, seed: int) -> list[str]:
    """The parts that get no developer, in the order of `names`. The `small` parts have been left out."""
    if users.unseen in (0, ()):
        return []
    if isinstance(users.unseen, str | tuple):
        wanted = [users.unseen] if isinstance(users.unseen, str) else users.unseen
        named = {_part(str(each), names, small) for each in wanted}
        if len(named) == len(names):
            raise InputError("data.users.unseen names every part, so there would be no developer.")
        return [name for name in names if name in named]
    if len(names) < 2:
        raise InputError("data.users.unseen needs at least two parts: one that is seen, and one that is not.")
    chosen = stream(seed, "unseen").permutation(len(names))[: _test_size(len(names), users.unseen)]
    return [names[i] for i in sorted(chosen)]


def _part(name: str, names: list[str], small: Collection[str]) -> str:
    found = match(name, [*names, *small])
    if found is None:
        raise InputError(f"data.users.unseen: there is no part {quote(name)}. {suggest(name, names)}")
    if found in small:
        raise InputError(
            f"data.users.unseen: the part {quote(found)} is left out, as it has too few rows. "
            "Lower data.min_rows."
        )
    return found


def draw_users(tests: dict[str, Ints], users: Users, seed: int) -> dict[str, Ints]:
    """Each user's rows: the test rows of one part, or equally many from each of `mix` parts."""
    names = list(tests)
    if users.mix > len(names):
        raise InputError(f"data.users.mix is {users.mix}, but users can draw on {count(len(names), 'part')}.")
    if users.rows is not None and users.rows < users.mix:
        raise InputError(f"A user with {count(users.rows, 'row')} cannot mix {users.mix} parts.")
    total = users.count or len(names)
    if total * min(users.mix * max(map(len, tests.values())), users.rows or MAX_ROWS) > MAX_USER_ROWS:
        raise InputError(
            f"The users could hold over {MAX_USER_ROWS:,} rows in all. Set or lower data.users.rows."
        )
    firsts = np.sort(np.resize(stream(seed, "users").permutation(len(names)), total))
    drawn: dict[str, Ints] = {}
    for number, first in enumerate(firsts.tolist()):
        rng = stream(seed, "user", number)
        others = (first + 1 + rng.choice(len(names) - 1, users.mix - 1, replace=False)) % len(names)
        sources = [names[first], *(names[other] for other in others)]
        each = min(len(tests[source]) for source in sources)
        # Interleaved, so that any first few rows are as evenly mixed as they can be.
        rows = np.stack([rng.permutation(tests[source])[:each] for source in sources], axis=1).ravel()
        name = " + ".join(sources)
        drawn[f"{name} #{number + 1}" if name in drawn else name] = rows[: users.rows]
    return drawn
