"""Choosing the folder that a job writes to."""

import itertools
import os
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from msgspec.structs import replace

from wareyard.errors import InputError, RunError
from wareyard.folders import RunFolder, clear_partials
from wareyard.progress import Progress
from wareyard.protocol.errors import TraceError
from wareyard.protocol.roster import Opening
from wareyard.protocol.trace.frames import CutShort, read_preamble, read_root
from wareyard.protocol.trace.records import RECORDS_FILE, TRACE_FORMAT
from wareyard.protocol.wire.keys import Identity, Secrets
from wareyard.scenarios.config.loading import Plan, StoredPlan
from wareyard.scenarios.data.dataset import Dataset

DEFAULT_PARENT = Path("runs")


def check_output(out: str | Path | None) -> None:
    """Refuse a folder that holds anything or cannot be made, before any work is done."""
    if out is None:
        return
    path = Path(out).expanduser()
    try:
        taken = path.exists() and (not path.is_dir() or any(path.iterdir()))
        nearest = next(place for place in (path, *path.resolve().parents) if place.exists())
    except OSError as error:
        raise InputError(f"Cannot write to {path}: {error.strerror}.") from None
    if not taken and not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"Cannot write to {path}: {nearest} is not a folder that you may write in.")
    if taken:
        raise InputError(
            f"{path} already exists, and is never overwritten. Remove it, or choose another folder."
        )


def claim_output(out: str | Path | None, name: str) -> Path:
    """Make the folder. Without `out`, it is the first free one of runs/NAME, runs/NAME-2, and so on."""
    check_output(out)
    path = DEFAULT_PARENT / name if out is None else Path(out).expanduser()
    try:
        for attempt in itertools.count(2):
            try:
                path.mkdir(parents=True, exist_ok=out is not None)
                break
            except FileExistsError:
                if out is not None or not DEFAULT_PARENT.is_dir():
                    raise
                path = DEFAULT_PARENT / f"{name}-{attempt}"
    except OSError as error:
        raise InputError(f"Cannot write to {path}: {error.strerror}.") from None
    return path


def check_resumable(
    out: str | Path | None, plan: Plan, dataset: Dataset, compare: bool, baselines: bool
) -> None:
    """Refuse to resume in a folder that holds anything but this very run. An empty one starts it anew."""
    if out is None:
        raise InputError("To resume a run, give its folder with --out.")
    folder = RunFolder(Path(out).expanduser())
    _check_keys(folder)
    if not folder.scenario.exists():
        if not (folder.private.is_dir() and list(folder.path.iterdir()) == [folder.private]):
            check_output(out)
        return
    earlier = StoredPlan.read(folder)
    was, now = earlier.plan.scenario, plan.scenario
    now = replace(now, market=replace(now.market, shards=was.market.shards))  # No result depends on it.
    if folder.loaded_market.exists():
        now = replace(now, market=replace(now.market, load=was.market.load))
    changed = [key for key in now.__struct_fields__ if getattr(was, key) != getattr(now, key)]
    changed += ["--compare"] * (earlier.compare != compare) + ["--baselines"] * (
        earlier.baselines != baselines
    )
    if changed or earlier.fingerprint != dataset.fingerprint:
        what = ", ".join(changed) or "the data's content"
        raise InputError(
            f"{folder.path} holds another run, which differs in {what}. It cannot be resumed as this."
        )


def finished_by_older_release(out: str | Path | None, progress: Progress) -> RunFolder | None:
    """This release could not repeat such a run's trace. If that is unfinished, the run starts anew."""
    folder = RunFolder(Path(out or "").expanduser())
    if not _has_older_trace(folder):
        return None
    if folder.summary.exists():
        progress.note("  An older release finished this run, so it is left as it is.")
        return folder
    try:
        deque(read_root(folder.trace), 0)
    except CutShort:
        progress.note("  An older release began this run. It kept no work, so the run starts anew.")
        return None
    raise InputError(
        f"{folder.path} has a whole trace from an older release, and no summary. This release would replace "
        "the trace. Finish the run with that release, or start anew in another folder."
    )


def _has_older_trace(folder: RunFolder) -> bool:
    with suppress(TraceError):
        return read_preamble(folder.trace / RECORDS_FILE)[0] < TRACE_FORMAT
    return False


def _check_keys(folder: RunFolder) -> None:
    """Only the keys that began a trace can go on with it."""
    records = folder.trace / RECORDS_FILE
    begun = records.is_file() and records.stat().st_size > 0
    if not begun and not folder.keys.exists():
        return
    advice = "The run cannot be resumed without its own keys: put them back, or start anew in another folder."
    if not folder.keys.exists():
        raise InputError(f"The keys in {folder.keys} are missing. {advice}")
    try:
        secrets = Secrets.load(folder.keys)
    except TraceError as error:
        raise InputError(f"{error} {advice}") from None
    with suppress(TraceError):  # A trace of an older format may be cut off within its first record.
        opening = next(read_root(folder.trace)).record
        if isinstance(opening, Opening) and opening.recorder_key != Identity(secrets.recorder).signing_key:
            raise InputError(f"The keys in {folder.keys} are another run's. {advice}")


@contextmanager
def run_folder(out: str | Path | None, name: str, resume: bool) -> Iterator[RunFolder]:
    """A run's folder, which no other run can write to meanwhile."""
    folder = RunFolder(Path(out).expanduser() if resume and out else claim_output(out, name))
    try:
        folder.private.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(folder.private / "lock", blocking=False):
            clear_partials(folder.path)
            if _has_older_trace(folder):  # The run starts anew.
                folder.market.unlink(missing_ok=True)
            yield folder
    except Timeout:
        raise InputError(f"Another run is writing to {folder.path}.") from None
    except OSError as error:
        raise RunError(
            f"The run stopped: {error}. Mend that, and repeat the command with --resume --out {folder.path}"
        ) from error
