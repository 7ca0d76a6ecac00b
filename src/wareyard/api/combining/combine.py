"""HMR's default method on a caller's classifiers: the simulation's own peers, joined directly."""

import warnings
from collections.abc import Sequence
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from wareyard.api.combining.columns import columns_of
from wareyard.api.combining.copies import copy_of
from wareyard.api.combining.labels import in_order
from wareyard.api.combining.members import Member, blaming, member_of
from wareyard.api.combining.predictor import Predictor
from wareyard.api.combining.refitting import Refitting
from wareyard.api.combining.schema import Schema, schema_of
from wareyard.base import Floats, Ints, stream
from wareyard.errors import InputError
from wareyard.methods.rkme.specification import SpecificationSettings
from wareyard.models.calibration.calibrators import Custom
from wareyard.models.limits import ModelError
from wareyard.models.model import Model
from wareyard.parties.defences import Defences, PrivacySettings
from wareyard.parties.peer.local_model import LocalModel
from wareyard.parties.peer.peer import DefaultPeer, PeerHome
from wareyard.parties.peer.settings import MAX_EXAMPLES, HmrSettings, PeerTerms
from wareyard.parties.recipes import SpecificationRecipe
from wareyard.progress import shown
from wareyard.protocol.definition import Lane
from wareyard.protocol.messages.hmr import MAX_CLASSES_A_PEER, MAX_PEERS
from wareyard.protocol.messages.parts import ModelPart
from wareyard.protocol.messages.terms import Terms
from wareyard.runtime.direct import play_directly
from wareyard.runtime.threads import single_threaded
from wareyard.scenarios.data.features.schema import default_gamma
from wareyard.scenarios.hmr.protocols import DefaultHmr

_SPECIFICATION = SpecificationSettings()


def combine(
    models: Sequence[Any],
    rows: Sequence[Any],
    labels: Sequence[Any],
    *,
    budget: int = 0,
    seed: int = 0,
    progress: bool = True,
) -> Predictor:
    """One predictor of all the classes that these fitted classifiers know between them.

    Each list has an entry for each party: its classifier, and the rows and labels that it was fitted on.
    None of them is changed. A copy of each classifier learns the others' classes from their specifications.
    `budget` is the most raw rows that may pass between the parties.

    A classifier needs scikit-learn's interface with `predict_proba`, and may be a pipeline, LightGBM or
    XGBoost. In its copy, a search keeps its winner, a booster that stopped early its number of rounds, and
    `class_weight` its classes. `priors` and the like are left out, with a warning, and arguments of `fit` are
    lost. Of over 16 parties, only the 16 largest have their classifiers in the predictor, and the rest give
    specifications.

    Rows are arrays, or data frames with words and gaps. Every party needs each column that any model reads.
    Labels are of any one type: for XGBoost pass the real ones, and not its numbers. The others hear of a
    class only from a party with ten different rows of it.

    All rows are in this process, so nothing is hidden from the caller. The parties pool each column's
    categories, or its mean, spread and range and whether it has gaps or fractions.
    """
    _check_arguments(models, rows, labels, budget, seed)
    with single_threaded(), shown(progress) as bar:
        members = []
        for seat, (model, own, y) in enumerate(zip(models, rows, labels, strict=True)):
            with blaming(seat, model):
                members.append(member_of(seat, model, own, y))
        classes = _classes_of(members)
        numbers = {label: number for number, label in enumerate(classes)}
        columns, raws = columns_of(members), []
        for member in members:
            with blaming(member.seat, member.model):
                raws.append(columns.raw(member.table))
        schema = schema_of(np.concatenate(raws), columns, {name for each in members for name in each.coded})
        tables = [
            (schema.encode(raw), np.array([numbers[label] for label in member.labels]))
            for member, raw in zip(members, raws, strict=True)
        ]
        _check_sizes(members, tables, classes)
        trainers = [Refitting(each, _copy(each, numbers, seed), columns, schema, bar) for each in members]
        given = []
        bar.stage("Checking the classifiers", len(members))
        for member, trainer in zip(members, trainers, strict=True):
            with blaming(member.seat, member.model):
                given.append(trainer.as_given())
            bar.advance()
        bar.stage("Fitting copies of them on all classes")
        peers = _peers(tables, trainers, given, schema, len(classes), int(budget), int(seed))
        play_directly(peers, Lane("default", DefaultHmr()), int(seed))
        return Predictor(_joint(peers[0], trainers), columns, classes)


