"""Who gets which rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.tables import loaded
from wareyard.errors import InputError
from wareyard.scenarios.data.builtin import TOY_GAP, hmr_toy
from wareyard.scenarios.data.partition.partitioners import ranked
from wareyard.scenarios.data.partition.split import stratified

N = 1400
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "a": RNG.normal(size=N) + 20 * (np.arange(N) % 7),
        "day": np.arange(N) // 4,
        "site": RNG.choice(list("pqrst"), N),
        "y": np.arange(N) % 4,
    }
)


def parts_of(**keys):
    return loaded(**{"table": TABLE, "target": "y", "min_rows": 20, **keys})


def held(part):
    return np.concatenate([part.train.ids, part.test.ids])


@pytest.mark.parametrize("by", ["dirichlet", "clusters", "time"])
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_seven_parties_hold_each_row_once(by, task):
    data = parts_of(partition={"by": by, "parties": 7}, task=task, time="day")
    assert len(data.parts) == 7
    assert sorted(np.concatenate([held(part) for part in data.parts])) == list(range(N))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"partition": {"by": "clusters", "parties": 100}}, "100 parties of at least 20 rows"),
        ({"partition": {"by": "dirichlet", "parties": 60, "alpha": 0.01}}, "Raise data.partition.alpha"),
        ({"partition": {"by": "time", "parties": 7}, "time": "y"}, "4 distinct times"),
        ({"partition": {"by": "classes", "classes": [[0], [9]]}}, "no class '9'"),
        (
            {"partition": {"by": "classes", "classes": [[0], [0]], "shares": [[99], [1]]}},
            "'party-2' would have",
        ),
        ({"party": "site", "min_rows": 1000}, "No party has 1000 rows.*Add min_rows = 20 under"),
        ({"party": "sight"}, "Did you mean 'site'"),
        ({"party": "site", "features": ["a", "y"]}, "give the answer away"),
        ({"party": "site", "kind": "hmr", "task": "regression"}, "needs classes"),
        ({"party": "site", "kind": "hmr", "keep": {"site": ["p"]}}, "at least two parties"),
        ({"party": "site", "kind": "hmr", "target": "a"}, "needs classes"),
        ({}, "who holds which rows"),
    ],
)
def test_refusals_give_the_reason(keys, cause):
    with pytest.raises(InputError, match=cause):
        parts_of(**keys)


def test_class_lists_share_in_proportion():
    data = parts_of(
        kind="hmr", partition={"by": "classes", "classes": [[0, 1], [1, 2]], "shares": [[1, 4], [1, 1]]}
    )
    counts = [np.bincount(TABLE.y[held(part)], minlength=4).tolist() for part in data.parts]
    assert counts == [[350, 280, 0, 0], [0, 70, 350, 0]]
    assert data.schema.classes == ("0", "1", "2")
    assert np.bincount(data.test.y).tolist() == [70, 70, 70]
    assert "Dropped 350 rows of classes that no party holds." in data.notes


def test_a_smaller_alpha_skews_more():
    def purity(alpha):
        parts = parts_of(partition={"by": "dirichlet", "parties": 4, "alpha": alpha}).parts
        return np.mean([np.bincount(part.train.y).max() / len(part.train) for part in parts])

    assert purity(0.1) > 0.5 > 0.35 > purity(100)


def test_clusters_find_the_clusters():
    data = parts_of(partition={"by": "clusters", "parties": 7}, features="a")
    assert all(len(set(held(part) % 7)) == 1 for part in data.parts)


def test_periods_follow_each_other_and_test_rows_are_the_latest():
    data = parts_of(partition={"by": "time", "parties": 7}, time="day")
    days = [TABLE.day[rows.ids] for part in data.parts for rows in (part.train, part.test)]
    assert [len(stretch) for stretch in days] == [160, 40] * 7
    assert all(days[i].max() < days[i + 1].min() for i in range(13))


def test_a_small_party_is_left_out_and_named():
    data = parts_of(table=TABLE.assign(site=["tiny"] * 3 + list(TABLE.site[3:])), party="site")
    assert [part.name for part in data.parts] == list("pqrst")
    assert any("'tiny' (3)" in note for note in data.notes)
    assert (data.rows_read, data.rows_used) == (N, N - 3)


def test_max_rows_leaves_spare_rows_that_nobody_holds():
    data = parts_of(party="site", max_rows=100)
    for part in data.parts:
        spare = data.spare[part.name]
        assert (len(part.train), len(part.test), len(spare)) == (80, 20, 100)
        assert len({*held(part), *spare.ids}) == 200
        assert set(TABLE.site[[*held(part), *spare.ids]]) == {part.name}


def test_the_seed_alone_decides_the_split():
    first, again, other = (parts_of(party="site", seed=seed).fingerprint for seed in (1, 1, 2))
    assert first == again != other


def test_mixed_users_draw_evenly_on_test_rows():
    plain, data = parts_of(party="site"), parts_of(party="site", users={"mix": 3, "rows": 30, "count": 12})
    assert len(dict(data.users)) == 12
    for _, rows in data.users:
        assert TABLE.site[rows.ids].value_counts().tolist() == [10, 10, 10]
        assert set(rows.ids) <= set(plain.test.ids)
        assert (rows.y == TABLE.y[rows.ids]).all()
    assert all((a.train.X == b.train.X).all() for a, b in zip(plain.parts, data.parts, strict=True))


def test_unseen_parts_have_no_developer_and_leave_no_mark_on_the_schema():
    data = parts_of(party="site", users={"unseen": 0.4})
    seen = tuple(part.name for part in data.parts)
    assert (len(seen), len(data.users)) == (3, 2)
    assert not {site for _, rows in data.users for site in TABLE.site[rows.ids]} & set(seen)
    assert data.schema.encodings["site"].categories == seen


@given(st.lists(st.integers(0, 3), min_size=1))
def test_stratified_order_keeps_two_classes_in_step(classes):
    classes = np.array(classes) % 2
    order = stratified(np.arange(len(classes)), classes)
    assert sorted(order) == list(range(len(classes)))
    assert np.abs(np.cumsum(classes[order]) - classes.mean() * np.arange(1, len(classes) + 1)).max() <= 1


def test_the_toy_has_five_equal_classes_with_gaps_between():
    toy = hmr_toy(0)
    points, label = np.c_[toy.columns["x1"].values, toy.columns["x2"].values], toy.columns["label"].values
    assert np.bincount(label[toy.is_test]).tolist() == np.bincount(label[~toy.is_test]).tolist() == [200] * 5
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    assert distances[label[:, None] != label].min() > 2 * TOY_GAP
    probes = [(-1, 0.5), (-1, -0.5), (1.2, -0.5), (0.8, 0.5), (0, 1.3)]
    assert [label[np.linalg.norm(points - probe, axis=1).argmin()] for probe in probes] == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(("low", "high"), [(0, 1), (3, 40), (-1, 40), (0, 10**12)])
def test_codes_are_ranked_as_sorting_would_rank_them(low, high):
    codes = [*np.random.default_rng(0).integers(low, high, 60).tolist(), low]
    distinct, places = ranked(np.array(codes))
    assert distinct.tolist() == sorted(set(codes))
    assert places.tolist() == [sorted(set(codes)).index(code) for code in codes]
