"""Plays the set-up, and then the other lanes side by side. Each has its own clock, router and chain."""

from collections import deque
from collections.abc import Sequence

from wareyard.progress import Progress
from wareyard.protocol.budget import BudgetMeter
from wareyard.protocol.roster import Roster
from wareyard.runtime.archive import Archive
from wareyard.runtime.host import Briefing, LaneResults
from wareyard.runtime.hosts import Hosts
from wareyard.runtime.network import LaneNetwork, NetworkSettings
from wareyard.runtime.router import Router


class Lanes:
    def __init__(
        self,
        briefing: Briefing,
        roster: Roster,
        network: NetworkSettings,
        hosts: Hosts,
        archive: Archive,
        progress: Progress,
    ) -> None:
        self._lanes, self._seed = briefing.lanes, briefing.seed
        self._roster, self._network, self._meter = roster, network, BudgetMeter(briefing.budgets, roster)
        self._hosts, self._archive, self._progress = hosts, archive, progress
        self._results: dict[int, LaneResults] = {}

    def play(self, lanes: Sequence[int], at_once: int) -> dict[int, LaneResults]:
        """The set-up and these lanes. Each that is under way has its own fork of every home."""
        elapsed, hosts = self._set_up(), self._hosts
        waiting, running = deque(lanes), dict[int, Router]()
        shown: list[int] = []
        while waiting or running:
            while waiting and len(running) < at_once:
                hosts.fork(lane := waiting.popleft(), elapsed)
                running[lane] = self._router(
                    lane, self._meter.fork(elapsed, self._lanes[lane].protocol.uses_setup)
                )
            if shown != (shown := list(running)):
                self._progress.stage(f"Messages of {', '.join(self._lanes[lane].name for lane in shown)}")
            if ended := [lane for lane, router in running.items() if not self._advance(lane, router)]:
                for lane in ended:
                    del running[lane]
                    self._finish(lane)
            else:
                hosts.wait()
        return self._results

    def _set_up(self) -> float:
        """Returns the virtual time that it took."""
        router, hosts = self._router(0, self._meter), self._hosts
        events = router.ready()
        training = len(events)
        self._progress.stage("Parties are training", training)
        while hosts.give(0, events):
            hosts.wait()
            for actions in hosts.take(0):
                router.collect(actions)
                if (training := training - 1) == 0:
                    self._progress.stage("Set-up messages")
            events = router.ready()
        self._finish(0)
        return router.elapsed

    def _advance(self, lane: int, router: Router) -> bool:
        """Route what has come back, and give out what is ready. False once the lane is over."""
        for actions in self._hosts.take(lane):
            router.collect(actions)
        return self._hosts.give(lane, router.ready())

    def _router(self, number: int, meter: BudgetMeter) -> Router:
        lane, archive = self._lanes[number], self._archive
        network = LaneNetwork(self._network, self._roster, self._seed, lane.name)
        return Router(lane, self._roster, network, meter, archive.open_lane(number), archive.spool)

    def _finish(self, lane: int) -> None:
        self._results[lane] = self._hosts.finish(lane)
        self._archive.end_lane(lane, tuple(self._results[lane]))
