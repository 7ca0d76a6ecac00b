"""Where a measurement comes from: the commit and the machine."""

import os
import platform
import re
import subprocess
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import psutil

from wareyard.errors import InputError

ROOT = Path(__file__).parents[2]
_CODE = ("src", "market", "parties", "protocol", "scenarios", "benchmarks", "requirements.lock")


class Origin(NamedTuple):
    commit: str
    machine: str


def here() -> Origin:
    return Origin(commit(), machine())


def commit() -> str:
    """The last commit that changed any code, with a `+` if the code has changed since."""
    return _git("log", "-1", "--format=%h", "--abbrev=7") + "+" * bool(_git("status", "--porcelain"))


def machine() -> str:
    """The vector instructions are named because they change how sums round, and so the figures."""
    about = Path("/proc/cpuinfo").read_text(encoding="utf-8")
    model = re.search(r"model name\s*: (.*)", about)
    vectors = ", AVX-512" if "avx512f" in about else ", AVX2" if "avx2" in about else ""
    return (
        f"{model[1] if model else platform.machine()}{vectors}, {len(os.sched_getaffinity(0))} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Python {platform.python_version()}, "
        f"NumPy {version('numpy')}"
    )


def _git(*words: str) -> str:
    done = subprocess.run(["git", *words, "--", *_CODE], cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        raise InputError(f"Each figure is recorded with its commit, so run this in a clone: {done.stderr}")
    return done.stdout.strip()
