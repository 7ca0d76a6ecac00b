"""The market's side of queries that shards serve. It keeps their order, and shards work ahead of it.

The shard that serves a default query runs its models, wherever they are stored: a small model runs in less
time than a call to another process takes.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from wareyard.market.flops import FlopCounter
from wareyard.market.search.base import MethodMaker, QueryId, Search
from wareyard.market.search.contenders import ADistance, RkmeTask
from wareyard.market.search.sketch.appraisal import Appraisal
from wareyard.market.search.sketch.search import SketchMethod
from wareyard.market.search.sketch.trail import GeneralistDue, SketchReplica, follow
from wareyard.market.shards.steps import News, Outcome, Over, Step, pack_losses
from wareyard.market.state import MarketState, Update
from wareyard.protocol.budget import Room
from wareyard.protocol.crew import Crew, Expected
from wareyard.protocol.messages.base import Message
from wareyard.protocol.messages.elsi import Delivery, Interruption, Query, Upload

# The methods that shards serve, and what they run for each. ELSI's queries all refine one hash table, so they
# stay with the market, and so does any method that it knows nothing of. Shards still run their models.
REPLICAS: Mapping[MethodMaker, MethodMaker] = {
    SketchMethod: SketchReplica,
    RkmeTask: RkmeTask,
    ADistance: ADistance,
}

# The market answers the first of a batch while shards work on the rest.
_STEPS_A_CALL = 16
# Queries that open together tend to keep in step, so a shard takes several in a row, and needs fewer calls.
_QUERIES_IN_A_ROW = 4


@dataclass(eq=False)
class _Call:
    ticket: object
    outcomes: list[Outcome] | None = None


class Served:
    """It stands for the method that `make` gives. `upcoming` has the messages whose turn is yet to come.

    `checked` gathers the digests of the model parts that shards have made.
    """

    def __init__(
        self,
        make: MethodMaker,
        state: MarketState,
        flops: FlopCounter,
        crew: Crew,
        number: int,
        upcoming: Callable[[], Iterable[Expected]],
        checked: set[bytes],
    ) -> None:
        self.state, self.flops = state, flops
        self._crew, self._number, self._upcoming, self._checked = crew, number, upcoming, checked
        self._appraisal = Appraisal(state, flops)
        copy = crew.share(state.replica())
        copying = [crew.call(shard, "replicate", number, REPLICAS[make], copy) for shard in range(crew.size)]
        self._news: list[list[News]] = [[] for _ in range(crew.size)]
        self._shard_of: dict[QueryId, int] = {}
        self._opened = 0
        self._taken: dict[QueryId, int] = {}
        self._ahead: dict[QueryId, tuple[Step, _Call, int]] = {}
        self._conclusions: dict[QueryId, Outcome] = {}
        for ticket in copying:
            crew.result(ticket)
        if make is SketchMethod:
            self._renew_generalist()

    def release(self) -> None:
        for shard in range(self._crew.size):
            self._crew.call(shard, "release", self._number)

    def update(self, update: Update) -> None:
        self._changed(update)

    def open(self, query: QueryId, rng: np.random.Generator) -> Search:
        self._taken[query] = 0
        return _Proxy(self, query, rng)

    def run_ahead(self, first: Step | None = None) -> None:
        """Have the next step of each query begun, as far as the market is not expected to change."""
        steps = {first.query: first} if first else {}
        for sender, exchange, message, room in self._upcoming():
            query = sender, exchange
            taken = 0 if isinstance(message, Query | Upload) else self._taken.get(query)
            if taken is not None and query not in self._ahead and (taken or query not in self._taken):
                steps.setdefault(query, Step(query, taken, message, _timeless(room)))
        self._send(steps.values())

    def drop_unopened(self, query: QueryId) -> None:
        """Its message has had its turn. If that was refused, what a shard began for it is not needed."""
        if query in self._shard_of and not self._taken.get(query):
            self._close(query)

    def respond(self, query: QueryId, message: Message, room: Room) -> Outcome:
        step = Step(query, self._taken[query], message, _timeless(room))
        self._conclusions.pop(query, None)
        if query not in self._ahead or self._ahead[query][0] != step:
            self.run_ahead(step)
        outcome = self._commit(step, self._collect(query))
        self._taken[query] += 1
        if outcome.conclusion:
            self._conclusions[query] = outcome.conclusion
        return outcome

    def conclude(self, query: QueryId, cut_short: Interruption | None) -> Message:
        step, ready = Step(query, self._taken[query], None, cut_short=cut_short), self._conclusions.get(query)
        reply = self._commit(step, ready if ready and not cut_short else self._run(step)).reply
        self._close(query)
        assert reply
        if isinstance(reply, Delivery):
            parts = reply.model, reply.generalist, *(each.model for each in reply.companions)
            self._checked.update(part.digest for part in parts if part)
        return reply

    def _commit(self, step: Step, outcome: Outcome) -> Outcome:
        """The outcome that the step has in its true turn, which is now."""
        guessed = True
        while (trail := outcome.trail) is not None:
            news, correction = follow(self._appraisal, trail, guessed)
            self._tell(pack_losses(news))
            if correction is None:
                if not isinstance(outcome.error, GeneralistDue):
                    break
                self._renew_generalist()
            outcome, guessed = self._run(step._replace(champions=correction or trail.champions)), False
        self.flops.add(outcome.flops)
        if outcome.error:
            self._close(step.query)
            raise outcome.error
        return outcome

    def _renew_generalist(self) -> None:
        made, flops, trail = self._crew.result(self._ask(0, "renew_generalist"))
        self._tell(pack_losses(follow(self._appraisal, trail, guessed=False).news))
        self.flops.add(flops)
        if made:
            self.state.keep_generalist(made)
            self._changed(made)

    def _ask(self, shard: int, method: str, *arguments: object) -> object:
        news, self._news[shard] = self._news[shard], []
        return self._crew.call(shard, method, self._number, news, *arguments)

    def _run(self, step: Step) -> Outcome:
        self._send([step])
        return self._collect(step.query)

    def _send(self, steps: Iterable[Step]) -> None:
        by_shard = defaultdict(list)
        for step in steps:
            if step.query not in self._shard_of:
                self._shard_of[step.query] = self._opened // _QUERIES_IN_A_ROW % self._crew.size
                self._opened += 1
            by_shard[self._shard_of[step.query]].append(step)
        for first in range(0, max(map(len, by_shard.values()), default=0), _STEPS_A_CALL):
            for shard, own in by_shard.items():
                if batch := own[first : first + _STEPS_A_CALL]:
                    call = _Call(self._ask(shard, "serve", batch))
                    self._ahead |= {step.query: (step, call, place) for place, step in enumerate(batch)}

    def _collect(self, query: QueryId) -> Outcome:
        _, call, place = self._ahead.pop(query)
        call.outcomes = call.outcomes or self._crew.result(call.ticket)
        assert call.outcomes
        return call.outcomes[place]

    def _changed(self, news: News) -> None:
        self._tell(news)
        self._ahead.clear()
        self._conclusions.clear()

    def _tell(self, news: News) -> None:
        for waiting in self._news if news else ():
            waiting.append(news)

    def _close(self, query: QueryId) -> None:
        self._news[self._shard_of.pop(query)].append(Over(query))
        self._taken.pop(query, None)
        self._ahead.pop(query, None)
        self._conclusions.pop(query, None)


class _Proxy(Search):
    def __init__(self, served: Served, query: QueryId, rng: np.random.Generator) -> None:
        super().__init__(served.state, served.flops, rng)
        self._served, self._query = served, query
        self._mixture: Mapping[int, float] = {}

    def respond(self, message: Message, room: Room) -> Message | None:
        outcome = self._served.respond(self._query, message, room)
        self._mixture = outcome.mixture
        return outcome.reply

    def mixture(self) -> Mapping[int, float]:
        return self._mixture

    def conclude(self, cut_short: Interruption | None) -> Message:
        return self._served.conclude(self._query, cut_short)


def _timeless(room: Room) -> Room:
    """No method that shards serve plans by the clock, which only the step's true turn tells."""
    return room._replace(seconds=math.inf)
