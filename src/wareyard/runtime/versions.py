"""The versions of the packages that a run's numbers and bytes depend on."""

import importlib.metadata
import sys

# A test holds this list to pyproject.toml. protobuf comes with ONNX, and writes its models.
NUMERICAL = (
    *("wareyard", "daqp", "dp-accounting", "kmedoids", "lightgbm", "ml-dtypes", "msgspec", "numpy", "onnx"),
    *("onnxruntime", "pandas", "pillow", "protobuf", "pyarrow", "scikit-learn", "scipy", "skl2onnx"),
)
# These count only once they are imported, as by the user's own learner.
OPTIONAL = ("torch",)


def installed_versions() -> dict[str, str]:
    """Each such package's version in this process, or "missing". It imports none of them."""
    return {name: version_of(name) for name in (*NUMERICAL, *(n for n in OPTIONAL if n in sys.modules))}


def version_of(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "missing"
