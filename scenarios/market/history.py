"""What the market held over a whole run, under one set of ids."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from wareyard.folders import RunFolder
from wareyard.market.registrar import Inventory, Listing
from wareyard.market.registry.admission import REASONS
from wareyard.protocol.messages.elsi import Submit
from wareyard.protocol.messages.parts import ModelPart
from wareyard.protocol.roster import SETUP
from wareyard.protocol.trace.reader import Trace
from wareyard.scenarios.market.saved import loaded_models


class MarketHistory:
    """The ids are those of the run's own search.

    Each lane numbers its late arrivals in its own order, and a lossy link may keep one from some lanes.
    """

    def __init__(self, outcomes: Mapping[str, Mapping[str, Any]], trace: Trace, own: str) -> None:
        self._outcomes, self._trace = outcomes, trace
        markets = {lane: each[trace.roster.market] for lane, each in outcomes.items() if lane != SETUP}
        lanes: dict[str, Inventory] = {lane: inventory for lane, inventory in markets.items() if inventory}
        self.own = lanes[own]
        self.learnwares = dict(self.own.learnwares)
        self._opening = outcomes[SETUP][trace.roster.market].learnwares
        late = {self._name(each): number for number, each in self._late(self.own).items()}
        self._ids: dict[tuple[str, int], int] = {}
        spare = 1 + max(self.learnwares, default=-1)
        for lane, inventory in lanes.items():
            for number, each in self._late(inventory).items():
                if self._name(each) not in late:
                    late[self._name(each)], self.learnwares[spare] = spare, each._replace(until=each.since)
                    spare += 1
                self._ids[lane, number] = late[self._name(each)]

    @property
    def held(self) -> int:
        """At the end of the run's own search."""
        return sum(each.until is None for each in self.own.learnwares.values())

    def id(self, lane: str, learnware: int) -> int:
        return self._ids.get((lane, learnware), learnware)

    def files(self) -> Iterator[bytes]:
        """Every model's ONNX file, unchecked. One at a time, since they need not fit in memory."""
        yield from loaded_models(RunFolder(self._trace.folder.parent))
        for entry in self._trace.messages():
            if entry.accepted and entry.rule and entry.rule.message is Submit:
                _body, _specification, *models = self._trace.plaintexts(entry)
                yield from (ModelPart(each.data).onnx for each in models)

    def details(self) -> dict[str, Any]:
        """A tree node's id is its specification's. A learner is None for a model of a saved market."""
        owners = {each.specification: each.developer for each in reversed(self.own.learnwares.values())}
        return {
            "learnwares": [
                {
                    "id": number,
                    "developer": each.developer,
                    "learner": self._learner(each),
                    "specification": each.specification,
                    "bytes": each.size,
                    "since": each.since,
                    "until": each.until,
                }
                for number, each in self.learnwares.items()
            ],
            "tree": [
                {"id": node, "parent": parent, "developer": owners[node]}
                for node, parent in self.own.parents.items()
            ],
            "refused": [
                {"developer": developer, "reason": REASONS[reason], "learnwares": count}
                for (developer, reason), count in Counter(self.own.refusals).items()
            ],
        }

    def _late(self, inventory: Inventory) -> dict[int, Listing]:
        return {number: each for number, each in inventory.learnwares.items() if number not in self._opening}

    def _learner(self, listing: Listing) -> str | None:
        known = (lane.get(listing.developer) or {} for lane in self._outcomes.values())
        return next((each[listing.digest] for each in known if listing.digest in each), None)

    @staticmethod
    def _name(listing: Listing) -> tuple[str, bytes]:
        return listing.developer, listing.digest
