"""A lane of the default method, for the scorer: the joint predictor as it grew, and as each peer holds it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, cast

import numpy as np
from msgspec.structs import replace

from wareyard.base import Floats, Ints
from wareyard.methods.hmr.margin import predict
from wareyard.parties.peer.council.joint import Joint
from wareyard.parties.peer.council.ring import step_of
from wareyard.parties.peer.council.schedule import Schedule, Stage
from wareyard.parties.peer.peer import CouncilOutcome, PeerHome
from wareyard.parties.peer.settings import PeerTerms
from wareyard.parties.peer.summaries import describable
from wareyard.parties.peer.view import local_scores
from wareyard.progress import Progress
from wareyard.protocol.messages.council import Round, State, StateCopy, Turn
from wareyard.protocol.messages.parts import ModelPart
from wareyard.protocol.messages.triple import Triple
from wareyard.protocol.party import Home
from wareyard.protocol.trace.reader import Entry, Trace
from wareyard.scenarios.data.rows import Rows
from wareyard.scenarios.hmr.rows_sent import Batch, Course

_COUNCIL = {Stage.START, Stage.TRAIN, Stage.WEIGH, Stage.JUDGE, Stage.SEND, Stage.MEND}


def undescribed_share(homes: Sequence[Home], terms: PeerTerms) -> float:
    """The part of all rows that no specification describes, and no relayed model is trained on."""
    peers = [home for home in homes if isinstance(home, PeerHome)]
    small = (
        rows
        for home, learner in zip(peers, terms.learners, strict=True)
        if learner not in terms.relayed and not home.defences.private_specifications
        for rows in (home.X[home.y == label] for label in home.local.classes)
        if not describable(rows, terms.specification)
    )
    return sum(map(len, small)) / sum(len(home.y) for home in peers)


class _Stop(NamedTuple):
    step: int
    joint: Joint
    examples: int
    bytes: int


class CouncilLane:
    def __init__(self, trace: Trace, lane: str, told: Sequence[CouncilOutcome], schedule: Schedule) -> None:
        self._trace, self._told, self._schedule = trace, told, schedule
        self._entries = [entry for entry in trace.messages() if entry.lane == lane]
        self._latest = max(told, key=lambda each: each.progress)
        self.seconds = max((entry.fate.last for entry in self._entries), default=0.0)

    @property
    def ending(self) -> str:
        """The state's verdict stands only if nothing else kept the peers from doing more."""
        obstacles, latest = {each.obstacle for each in self._told}, self._latest
        agreed = latest.joint and all(
            each.joint and each.joint.key == latest.joint.key for each in self._told
        )
        if "budget" in obstacles:
            return "budget"
        if "link" in obstacles and not (agreed and latest.verdict == "examples-spent"):
            return "link"
        return (latest.verdict or "no-violation") if latest.joint else "no-model"

    def predictions(self, X: Floats) -> Ints | None:
        return self._latest.joint and _Scorer(X).predictions(self._latest.joint)

    def course(self, test: Rows, progress: Progress) -> Course:
        scorer, spent = _Scorer(test.X), sum(entry.bytes for entry in self._entries)
        # An earlier stop is scored as if it reached every peer, which is unfair once a message is lost.
        whole, triples = not any(entry.fate.abandoned for entry in self._entries), self._triples()
        stops = [stop for stop in self._stops() if triples or stop.bytes < spent] if whole or triples else []
        progress.stage("Scoring the joint predictor", len(stops) + 1)
        scored = {}
        for stop in stops:
            scored[stop.step] = float(np.mean(scorer.predictions(stop.joint) == test.y))
            progress.advance()
        curve = [_point(scored[s.step], s.examples, s.bytes) for s in stops if whole and s.bytes < spent]
        end = _point(self._accuracy_at_the_end(scorer, test), sum(map(len, triples.values())), spent)
        return Course([*curve, end], self._batches(triples, scored))

    def _accuracy_at_the_end(self, scorer: "_Scorer", test: Rows) -> float:
        """The mean over peers. One that no joint predictor reached has its own model."""
        joints = {each.joint.key: each.joint for each in self._told if each.joint}
        holders = Counter(each.joint.key for each in self._told if each.joint)
        right = sum(
            peers * (scorer.predictions(joints[key]) == test.y).sum() for key, peers in holders.items()
        )
        for alone in (each.uncalibrated for each in self._told if not each.joint):
            found = predict([local_scores(alone, test.X)], len(test), self._schedule.terms.classes)
            right += (found == test.y).sum()
        return float(right / (len(test) * len(self._told)))

    def _triples(self) -> dict[int, list[Entry]]:
        """By the step of the judgement that called for them, which comes just before their own."""
        found: dict[int, list[Entry]] = {}
        step = 0
        for entry in self._entries:
            if entry.kind in (Turn.kind, Round.kind):
                step = step_of(entry.exchange)
            elif entry.kind == Triple.kind and entry.fate.transmissions:
                found.setdefault(step - (self._schedule.steps[step].stage is Stage.SEND), []).append(entry)
        return found

    def _batches(self, triples: Mapping[int, Sequence[Entry]], scored: Mapping[int, float]) -> list[Batch]:
        """Each lies between two judgements. If either was cut off, the accuracy there is not known."""
        judgements = (number for number, step in enumerate(self._schedule.steps) if step.stage is Stage.JUDGE)
        following = dict(pairwise(judgements))
        batches = [Batch(sent, scored.get(at), scored.get(following[at])) for at, sent in triples.items()]
        if batches and self._undid_a_batch():
            batches[-1] = batches[-1]._replace(undone=True)
        return batches

    def _undid_a_batch(self) -> bool:
        finishing = (
            cast(Turn, self._trace.open(entry)).state
            for entry in reversed(self._entries)
            if entry.kind == Turn.kind
            and entry.accepted
            and self._schedule.steps[step_of(entry.exchange)].stage is Stage.FINISH
        )
        return next((state.undo for state in finishing if state), False)

    def _stops(self) -> Iterator[_Stop]:
        """Before each lap of a relay and each batch of triples: the predictor, the examples and the bytes.

        The bytes count a copy for each peer that is not a delegate, which stopping there would need.
        """
        models: dict[int, ModelPart] = {}
        stops: dict[int, tuple[State, int]] = {}
        spent = 0
        for entry in self._entries:
            spent += entry.bytes
            if entry.kind not in (Turn.kind, Round.kind, StateCopy.kind) or not entry.accepted:
                continue
            step = step_of(entry.exchange)
            stage = self._schedule.steps[step].stage
            wanted = stage in _COUNCIL or (stage is Stage.RELAY and step not in stops)
            if wanted and (state := cast(Turn | StateCopy, self._trace.open(entry)).state):
                models |= {each.tag: each.model for each in state.experts if each.model}
                if stage in (Stage.RELAY, Stage.JUDGE) and entry.kind != StateCopy.kind:
                    stops[step] = state, spent
        for step, (state, spent) in stops.items():
            experts = tuple(replace(each, model=models.get(each.tag)) for each in state.experts)
            if all(each.model for each in experts) and (
                joint := Joint.of(replace(state, experts=experts), self._schedule)
            ):
                copies = (len(self._told) - len(state.delegates)) * sum(
                    len(part.data) for part in joint.models
                )
                yield _Stop(step, joint, state.examples, spent + copies)


class _Scorer:
    """It keeps the scores of the last predictor's models for the next."""

    def __init__(self, X: Floats) -> None:
        self._X = X
        self._scores: dict[ModelPart, Floats] = {}

    def predictions(self, joint: Joint) -> Ints:
        kept = self._scores
        self._scores = {
            part: kept[part] if part in kept else part.model.scores(self._X) for part in joint.models
        }
        return joint.logits([self._scores[part] for part in joint.models]).argmax(axis=1)


def _point(accuracy: float, examples: int, cost: int) -> dict[str, Any]:
    return {"accuracy": accuracy, "examples": examples, "bytes": cost}
