"""`audit_model` and `audit_specification`."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from wareyard.api.elsewhere import labels
from wareyard.api.elsewhere.given import GivenModel, GivenSpecification, with_both_classes
from wareyard.api.elsewhere.tables import Table, Wanted, read_table
from wareyard.api.output import check_output, claim_output
from wareyard.audit.attacks.candidates import MOST_ROWS
from wareyard.audit.attacks.learners import Imitation
from wareyard.audit.attacks.plugins import read_attacks
from wareyard.audit.attacks.references import check_effort
from wareyard.audit.elsewhere import references
from wareyard.audit.elsewhere.examine import Examination, Suspect, Terms
from wareyard.base import stream
from wareyard.errors import InputError, RunError
from wareyard.folders import AUDIT_FORMAT, RunFolder, json_bytes, write_json
from wareyard.parties.defences import PrivacySettings
from wareyard.progress import Progress, shown
from wareyard.report.audit_elsewhere import write_page
from wareyard.report.toolkit.document import FIGURES_FOLDER
from wareyard.runtime.threads import single_threaded
from wareyard.scenarios.config.parsing import convert
from wareyard.scenarios.config.schema import Scenario
from wareyard.scenarios.data.dataset import FeatureSchema, Rows
from wareyard.scenarios.data.settings import ReadSettings


def audit_model(
    model: Any,
    members: Any,
    controls: Any,
    *,
    specification: Any = None,
    target: str | None = None,
    features: Sequence[str] | None = None,
    classes: Sequence[Any] | None = None,
    learner: Any = None,
    epsilon: float | None = None,
    delta: float = 1e-5,
    policy: Mapping[str, Any] | None = None,
    attacks: Sequence[str] = (),
    effort: int = 1,
    read: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Attack a fitted model or an ONNX file, and return the content of audit.json.

    `members` are the rows that it was trained on, and `controls` are rows like them that it never saw. Each
    is a table's file or a data frame with the column `target`, or a pair (X, y). With a `specification` of
    the same members, the two are also attacked together.
    `features` and `classes` give the order of the model's columns and scores, where it does not name them.
    Reference models are clones of a scikit-learn estimator, or else made by `learner` or by a stand-in.
    A stated `epsilon` is checked against the attacks' lower bound. `read` overrides how files are read.
    With `out`, audit.json and report.html go to that new folder.
    """
    if model is None:
        raise InputError("The model is None. For a specification alone, call audit_specification.")
    terms = _terms(policy, epsilon, delta)
    check_effort(effort)
    check_output(out)
    plugins = read_attacks(attacks)
    given = GivenModel(model)
    described = None if specification is None else GivenSpecification(specification)
    order = _names("features", features) or given.columns or (described.columns if described else ())
    named = None if classes is None else _listed("classes", classes)
    wanted = Wanted(order, _name(target), bool(named or given.classes), _reading(read))
    with single_threaded(), shown(progress) as shower:
        tables = _read_both(members, controls, wanted, shower)
        shower.stage("Checking the model")
        exported = given.export(tables[0])
        digests = {"model": given.digest(exported)}
        named = labels.classes_for(given.classes, named, exported.outputs, given.is_regressor, tables)
        schema, (inside, outside) = _schema(tables[0], wanted, named), (_rows(each, named) for each in tables)
        points = described and described.over(tables[0])
        examination = Examination(inside, outside, schema, terms, shower)
        own = given.classes if given.classes and len(given.classes) == len(schema.classes) else named
        imitation, failure = _imitation(given, learner, schema, own, inside, shower) if effort else (None, [])
        scorer = with_both_classes(exported, inside.X) if named and exported.outputs == 1 else exported
        exact = imitation is not None and not isinstance(learner, str)
        examination.attack_model(
            Suspect(scorer, given.constants(exported), imitation, exact), effort, plugins
        )
        if described and points:
            examination.attack_specification(points, plugins)
            digests["specification"] = described.digest
        content = examination.content(effort)
    content["not_checked"] = [*failure, *content["not_checked"], given.not_checked]
    content["audited"]["cautions"] += _doubts_on_order(wanted, tables[1])
    return _finish(content, digests, out)


