"""Algorithm 1's shared state, which travels with the turn instead of living at a coordinator."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from wareyard.protocol.messages.hmr import Ending, Obstacle, Seat, Token


def first_token(peers: int) -> Token:
    """The opening broadcasts count as a batch that is being calibrated, with nobody left to do so."""
    return Token((Seat(0, False, 0),) * peers, broadcasts=peers, calibrating=True)


def next_batch(token: Token, sizes: Sequence[int]) -> Token:
    """Models have changed, so counts of violations are void. A peer that was out of reach is tried again."""
    seats = tuple(Seat(seat.triples, seat.due, size) for seat, size in zip(token.seats, sizes, strict=True))
    return replace(token, seats=seats, found=0, calibrating=False)


def draw_peer(token: Token, rng: np.random.Generator) -> int | None:
    """Line 4: a peer in proportion to its size, or None if none has a violation to offer.

    A draw that misses changes nothing and is simply made again. So a peer that has counted its violations
    is drawn by that count and then picks among them: the same distribution, without the fruitless turns.
    """
    odds = np.array([seat.odds for seat in token.seats])
    return int(rng.choice(len(odds), p=odds / odds.sum())) if odds.any() else None


def draw_row(seat: Seat, violating: np.ndarray, rng: np.random.Generator) -> int | None:
    """Lines 5 and 7, for the peer that `draw_peer` chose: a violating row, or None for a miss."""
    row = rng.choice(np.flatnonzero(violating)) if seat.counted else rng.integers(len(violating))
    return int(row) if violating[row] else None


def after_count(token: Token, peer: int, violations: int) -> Token:
    return _amend(token, peer, odds=violations, counted=True)


def after_violation(token: Token, owner: int, involved: Iterable[int]) -> Token:
    """Lines 8 and 12 to 13: i⁺ and i⁻ are due, and T counts the example once if it left its owner."""
    sent = False
    for peer in involved:
        sent |= peer != owner
        token = _amend(token, peer, due=True, triples=token.seats[peer].triples + (peer != owner))
    local = 0 if sent else token.local + 1
    return replace(token, examples=token.examples + sent, found=token.found + 1, local=local)


def next_due(token: Token, holder: int) -> int | None:
    due = [peer for peer, seat in enumerate(token.seats) if seat.due and not seat.obstacle]
    return holder if holder in due else next(iter(due), None)


def after_calibration(token: Token, peer: int, broadcast: bool) -> Token:
    return replace(_amend(token, peer, due=False), broadcasts=token.broadcasts + broadcast)


def without(token: Token, peer: int, obstacle: Obstacle) -> Token:
    """Leaves a peer out for the rest of this batch."""
    return _amend(token, peer, odds=0, obstacle=obstacle)


def why_nothing_is_left(token: Token) -> Ending:
    """Only if every peer was heard can it be said that no violation is left."""
    obstacles = {seat.obstacle for seat in token.seats}
    return "budget" if "budget" in obstacles else "link" if "link" in obstacles else "no-violation"


def _amend(token: Token, peer: int, **changes: Any) -> Token:
    seats = list(token.seats)
    seats[peer] = replace(seats[peer], **changes)
    return replace(token, seats=tuple(seats))
