"""The steps by which benchmarks/even.py reaches its verdicts."""

import importlib
from pathlib import Path

import numpy as np
import pytest

from support.markets import play_market, sites


@pytest.fixture
def even(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module("even")


def test_the_first_two_of_four_models_lose_what_a_delivery_of_two_does(even):
    def queries(count, change=None):
        settings = {"market.method": "rkme-task", "market.published_models": count}
        return play_market(settings, sites(3), change=change).details["queries"]["rkme-task"]

    studies = []
    four = queries(4, studies.append)
    derived = [losses[1] for losses in even.with_fewer_models(studies[0], four)]
    assert derived == pytest.approx([query["loss"] for query in queries(2)])


def test_each_question_takes_its_own_best_rival_and_corrects_its_tests(even):
    def repeat(seed):
        rivals = {f"{method} {count}": 9.0 for method in even.PUBLISHED for count in range(1, 5)}
        rivals |= {"elsi-hash 1": 5.0, "rkme-task 3": 2.0, "elsi-traverse 4": 4.0}
        ours = {"default": 3 + 0.1 * seed, "default-single": 4 + 0.3 * seed}
        losses = dict.fromkeys(even.MARKETS, rivals | ours) | {even.UNLABELLED: dict.fromkeys(ours, 7.0)}
        return {"losses": losses, "transfers": {}}

    text = even.tables({"toy": {seed: repeat(seed) for seed in range(3)}})
    rows = [line.strip("| ").split(" | ")[2:] for line in text.splitlines() if "| whole |" in line][1:]
    assert [(row[0], row[2], row[-1]) for row in rows] == [
        ("elsi-traverse × 4", "3.10", "better"),
        ("rkme-task × 3", "3.10", "worse"),
        ("elsi-hash × 1", "4.30", "no difference shown"),
        ("rkme-task × 3", "7.00", "no difference shown"),
        ("elsi-hash × 1", "7.00", "no difference shown"),
    ]
    # With two degrees of freedom, p = 1 − |t|/√(2 + t²), and the interval is 4.303 standard errors.
    t = 0.9 / (0.1 / np.sqrt(3))
    p = 1 - t / np.sqrt(2 + t**2)
    assert rows[0][3:6] == ["-0.90 ± 0.25", f"{p:.2g}", f"{3 * p:.2g}"]
