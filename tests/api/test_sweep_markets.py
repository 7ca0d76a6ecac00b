"""A sweep whose cells start from a saved market."""

import shutil

import pandas as pd
import pytest

import wareyard
from support.markets import sites
from support.shops import rows, slope
from wareyard import InputError, Market, Specification
from wareyard.api.sweeps.workers import Worker

SCENARIO = {
    "data": {"target": "y", "party": ["site"], "drop": ["site"], "min_rows": 20},
    "developers": {"learners": ["linear"]},
}
ROWS = [pd.DataFrame(rows(site), columns=["a", "b"]) for site in range(4)]
SPECIFICATIONS = [Specification.fit(each, size=4, gamma=0.2) for each in ROWS]


def save(path, offset=0.1):
    with Market() as market:
        for site in range(4):
            market.submit(slope(site + offset), SPECIFICATIONS[site], f"site {site}")
        market.save(path)
    return path


@pytest.fixture
def saved(tmp_path):
    return save(tmp_path / "market.sqlite")


def sweep(saved, name="out", branchings=(2,)):
    return wareyard.sweep(
        SCENARIO,
        data=sites(3),
        out=saved.parent / name,
        vary={"market.branching": branchings},
        settings={"market.load": str(saved)},
        backend="local",
        progress=False,
    )


def submit(saved):
    with Market.open(saved) as market:
        market.submit(slope(0), SPECIFICATIONS[0], "late")


def withdraw(saved):
    with Market.open(saved) as market:
        market.withdraw("site 1")


def rebuild_with_other_models(saved):
    saved.unlink()
    save(saved, offset=0.4)


@pytest.mark.parametrize("change", [submit, withdraw, rebuild_with_other_models])
def test_a_changed_market_is_refused_and_nothing_is_written(saved, change):
    sweep(saved)
    change(saved)
    files = {path: path.read_bytes() for path in (saved.parent / "out").rglob("*") if path.is_file()}
    for branchings in ([2], [2, 3]):
        with pytest.raises(InputError, match=r"market\.load: .*market\.sqlite has changed"):
            sweep(saved, branchings=branchings)
    assert files == {path: path.read_bytes() for path in (saved.parent / "out").rglob("*") if path.is_file()}


def test_a_sweep_that_kept_no_copy_goes_on_only_with_the_same_market(saved):
    first = sweep(saved)
    shutil.rmtree(saved.parent / "out/private")
    assert sweep(saved, branchings=[2, 3]).head(1).equals(first)
    shutil.rmtree(saved.parent / "out/private")
    submit(saved)
    with pytest.raises(InputError, match="has changed"):
        sweep(saved, branchings=[2, 3])


def test_a_search_in_between_leaves_the_table_as_it_would_have_been(saved):
    whole = sweep(saved, "whole", [2, 8])
    sweep(saved)
    before = saved.read_bytes()
    with Market.open(saved) as market:
        market.search(ROWS[1])
    assert saved.read_bytes() != before
    assert sweep(saved, branchings=[2, 8]).equals(whole)


def test_a_change_while_the_sweep_runs_reaches_no_cell(saved, monkeypatch):
    settings = {"market.load": str(saved), "market.branching": 3}
    alone = wareyard.run(
        SCENARIO,
        data=sites(3),
        out=saved.parent / "alone",
        settings=settings,
        backend="local",
        progress=False,
    )
    finish = Worker.finish
    monkeypatch.setattr(Worker, "finish", lambda *arguments: submit(saved) or finish(*arguments))
    assert sweep(saved, branchings=[3]).digest[0] == alone.digest
