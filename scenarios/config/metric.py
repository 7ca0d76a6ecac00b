"""The `metric` key: the name of a built-in metric, or of a researcher's function."""

import re

from wareyard.errors import InputError, suggest

OF_CLASSES = ("error-rate", "balanced-error", "log-loss", "auc")
OF_NUMBERS = ("rmse", "mae")
# Begins the name that a stored scenario has for a function that was passed in Python.
FROM_PYTHON = "python:"


def names_a_file(metric: str) -> bool:
    return metric.endswith(".py") or ".py:" in metric


def built_in(metric: str) -> str | None:
    """The metric's usual spelling, or None for a function."""
    if names_a_file(metric) or metric.startswith(FROM_PYTHON):
        return None
    name = re.sub(r"[ _]", "-", metric.lower())
    if name not in (*OF_CLASSES, *OF_NUMBERS):
        raise InputError(
            f"metric cannot be {metric!r}. {suggest(name, (*OF_CLASSES, *OF_NUMBERS))} "
            'A function of your own is named as "my_file.py:my_function".'
        )
    return name
