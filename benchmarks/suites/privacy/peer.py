"""Privacy Meter's and Anonymeter's figures for a file of arrays. It is run in their environment."""

import json
import sys
from collections.abc import Mapping, Sequence

import numpy as np
from anonymeter.stats.confidence import EvaluationResults, success_rate
from privacy_meter.hypothesis_test import linear_itp_threshold_func, logit_rescale_threshold_func
from privacy_meter.metric_result import CombinedMetricResult


def population_attack(
    members: np.ndarray, controls: np.ndarray, rates: Sequence[float]
) -> CombinedMetricResult:
    """Privacy Meter's thresholds and tally. Its signals are losses, so lower says "member"."""
    signals = -np.concatenate([members, controls])
    thresholds = linear_itp_threshold_func(-controls, np.array(rates))
    truth = np.arange(len(signals)) < len(members)
    return CombinedMetricResult("population", signals < thresholds[:, None], truth.astype(int))


def reference_attack(table: np.ndarray) -> float:
    """Its threshold for each row, from the references' losses. The best rate at 1% real false alarms."""
    member, (target, *references) = table[0] > 0, np.logaddexp(0, table[1:])  # log-odds to cross-entropy
    rates = np.geomspace(1e-9, 0.2, 600)
    said = target < logit_rescale_threshold_func(np.transpose(references), rates)
    tally = CombinedMetricResult("reference", said, member.astype(int))
    return float(max(tally.tp[tally.fp <= 0.01 * (~member).sum()], default=0) / member.sum())


def attack(tables: Mapping[str, np.ndarray]) -> dict[str, float]:
    return {learner: reference_attack(table) for learner, table in tables.items()}


def judge(scores: Mapping[str, np.ndarray]) -> dict[str, float]:
    members, controls, found = scores["members"], scores["controls"], int(scores["found"])
    at = population_attack(members, controls, [0, 0.001, 0.01, 1]).tp / len(members)
    rate = success_rate(len(members), found, 0.95)
    results = EvaluationResults((len(members), len(members), len(controls)), found, 0, int(scores["alarms"]))
    return {
        "auc": population_attack(members, controls, np.linspace(0, 1, 2001)).roc_auc,
        "found": at[2],
        "found_at_01": at[1],
        "low": rate.value - rate.error,
        "high": rate.value + rate.error,
        "risk": results.risk().value,
    }


if __name__ == "__main__":
    print(json.dumps({"attack": attack, "judge": judge}[sys.argv[1]](np.load(sys.argv[2]))))
