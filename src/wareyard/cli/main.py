"""Parses the command line, and turns errors into one message and an exit status.

A subcommand's module is imported for its arguments, so it imports its real work only in `execute`.
"""

import argparse
import atexit
import gc
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from wareyard import __version__
from wareyard.errors import InputError, WareyardError, suggest
from wareyard.progress import printable
from wareyard.runtime.garbage import OBJECTS_A_COLLECTION
from wareyard.signals import sigterm_as_interrupt

COMMANDS = {
    "run": "run a scenario, and write its summary, trace and report",
    "list": "list the bundled scenarios",
    "init": "draft a commented scenario for a table",
    "verify": "check a trace's chain, signatures and rules, and the results beside it",
    "trace": "show, count, export or redact a trace's messages",
    "audit": "measure who learned what about whose data, and check a policy",
    "sweep": "run a scenario for many settings and seeds, and tabulate the results",
}
_INTERRUPTED = 128 + signal.SIGINT


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:  # The process is the command's own.
        _collect_seldom()
    if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe on Windows, for one, cannot carry every character.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with sigterm_as_interrupt():
            status = _execute(sys.argv[1:] if arguments is None else arguments)
            sys.stdout.flush()
        return status
    except WareyardError as error:
        print(f"wareyard: {printable(str(error))}", file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        print("wareyard: interrupted.", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        print(f"wareyard: {printable(str(error))}", file=sys.stderr)
        return 1


def _collect_seldom() -> None:
    """The collector would walk all that the libraries hold, many times as they load and again at the exit."""
    gc.set_threshold(OBJECTS_A_COLLECTION)
    atexit.register(gc.freeze)


def _execute(arguments: Sequence[str]) -> int:
    parser = _Parser(
        prog="wareyard",
        description="Simulate model markets in which nobody hands over their data.",
        epilog="Start with: wareyard run flights",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"wareyard {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    parsers = {
        name: commands.add_parser(
            name, help=purpose, description=purpose.capitalize() + ".", allow_abbrev=False
        )
        for name, purpose in COMMANDS.items()
    }
    if not arguments or arguments[0].startswith("-"):
        parser.parse_args(arguments)
        parser.print_help(sys.stderr)
        return InputError.exit_status
    name, *rest = arguments
    if name not in COMMANDS:
        raise InputError(f"There is no command {name!r}. {suggest(name, COMMANDS)}")
    command = importlib.import_module(f"wareyard.cli.{name}")
    command.configure(parsers[name])
    return command.execute(parsers[name].parse_args(rest))
