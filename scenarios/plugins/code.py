"""A class in a user's own file. It travels as source, so a worker needs no access to that file."""

import copy
import hashlib
import importlib.util
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, Generic, TypeAlias, TypeVar

import numpy as np
from msgspec import Meta

from wareyard.base import Settings
from wareyard.errors import InputError, suggest

E = TypeVar("E")
MAX_SOURCE_BYTES = 2**20


class PluginSettings(Settings, frozen=True):
    """The `[plugins]` table. It holds names only: reading a scenario runs none of this code."""

    method: str | None = None
    developer: str | None = None
    user: str | None = None
    calibrator: str | None = None
    parties: Annotated[tuple[str, ...], Meta(min_length=1)] = ("*",)
    params: dict[str, Any] = {}
    protocol: str | None = None


@dataclass(frozen=True, eq=False)
class Plugin(Generic[E]):
    """`source` defines the class `name`. A class that is already at hand stands in for its source."""

    file: str
    name: str
    source: str | type[E] = field(repr=False)
    params: Mapping[str, Any]

    def __str__(self) -> str:
        return f"{self.file}:{self.name}"

    @property
    def sha256(self) -> str:
        return hashlib.sha256(str(self.source).encode()).hexdigest()

    def load(self) -> type[E]:
        if not isinstance(self.source, str):
            return self.source
        classes = {name: each for name, each in self._names().items() if isinstance(each, type)}
        if self.name not in classes:
            raise InputError(f"{self.file} has no class {self.name!r}. {suggest(self.name, classes)}")
        return classes[self.name]

    def function(self) -> Callable[..., Any]:
        """For a file that defines a function of this name, in place of a class."""
        functions = {name: each for name, each in self._names().items() if callable(each)}
        if self.name not in functions:
            raise InputError(f"{self.file} has no function {self.name!r}. {suggest(self.name, functions)}")
        return functions[self.name]

    def _names(self) -> dict[str, Any]:
        # Never the file's own name, which may be that of a real module.
        module_name = f"_wareyard_plugin_{self.sha256}"
        if module_name not in sys.modules:
            module = sys.modules[module_name] = ModuleType(module_name)
            try:
                with self.blamed():
                    exec(compile(str(self.source), self.file, "exec"), vars(module))
            except BaseException:
                del sys.modules[module_name]
                raise
        return vars(sys.modules[module_name])

    def make(self, rng: np.random.Generator | None, **attributes: Any) -> E:
        """Arrays are copied, since other parties' rows may lie in the same memory."""
        made = self.load()
        with self.blamed():
            instance = made()
            for name, value in {"params": copy.deepcopy(self.params), "rng": rng, **attributes}.items():
                setattr(instance, name, value.copy() if isinstance(value, np.ndarray) else value)
        return instance

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Whatever goes wrong becomes one message, with the line in the user's file if there is one."""
        try:
            yield
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if Path(frame.filename).name == self.file]
            where = f", line {lines[-1]}" if lines else ""
            kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
            raise InputError(f"{self}{where}: {kind}{error}") from error


Plugins: TypeAlias = Mapping[str, Plugin[Any]]  # by their keys in `[plugins]`, or "metric"


def read_plugin(reference: str, folder: Path, params: Mapping[str, Any], what: str = "class") -> Plugin[Any]:
    """`reference` is "file.py:Class", and the file is relative to `folder`."""
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py") or not name.isidentifier():
        example = "MyClass" if what == "class" else f"my_{what}"
        raise InputError(f'{reference!r} names no {what} in a file. Write it as "my_file.py:{example}".')
    path = folder / file.replace("\\", "/")
    if not path.is_file():
        nearby = [each.name for each in path.parent.glob("*.py")]
        raise InputError(f"There is no file {path}. {suggest(path.name, nearby) if nearby else ''}".strip())
    if path.stat().st_size > MAX_SOURCE_BYTES:
        raise InputError(f"{path} passes the limit of {MAX_SOURCE_BYTES:,} bytes.")
    try:
        source = importlib.util.decode_source(path.read_bytes())
    except (OSError, SyntaxError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read as Python source in UTF-8: {error}") from None
    return Plugin(path.name, name, source, params)
