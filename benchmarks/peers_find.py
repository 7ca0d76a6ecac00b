"""One side's searches. peers_search.py runs it in that side's environment: RESULT SIDE TASKS ROWS."""

import importlib
import json
import logging
import sys
import time
from pathlib import Path

import numpy as np


def ours(specifications, slopes):
    from wareyard import Market, Specification
    from wareyard.cache import forget_everything
    from wareyard.models.graph import dense_model

    market = Market()
    for task, ((points, weights), slope) in enumerate(zip(specifications, slopes, strict=True)):
        model = dense_model([(slope[:-1, None], slope[-1:])], softmax=False)
        market.submit(model.onnx, Specification(points, weights, 0.1), str(task))
    forget_everything()  # As in a market that has just been opened, no model is loaded.
    return lambda X: int(market.search(X).names[0])


def theirs(specifications, _):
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

    def search(X):
        own = forms.RKMETableSpecification()
        own.generate_stat_spec_from_data(X)
        found = searcher(held, market.BaseUserInfo(stat_info={own.type: own}))
        return int(found.get_single_results()[0].learnware.id)

    return search


def main(result, side, tasks, rows):
    tasks = dict(np.load(tasks))
    pairs = zip(tasks["points"], tasks["weights"], strict=True)
    specifications = [(points[weights > 0], weights[weights > 0]) for points, weights in pairs]
    search = {"wareyard": ours, "learnware": theirs}[side](specifications, tasks["slopes"])
    search(np.random.default_rng(0).normal(size=(int(rows), 20)))  # It pays for imports and indexing.
    passes = []
    for samples in tasks["samples"].swapaxes(0, 1):
        seconds, hits = [], 0
        for task, X in zip(tasks["users"].tolist(), samples, strict=True):
            start = time.process_time()
            hits += search(X[: int(rows)].copy()) == task
            seconds.append(time.process_time() - start)
        passes.append({"seconds": seconds, "hits": hits})
    Path(result).write_text(json.dumps(passes))


if __name__ == "__main__":
    main(*sys.argv[1:])
