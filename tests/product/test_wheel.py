"""The product as a user installs it: from a wheel, outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SOURCES = ["src", "market", "parties", "protocol", "scenarios"]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    for name in SOURCES:
        shutil.copytree(
            ROOT / name, folder / "source" / name, symlinks=True, ignore=shutil.ignore_patterns("*.egg-info")
        )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder / "source")
    build = [
        sys.executable,
        "-m",
        "build",
        "--wheel",
        "--no-isolation",
        "--outdir",
        folder,
        folder / "source",
    ]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def files(package):
    found = (Path(top) / name for top, _, names in os.walk(package, followlinks=True) for name in names)
    return {path.relative_to(package) for path in found if "__pycache__" not in path.parts}


def test_the_wheel_holds_every_file_of_the_source_and_no_other_package(installed):
    assert files(installed / "wareyard") == files(ROOT / "src/wareyard")
    assert [path.name for path in installed.iterdir() if path.suffix != ".dist-info"] == ["wareyard"]


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@pytest.mark.slow
def test_a_git_url_installs_the_same_files(installed, tmp_path):
    source = installed.parent / "source"
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", *SOURCES, "pyproject.toml", "README.md"], ["commit", "-m", "All"]):
        subprocess.run([*git, *step], check=True, capture_output=True)
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "--target", tmp_path, f"git+{source.as_uri()}"], check=True, capture_output=True)
    assert files(tmp_path / "wareyard") == files(installed / "wareyard")
    assert (tmp_path / "bin/wareyard").is_file()


@pytest.mark.ray
@pytest.mark.slow
def test_flights_runs_from_the_wheel_and_finds_good_models(installed, tmp_path):
    home = tmp_path / "mes données"
    home.mkdir()
    for name in ("market", "protocol", "parties", "scenarios"):
        (home / f"{name}.py").write_text("raise SystemExit('this is the user\\'s own file')")

    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(installed)}
        return subprocess.run(
            [sys.executable, *arguments],
            cwd=home,
            env=environment,
            check=True,
            stdout=subprocess.PIPE,
            text=True,
        ).stdout

    assert python("-c", "import wareyard.market as m; print(m.__file__)").startswith(str(installed))
    python("-m", "wareyard", "run", "flights", "--compare", "--workers", "2")
    assert "The trace verifies" in python("-m", "wareyard", "verify", "runs/flights")
    python("-m", "wareyard", "audit", "runs/flights")
    assert json.loads((home / "runs/flights/audit.json").read_bytes())["raw_rows"]["exposed"] == 0
    loss = json.loads((home / "runs/flights/summary.json").read_bytes())["loss"]
    assert loss["elsi-traverse"] <= 1.25 * loss["oracle"]
    assert loss["default-single"] < min(loss["elsi-traverse"], loss["rkme-task"])
