"""What users were told, as the scorer reports it."""

import json

import pytest

from support.audits import clinics
from support.small import wareyard
from wareyard.api.result import Result
from wareyard.api.run import make_study, play, score
from wareyard.folders import RunFolder
from wareyard.report import verdicts
from wareyard.report.page import write_report
from wareyard.scenarios.config.loading import make_plan


def test_estimates_are_set_beside_the_real_losses(tmp_path, monkeypatch):
    scenario = {
        "data": {"target": "x0", "party": "site", "min_rows": 20},
        "developers": {"learners": ["linear"]},
    }
    plan, folder = make_plan(scenario, data=clinics(4, 50, 2)), RunFolder(tmp_path)
    dataset = plan.load_data()
    study = make_study(plan, dataset, False)
    outcomes = play(plan, study, folder)
    score(plan, dataset, study, outcomes, folder)
    queries = json.loads(folder.details.read_bytes())["queries"]["default"]
    for query, times in zip(queries, (0.5, 0.8, 3.0, 100.0), strict=True):
        (answer,) = outcomes["default"][query["user"]]
        answer.estimate, answer.trusted = times * query["loss"], times < 2
        answer.interval = (answer.estimate / 1.5, answer.estimate * 1.5)
        answer.learnwares, answer.failure = ("generalist", 0), "lost" if times == 100 else None

    result = Result(score(plan, dataset, study, outcomes, folder), tmp_path)
    assert result.summary["estimates"] == {
        "default": pytest.approx({"queries": 3, "ratio": 0.8, "coverage": 1 / 3})
    }
    assert result.summary["queries"]["default"]["untrusted"] == 2
    first = result.queries().iloc[0]
    assert (first.learnwares, first.trusted) == (["generalist", 0], True)
    assert first.interval == pytest.approx([first.loss / 3, first.loss * 0.75])
    page = write_report(tmp_path).read_text(encoding="utf-8")
    assert "2 untrusted" in page
    monkeypatch.setattr("wareyard.api.run.run", lambda *_, **__: result)
    for text in (page, wareyard("run", "flights").out):
        assert (
            "default told its users that nothing in the market should be trusted, in 2 of 4 queries." in text
        )
        assert "random told" not in text
        assert (
            "default: the loss that users were told to expect is 0.80 times the real one (median), "
            "and 33% of the 90% intervals hold the real loss."
        ) in text


def test_a_lead_within_noise_is_not_called_a_win():
    tests = {"pooled": {"difference": -0.1, "p": 0.3}, "constant": {"difference": -2.0, "p": 0.01}}
    summary = {"metric": "RMSE", "paired": {"default": tests | {"oracle": {"difference": 1.0}}}}
    assert verdicts.defeats(summary) == []
    assert verdicts.undefeated(summary) == ["No baseline beats default. It has no clear lead over pooled."]
    tests["pooled"].update(difference=0.1, low=-0.1, high=0.3, rows="all")
    assert verdicts.undefeated(summary) == []
    assert verdicts.defeats(summary) == [
        "pooled beats default by 0.1: within noise (95% interval -0.1 to 0.3, p = 0.3)."
    ]
