"""A run's checkpoints, and all that they depend on beyond its scenario and data."""

import hashlib
import inspect
import platform
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from threadpoolctl import threadpool_info

from wareyard.folders import RunFolder
from wareyard.models.calibration.base import Torch
from wareyard.models.training.learners import Estimator, imported
from wareyard.progress import Progress
from wareyard.runtime.checkpoints import Checkpoints
from wareyard.runtime.values import Values
from wareyard.runtime.versions import OPTIONAL, installed_versions, version_of
from wareyard.scenarios.data.notes import some
from wareyard.scenarios.study import Study


@contextmanager
def open_checkpoints(
    folder: RunFolder, study: Study, trials: Mapping[str, bytes], progress: Progress
) -> Iterator[Checkpoints]:
    """`trials` has the digest of a model from each of the user's own estimators."""
    learners = (*study.scenario.developers.learners, *study.scenario.hmr.learners)
    own = [each.path for each in learners if isinstance(each, Estimator | Torch)]
    kernels = {each.get("architecture") or "" for each in threadpool_info()}  # They round differently.
    conditions = {
        **(dict(_modules()) if own or study.plugins else {}),
        **installed_versions(),
        **{name: version_of(name) for name in OPTIONAL},
        "Python": platform.python_version(),
        "the processor": " ".join([platform.machine(), *sorted(kernels - {""})]),
        **{f"the plug-in for {key}": plugin.sha256 for key, plugin in study.plugins.items()},
        **{f"the source of {path}": _source(path) for path in own},
        **{f"what {name} learns": digest.hex() for name, digest in trials.items()},
    }
    with closing(Checkpoints(folder.checkpoints, conditions, Values(study.result_types))) as checkpoints:
        if checkpoints.changed:
            progress.note(
                f"  The checkpoints are not used, because of a change in {some(checkpoints.changed)}. "
                "The run is played again, and must repeat its trace."
            )
        yield checkpoints


def _source(learner: str) -> str:
    """Its own, and not its module's: a script is edited in order to resume."""
    with suppress(OSError, TypeError):
        return hashlib.sha256(inspect.getsource(imported(learner)).encode()).hexdigest()
    return "unknown"


def _modules() -> Iterator[tuple[str, str]]:
    """What the user's code may use: each imported package's version, and each loose module's hash."""
    installed = (sysconfig.get_path("stdlib"), *map(sysconfig.get_path, ("purelib", "platlib")))
    for name, module in list(sys.modules.items()):
        # A plain `getattr` would load a lazy module.
        file, version = (inspect.getattr_static(module, key, None) for key in ("__file__", "__version__"))
        if not isinstance(file, str) or name.partition(".")[0] in ("__main__", "__mp_main__", "wareyard"):
            continue
        if not file.startswith(installed) and file.endswith(".py") and Path(file).is_file():
            yield f"the module {name}", hashlib.sha256(Path(file).read_bytes()).hexdigest()
        elif isinstance(version, str) and "." not in name:
            yield f"the module {name}", "".join(version)  # PyTorch has a subclass of `str`.
