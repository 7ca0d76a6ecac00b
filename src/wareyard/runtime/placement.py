"""Which parties share a process."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, TypeAlias

from wareyard.errors import InputError
from wareyard.protocol.party import Home
from wareyard.runtime.backend import Backend

Isolation: TypeAlias = Literal["role", "party"]

MAX_ISOLATED_PARTIES = 1024
# A floor: a host that holds no data yet has already imported Ray and NumPy.
_BYTES_A_HOST = 100 * 2**20
_IN_A_ROW = 10


def check_isolation(isolation: Isolation, parties: int) -> None:
    if isolation == "party" and parties > MAX_ISOLATED_PARTIES:
        raise InputError(
            f'isolation = "party" starts a process a party, and is limited to {MAX_ISOLATED_PARTIES:,}. '
            f"This scenario has {parties:,}."
        )


def place(parties: Sequence[Home], backend: Backend, isolation: Isolation) -> list[list[int]]:
    """Each host's parties. A host has one role, so the market is alone on its own."""
    if not backend.separate:
        return [list(range(len(parties)))]
    groups = defaultdict(list)
    for number, party in enumerate(parties):
        groups[party.name if isolation == "party" else party.role].append(number)
    hosts = [host for group in groups.values() for host in _deal(group, min(backend.workers, len(group)))]
    members = crew_members(parties)
    if (needed := (len(hosts) + members) * _BYTES_A_HOST) > backend.memory:
        who, fewer = (f" and {members:,} shards", "workers or shards") if members else ("", "workers")
        raise InputError(
            f"{len(hosts):,} hosts{who} need at least {needed / 2**30:.1f} GiB of memory, "
            f'and Ray has {backend.memory / 2**30:.1f} GiB. Use fewer {fewer}, or isolation = "role".'
        )
    return hosts


def _deal(parties: list[int], hosts: int) -> list[list[int]]:
    """Neighbours tend to have events at the same time, so dealing several at once saves calls."""
    hand = min(max(len(parties) // hosts // _IN_A_ROW, 1), _IN_A_ROW)
    dealt: list[list[int]] = [[] for _ in range(hosts)]
    for at, party in enumerate(parties):
        dealt[at // hand % hosts].append(party)
    return dealt


def crew_members(parties: Sequence[Home]) -> int:
    return sum(len(party.crew_wanted() or ()) for party in parties)
