import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from wareyard.audit.findings.statistics import (
    Scored,
    clopper_pearson,
    closeness_test,
    epsilon_lower_bound,
    holm,
    rank_test,
    sum_test,
    wilson,
)

scores = st.lists(st.integers(0, 6), min_size=1, max_size=25).map(lambda values: np.array(values, float))


@pytest.mark.parametrize(("hits", "trials"), [(0, 10), (10, 10), (1, 3000), (37, 120)])
def test_intervals_agree_with_scipy(hits, trials):
    test = stats.binomtest(hits, trials)
    assert wilson(hits, trials) == pytest.approx(test.proportion_ci(method="wilson"))
    assert clopper_pearson(hits, trials) == pytest.approx(test.proportion_ci(method="exact"))


def test_no_hits_has_the_closed_form_upper_end():
    assert clopper_pearson(0, 300)[1] == pytest.approx(1 - 0.025 ** (1 / 300))


def test_holm_on_a_worked_example():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([]) == []


@given(scores, scores)
def test_auc_counts_pairs(members, controls):
    pairs = np.sign(members[:, None] - controls) / 2 + 0.5
    area, (low, high) = Scored(members, controls).auc()
    assert area == pytest.approx(pairs.mean())
    assert low <= area <= high


@given(scores, scores, st.sampled_from([0.0, 0.1, 0.25, 1.0]))
def test_tpr_is_the_best_of_the_thresholds_that_keep_the_false_alarms(members, controls, rate):
    allowed = [t for t in np.arange(-1, 7) if (controls > t).mean() <= rate]
    assert Scored(members, controls).tpr(rate)[0] == max((members > t).mean() for t in allowed)


def test_intervals_cover_the_true_auc_and_tpr():
    rng = np.random.default_rng(0)
    auc, tpr = stats.norm.cdf(1.5 / math.sqrt(2)), stats.norm.sf(stats.norm.isf(0.01) - 1.5)
    covered = np.zeros(2)
    for _ in range(300):
        scored = Scored(rng.normal(1.5, size=2000), rng.normal(size=500))
        (low, high), (least, most) = scored.auc()[1], scored.tpr(0.01)[1]
        covered += [low <= auc <= high, least <= tpr <= most]
    assert (covered / 300 > 0.92).all()


def test_sum_test_follows_the_permutation_distribution_of_skewed_values():
    rng = np.random.default_rng(1)
    values = rng.exponential(size=200) ** 2
    shuffles = rng.permuted(np.tile(values, (20_000, 1)), axis=1)
    shuffles = shuffles[np.argsort(-shuffles[:, :30].sum(axis=1))]
    for share in (0.01, 0.05):
        members, controls = np.split(shuffles[round(share * len(shuffles))], [30])
        assert sum_test([Scored(members, controls)]) == pytest.approx(share, rel=0.3)


def test_rank_test_of_one_party_is_mann_whitney():
    rng = np.random.default_rng(2)
    members, controls = rng.normal(0.3, size=200), rng.normal(size=50)
    expected = stats.mannwhitneyu(members, controls, alternative="greater", use_continuity=True).pvalue
    assert rank_test([Scored(members, controls)]) == pytest.approx(expected)


def test_parties_that_merely_differ_raise_no_alarm():
    """Thrown together, these scores look like a leak: the party with more members also scores higher."""
    rng = np.random.default_rng(3)
    alarms, areas = 0, []
    for _ in range(400):
        parties = [
            Scored(rng.normal(5, size=90), rng.normal(5, size=10)),
            Scored(rng.normal(size=30), rng.normal(size=70)),
        ]
        alarms += rank_test(parties) <= 0.05
        areas.append(Scored.pool(parties).auc()[0])
    assert np.mean(areas) == pytest.approx(0.5, abs=0.015)
    assert 8 <= alarms <= 32


@pytest.mark.parametrize("dimension", [1, 2, 10])
def test_chance_near_copies_raise_few_alarms_in_any_dimension(dimension):
    rng = np.random.default_rng(5)
    ratios = rng.random((500, 250)) ** (1 / dimension)
    alarms = [closeness_test([Scored(each[:200], each[200:])], 0.25) <= 0.05 for each in ratios]
    assert np.mean(alarms) <= 0.07


def test_one_exact_copy_is_a_leak_unless_a_control_has_one_too():
    members = np.array([0.0, *[np.inf] * 99])
    assert closeness_test([Scored(members, np.full(25, np.inf))], 0.25) == 0
    assert closeness_test([Scored(members, members[:25])], 0.25) > 0.5


def test_ties_everywhere_are_no_evidence():
    assert rank_test([Scored(np.ones(9), np.ones(4))]) == 1.0


def test_epsilon_bound_comes_close_to_randomised_response_and_seldom_passes_it():
    rng = np.random.default_rng(4)
    truthful = 1 / (1 + math.exp(-2.0))
    bounds = np.array(
        [
            epsilon_lower_bound(
                Scored(1.0 * (rng.random(3000) < truthful), 1.0 * (rng.random(3000) > truthful)), 0.0, rng
            )
            for _ in range(60)
        ]
    )
    assert (bounds > 2).mean() <= 0.05
    assert np.median(bounds) > 1.7


@pytest.mark.parametrize(("members", "controls"), [(100, 100), (400, 100), (30, 2000), (5, 5), (2, 60)])
def test_rare_events_never_get_much_too_small_a_p(members, controls):
    total = members + controls
    for events in range(1, min(total, 25)):
        for held in range(max(1, events - controls), min(events, members) + 1):
            exact = stats.hypergeom.sf(held - 1, total, events, members)
            scored = Scored(1.0 * (np.arange(members) < held), 1.0 * (np.arange(controls) < events - held))
            for test in (sum_test, rank_test):
                assert test([scored]) >= min(0.8 * exact, 0.051), (events, held)


def test_three_events_that_all_fall_to_members_are_no_finding():
    """A fair coin does that one time in eight. The normal curve said one in 24."""
    assert rank_test([Scored(1.0 * (np.arange(500) < 3), np.zeros(500))]) == pytest.approx(1 / 8, abs=0.005)


def test_rare_events_across_parties_follow_their_exact_sum():
    parties = [Scored(np.array([1.0, *[0] * 49]), np.zeros(50))] * 6
    assert 1 / 64 <= sum_test(parties) < 1.5 / 64
