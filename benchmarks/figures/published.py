"""The manual against the published results file."""

from collections import Counter
from pathlib import Path

from benchmarks import suites
from benchmarks.figures.cases import Suite, joined
from benchmarks.figures.manual import outdated
from benchmarks.figures.markdown import listed, table
from benchmarks.figures.origin import ROOT
from benchmarks.figures.results import PUBLISHED, ResultsFile


def everything() -> Suite:
    return joined(*map(suites.load, suites.NAMES), Suite([], {"origins": lambda _: _origins()}))


def changes() -> dict[Path, str]:
    return outdated(ROOT, everything(), ResultsFile(PUBLISHED).values())


def _origins() -> str:
    records, rows = ResultsFile(PUBLISHED).records(), []
    for name in suites.NAMES:
        cases = suites.load(name).cases
        if own := [records[case.name] for case in cases if case.name in records]:
            commits, machines = (Counter(each[key] for each in own) for key in ("commit", "machine"))
            rows.append(
                [
                    f"`{name}`",
                    str(len(own)) if len(own) == len(cases) else f"{len(own)} of {len(cases)}",
                    f"{sum(each['seconds'] for each in own) / 60:.0f}",
                    listed([commit for commit, _ in commits.most_common()]),
                    "; ".join(machines),
                ]
            )
    return table(["Suite", "Cases", "Minutes", "Commits", "Machine"], rows)
