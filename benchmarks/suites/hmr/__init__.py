"""HMR and its rivals."""

from benchmarks.figures.cases import Suite, joined
from benchmarks.suites.hmr import rivals, tables, teams, ways
from benchmarks.suites.hmr.scenarios import SCENARIOS

# A scenario's rivals follow its own runs, so that the first scenarios' figures are whole early.
_CASES = [case for name in SCENARIOS for case in (*ways.cases(name), *rivals.cases(name))]
SUITE = joined(Suite([*_CASES, *rivals.UNLIMITED], tables.BLOCKS), teams.SUITE)
