import pytest

from wareyard import cache


@pytest.fixture
def made():
    yield []
    cache.set_budget(cache.MOST_BYTES)


def squares(made, *numbers):
    def make(keys):
        made.append([number for _, number in keys])
        return [number**2 or None for _, number in keys]

    return cache.remembered_each([("square", each) for each in numbers], make, lambda _: 1000)


def test_only_the_missing_values_are_made_and_each_once(made):
    cache.forget_everything()
    assert squares(made, 2, 0, 2) == [4, None, 4]
    assert squares(made, 3, 0, 2) == [9, None, 4]
    assert cache.remembered(("square", 3), lambda: -1) == 9
    assert made == [[2, 0], [3]]


def test_values_that_do_not_fit_together_are_still_all_given(made):
    cache.set_budget(2000)
    assert squares(made, 1, 2, 3) == [1, 4, 9]
    assert squares(made, 1, 2, 3) == [1, 4, 9]
    assert made == [[1, 2, 3], [1, 2]]