def audit_specification(
    specification: Any,
    members: Any,
    controls: Any,
    *,
    target: str | None = None,
    features: Sequence[str] | None = None,
    epsilon: float | None = None,
    delta: float = 1e-5,
    policy: Mapping[str, Any] | None = None,
    attacks: Sequence[str] = (),
    read: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Attack a `Specification` or its file, and return the content of audit.json.

    The arguments are those of `audit_model`. The rows need no labels: `target` names a column to leave out.
    """
    terms = _terms(policy, epsilon, delta)
    check_output(out)
    plugins = read_attacks(attacks)
    described = GivenSpecification(specification)
    wanted = Wanted(_names("features", features) or described.columns, _name(target), False, _reading(read))
    with single_threaded(), shown(progress) as shower:
        tables = _read_both(members, controls, wanted, shower)
        points = described.over(tables[0])
        # A specification holds no labels, so the controls need not resemble the members in theirs.
        inside, outside = (Rows(each.X, np.zeros(len(each.X)), np.arange(len(each.X))) for each in tables)
        examination = Examination(inside, outside, _schema(tables[0], wanted, None), terms, shower)
        examination.attack_specification(points, plugins)
        content = examination.content(effort=0)
    content["audited"]["cautions"] += _doubts_on_order(wanted, tables[1])
    return _finish(content, {"specification": described.digest}, out)


def _terms(policy: Mapping[str, Any] | None, epsilon: float | None, delta: float) -> Terms:
    """Checked as a scenario's are."""
    privacy = convert({"epsilon": epsilon, "delta": delta}, PrivacySettings)
    limits = convert({"policy": policy or {}}, Scenario).policy
    limits.check_roles(())
    return Terms(limits, privacy.epsilon, privacy.delta)


def _reading(read: Mapping[str, Any] | None) -> ReadSettings:
    return convert(read or {}, ReadSettings)


def _listed(name: str, given: Any) -> list[Any]:
    if isinstance(given, str) or not hasattr(given, "__iter__"):
        raise InputError(f"{name} must be a list, and not {given!r}.")
    return list(given.tolist() if hasattr(given, "tolist") else given)


def _names(name: str, given: Any) -> tuple[str, ...]:
    return () if given is None else tuple(map(str, _listed(name, given)))


def _name(target: Any) -> str | None:
    if target is not None and not isinstance(target, str | int):
        raise InputError("target must be a column's name. To give the labels themselves, pass (X, y).")
    return None if target is None else str(target)


def _read_both(members: Any, controls: Any, wanted: Wanted, progress: Progress) -> tuple[Table, Table]:
    """The controls' columns are found by the members' names."""
    inside = read_table("members", members, wanted, progress)
    return inside, read_table("controls", controls, replace(wanted, features=inside.features), progress)


def _doubts_on_order(wanted: Wanted, controls: Table) -> list[str]:
    if wanted.features or not controls.rearranged:
        return []
    return [
        "The two tables have their columns in different orders, and the members' was used. If it is not the "
        "right one, give that with --features (in Python, features=)."
    ]


def _rows(table: Table, classes: list[Any] | None) -> Rows:
    y = labels.class_numbers(table, classes) if classes else labels.values(table)
    return Rows(table.X, y, np.arange(len(y)))


def _schema(members: Table, wanted: Wanted, classes: list[Any] | None) -> FeatureSchema:
    """Every column is a number, as it is given."""
    return FeatureSchema(
        task="classification" if classes else "regression",
        target=wanted.target or "y",
        classes=tuple(map(str, classes or ())),
        numeric=members.features,
        categorical=(),
        columns=members.features,
        groups={name: (place,) for place, name in enumerate(members.features)},
        encodings={},
        gamma=1.0,
        pooled=(),
    )


def _imitation(
    given: GivenModel,
    learner: Any,
    schema: FeatureSchema,
    classes: list[Any] | None,
    members: Rows,
    progress: Progress,
) -> tuple[Imitation | None, list[str]]:
    """The learner of the reference models, once it has proved to work. Or else why clones cannot serve."""
    if learner is not None:
        imitation = references.named(learner, schema, classes)
    elif references.can_clone(given.original):
        imitation = references.clones(given.original, schema, classes)
    else:
        return None, []
    progress.stage("Trying the learner")
    rng = stream(0, "audit", "trial")
    sample = members.take(rng.permutation(len(members))[:MOST_ROWS])
    try:
        imitation.fit(sample.X, sample.y, rng)
    except InputError as error:
        refusal = f"The learner {imitation.name!r} cannot make reference models: {str(error).rstrip('.')}."
        if learner is not None:
            raise InputError(refusal) from None
        progress.note(f"  {refusal}")  # It may quote a cell, so no file gets it.
        return None, [f"Clones of the {imitation.name} as reference models: one could not be trained."]
    return imitation, []


def _finish(content: dict[str, Any], digests: dict[str, str], out: str | Path | None) -> dict[str, Any]:
    content["audited"] = {"digests": digests, **content["audited"]}
    whole = {"format": AUDIT_FORMAT, "digest": next(iter(digests.values())), **content}
    written = msgspec.json.decode(json_bytes(whole), type=dict[str, Any])
    if out is not None:
        folder = RunFolder(claim_output(out, "audit"))
        try:
            write_page(folder.path, written)
            write_json(folder.audit, written)
        except OSError as error:
            shutil.rmtree(folder.path / FIGURES_FOLDER, ignore_errors=True)
            folder.report.unlink(missing_ok=True)
            raise RunError(f"The audit could not be written: {error}. Mend that, and audit again.") from error
    return written
