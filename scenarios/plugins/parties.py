"""Developers and users whose messages a researcher's class revises.

The usual party runs unchanged, on a port that lets the class replace what a message carries. The result goes
out through the real port, so it meets the same rules as any other message.
"""

import copy
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, Self, cast

import numpy as np

from wareyard.errors import InputError
from wareyard.methods.rkme.specification import Specification
from wareyard.models.foreign import as_model
from wareyard.protocol.messages.arrays import Array
from wareyard.protocol.messages.base import Message
from wareyard.protocol.messages.elsi import Anchors, Sketches, Submit, Upload, Weights
from wareyard.protocol.messages.parts import ModelPart, SpecPart
from wareyard.protocol.messages.terms import Terms
from wareyard.protocol.party import Lost, Party, Port, Received
from wareyard.scenarios.plugins.bases import Developer, User
from wareyard.scenarios.plugins.code import Plugin


class _RevisingPort:
    def __init__(self, port: Port, revise: Callable[[Port, Message, int], Message]) -> None:
        self._port, self._revise = port, revise

    def send(self, to: str, message: Message, exchange: int = 0) -> bool:
        return self._port.send(to, self._revise(self._port, message, exchange), exchange)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._port, name)


class PluginParty(Party):
    """`rows` are the attributes that the plug-in is given: its own X, and a developer's y."""

    def __init__(self, usual: Party, plugin: Plugin[Any], terms: Terms, rows: Mapping[str, Any]) -> None:
        self.name, self.role = usual.name, usual.role
        self._usual, self._plugin, self._terms, self._rows = usual, plugin, terms, rows
        self._own: Any = None
        self._offered: Counter[int] = Counter()  # anchors so far, by exchange

    def fork(self, lane: str) -> Self:
        forked = copy.copy(self)
        forked._usual, forked._own, forked._offered = self._usual.fork(lane), None, Counter()
        return forked

    def begin(self, port: Port) -> None:
        self._usual.begin(self._revising(port))

    def receive(self, port: Port, got: Received) -> None:
        if isinstance(got.message, Anchors):
            self._offered[got.exchange] += len(got.message.anchors)
        elif isinstance(got.message, Sketches):
            self._offered[got.exchange] += len(got.message.anchors.ids)
        self._usual.receive(self._revising(port), got)

    def wake(self, port: Port, token: int) -> None:
        self._usual.wake(self._revising(port), token)

    def lost(self, port: Port, notice: Lost) -> None:
        self._usual.lost(self._revising(port), notice)

    def outcome(self) -> object:
        return self._usual.outcome()

    def _revising(self, port: Port) -> Port:
        return cast(Port, _RevisingPort(port, self._revise))

    def _revise(self, port: Port, message: Message, exchange: int) -> Message:
        if not isinstance(message, Submit | Upload | Weights):
            return message
        self._own = self._own or self._plugin.make(port.rng.spawn(1)[0], **self._rows)
        with self._plugin.blamed():
            if isinstance(message, Submit):
                return self._submission(self._own, message)
            if isinstance(message, Upload):
                return Upload(self._specification(self._own, message.specification))
            return _reply(self._own, message, self._offered[exchange])

    def _submission(self, own: Developer, honest: Submit) -> Submit:
        classes = range(self._terms.classes) if self._terms.classes else None
        parts = {part.model.onnx: part for part in honest.models}
        models = tuple(
            (parts.get(each) if isinstance(each, bytes) else None)
            or ModelPart.pack(as_model(each, self._rows["X"], classes), self._terms.compress)
            for each in own.models([part.model.onnx for part in honest.models])
        )
        return Submit(self._specification(own, honest.specification), models)

    def _specification(self, own: Developer | User, honest: SpecPart) -> SpecPart:
        """A changed specification loses its labels, which were those of other points."""
        chosen = own.specification(honest.specification)
        if not isinstance(chosen, Specification):
            raise InputError(f"`specification` must return a Specification, not {type(chosen).__name__}.")
        return honest if chosen == honest.specification else self._terms.pack(chosen)


def _reply(own: User, honest: Weights, offered: int) -> Weights:
    by_place = honest.by_place()
    weights = np.array([by_place.get(place, 0.0) for place in range(offered)])
    chosen, zeta = own.reply(weights.copy(), honest.zeta)
    if np.shape(chosen) != weights.shape:
        raise InputError(f"`reply` must return {offered} weights, not an array of shape {np.shape(chosen)}.")
    unchanged = np.array_equal(chosen, weights) and zeta == honest.zeta
    return honest if unchanged else Weights(Array.pack(chosen), float(zeta))
