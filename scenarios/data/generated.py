"""Generated regression tasks in families, for markets of any size."""

import numpy as np

from wareyard.base import stream
from wareyard.errors import InputError
from wareyard.scenarios.data.cells.column import Column
from wareyard.scenarios.data.limits import MAX_CELLS, MAX_ROWS
from wareyard.scenarios.data.settings import Generated
from wareyard.scenarios.data.source import Source

# Standard deviations. Rows lie 1 from their task's centre in each column.
_FAMILY_PLACE, _TASK_PLACE = 1.0, 0.4
_TASK_SLOPE = 0.5  # as a share of its family's
_BEND, _NOISE = 0.4, 0.2


def clustered_tasks(settings: Generated, seed: int) -> Source:
    """y = ((x − c)·w + 0.4·|(x − c)·v|) / √d + noise, with d columns.

    A family's centre, slope and bend v come from a unit Gaussian. A task's centre c and slope w stray from
    its family's. A larger market has more families of the same size, and begins with the smaller one's tasks.
    """
    parts, rows, width = settings.parts, settings.rows, settings.columns
    if parts * rows > MAX_ROWS or parts * rows * width > MAX_CELLS:
        raise InputError(
            f"data.generated asks for {parts * rows:,} rows of {width:,} columns. "
            f"The limits are {MAX_ROWS:,} rows and {MAX_CELLS:,} cells."
        )
    X, y = np.empty((width, parts, rows), np.float32), np.empty((parts, rows))
    for task in range(parts):
        if task % settings.family == 0:
            centre, slope, bend = stream(seed, "family", task).standard_normal((3, width))
        rng = stream(seed, "task", task)
        place, tilt = rng.standard_normal((2, width))
        offsets = rng.standard_normal((width, rows), np.float32).astype(np.float64)
        X[:, task] = offsets + (_FAMILY_PLACE * centre + _TASK_PLACE * place)[:, None]
        signal = (slope + _TASK_SLOPE * tilt) @ offsets + _BEND * np.abs(bend @ offsets)
        y[task] = signal / np.sqrt(width) + _NOISE * rng.standard_normal(rows)
    columns = {f"x{place + 1}": Column("number", values.ravel()) for place, values in enumerate(X)}
    names = tuple(f"task-{task:05}" for task in range(parts))
    owners = Column("category", np.repeat(np.arange(parts, dtype=np.int32), rows), names)
    return Source({**columns, "y": Column("number", y.ravel())}, "y", files=owners)
