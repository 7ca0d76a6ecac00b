"""One side's searches. It runs in that side's environment: RESULT SIDE TASKS ROWS MINE NEXT.

MINE and NEXT are named pipes, from which it takes its turn and to which it passes it on.
"""

import importlib
import json
import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

TURN = 2  # searches

Specifications = Iterable[tuple[np.ndarray, np.ndarray]]  # points and weights
Search = Callable[[np.ndarray], int]  # from a user's rows to the task that is found


def ours(specifications: Specifications, models: Iterable[bytes]) -> Search:
    from wareyard import Market, Specification
    from wareyard.cache import forget_everything

    market = Market()
    for task, ((points, weights), model) in enumerate(zip(specifications, models, strict=True)):
        market.submit(model, Specification(points, weights, 0.1), str(task))
    forget_everything()  # As in a market that has just been opened, no model is loaded.
    return lambda X: int(market.search(X).names[0])


def theirs(specifications: Specifications) -> Search:
    import torch

    torch.set_num_threads(1)
    market, learnware, forms = (
        importlib.import_module(f"learnware.{name}") for name in ("market", "learnware", "specification")
    )
    logging.disable(logging.INFO)
    held = []
    for task, (points, weights) in enumerate(specifications):
        table = forms.RKMETableSpecification()
        table.z, table.beta = torch.from_numpy(points), torch.from_numpy(weights)
        held.append(learnware.Learnware(str(task), {}, forms.Specification({}, {table.type: table}), ""))
    searcher = market.easy.searcher.EasyStatSearcher(None)

    def search(X: np.ndarray) -> int:
        own = forms.RKMETableSpecification()
        own.generate_stat_spec_from_data(X)
        found = searcher(held, market.BaseUserInfo(stat_info={own.type: own}))
        return int(found.get_single_results()[0].learnware.id)

    return search


def main(result: str, side: str, saved: str, rows: str, mine: str, following: str) -> None:
    tasks = np.load(saved)
    pairs = zip(tasks["points"], tasks["weights"], strict=True)
    specifications = [(points[weights > 0], weights[weights > 0]) for points, weights in pairs]
    models = (tasks[f"model-{task}"].tobytes() for task in range(len(specifications)))
    with turn(mine, following):
        search = theirs(specifications) if side == "learnware" else ours(specifications, models)
        search(np.random.default_rng(0).normal(size=(int(rows), 20)))  # It pays for imports and indexing.
    passes, users = [], tasks["users"].tolist()
    for samples in tasks["samples"].swapaxes(0, 1):
        ms, hits = [], 0
        for first in range(0, len(users), TURN):
            with turn(mine, following):
                for task, X in zip(users[first : first + TURN], samples[first:], strict=False):
                    start = time.process_time()
                    hits += search(X[: int(rows)].copy()) == task
                    ms.append(1000 * (time.process_time() - start))
        passes.append({"ms": ms, "hits": hits})
    Path(result).write_text(json.dumps(passes))


@contextmanager
def turn(mine: str, following: str) -> Iterator[None]:
    with Path(mine).open("rb", buffering=0) as pipe:
        pipe.read(1)
    yield
    with Path(following).open("wb", buffering=0) as pipe:
        pipe.write(b".")


if __name__ == "__main__":
    main(*sys.argv[1:])
