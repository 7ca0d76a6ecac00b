"""Who takes part in a run. Every party knows the roster, and it opens the trace."""

import hashlib
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Annotated

import msgspec

from wareyard.protocol.errors import Violation
from wareyard.protocol.messages.base import Record
from wareyard.protocol.rules import Definition

PublicKey = Annotated[bytes, msgspec.Meta(min_length=32, max_length=32)]

SETUP = "setup"
# The roles that the data gives rows to. A party of any other role, such as the market, is a server.
HOLDERS = ("developer", "user", "peer")


class Member(Record, frozen=True):
    name: str
    role: str
    signing_key: PublicKey
    sealing_key: PublicKey


class Opening(Record, frozen=True, tag=0):
    """The trace's first record. `lanes` starts with the set-up, and has one more for each protocol.

    `definitions` has one for each lane, or in format 1 none.
    """

    members: tuple[Member, ...]
    lanes: tuple[str, ...]
    recorder_key: PublicKey
    definitions: tuple[Definition, ...] = ()

    def encoded(self) -> bytes:
        """Format 1 has no place for definitions, not even an empty one."""
        fields = (self.__struct_config__.tag, *msgspec.structs.astuple(self))
        return msgspec.msgpack.encode(fields if self.definitions else fields[:-1])


class Roster:
    """On the wire, a party is its position in `members`."""

    def __init__(self, opening: Opening) -> None:
        self.opening = opening
        self.members = opening.members
        self.lanes = opening.lanes
        # Every signature covers this, so a message cannot be moved to another run or another recorder.
        self.run_id = hashlib.sha256(opening.encoded()).digest()
        self._ids = {member.name: number for number, member in enumerate(self.members)}
        self.servers = frozenset(n for n, member in enumerate(self.members) if member.role not in HOLDERS)
        self._names: dict[str, tuple[str, ...]] = {
            role: tuple(member.name for member in self.members if member.role == role)
            for role in {member.role for member in self.members}
        }

    def id(self, name: str) -> int:
        try:
            return self._ids[name]
        except KeyError:
            raise Violation("address", f"there is no party named {name!r}") from None

    def name(self, number: int) -> str:
        return self.members[number].name

    def role(self, name: str) -> str:
        return self.members[self.id(name)].role

    def names(self, role: str) -> tuple[str, ...]:
        return self._names.get(role, ())

    @property
    def market(self) -> str:
        return self._names["market"][0]


class Names:
    """For matching many patterns: one without a wildcard is looked up, and not tried on every name."""

    def __init__(self, names: Sequence[str]) -> None:
        self._positions = {name: number for number, name in enumerate(names)}

    def matching(self, patterns: Sequence[str]) -> frozenset[int]:
        found = {self._positions[pattern] for pattern in patterns if pattern in self._positions}
        for pattern in patterns:
            if any(wildcard in pattern for wildcard in "*?["):
                found.update(number for name, number in self._positions.items() if fnmatchcase(name, pattern))
        return frozenset(found)


def matching(patterns: Sequence[str], names: Sequence[str]) -> frozenset[int]:
    """The positions of the names that a pattern such as "user:*" picks out."""
    return Names(names).matching(patterns)
