"""What a suite is made of."""

import os
import socket
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

PEERS = ("flower", "learnware", "privacy-meter")


@dataclass(frozen=True)
class Setup:
    """What the command was given. `scratch` is an empty folder that lasts as long as the case."""

    data: Path | None
    peers: Path | None
    scratch: Path = Path()

    def python(self, peer: str) -> str:
        """The interpreter of a peer's own environment."""
        return str(self.peers / peer / "bin" / "python")

    def lacks(self, need: str) -> str | None:
        """Why a need is not met, if it is not."""
        if need in PEERS:
            if not (self.peers and Path(self.python(need)).exists()):
                return f"--peers, with an environment for {need}"
            alone = [name for _, name in socket.if_nameindex()] == ["lo"]
            return None if alone else "a network namespace with only loopback, since peers call home"
        met, what = {
            "data": (self.data, "--data"),
            "root": (os.geteuid() == 0, "root"),
            "torch": (find_spec("torch"), "PyTorch"),
        }[need]
        return None if met else what


@dataclass(frozen=True)
class Case:
    """One measurement: `measure(setup, *arguments, *values of the cases that it comes after)`.

    It runs in a new process, on one thread, and returns JSON. The name begins with its table's.
    """

    name: str
    measure: Callable[..., Any]
    arguments: tuple = ()
    seconds: float = 10  # Roughly, to foretell the time that is left until the file has a real figure.
    needs: tuple[str, ...] = ()  # "data", "root", "torch", or one of PEERS
    after: tuple[str, ...] = ()
    timed: bool = False  # It measures time or memory, so nothing runs beside it.
    quick: bool = False  # Part of --quick: it takes seconds, needs nothing, and is not timed.


# A figure is made from the values of the cases, by their names.
Figure = Callable[[Mapping[str, Any]], str]


@dataclass(frozen=True)
class Suite:
    """`blocks` are Markdown, by their marks in the manual. `pictures` are SVG, by their paths in docs."""

    cases: Sequence[Case]
    blocks: Mapping[str, Figure]
    pictures: Mapping[str, Figure] = field(default_factory=dict)


def joined(*suites: Suite) -> Suite:
    cases = [case for suite in suites for case in suite.cases]
    blocks = [each for suite in suites for each in suite.blocks.items()]
    if len({case.name for case in cases}) < len(cases) or len(dict(blocks)) < len(blocks):
        raise ValueError("Two cases, or two blocks, have one name.")
    return Suite(cases, dict(blocks), dict(each for suite in suites for each in suite.pictures.items()))
