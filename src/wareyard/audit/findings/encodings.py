"""What the encodings that left their owners tell of the texts or pictures behind them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from wareyard.audit.attacks.candidates import Game
from wareyard.audit.exposure.disclosures import Disclosure
from wareyard.audit.exposure.observation import Observation
from wareyard.audit.findings.attributes import fullest
from wareyard.audit.truth import Truth
from wareyard.base import Floats, stream
from wareyard.methods.digest import digest_of
from wareyard.methods.rkme.kernel import squared_distances


def encodings(
    observation: Observation, truth: Truth, lanes: Sequence[str], seed: int
) -> list[dict[str, Any]]:
    """For each encoded column, over all that anyone saw in these lanes, of which the last is the run's own.

    The encoder is public, so an observer can encode any candidate and compare. `singled_out` counts the
    `exposed` rows whose encoding is unique. Of the `points` of each party's fullest specification, half would
    be `points_at_members` by chance. These figures describe, and carry no verdict.
    """
    if not truth.schema.encoders:
        return []
    exposed, described = observation.ledger.rows(lanes[-1], True), []
    published = _specifications(observation, truth, lanes)
    for record in truth.schema.encoders:
        columns = list(truth.schema.groups[record.column])
        picks = [
            nearest_is_member(game, seen.points, columns, stream(seed, "audit", "encodings", owner))
            for owner, seen in published.items()
            if (game := truth.game(owner))
        ]
        picked = np.concatenate([[], *picks])
        figures = {
            "exposed": len(exposed),
            "singled_out": _singled_out(truth, exposed, columns),
            "points": len(picked),
            "points_at_members": int(picked.sum()),
        }
        described.append(asdict(record) | figures)
    return described


def nearest_is_member(game: Game, points: Floats, columns: Sequence[int], rng: np.random.Generator) -> Floats:
    """For each point, among as many members as controls. Points that owe nothing to the members hit half."""
    sides = [np.flatnonzero(game.ordinary & (game.member == side)) for side in (True, False)]
    if not (size := min(map(len, sides))):
        return np.zeros(0)
    # Shuffled, so that a tie favours neither side.
    rows = rng.permutation(np.concatenate([side[:size] for side in sides]))
    nearest = squared_distances(points[:, columns], game.candidates.X[rows][:, columns]).argmin(axis=1)
    return game.member[rows[nearest]].astype(float)


def _specifications(observation: Observation, truth: Truth, lanes: Sequence[str]) -> dict[str, Disclosure]:
    """The fullest of each party's that reached another."""
    by_owner: dict[str, dict[Disclosure, None]] = {}
    for party, view in (each for lane in lanes for each in observation.views[lane].items()):
        for seen in view:
            fits = {each.points.shape[1] for each in seen.specifications} == {len(truth.schema.columns)}
            if fits and seen.owner != party:
                by_owner.setdefault(seen.owner, {})[seen] = None
    return {owner: fullest(list(seen)) for owner, seen in sorted(by_owner.items())}


def _singled_out(truth: Truth, exposed: set[tuple[str, int]], columns: Sequence[int]) -> int:
    """The exposed rows whose encoding is that of no other row of any party. An empty text's is all zeros."""
    if not exposed:
        return 0
    marks: dict[int, bytes] = {}
    for rows in truth.rows.values():
        fresh = np.flatnonzero([row not in marks for row in rows.ids.tolist()])
        marks.update(zip(rows.ids[fresh].tolist(), map(digest_of, rows.X[fresh][:, columns]), strict=True))
    holders = Counter(marks.values())
    found = (truth.rows[owner].X[position, columns] for owner, position in exposed)
    return sum(bool(vector.any()) and holders[digest_of(vector)] <= 1 for vector in found)
