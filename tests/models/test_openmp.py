"""LightGBM on a system without OpenMP, imitated by hiding the library in a private mount namespace."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.root

TRAIN = """
import numpy as np
from wareyard.models.training.train import train
X = np.random.default_rng(0).normal(size=(100, 2))
print(train("lightgbm", X, X[:, 0], None, np.random.default_rng(0)).digest.hex())
"""


def without_openmp(script):
    listed = subprocess.check_output(["/sbin/ldconfig", "-p"], text=True).splitlines()
    files = {Path(line.split()[-1]).resolve() for line in listed if "libgomp.so.1" in line}
    hide = "".join(f"mount --bind /dev/null {file} && " for file in files)
    command = ["unshare", "--mount", "sh", "-c", f'{hide}exec "$@"', "sh", sys.executable, "-c", script]
    return subprocess.run(command, capture_output=True, text=True)


def test_borrowed_library_gives_the_same_model(capsys):
    lacking = "import ctypes\ntry: ctypes.CDLL('libgomp.so.1')\nexcept OSError: print('hidden')\n"
    exec(TRAIN, {})
    assert without_openmp(lacking + TRAIN).stdout == "hidden\n" + capsys.readouterr().out


def test_with_nothing_to_borrow_the_error_says_what_to_install():
    unaided = "import wareyard.models.training.openmp as openmp; openmp._lend_openmp = lambda: None\n"
    assert "apt install libgomp1" in without_openmp(unaided + TRAIN).stderr.splitlines()[-1]
