"""Plays a rival of HMR so that it spends nearly a given number of bytes, and no more."""

import math
from collections.abc import Mapping
from dataclasses import replace
from statistics import fmean
from typing import Any

import msgspec

from benchmarks.suites.hmr.playing import played
from wareyard.api.run import make_study
from wareyard.parties.rivals import fedavg, statistics
from wareyard.parties.rivals.networks import Dense
from wareyard.parties.rivals.settings import MAX_FEATURES
from wareyard.protocol.budget import Budgets
from wareyard.protocol.definition import Lane, Protocol
from wareyard.protocol.roster import SETUP
from wareyard.runtime.network import NetworkSettings
from wareyard.runtime.threads import single_threaded
from wareyard.scenarios.config.loading import Plan
from wareyard.scenarios.data.dataset import Dataset
from wareyard.scenarios.hmr.rivals import RIVALS, NotApplicable, at_the_end

# To a rival's settings. Two more keys are known: `share` is that of the peers who send statistics, and
# `width` that of the dense network's hidden units which FedAvg keeps.
Changes = Mapping[str, Any]
ENVELOPE = 270  # About the bytes of a message but for its arrays. A run that passes the limit shrinks.


def sized(plan: Plan, dataset: Dataset, limit: int, rival: str, changes: Changes) -> dict[str, Any]:
    """The rival with these changes to its settings, and with as many rounds or features as `limit` allows.

    Returns `accuracy`, `bytes`, `seconds`, `ending` and the `settings` of `[rivals]` that give the same with
    --baselines. If it does not apply, `accuracy` is None and `reason` says why.
    """
    changes = dict(changes)
    if (share := changes.pop("share", 1)) < 1:
        changes["clients"] = math.ceil(share * len(dataset.parts))
    width = changes.pop("width", 1)
    plan = changed(plan, rival, changes)
    key, most = ("rounds", most_rounds) if rival == "fedavg" else ("features", most_features)
    try:
        with single_threaded():
            if width < 1:
                network = terms_of(plan, dataset, rival).network
                if not isinstance(network, Dense):
                    raise NotApplicable("only a dense network is narrowed")
                hidden = tuple(math.ceil(width * each) for each in network.sizes[1:-1])
                plan = changed(plan, rival, {"hidden": hidden})
            size = most(terms_of(plan, dataset, rival), dataset, limit)
            if changes.get("features") == 0:  # The columns themselves, which may leave bytes unspent.
                size = min(size, len(dataset.schema.columns))
            while size >= 1:
                found = alone(changed(plan, rival, {key: size}), dataset, rival)
                if found["bytes"] <= limit:
                    return found
                size = min(size - 1, int(size * (limit / found["bytes"]) ** (1 if key == "rounds" else 0.6)))
        raise NotApplicable(f"the least that it can send is more than {limit:,.0f} bytes")
    except NotApplicable as reason:
        return {"accuracy": None, "reason": str(reason)}


def terms_of(plan: Plan, dataset: Dataset, rival: str) -> Any:
    return RIVALS[rival](plan.scenario, dataset)[0].params["plan"]


def changed(plan: Plan, rival: str, changes: Changes) -> Plan:
    rivals = plan.scenario.rivals
    table = msgspec.structs.replace(getattr(rivals, rival), **changes)
    rivals = msgspec.structs.replace(rivals, **{rival: table})
    return replace(plan, scenario=msgspec.structs.replace(plan.scenario, rivals=rivals))


def most_rounds(terms: fedavg.Plan, dataset: Dataset, limit: int) -> int:
    """Each turn takes two models, but one in the first round, and every peer gets the last."""
    peers, size = len(dataset.parts), len(terms.pack(terms.network.initial(0)).data) + ENVELOPE
    clients = min(terms.settings.clients, peers)
    return min(int((limit - peers * size + clients * (size - ENVELOPE)) // (2 * clients * size)), 100_000)


def most_features(terms: statistics.Plan, dataset: Dataset, limit: int) -> int:
    """Statistics are compressed, so their size is measured: on some rows of a few peers."""
    peers, columns, classes = len(dataset.parts), len(dataset.schema.columns), len(dataset.schema.classes)
    sample = [part.train for part in dataset.parts[:: -(-peers // 7)]]
    sample = [rows.take(slice(None, None, -(-len(rows) // 2000))) for rows in sample]
    senders = min(terms.settings.clients or peers, peers)
    left = limit - ENVELOPE * (2 * senders + peers) - 4 * classes * peers

    def cost(count: int) -> float:
        features = terms.features(count, 0).of(columns)
        sent = [
            statistics.statistics_of(features, rows.X, rows.y, terms.settings.precision) for rows in sample
        ]
        sizes = [sum(len(a.packed.data) for a in (s.means, s.spreads, s.correlations)) for s in sent]
        return senders * fmean(sizes) + 1.9 * peers * classes * count

    if left <= 0:
        return 0
    count = max(min(int((2 * left / senders) ** 0.5), int(left / (4 * peers * classes)), MAX_FEATURES), 1)
    for _ in range(3):
        count = max(min(int(count * (left / cost(count)) ** 0.55), MAX_FEATURES), 1)
    return count


def alone(plan: Plan, dataset: Dataset, rival: str) -> dict[str, Any]:
    """Where nothing can be lost no peer needs a model of its own, so the set-up is left out."""
    scenario = plan.scenario
    study = make_study(plan, dataset, compare=False, baselines=True)
    certain = (scenario.network, scenario.budget) == (NetworkSettings(), Budgets())
    setup = Lane(SETUP, Protocol()) if certain else study.lanes[0]
    study.lanes = [setup, *(lane for lane in study.lanes if lane.name == rival)]
    with played(plan, study) as (outcomes, trace):
        found = at_the_end(rival, outcomes[rival], trace, dataset.test)
    return found | {"settings": {rival: msgspec.to_builtins(getattr(scenario.rivals, rival))}}
