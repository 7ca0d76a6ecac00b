"""Findings about copies of rows. They cover all that anyone in a role saw, since one sighting is enough."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

import numpy as np
from msgspec.structs import replace

from wareyard.audit.exposure.disclosures import Disclosure
from wareyard.audit.exposure.observation import Observation, Observer
from wareyard.audit.findings.finding import NO_CONTROLS, Finding, cite
from wareyard.audit.findings.parties import MOST_ROWS_NAMED, PartyFigures
from wareyard.audit.findings.statistics import Scored, closeness_test
from wareyard.audit.truth import Truth
from wareyard.base import stream
from wareyard.methods.privacy.copies import NEAR, RowFinder
from wareyard.scenarios.planting import real


class CopyFindings:
    def __init__(self, truth: Truth, seed: int) -> None:
        self._truth, self._seed = truth, seed
        self._measured: dict[tuple[Disclosure, ...], Scored | None] = {}

    def finding(self, base: Finding, observation: Observation, observer: Observer) -> Finding:
        carriers: defaultdict[Disclosure, list[int]] = defaultdict(list)
        for view in observation.views_of(observer, base.lane):
            for seen, sighting in view.items():
                if seen.payload == base.payload and observation.roster.role(seen.owner) == base.about:
                    carriers[seen].append(sighting.number)
        return self.among(base, carriers, observer.parties if observer.together else ())

    def among(
        self, base: Finding, carriers: Mapping[Disclosure, list[int]], insiders: Collection[str] = ()
    ) -> Finding:
        """A row in a triple or a model is a leak outright, unless it is one of the `insiders`' own."""
        exposed: set[tuple[str, int]] = set()
        near: set[tuple[str, int]] = set()
        for copy in (copy for seen in carriers for copy in seen.copies):
            if copy.owner not in insiders:
                (exposed if copy.exposed else near).update((copy.owner, row) for row in copy.rows.tolist())
        finding = replace(
            base,
            verdict="leak" if exposed else "not detected",
            parties=len({seen.owner for seen in carriers}),
            exact_copies=len(exposed),
        )
        if exposed or near:
            evidence, messages = cite([n for seen, found in carriers.items() if seen.copies for n in found])
            finding = replace(
                finding, evidence=evidence, messages=messages, worst=self._worst(exposed or near, carriers)
            )
        if base.payload != "specification":
            return finding
        points = sum(len(seen.points) for seen in carriers)
        copied = sum(len(copy.rows) for seen in carriers for copy in seen.copies)
        finding = replace(
            finding, near_copies=len(near - exposed), points=points, share_of_points=copied / points
        )
        return self._against_controls(finding, list(carriers)) if copied else finding

    def _worst(self, copied: set[tuple[str, int]], carriers: Mapping[Disclosure, list[int]]) -> PartyFigures:
        party, count = Counter(owner for owner, _ in sorted(copied)).most_common(1)[0]
        ids = self._truth.rows[party].ids[[row for owner, row in copied if owner == party]]
        carrying = (
            numbers for seen, numbers in carriers.items() if any(c.owner == party for c in seen.copies)
        )
        evidence = cite([number for numbers in carrying for number in numbers])[0]
        return PartyFigures(
            party=party, rows=tuple(sorted(ids.tolist())[:MOST_ROWS_NAMED]), evidence=evidence, copies=count
        )

    def _against_controls(self, finding: Finding, carriers: list[Disclosure]) -> Finding:
        """Points lie among the rows by design, so copies are a leak only if the controls fare better."""
        by_owner: defaultdict[str, list[Disclosure]] = defaultdict(list)
        for seen in carriers:
            by_owner[seen.owner].append(seen)
        measured = [each for owner, seen in by_owner.items() if (each := self._ratios(owner, tuple(seen)))]
        if not measured and finding.exact_copies:
            return finding
        if not measured:
            return replace(finding, verdict="inconclusive", note=NO_CONTROLS)
        controls = Scored.join(measured).controls
        by_chance = int((controls < NEAR).sum())
        return replace(
            finding,
            p_value=closeness_test(measured, NEAR),
            verdict="not detected" if by_chance and not finding.exact_copies else "inconclusive",
            note=f"Chance could explain it: points also copy {by_chance:,} of {len(controls):,} controls.",
        )

    def _ratios(self, owner: str, seen: tuple[Disclosure, ...]) -> Scored | None:
        if seen not in self._measured:
            self._measured[seen] = self._measure(owner, seen)
        return self._measured[seen]

    def _measure(self, owner: str, seen: tuple[Disclosure, ...]) -> Scored | None:
        """How closely each member and each control is copied, by a point to which it is nearest."""
        if self._truth.game(owner) is None or (controls := self._truth.controls(owner)) is None:
            return None
        members = real(self._truth.rows[owner])
        tables = [specification.points for each in seen for specification in each.specifications]
        if any(table.shape[1] != members.X.shape[1] for table in tables):
            return None
        # Shuffled, because of two equal rows the finder names the first.
        order = stream(self._seed, "audit", "copies").permutation(len(members) + len(controls))
        matches = RowFinder(np.vstack([members.X, controls.X])[order]).match(np.vstack(tables))
        ratios = np.full(len(order), np.inf)
        np.minimum.at(ratios, order[matches.row], matches.ratio)
        return Scored(ratios[: len(members)], ratios[len(members) :])
