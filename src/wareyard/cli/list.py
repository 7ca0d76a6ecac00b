"""`wareyard list`."""

import argparse

from wareyard.cli.terminal import print_table


def configure(parser: argparse.ArgumentParser) -> None:
    pass


def execute(args: argparse.Namespace) -> int:
    from wareyard.scenarios.config.files import bundled, read_toml

    tables = {name: read_toml(path) for name, path in bundled().items()}
    rows = [[name, table["kind"], table["description"]] for name, table in tables.items()]
    rows.sort(key=lambda row: row[1], reverse=True)
    print_table([["scenario", "kind", "description"], *rows], text_columns=3)
    return 0
