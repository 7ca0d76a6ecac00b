"""Finding the processes that a test started, even once they have lost their parent."""

import os
import uuid

import psutil

_MARK = "WAREYARD_TEST_MARK"


def marked_environment(**extra):
    # Ray renames its workers, which would overwrite the start of their environment.
    return {**os.environ, _MARK: uuid.uuid4().hex, "SPT_NOENV": "1", **extra}


def survivors(environment):
    """Command lines of the live processes that inherited this environment."""
    return [
        process.info["cmdline"]
        for process in psutil.process_iter(["environ", "cmdline", "status"])
        if (process.info["environ"] or {}).get(_MARK) == environment[_MARK]
        and process.info["status"] != psutil.STATUS_ZOMBIE
    ]
