"""A protocol from a researcher's file. It travels as source, and only data comes back from its parties."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from wareyard.errors import InputError
from wareyard.market.registrar import Registrar
from wareyard.parties.user.home import UserHome
from wareyard.parties.user.user import Answer, average, run_models
from wareyard.protocol.definition import Protocol, Variant
from wareyard.protocol.messages.parts import ModelPart
from wareyard.protocol.party import Home, Party
from wareyard.scenarios.plugins.code import Plugin


class OwnProtocol(Variant):
    def __init__(self, plugin: Plugin[Protocol]) -> None:
        super().__init__(plugin.make(None))
        self.plugin, self.file = plugin, plugin.file

    def __reduce__(self) -> tuple[Any, ...]:
        return OwnProtocol, (self.plugin,)

    def party(self, home: Home) -> Party:
        """It gets copies, since other lanes and parties may share the memory of its rows and its params."""
        for name in ("X", "y"):
            if home.role in self.roles and hasattr(home, name):
                setattr(home, name, getattr(home, name).copy())
        party = super().party(home)
        party.params = copy.deepcopy(self.plugin.params)
        return party

    def result(self, party: Party) -> Any:
        """For a user its answers, for a peer its models, and for a market that is built in its inventory."""
        role = party.home.role
        if role not in ("user", "peer"):
            return party.outcome() if isinstance(party, Registrar) and self.uses_setup else None
        try:
            result = super().result(party)
            return _answers(party, result) if role == "user" else _models(result, party.home)
        except InputError as error:
            raise InputError(f"`result` of {self.plugin} {error}") from error


def _models(result: Any, home: Home) -> list[ModelPart]:
    parts = [] if result is None else result if isinstance(result, list | tuple) else [result]
    if not all(isinstance(part, ModelPart) for part in parts):
        what = "a ModelPart, a list of them" + ", an array" * (home.role == "user")
        stranger = type(next(part for part in parts if not isinstance(part, ModelPart))).__name__
        given = f"list with a {stranger} in it" if parts is result else stranger
        raise InputError(f"must give {what} or None, and not this {given}.")
    shape = len(home.terms.columns), home.terms.classes or 1
    for model in (part.model for part in parts):
        if (model.inputs, model.outputs) != shape:
            raise InputError(
                f"gave a model of {model.inputs} columns and {model.outputs} scores, "
                f"and the task has {shape[0]} and {shape[1]}."
            )
    return list(parts)


def _answers(party: Party, result: Any) -> Sequence[Answer]:
    """A built-in user has an answer for each visit. Any other result is one answer."""
    home: UserHome = party.home
    if isinstance(result, list) and result and all(isinstance(each, Answer) for each in result):
        answers = result
    else:
        answers = [answer := Answer()]
        classifying = home.terms.classifying
        if isinstance(result, np.ndarray):
            _check_array(home, result)
            if result.ndim == 2:
                answer.predict(result, result, None, classifying)
            else:
                answer.predictions = answer.alone = result.astype(np.float64)
        elif parts := _models(result, home):
            scores = list(run_models(home, dict(enumerate(parts))).values())
            answer.failure = "the model fails on the user's rows"
            if scores:
                together = scores[0] if len(scores) == 1 else average(scores, classifying)
                answer.predict(together, together, None, classifying)
        if answer.predictions is not None:
            answer.failure = None
            answer.cut_short = str(party.cut_short) if party.cut_short else None
    if home.learnt_from is not None and len(home.learnt_from) == len(home.X):
        raise InputError(
            "cannot be scored: the user has read the label of every row. Lower users.known_labels."
        )
    for answer in answers:
        answer.learnt_from = home.learnt_from
    return answers


def _check_array(home: UserHome, result: Any) -> None:
    rows, classes = len(home.X), home.terms.classes
    if result.shape not in ((rows,), (rows, classes or 1)) or result.dtype.kind not in "biuf":
        raise InputError(
            f"must give {rows} predictions, or scores of shape {(rows, classes or 1)}, "
            f"and not {result.dtype} of shape {result.shape}."
        )
    if not np.isfinite(result).all():
        raise InputError("gave a value that is not finite.")
    if result.ndim == 1 and classes and not np.isin(result, np.arange(classes)).all():
        raise InputError(f"must give classes as whole numbers from 0 to {classes - 1}.")
