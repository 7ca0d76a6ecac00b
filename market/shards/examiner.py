"""Has submissions examined ahead of their turn: by the shards that will own them, or else by tasks."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from wareyard.market.registry.admission import Verdict, examine
from wareyard.market.shards.pages import shard_of
from wareyard.protocol.crew import Crew
from wareyard.protocol.errors import Violation
from wareyard.protocol.messages.elsi import Submit
from wareyard.protocol.messages.terms import Terms

# Tasks start processes, which pays only in a market that has already been sent so many bytes of models.
_WORTH_TASKS = 32 * 2**20
_BYTES_A_TASK = 2**19


def examine_all(terms: Terms, screen: bool, submissions: list[Submit]) -> list[list[Verdict] | None]:
    """The verdicts leave out the models' bytes. None is for a submission with a part that is not valid."""

    def verdicts(submission: Submit) -> list[Verdict] | None:
        try:
            return [
                Verdict(replace(model, onnx=b""), why) for model, why in examine(terms, submission, screen)
            ]
        except Violation:
            return None

    return list(map(verdicts, submissions))


@dataclass(eq=False)
class _Batch:
    ticket: object
    verdicts: list[list[Verdict] | None] | None = None


class Examiner:
    def __init__(self, crew: Crew, terms: Terms, screen: bool) -> None:
        self._crew, self._terms, self._screen = crew, terms, screen
        self._sent: dict[Submit, tuple[_Batch, int]] = {}
        self._bytes = 0

    def send(self, submissions: Iterable[Submit]) -> None:
        crew, groups = self._crew, defaultdict(list)
        new = [each for each in dict.fromkeys(submissions) if each not in self._sent]
        for each in new:
            self._bytes += sum(len(part.data) for part in each.models)
            if crew.size:
                groups[shard_of(each.specification.digest, crew.size)].append(each)
            elif self._bytes > _WORTH_TASKS:
                groups[self._bytes // _BYTES_A_TASK].append(each)
        for group, own in groups.items():
            arguments = self._terms, self._screen, own
            batch = _Batch(
                crew.call(group, "examine", *arguments) if crew.size else crew.task(examine_all, *arguments)
            )
            self._sent |= {each: (batch, place) for place, each in enumerate(own)}

    def take(self, submission: Submit) -> list[Verdict] | None:
        """None if it was not sent, or is not valid. It is then for the market itself to look at."""
        if submission not in self._sent:
            return None
        batch, place = self._sent.pop(submission)
        batch.verdicts = batch.verdicts or self._crew.result(batch.ticket)
        assert batch.verdicts
        if (verdicts := batch.verdicts[place]) is None:
            return None
        pairs = zip(verdicts, submission.models, strict=True)
        return [Verdict(replace(model, onnx=part.onnx), why) for (model, why), part in pairs]
