"""Whether runs end in the calm run's digest and summary after SIGKILLs at random points.

A checkpoint's kill is of the driver, with an entry half written.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from benchmarks.figures.cases import Case, Setup, Suite
from benchmarks.figures.markdown import listed
from benchmarks.suites.speed.scale import market

LIVING = ("living-market", "--set=data.generated.parts=24", "--set=market.shards=3")
THOUSAND = (*market(1000, 2), "--set=data.users.count=100")
FLIGHTS = ("flights", "--set=market.shards=2")
VICTIMS = {
    "host": "hosts",
    "market": "markets",
    "shard": "shards",
    "driver": "drivers",
    "checkpoint": "half-written checkpoints",
    "node": "nodes",
}


def killed(setup: Setup, arguments: Sequence[str], wanted: Mapping[str, int]) -> dict[str, Any]:
    from benchmarks.suites.speed.trial import Trial

    trial = Trial(arguments, wanted, setup.scratch)
    trial.kill_actors()
    trial.kill_drivers()
    trial.kill_nodes()
    return {"kills": trial.kills, "runs": trial.runs, "same": trial.same}


def _case(name: str, arguments: Sequence[str], seconds: float, **wanted: int) -> Case:
    return Case(f"kills/{name}", killed, (arguments, wanted), seconds, ("root",) * ("node" in wanted))


CASES = [
    _case("living-market-actors", LIVING, 180, host=40, market=36, shard=36),
    _case("living-market-drivers", LIVING, 90, driver=11, checkpoint=10),
    _case("living-market-nodes", LIVING, 180, node=4),
    _case("market-1k", THOUSAND, 150, host=8, market=8, shard=8, driver=5, checkpoint=5),
    _case("flights", FLIGHTS, 130, host=8, market=8, shard=4, driver=5, checkpoint=5),
]


def sentence(values: Mapping[str, Any]) -> str:
    trials = [values[case.name] for case in CASES]
    kills = sum((Counter(each["kills"]) for each in trials), Counter())
    same, runs = (sum(each[key] for each in trials) for key in ("same", "runs"))
    victims = listed([f"{kills[victim]} {name}" for victim, name in VICTIMS.items()])
    return f"{kills.total()} kills hit {victims}. Of {runs} runs, {same} end in the uninterrupted digest"


SUITE = Suite(CASES, {"kills": sentence})
