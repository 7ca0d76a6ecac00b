"""The paired test, against Student's and against its own promise."""

import numpy as np
import pytest
from scipy import stats

from wareyard.methods.paired import paired_test

GAPS = np.array([0.3, -0.1, 0.7, 0.2, 0.4])


@pytest.mark.parametrize(
    ("gaps", "sources"),
    [
        (GAPS, None),
        (GAPS, [{part: 10 + part} for part in range(5)]),
        (GAPS.repeat(3), [{part: 7} for part in np.arange(5).repeat(3)]),
    ],
    ids=["no sources", "no common source", "three copies of each"],
)
def test_it_is_students_test_of_the_independent_pairs(gaps, sources):
    student = stats.ttest_1samp(GAPS, 0)
    assert paired_test(gaps, sources) == pytest.approx(
        (GAPS.mean(), *student.confidence_interval(), student.pvalue, len(gaps))
    )


def test_intervals_cover_where_users_mix_the_same_parts_and_students_do_not():
    rng = np.random.default_rng(0)
    parts = [rng.choice(10, 3, replace=False) for _ in range(40)]
    sources = [dict.fromkeys(each.tolist(), 1) for each in parts]
    draws = [rng.normal(size=10)[parts].mean(axis=1) for _ in range(500)]
    assert 0.92 < np.mean([paired_test(each, sources).p > 0.05 for each in draws]) < 0.98
    assert np.mean([paired_test(each).p > 0.05 for each in draws]) < 0.7


def test_one_source_is_no_evidence_and_no_gap_is_no_difference():
    assert paired_test([1.0, 3.0], [{"a": 1, "b": 2}, {"a": 2, "b": 4}]) == (2, None, None, None, 2)
    assert paired_test([1.0]) == (1, None, None, None, 1)
    assert paired_test([0.0, 0.0]) == (0, 0, 0, 1, 2)
