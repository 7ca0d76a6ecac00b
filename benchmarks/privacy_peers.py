"""Privacy Meter's and Anonymeter's figures for a file of scores. privacy_checks.py runs it in their Python."""

import json
import sys

import numpy as np
from anonymeter.stats.confidence import EvaluationResults, success_rate
from privacy_meter.hypothesis_test import linear_itp_threshold_func
from privacy_meter.metric import PopulationMetric


def population_attack(members, controls, rates):
    """Its signals are losses, so lower says "member". They are handed over in place of a model."""
    metric = PopulationMetric.__new__(PopulationMetric)
    metric.member_signals, metric.non_member_signals, metric.reference_signals = (
        -members,
        -controls,
        -controls,
    )
    metric.hypothesis_test_func = linear_itp_threshold_func
    return metric.run_metric(np.array(rates))[0]


def main():
    case = np.load(sys.argv[1])
    members, controls, found = case["members"], case["controls"], int(case["found"])
    at = population_attack(members, controls, [0, 0.001, 0.01, 1]).tp / len(members)
    rate = success_rate(len(members), found, 0.95)
    results = EvaluationResults((len(members), len(members), len(controls)), found, 0, int(case["alarms"]))
    figures = {
        "AUC": ("Privacy Meter", population_attack(members, controls, np.linspace(0, 1, 2001)).roc_auc),
        "found at 1%": ("Privacy Meter", at[2]),
        "found at 0.1%": ("Privacy Meter", at[1]),
        "Wilson, low": ("Anonymeter", rate.value - rate.error),
        "Wilson, high": ("Anonymeter", rate.value + rate.error),
        "risk": ("Anonymeter", results.risk().value),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
