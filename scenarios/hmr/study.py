"""An HMR run: each part of the data is a peer, and the score is the accuracy of their joint predictor."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain, cycle, islice
from typing import Any, cast

import numpy as np

from wareyard.base import Floats, Ints, stream
from wareyard.errors import InputError
from wareyard.folders import RunFolder
from wareyard.methods.hmr.margin import predict
from wareyard.models.calibration.calibrators import Custom, PeerLearner, calibrator, check_learner, resolve
from wareyard.models.model import Model
from wareyard.parties.defences import Defences
from wareyard.parties.peer.council.joint import Joint
from wareyard.parties.peer.council.schedule import Schedule
from wareyard.parties.peer.local_model import LocalModel
from wareyard.parties.peer.peer import CouncilOutcome, PeerHome, PeerOutcome
from wareyard.parties.peer.settings import PeerTerms
from wareyard.parties.peer.view import local_scores
from wareyard.parties.recipes import SpecificationRecipe, seed_for
from wareyard.parties.user.user import average
from wareyard.protocol.definition import Lane
from wareyard.protocol.messages.hmr import MAX_CLASSES_A_PEER, MAX_PEERS, PeerModel
from wareyard.protocol.messages.parts import ModelPart
from wareyard.protocol.messages.triple import triples_in
from wareyard.protocol.roster import SETUP
from wareyard.protocol.trace.accounting import GROUPS, Traffic, tally
from wareyard.protocol.trace.reader import Entry, Trace
from wareyard.runtime.tasks import HERE, Tasks
from wareyard.scenarios.config.schema import Scenario
from wareyard.scenarios.data.dataset import Dataset
from wareyard.scenarios.hmr.council import CouncilLane, undescribed_share
from wareyard.scenarios.hmr.history import BroadcastLane
from wareyard.scenarios.hmr.protocols import COMPARED, METHODS, TrainingAlone
from wareyard.scenarios.hmr.rows_sent import Batch, rows_sent, with_rows
from wareyard.scenarios.plugins.calibrator import OwnTrainer
from wareyard.scenarios.plugins.code import Plugins
from wareyard.scenarios.plugins.protocol import OwnProtocol
from wareyard.scenarios.study import Outcomes, Scores, Study

_GRID_SIDE = 160
_MANY_UNDESCRIBED = 0.25


def peer_name(part: str) -> str:
    return f"peer:{part}"


def terms_of(scenario: Scenario, dataset: Dataset) -> PeerTerms:
    schema = dataset.schema
    if scenario.hmr.stand_ins == "strokes" and schema.image_shape is None:
        raise InputError('hmr.stand_ins = "strokes" needs images, and these rows are not pixels.')
    return PeerTerms(
        scenario.hmr,
        scenario.specification,
        scenario.specification.gamma or schema.gamma,
        len(schema.classes),
        tuple(schema.groups[name] for name in schema.categorical),
        schema.image_shape,
    )


class HmrStudy(Study):
    result_types = PeerOutcome, PeerModel, CouncilOutcome, Joint

    def __init__(self, scenario: Scenario, dataset: Dataset, plugins: Plugins, compare: bool) -> None:
        super().__init__(scenario, dataset, plugins)
        self._classes = len(dataset.schema.classes)
        custom = Custom(partial(OwnTrainer, plugins["calibrator"])) if "calibrator" in plugins else None
        self._learners = [custom or resolve(each) for each in scenario.hmr.learners]
        _check(dataset, self._learners)
        if scenario.hmr.additive_step is not None and any(each.kind != "linear" for each in self._learners):
            raise InputError('hmr.additive_step is for linear scorers: set hmr.learners = ["linear"].')
        self._terms = terms = terms_of(scenario, dataset).among(
            list(islice(cycle(self._learners), len(dataset.parts)))
        )
        method = scenario.hmr.method
        self._methods = [method, *(other for other in COMPARED if compare and other != method)]
        # A calibrator learns its own classes and a reserved one, which is the broadcast method's way.
        protocols = METHODS | ({"default": METHODS["broadcast"]} if custom else {})
        self.lanes += [
            Lane(SETUP, TrainingAlone()),
            *(Lane(name, protocols[name]()) for name in self._methods),
        ]
        for place, (part, learner) in enumerate(zip(dataset.parts, cycle(self._learners))):
            X, y, ids = part.train.X, _labels(part.train.y), part.train.ids
            defences, seed = (
                Defences(scenario.privacy),
                seed_for(scenario.seed, "specification", "peer", place),
            )
            if scenario.privacy.epsilon is not None:  # The peer is never given its real rows.
                X, y = defences.stand_ins(X, y, self._classes, dataset.schema.gamma, seed)
                ids = np.full(len(X), -1)
            local = LocalModel(X, y, ids, learner, terms, defences)
            description = SpecificationRecipe(X, scenario.specification, terms.gamma, seed)
            self.homes.append(PeerHome(peer_name(part.name), self.terms, description, local))
        if "protocol" in plugins:
            if (own := OwnProtocol(plugins["protocol"])).name == method:
                raise InputError(
                    f"hmr.method is {method!r}, and so is your protocol's name. Give it another."
                )
            self.add_protocol(own, 1)
        if method != "paper" and (share := undescribed_share(self.homes, terms)) > _MANY_UNDESCRIBED:
            self._note(
                f"{share:.0%} of the rows are in classes too small for a specification, so the other peers "
                "can learn of them only from triples. Lowering specification.min_rows_per_point changes "
                "that, and reveals more of each row."
            )

    def score(
        self, outcomes: Outcomes, trace: Trace, folder: RunFolder | None = None, tasks: Tasks = HERE
    ) -> Scores:
        names, test = trace.roster.names("peer"), self.dataset.test
        lanes = [lane for lane in self._methods if lane in outcomes]
        told = {lane: [outcomes[lane][name] for name in names] for lane in lanes}
        histories = {lane: self._history(trace, lane, told[lane]) for lane in lanes}
        courses = {lane: history.course(test, tasks.progress) for lane, history in histories.items()}
        curves = {lane: course.curve for lane, course in courses.items()}
        batches = {lane: course.batches for lane, course in courses.items()}
        methods = {
            lane: {**curves[lane][-1], "seconds": histories[lane].seconds, "ending": histories[lane].ending}
            for lane in lanes
        }
        own, first = self.lanes[1].name, told[lanes[0]]
        if own not in methods:
            sent = with_rows(entry for entry in trace.messages() if entry.lane == own)
            end = self._at_the_end([outcomes[own][name] for name in names], trace, own, sent)
            batches = {own: [Batch(sent)]} | batches
            methods, curves = (
                {own: end} | methods,
                {own: [{key: end[key] for key in curves[lanes[0]][0]}]} | curves,
            )
        tasks.progress.stage("Scoring: training on the pooled rows")
        pooled = max(self._pooled(), key=self._accuracy_of)
        accuracy = {
            "alone": float(np.mean([self._uncalibrated([each], test.X) == test.y for each in first])),
            "before": float(np.mean(self._uncalibrated(first, test.X) == test.y)),
            "after": methods[own]["accuracy"],
            "pooled": self._accuracy_of(pooled),
        }
        summary = {"accuracy": accuracy, "examples_sent": methods[own]["examples"], "calibration": methods}
        private = self.scenario.privacy.epsilon is not None  # Its peers hold nothing but stand-ins.
        held = {} if private else {peer_name(part.name): part.train for part in self.dataset.parts}
        details = {
            "method": own,
            "curves": curves,
            "peers": self._peers(),
            "regions": self._regions(first, histories, pooled),
            "test_rows": len(test),
            "sent": {lane: rows_sent(trace, each, held) for lane, each in batches.items()},
        }
        return Scores(summary | self.privacy(outcomes), {"hmr": details})

    def _history(self, trace: Trace, lane: str, told: Sequence[Any]) -> BroadcastLane | CouncilLane:
        if isinstance(told[0], CouncilOutcome):
            return CouncilLane(trace, lane, told, Schedule(self._terms))
        return BroadcastLane(trace, lane, told, self._classes)

    def _at_the_end(
        self, results: Sequence[Sequence[ModelPart]], trace: Trace, lane: str, sent: Sequence[Entry]
    ) -> dict[str, Any]:
        """For a protocol from a file: the mean over peers, of whom one without a model is never right."""
        test, traffic = self.dataset.test, tally(trace.messages(), GROUPS["lane"]).get(lane, Traffic())
        scores = {part: part.model.scores(test.X) for part in dict.fromkeys(chain(*results))}
        right = [
            np.mean(average([scores[p] for p in parts], True).argmax(axis=1) == test.y)
            for parts in results
            if parts
        ]
        rows = {(each.x.values.tobytes(), each.y) for entry in sent for each in triples_in(trace.open(entry))}
        costs = {"examples": len(rows), "bytes": traffic.bytes, "seconds": traffic.seconds}
        return {"accuracy": float(sum(right) / len(results)), **costs, "ending": "finished"}

    def _uncalibrated(self, told: Sequence[PeerOutcome | CouncilOutcome], X: Floats) -> Ints:
        return predict([local_scores(each.uncalibrated, X) for each in told], len(X), self._classes)

    def _pooled(self) -> list[Model]:
        """Each distinct learner, trained as a peer would train it, but on all the peers' rows."""
        parts = self.dataset.parts
        X = np.concatenate([part.train.X for part in parts])
        y = np.concatenate([_labels(part.train.y) for part in parts])
        models = []
        for place, learner in enumerate(self._learners):
            if learner not in self._learners[:place]:
                fresh = calibrator(learner, self.dataset.schema.image_shape)
                rng = stream(self.scenario.seed, "pooled", place)
                models.append(fresh.learn(lambda: (X, y), self._classes, fresh.epochs, rng)[0])
        return models

    def _accuracy_of(self, model: Model) -> float:
        test = self.dataset.test
        return float(np.mean(model.scores(test.X).argmax(axis=1) == test.y))

    def _peers(self) -> list[dict[str, Any]]:
        classes = self.dataset.schema.classes
        return [
            {
                "name": part.name,
                "learner": learner.kind,
                "rows": len(part.train),
                "classes": [classes[label] for label in np.unique(_labels(part.train.y))],
            }
            for part, learner in zip(self.dataset.parts, cycle(self._learners))
        ]

    def _regions(
        self,
        told: Sequence[PeerOutcome | CouncilOutcome],
        histories: Mapping[str, BroadcastLane | CouncilLane],
        pooled: Model,
    ) -> dict[str, Any] | None:
        """For two columns, each predictor's class over a grid. No row is drawn: a report may be passed on."""
        schema, rows = self.dataset.schema, self.dataset.test.X
        if len(schema.columns) != 2:
            return None
        low, high = np.quantile(rows, [0.001, 0.999], axis=0).round(2)
        high = np.maximum(high, low + 0.01)
        grid = np.stack(np.meshgrid(*np.linspace(low, high, _GRID_SIDE).T), axis=-1).reshape(-1, 2)
        maps: dict[str, Ints | None] = {"before": self._uncalibrated(told, grid)}
        for lane, history in histories.items():
            maps[lane] = history.predictions(grid)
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
        raise InputError(f"The data makes {peers:,} peers; the limit is {MAX_PEERS:,}.")
    if len(learners) > peers:
        raise InputError(f"hmr.learners lists {len(learners)} learners for {peers} peers: each peer has one.")
    for part in dataset.parts:
        if (held := len(np.unique(part.train.y))) > MAX_CLASSES_A_PEER:
            raise InputError(
                f"The peer {part.name!r} has {held:,} classes; the limit is {MAX_CLASSES_A_PEER:,}."
            )
    for learner in learners:
        check_learner(learner, dataset.schema.image_shape)
