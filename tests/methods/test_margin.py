from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wareyard.methods.hmr.margin import NOBODY, LocalScores, additive_update, margins, predict

SEEDS = st.integers(0, 2**32)


def test_the_posters_worked_example():
    # The poster counts classes from 1, so class 0 is held by nobody.
    parties = [
        LocalScores(np.array([1, 2, 3]), np.array([[2 / 7, 4 / 7, 1 / 7]])),
        LocalScores(np.array([3, 4]), np.array([[1 / 4, 3 / 4]])),
    ]
    assert predict(parties, 1, 5) == [4]
    found = margins(parties, np.array([2]), 5)
    assert found.margin == pytest.approx([-5 / 28])
    assert (found.positive, found.negative, found.rival) == ([0], [1], [4])


@given(SEEDS, st.integers(1, 5), st.integers(1, 6))
def test_margins_match_brute_force(seed, count, classes):
    rng = np.random.default_rng(seed)
    sets = [np.sort(rng.permutation(classes)[: rng.integers(1, classes + 1)]) for _ in range(count)]
    # Few distinct values, of both signs, so that ties are common.
    parties = [LocalScores(own, rng.integers(-3, 4, (20, len(own))) / 4) for own in sets]
    y = rng.integers(classes, size=20)
    found, predicted = margins(parties, y, classes), predict(parties, 20, classes)

    for row, label in enumerate(y):
        h = {
            (i, c): part.scores[row, k] for i, part in enumerate(parties) for k, c in enumerate(part.classes)
        }
        right = [score for (_, c), score in h.items() if c == label]
        wrong = [score for (_, c), score in h.items() if c != label]
        assert found.margin[row] == (max(right) - max(wrong, default=-np.inf) if right else -np.inf)
        assert h[found.positive[row], label] == max(right) if right else found.positive[row] == NOBODY
        assert (
            h[found.negative[row], found.rival[row]] == max(wrong) if wrong else found.negative[row] == NOBODY
        )
        if found.margin[row] != 0:
            assert (predicted[row] == label) == (found.margin[row] > 0)


@given(SEEDS, st.integers(2, 6), st.floats(0.001, 10))
def test_theorem_1_the_additive_update_raises_the_margin_by_the_step(seed, classes, step):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=4)
    x /= np.linalg.norm(x)

    def measure(weights, y):
        parties = [LocalScores(np.arange(classes), x[None] @ w) for w in weights]
        return [field[0] for field in margins(parties, np.array([y]), classes)]

    for _, y in product(range(3), range(classes)):
        weights = list(rng.normal(size=(2, 4, classes)))
        before, positive, negative, rival = measure(weights, y)
        weights[positive] = additive_update(weights[positive], x, y, None, step)
        weights[negative] = additive_update(weights[negative], x, None, rival, step)
        after = measure(weights, y)[0]
        assert before + step - 1e-9 <= after <= before + 2 * step + 1e-9
        assert x @ weights[negative][:, rival] == pytest.approx(
            x @ weights[positive][:, y] - before - 2 * step
        )
