"""Lets a worker import what the calling program can: its learners, and whatever they and plug-ins need.

Among nodes, only a learner's own module is compared, and not the modules that it imports.
"""

import hashlib
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

import ray

from wareyard.errors import InputError


@dataclass(frozen=True)
class CallerImports:
    """How the caller, on the Ray node `node`, finds its modules.

    `files` has the file of each top-level module that it has imported, which `path` may no longer lead to.
    `sent` has the learners that no file would give, such as those of the script itself, in Ray's store.
    """

    node: str
    path: tuple[str, ...]
    files: dict[str, str]
    sent: dict[str, Any]

    @classmethod
    def gather(cls, learners: Iterable[str]) -> "CallerImports":
        """`learners` are import paths, which the caller has imported."""
        specs = {name: _spec(name) for name in list(sys.modules) if "." not in name}
        return cls(
            ray.get_runtime_context().get_node_id(),
            tuple(str(Path(entry).absolute()) for entry in sys.path if isinstance(entry, str)),
            {
                name: spec.origin
                for name, spec in specs.items()
                if spec and spec.name == name and spec.origin and spec.origin.endswith(".py")
            },
            {learner: _send(learner) for learner in learners if not _has_files(learner)},
        )

    def adopt(self) -> None:
        """In a worker. On another node, what is installed there comes first."""
        if ray.get_runtime_context().get_node_id() == self.node:
            sys.path[:] = dict.fromkeys([*self.path, *sys.path])
            sys.meta_path.insert(0, self)
        else:
            sys.path[:] = dict.fromkeys([*sys.path, *self.path])
            sys.meta_path.append(self)
        for learner, stored in self.sent.items():
            module, _, name = learner.rpartition(".")
            try:
                made = ray.get(stored)
            except Exception as error:  # Rebuilding it imports the user's code.
                raise InputError(
                    f"A Ray worker cannot rebuild the learner {learner!r}: {_last_line(error)}"
                ) from error
            setattr(sys.modules.setdefault(module, ModuleType(module)), name, made)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        """Makes this a finder for `sys.meta_path`."""
        file = self.files.get(name)
        return importlib.util.spec_from_file_location(name, file) if file and Path(file).is_file() else None


def source_digest(learner: str) -> str | None:
    """Import a learner, and hash its module's source. None if it has no such file."""
    module = learner.rpartition(".")[0]
    try:
        file = getattr(importlib.import_module(module), "__file__", None) or ""
    except Exception as error:  # Importing runs the user's code.
        raise InputError(f"The learner {learner!r} cannot be imported: {_last_line(error)}") from error
    if not (_has_files(learner) and file.endswith(".py") and Path(file).is_file()):
        return None
    return hashlib.sha256(Path(file).read_bytes().replace(b"\r\n", b"\n")).hexdigest()


def _spec(name: str) -> ModuleSpec | None:
    # A plain `getattr` would load a lazy module.
    spec = inspect.getattr_static(sys.modules.get(name), "__spec__", None)
    return spec if isinstance(spec, ModuleSpec) else None


def _has_files(learner: str) -> bool:
    top = learner.partition(".")[0]
    spec = _spec(top)
    if top == "__main__" or spec is None:
        return False
    return spec.name == top and (spec.has_location or bool(spec.submodule_search_locations))


def _send(learner: str) -> Any:
    module_name, _, name = learner.rpartition(".")
    module = sys.modules[module_name]
    with ExitStack() as stack:
        try:
            # Ray would send only the name of what a module other than the script defines.
            if module.__name__ in set(sys.modules) - ray.cloudpickle.list_registry_pickle_by_value():
                ray.cloudpickle.register_pickle_by_value(module)
                stack.callback(ray.cloudpickle.unregister_pickle_by_value, module)
            return ray.put(getattr(module, name))
        except Exception as error:  # Serialising runs the user's code.
            raise InputError(
                f"The learner {learner!r} cannot be sent to Ray's workers: "
                f"{_last_line(error.__cause__ or error)}. Define it in a module of its own."
            ) from error


def _last_line(error: BaseException) -> str:
    """Ray puts a whole traceback in front of the cause."""
    return (str(error).strip().splitlines() or [type(error).__name__])[-1]
