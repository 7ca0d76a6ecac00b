"""A market's view of what is about to arrive in one lane, from which it sets its crew to work."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import takewhile

from wareyard.market.flops import FlopCounter
from wareyard.market.registry.admission import Verdict
from wareyard.market.search.base import MethodMaker, QueryId
from wareyard.market.shards.examiner import Examiner
from wareyard.market.shards.serving import REPLICAS, Served
from wareyard.market.state import MarketState
from wareyard.protocol.crew import Crew, Expected
from wareyard.protocol.messages.elsi import Query, Submit, Upload, Weights, Withdraw
from wareyard.protocol.messages.sketch import Choice
from wareyard.protocol.messages.terms import Terms

_STEPS = (Query, Upload, Weights, Choice)


class Foreman:
    """Implements `Lookahead`. `numbers` names the replicas of all lanes."""

    def __init__(self, crew: Crew, terms: Terms, screen: bool, numbers: Iterator[int]) -> None:
        self._crew, self._terms, self._screen, self._numbers = crew, terms, screen, numbers
        self._examiner = Examiner(crew, terms, screen)
        self._upcoming: deque[Expected] = deque()
        self._current: QueryId | None = None
        self._served: Served | None = None
        self._examined: dict[Submit, list[Verdict]] = {}  # at most the message whose turn it is
        self._checked: set[bytes] = set()

    def fork(self) -> "Foreman":
        return Foreman(self._crew, self._terms, self._screen, self._numbers)

    def expect(self, messages: Sequence[Expected]) -> None:
        self._upcoming += messages
        self._examiner.send(each.message for each in messages if isinstance(each.message, Submit))
        if self._served:
            self._served.run_ahead()

    def advance(self) -> None:
        if self._served and self._current:
            self._served.drop_unopened(self._current)
        sender, exchange, message, _ = self._upcoming.popleft()
        self._current, self._examined = (sender, exchange), {}
        self._checked.clear()
        if isinstance(message, Submit) and (verdicts := self._examiner.take(message)):
            self._examined[message] = verdicts
            self._checked.update(part.digest for part in message.models)

    def has_checked(self, model_part: bytes) -> bool:
        return model_part in self._checked

    def verdicts(self, submission: Submit) -> list[Verdict] | None:
        """If the crew has examined it."""
        return self._examined.get(submission)

    def spread(self, make: MethodMaker, state: MarketState, flops: FlopCounter) -> Served | None:
        """None unless shards can serve this method."""
        if not self._crew.size or make not in REPLICAS:
            return None
        self._served = Served(make, state, flops, self._crew, next(self._numbers), self._steps, self._checked)
        return self._served

    def release(self) -> None:
        """The method that was spread will not be asked again."""
        if self._served:
            self._served.release()
        self._served = None

    def _steps(self) -> Iterator[Expected]:
        steady = takewhile(lambda each: not isinstance(each.message, Submit | Withdraw), self._upcoming)
        return (each for each in steady if isinstance(each.message, _STEPS))
