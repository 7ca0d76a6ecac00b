"""Parties joined directly in this process, with no link, clock, budget, seal or trace between them."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from wareyard.protocol.budget import BudgetMeter, Budgets
from wareyard.protocol.definition import Lane
from wareyard.protocol.party import Party
from wareyard.protocol.port import Handed, Kept, Port, Setting
from wareyard.protocol.roster import Member, Opening, Roster


def play_directly(
    parties: Sequence[Party], lane: Lane, seed: int, keep: Callable[[Any], None] = lambda _: None
) -> None:
    """Hands over messages in the order of sending, until none is left. No timer runs out."""
    no_key = bytes(32)
    members = tuple(Member(party.name, party.home.role, no_key, no_key) for party in parties)
    roster = Roster(Opening(members, (lane.name,), no_key))
    setting, meter = (
        Setting(roster, lane.name, lane.protocol.table, lane.stored, seed),
        BudgetMeter(Budgets(), roster),
    )
    ports = [Port(setting, number, meter, None) for number in range(len(parties))]
    post: deque[Handed] = deque()

    def collect(port: Port) -> None:
        for output in port.collect():
            if isinstance(output, Kept):
                keep(output.change)
            elif isinstance(output, Handed):
                post.append(output)

    for party, port in zip(parties, ports, strict=True):
        party.begin(port)
        collect(port)
    while post:
        recipient, received = post.popleft()
        number = roster.id(recipient)
        parties[number].receive(ports[number], received)
        collect(ports[number])
