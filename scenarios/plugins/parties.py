"""A variant in which a researcher's class revises what some developers or users send.

The result goes out through the party's own port, so it meets the same rules as any other message.
"""

from collections.abc import Collection
from typing import Any

import numpy as np

from wareyard.errors import InputError
from wareyard.methods.rkme.specification import Specification
from wareyard.parties.developer.developer import DeveloperParty
from wareyard.parties.home import HolderHome
from wareyard.parties.user.user import UserParty
from wareyard.protocol.definition import Protocol, Variant
from wareyard.protocol.messages.arrays import Array
from wareyard.protocol.messages.elsi import Submit, Upload, Weights
from wareyard.protocol.messages.parts import SpecPart
from wareyard.protocol.party import Home, Party
from wareyard.protocol.port import Port
from wareyard.scenarios.plugins.bases import Developer, User
from wareyard.scenarios.plugins.code import Plugin


class Revised(Variant):
    """`names` are the parties, all of one role, who use the class."""

    def __init__(self, base: Protocol, plugin: Plugin[Any], names: Collection[str]) -> None:
        super().__init__(base)
        self._plugin, self._names = plugin, frozenset(names)

    def party(self, home: Home) -> Party:
        party = super().party(home)
        if home.name in self._names and isinstance(party, DeveloperParty | UserParty):
            party.revise = _Reviser(self._plugin, party.home).revise
        return party


class _Reviser:
    def __init__(self, plugin: Plugin[Any], home: HolderHome) -> None:
        self._plugin, self._home, self._terms = plugin, home, home.terms
        self._own: Any = None

    def revise(self, port: Port, message: Any, offered: int = 0) -> Any:
        """`offered` counts the anchors of the visit so far."""
        if not isinstance(message, Submit | Upload | Weights):
            return message
        rows = {name: getattr(self._home, name) for name in ("X", "y") if hasattr(self._home, name)}
        self._own = self._own or self._plugin.make(port.rng.spawn(1)[0], **rows)
        with self._plugin.blamed():
            if isinstance(message, Submit):
                return self._submission(self._own, message)
            if isinstance(message, Upload):
                return Upload(self._specification(self._own, message.specification))
            return _reply(self._own, message, offered)

    def _submission(self, own: Developer, honest: Submit) -> Submit:
        parts = {part.model.onnx: part for part in honest.models}
        models = tuple(
            (parts.get(each) if isinstance(each, bytes) else None) or self._home.export(each, self._home.X)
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
