"""The tests' cluster: Ray nodes in namespaces of their own, on a closed network with mutual TLS."""

import os
import sys
from contextlib import AbstractContextManager
from typing import Any

from benchmarks.figures.origin import ROOT

TESTS = ROOT / "tests"


def nodes(count: int) -> AbstractContextManager[Any]:
    """It needs root and iproute2."""
    sys.path.append(str(TESTS))
    from support import cluster

    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(TESTS)]))
    return cluster.nodes(count, PYTHONPATH=path)
