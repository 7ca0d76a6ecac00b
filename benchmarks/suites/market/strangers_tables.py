"""The blocks on strangers, generated sites and baselines. A loss is the mean over seeds."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

from benchmarks.figures.markdown import between, listed, table
from benchmarks.suites.market import baselines, even, sites
from benchmarks.suites.market.contests import LEVEL, NAMES, PUBLISHED
from benchmarks.suites.market.estimates import Foretold, foretold
from benchmarks.suites.market.strangers import SEEDS, STRANGERS
from benchmarks.suites.market.words import number, title, titles
from wareyard.audit.findings.statistics import holm
from wareyard.methods.paired import Paired, paired_test

Values = Mapping[str, Any]
NEAR = 1.05  # of pooled training's loss


class Strangers:
    """One data set under all its seeds. Error rates are in per cent."""

    def __init__(self, values: Values, name: str) -> None:
        self.name, self._seeds = name, [values[f"strangers/{name}/{seed}"] for seed in SEEDS]
        self._unit = 100 if self._seeds[0]["rates"] else 1
        self.loss, self.labels = self._means("loss"), self._means("labels")
        self.rival = min(PUBLISHED, key=self.loss.__getitem__)
        self.told = foretold([each["told"] for each in self._seeds])
        self.title = title(name) + ", %" * self._seeds[0]["rates"]

    @property
    def test(self) -> Paired:
        """The default's loss less the rival's, by user. A user who recurs under several seeds counts once."""
        differences = [self._unit * one for each in self._seeds for one in each["differences"][self.rival]]
        return paired_test(differences, [{user: 1.0} for each in self._seeds for user in each["users"]])

    def over(self, other: str) -> float:
        return self.loss["default"] / self.loss[other]

    def _means(self, key: str) -> dict[str, float]:
        return {
            name: self._unit * fmean(each[key][name] for each in self._seeds) for name in self._seeds[0][key]
        }


def every(values: Values) -> list[Strangers]:
    return [Strangers(values, name) for name in STRANGERS]


def rivals(values: Values) -> str:
    def row(data: Strangers) -> list[str]:
        loss, test = data.loss, data.test
        difference, half = (
            number(each, loss["default"]) for each in (test.difference, test.high - test.difference)
        )
        return [
            data.title,
            number(loss["default"]),
            f"{number(loss[data.rival])} ({NAMES[data.rival]})",
            f"{difference.replace('-', '−')}±{half}",
            *(number(loss[key]) for key in ("pooled", "fedavg", "no generalist")),
        ]

    heads = "Data", "Default", "Best published", "Difference", "Pooled", "FedAvg", "No generalist"
    return table(heads, map(row, every(values)))


def more(values: Values) -> str:
    def row(data: Strangers) -> list[str]:
        losses = data.labels["alone"], data.labels["market"], data.loss["liars"]
        return [
            data.title,
            *map(number, (*losses, data.loss["liars, no generalist"])),
            f"{data.told.ratio:.2f}",
            f"{data.told.coverage:.0%}",
        ]

    heads = "Labels alone", "Labels and market", "Liars", "Liars, no generalist", "Estimate", "Coverage"
    return table(("Data", *heads), map(row, every(values)))


def _sites_told(values: Values) -> dict[str, Foretold]:
    return {
        kind: foretold([each["told"] for each in values[f"sites/{kind}"]])
        for kind in (*sites.KINDS, sites.LARGE)
    }


def on_sites(values: Values) -> str:
    def over_first(kind: str) -> float:
        seeds = values[f"sites/{kind}"]
        blend, first = (fmean(each["loss"][key] for each in seeds) for key in ("default", "default-single"))
        return blend / first

    told = _sites_told(values)
    return (
        f"the blend has {between(map(over_first, told), '.2f')} times its first model's loss, and the "
        f"estimate is {between((each.ratio for each in told.values()), '.2f')} times the real loss"
    )


def beside_fedavg(values: Values) -> str:
    def row(name: str) -> list[str]:
        found = values[f"baselines/{name}"]
        return [
            f"`{name}`" + ", %" * found["rates"],
            *(number(found["loss"][key]) for key in ("default", "pooled", "fedavg")),
            *(f"{found['bytes'][key] / 1e6:.2f}" for key in ("default", "fedavg")),
        ]

    heads = "Scenario", "Default", "Pooled", "FedAvg", "Market's MB", "FedAvg's MB"
    return table(heads, map(row, baselines.SCENARIOS))


def headline(values: Values) -> str:
    """A win must stand Holm's correction over the data sets. A loss need not."""
    data = every(values)
    ahead = sum(each.over(each.rival) < 1 for each in data)
    tests = [each.test for each in data]
    adjusted = holm([test.p for test in tests])
    better = sum(test.difference < 0 and p < LEVEL for test, p in zip(tests, adjusted, strict=True))
    worse = sum(test.low > 0 for test in tests)
    return (
        f"On {len(data)} data sets, the loss is within {NEAR - 1:.0%} of pooled training's, or lower, on "
        f"{sum(each.over('pooled') <= NEAR for each in data)}. It is below the best published method's on "
        f"{ahead}, significantly on {better}, and significantly above it on {worse or 'none'}"
    )


def behind(values: Values, other: str) -> str:
    """As in "on 2 of 7, by up to 30% (HAPT)"."""
    data = every(values)
    worst, count = max(data, key=lambda each: each.over(other)), sum(each.over(other) > 1 for each in data)
    by = f", by up to {worst.over(other) - 1:.0%} ({title(worst.name)})"
    return f"on {count} of {len(data)}" + by * bool(count)


def losses(values: Values) -> str:
    data = every(values)
    published = titles(each.name for each in data if each.over(each.rival) > 1)
    generalist = titles(each.name for each in data if each.over("no generalist") > 1)
    labels = titles(each.name for each in data if each.labels["market"] > each.labels["blind"])
    liars = max(data, key=lambda each: 1 / each.over("liars"))
    return (
        f"pooled training is ahead {behind(values, 'pooled')}, and FedAvg {behind(values, 'fedavg')}. "
        f"A published method is ahead on {published}. The generalist raises the loss on {generalist}, "
        f"and 50 labels raise it on {labels}. "
        f"Liars cost up to {1 / liars.over('liars') - 1:.0%} ({title(liars.name)})"
    )


def misses(values: Values) -> str:
    """Where the 90% intervals hold the loss less than 85% of the time."""
    told = {f"{title(each.name)} strangers": each.told for each in every(values)}
    told |= {
        f"{title(name)} twins": foretold([values[f"even/{name}/{seed}"]["told"] for seed in even.SEEDS])
        for name in even.TWINS
    }
    told |= {f"{kind} sites": each for kind, each in _sites_told(values).items()}
    low = [f"{name} ({each.coverage:.0%})" for name, each in told.items() if each.coverage < 0.85]
    return listed(low)


def misestimated(values: Values) -> str:
    """Where the median estimate is off by more than a third, either way."""
    return titles(each.name for each in every(values) if not 3 / 4 <= each.told.ratio <= 4 / 3)


BLOCKS = {
    "market-strangers": rivals,
    "market-strangers-more": more,
    "market-sites": on_sites,
    "market-fedavg": beside_fedavg,
    "market-strangers-losses": losses,
    "market-estimates": misestimated,
    "market-intervals": misses,
    "readme-strangers": headline,
}
