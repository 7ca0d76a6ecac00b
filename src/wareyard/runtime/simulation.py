"""Runs the set-up and then each protocol's lane, and leaves a trace."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing

from wareyard import cache
from wareyard.errors import InputError
from wareyard.folders import RunFolder
from wareyard.progress import SILENT, Progress
from wareyard.protocol.budget import BudgetMeter, Budgets
from wareyard.protocol.definition import Lane
from wareyard.protocol.limits import MAX_PARTIES
from wareyard.protocol.party import Home
from wareyard.protocol.roster import SETUP, Member, Opening, Roster
from wareyard.protocol.trace.frames import begun_in_format_1
from wareyard.protocol.trace.recorder import Recorder
from wareyard.protocol.wire.keys import Identity, Secrets
from wareyard.runtime.backend import Backend, LocalBackend
from wareyard.runtime.host import Briefing, Guest
from wareyard.runtime.hosts import Hosts
from wareyard.runtime.network import LaneNetwork, NetworkSettings
from wareyard.runtime.placement import Isolation, check_isolation, place
from wareyard.runtime.router import Router
from wareyard.runtime.spool import Spool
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
) -> Played:
    """Write the folder's keys and trace, and return each party's result by lane and name.

    The first lane is the set-up.
    In a folder that an unfinished run left, that run is repeated with its keys, and its trace is continued.
    Without a backend the parties run in this process, and the set-up changes the objects that were given.
    """
    network, budgets, backend = network or NetworkSettings(), budgets or Budgets(), backend or LocalBackend()
    check_cast(homes, network, isolation)
    names, placement = [home.name for home in homes], place(homes, backend, isolation)
    if not folder.keys.exists():
        Secrets.draw(len(homes)).save(folder.keys)
    secrets = Secrets.load(folder.keys)
    recorder_identity = Identity(secrets.recorder)
    members = tuple(_member(home, secret) for home, secret in zip(homes, secrets.parties, strict=True))
    definitions = tuple(lane.protocol.table.definition(lane.protocol.uses_setup) for lane in lanes)
    if begun_in_format_1(folder.trace):
        definitions = ()
    roster = Roster(
        Opening(members, tuple(lane.name for lane in lanes), recorder_identity.signing_key, definitions)
    )

    outcomes = Played()
    with (
        Recorder(folder.trace, roster, recorder_identity) as recorder,
        closing(Spool(folder.private, recorder.envelope)) as spool,
        closing(Hosts(backend, placement, names, spool, folder.private, progress, store)) as hosts,
    ):

        def play(lane: Lane, meter: BudgetMeter) -> float:
            router = Router(
                lane, roster, LaneNetwork(network, roster, seed, lane.name), meter, recorder, spool
            )
            _run_lane(lane.name, router, hosts, progress)
            outcomes[lane.name] = hosts.outcomes()
            outcomes.spending[lane.name] = hosts.spending()
            return router.elapsed

        guests = [Guest(number, home, secrets.parties[number]) for number, home in enumerate(homes)]
        memo_bytes = min(cache.MOST_BYTES, backend.memory / len(placement) / 2)
        hosts.admit(
            Briefing(roster.opening, lanes, seed, budgets, network.gigaflops * 1e9, memo_bytes), guests
        )
        if store and store.pages:
            progress.stage("Opening the saved market", store.pages)
            hosts.restore(roster.id(roster.market), store.pages)
        meter = BudgetMeter(budgets, roster)
        elapsed = play(lanes[0], meter)
        for number, lane in enumerate(lanes[1:], 1):
            hosts.fork(number, elapsed)
            play(lane, meter.fork(elapsed, lane.protocol.uses_setup))
    return outcomes


def _member(home: Home, secret: bytes) -> Member:
    identity = Identity(secret)
    return Member(home.name, home.role, identity.signing_key, identity.sealing_key)


def _run_lane(lane: str, router: Router, hosts: Hosts, progress: Progress) -> None:
    events = router.ready()
    training = len(events) if lane == SETUP else 0
    if training:
        progress.stage("Parties are training", training)
    elif events:
        progress.stage(f"Messages of {lane}")
    while hosts.give(events):
        for actions in hosts.take():
            router.collect(actions)
            training -= 1
            if training == 0:
                progress.stage("Set-up messages")
        events = router.ready()
