"""A target far from zero loses no digits, in a run or in the market that it saves."""

import json

import numpy as np
import pandas as pd
import pytest

import wareyard
from wareyard import InputError
from wareyard.folders import RunFolder
from wareyard.scenarios.config.loading import StoredPlan


def table(offset):
    rng = np.random.default_rng(0)
    a, b = rng.normal(20, 3, (2, 800))
    y = 2 * a - b + rng.normal(0, 0.1, 800) + offset
    return pd.DataFrame({"a": a, "b": b, "site": np.resize(list("pqrs"), 800), "y": y})


def run(out, offset, **settings):
    scenario = {"data": {"target": "y", "party": "site"}, "developers": {"learners": ["linear"]}}
    return wareyard.run(
        scenario, data=table(offset), out=out, settings=settings, backend="local", progress=False
    )


@pytest.mark.parametrize("offset", [1.7e9, -3e7, 1e12])
def test_the_losses_are_those_of_the_same_target_near_zero(tmp_path, offset):
    near, far = run(tmp_path / "near", 0).summary, run(tmp_path / "far", offset).summary
    assert far["loss"] == pytest.approx(near["loss"], rel=0.01)
    assert ["mean of 'y'" in " ".join(each["data"]["pooled"]) for each in (near, far)] == [False, True]


def test_a_saved_market_adds_the_offset_back_and_passes_it_on(tmp_path):
    first, rows = run(tmp_path / "first", 1.7e9), table(1.7e9)
    with wareyard.Market.open(first.folder) as market:
        encoded = market.encode(rows)
        match = market.search(encoded)
        for predicted in (match.predictions, match.predict(encoded)):
            assert np.abs(predicted - rows.y).mean() < 0.5
        with pytest.raises(InputError, match="target less 1700000020"):
            market.submit(match.onnx, wareyard.Specification.fit(encoded))
    load = {"market.load": str(first.folder)}
    shifted = run(tmp_path / "shifted", 1.7e9 + 5, **load)
    assert shifted.summary["loss"]["default"] == pytest.approx(5, abs=0.1)
    with pytest.raises(InputError, match=r"Set data\.offset to that"):
        run(tmp_path / "other", 1.7e9, **load, **{"data.offset": 0})


def test_a_run_that_was_stored_before_offsets_finds_its_data_again(tmp_path):
    folder = RunFolder(run(tmp_path, 1.7e9, **{"data.offset": 0}).folder)
    stored = json.loads(folder.scenario.read_text())
    del stored["scenario"]["data"]["offset"]
    folder.scenario.write_text(json.dumps(stored))
    assert StoredPlan.read(folder).load_data(table(1.7e9)).test.y.min() > 1e9


def test_known_labels_that_cover_every_row_are_refused_or_pointed_out(tmp_path):
    with pytest.raises(InputError, match="no user has more than 40 rows"):
        run(tmp_path / "all", 0, **{"users.known_labels": 40})
    rows = table(0).assign(site=["p"] * 200 + ["q"] * 600)
    scenario = {"data": {"target": "y", "party": "site"}, "developers": {"learners": ["linear"]}}
    settings = {"users.known_labels": 50}
    result = wareyard.run(
        scenario, data=rows, out=tmp_path / "one", settings=settings, backend="local", progress=False
    )
    assert "covers every row of 1 user" in result.summary["data"]["notes"][-1]
