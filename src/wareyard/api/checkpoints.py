"""A run's checkpoints, and all that they depend on beyond its scenario and data."""

import hashlib
import importlib.metadata
import platform
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from threadpoolctl import threadpool_info

from wareyard.folders import RunFolder
from wareyard.progress import Progress
from wareyard.runtime.checkpoints import Checkpoints
from wareyard.runtime.values import Values
from wareyard.runtime.versions import OPTIONAL, installed_versions
from wareyard.scenarios.study import Study


@contextmanager
def open_checkpoints(
    folder: RunFolder, study: Study, learners: Iterable[str], progress: Progress
) -> Iterator[Checkpoints]:
    """`learners` are the import paths of the user's own, which have been imported."""
    conditions = {
        "python": platform.python_version(),
        "packages": installed_versions() | {name: _version(name) for name in OPTIONAL},
        "processor": [platform.machine(), _blas_kernels()],
        "plugins": {key: plugin.sha256 for key, plugin in study.plugins.items()},
        "learners": {learner: _source(learner) for learner in learners},
    }
    with closing(Checkpoints(folder.checkpoints, conditions, Values(study.result_types))) as checkpoints:
        if checkpoints.outdated:
            progress.note(
                "  The software, your own code or the kind of processor has changed, so the checkpoints are "
                "not used. The run is played again, and must repeat its trace."
            )
        yield checkpoints


def _version(package: str) -> str | None:
    with suppress(importlib.metadata.PackageNotFoundError):
        return importlib.metadata.version(package)
    return None


def _blas_kernels() -> list[str]:
    """Kernels for other instruction sets round differently."""
    return sorted({each["architecture"] for each in threadpool_info() if each.get("architecture")})


def _source(learner: str) -> str | None:
    """A hash of its module's file, if it has one."""
    file = getattr(sys.modules.get(learner.rpartition(".")[0]), "__file__", None)
    return hashlib.sha256(Path(file).read_bytes()).hexdigest() if file and Path(file).is_file() else None
