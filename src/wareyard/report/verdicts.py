"""A market's results in plain sentences, which the terminal and the page share."""

from collections.abc import Iterator, Mapping
from typing import Any

Summary = Mapping[str, Any]
Test = Mapping[str, Any]  # one paired comparison

SHARES = ("error rate", "balanced error", "accuracy")  # the metrics that are shown as percentages
BOUNDED = (*SHARES, "1 - AUC")  # those that lie between 0 and 1
BASELINES = ("pooled", "fedavg", "average", "constant", "own-labels")
# No user could choose the oracle, and the others are the default's own answers.
NO_RIVALS = ("oracle", "default-single", "default-labelled")


def loss_style(metric: str) -> str:
    return ".2%" if metric in SHARES else "#.4g"


def strength(test: Test) -> str:
    if test["p"] is None:
        return "untested"
    return "clear" if test["p"] < 0.05 else "within noise"


def is_clear_lead(test: Test) -> bool:
    return strength(test) == "clear" and test["difference"] > 0


def untested(difference: float) -> Test:
    """For two results that share no pair."""
    return {"difference": difference, "low": None, "high": None, "p": None, "pairs": 0}


def turned(test: Test) -> Test:
    """The same test, of the other's result less this one's."""
    sources = {"difference": "difference", "low": "high", "high": "low"}
    return {**test, **{key: None if test[old] is None else 0 - test[old] for key, old in sources.items()}}


def ends(test: Test, metric: str) -> tuple[float | None, float | None]:
    """Its interval. Two shares cannot differ by more than 1."""
    if metric not in BOUNDED or test["low"] is None:
        return test["low"], test["high"]
    return max(test["low"], -1), min(test["high"], 1)


def untrusted(summary: Summary) -> Iterator[str]:
    for lane, counts in summary["queries"].items():
        if count := counts.get("untrusted"):
            yield (
                f"{lane} told its users that nothing in the market should be trusted, "
                f"in {count:,} of {counts['total']:,} queries."
            )


def defeats(summary: Summary) -> list[str]:
    """A sentence for each rival whose mean loss is below the run's own method's, the widest gap first."""
    found = []
    for method, rivals in summary.get("paired", {}).items():
        for rival, test in sorted(rivals.items(), key=lambda pair: -pair[1]["difference"]):
            if rival not in NO_RIVALS and test["difference"] > 0:
                where = " on the unlabelled rows" * (test["rows"] == "unlabelled")
                found.append(f"{rival} beats {method}{where} {margin(test, summary['metric'])}")
    return found


def undefeated(summary: Summary) -> list[str]:
    """Said only if baselines were run, and none has a lower mean loss."""
    found = []
    for method, rivals in summary.get("paired", {}).items():
        tests = {name: rivals[name] for name in BASELINES if name in rivals}
        if tests and all(test["difference"] <= 0 for test in tests.values()):
            close = [name for name, test in tests.items() if strength(test) != "clear"]
            doubt = f" It has no clear lead over {', '.join(close)}." if close else ""
            found.append(f"No baseline beats {method}.{doubt}")
    return found


def few_labels(summary: Summary) -> Iterator[str]:
    few, metric = summary.get("few_labels"), summary["metric"]
    if not few or not few["paired"]:
        return
    market, alone, blind = (
        format(few[way], loss_style(metric)).rstrip(".") for way in ("market", "alone", "blind")
    )
    yield (
        f"With labels for {few['labels']:,} of each user's rows, {metric} on the others: "
        f"market and labels {market}, labels alone {alone}, market alone {blind}."
    )
    for way, words in (("alone", "The labels alone beat"), ("blind", "The market alone beats")):
        if few["paired"][way]["difference"] > 0:
            yield f"{words} the two together {margin(few['paired'][way], metric)}"


def estimates(summary: Summary) -> Iterator[str]:
    """Of the run's own method."""
    method = next(iter(summary["queries"]))
    if (stated := summary.get("estimates", {}).get(method)) is None:
        return
    if stated["ratio"] is None:
        said = "half or more of its queries had no loss at all, and were told to expect some"
    else:
        said = f"the loss that users were told to expect is {stated['ratio']:.2f} times the real one (median)"
    if stated["coverage"] is not None:
        said += f", and {stated['coverage']:.0%} of the 90% intervals hold the real loss"
    yield f"{method}: {said}."


def caveats(summary: Summary) -> Iterator[str]:
    if count := summary.get("undefined_users"):
        yield (
            f"{summary['metric']} is undefined for {count:,} of {summary['parties']['users']:,} users, "
            "whom every mean loss leaves out."
        )
    if lanes := summary.get("decisions_only"):
        yield f"{', '.join(lanes)} gave no probabilities, so each decision is scored as certain."


def margin(test: Test, metric: str) -> str:
    if test["p"] is None:
        return f"by {gap(test, metric)}. The users are too few, or too alike, to test that."
    return f"by {gap(test, metric)}: {strength(test)} ({evidence(test, metric)})."


def gap(test: Test, metric: str) -> str:
    return _short(test["difference"], metric) + " points" * (metric in SHARES)


def evidence(test: Test, metric: str) -> str:
    """Of a test that has a p."""
    low, high = (_short(end or 0, metric) for end in ends(test, metric))
    p = "p < 0.001" if test["p"] < 0.001 else f"p = {test['p']:.2g}"
    return f"95% interval {low} to {high}, {p}"


def _short(value: float, metric: str) -> str:
    value *= 100 if metric in SHARES else 1
    return f"{value:,.0f}" if 100 <= abs(value) < 1e12 else f"{value:.3g}"
