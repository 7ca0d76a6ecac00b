"""Reference models, the joint attack, planted rows, and trials of the mechanisms."""

import math

import numpy as np
import pytest
from scipy import stats

from support.audits import clinics, one, run, run_market, select
from wareyard.api.result import Result
from wareyard.audit.attacks import trials
from wareyard.audit.attacks.candidates import Game
from wareyard.audit.attacks.joint import join
from wareyard.audit.findings.planted import bound_from_guesses, one_run_bound
from wareyard.audit.findings.statistics import Scored, rank_test
from wareyard.cache import forget_everything
from wareyard.errors import InputError
from wareyard.methods.privacy import scales
from wareyard.methods.privacy.gaussian import Gaussian
from wareyard.progress import SILENT
from wareyard.scenarios.config.loading import make_plan
from wareyard.scenarios.data.rows import Rows

MODELS = {"observer": "market", "payload": "model"}
PRIVATE = {"data": {"target": "y", "party": ["site"], "drop": ["site"]}, "privacy": {"epsilon": 1}}
FOR_DEVELOPERS = ["specification", "weights", "labels", "private-linear", "private-network"]


@pytest.fixture(scope="module")
def memorising(tmp_path_factory):
    settings = {"developers.learners": ["linear", "lightgbm"], "privacy.planted": 20}
    done = run_market(tmp_path_factory.mktemp("memorising"), settings, clinics(6, 300))
    return done, done.audit()


def test_references_find_more_than_the_loss_does_and_the_joint_attack_no_fewer(memorising):
    _, audited = memorising
    found = {
        each["method"]: each for each in select(audited, observer="market", lane="setup", attack="membership")
    }
    plain = max(found[method]["tpr_at_1_percent"] for method in ("loss", "calibrated loss", "least loss"))
    assert found["reference models"]["tpr_at_1_percent"] > max(2 * plain, 0.08)
    assert found["joint"]["auc"] > max(each["auc"] for name, each in found.items() if name != "joint")
    assert "privacy.epsilon" in found["joint"]["remedy"]


def test_planted_rows_bound_epsilon_and_count_as_no_ordinary_member(memorising):
    done, audited = memorising
    finding = one(audited, **MODELS, method="reference models")
    assert (finding["planted"], finding["members"]) == (6 * 20, 6 * 180)
    assert 1 < finding["epsilon_from_planted"] <= finding["epsilon_lower_bound"]
    assert [len(part.train) for part in done.dataset.parts] == [200] * 6

    assert Result(done.summary, done.folder).split()["row"].tolist() == list(range(1800))


def test_an_effort_of_zero_trains_no_reference_and_says_so(memorising):
    done, _ = memorising
    audited = done.audit(effort=0)
    assert not select(audited, method="reference models")
    assert any("effort is 0" in each for each in audited["not_checked"])
    for wrong in (-1, 1.5, 65, True):
        with pytest.raises(InputError, match="effort must be"):
            done.audit(effort=wrong)


def test_a_learner_that_the_folder_names_is_not_run_and_another_stands_in(tmp_path, monkeypatch):
    learner = {
        "kind": "estimator",
        "path": "lightgbm.LGBMClassifier",
        "params": {"verbose": -1, "n_estimators": 30},
    }
    done = run_market(tmp_path, {"developers.learners": [learner]}, clinics(3, 300))
    monkeypatch.setattr("lightgbm.LGBMClassifier.fit", lambda *_: pytest.fail("It ran the run's code."))
    audited = done.audit()
    assert one(audited, **MODELS, method="reference models")["verdict"] == "leak"
    assert any("'lightgbm.LGBMClassifier'" in each for each in audited["not_checked"])


def games(count, rng, rows=60):
    nothing = Rows(np.zeros((rows, 1)), np.zeros(rows), np.arange(rows))
    return [Game.deal(nothing, nothing, rng) for _ in range(count)]


def test_the_joint_attack_learns_which_scores_tell():
    rng, parts = np.random.default_rng(0), {}
    for nth, game in enumerate(games(60, rng)):
        shifts = {"a": 0.8, "b": 0.8, "noise": 0.0, "backwards": -0.8}
        parts[str(nth)] = (
            game,
            {("model", k): game.judge(rng.normal(size=120) + s * game.member) for k, s in shifts.items()},
        )
    later = Scored.pool(list(join(parts).values())[20:])
    assert later.auc()[0] == pytest.approx(stats.norm.cdf(0.8 * math.sqrt(3 / 2)), abs=0.025)


