"""Seeds the property tests, and skips marked tests, with the reason, where their needs are not met."""

import importlib.util
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

import wareyard  # noqa: F401  (turns ONNX Runtime's telemetry off before any test can import it)
from support.switches import check_switches

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

# Ray's workers must be able to import the parties that tests define.
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [os.environ.get("PYTHONPATH"), str(Path(__file__).parent)])
)

DATA = os.environ.get("WAREYARD_DATA")
NEEDS = {
    "root": (
        hasattr(os, "geteuid") and os.geteuid() == 0 and all(map(shutil.which, ["ip", "strace", "unshare"])),
        "needs root, iproute2 and strace",
    ),
    "shared_data": (bool(DATA), "set WAREYARD_DATA to the folder of the publishers' data sets"),
    "fashion": (Path("/usr/share/datasets/fashion-mnist").is_dir(), "needs Debian's dataset-fashion-mnist"),
    "chromium": (bool(shutil.which("chromium")), "needs chromium on PATH"),
    "torch": (bool(importlib.util.find_spec("torch")), "needs PyTorch"),
}


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test whose needs are not met")


def pytest_runtest_setup(item):
    for marker, (met, reason) in NEEDS.items():
        if item.get_closest_marker(marker) and not met:
            (pytest.fail if item.config.getoption("--no-skips") else pytest.skip)(reason)
    if item.get_closest_marker("ray"):
        check_switches()


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def shared_data():
    return Path(DATA)
