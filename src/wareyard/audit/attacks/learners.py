"""The learners with which an attacker makes reference models, and which of them made a model that it saw."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from wareyard.base import Floats, Ints, stream
from wareyard.errors import InputError
from wareyard.methods.privacy.gaussian import mu_of
from wareyard.models.calibration import calibrators
from wareyard.models.calibration.base import Torch
from wareyard.models.model import Model
from wareyard.models.training.learners import (
    DeveloperLearner,
    Estimator,
    PrivateLinear,
    PrivateNetwork,
    imported,
    resolve,
)
from wareyard.models.training.train import Allowance, train
from wareyard.parties.developer.private import Instalment
from wareyard.scenarios.config.schema import Scenario
from wareyard.scenarios.data.dataset import FeatureSchema

Fit = Callable[[Floats, Floats | Ints, np.random.Generator], Model]

# These only move values about, as where a party lacks a class or a model is rounded.
_PLUMBING = {"Cast", "Gather", "Identity", "Pad"}
_PROBE_ROWS = 90


def form_of(model: Model) -> frozenset[str]:
    """The operators in its graph, which anyone who holds it can read."""
    from wareyard.models.validation.check import parse

    return frozenset(node.op_type for node in parse(model.onnx).graph.node) - _PLUMBING


@dataclass(frozen=True, eq=False)
class Imitation:
    """A learner, or a `stand_in` that nobody is known to use. `sample` serves if `fit` needs many rows."""

    name: str
    fit: Fit
    stand_in: bool = False
    sample: Fit | None = None


class Learners:
    """Those that parties are `known` to use come first. `untrusted` names any whose code is not run."""

    def __init__(
        self, known: Sequence[Imitation], columns: int, classes: int | None, untrusted: Sequence[str] = ()
    ) -> None:
        self._known, self._columns, self._classes, self.untrusted = known, columns, classes, untrusted
        self._found: dict[frozenset[str], list[Imitation]] = {}

    @classmethod
    def of(cls, scenario: Scenario, schema: FeatureSchema) -> "Learners":
        classes, untrusted = (
            len(schema.classes) or None,
            ["plugins.calibrator"] * bool(scenario.plugins.calibrator),
        )
        known: list[Imitation] = []
        for learner, fit in (_of_peers if scenario.kind == "hmr" else _of_developers)(scenario, schema):
            name = getattr(learner, "path", None) or getattr(learner, "kind", "")
            if isinstance(learner, Torch) or (isinstance(learner, Estimator) and not _harmless(learner)):
                untrusted.append(name)
            else:
                ample = (
                    fitter(learner, classes, Allowance(100.0, 1.0))
                    if isinstance(learner, PrivateLinear | PrivateNetwork)
                    else None
                )
                known.append(Imitation(f"{len(known)} {name}", fit, sample=ample))
        return cls(known, len(schema.columns), classes, untrusted)

    def nearest(self, form: frozenset[str]) -> list[Imitation]:
        """Those whose models are most like one of this form."""
        if form not in self._found:
            apart = {each: 1.0 * len(form ^ theirs) for each, theirs in self._known_forms.items()}
            if min(apart.values(), default=1):
                apart |= {each: 0.5 + len(form ^ theirs) for each, theirs in self._stand_in_forms.items()}
            self._found[form] = [each for each in apart if apart[each] == min(apart.values())]
        return self._found[form]

    def is_exact(self, learner: Imitation, form: frozenset[str]) -> bool:
        return self._known_forms.get(learner) == form

    @cached_property
    def _known_forms(self) -> dict[Imitation, frozenset[str]]:
        return self._forms(self._known)

    @cached_property
    def _stand_in_forms(self) -> dict[Imitation, frozenset[str]]:
        task = "Classifier" if self._classes else "Regressor"
        # A forest has the form of one tree. Their sizes tell them apart.
        trees = {
            "tree": Estimator(f"sklearn.tree.DecisionTree{task}"),
            "forest": Estimator(
                f"sklearn.ensemble.RandomForest{task}", {"n_estimators": 30, "max_features": "sqrt"}
            ),
        }
        usual = {name: resolve(name) for name in ("linear", "lightgbm", "network")} | trees
        return self._forms(
            [Imitation(name, fitter(each, self._classes), True) for name, each in usual.items()]
        )

    def _forms(self, learners: Sequence[Imitation]) -> dict[Imitation, frozenset[str]]:
        """From made-up rows. A learner that cannot be trained here is left out."""
        rng, forms = stream(0, "probe"), {}
        X = rng.standard_normal((_PROBE_ROWS, self._columns)).astype(np.float32)
        y = np.arange(_PROBE_ROWS) % min(self._classes, 3) if self._classes else 5.0 + X[:, 0]
        for learner in learners:
            with suppress(InputError):
                forms[learner] = form_of((learner.sample or learner.fit)(X, y, rng))
        return forms


def fitter(learner: DeveloperLearner, classes: int | None, allowance: Allowance | None = None) -> Fit:
    def fit(X: Floats, y: Floats | Ints, rng: np.random.Generator) -> Model:
        return train(learner, X, y, classes, rng, allowance)

    return fit


def _of_developers(scenario: Scenario, schema: FeatureSchema) -> Iterator[tuple[object, Fit]]:
    learners, privacy = [resolve(each) for each in scenario.developers.learners], scenario.privacy
    allowances: Sequence[Allowance | None] = [None] * len(learners)
    if privacy.epsilon is not None:
        plan, mu = (
            Instalment.of(privacy.submissions or 1, True, schema.gamma),
            mu_of(privacy.epsilon, privacy.delta),
        )
        allowances = [Allowance(mu * share**0.5, plan.radius) for share in plan.for_models(learners)]
    for learner, allowance in zip(learners, allowances, strict=True):
        yield learner, fitter(learner, len(schema.classes) or None, allowance)


def _of_peers(scenario: Scenario, schema: FeatureSchema) -> Iterator[tuple[object, Fit]]:
    for learner in {repr(each): each for each in map(calibrators.resolve, scenario.hmr.learners)}.values():
        yield learner, partial(_as_a_peer, learner, schema)


def _as_a_peer(
    learner: calibrators.PeerLearner,
    schema: FeatureSchema,
    X: Floats,
    y: Floats | Ints,
    rng: np.random.Generator,
) -> Model:
    calibrators.check_learner(learner, schema.image_shape)
    trainer = calibrators.calibrator(learner, schema.image_shape)
    return trainer.learn(lambda: (X, y.astype(int)), len(schema.classes), trainer.epochs, rng)[0]


def _harmless(learner: Estimator) -> bool:
    """A run's folder may come from anyone. Of the code that it names, only scikit-learn's predictors run."""
    if learner.path.startswith("sklearn."):
        from sklearn.base import ClassifierMixin, RegressorMixin

        with suppress(InputError):
            made = imported(learner.path)
            return isinstance(made, type) and issubclass(made, ClassifierMixin | RegressorMixin)
    return False
