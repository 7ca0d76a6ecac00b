"""Derived columns, the choice of features, and their encoding."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.tables import loaded, patients
from wareyard.errors import InputError
from wareyard.scenarios.data.cells.column import Column
from wareyard.scenarios.data.features.derive import derive
from wareyard.scenarios.data.settings import Derived

KEYS = {"target": "outcome", "party": "site", "min_rows": 10}
EVENTS = st.lists(
    st.tuples(st.integers(0, 2), st.integers(0, 30), st.integers(-99, 99)),
    min_size=1,
    unique_by=lambda e: e[:2],
)


def looking_back(op, rows, events):
    columns = dict(zip("stv", (Column("number", c) for c in np.array(events, float).T), strict=True))
    return derive("x", Derived(op, "v", rows, "s"), columns, "t").values


@given(EVENTS, st.integers(1, 4))
def test_lags_and_windows_equal_brute_force_over_the_past_alone(events, rows):
    pasts = [[v for s, t, v in sorted(events) if s == series and t < now] for series, now, _ in events]
    lags = [past[-rows] if len(past) >= rows else np.nan for past in pasts]
    means = [np.mean(past[-rows:]) if past else np.nan for past in pasts]
    np.testing.assert_array_equal(looking_back("lag", rows, events), lags)
    np.testing.assert_allclose(looking_back("window", rows, events), means, atol=1e-9)


def test_a_tie_in_time_is_refused():
    with pytest.raises(InputError, match="rows 1 and 3 are in one series"):
        looking_back("lag", 1, [(0, 5, 1), (1, 5, 2), (0, 5, 3)])


def test_calendar_parts_agree_with_pandas():
    when = pd.date_range("1968-11-30 23:00", periods=300, freq="97h").as_unit("s")
    columns = {
        "when": Column("date", when.asi8 / 86400),
        "month": Column("number", when.month.to_numpy(float)),
    }
    for op, values in {
        "year": when.year,
        "month": when.month,
        "weekday": when.day_of_week + 1,
        "hour": when.hour,
    }.items():
        assert (derive("x", Derived(op, "when"), columns, None).values == values).all()
    for source in columns:
        season, half = (derive("x", Derived(op, source), columns, None) for op in ("season", "half-year"))
        seasons = np.array(["winter", "spring", "summer", "autumn"])[when.month % 12 // 3]
        assert (np.array(season.labels)[season.values] == seasons).all()
        assert (half.values == (when.month > 6)).all()


def test_encoding_uses_the_training_rows_alone():
    table = patients()
    data = loaded(table=table, **KEYS)
    weights = table.weight[np.concatenate([part.train.ids for part in data.parts])]
    expected = ((table.weight[data.test.ids] - weights.mean()) / weights.std(ddof=0)).fillna(0)
    np.testing.assert_allclose(data.test.X[:, data.schema.columns.index("weight")], expected, atol=1e-6)
    diets = np.array(data.schema.columns)[list(data.schema.groups["diet"])]
    hot = data.test.X[:, data.schema.groups["diet"]]
    assert (hot.sum(axis=1) == 1).all()
    assert list(diets[hot.argmax(axis=1)]) == list("diet=" + table.diet[data.test.ids].fillna("(missing)"))
    assert list(np.array(data.schema.classes)[data.test.y]) == list(table.outcome[data.test.ids])


def test_useless_columns_are_dropped_with_the_reason():
    table = patients().assign(void=np.nan, unit="kg", code=[f"c{i}" for i in range(120)], tick=[1, None] * 60)
    data = loaded(table=table, **KEYS)
    for name, reason in {
        "void": "empty",
        "unit": "constant",
        "code": "identifier",
        "patient_id": "identifier",
    }.items():
        assert name not in data.schema.groups
        assert any(f"Dropped column '{name}'" in note and reason in note for note in data.notes)
    assert "tick" in data.schema.categorical
    assert "patient_id" in loaded(table=table, numeric="patient_id", **KEYS).schema.numeric


def test_only_the_commonest_of_many_categories_get_columns():
    table = patients(4000).assign(town=[f"town {i // 4 if i % 2 else i % 6}" for i in range(4000)])
    data = loaded(table=table, max_categories=3, **KEYS)
    assert data.schema.encodings["town"].categories == ("town 0", "town 2", "town 4")
    assert any("'town' has" in note and "max_categories" in note for note in data.notes)


def test_a_supplied_schema_pools_nothing():
    table, keys = patients(), {"features": ["age", "smoker"], **KEYS}
    assert len(loaded(table=table, **keys).schema.pooled) == 3
    schema = {"age": {"mean": 50, "scale": 10}, "smoker": {"categories": ["true", "false", "former"]}}
    data = loaded(table=table, schema=schema, classes=["well", "ill", "dead"], **keys)
    rows = table.loc[data.test.ids]
    assert data.schema.pooled == ()
    assert data.schema.classes == ("well", "ill", "dead")
    np.testing.assert_allclose(
        data.test.X, np.c_[(rows.age - 50) / 10, rows.smoker, ~rows.smoker, 0 * rows.age]
    )
    assert (data.test.y == (rows.outcome == "ill")).all()


def test_a_supplied_category_matches_in_any_spelling_and_unlisted_values_are_reported():
    table, schema = patients(), {"site": {"categories": ["LYON ", "Zu\u0308rich"]}}
    data = loaded(table=table, schema=schema, features="site", **KEYS)
    sites = table.site[data.test.ids]
    assert (np.c_[sites == "Lyon", sites == "Zürich"] == data.test.X).all()
    assert f"not list 'Porto', encoded as zeros in {(table.site == 'Porto').sum()} rows" in data.notes[-1]


def test_extreme_values_stay_finite():
    table = patients().assign(huge=np.linspace(-1, 1, 120) * 1.7e308, tiny=np.linspace(1, 2, 120) * 1e-300)
    data = loaded(table=table, features=["huge", "tiny"], **KEYS)
    np.testing.assert_allclose(np.vstack([part.train.X for part in data.parts]).std(axis=0), 1, rtol=1e-5)


@pytest.mark.parametrize(
    ("values", "task"),
    [
        ([0, 1, 2], "classification"),
        ([0.5, 1.5], "regression"),
        (range(30), "regression"),
        ("ab", "classification"),
    ],
)
def test_the_task_follows_from_the_target(values, task):
    assert loaded(table=patients().assign(outcome=np.resize(list(values), 120)), **KEYS).schema.task == task


def test_a_long_table_is_standardised_and_filled_as_a_whole():
    rng = np.random.default_rng(0)
    values = np.where(rng.random(20_000) < 0.05, np.nan, rng.normal(3, 2, 20_000))
    table = {"x": values, "site": rng.integers(2, size=20_000), "y": rng.normal(size=20_000)}
    data = loaded(table=table, target="y", party="site", features=["x"], max_rows=20_000)
    train = values[np.concatenate([part.train.ids for part in data.parts])]
    expected = np.nan_to_num((values - np.nanmean(train)) / np.nanstd(train))
    for rows in (data.test, *(part.train for part in data.parts)):
        np.testing.assert_allclose(rows.X[:, 0], expected[rows.ids], atol=1e-6)
    assert f"'x' ({np.isnan(values).sum():,})" in " ".join(data.notes)
