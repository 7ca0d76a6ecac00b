"""Every measured figure of the manual. `python -m benchmarks --help` says how to measure them again."""
