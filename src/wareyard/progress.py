"""How long work tells the user that it is alive."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class Progress:
    """Stages, one after another. This base class shows nothing."""

    def stage(self, label: str, total: int | None = None) -> None:
        """Begin a stage of `total` steps, or of a number not known."""

    def advance(self, steps: int = 1) -> None:
        pass

    def note(self, text: str) -> None:
        """A line that stays on the screen."""


SILENT = Progress()


class _Lines(Progress):
    """For a log: a line for each stage, and another every few seconds while it lasts."""

    _SECONDS_APART = 5

    def stage(self, label: str, total: int | None = None) -> None:
        self._label, self._total, self._done = label, total, 0
        self.note(label)

    def advance(self, steps: int = 1) -> None:
        self._done += steps
        if time.monotonic() - self._shown > self._SECONDS_APART:
            self.note(f"{self._label}: {_count(self._done, self._total)}")

    def note(self, text: str) -> None:
        self._shown = time.monotonic()
        print(printable(text), file=sys.stderr, flush=True)


class _Bars(Progress):
    def __init__(self, bars: Any) -> None:
        self._bars = bars
        self._task: Any = None

    def stage(self, label: str, total: int | None = None) -> None:
        if self._task is not None:
            self._bars.remove_task(self._task)
        self._total, self._done = total, 0
        self._task = self._bars.add_task(printable(label), total=total, count="")

    def advance(self, steps: int = 1) -> None:
        self._done += steps
        self._bars.update(self._task, completed=self._done, count=_count(self._done, self._total))

    def note(self, text: str) -> None:
        self._bars.console.print(printable(text), markup=False, highlight=False, emoji=False)


@contextmanager
def shown(show: bool = True) -> Iterator[Progress]:
    """Progress on standard error: a bar on a terminal, and plain lines elsewhere."""
    if not show:
        yield SILENT
    elif not sys.stderr.isatty():
        yield _Lines()
    else:
        from rich import console, progress

        columns = (
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TextColumn("{task.fields[count]}"),
            progress.TimeElapsedColumn(),
        )
        with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bars:
            yield _Bars(bars)


def printable(text: str) -> str:
    """Names come from users' files, and must not carry escape sequences to the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def _count(done: int, total: int | None) -> str:
    return f"{done:,}" if total is None else f"{done:,} of {total:,}"
