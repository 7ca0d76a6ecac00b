"""The `[network]` table, and what it means for one transfer."""

import hashlib
import math
import struct
from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

import msgspec

from wareyard.base import Settings
from wareyard.errors import InputError, suggest
from wareyard.protocol.roster import Names, Roster

_Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
_Rate = Annotated[float, msgspec.Meta(ge=1e-6, le=1e9)]
_Chance = Annotated[float, msgspec.Meta(ge=0, le=1)]
_Patterns = Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
_BYTES_A_MEGABIT = 125_000


class _Preset(NamedTuple):
    latency_ms: float
    jitter_ms: float
    upload_mbps: float
    download_mbps: float
    loss: float


_PRESETS = {
    "datacentre": _Preset(0.25, 0, 10_000, 10_000, 0),
    "broadband": _Preset(15, 0, 20, 100, 0),
    "mobile": _Preset(50, 30, 2, 10, 0.01),
}


class Partition(Settings, frozen=True):
    """From `start` to `end`, these parties reach each other and nobody else."""

    parties: _Patterns
    start: _Seconds = 0.0
    end: _Seconds | None = None


class Presence(Settings, frozen=True):
    parties: _Patterns
    joins: _Seconds = 0.0
    leaves: _Seconds | None = None


class NetworkSettings(Settings, frozen=True):
    """A key that is left out takes the preset's value. Times count from the start of each lane."""

    preset: Literal["datacentre", "broadband", "mobile"] = "broadband"
    latency_ms: Annotated[float, msgspec.Meta(ge=0.001, le=1e9)] | None = None
    jitter_ms: _Seconds | None = None
    upload_mbps: _Rate | None = None
    download_mbps: _Rate | None = None
    market_mbps: _Rate = 10_000.0
    loss: _Chance | None = None
    duplicates: _Chance = 0.0
    retries: Annotated[int, msgspec.Meta(ge=0, le=100)] = 8
    churn: _Chance = 0.0
    churn_seconds: Annotated[float, msgspec.Meta(ge=0.001, le=1e9)] = 1.0
    partitions: tuple[Partition, ...] = ()
    presence: tuple[Presence, ...] = ()
    gigaflops: _Rate = 10.0

    def check(self, names: Sequence[str]) -> None:
        """Refuse a window that is empty, or that names nobody."""
        windows = [("partitions", cut.parties, cut.start, cut.end) for cut in self.partitions]
        windows += [("presence", stay.parties, stay.joins, stay.leaves) for stay in self.presence]
        known = Names(names)
        for key, patterns, start, end in windows:
            if end is not None and end <= start:
                raise InputError(
                    f"network.{key} ends at {end:g} s, which is not after its start, {start:g} s."
                )
            for pattern in patterns:
                if not known.matching([pattern]):
                    raise InputError(
                        f"network.{key}: no party matches {pattern!r}. {suggest(pattern, names)}"
                    )


class Luck(NamedTuple):
    delay: float
    lost: bool
    duplicated: bool


class LaneNetwork:
    """One lane's network. Every draw is a function of what it is for, so none depends on other traffic."""

    def __init__(self, settings: NetworkSettings, roster: Roster, seed: int, lane: str) -> None:
        chosen = {key: value for key in _Preset._fields if (value := getattr(settings, key)) is not None}
        self._link = _PRESETS[settings.preset]._replace(**chosen)
        self._settings = settings
        self._key = hashlib.sha256(f"network {seed} {lane}".encode()).digest()
        names = Names([member.name for member in roster.members])
        self._servers = roster.servers
        self._cuts = [(names.matching(cut.parties), cut) for cut in settings.partitions]
        self._stays = {party: stay for stay in settings.presence for party in names.matching(stay.parties)}
        self.latency = self._link.latency_ms / 1000
        self.retries = settings.retries
        certain = not (self._link.jitter_ms or self._link.loss or settings.duplicates)
        self._certain = Luck(self.latency, False, False) if certain else None

    def upload_seconds(self, party: int, size: int) -> float:
        return self._seconds(party, size, self._link.upload_mbps)

    def download_seconds(self, party: int, size: int) -> float:
        return self._seconds(party, size, self._link.download_mbps)

    def timeout(self, attempt: int) -> float:
        """The wait before a retry: two of the slowest round trips, doubled up to five times."""
        return max(0.2, 4 * (self.latency + self._link.jitter_ms / 1000)) * 2.0 ** min(attempt, 5)

    def luck(self, sender: int, recipient: int, transmission: int) -> Luck:
        """What happens to the link's transmission with this number."""
        if self._certain:
            return self._certain
        jitter, loss, repeat = self._uniform(0, sender, recipient, transmission)
        delay = self.latency + jitter * self._link.jitter_ms / 1000
        return Luck(delay, loss < self._link.loss, repeat < self._settings.duplicates)

    def joins(self, party: int) -> float:
        return self._stays[party].joins if party in self._stays else 0.0

    def connects(self, sender: int, recipient: int, left: float, arrived: float) -> bool:
        if not (self._cuts or self._stays or self._settings.churn):
            return True
        for inside, cut in self._cuts:
            if (sender in inside) != (recipient in inside) and _overlaps(left, arrived, cut.start, cut.end):
                return False
        return self._online(sender, left) and self._online(recipient, arrived)

    def _online(self, party: int, time: float) -> bool:
        stay = self._stays.get(party)
        if stay and not _overlaps(time, time, stay.joins, stay.leaves):
            return False
        if not self._settings.churn or party in self._servers:
            return True
        return self._uniform(1, party, int(time / self._settings.churn_seconds))[0] >= self._settings.churn

    def _seconds(self, party: int, size: int, mbps: float) -> float:
        return size / ((self._settings.market_mbps if party in self._servers else mbps) * _BYTES_A_MEGABIT)

    def _uniform(self, *purpose: int) -> list[float]:
        bits = hashlib.blake2b(repr(purpose).encode(), key=self._key, digest_size=12).digest()
        return [number / 2**32 for number in struct.unpack("<3I", bits)]


def _overlaps(first: float, last: float, start: float, end: float | None) -> bool:
    return last >= start and first < (math.inf if end is None else end)
