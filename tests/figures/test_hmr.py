"""The suite of HMR's figures: its short cuts give what a run gives, and its tables name every loss."""

import numpy as np
import pytest

import wareyard
from benchmarks.figures.cases import Setup
from benchmarks.suites.hmr import rivals, tables, validation, ways
from benchmarks.suites.hmr.scenarios import SCENARIOS, WAYS
from benchmarks.suites.hmr.sizing import sized
from wareyard.scenarios.config.loading import make_plan

LOCAL = {"backend": "local", "progress": False}


@pytest.mark.slow
def test_ways_that_share_their_first_models_give_what_separate_runs_give(tmp_path):
    found = ways.measure(Setup(None, None), "digits", 0, ["default", "paper", "no-rows"])
    assert found["default"]["examples"] > found["no-rows"]["examples"] == 0
    for way, figures in found.items():
        summary = wareyard.run("digits", out=tmp_path / way, settings=WAYS[way], **LOCAL).summary
        (own,) = summary["calibration"].values()
        assert figures.items() < (own | summary["accuracy"]).items()


@pytest.mark.slow
@pytest.mark.parametrize("rival", tables.RIVALS)
def test_a_rival_spends_nearly_the_bytes_and_a_run_repeats_its_result(rival, tmp_path):
    plan = make_plan("hmr-toy", seed=100)
    dataset, candidates = plan.load_data(), rivals.CANDIDATES[rival, "few"]
    second_is_best = [place == 1 for place in range(len(candidates))]
    found = rivals.best_that_fits(plan, dataset, 30_000, rival, second_is_best)
    assert 0.85 * 30_000 < found["bytes"] <= 30_000
    assert candidates[1].items() < found["settings"][rival].items()
    settings = {"rivals": found["settings"]}
    run = wareyard.run("hmr-toy", out=tmp_path, seed=100, settings=settings, baselines=True, **LOCAL)
    assert run.summary["calibration"][rival].items() < found.items()
    assert "the least that it can send" in sized(plan, dataset, 500, rival, {})["reason"]


def test_validation_rows_are_neither_test_rows_nor_trained_on():
    plan, held = validation.load("hmr-toy")
    trained = np.concatenate([part.train.ids for part in held.parts])
    assert len(held.test)
    assert not np.isin(held.test.ids, [*trained, *plan.load_data().test.ids]).any()


def test_every_scenario_that_a_rival_wins_is_named_and_counted():
    ours = {"accuracy": 0.8, "examples": 0, "bytes": 1000, "seconds": 1, "before": 0.5, "pooled": 0.81}
    values = {"hmr-unlimited/digits": [ours]}
    for name in SCENARIOS:
        values |= {case.name: dict.fromkeys(case.arguments[-1], ours) for case in ways.cases(name)}
        values[f"hmr-rivals/{name}"] = {rival: [{"accuracy": 0.8}] for rival in tables.RIVALS}
    assert "FedAvgM leads on no scenario, and the statistics on no scenario" in tables.losses(values)

    values["hmr-rivals/digits"] = {"fedavg": [{"accuracy": 0.8002}], "statistics": [{"accuracy": 0.81}]}
    values["hmr-rivals/scripts"] = {"fedavg": [{"accuracy": None}], "statistics": [{"accuracy": 0.83}]}
    expected = "FedAvgM leads on `digits` (0.02), and the statistics on `scripts` (3.0) and `digits` (1.0)"
    assert expected in tables.losses(values)
    assert "ahead on 2 of 16 scenarios, by up to 3.0 points" in tables.readme_losses(values)
