"""The errors that a user is meant to read."""

import difflib
from collections.abc import Iterable


class WareyardError(Exception):
    """A failure whose message says all that is needed, so the command prints no traceback."""

    exit_status = 1


class InputError(WareyardError, ValueError):
    """A scenario, a file or an argument is wrong."""

    exit_status = 2


class RunError(WareyardError):
    """A run began and could not finish."""


class WorkerDiedError(RunError):
    """A worker's process ended, and its state is gone."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence to follow "unknown NAME.": the near miss, or else what there is to choose from."""
    by_folded = {option.casefold(): option for option in known}
    near = difflib.get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.6)
    if near:
        return f"Did you mean {by_folded[near[0]]!r}?"
    options = [repr(option) for option in by_folded.values()]
    if not options:
        return "There is none to choose from."
    more = f" and {len(options) - 20} more" if len(options) > 20 else ""
    return f"Choose from {', '.join(options[:20])}{more}."
