"""The first screen of a sweep's page: the best setting, and how far its lead can be trusted."""

from collections.abc import Iterator
from statistics import fmean

from wareyard.report import sweep_pairs
from wareyard.report.comparisons import TEST_COLUMNS, cells_of, units_of
from wareyard.report.standings import is_level, paired_by_user
from wareyard.report.sweep_settings import Setting, Settings
from wareyard.report.toolkit.blocks import Block, Cards, Cell, Code, Headline, Lead, Link, Linked, Table
from wareyard.report.toolkit.text import counted, in_bytes, listed
from wareyard.report.verdicts import NO_RIVALS, Test, evidence, gap, strength, turned

NEAR = 0.02  # A result within this share of the best counts as matching it.
LISTED = 10


class Ranking:
    """The settings of the scenario's own method, the best first. Of those that tie, the cheapest is first."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._metric = settings, settings.metric
        self._sign = -1 if settings.columns.higher_is_better else 1
        self._bytes, self._bytes_axis = next(iter(settings.columns.costs.values()))
        results = [setting.by_seed(settings.columns.result) for setting in settings.own]
        # A setting whose cell failed on a hard seed must not gain by that.
        whole = [each for each in results if len(each) == settings.seeds]
        usual = {seed: fmean(each[seed] for each in whole) for seed in whole[0]} if whole else {}
        self._uneven = len(whole) < len(results)
        middle = fmean(usual.values()) if usual else 0
        scores = [fmean(value - usual.get(seed, 0) + middle for seed, value in r.items()) for r in results]
        order = sorted(
            zip(scores, settings.own, strict=True),
            key=lambda pair: (self._sign * float(f"{pair[0]:.10g}"), pair[1].mean(self._bytes) or 0),
        )
        self.ranked = [setting for _, setting in order]
        self.best = self.ranked[0]
        self._tied = sum(is_level(score, order[0][0]) for score, _ in order)
        # With one seed a test reads two cells' details, so only the settings that are listed get one.
        tested = self.ranked[1 : LISTED if settings.over_users else None]
        self._leads = [self._lead_over(setting) for setting in tested]

    def opening(self) -> list[Block]:
        sure = self._tied == 1 and bool(self._leads) and {strength(t) for t in self._leads} == {"clear"}
        points = [*self._runner_up(), *self._cautions(), *self._rivals()]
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
                *map(_spelt, setting.values.values()),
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
        if settings.over_users and not any(
            key.startswith("data") and value != other.values[key] for key, value in best.values.items()
        ):
            (ours, users), (theirs, _) = (settings.by_user(s.method, s.rows[0]) for s in (best, other))
            test = paired_by_user(theirs, ours, users) if ours.keys() == theirs.keys() else test
        untested = {"difference": other.result[0] - best.result[0], "pairs": 0}
        test = test or untested | dict.fromkeys(("low", "high", "p"))
        return turned(test) if self._sign < 0 else test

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
        lead = f" Its lead of {gap(self._leads[0], self._metric)} over the next is "
        lead += strength(self._leads[0])
        one_seed = ", on one seed" * (self._settings.seeds == 1)
        return Linked("The best setting is ", best, result, f"{lead}{one_seed}.")

    def _runner_up(self) -> Iterator[str]:
        if self._tied > len(self._leads):
            return
        test, second = self._leads[self._tied - 1], self.ranked[self._tied]
        said = f", is {gap(test, self._metric)} behind"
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

    def _cautions(self) -> Iterator[str]:
        if self._settings.seeds == 1:
            said = "One seed is one split and one set of models, and another may differ. To find out, add "
            yield Linked(said, Code("--seeds 10"), ".")
        if len(self.ranked) > 2:
            yield (
                f"It was picked as the best of {len(self.ranked):,} settings on these same results, which "
                "flatters it, and p does not allow for that. Confirm it on other seeds."
            )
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
        near = [s for s in self.ranked if self._sign * (s.result[0] - best) <= NEAR * abs(best)]
        cheap = min(near, key=lambda setting: setting.mean(self._bytes) or 0)
        spent = [in_bytes(setting.mean(self._bytes) or 0) for setting in (self.best, cheap)]
        unit = self._bytes_axis.label.removeprefix("bytes")
        cards = [Headline(show(best), f"the best {self._metric}, for {spent[0]}{unit}", self.best.name)]
        if cheap is not self.best:
            label = f"the least that comes within {NEAR:.0%} of it: {show(cheap.result[0])}"
            cards.append(Headline(spent[1], label, Linked(self._link(cheap))))
        return cards


def _spelt(value: Cell) -> str:
    return "null" if value is None else str(value)
