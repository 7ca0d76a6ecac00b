import json

import numpy as np
import pytest

import wareyard
from benchmarks.figures.cases import Setup
from benchmarks.suites.privacy import noise, null, tree
from benchmarks.suites.privacy.runs import Run
from wareyard.scenarios.config.loading import make_plan


def generated(rows, **more):
    return {"data": {"source": "generated", "generated": {"parts": 3, "rows": rows}, **more}}


@pytest.mark.slow
def test_the_suites_short_cut_gives_the_figures_of_the_two_commands(tmp_path):
    scenario, settings = generated(200), {"developers.learners": ["linear"], "policy.max_auc": 0.6}
    run = Run(Setup(None, None, tmp_path), scenario, settings, seed=1)
    done = wareyard.run(
        scenario, settings=settings, seed=1, out=tmp_path / "run", backend="local", progress=False
    )
    ours, theirs = run.audit(), wareyard.audit_run(done.folder, workers=1, report=False)
    assert run.summary() == done.summary
    assert any("auc" in each for each in ours["findings"])
    assert json.loads(json.dumps([ours["findings"], ours["policy"]])) == json.loads(
        json.dumps([theirs["findings"], theirs["policy"]])
    )


def test_nobody_held_the_rows_that_a_null_audit_is_told_are_members():
    real = make_plan(generated(600, max_rows=200)).load_data()
    told = null.strangers(real, np.random.default_rng(0))

    def held(dataset):
        holdings = [*(part.train for part in dataset.parts), *(rows for _, rows in dataset.users)]
        return {row for rows in holdings for row in rows.ids.tolist()}

    assert held(told) and held(told).isdisjoint(held(real))


@pytest.mark.parametrize(
    ("named", "broken_without", "words"),
    [
        (["a"], False, "names it alone"),
        (["a", "b"], False, "is broken but does not name it alone"),
        ([], False, "misses it"),
        (["a"], True, "is broken even without the tree"),
    ],
)
def test_the_policy_gets_credit_only_for_naming_the_tree_and_nothing_else(named, broken_without, words):
    grown = {"developers": 9, "trees": ["a"], "broken": bool(named), "named": named}
    runs = {"with": grown, "without": {"broken": broken_without}}
    values = {f"grown-tree/{name}/{each}": run for name in tree.MARKETS for each, run in runs.items()}
    assert tree.grown_tree(values).startswith(f"{words} among 9")


def test_a_sound_mechanism_that_is_blamed_is_counted():
    values = {case.name: {"one": [8, 3], "other": [8, 3]} for case in noise.SUITE.cases}
    assert "blame none" in noise.too_little_noise(values)
    values["too-little-noise/8/1/all"]["one"] = [8, 9]
    assert "blame 1 " in noise.too_little_noise(values)
