import numpy as np
import pytest

from support.audits import clinics, one, run_market
from wareyard.audit.attacks.candidates import Candidates
from wareyard.audit.attacks.shortlists import Reading, labels_from_errors
from wareyard.audit.findings import finding as findings
from wareyard.audit.findings.statistics import Scored, rank_test
from wareyard.methods.sketch.labels import label_points


@pytest.mark.parametrize("labelled_by_members", [True, False])
def test_errors_reveal_members_only_if_the_labels_came_from_them(labelled_by_members):
    rng, parties = np.random.default_rng(0), []
    for _ in range(20):
        X, points = rng.normal(size=(300, 3)), rng.normal(size=(12, 3))
        y = X[:, 0] + rng.normal(size=300)
        source = slice(100) if labelled_by_members else slice(200, 300)
        scores = (points[:, :1] + 2)[None]
        errors = ((scores - label_points(points, X[source], y[source], None)) ** 2).sum(axis=2)
        reading = Reading("user", "developer", points, scores, errors, (0, 1))
        parties.append(Scored(*np.split(labels_from_errors(Candidates(X[:200], y[:200]), reading, None), 2)))
    assert rank_test(parties) < 1e-6 if labelled_by_members else rank_test(parties) > 0.05


def test_a_shortlist_and_the_choice_from_it_are_attacked(tmp_path):
    run = run_market(tmp_path, table=clinics(count=12, rows=300))
    audited = run.audit()
    errors = one(audited, method="shortlist errors")
    assert (errors["observer"], errors["kind"], errors["parties"]) == ("user", "shortlist", 12)
    assert errors["auc_interval"][0] > 0.5
    chosen = one(audited, method="chosen model")
    assert (chosen["observer"], chosen["attack"], chosen["verdict"]) == ("market", "population", "leak")
    assert chosen["evidence"] == [entry.number for entry, _ in run.messages("choice")]


def test_choices_that_ignore_the_population_raise_few_alarms():
    rng = np.random.default_rng(1)
    base = findings.Finding(
        observer="market",
        kind="choice",
        attack="population",
        verdict="inconclusive",
        method="chosen model",
        payload="choice",
        about="user",
        lane="default",
        evidence=(),
        messages=0,
    )
    right = np.eye(30, dtype=bool)
    cited = dict.fromkeys(map(str, range(30)), ())
    found = [
        findings.identification(base, 1.0 - right[rng.integers(30, size=30)], right, rng, cited)
        for _ in range(300)
    ]
    assert np.mean([each.p_value <= 0.05 for each in found]) <= 0.05
