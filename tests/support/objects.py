"""Everything that an object holds, however deep."""

import gc
from types import FunctionType, ModuleType

import numpy as np


def reachable(root):
    """Through attributes, containers, closures and the arrays behind views, but not into modules."""
    seen, waiting = {}, [root]
    while waiting:
        thing = waiting.pop()
        if id(thing) in seen or isinstance(thing, type | ModuleType):
            continue
        seen[id(thing)] = thing
        if isinstance(thing, np.ndarray):
            waiting += [thing.base, *(thing.flat if thing.dtype == object else ())]
        elif isinstance(thing, FunctionType):
            waiting += [thing.__closure__, thing.__defaults__, thing.__kwdefaults__, vars(thing)]
        else:
            waiting += gc.get_referents(thing)
    return list(seen.values())


def numbers_within(root):
    """Every floating-point number that can be reached from it, in 32 bits."""
    things = (
        np.asarray(each) for each in reachable(root) if isinstance(each, float | np.ndarray | np.generic)
    )
    with np.errstate(over="ignore"):
        return np.concatenate([each.astype(np.float32).ravel() for each in things if each.dtype.kind == "f"])
