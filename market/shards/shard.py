"""One shard: it admits, stores and evaluates its own learnwares, and serves its own queries."""

from collections.abc import Sequence

import numpy as np

from wareyard.base import Floats, stream
from wareyard.errors import WareyardError
from wareyard.market.flops import FlopCounter
from wareyard.market.registry.changes import Distilled
from wareyard.market.search.base import MethodMaker, QueryId, Search, Unsuitable
from wareyard.market.search.sketch.trail import GeneralistDue, SketchReplica
from wareyard.market.shards.examiner import examine_all
from wareyard.market.shards.steps import News, Outcome, Over, Renewal, Step, unpack_losses
from wareyard.market.state import MarketState, Update
from wareyard.market.storage.models import StoredModel, scores_at
from wareyard.methods.rkme.specification import Specification
from wareyard.protocol.crew import Objects, Shared
from wareyard.protocol.messages.base import Message


class Shard:
    examine = staticmethod(examine_all)

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._replicas: dict[int, _Replica] = {}

    def store(self, page: bytes) -> Shared:
        return self._objects.share(np.frombuffer(page, np.uint8))

    def evaluate(self, models: Sequence[StoredModel], where: Specification) -> list[Floats | None]:
        return [scores_at(model, where) for model in models]

    def replicate(self, number: int, make: MethodMaker, state: Shared) -> None:
        self._replicas[number] = _Replica(make, state.get().replica())

    def release(self, number: int) -> None:
        del self._replicas[number]

    def serve(self, number: int, news: Sequence[News], steps: Sequence[Step]) -> list[Outcome]:
        return list(map(self._told(number, news).take, steps))

    def renew_generalist(self, number: int, news: Sequence[News]) -> Renewal:
        return self._told(number, news).renew_generalist()

    def _told(self, number: int, news: Sequence[News]) -> "_Replica":
        replica = self._replicas[number]
        for each in news:
            replica.hear(each)
        return replica


class _Replica:
    """A copy of one lane's catalogue and index, without the models' bytes.

    A step may be run and never count, so each works on a copy of the search, and the one before it is kept.
    """

    def __init__(self, make: MethodMaker, state: MarketState) -> None:
        self._state, self._flops = state, FlopCounter()
        self._method = make(state, self._flops)
        self._searches: dict[QueryId, dict[int, Search]] = {}  # by the steps taken

    def hear(self, news: News) -> None:
        match news:
            case Update():
                self._method.update(self._state.follow(news))
            case bytes():
                for measured in unpack_losses(news):
                    self._state.refinements.restore(measured)
            case Distilled():
                self._state.generalist = news
            case Over():
                self._searches.pop(news.query, None)

    def take(self, step: Step) -> Outcome:
        query, taken = step.query, step.taken
        if taken:
            before = self._searches[query][taken]
        else:
            before = self._method.search(stream(self._state.seed, "search", *query))
        outcome = self._run(search := before.copy(), step)
        if step.message is not None:
            self._searches[query] = {taken: before, taken + 1: search}
            if outcome.reply is None and not outcome.error:
                outcome = outcome._replace(conclusion=self._run(search.copy(), Step(query, taken + 1, None)))
        self._state.take_changes()  # Only the market's own are stored.
        return outcome

    def renew_generalist(self) -> Renewal:
        assert isinstance(self._method, SketchReplica)
        self._flops.take()
        trail, made = self._method.begin({}), self._method.renew_generalist()
        return Renewal(made, self._flops.take(), trail)

    def _run(self, search: Search, step: Step) -> Outcome:
        trail = self._method.begin(step.champions) if isinstance(self._method, SketchReplica) else None
        reply: Message | None = None
        error: Exception | None = None
        self._flops.take()
        try:
            if step.message is None:
                reply = search.conclude(step.cut_short)
            else:
                reply = search.respond(step.message, step.room)
        except (Unsuitable, GeneralistDue, WareyardError) as raised:
            error = raised
        except Exception as raised:  # A message that is run ahead may be one that the market will refuse.
            error = RuntimeError(f"{type(raised).__name__} on a shard: {raised}")
        return Outcome(reply, self._flops.take(), dict(search.mixture()), trail, error)
