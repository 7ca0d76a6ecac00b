"""Audits a run's folder, or a redacted export, and writes what it found beside the trace."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from wareyard.audit.attacks.plugins import read_attacks
from wareyard.audit.examine import examine
from wareyard.audit.exposure.ledger import COLUMNS
from wareyard.audit.exposure.observation import observers
from wareyard.audit.truth import Truth
from wareyard.errors import InputError
from wareyard.folders import AUDIT_FORMAT, RunFolder, read_json, write_json
from wareyard.progress import shown
from wareyard.protocol.trace.reader import Trace
from wareyard.report import audit as audit_report
from wareyard.report.page import write_report
from wareyard.report.toolkit.document import write_document
from wareyard.report.toolkit.spreadsheet import write_csv
from wareyard.runtime.threads import single_threaded
from wareyard.scenarios.config.loading import StoredPlan
from wareyard.scenarios.config.parsing import convert
from wareyard.scenarios.config.schema import Scenario

_NEEDS_DATA = "rows inside specifications and models, membership, attributes and users' populations"


def audit(
    folder: str | Path,
    *,
    data: Any = None,
    policy: Mapping[str, Any] | None = None,
    coalitions: Sequence[Sequence[str]] = (),
    attacks: Sequence[str] = (),
    report: bool = True,
    progress: bool = False,
) -> dict[str, Any]:
    """Write audit.json and ledger.csv, add to the report, and return the content of audit.json.

    `data` is where the run's data is now, if it has moved, or the table that the run was given. `policy` adds
    to the scenario's limits. Each coalition lists the roles and parties that pool what they saw.
    `attacks` names further ones of the caller's own, each as "file.py:Class".
    """
    trace = Trace(Path(folder))
    files = RunFolder(
        trace.folder.parent if trace.folder.name == RunFolder(Path()).trace.name else trace.folder
    )
    watchers = observers(trace.roster, coalitions)
    plugins = read_attacks(attacks)
    stored = StoredPlan.read(files) if files.scenario.exists() else None
    scenario = _with_policy(stored.plan.scenario if stored else Scenario(), policy or {})
    scenario.policy.check_roles(member.role for member in trace.roster.members)
    with single_threaded(), shown(progress) as shower:
        shower.stage("Reading the data")
        truth, lacking = _find_truth(trace, stored, data)
        if plugins and truth is None:
            raise InputError(f"Your attacks need the run's data and keys. Not checked: {lacking[0]}")
        content, ledger = examine(trace, scenario, truth, watchers, shower, plugins)
    content["not_checked"][:0] = lacking
    write_csv(files.path / "ledger.csv", COLUMNS, ledger.accounts())
    write_json(files.audit, {"format": AUDIT_FORMAT, **content})
    written = read_json(files.audit, AUDIT_FORMAT)
    if report and files.summary.exists() and files.details.exists():
        write_report(files.path)
    elif report:
        write_document(files.path, "Privacy audit", "From the trace alone", audit_report.sections(written))
    return written


def _with_policy(scenario: Scenario, limits: Mapping[str, Any]) -> Scenario:
    merged = {**msgspec.to_builtins(scenario.policy), **limits}
    return msgspec.structs.replace(scenario, policy=convert({"policy": merged}, Scenario).policy)


def _find_truth(trace: Trace, stored: StoredPlan | None, data: Any) -> tuple[Truth | None, list[str]]:
    """The data, or else what its absence leaves unchecked. Data that the caller names must be usable."""
    if not trace.can_open:
        why = "the trace is redacted" if trace.redacted else "the trace's keys are missing"
        what = f"Anything that needs a payload ({_NEEDS_DATA}, and whose data the market passed on)"
    elif stored is None:
        why, what = "the run's scenario is missing", _NEEDS_DATA.capitalize()
    else:
        try:
            return Truth(stored.load_data(data), stored.plan.scenario), []
        except InputError as error:
            if data is not None:
                raise
            return None, [f"{_NEEDS_DATA.capitalize()}: the run's data could not be read again. {error}"]
    if data is not None:
        raise InputError(f"The data cannot be used, because {why}.")
    return None, [f"{what}: {why}."]
