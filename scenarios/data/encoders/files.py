"""An encoder's files, in a folder or from the Hugging Face hub. They are read as data, and hashed."""

import hashlib
import importlib.util
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from wareyard.errors import InputError, WareyardError
from wareyard.scenarios.data.encoders.context import Surroundings
from wareyard.scenarios.data.notes import Private, quote

EXTRA = ("huggingface_hub", "safetensors", "tokenizers")
MAX_WEIGHT_BYTES = 1_900_000_000  # An ONNX graph holds at most 2 GiB.
_ON_THE_HUB = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@(\w[\w./-]*))?", re.ASCII)
_SETTINGS = ("*config.json", "config_sentence_transformers.json", "modules.json", "tokenizer.json")


class EncoderFiles:
    """`name` is a folder if there is one, and else on the hub: owner/model, or owner/model@revision.

    A name that begins with ./ is never sought on the hub, even if it is misspelt.
    """

    def __init__(self, name: str, around: Surroundings) -> None:
        if missing := [package for package in EXTRA if not importlib.util.find_spec(package)]:
            raise InputError(
                f"The encoder {quote(name)} needs {', '.join(missing)}: pip install 'wareyard[encoders]'."
            )
        self.name = name
        self._progress = around.progress
        self._hashes: dict[str, str] = {}
        self.repository: str | None = None
        places = [folder / os.path.expanduser(name) for folder in around.folders]  # noqa: PTH111
        if found := next(filter(os.path.isdir, places), None) if name.strip() else None:
            self.folder = found
        elif on_the_hub := _ON_THE_HUB.fullmatch(name):
            self.repository = on_the_hub[1]
            self.folder = self._snapshot(on_the_hub[1], on_the_hub[2], _SETTINGS)
        else:
            raise InputError(
                f"The encoder {quote(name)} is no folder in {' or '.join(map(str, around.folders))}, "
                "and no name on the Hugging Face hub, which has the form owner/model or owner/model@revision."
            )

    @property
    def recorded_name(self) -> str | None:
        """With the commit that was used."""
        return self.repository and f"{self.repository}@{self.folder.name}"

    @property
    def in_a_note(self) -> str | Private:
        return self.repository or Private(f"the encoder in {quote(self.name)}", "an encoder from a folder")

    @property
    def sha256(self) -> str:
        """Of the lines that `sha256sum` prints for the files that were read, in the order of their names."""
        lines = "".join(f"{digest}  {name}\n" for name, digest in sorted(self._hashes.items()))
        return hashlib.sha256(lines.encode()).hexdigest()

    def has(self, name: str) -> bool:
        """Downloads the file if need be."""
        if self.repository:
            self._snapshot(self.repository, self.folder.name, [name])
        return (self.folder / name).is_file()

    def read(self, name: str) -> bytes:
        path = self.folder / name
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise self.refusal(f"it refers to {quote(name)}, outside its folder")
        if not path.is_file():
            raise self.refusal(f"it has no {name}")
        if path.stat().st_size > MAX_WEIGHT_BYTES:
            raise self.refusal(f"its {name} is over the limit of {MAX_WEIGHT_BYTES / 1e9} GB")
        data = path.read_bytes()
        if data.startswith(b"version https://git-lfs"):
            raise self.refusal(f"its {name} is a Git LFS pointer to the file. Run git lfs pull there")
        self._hashes[name] = hashlib.sha256(data).hexdigest()
        return data

    def settings(self, name: str) -> Any:
        """A JSON file's content, or an empty dict if there is no such file."""
        if not (self.folder / name).is_file():
            return {}
        with self.blamed(f"its {name} is not JSON"):
            return json.loads(self.read(name))

    def refusal(self, reason: str) -> InputError:
        return InputError(f"The encoder {quote(self.name)} cannot be used: {reason}.")

    @contextmanager
    def blamed(self, reason: str) -> Iterator[None]:
        """Turns a failure on damaged files, whose type no library documents, into one message."""
        try:
            yield
        except (WareyardError, MemoryError):
            raise
        except Exception as error:
            raise self.refusal(f"{reason} ({_cause(error)})") from error

    def _snapshot(self, repository: str, revision: str | None, patterns: Sequence[str]) -> Path:
        """The hub is asked only for what its client's cache lacks, so a model stays as it first came."""
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        import huggingface_hub as hub
        from huggingface_hub import constants, errors

        constants.HF_HUB_DISABLE_TELEMETRY = True  # The caller may have imported it before.
        wanted: dict[str, Any] = {"revision": revision, "allow_patterns": list(patterns)}
        with suppress(errors.CachedRepoTreeNotFoundError, errors.LocalEntryNotFoundError, ValueError):
            # Without the list of its files, a part of a model would pass for the whole.
            hub.get_cached_repo_tree(repository, revision=revision)
            return Path(hub.snapshot_download(repository, local_files_only=True, **wanted))
        self._progress.stage(f"Downloading {repository}")
        try:
            return Path(hub.snapshot_download(repository, **wanted))
        except Exception as error:  # Its own errors, its HTTP library's, and the disk's.
            raise InputError(
                f"The encoder {quote(self.name)} is no folder, is not in the Hugging Face cache, "
                f"and cannot be downloaded ({_cause(error)})."
            ) from error


def _cause(error: Exception) -> str:
    text = " ".join(str(error).split())[:300].rstrip(".")
    return f"{text} is missing" if isinstance(error, KeyError) else text or type(error).__name__
