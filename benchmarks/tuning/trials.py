"""Keeps each finished trial in a file, so that a search can be stopped and resumed."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from wareyard.folders import write_json


def kept(path: Path, work: Callable[[], Any]) -> Any:
    """What the file holds. If there is none, `work` makes it first."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_json(path, work())
    return json.loads(path.read_bytes())
