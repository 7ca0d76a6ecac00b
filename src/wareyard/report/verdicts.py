"""A market's results in plain sentences, which the terminal and the page share."""

from collections.abc import Iterator, Mapping
from typing import Any

Summary = Mapping[str, Any]
Test = Mapping[str, Any]  # one paired comparison

SHARES = ("error rate", "balanced error")  # the metrics that are shown as percentages
BASELINES = ("pooled", "fedavg", "average", "constant", "own-labels")
# No user could choose the oracle, and the others are the default's own answers.
NO_RIVALS = ("oracle", "default-single", "default-labelled")


def loss_style(metric: str) -> str:
    return ".2%" if metric in SHARES else "#.4g"


def strength(test: Test) -> str:
    if test["p"] is None:
        return "untested"
    return "clear" if test["p"] < 0.05 else "within noise"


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
                found.append(f"{rival} beats {method}{where} {_margin(test, summary['metric'])}")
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
            yield f"{words} the two together {_margin(few['paired'][way], metric)}"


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


def _margin(test: Test, metric: str) -> str:
    scale, unit = (100, " points") if metric in SHARES else (1, "")
    gap = f"by {_short(scale * test['difference'])}{unit}"
    if test["p"] is None:
        return f"{gap}. The users are too few, or too alike, to test that."
    interval = f"{_short(scale * test['low'])} to {_short(scale * test['high'])}"
    p = "p < 0.001" if test["p"] < 0.001 else f"p = {test['p']:.2g}"
    return f"{gap}: {strength(test)} (95% interval {interval}, {p})."


def _short(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e12 else f"{value:.3g}"
