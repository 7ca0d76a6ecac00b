"""Each learner's loss on its own part's held-out rows, its CPU time and its size.

python benchmarks/models.py DATA_FOLDER
"""

import argparse
import time
import tomllib
from importlib.resources import files
from pathlib import Path

import msgspec
import numpy as np

from wareyard.base import stream
from wareyard.models.training.learners import Estimator
from wareyard.models.training.train import train
from wareyard.runtime.threads import single_threaded
from wareyard.scenarios.data.dataset import load
from wareyard.scenarios.data.settings import DataSettings

EVERY = 4  # part, to keep it short


def learners(classes):
    role = "Classifier" if classes else "Regressor"
    named = {name: name for name in ("linear", "lightgbm", "network", "svm", "neighbours")}
    return named | {f"LGBM{role}": Estimator(f"lightgbm.LGBM{role}", {"verbose": -1, "n_jobs": 1})}


def measure(learner, part, classes):
    start = time.process_time()
    model = train(learner, part.train.X, part.train.y, classes, stream(0, part.name))
    seconds = time.process_time() - start
    scores, y = model.scores(part.test.X), part.test.y
    loss = 100 * np.mean(scores.argmax(axis=1) != y) if classes else np.sqrt(np.mean((scores[:, 0] - y) ** 2))
    return loss, 1000 * seconds, len(model.onnx) / 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    folder = parser.parse_args().data
    print("| Data | Learner | Error % or RMSE | CPU ms | KB |\n|---|---|---|---|---|")
    for name in ("flights", "bank"):
        scenario = tomllib.loads((files("wareyard.scenarios") / "bundled" / f"{name}.toml").read_text())
        dataset = load(msgspec.convert(scenario["data"], DataSettings), folder, 0, "market")
        classes = len(dataset.schema.classes) or None
        for label, learner in learners(classes).items():
            measure(learner, dataset.parts[1], classes)  # Pays for the imports.
            loss, ms, kb = np.mean(
                [measure(learner, part, classes) for part in dataset.parts[::EVERY]], axis=0
            )
            print(f"| {name} | {label} | {loss:.1f} | {ms:.0f} | {kb:.1f} |", flush=True)


if __name__ == "__main__":
    with single_threaded():
        main()
