"""The results file: each case's value, with its commit, its machine and the time that it took."""

import json
import tempfile
from hashlib import sha256
from pathlib import Path
from typing import Any

from filelock import FileLock

from benchmarks.figures.origin import ROOT, Origin
from wareyard.folders import read_json, write_whole

FORMAT = 1
PUBLISHED = ROOT / "docs" / "results" / "results.json"


class ResultsFile:
    """Several commands may share one: each change is made under a lock, to what the file then holds."""

    def __init__(self, path: Path) -> None:
        self.path = path
        name = sha256(bytes(path.resolve())).hexdigest()[:16]
        self._lock = FileLock(Path(tempfile.gettempdir(), f"wareyard-figures-{name}.lock"))

    def records(self) -> dict[str, dict[str, Any]]:
        return read_json(self.path, FORMAT)["cases"] if self.path.exists() else {}

    def values(self) -> dict[str, Any]:
        return {name: record["value"] for name, record in self.records().items()}

    def add(self, name: str, value: Any, origin: Origin, seconds: float) -> None:
        record = {**origin._asdict(), "seconds": round(seconds, 1), "value": value}
        with self._lock:
            self._write(self.records() | {name: record})

    def _write(self, records: dict[str, dict[str, Any]]) -> None:
        """A line for each case, so that a diff shows which have changed."""
        lines = ",\n".join(f"{_compact(name)}:{_compact(records[name])}" for name in sorted(records))
        self.path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(self.path, f'{{"format":{FORMAT},"cases":{{\n{lines}\n}}}}\n'.encode())


def plain(value: Any) -> Any:
    """As it will be read back: JSON's types, and six digits. A number that is not finite is an error."""
    text = json.dumps(value, default=lambda array: array.tolist(), allow_nan=False)
    return json.loads(text, parse_float=lambda digits: float(f"{float(digits):.6g}"))


def _compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
