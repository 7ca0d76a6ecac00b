"""The first screen of a sweep's page: the best setting, and how far its lead can be trusted."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from wareyard.report import sweep_pairs
from wareyard.report.comparisons import TEST_COLUMNS, cells_of, units_of
from wareyard.report.standings import is_level, paired_by_user
from wareyard.report.sweep_settings import Setting, Settings, spelt
from wareyard.report.toolkit.blocks import Block, Cards, Code, Headline, Lead, Link, Linked, Table
from wareyard.report.toolkit.text import counted, in_bytes, listed
from wareyard.report.verdicts import NO_RIVALS, Test, evidence, gap, is_clear_lead, strength, turned, untested

NEAR = 0.02  # A result within this share of the best counts as matching it.
LISTED = 10


class Ranking:
    """The settings of the scenario's own method, the best first. Of those that tie, the cheapest is first."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._metric = settings, settings.metric
        self._sign = -1 if settings.columns.higher_is_better else 1
        self._bytes, self._bytes_axis = next(iter(settings.columns.costs.values()))
        results = [setting.by_seed(settings.columns.result) for setting in settings.own]
        self._uneven = any(len(each) < settings.seeds for each in results)
        order = sorted(
            zip(_fair_means(results), settings.own, strict=True),
            key=lambda pair: (self._sign * float(f"{pair[0]:.10g}"), pair[1].mean(self._bytes) or 0),
        )
        self.ranked = [setting for _, setting in order]
        self.best, top = self.ranked[0], order[0][0]
        self._tied = sum(is_level(score, top) for score, _ in order)
        self._near = [setting for score, setting in order if abs(score - top) <= NEAR * abs(top)]
        # With one seed a test reads two cells' details, so only the settings that are listed get one.
        tested = self.ranked[1 : LISTED if settings.over_users else None]
        self._leads = [self._lead_over(setting) for setting in tested]

    def opening(self, missing: int = 0) -> list[Block]:
        """`missing` cells have no result."""
        sure = self._tied == 1 and bool(self._leads) and all(map(is_clear_lead, self._leads))
        points = [*self._runner_up(), *self._cautions(missing), *self._rivals()]
        lead = Lead(self._verdict(), "good" if sure and self._settings.seeds > 1 else "doubt")
        return [lead, *[points] * bool(points), Cards(self._headlines())]

    def table(self) -> list[Block]:
        if not self._leads:
            return []
        keys, axis, blank = self._settings.keys, self._settings.axis, [None] * len(TEST_COLUMNS)
        tests = [(*blank[1:], ""), *(cells_of(test, self._metric) for test in self._leads[: LISTED - 1])]
        rows = [
            (
                setting.cells,
                *map(spelt, setting.values.values()),
                setting.result[0],
                setting.mean(self._bytes),
                *test,
            )
            for setting, test in zip(self.ranked, tests, strict=False)
        ]
        caption = (
            f"The {'settings, best first' if len(rows) == len(self.ranked) else f'top {len(rows)}'}, "
            f"and how far each is behind the best, with the 95% interval of a test paired by "
            f"{'user' if self._settings.over_users else 'seed'}."
        )
        columns = ("open", *keys, axis.label, self._bytes_axis.label, "behind by", *TEST_COLUMNS[1:])
        units = units_of(self._metric)
        units |= {axis.label: axis.unit, "behind by": units["difference"]}
        return [
            Table("best", caption, columns, rows, units=units, shown=[c for c in columns if c != "pairs"])
        ]

    def _lead_over(self, other: Setting) -> Test:
        """Above zero, the best is ahead."""
        settings, best = self._settings, self.best
        test = sweep_pairs.between(other, best, settings.columns.result)
        if settings.over_users and not self._other_data([other]):
            (ours, users), (theirs, _) = (settings.by_user(s.method, s.rows[0]) for s in (best, other))
            test = paired_by_user(theirs, ours, users) if ours.keys() == theirs.keys() else test
        test = test or untested(other.result[0] - best.result[0])
        return turned(test) if self._sign < 0 else test

    def _other_data(self, others: Sequence[Setting]) -> list[str]:
        """The keys of the data in which any of these differs from the best."""
        return [
            key
            for key, value in self.best.values.items()
            if key.startswith("data") and any(value != other.values[key] for other in others)
        ]

    def _link(self, setting: Setting) -> Link:
        return Link(setting.name, setting.target)

    def _verdict(self) -> Linked:
        best = self._link(self.best)
        result = f", with {self._metric} {self._settings.axis.result(self.best.result[0])}."
        if not self._leads:
            return Linked("The only setting with a result is ", best, result)
        if self._tied > 1:
            return Linked(
                f"{self._tied:,} settings tie for best{result} The one with the fewest bytes is ", best, "."
            )
        if self._leads[0]["difference"] < 0:
            return Linked("The best setting is ", best, result, " The next is ahead on the seeds in common.")
        lead = f" Its lead of {gap(self._leads[0], self._metric)} over the next is "
        lead += strength(self._leads[0])
        one_seed = ", on one seed" * (self._settings.seeds == 1)
        return Linked("The best setting is ", best, result, f"{lead}{one_seed}.")

    def _runner_up(self) -> Iterator[str]:
        if self._tied > len(self._leads):
            return
        test, second = self._leads[self._tied - 1], self.ranked[self._tied]
        side, test = ("ahead", turned(test)) if test["difference"] < 0 else ("behind", test)
        said = f", is {gap(test, self._metric)} {side}"
        if test["p"] is None:
            said += ". That has no interval, which takes two independent pairs."
        else:
            pairs = counted(test["pairs"], "users" if self._settings.over_users else "seeds")
            said += f" in a paired test over {pairs} ({evidence(test, self._metric)})."
        close = sum(strength(each) == "within noise" for each in self._leads)
        if close and len(self._leads) > 1:
            others = "next" if len(self._leads) < len(self.ranked) - 1 else "other"
            said += f" Of the {others} {len(self._leads):,} settings, {close:,} cannot be told from the best."
        yield Linked("The runner-up, " if self._tied == 1 else "The next, ", self._link(second), said)

    def _cautions(self, missing: int) -> Iterator[str]:
        if self._settings.seeds == 1:
            said = "One seed is one split and one set of models, and another may differ. To find out, add "
            yield Linked(said, Code("--seeds 10"), ".")
        if len(self.ranked) > 2:
            yield (
                f"It was picked as the best of {len(self.ranked):,} settings on these same results, which "
                "flatters it, and p does not allow for that. Confirm it on other seeds."
            )
        if keys := self._other_data(self.ranked):
            yield (
                f"The settings differ in {listed(keys)}. If that changes the rows that are scored, a better "
                "result may only mean an easier test."
            )
        if missing:
            yield f"This leaves out {counted(missing, 'cells')} with no result."
        if self._uneven:
            yield "Some settings lack a seed. The order allows for that, and a test uses the seeds in common."

    def _rivals(self) -> Iterator[str]:
        tests = sweep_pairs.against_rivals(self.best).items()
        better = [
            name for name, test in tests if name not in NO_RIVALS and self._sign * test["difference"] > 1e-12
        ]
        if better:
            yield f"Under the best setting, {listed(better)} did better than {self.best.method} on average."

    def _headlines(self) -> list[Headline]:
        best, show = self.best.result[0], self._settings.axis.result
        cheap = min(self._near, key=lambda setting: setting.mean(self._bytes) or 0)
        spent = [in_bytes(setting.mean(self._bytes) or 0) for setting in (self.best, cheap)]
        unit = self._bytes_axis.label.removeprefix("bytes")
        cards = [Headline(show(best), f"the best {self._metric}, for {spent[0]}{unit}", self.best.name)]
        if cheap is not self.best:
            label = f"the least that comes within {NEAR:.0%} of it: {show(cheap.result[0])}"
            cards.append(Headline(spent[1], label, Linked(self._link(cheap))))
        return cards


def _fair_means(results: Sequence[Mapping[int, float]]) -> list[float]:
    """Each setting's mean, as if it had every seed, so that none gains by failing on a hard one.

    A result is taken to be its setting's part plus its seed's, and both are fitted by least squares.
    """
    seeds = sorted({seed for each in results for seed in each})
    table = np.array([[each.get(seed, np.nan) for seed in seeds] for each in results])
    present = np.isfinite(table).astype(float)
    if not present.all():
        normal = np.diag(present.sum(axis=0)) - present.T @ (present / present.sum(axis=1, keepdims=True))
        excess = np.nansum(table - np.nanmean(table, axis=1, keepdims=True), axis=0)
        table -= np.linalg.lstsq(normal, excess, rcond=1e-9)[0]
    return list(map(float, np.nanmean(table, axis=1)))
