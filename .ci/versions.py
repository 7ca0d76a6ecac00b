"""Prints the versions that CI tests, as pyproject.toml declares them.

versions.py pythons    the oldest and the newest Python of the classifiers
versions.py lowest     pip constraints: each dependency at its lower bound, and the rest as locked
versions.py unlocked   the packages in this environment that are not as locked; exits 1 if there are any
"""

import sys
import tomllib
from importlib.metadata import distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def pythons():
    """The Pythons that the classifiers name, oldest first."""
    prefix = "Programming Language :: Python :: 3."
    minors = [int(line.removeprefix(prefix)) for line in PROJECT["classifiers"] if line.startswith(prefix)]
    return [f"3.{minor}" for minor in sorted(minors)]


def locked():
    """The lock's pins, for every Python and platform."""
    lines = (ROOT / "requirements.lock").read_text(encoding="utf-8").splitlines()
    return [Requirement(line) for line in lines if line and not line.startswith("#")]


def lowest():
    """Pins that hold each dependency to its lower bound, and every other package to the lock.

    The pins are exact, so a bound that cannot be installed beside the others fails the install.
    """
    pins = {}
    for dependency in map(Requirement, PROJECT["dependencies"]):
        bounds = [clause.version for clause in dependency.specifier if clause.operator == ">="]
        if not bounds:
            sys.exit(f"pyproject.toml: give '{dependency}' a lower bound, with >=.")
        pins[canonicalize_name(dependency.name)] = Requirement(f"{dependency.name}=={bounds[0]}")
    return [*pins.values(), *(pin for pin in locked() if canonicalize_name(pin.name) not in pins)]


def unlocked():
    """The installed packages that the lock does not pin to their version.

    pip uses the lock as constraints, and so installs without a word a package that the lock leaves out.
    """
    pins = {canonicalize_name(pin.name): pin for pin in locked() if not pin.marker or pin.marker.evaluate()}
    installed = {canonicalize_name(each.name): each.version for each in distributions()}
    return [
        f"{name}=={version}"
        for name, version in sorted(installed.items())
        if name not in ("pip", PROJECT["name"]) and not (name in pins and version in pins[name].specifier)
    ]


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["pythons"]:
            print(pythons()[0], pythons()[-1])
        case ["lowest"]:
            print(*lowest(), sep="\n")
        case ["unlocked"]:
            if strays := unlocked():
                sys.exit(f"Installed, but not in requirements.lock: {', '.join(strays)}. Renew the lock.")
        case _:
            sys.exit(__doc__)
