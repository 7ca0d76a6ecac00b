"""The nodes of a Ray cluster, and whether they can take part."""

from collections.abc import Callable, Sequence
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from wareyard.errors import InputError
from wareyard.runtime.ray_backend.head import Head, answers
from wareyard.runtime.versions import installed_versions

_PROBE_SECONDS = 120


def working_nodes() -> dict[str, float]:
    """The CPUs of each live node that has any. A head without CPUs is meant to be left alone."""
    cpus = {node["NodeID"]: node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"]}
    return {node: count for node, count in sorted(cpus.items()) if count}


def on_node(node: str) -> Any:
    # With a soft affinity, Ray places an actor that reserves nothing on a node that it draws at random.
    return NodeAffinitySchedulingStrategy(node, soft=False)


def is_up(node: dict[str, Any]) -> bool:
    """`node` is one of `ray.nodes()`. Ray takes up to a minute to find that a node is dead."""
    return node["Alive"] and answers(f"{node['NodeManagerAddress']}:{node['NodeManagerPort']}")


def first_up(ranked: Sequence[str]) -> str:
    """The first of these nodes that answers, or else the very first."""
    if len(ranked) == 1:
        return ranked[0]
    nodes = {node["NodeID"]: node for node in ray.nodes()}
    return next((node for node in ranked if is_up(nodes[node])), ranked[0])


def check_installations(head: Head) -> None:
    """Other versions would give other numbers, or fail in the middle of a run."""
    here, remote = installed_versions(), ray.remote(num_cpus=0, max_retries=0)(_probe())

    def ask_nodes() -> None:
        names = {node["NodeID"]: node["NodeManagerAddress"] for node in ray.nodes()}
        asked = {n: remote.options(scheduling_strategy=on_node(n)).remote([*here]) for n in working_nodes()}
        for node, answer in asked.items():
            try:
                there = ray.get(answer, timeout=_PROBE_SECONDS)
            except ray.exceptions.RayError as error:
                lines = str(error).strip().splitlines()
                said = " ".join(dict.fromkeys([*lines[:1], *lines[-1:]]))  # A traceback may lie between.
                raise InputError(f"The node {names[node]} does not run tasks: {said}") from error
            if odd := [package for package in here if there[package] != here[package]]:
                raise InputError(
                    f"The node {names[node]} has {odd[0]} {there[odd[0]]}, and this one has {here[odd[0]]}. "
                    + (f"They also differ in {', '.join(odd[1:])}. " if odd[1:] else "")
                    + "Install the same wheel and lock file on every node."
                )

    head.ask(ask_nodes)


def _probe() -> Callable[[list[str]], dict[str, str]]:
    # Ray sends a nested function as code, so this runs even on a node that lacks wareyard.
    def versions(packages: list[str]) -> dict[str, str]:
        import importlib.metadata

        found = {}
        for package in packages:
            try:
                found[package] = importlib.metadata.version(package)
            except importlib.metadata.PackageNotFoundError:
                found[package] = "missing"
        return found

    return versions
