"""Learners that the caller can import, each by another way."""

import importlib
import importlib.util
import sys
import zipfile
from types import ModuleType

SOURCE = "from sklearn.linear_model import Ridge\ndef make():\n    return Ridge(alpha={})\n"


def importable_learners(folder, monkeypatch):
    """Their import paths. Each has a penalty of its own, and so gives other models."""

    def write(name, source):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(source)
        return folder / name

    # On the path, with a helper that it imports only when it is called.
    write("path/on_path.py", "def make():\n    import late_helper\n    return late_helper.make()\n")
    write("path/late_helper.py", SOURCE.format(10))
    monkeypatch.syspath_prepend(folder / "path")

    with zipfile.ZipFile(folder / "code.zip", "w") as archive:
        archive.writestr("zipped.py", SOURCE.format(20))
    monkeypatch.syspath_prepend(folder / "code.zip")

    # A package whose folder has left the path, on which another of its name now lies.
    write("gone/shadowed/__init__.py", "")
    write("gone/shadowed/inner.py", SOURCE.format(30))
    sys.path.insert(0, str(folder / "gone"))
    importlib.import_module("shadowed")
    sys.path.remove(str(folder / "gone"))
    write("path/shadowed.py", "raise ImportError('the wrong one')")

    spec = importlib.util.spec_from_file_location("renamed", write("my learner.py", SOURCE.format(40)))
    monkeypatch.setitem(sys.modules, "renamed", importlib.util.module_from_spec(spec))
    spec.loader.exec_module(sys.modules["renamed"])

    monkeypatch.setitem(sys.modules, "fileless", ModuleType("fileless"))
    exec(SOURCE.format(50), vars(sys.modules["fileless"]))

    script = {"__name__": "__main__"}
    exec(SOURCE.format(60), script)
    monkeypatch.setattr(sys.modules["__main__"], "make", script["make"], raising=False)

    modules = ["on_path", "zipped", "shadowed.inner", "renamed", "fileless", "__main__"]
    return [f"{module}.make" for module in modules]
