"""Time, memory and faults, alone and beside the peers."""

from benchmarks.figures.cases import joined
from benchmarks.suites.speed import (
    commands,
    growth,
    kills,
    nodes,
    resume,
    round_trips,
    scale,
    searches,
    specifications,
    tables,
    user_rows,
)

SUITE = joined(
    commands.SUITE,
    tables.SUITE,
    user_rows.SUITE,
    round_trips.SUITE,
    specifications.SUITE,
    searches.SUITE,
    growth.SUITE,
    scale.SUITE,
    resume.SUITE,
    kills.SUITE,
    nodes.SUITE,
)
