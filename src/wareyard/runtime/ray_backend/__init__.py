"""The only package that imports Ray. It does so here, first, with the quiet switches in place."""

import logging
import sys

from wareyard.runtime.ray_backend.switches import QUIET
from wareyard.runtime.threads import environment

_first = "ray" not in sys.modules
with environment(QUIET):
    _excepthook, _records = sys.excepthook, logging.getLogRecordFactory()
    import ray

    sys.excepthook = _excepthook  # Ray replaces both.
    logging.setLogRecordFactory(_records)

if _first:
    # A later `ray.init` of the caller's follows the caller's environment. Ours sets these itself.
    # Ray's start at a stray call stays off, since that call could be ours.
    _constants = ray._private.ray_constants
    _constants.ENABLE_RAY_CLUSTER = _constants.env_bool(
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", not _constants.IS_WINDOWS_OR_OSX
    )
    _constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = _constants.env_bool("RAY_ENABLE_UV_RUN_RUNTIME_ENV", True)
