"""Protocols in files of their own, on a small table."""

import textwrap
from pathlib import Path

from support.audits import run_market

EXAMPLES = Path(__file__).parents[2] / "examples"
HEAD = """
from typing import Annotated
import numpy as np
from wareyard import Specification
from wareyard.extend import *
"""


def write(folder, source):
    """Returns the reference to its class `Mine`."""
    (folder / "mine.py").write_text(HEAD + textwrap.dedent(source))
    return f"{folder / 'mine.py'}:Mine"


def run_protocol(folder, source, settings=None, **options):
    return run_market(folder, {"plugins.protocol": write(folder, source), **(settings or {})}, **options)
