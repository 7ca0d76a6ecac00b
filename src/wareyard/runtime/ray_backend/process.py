"""Ray changes the process that starts or joins it. This undoes that, so that the caller can use Ray too."""

import faulthandler
import logging
import os
import random
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager

import ray

from wareyard.runtime.threads import environment


@contextmanager
def process_kept(variables: Mapping[str, str], without: Collection[str] = ()) -> Iterator[None]:
    """For a block that begins and ends without Ray. In it, Ray reads the environment with these changes."""
    logger = logging.getLogger("ray")
    with ExitStack() as stack:
        stack.callback(_reread_environment)
        stack.callback(random.setstate, random.getstate())
        stack.callback(logger.setLevel, logger.level)
        if not faulthandler.is_enabled():
            stack.callback(faulthandler.disable)
        # Ray takes over `breakpoint()`.
        stack.enter_context(environment({"PYTHONBREAKPOINT": os.environ.get("PYTHONBREAKPOINT", "")}))
        stack.enter_context(environment({**variables, **dict.fromkeys(without, "")}))
        for name in without:
            del os.environ[name]
        _reread_environment()
        yield


def _reread_environment() -> None:
    """Ray keeps the token and the settings, such as TLS, that it first read, even when it is shut down."""
    ray._raylet.Config.initialize("")
    ray._raylet.AuthenticationTokenLoader.instance().reset_cache()
