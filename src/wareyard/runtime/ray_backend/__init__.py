"""The only package that imports Ray. It does so here, first, with the quiet switches in place."""

import logging
import sys

from wareyard.runtime.ray_backend.switches import QUIET
from wareyard.runtime.threads import environment

with environment(QUIET):
    _excepthook, _records = sys.excepthook, logging.getLogRecordFactory()
    import ray  # noqa: F401

    sys.excepthook = _excepthook  # Ray replaces both.
    logging.setLogRecordFactory(_records)
