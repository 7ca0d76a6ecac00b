"""The README, pyproject.toml and the lock agree on the versions, and CI derives its own from them."""

import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
VERSIONS = runpy.run_path(str(ROOT / ".ci/versions.py"))
PROJECT = VERSIONS["PROJECT"]
PYTHONS = VERSIONS["pythons"]()


def test_pip_and_the_readme_admit_just_the_pythons_of_the_classifiers():
    admitted = SpecifierSet(PROJECT["requires-python"]).filter(f"3.{minor}" for minor in range(100))
    assert list(admitted) == PYTHONS
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert re.findall(r"Python (3\.\d+) to (3\.\d+)", readme) == [(PYTHONS[0], PYTHONS[-1])]


@pytest.mark.parametrize("python", PYTHONS)
def test_the_lock_pins_each_dependency_once_and_within_its_bounds(python):
    platform = {"python_version": python, "python_full_version": f"{python}.0"}
    pins = [pin for pin in VERSIONS["locked"]() if not pin.marker or pin.marker.evaluate(platform)]
    # PyTorch is not locked: which build of it fits depends on the machine.
    extras = [lines for extra, lines in PROJECT["optional-dependencies"].items() if extra != "torch"]
    for lines in [PROJECT["dependencies"], *extras]:
        for wanted in map(Requirement, lines):
            name = canonicalize_name(wanted.name)
            found = [clause.version for pin in pins if pin.name == name for clause in pin.specifier]
            assert len(found) == 1 and found[0] in wanted.specifier, (wanted, found)


def versions(folder, command, dependencies, lock):
    """Runs CI's script in a project that has these dependencies and this lock."""
    (folder / ".ci").mkdir()
    script = shutil.copy(ROOT / ".ci/versions.py", folder / ".ci")
    (folder / "pyproject.toml").write_text(f"[project]\nname = 'wareyard'\ndependencies = {dependencies}")
    (folder / "requirements.lock").write_text("\n".join(lock))
    return subprocess.run([sys.executable, script, command], capture_output=True, text=True)


def test_lower_bounds_replace_the_pins_of_dependencies_alone(tmp_path):
    lock = ["# A comment", "ml-dtypes==0.6.0", "protobuf==7.1"]
    said = versions(tmp_path, "lowest", ["ML_dtypes!=0.7,>=0.5,<2"], lock)
    assert said.stdout.split() == ["ML_dtypes==0.5", "protobuf==7.1"]


def test_a_dependency_without_a_lower_bound_is_refused(tmp_path):
    said = versions(tmp_path, "lowest", ["numpy<3"], [])
    assert said.returncode == 1 and "'numpy<3' a lower bound" in said.stderr


def test_packages_that_the_lock_omits_or_pins_otherwise_are_named(tmp_path):
    said = versions(tmp_path, "unlocked", [], [f"pytest=={pytest.__version__}", "numpy==1.0"])
    named = re.findall(r"([\w-]+)==", said.stderr)
    assert said.returncode == 1 and {"numpy", "scipy"} <= set(named) and "pytest" not in named
