"""How a market's contents changed while it served."""

import numpy as np

from wareyard.report.run import Run
from wareyard.report.toolkit.axes import Axis
from wareyard.report.toolkit.blocks import Section
from wareyard.report.toolkit.charts import Point, Series, plot

_MOST_STEPS = 200


def sections(run: Run) -> list[Section]:
    if not (events := run.summary.get("evolution")):
        return []
    learnwares = run.details["learnwares"]
    came = np.sort([each["since"] for each in learnwares])
    went = np.sort([each["until"] for each in learnwares if each["until"] is not None])
    times = np.unique(np.concatenate([[0.0], came, went]))
    times = times[np.unique(np.linspace(0, len(times) - 1, _MOST_STEPS).round().astype(int))]
    admitted, gone = (np.searchsorted(each, times, "right") for each in (came, went))
    counts = {"held": admitted - gone, "admitted so far": admitted, "withdrawn or replaced": gone}
    series = [
        Series(name, list(map(Point, times.tolist(), values.tolist())), "steps")
        for name, values in counts.items()
    ]
    caption = (
        f"The learnwares over time. While users asked, {events['arrived']:,} submissions arrived, "
        f"{events['replaced']:,} were replaced and {events['withdrawn']:,} were withdrawn, and "
        f"{events['rebuilds']:,} subtrees were rebuilt."
    )
    axes = Axis("virtual seconds"), Axis("learnwares", "count", include=(0,))
    return [Section("Evolution", [plot("evolution", caption, series, *axes)])]
