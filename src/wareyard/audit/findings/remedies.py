"""What would mend each sort of leak."""

from wareyard.audit.findings.finding import NEIGHBOURS, VERSIONS, Finding

_ONE_EPSILON = "Set privacy.epsilon, which makes all that a party publishes private."
_NO_DEFENCE = "No setting mends this."
_COPIES = {
    "triple": "Set hmr.budget = 0, or privacy.epsilon, under which triples hold stand-ins.",
    "specification": "Raise specification.min_rows_per_point, or set privacy.epsilon.",
    "model": "Use a learner that keeps no rows, or set privacy.refuse_rows_in_models or privacy.epsilon.",
    "generalist": "Set market.generalist = false.",
}
_INFERENCE = {
    "specification": f"{_ONE_EPSILON} A higher specification.min_rows_per_point only lessens the leak.",
    "model": f"{_ONE_EPSILON} A learner that fits less closely only lessens the leak.",
    "generalist": f"{_ONE_EPSILON} market.generalist = false removes this model.",
    "statistics": f"{_ONE_EPSILON} Fewer features (rivals.statistics.features) only lessen the leak.",
    "weights": f"{_ONE_EPSILON} privacy.weights_epsilon and privacy.max_anchors act on users alone.",
}


def remedy(finding: Finding, private: bool, plugins: bool) -> str:
    """For a run that is `private` under `privacy.epsilon`, or not, and in which `plugins` send, or not."""
    if private and plugins and finding.attack not in ("population", "linking"):
        return "No ε covers what a plug-in sends of its own, so look there first. If it is not that, lower ε."
    if plugins and finding.attack == "copies" and finding.payload in ("specification", "model"):
        return (
            f"If a plug-in builds this {finding.payload} itself, it must stop putting rows in it, since no "
            f"setting reaches it. If not: {_COPIES[finding.payload]}"
        )
    if finding.attack == "copies":
        return _COPIES.get(finding.payload, "The protocol must stop putting rows in this field.")
    if finding.payload == "sizes":
        return f"{_NO_DEFENCE} Messages are not padded."
    if finding.attack == "population":
        return f"{_NO_DEFENCE} Finding a user's population is what a query is for."
    if finding.attack == "linking":
        return f"{_NO_DEFENCE} A user's visits describe the same population."
    if private or finding.epsilon_stated is not None:
        return "Lower the ε that is set. A private mechanism bounds this leak, and does not remove it."
    if finding.method == VERSIONS:
        return "Send fewer versions (hmr.batch) or no triples (hmr.budget = 0), or set privacy.epsilon."
    if finding.observer == NEIGHBOURS:
        return f"{_ONE_EPSILON} With hmr.laps = 0, HMR relays no model."
    return _INFERENCE.get(finding.payload, _ONE_EPSILON)
