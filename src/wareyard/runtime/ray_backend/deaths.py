"""Why a worker died, from Ray's error, from the state of its node, and from its log."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import ray

from wareyard.runtime.ray_backend.cluster import is_up, on_node
from wareyard.runtime.ray_backend.head import Head

_LOG_SECONDS = 20
# The driver may notice a death before the head has heard its cause.
_VERDICT_SECONDS = 5
_LONGEST_QUOTE = 300
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")


def cause_of_death(failure: Exception, head: Head) -> str:
    """A sentence to follow "A Ray worker died: ". Raises `RunError` if it is the head that is gone."""
    head.check()
    said = _COLOURS.sub("", str(failure))
    if getattr(failure, "actor_init_failed", False):
        return f"it could not start, because of {_quote(_exception_in(said))}"
    actor, node = head.ask(lambda: _records(getattr(failure, "actor_id", None)))
    if actor:
        said += f"\n{actor['DeathCause'].actor_died_error_context.error_message}"
    name = f" {node['NodeManagerAddress']}" if node else ""
    where = f" on the node{name}" if node else ""
    if "low on memory" in said:
        used = re.search(r"was ([\d.]+) ?GB (?:used )?/ ([\d.]+) ?GB", said)
        amount = f" ({used[1]} of {used[2]} GB in use)" if used else ""
        return (
            f"its node{name} ran out of memory{amount}, so Ray ended it. Use fewer workers, or more memory."
        )
    unplaced = isinstance(failure, ray.exceptions.ActorUnschedulableError)
    if unplaced or "node has died" in said or (node and not is_up(node)):
        return f"its node{name} is dead, or cannot be reached."
    if "receives a SIGTERM" in said:
        return f"it was ended by SIGTERM{where}."
    if code := re.search(r"exit code (-?\d+)", said):
        return f"it exited with code {code[1]}{where}."
    if "connection error code" in said:
        if node and (signal := head.ask(lambda: _fatal_signal(node, actor["Pid"]))):
            return f"it crashed with {signal}{where}."
        return (
            f"its process{where} vanished and left no cause. Either it was sent SIGKILL, as by the kernel "
            "when memory runs out, or its code ended it with `os._exit` or C's `exit`."
        )
    return _quote(" ".join(line for line in said.splitlines() if not line.startswith("\t")))


def _records(actor_id: str | None) -> tuple[dict[str, Any], dict[str, Any]]:
    """What the head knows of the actor, and of its node. Either may be empty."""
    deadline = time.monotonic() + _VERDICT_SECONDS
    while actor_id and (actor := ray._private.state.actors(actor_id)):
        node = {node["NodeID"]: node for node in ray.nodes()}.get(actor["Address"]["NodeID"], {})
        if actor["State"] == "DEAD" or time.monotonic() > deadline or (node and not is_up(node)):
            return actor, node
        time.sleep(0.2)
    return {}, {}


def _fatal_signal(node: dict[str, Any], pid: int) -> str | None:
    """A crash leaves its signal only in the worker's log, which is on its node."""
    read = ray.remote(num_cpus=0, max_retries=0)(_log_reader())
    with suppress(ray.exceptions.RayError):
        asked = read.options(scheduling_strategy=on_node(node["NodeID"])).remote(pid)
        found = re.search(r"\*\*\* (SIG\w+) received", ray.get(asked, timeout=_LOG_SECONDS))
        return found[1] if found else None
    return None


def _log_reader() -> Callable[[int], str]:
    # Ray sends a nested function as code, so a fresh worker need not import wareyard.
    def last_words(pid: int) -> str:
        from pathlib import Path

        logs = Path(ray._private.worker._global_node.get_logs_dir_path()).glob(f"worker-*-{pid}.err")
        newest = max(logs, key=lambda log: log.stat().st_mtime)
        with newest.open("rb") as log:
            log.seek(max(newest.stat().st_size - 2**16, 0))
            return log.read().decode(errors="replace")

    return last_words


def _exception_in(traceback: str) -> str:
    """What follows the last frame."""
    return re.split(r'\n  File ".*(?:\n  .*)*', traceback)[-1]


def _quote(text: str) -> str:
    line = " ".join(text.split())
    return line[:_LONGEST_QUOTE] + "..." if len(line) > _LONGEST_QUOTE else line.rstrip(".") + "."
