"""Scenario files: finding one by path or by bundled name, and reading it however it was saved."""

import re
import tomllib
from pathlib import Path
from typing import Any

from wareyard.errors import InputError, suggest
from wareyard.text import encoding_of

BUNDLED = Path(__file__).parents[1] / "bundled"
MAX_SCENARIO_BYTES = 4 * 2**20


def bundled() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUNDLED.glob("*.toml"), key=lambda path: path.stem)}


def find_scenario(source: str | Path) -> Path:
    """A file wins over a bundled name. A folder does not: it is often the data, or an earlier run."""
    path, names = Path(source).expanduser(), bundled()
    try:
        if path.is_file():
            return path
        if str(source) in names:
            return names[str(source)]
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give a scenario file, or a name from `wareyard list`.")
        beside = [str(file) for file in sorted(path.parent.glob("*.toml"))]
    except OSError as error:
        raise InputError(f"Cannot read the scenario {source}: {error.strerror}.") from None
    raise InputError(f"There is no scenario {str(source)!r}. {suggest(str(source), [*beside, *names])}")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_SCENARIO_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the scenario {path}: {error.strerror}.") from None
    advice = "" if path.suffix.lower() == ".toml" else " For a table, `wareyard init` drafts a scenario."
    if len(data) > MAX_SCENARIO_BYTES:
        raise InputError(
            f"{path} is too large for a scenario: the limit is {MAX_SCENARIO_BYTES:,} bytes.{advice}"
        )
    text = re.sub(
        r"\r\n?",
        "\n",
        data.decode("ascii" if data.isascii() and 0 not in data else encoding_of(data), "replace"),
    )
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.{advice or _hint(text, str(error))}") from None


def _hint(text: str, error: str) -> str:
    place = re.search(r"line (\d+)", error)
    lines = text.split("\n")
    line = lines[int(place[1]) - 1] if place else lines[-1]
    if line.startswith("```"):
        return " Remove the lines of backticks around the scenario."
    if re.search(r'"[^"]*\\', line):
        return " Between double quotes a backslash is an escape: use single quotes, or / in a path."
    if re.search("[“”‘’]", line):
        return " That line has curly quotes: use straight ones."
    if "\xa0" in line:
        return " That line has a non-breaking space: use a plain one."
    if re.search(r"=\s*[^\W\d]", line):
        return ' Text needs quotes, as in target = "y".'
    return ""
