"""What a user keeps of the scores that it computed."""

import numpy as np
from scipy.special import softmax

from wareyard.parties.user.user import Answer


def test_an_answer_keeps_the_class_shares_behind_each_set_of_predictions():
    logits, shares = np.array([[2.0, -1.0], [0.0, 3.0]]), np.array([[0.25, 0.75], [0.5, 0.5]])
    answer = Answer()
    answer.predict(shares, logits, shares, classifying=True)
    assert answer.predictions.tolist() == [1, 0] and answer.alone.tolist() == [0, 1]
    np.testing.assert_allclose(answer.alone_shares, softmax(logits, axis=1), rtol=1e-6)
    assert answer.shares.tolist() == shares.tolist() and answer.informed_shares is answer.shares


def test_values_are_their_own_scores():
    answer = Answer()
    answer.predict(np.array([[1.5], [-2.0]]), None, None, classifying=False)
    assert answer.predictions.tolist() == [1.5, -2.0] and answer.shares is answer.alone is None
