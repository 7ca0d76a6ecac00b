"""The form of `wareyard audit` that takes a model or a specification in place of a run."""

import argparse
from pathlib import Path
from typing import Any

from wareyard.errors import InputError

_FOR_A_MODEL = ("classes", "learner")
_OPTIONS: dict[str, dict[str, Any]] = {
    "model": {"metavar": "FILE.onnx", "type": Path, "help": "the model to audit"},
    "specification": {
        "metavar": "FILE.json",
        "type": Path,
        "help": "the specification, alone or with the model",
    },
    "members": {"metavar": "TABLE", "type": Path, "help": "the rows that it was made from"},
    "controls": {"metavar": "TABLE", "type": Path, "help": "rows like those, which it never saw"},
    "target": {"metavar": "COLUMN", "help": "the column that the model predicts"},
    "features": {
        "metavar": "COLUMN",
        "nargs": "+",
        "help": "the columns that it takes, in its order (default: all the others, in the members' order)",
    },
    "classes": {"metavar": "LABEL", "nargs": "+", "help": "the label of each score, if the model names none"},
    "learner": {"metavar": "NAME", "help": "what trained the model: a learner's name or an import path"},
    "epsilon": {"metavar": "E", "type": float, "help": "the ε that is claimed; exit 1 if attacks refute it"},
    "delta": {"metavar": "D", "type": float, "help": "the δ that goes with it (default: 1e-5)"},
    "read": {
        "metavar": "KEY=VALUE",
        "action": "append",
        "help": "how to read the tables, such as decimal=, or sheet=2024; may be repeated",
    },
}


def configure(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("in place of DIR, what was made elsewhere")
    for name, settings in _OPTIONS.items():
        group.add_argument(f"--{name}", **settings)


def check(args: argparse.Namespace) -> None:
    """Refuses a mix of the two forms, in which an option would have no effect."""
    given = _given(args)
    if args.folder is not None:
        if given:
            raise InputError(f"--{next(iter(given))} is for what was made elsewhere. Leave out it or DIR.")
    elif args.model is None and args.specification is None:
        raise InputError("Give a run's folder, or --model or --specification. See `wareyard audit --help`.")
    elif args.members is None or args.controls is None:
        raise InputError(
            "Give --members, the rows that it was made from, and --controls, others that it never saw."
        )
    elif of_a_run := [
        name for name in ("data", "coalition", "workers") if getattr(args, name) not in (None, [])
    ]:
        raise InputError(f"--{of_a_run[0]} needs a run's folder.")
    elif args.model is None and (idle := [name for name in _FOR_A_MODEL if name in given]):
        raise InputError(f"--{idle[0]} needs --model.")
    elif args.model is not None and args.target is None:
        raise InputError("Give --target, the column that the model predicts.")


def audit(args: argparse.Namespace, limits: dict[str, Any]) -> dict[str, Any]:
    from wareyard.api.elsewhere.audit import audit_model, audit_specification
    from wareyard.audit.attacks.references import check_effort
    from wareyard.scenarios.config.parsing import parse_assignment

    check_effort(args.effort)
    read = dict(map(parse_assignment, args.read or ()))
    if "sheet" in read:  # A sheet is often named for a year.
        read["sheet"] = str(read["sheet"])
    options = _given(args)
    options.update(read=read, policy=limits, attacks=args.attack, out=args.out)
    return audit_model(**options, effort=args.effort) if args.model else audit_specification(**options)


def _given(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in _OPTIONS if getattr(args, name) is not None}