def test_practice_on_other_parties_raises_no_false_alarms():
    rng, alarms = np.random.default_rng(1), 0
    for _ in range(300):
        parts = {
            str(nth): (game, {("model", k): game.judge(rng.normal(size=120)) for k in "abcd"})
            for nth, game in enumerate(games(4, rng))
        }
        alarms += rank_test(list(join(parts).values())) <= 0.05
    assert alarms <= stats.binom.ppf(0.975, 300, 0.05)


def test_the_one_run_bound_is_the_papers():
    """The worked examples of Steinke, Nasr and Jagielski."""
    assert bound_from_guesses(75, 100, 100, 0, 0.05) == pytest.approx(0.702, abs=0.001)
    assert bound_from_guesses(75, 100, 100, 1e-4, 0.05) == pytest.approx(0.699, abs=0.001)
    assert bound_from_guesses(75, 100, 1000, 1e-4, 0.05) == pytest.approx(0.673, abs=0.001)
    assert bound_from_guesses(0, 0, 10, 1e-5, 0.05) == 0


def test_the_one_run_bound_comes_close_to_randomised_response_and_seldom_passes_it():
    rng = np.random.default_rng(2)
    truthful = 1 / (1 + math.exp(-2))
    bounds = np.array(
        [one_run_bound(np.where(rng.random(600) < truthful, 1, -1), 0, 0.05, rng) for _ in range(60)]
    )
    assert (bounds > 2).mean() <= 0.05 and np.median(bounds) > 1.6


def weakened(monkeypatch, factor):
    noise = Gaussian.noise
    monkeypatch.setattr(Gaussian, "noise", lambda *arguments: factor * noise(*arguments))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "classifying", "mechanisms"),
    [
        ("market", True, FOR_DEVELOPERS),
        pytest.param("market", False, [*FOR_DEVELOPERS, "target scaling"], marks=pytest.mark.slow),
        ("hmr", True, ["class counts", "stand-ins"]),
    ],
)
@pytest.mark.parametrize("factor", [1, 0.1])
@pytest.mark.parametrize("epsilon", [1, pytest.param(8, marks=pytest.mark.slow)])
def test_trials_catch_each_mechanism_with_a_tenth_of_its_noise_and_no_sound_one(
    monkeypatch, kind, classifying, mechanisms, factor, epsilon
):
    weakened(monkeypatch, factor)
    scenario = make_plan(PRIVATE | {"kind": kind, "privacy": {"epsilon": epsilon}}).scenario
    tried = trials.try_mechanisms(scenario, classifying, 1, SILENT)
    caught = {each.mechanism: each.epsilon_lower_bound > each.epsilon_stated for each in tried}
    assert caught == dict.fromkeys(mechanisms, factor < 1)


def test_trials_catch_a_row_that_reaches_the_result_without_noise(monkeypatch):
    monkeypatch.setattr(trials, "TRIALS_PER_EFFORT", 40)
    monkeypatch.setattr(scales, "centre_and_radius", lambda X, radius, curator: (X.mean(axis=0), radius))
    _, stand_ins = trials.try_mechanisms(make_plan(PRIVATE | {"kind": "hmr"}).scenario, True, 1, SILENT)
    assert stand_ins.right == 40 and stand_ins.epsilon_lower_bound > 1


@pytest.mark.slow
@pytest.mark.parametrize("factor", [1, 0.01])
def test_a_run_with_too_little_noise_breaks_its_stated_epsilon_by_its_own_planted_rows(
    tmp_path, monkeypatch, factor
):

    with monkeypatch.context() as during_the_run:
        weakened(during_the_run, factor)
        forget_everything()
        done = run(tmp_path, PRIVATE, {"privacy.planted": 15, "privacy.epsilon": 0.5}, clinics(24, 150, 20))
        forget_everything()
    audited = done.audit()
    assert audited["privacy"] == done.summary["privacy"]
    assert (max(each.get("epsilon_from_planted", 0) for each in audited["findings"]) > 0.5) == (factor < 1)
    assert {each["limit"] for each in audited["policy"]["broken"]} == (
        {"stated_epsilon"} if factor < 1 else set()
    )
