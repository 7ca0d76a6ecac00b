"""The most data that a run takes. docs/data.md lists these limits."""

MAX_BYTES = 4 * 2**30  # of all the files together, unpacked
MAX_ROWS = 50_000_000
MAX_COLUMNS = 4096  # in a table, and again after encoding
MAX_CELLS = 500_000_000  # in a table, and again after encoding: 2 GB of float32
MAX_PARTIES = 100_000
MAX_CLASSES = 1000
