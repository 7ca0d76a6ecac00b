"""An HMR run: each part of the data is a peer, and the score is the accuracy of their joint predictor."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import cycle
from typing import Any, cast

import numpy as np

from wareyard.base import Floats, Ints, stream
from wareyard.errors import InputError, RunError
from wareyard.folders import RunFolder
from wareyard.methods.hmr.margin import predict
from wareyard.models.calibration.calibrators import Custom, PeerLearner, calibrator, check_learner, resolve
from wareyard.models.model import Model
from wareyard.parties.defences import Defences
from wareyard.parties.peer.local_model import LocalModel
from wareyard.parties.peer.peer import Peer, PeerOutcome
from wareyard.parties.peer.settings import METHODS, PeerTerms
from wareyard.parties.peer.view import local_scores
from wareyard.protocol.messages.hmr import MAX_CLASSES_A_PEER, MAX_PEERS, Ending
from wareyard.protocol.trace.reader import Trace
from wareyard.scenarios.config.schema import Scenario
from wareyard.scenarios.data.dataset import Dataset
from wareyard.scenarios.hmr.history import HmrHistory, Predictor
from wareyard.scenarios.study import Scores

_CURVE_POINTS = 101
_GRID_SIDE = 160


def peer_name(part: str) -> str:
    return f"peer:{part}"


def terms_of(scenario: Scenario, dataset: Dataset) -> PeerTerms:
    schema = dataset.schema
    if scenario.hmr.stand_ins == "strokes" and schema.image_shape is None:
        raise InputError('hmr.stand_ins = "strokes" needs images, and these rows are not.')
    return PeerTerms(
        scenario.hmr,
        scenario.specification,
        scenario.specification.gamma or schema.gamma,
        len(schema.classes),
        tuple(schema.groups[name] for name in schema.categorical),
        schema.image_shape,
    )


class HmrStudy:
    notes: Sequence[str] = ()

    def __init__(
        self, scenario: Scenario, dataset: Dataset, compare: bool, custom: Custom | None = None
    ) -> None:
        self._seed = scenario.seed
        self._dataset = dataset
        self._classes = len(dataset.schema.classes)
        self._learners = [custom or resolve(each) for each in scenario.hmr.learners]
        _check(dataset, self._learners)
        if scenario.hmr.additive_step is not None and any(each.kind != "linear" for each in self._learners):
            raise InputError('hmr.additive_step is for linear scorers: set hmr.learners = ["linear"].')
        terms, method = terms_of(scenario, dataset), scenario.hmr.method
        self.lanes: list[str] = [method, *(other for other in METHODS if compare and other != method)]
        self.parties = [
            Peer(
                peer_name(part.name),
                LocalModel(
                    part.train.X,
                    _labels(part.train.y),
                    part.train.ids,
                    learner,
                    terms,
                    Defences(scenario.privacy),
                ),
            )
            for part, learner in zip(dataset.parts, cycle(self._learners))
        ]

    def open_store(self, folder: RunFolder) -> AbstractContextManager[None]:
        return nullcontext()

    def score(self, outcomes: Mapping[str, Mapping[str, Any]], trace: Trace) -> Scores:
        names, test = [peer.name for peer in self.parties], self._dataset.test
        lanes = [lane for lane in self.lanes if lane in outcomes]
        told = {lane: [cast(PeerOutcome, outcomes[lane][name]) for name in names] for lane in lanes}
        histories = {
            lane: HmrHistory(trace, (entry for entry in trace.messages() if entry.lane == lane), names)
            for lane in lanes
        }
        curves = {lane: self._curve(history) for lane, history in histories.items()}
        methods = {
            lane: {**curves[lane][-1], "seconds": histories[lane].seconds, "ending": _ending(told[lane])}
            for lane in lanes
        }
        own = lanes[0]
        pooled = max(self._pooled(), key=self._accuracy_of)
        accuracy = {
            "alone": float(np.mean([self._uncalibrated([each], test.X) == test.y for each in told[own]])),
            "before": float(np.mean(self._uncalibrated(told[own], test.X) == test.y)),
            "after": methods[own]["accuracy"],
            "pooled": self._accuracy_of(pooled),
        }
        summary = {"accuracy": accuracy, "examples_sent": methods[own]["examples"], "calibration": methods}
        details = {
            "method": own,
            "curves": curves,
            "peers": self._peers(),
            "regions": self._regions(told[own], histories, pooled),
        }
        return Scores(summary, {"hmr": details})

    def _curve(self, history: HmrHistory) -> list[dict[str, Any]]:
        test, stages = self._dataset.test, history.stages
        predictor = Predictor(history, test.X, self._classes)
        shown = (
            stages[i] for i in np.unique(np.linspace(0, len(stages) - 1, _CURVE_POINTS).round().astype(int))
        )
        return [
            {
                "accuracy": predictor.accuracy(stage, _labels(test.y)),
                "examples": stage.examples,
                "bytes": stage.bytes,
            }
            for stage in shown
        ]

    def _uncalibrated(self, told: Sequence[PeerOutcome], X: Floats) -> Ints:
        return predict([local_scores(each.uncalibrated, X) for each in told], len(X), self._classes)

    def _pooled(self) -> list[Model]:
        """Each distinct learner, trained as a peer would train it, but on all the peers' rows."""
        parts = self._dataset.parts
        X = np.concatenate([part.train.X for part in parts])
        y = np.concatenate([_labels(part.train.y) for part in parts])
        models = []
        for place, learner in enumerate(self._learners):
            if learner not in self._learners[:place]:
                fresh = calibrator(learner, self._dataset.schema.image_shape)
                rng = stream(self._seed, "pooled", place)
                models.append(fresh.learn(lambda: (X, y), self._classes, fresh.epochs, rng)[0])
        return models

    def _accuracy_of(self, model: Model) -> float:
        test = self._dataset.test
        return float(np.mean(model.scores(test.X).argmax(axis=1) == test.y))

    def _peers(self) -> list[dict[str, Any]]:
        classes = self._dataset.schema.classes
        return [
            {
                "name": part.name,
                "learner": learner.kind,
                "rows": len(part.train),
                "classes": [classes[label] for label in np.unique(_labels(part.train.y))],
            }
            for part, learner in zip(self._dataset.parts, cycle(self._learners))
        ]

    def _regions(
        self, told: Sequence[PeerOutcome], histories: Mapping[str, HmrHistory], pooled: Model
    ) -> dict[str, Any] | None:
        """For two columns, each predictor's class over a grid. No row is drawn: a report may be passed on."""
        schema, rows = self._dataset.schema, self._dataset.test.X
        if len(schema.columns) != 2:
            return None
        low, high = np.quantile(rows, [0.001, 0.999], axis=0).round(2)
        high = np.maximum(high, low + 0.01)
        grid = np.stack(np.meshgrid(*np.linspace(low, high, _GRID_SIDE).T), axis=-1).reshape(-1, 2)
        maps: dict[str, Ints | None] = {"before": self._uncalibrated(told, grid)}
        for lane, history in histories.items():
            maps[lane] = next(Predictor(history, grid, self._classes).predictions(history.stages[-1]))[0]
        maps["pooled"] = pooled.scores(grid).argmax(axis=1)
        return {
            "columns": list(schema.columns),
            "classes": list(schema.classes),
            "extent": np.column_stack([low, high]).ravel().tolist(),
            "maps": {
                name: each.reshape(-1, _GRID_SIDE).tolist() for name, each in maps.items() if each is not None
            },
        }


def _labels(y: Ints | Floats) -> Ints:
    return cast(Ints, y)


def _check(dataset: Dataset, learners: Sequence[PeerLearner | Custom]) -> None:
    peers = len(dataset.parts)
    if peers > MAX_PEERS:
        raise InputError(
            f"The data makes {peers:,} peers, who all send to each other; the limit is {MAX_PEERS:,}."
        )
    if len(learners) > peers:
        raise InputError(f"hmr.learners lists {len(learners)} learners for {peers} peers: each peer has one.")
    for part in dataset.parts:
        if (held := len(np.unique(part.train.y))) > MAX_CLASSES_A_PEER:
            raise InputError(
                f"The peer {part.name!r} has {held:,} classes; the limit is {MAX_CLASSES_A_PEER:,}."
            )
    for learner in learners:
        check_learner(learner, dataset.schema.image_shape)


def _ending(told: Sequence[PeerOutcome]) -> Ending:
    for outcome in told:
        if outcome.decided and outcome.ending:
            return outcome.ending
    raise RunError("The peers stopped without finishing: `wareyard trace` shows which message was refused.")
