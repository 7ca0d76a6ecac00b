"""The order of leaks, on made-up findings."""

from wareyard.report import audit_cards
from wareyard.report.audit_severity import leaks_by_severity
from wareyard.report.audit_verdict import verdict


def leak(attack, about, **figures):
    about_it = {"observer": "market", "payload": "specification", "lane": "default", "method": "search"}
    return (
        about_it
        | {"verdict": "leak", "evidence": [1], "messages": 1, "attack": attack, "about": about}
        | figures
    )


def rate(attack, right, least, **more):
    return leak(attack, "user", rate=right, rate_interval=[least, 1], control_rate=0.1, **more)


def area(about, auc, **more):
    return leak("membership", about, auc=auc, auc_interval=[auc - 0.02, auc + 0.02], **more)


def audit(*findings):
    rows, policy = (
        {"exposed": 0, "near_copies": 0, "by_payload": {}, "routes": []},
        {"limits": {}, "broken": []},
    )
    return {
        "digest": "d",
        "method": "default",
        "not_checked": [],
        "raw_rows": rows,
        "policy": policy,
        "findings": findings,
    }


def test_leaks_of_every_kind_are_ordered_on_one_scale():
    ordered = [
        leak("copies", "peer", exact_copies=9),
        leak("copies", "developer", exact_copies=1),
        area("developer", 0.55, worst={"auc_interval": [0.97, 1]}),  # one party is wholly exposed
        rate("population", 0.92, 0.85),
        area("user", 0.8),
        rate("linking", 1.0, 0.5),  # right for each of very few users
        leak("copies", "user", exact_copies=0, near_copies=50, share_of_points=0.2),
        rate("attribute", 0.12, 0.09),
    ]
    assert leaks_by_severity([*ordered[::-1], area("peer", 0.98, verdict="inconclusive")]) == ordered


def test_a_leak_that_nothing_mends_does_not_hide_the_remedy_of_one_that_can_be():
    found = audit(rate("population", 0.92, 0.85, remedy="None."), area("developer", 0.6, remedy="Set it."))
    assert [line for label, line in verdict(found) if label == "Mend"] == ["None.", "For membership: Set it."]


def test_a_compared_method_is_named_only_if_it_leaks_more():
    for auc, named in ((0.9, True), (0.55, False)):
        *_, beyond = audit_cards.section(audit(area("peer", 0.6), area("peer", auc, lane="fedavg"))).blocks
        assert ("that of fedavg" in beyond) == named


def test_a_leak_in_a_set_up_that_only_the_other_methods_use_is_not_lost():
    found = audit(area("developer", 0.9, lane="setup")) | {"gated_lanes": ["default"]}
    assert "The worst leak of all is that of setup." in audit_cards.section(found).blocks[-1]


def test_a_party_that_stands_out_leads_its_card_and_the_terminals_line():
    worst = {"party": "developer:a", "auc": 0.99, "auc_interval": [0.97, 1], "rows": [4], "evidence": [7]}
    found = audit(area("developer", 0.55, worst=worst))
    figure, said = next(iter(audit_cards.section(found).blocks[1].meanings.items()))
    opening = "The most exposed party is developer:a, with an AUC of 0.99 (0.97 to 1.00)."
    assert figure == "AUC 0.99" and said.startswith(opening) and "0.55" in said
    assert next(line for label, line in verdict(found) if label == "Worst").startswith(opening)
