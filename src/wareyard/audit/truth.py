"""Who held which rows, and which rows are fair controls for them. Only the audit's scorers read this."""

from functools import cached_property

import numpy as np

from wareyard.audit.attacks.candidates import MOST_ROWS, Game
from wareyard.audit.overlap import Allotment
from wareyard.base import Floats, Ints, stream
from wareyard.methods.privacy.copies import RowFinder
from wareyard.scenarios.config.schema import Scenario
from wareyard.scenarios.data.dataset import Dataset, PartRows, Rows
from wareyard.scenarios.data.rows import joined, locate
from wareyard.scenarios.hmr.study import peer_name
from wareyard.scenarios.market.study import developer_name, taking_part, user_name
from wareyard.scenarios.planting import Nursery, real


class Truth:
    def __init__(self, dataset: Dataset, scenario: Scenario) -> None:
        self.schema = dataset.schema
        self.classes = len(dataset.schema.classes) if dataset.schema.task == "classification" else None
        self._dataset, self._seed = dataset, scenario.seed
        # Held-out rows that are later than the training rows differ from them without any leak.
        self._split_at_random = scenario.data.time is None
        name = developer_name if scenario.kind == "market" else peer_name
        self._parts = {name(part.name): part for part in taking_part(scenario, dataset).values()}
        self.rows = {party: part.train for party, part in self._parts.items()}
        self.sizes = [len(rows) for rows in self.rows.values()]  # of the developers or the peers
        self.rows |= {user_name(user): rows for user, rows in dataset.users}
        self._user_spare = {user_name(user): rows for user, rows in dataset.user_spare.items()}
        self._allotments: dict[str, Allotment] = {}
        for role in (self._parts, self._user_spare) if scenario.data.drawn else ():
            own = {party: real(self.rows[party]) for party in role}
            self._allotments |= dict.fromkeys(role, Allotment(own, dataset.rows_read, scenario.seed))
        self._training = {part.name: part.train for part in dataset.parts}
        planted = scenario.privacy.planted
        self._nursery = Nursery(dataset, planted, scenario.seed) if planted else None
        self._games: dict[str, Game | None] = {}
        self._finders: dict[str, RowFinder] = {}

    def game(self, party: str) -> Game | None:
        """None if the party has no rows, or there are no controls for it."""
        if party not in self._games:
            controls = self.controls(party) if party in self.rows else None
            rng = stream(self._seed, "audit", "game", party)
            planted = (
                self._nursery.pairs(self._parts[party].name) if self._nursery and party in self._parts else ()
            )
            members = real(self.rows[party]) if controls else None
            if members and controls and party in self._allotments:
                members, controls = (self._allotments[party].of(party, rows) for rows in (members, controls))
            self._games[party] = Game.deal(members, controls, rng, planted) if members and controls else None
        return self._games[party]

    def finder(self, party: str) -> RowFinder:
        if party not in self._finders:
            self._finders[party] = RowFinder(self.rows[party].X)
        return self._finders[party]

    def embedded(self, party: str | None, tensors: list[Floats], mixed: bool) -> dict[str, Ints]:
        """The rows inside a party's tensors, by owner. Others' rows are sought only in `mixed` ones."""
        found = {party: self.finder(party).inside(tensors)} if party else {}
        if mixed:
            found |= self._foreign(party, self._everyone[0].inside(tensors))
        return {owner: rows for owner, rows in found.items() if len(rows)}

    def among(self, party: str | None, values: Floats) -> dict[str, Ints]:
        """The rows among a party's loose numbers, by owner. An exact copy may begin at any of them."""
        found = self.embedded(party, [values], mixed=False)
        if party and len(own := self.finder(party).within(values.ravel())):
            found[party] = np.union1d(found.get(party, own), own)
        return found | self._foreign(party, self._everyone[0].within(values.ravel()))

    def _foreign(self, party: str | None, anywhere: Ints) -> dict[str, Ints]:
        """Those of everyone's rows that the party does not hold too, by owner."""
        _, X, owners, positions = self._everyone
        foreign = anywhere[self.finder(party).match(X[anywhere]).ratio > 0] if party else anywhere
        return {
            each: positions[foreign[owners[foreign] == each]]
            for each in dict.fromkeys(owners[foreign].tolist())
        }

    def locate(self, party: str, x: Floats, y: int) -> tuple[str, int] | None:
        return locate(self.rows, party, x, y)

    def origins(self, user: str) -> dict[str, float]:
        """The developers whose populations a user's rows come from, and the share from each."""
        developers = ((developer_name(part), share) for part, share in self._sources(user).items())
        return {name: share for name, share in developers if name in self._parts}

    def _sources(self, user: str) -> dict[str, float]:
        """The same by part, whether or not it has a developer."""
        ids, holders = self._held_out
        places = np.searchsorted(ids, self.rows[user].ids).clip(max=len(ids) - 1)
        names, counts = np.unique(holders[places[ids[places] == self.rows[user].ids]], return_counts=True)
        return dict(zip(names.tolist(), (counts / len(places)).tolist(), strict=True))

    def controls(self, party: str) -> Rows | None:
        """Rows that were as likely to be the party's as its members were."""
        if party in self._parts:
            part = self._parts[party]
            if not len(part.test):
                like = self._like(part) if self._allotments else self._dealt[party]
                return joined([self._dataset.spare[part.name], like])
            return joined([self._dataset.spare[part.name], *([part.test] if self._split_at_random else [])])
        if party in self._user_spare:
            return self._user_spare[party] or None
        sources = self._sources(party)
        if not sources or not self._split_at_random:
            return None
        pools = {self._for_users(name, len(self.rows[party])): share for name, share in sources.items()}
        total = min(max(len(self.rows[party]), 100), *(len(pool) / share for pool, share in pools.items()))
        return joined([pool.take(slice(round(total * share))) for pool, share in pools.items()])

    def _for_users(self, part: str, wanted: int) -> Rows:
        """Rows that nobody holds are best, since the anchors that a user weighs owe nothing to them."""
        spare = self._dataset.spare[part]
        return spare if len(spare) >= wanted or part not in self._training else real(self._training[part])

    def _like(self, part: PartRows) -> Rows:
        """Rows of the data's own test set, with the part's mix of classes."""
        test = self._dataset.test
        labels, counts = np.unique(real(part.train).y, return_counts=True)
        rng = stream(self._seed, "audit", "controls", part.name)
        pools = [rng.permutation(np.flatnonzero(test.y == label)) for label in labels]
        scale = min(MOST_ROWS / counts.sum(), *(len(pool) / n for pool, n in zip(pools, counts, strict=True)))
        return test.take(np.concatenate([p[: round(scale * n)] for p, n in zip(pools, counts, strict=True)]))

    @cached_property
    def _dealt(self) -> dict[str, Rows]:
        """The same, with no row for two parties. Tests add up over parties, and would count it twice."""
        test = self._dataset.test
        held = {party: real(part.train).y.astype(np.int64) for party, part in self._parts.items()}
        totals = np.bincount(np.concatenate(list(held.values())))
        ratios = np.bincount(test.y, minlength=len(totals))[: len(totals)] / np.maximum(totals, 1)
        pools: dict[int, Ints] = {}
        dealt, taken = {}, np.zeros(len(totals))
        for party, y in held.items():
            labels, counts = np.unique(y, return_counts=True)
            rng = stream(self._seed, "audit", "controls", self._parts[party].name)
            for label in labels:
                pools.setdefault(label, rng.permutation(np.flatnonzero(test.y == label)))
            starts = taken[labels]
            taken[labels] += min(MOST_ROWS / len(y), *ratios[labels]) * counts
            shares = (
                pools[c][round(start) : round(taken[c])] for c, start in zip(labels, starts, strict=True)
            )
            dealt[party] = test.take(np.concatenate(list(shares)))
        return dealt

    @cached_property
    def _held_out(self) -> tuple[Ints, np.ndarray]:
        tests = {part.name: part.test.ids for part in self._dataset.parts} | self._dataset.unseen
        ids = np.concatenate(list(tests.values()))
        holders = np.repeat(np.array(list(tests), object), [len(each) for each in tests.values()])
        order = np.argsort(ids)
        return ids[order], holders[order]

    @cached_property
    def _everyone(self) -> tuple[RowFinder, Floats, np.ndarray, Ints]:
        sizes = [len(rows) for rows in self.rows.values()]
        X = np.concatenate([rows.X for rows in self.rows.values()])
        owners = np.repeat(np.array(list(self.rows), object), sizes)
        return RowFinder(X), X, owners, np.concatenate([np.arange(size) for size in sizes])
