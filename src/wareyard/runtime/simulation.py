"""Gives the parties their keys and hosts, has the lanes played, and leaves a trace."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing

from wareyard import cache
from wareyard.errors import InputError
from wareyard.folders import RunFolder
from wareyard.progress import SILENT, Progress
from wareyard.protocol.budget import Budgets
from wareyard.protocol.definition import Lane
from wareyard.protocol.limits import MAX_PARTIES
from wareyard.protocol.party import Home
from wareyard.protocol.roster import Member, Opening, Roster
from wareyard.protocol.trace.recorder import Recorder
from wareyard.protocol.wire.keys import Identity, Secrets
from wareyard.runtime.archive import Archive
from wareyard.runtime.backend import Backend, LocalBackend
from wareyard.runtime.checkpoints import Checkpoints
from wareyard.runtime.host import Briefing, Guest, LaneResults
from wareyard.runtime.hosts import Hosts
from wareyard.runtime.lanes import Lanes
from wareyard.runtime.network import NetworkSettings
from wareyard.runtime.placement import Isolation, check_isolation, crew_members, place
from wareyard.runtime.store import StateStore


class Played(dict[str, dict[str, object]]):
    """Each party's result, by lane and name. `spending` has the privacy spent when each lane ended."""

    def __init__(self) -> None:
        self.spending: dict[str, dict[str, dict[str, float]]] = {}


def check_cast(homes: Sequence[Home], network: NetworkSettings, isolation: Isolation) -> None:
    """Raise `InputError` for what `simulate` cannot run."""
    names = [home.name for home in homes]
    if len(names) > MAX_PARTIES:
        raise InputError(f"A run has at most {MAX_PARTIES:,} parties, and this one has {len(names):,}.")
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{count} parties are named {name!r}. Each needs a name of its own.")
    check_isolation(isolation, len(names))
    network.check(names)


def simulate(
    homes: Sequence[Home],
    lanes: Sequence[Lane],
    folder: RunFolder,
    *,
    seed: int = 0,
    network: NetworkSettings | None = None,
    budgets: Budgets | None = None,
    isolation: Isolation = "role",
    backend: Backend | None = None,
    progress: Progress = SILENT,
    store: StateStore | None = None,
    checkpoints: Checkpoints | None = None,
) -> Played:
    """Write the folder's keys and trace, and return each party's result by lane and name.

    The first lane is the set-up. In a folder that an unfinished run left, that run goes on with its keys:
    what the `checkpoints` hold is not done again, and the rest must repeat what the trace holds.
    Without a backend the parties run in this process, and the set-up changes the objects that were given.
    """
    network, budgets, backend = network or NetworkSettings(), budgets or Budgets(), backend or LocalBackend()
    check_cast(homes, network, isolation)
    if not folder.keys.exists():
        Secrets.draw(len(homes)).save(folder.keys)
    secrets = Secrets.load(folder.keys)
    if len(secrets.parties) != len(homes):
        raise InputError(f"The keys in {folder.keys} are another run's. Put this run's back, or start anew.")
    identity = Identity(secrets.recorder)
    members = tuple(_member(home, secret) for home, secret in zip(homes, secrets.parties, strict=True))
    definitions = tuple(lane.protocol.table.definition(lane.protocol.uses_setup) for lane in lanes)
    roster = Roster(Opening(members, tuple(lane.name for lane in lanes), identity.signing_key, definitions))
    recorder = Recorder(folder.trace, roster, identity)

    results = dict(_kept_results(lanes, recorder, store, checkpoints))
    if results:
        progress.note(f"  Finished earlier: {', '.join(lanes[number].name for number in results)}.")
    if len(results) < len(lanes):
        placement = place(homes, backend, isolation)
        processes = len(placement) + crew_members(homes) * backend.separate
        briefing = Briefing(
            roster.opening,
            lanes,
            seed,
            budgets,
            network.gigaflops * 1e9,
            min(cache.MOST_BYTES, backend.memory / processes / 2),
            _host_of_each(placement),
            backend.remote if backend.separate else None,
            checkpoints is not None,
        )
        guests = [Guest(number, home, secrets.parties[number]) for number, home in enumerate(homes)]
        with (
            closing(
                Archive(recorder, folder.private, backend.object_bytes / 2, store, checkpoints)
            ) as archive,
            closing(Hosts(backend, placement, briefing, guests, archive, progress)) as hosts,
        ):
            hosts.start()
            if store and store.pages:
                progress.stage("Opening the saved market", store.pages)
                hosts.restore(roster.id(roster.market), store.pages)
            left = [number for number in range(1, len(lanes)) if number not in results]
            results |= Lanes(briefing, roster, network, hosts, archive, progress).play(left, backend.workers)

    played = Played()
    for number, lane in enumerate(lanes):
        played[lane.name], played.spending[lane.name] = results[number]
    return played


def _member(home: Home, secret: bytes) -> Member:
    identity = Identity(secret)
    return Member(home.name, home.role, identity.signing_key, identity.sealing_key)


def _kept_results(
    lanes: Sequence[Lane], recorder: Recorder, store: StateStore | None, checkpoints: Checkpoints | None
) -> Iterator[tuple[int, LaneResults]]:
    """Of the lanes that have ended, unless the store has since lost what one of them changed."""
    for number in filter(recorder.has_ended, range(len(lanes))):
        if checkpoints and (kept := checkpoints.results(number)):
            results, position = kept
            if not (store and lanes[number].stored and store.position < position):
                yield number, LaneResults(*results)


def _host_of_each(placement: list[list[int]]) -> list[int]:
    return [host for _, host in sorted((party, host) for host, own in enumerate(placement) for party in own)]
