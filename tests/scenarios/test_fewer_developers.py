"""`developers.ratio`: a smaller market for the same users."""

import pytest

from support.audits import clinics, run_market

TABLE = clinics(rows=60, columns=2)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return {
        ratio: run_market(tmp_path_factory.mktemp("run"), {"developers.ratio": ratio}, TABLE)
        for ratio in (0.01, 0.5, 1)
    }


def test_a_smaller_market_holds_the_same_models_of_fewer_developers_for_the_same_users(runs):
    one, half, whole = (
        {(entry.sender, it.models[0].model.digest) for entry, it in run.messages("submit")}
        for run in runs.values()
    )
    assert one < half < whole
    counts = [
        (run.summary["parties"]["developers"], run.summary["parties"]["users"]) for run in runs.values()
    ]
    assert counts == [(1, 6), (3, 6), (6, 6)]


def test_the_audit_knows_only_the_developers_who_took_part(runs):
    present = {entry.sender for entry, _ in runs[0.5].messages("submit")}
    audited = runs[0.5].audit()
    assert audited["raw_rows"]["exposed"] == 0
    assert {f"developer:s{n}" for n in range(6) if f"developer:s{n}" in str(audited)} <= present
