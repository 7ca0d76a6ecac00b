"""A whole audit without a trace: from a model or a specification, and rows, to the content of audit.json."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from wareyard.audit.attacks.battery import Battery
from wareyard.audit.attacks.candidates import MOST_ROWS, Game
from wareyard.audit.attacks.joint import REFERENCES, Source, join
from wareyard.audit.attacks.learners import Imitation
from wareyard.audit.attacks.references import PER_EFFORT, References
from wareyard.audit.elsewhere import fit
from wareyard.audit.elsewhere.fairness import check_controls
from wareyard.audit.elsewhere.references import Chosen
from wareyard.audit.examine import for_the_file
from wareyard.audit.exposure.disclosures import Copy, Disclosure, Disclosures
from wareyard.audit.findings import finding as findings
from wareyard.audit.findings.attributes import attribute_finding, guess_everything
from wareyard.audit.findings.copies import CopyFindings
from wareyard.audit.findings.finding import Finding, Payload
from wareyard.audit.findings.gaps import without_references
from wareyard.audit.findings.policy import Breach, Gate
from wareyard.audit.findings.statistics import ALPHA, Scored
from wareyard.audit.truth import Truth
from wareyard.base import Floats, stream
from wareyard.methods.rkme.specification import Specification
from wareyard.models.model import Model
from wareyard.progress import Progress
from wareyard.scenarios.config.policy import PolicySettings
from wareyard.scenarios.config.schema import Scenario
from wareyard.scenarios.data.dataset import Dataset, FeatureSchema, PartRows, Rows
from wareyard.scenarios.data.settings import listed
from wareyard.scenarios.plugins.code import Plugin

LANE, OWNER, OBSERVER = "elsewhere", "the owner", "recipient"
_SEED = 0

_PRIVATE = "Train with differential privacy. A learner that fits less closely only lessens the leak."
_MORE_ROWS = "Fit the specification with more rows for each point (min_rows_per_point)"
_REMEDIES = {
    ("copies", "model"): "Use a learner that keeps no rows. Support vectors and neighbours are rows.",
    ("copies", "specification"): f"{_MORE_ROWS}.",
    ("inference", "model"): _PRIVATE,
    (
        "inference",
        "specification",
    ): f"{_MORE_ROWS}, which lessens the leak. Only differential privacy bounds it.",
    (
        "inference",
        "all",
    ): "Make both with differential privacy. A model that fits less closely, and more rows "
    "for each of the specification's points, only lessen the leak.",
}
_LOWER_EPSILON = "Make it with a lower ε. A private mechanism bounds this leak, and does not remove it."


@dataclass(frozen=True)
class Suspect:
    """A model, with all the constants of the file that it came from, and the learner to imitate it with.

    `own_learner` says that the learner has the model's very settings.
    """

    model: Model
    constants: list[Floats]
    learner: Imitation | None
    own_learner: bool


class Terms(NamedTuple):
    """What is held against the findings: the policy, and the ε that is stated."""

    policy: PolicySettings
    epsilon: float | None
    delta: float


class Examination:
    """The members are taken as one developer's part, and the controls as its held-out rows."""

    def __init__(
        self, members: Rows, controls: Rows, schema: FeatureSchema, terms: Terms, progress: Progress
    ) -> None:
        progress.stage("Checking the controls")
        self._cautions = check_controls(members, controls, schema)
        self._members, self._controls, self._terms, self._progress = members, controls, terms, progress
        total, spare = len(members) + len(controls), {"members": controls.take(slice(0))}
        parts = [PartRows("members", members, controls)]
        self._truth = Truth(
            Dataset(schema, parts, spare, [], controls, total, total, [], ""), Scenario(seed=_SEED)
        )
        (self._party,) = self._truth.rows
        game = self._truth.game(self._party)
        assert game
        self._game: Game = game
        self._findings: list[Finding] = []
        self._scores: dict[Source, Scored] = {}
        self._copies: list[Copy] = []
        self._misfits: list[str] = []
        self._not_checked: list[str] = []
        self._loss: dict[str, float] | None = None
        self._references: str | None = None

    def attack_model(self, suspect: Suspect, effort: int, plugins: Sequence[Plugin[Any]]) -> None:
        game, classes = self._game, self._truth.classes
        scores = suspect.model.scores(game.candidates.X)
        self._loss = fit.losses(scores, game)
        self._misfits += fit.model_misfit(scores, game)
        self._progress.stage("Searching the model for rows")
        seen = Disclosure(self._party, "model", len(suspect.model.onnx))
        seen.try_on(suspect.model, game, range(classes) if classes else None)
        inside = self._truth.embedded(self._party, suspect.constants, mixed=False)
        seen.copies = [Copy(self._party, rows, True) for rows in inside.values()]
        references = None
        if effort:
            # A reference holds half of the candidates at most. With far fewer rows, it fits them otherwise.
            exact = suspect.own_learner and len(game.member) >= len(self._members)
            learners = Chosen(suspect.learner, exact, self._truth.schema, self._progress.advance)
            references = References(learners, classes, effort, _SEED, lambda: None)
            self._progress.stage(
                "Training reference models", effort * PER_EFFORT if suspect.learner else None
            )
        self._attack(seen, Battery(classes, _SEED, references, plugins))
        self._not_checked += self._note_references(references, suspect.learner)
        self._not_checked.append("What the model gives away of a member's other columns.")

    def attack_specification(self, specification: Specification, plugins: Sequence[Plugin[Any]]) -> None:
        schema = self._truth.schema
        self._progress.stage("Attacking the specification")
        self._misfits += fit.specification_misfit(specification, self._members.X, schema)
        seen = Disclosures(self._truth).specifications(self._party, [specification])
        self._attack(seen, Battery(self._truth.classes, _SEED, None, plugins))
        cases, guess = {OWNER: (self._game, (seen,))}, partial(guess_everything, schema, _SEED)
        self._findings.append(attribute_finding(_base("specification"), cases, guess, {}))

    def content(self, effort: int) -> dict[str, Any]:
        """With the keys of a run's audit, and `audited`. The caller adds the digests."""
        both = len({payload for payload, _ in self._scores}) > 1
        joint = [join({OWNER: (self._game, self._scores)})[OWNER]] if both else []
        decided = findings.decide(
            [*self._findings, *(self._membership("all", findings.JOINT, s) for s in joint)]
        )
        raw_rows, terms, schema = self._raw_rows(decided), self._terms, self._truth.schema
        areas = [each.auc for each in decided if each.auc is not None and each.verdict != "inconclusive"]
        if max(len(self._members), len(self._controls)) > MOST_ROWS:
            self._not_checked.append(
                f"Inference beyond {MOST_ROWS:,} members and {MOST_ROWS:,} controls, drawn at random. "
                "Copies of every member were searched for."
            )
        return {
            "method": LANE,
            "gated_lanes": [LANE],
            "alpha": ALPHA,
            "effort": effort,
            "audited": {
                "members": len(self._members),
                "controls": len(self._controls),
                "features": schema.columns,
                "classes": schema.classes if self._loss else (),
                "loss": self._loss,
                "references": self._references,
                "cautions": [*self._misfits, *self._cautions],
            },
            "trials": [],
            "raw_rows": raw_rows | {"by_lane": {LANE: raw_rows}, "routes": []},
            "exposure": {LANE: max(0.0, 2 * max(areas) - 1) if areas else None},
            "unattacked_fields": {},
            "ledger": [],
            "findings": [_with_remedy(each) for each in for_the_file(decided)],
            "policy": self._policy(decided, raw_rows),
            "not_checked": self._not_checked,
            "outside_the_trace": [],
            "privacy": {"epsilon": terms.epsilon, "delta": terms.delta} if terms.epsilon else None,
        }

    def _attack(self, seen: Disclosure, battery: Battery) -> None:
        search = replace(_base(seen.payload), attack="copies", method="search")
        copies = CopyFindings(self._truth, _SEED).among(search, {seen: []})
        self._findings.append(replace(copies, worst=copies.worst and replace(copies.worst, party=OWNER)))
        self._copies += seen.copies
        for method, scores in battery.attack(seen.payload, {OWNER: (self._game, (seen,))}).items():
            if scores:
                self._scores[seen.payload, method] = scores[OWNER]
                self._findings.append(self._membership(seen.payload, method, scores[OWNER]))

    def _membership(self, payload: Payload, method: str, scored: Scored) -> Finding:
        base = replace(_base(payload), method=method, epsilon_stated=self._terms.epsilon)
        rng = stream(_SEED, "audit", "epsilon", method)
        return findings.membership(base, {OWNER: scored}, self._terms.delta, rng)

    def _note_references(self, references: References | None, learner: Imitation | None) -> Iterator[str]:
        if references is None:
            yield from without_references(None)
        elif ("model", REFERENCES) not in self._scores:
            yield "Attacks with reference models, which are the strongest: none could be trained."
        elif learner:
            self._references = f"trained by {learner.name}"
        else:
            stand_in = ", ".join(map(repr, references.stood_in))
            self._references = f"trained by {stand_in}, as a stand-in"
            yield (
                f"Reference models of the model's own learner: {stand_in} stood in, so a better attack may "
                "exist. Name it with --learner (in Python, learner=)."
            )

    def _raw_rows(self, decided: Sequence[Finding]) -> dict[str, Any]:
        exposed, near = (
            {row for copy in self._copies if copy.exposed == exact for row in copy.rows.tolist()}
            for exact in (True, False)
        )
        counts = {each.payload: each.exact_copies for each in decided if each.attack == "copies"}
        by_payload = {"triple": 0, "specification": 0, "model": 0} | counts
        return {"exposed": len(exposed), "near_copies": len(near - exposed), "by_payload": by_payload}

    def _policy(self, decided: Sequence[Finding], raw_rows: dict[str, Any]) -> dict[str, Any]:
        """Anyone may come to hold the file, so it counts as sent to each role that must get no rows."""
        policy = self._terms.policy
        # With one owner, figures by party would only repeat the others.
        decided = [replace(each, standings=(), worst=None) for each in decided]
        sent = [
            replace(each, observer=role)
            for role in listed(policy.no_raw_rows_to)
            for each in decided
            if each.attack == "copies"
        ]
        result = Gate(policy, [*decided, *sent], self._terms.delta).result(raw_rows)
        if self._misfits:
            reason = "It cannot be checked, since the members do not suit what was audited."
            broken = {each["limit"] for each in result["broken"]}
            result["broken"] += [Breach(n, reason)._asdict() for n in result["limits"] if n not in broken]
        return result


def _base(payload: Payload) -> Finding:
    return Finding(
        observer=OBSERVER,
        kind="model and specification" if payload == "all" else payload,
        attack="membership",
        verdict="inconclusive",
        method="",
        payload=payload,
        about="member",
        lane=LANE,
        evidence=(),
        messages=0,
    )


def _with_remedy(finding: dict[str, Any]) -> dict[str, Any]:
    """A run's remedies name a scenario's settings."""
    if "remedy" not in finding:
        return finding
    sort = "copies" if finding["attack"] == "copies" else "inference"
    remedy = _LOWER_EPSILON if "epsilon_stated" in finding else _REMEDIES[sort, finding["payload"]]
    return finding | {"remedy": remedy}
