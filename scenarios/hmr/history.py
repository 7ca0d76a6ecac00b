"""One lane of HMR, from the trace: which models each peer held, after how many examples and bytes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias, cast

import numpy as np

from wareyard.base import Floats, Ints
from wareyard.errors import RunError
from wareyard.methods.hmr.margin import LocalScores, predict
from wareyard.parties.peer.peer import PeerOutcome
from wareyard.parties.peer.view import local_scores
from wareyard.progress import Progress
from wareyard.protocol.messages.hmr import PeerModel
from wareyard.protocol.messages.triple import Triple
from wareyard.protocol.trace.reader import Entry, Trace
from wareyard.scenarios.data.rows import Rows
from wareyard.scenarios.hmr.rows_sent import Batch, Course

_CURVE_POINTS = 101

Held: TypeAlias = tuple[int, ...]  # for each peer, the number of a message that carried its model, or -1


class Snapshot(NamedTuple):
    """The state after a calibration, before the next example leaves its owner."""

    examples: int
    bytes: int
    views: Counter[Held]  # how many peers hold each set of models: one set, unless messages were lost


class HmrHistory:
    def __init__(self, trace: Trace, entries: Iterable[Entry], peers: Sequence[str]) -> None:
        self._trace = trace
        self._carriers: dict[int, Entry] = {}
        self.batches: list[list[Entry]] = []  # the triples between each snapshot and the next
        self.seconds = 0.0  # virtual, until the last message settled
        self.snapshots = list(self._follow(entries, {name: seat for seat, name in enumerate(peers)}))

    def model(self, number: int) -> PeerModel | None:
        return cast(PeerModel, self._trace.open(self._carriers[number])) if number >= 0 else None

    def _follow(self, entries: Iterable[Entry], seats: dict[str, int]) -> Iterator[Snapshot]:
        held = np.full((len(seats), len(seats)), -1)
        copies: Counter[int] = Counter()  # of models, by sender
        withheld: dict[int, bool] = {}  # whether a sender's latest broadcast was empty
        examples: set[int] = set()
        spent, changed = 0, False
        for entry in entries:
            sender = seats[entry.sender]
            if entry.kind == Triple.kind and entry.fate.transmissions:
                if changed:
                    yield Snapshot(len(examples), spent, Counter(map(tuple, held.tolist())))
                    self.batches.append([])
                changed = False
                self.batches[-1].append(entry)
                examples.add(cast(Triple, self._trace.open(entry)).example)
            elif entry.kind == PeerModel.kind:
                # A broadcast is one message to each other peer, so only the first of them is opened.
                if copies[sender] % (len(seats) - 1) == 0:
                    withheld[sender] = cast(PeerModel, self._trace.open(entry)).model is None
                    if not withheld[sender]:
                        self._carriers[entry.number], held[sender, sender] = entry, entry.number
                copies[sender] += 1
                if entry.accepted and not withheld[sender]:
                    held[seats[entry.recipient], sender] = held[sender, sender]
                changed = True
            spent += entry.bytes
            self.seconds = max(self.seconds, entry.fate.last)
        yield Snapshot(len(examples), spent, Counter(map(tuple, held.tolist())))


class Predictor:
    """The max-model predictor on fixed rows. It keeps the last snapshot's scores for the next."""

    def __init__(self, history: HmrHistory, X: Floats, classes: int) -> None:
        self._history, self._X, self._classes = history, X, classes
        self._scores: dict[int, LocalScores] = {}

    def predictions(self, snapshot: Snapshot) -> Iterator[tuple[Ints | None, int]]:
        """For each set of models: its predictions, or None if it is empty, and how many peers hold it."""
        kept = self._scores
        self._scores = {
            number: kept.get(number) or local_scores(self._history.model(number), self._X)
            for number in sorted({number for held in snapshot.views for number in held})
        }
        for held, peers in snapshot.views.most_common():
            scores = [self._scores[number] for number in held]
            yield predict(scores, len(self._X), self._classes) if max(held) >= 0 else None, peers

    def accuracy(self, snapshot: Snapshot, y: Ints) -> float:
        """The mean over peers, each with the models that it holds. A peer with none gets no row right."""
        right = sum(
            peers * int((found == y).sum())
            for found, peers in self.predictions(snapshot)
            if found is not None
        )
        return right / (len(y) * snapshot.views.total())


class BroadcastLane:
    """A lane in which every model goes to every peer, for the scorer."""

    def __init__(self, trace: Trace, lane: str, told: Sequence[PeerOutcome], classes: int) -> None:
        entries = (entry for entry in trace.messages() if entry.lane == lane)
        self._history = HmrHistory(trace, entries, trace.roster.names("peer"))
        self._lane, self._told, self._classes = lane, told, classes
        self.seconds = self._history.seconds

    @property
    def ending(self) -> str:
        for outcome in self._told:
            if outcome.decided and outcome.ending:
                return outcome.ending
        raise RunError(
            "The peers stopped without finishing: `wareyard trace` shows which message was refused."
        )

    def predictions(self, X: Floats) -> Ints | None:
        return next(Predictor(self._history, X, self._classes).predictions(self._history.snapshots[-1]))[0]

    def course(self, test: Rows, progress: Progress) -> Course:
        snapshots, predictor = self._history.snapshots, Predictor(self._history, test.X, self._classes)
        progress.stage(f"Scoring the rounds of {self._lane}", len(snapshots))
        scored = []
        for snapshot in snapshots:
            scored.append(predictor.accuracy(snapshot, cast(Ints, test.y)))
            progress.advance()
        shown = np.unique(np.linspace(0, len(snapshots) - 1, _CURVE_POINTS).round().astype(int))
        curve = [
            {"accuracy": scored[at], "examples": snapshots[at].examples, "bytes": snapshots[at].bytes}
            for at in shown
        ]
        return Course(curve, list(map(Batch, self._history.batches, scored, scored[1:])))
