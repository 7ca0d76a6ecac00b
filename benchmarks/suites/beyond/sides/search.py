"""The learnware package's side of beside_learnware.py, which runs it in its environment: RESULT TASK STEPS.

It makes its own specifications of the parties' rows, searches them, and combines the models' answers.
"""

import json
import logging
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from learnware import market, reuse
from learnware import specification as forms

NEAREST = 4


def main(result: str, path: str, steps: str) -> None:
    torch.set_num_threads(1)
    logging.disable(logging.INFO)
    task = np.load(path)
    X, seed = task["X"], int(task["seed"])
    np.random.seed(seed)  # noqa: NPY002 - Its k-means draws from the global stream.
    torch.manual_seed(seed)

    def specification(rows: np.ndarray) -> dict[str, Any]:
        fitted = forms.RKMETableSpecification(gamma=float(task["gamma"]))
        fitted.generate_stat_spec_from_data(X[rows], steps=int(steps))
        return {fitted.type: fitted}

    def averaged(scores: np.ndarray, chosen: list[int], mode: str) -> list[int]:
        models = [SimpleNamespace(predict=lambda _, own=scores[each]: own) for each in chosen]
        said = reuse.AveragingReuser(models, mode=mode).predict(None)
        return (said.argmax(axis=1) if said.ndim == 2 else said).tolist()

    owners = task["owners"].tolist()
    described = {
        each: forms.Specification({}, specification(task[f"developer{each}"])) for each in set(owners)
    }
    held = [SimpleNamespace(id=model, specification=described[owner]) for model, owner in enumerate(owners)]
    searcher, answers = market.easy.searcher.EasyStatSearcher(None), []
    modes = {"vote": "vote_by_label", "average": "vote_by_prob"}
    for user in range(int(task["users"])):
        found = searcher(held, market.BaseUserInfo(stat_info=specification(task[f"user{user}"])))
        ranked, scores = [each.learnware.id for each in found.get_single_results()], task[f"scores{user}"]
        # As in its own experiments, the single best stands in where the multiple search finds nothing better.
        mixtures = found.get_multiple_results()
        mixture = [each.id for each in mixtures[0].learnwares] if mixtures else ranked[:1]
        said = {"single": averaged(scores, ranked[:1], modes["average"])}
        said |= {name: averaged(scores, mixture, mode) for name, mode in modes.items()}
        said["nearest-four"] = averaged(scores, ranked[:NEAREST], modes["average"])
        answers.append(said)
    Path(result).write_text(json.dumps(answers))


if __name__ == "__main__":
    main(*sys.argv[1:])