def _check_arguments(models: Any, rows: Any, labels: Any, budget: Any, seed: Any) -> None:
    for name, given in (("models", models), ("rows", rows), ("labels", labels)):
        if not isinstance(given, list | tuple):
            raise InputError(
                f"{name} must be a list with an entry for each party, not a {type(given).__name__}."
            )
    if not len(models) == len(rows) == len(labels):
        raise InputError(
            f"models, rows and labels need an entry for each party, and they have {len(models):,}, "
            f"{len(rows):,} and {len(labels):,}."
        )
    if not 2 <= len(models) <= MAX_PEERS:
        raise InputError(f"From 2 to {MAX_PEERS:,} classifiers can be combined, and not {len(models):,}.")
    if not (isinstance(budget, Integral) and 0 <= int(budget) <= MAX_EXAMPLES):
        raise InputError(f"budget must be a whole number from 0 to {MAX_EXAMPLES:,}, and not {budget!r}.")
    if not isinstance(seed, Integral):
        raise InputError(f"seed must be a whole number, and not {seed!r}.")


def _classes_of(members: Sequence[Member]) -> list[Any]:
    classes = in_order(label for each in members for label in each.classes)
    if not 2 <= len(classes) <= MAX_CLASSES_A_PEER:
        raise InputError(
            f"The parties must have from 2 to {MAX_CLASSES_A_PEER:,} classes between them, and not "
            f"{len(classes):,}."
        )
    return classes


def _check_sizes(
    members: Sequence[Member], tables: Sequence[tuple[Floats, Ints]], classes: list[Any]
) -> None:
    """The others learn of a class through its specification, which needs rows enough to hide among."""
    least, described = _SPECIFICATION.min_rows_per_point, set()
    for member, (X, y) in zip(members, tables, strict=True):
        own = {int(n) for n in np.unique(y) if len({x.tobytes() for x in X[y == n]}) >= least}
        with blaming(member.seat, member.model):
            if not own:
                raise InputError(
                    f"None of its classes has the {least} different rows that a specification needs."
                )
        described |= own
    if rare := [label for number, label in enumerate(classes) if number not in described]:
        warnings.warn(
            f"No party has the {least} different rows that a specification needs of the "
            f"class{'es' * (len(rare) > 1)} {', '.join(map(repr, rare[:20]))}. The others learn nothing "
            "of such a class, so it may be predicted badly or never.",
            stacklevel=3,
        )


def _copy(member: Member, numbers: dict[Any, int], seed: int) -> Any:
    own = int(stream(int(seed), "copy", member.seat).integers(2**31))
    copy, dropped = copy_of(member.model, numbers, len(member.classes) == len(numbers), own)
    if dropped:
        warnings.warn(
            f"Party {member.seat}: its copy is fitted without {' and '.join(dropped)}, which holds for "
            "its own classes alone.",
            stacklevel=3,
        )
    return copy


def _peers(
    tables: Sequence[tuple[Floats, Ints]],
    trainers: Sequence[Refitting],
    given: Sequence[Model],
    schema: Schema,
    classes: int,
    budget: int,
    seed: int,
) -> list[DefaultPeer]:
    """No two count as the same learner, so the experts are always weighed on held-out rows."""
    gamma = default_gamma(float(np.concatenate([X for X, _ in tables]).var(axis=0, dtype=np.float64).sum()))
    learners = [Custom(partial(lambda trainer: trainer, each)) for each in trainers]
    settings = HmrSettings(budget=budget, precision="float32")  # Nothing travels, so nothing need be rounded.
    among = PeerTerms(settings, _SPECIFICATION, gamma, classes, schema.one_hot).among(learners)
    terms, peers = Terms(tuple(map(str, range(schema.width))), classes, gamma), []
    for seat, (X, y) in enumerate(tables):
        local = LocalModel(X, y, np.arange(len(y)), learners[seat], among, Defences(PrivacySettings()))
        local.model, local.seed = given[seat], int(stream(seed, "specification", seat).integers(2**32))
        description = SpecificationRecipe(X, _SPECIFICATION, gamma, local.seed)
        peers.append(DefaultPeer(PeerHome(f"peer:{seat}", terms, description, local), {}))
    return peers


def _joint(peer: DefaultPeer, trainers: Sequence[Refitting]) -> Model:
    """The peers' joint predictor, with each expert in its form for raw rows."""
    joint, raw = peer.outcome().joint, {digest: m for each in trainers for digest, m in each.made.items()}
    assert joint is not None
    try:
        return joint._replace(
            models=tuple(ModelPart.pack(raw[part.model.digest]) for part in joint.models)
        ).model()
    except ModelError as error:
        raise InputError(f"The classifiers do not fit in one model: {error}. Use smaller ones.") from error
