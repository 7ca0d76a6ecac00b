"""The arguments that `run` and `sweep` share."""

import argparse
from pathlib import Path
from typing import Any


def add_scenario_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scenario", metavar="SCENARIO", help="a TOML file, or a name from `wareyard list`")
    parser.add_argument("--data", metavar="DIR", type=Path, help="the folder that holds the data's files")
    parser.add_argument(
        "--set",
        metavar="KEY=VALUE",
        action="append",
        default=[],
        help="override a setting, such as market.ratio=0.4, or unset it with null; may be repeated",
    )
    parser.add_argument("--compare", action="store_true", help="also run every other method")
    parser.add_argument(
        "--baselines", action="store_true", help="also score FedAvg, pooled training and simpler rivals"
    )
    parser.add_argument(
        "--backend", metavar="ray|local", default="ray", help="Ray (the default), or this process"
    )
    parser.add_argument(
        "--workers", metavar="N", type=int, help="processes that work at once (default: the cores, up to 8)"
    )


def scenario_options(args: argparse.Namespace) -> dict[str, Any]:
    """Those arguments, as the Python API takes them."""
    from msgspec import UNSET

    from wareyard.scenarios.config.parsing import parse_assignment

    return {
        "data": args.data,
        "settings": {
            key: UNSET if value is None else value for key, value in map(parse_assignment, args.set)
        },
        "compare": args.compare,
        "baselines": args.baselines,
        "backend": args.backend,
        "workers": args.workers,
    }
