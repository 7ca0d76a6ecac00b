"""The figures of docs/text.md: newsgroups beside the learnware package, and two-class tasks beside TF-IDF.

    python benchmarks/text.py DATA --learnware learnware/bin/python

Set the package up, and run this, as in beside_learnware.py. Without --learnware, the first part is left
out. Results are kept under --out, so the same command resumes.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from beside_learnware import beside, kept, table
from direct import play_directly
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from wareyard.api.run import make_study
from wareyard.base import stream
from wareyard.cache import forget_everything
from wareyard.models.training.train import train
from wareyard.protocol.roster import SETUP
from wareyard.runtime.threads import single_threaded
from wareyard.scenarios.config.loading import make_plan
from wareyard.scenarios.data.rows import joined

PAIRS = {
    "easy": ("rec.sport.hockey", "sci.space"),
    "middling": ("rec.autos", "rec.motorcycles"),
    "hard": ("comp.sys.ibm.pc.hardware", "comp.sys.mac.hardware"),
}
PARTIES = 5
RIVALS = {
    "tf-idf": lambda: make_pipeline(TfidfVectorizer(), LogisticRegression()),
    "tuned tf-idf": lambda: make_pipeline(
        TfidfVectorizer(sublinear_tf=True, stop_words="english"), LogisticRegression(C=30)
    ),
}


def two_classes(posts: pd.DataFrame, pair: tuple[str, str], seed: int) -> dict[str, list[float]]:
    """The pair's posts are dealt at random to five parties. All else is the product's default."""
    posts = posts.loc[posts.group.isin(pair), ["text", "group"]].reset_index(drop=True)
    posts["party"] = stream(seed, "parties").permutation(len(posts)) % PARTIES
    scenario = {"kind": "market", "data": {"target": "group", "party": "party", "drop": "party"}}
    plan = make_plan(scenario, data=posts, seed=seed)
    study = make_study(plan, dataset := plan.load_data(), compare=False, baselines=False)
    study.lanes = [lane for lane in study.lanes if lane.name in (SETUP, "default")]
    queries = play_directly(study, seed).details["queries"]["default"]
    losses = {"default": [each["loss"] for each in queries]}
    losses["default-single"] = [each["loss_single"] for each in queries]
    texts, everyone = posts.text.to_numpy(object), joined([part.train for part in dataset.parts])

    def on_words(rival, rows):
        fitted = rival().fit(texts[rows.ids], rows.y)
        return lambda test: fitted.predict(texts[test.ids])

    def on_encodings(rows):
        model = train("linear", rows.X, rows.y, 2, stream(seed, "linear"))
        return lambda test: model.scores(test.X).argmax(axis=1)

    fits = {name: partial(on_words, rival) for name, rival in RIVALS.items()} | {"hashed": on_encodings}
    for name, fit in fits.items():
        pooled = fit(everyone)
        losses[f"{name}, own rows"] = [_error(fit(part.train), part.test) for part in dataset.parts]
        losses[f"{name}, pooled"] = [_error(pooled, part.test) for part in dataset.parts]
    forget_everything()
    return losses


def _error(predict, rows) -> float:
    return float(np.mean(predict(rows) != rows.y))


def published_models(posts: pd.DataFrame, plan) -> dict[str, list[float]]:
    """The best that the package's own kind of model does on our copy: a vocabulary and naive Bayes each."""
    dataset, texts = plan.load_data(), posts.text.to_numpy(object)
    counter = TfidfVectorizer(stop_words="english", use_idf=False, norm=None)
    counts, errors = counter.fit_transform(texts), []
    for part in dataset.parts:
        own = counts[:, np.unique(counts[part.train.ids].indices)]
        model = make_pipeline(TfidfTransformer(), MultinomialNB(alpha=0.1)).fit(
            own[part.train.ids], part.train.y
        )
        errors.append([float(np.mean(model.predict(own[rows.ids]) != rows.y)) for _, rows in dataset.users])
    return {"oracle of naive Bayes": np.min(errors, axis=0).tolist()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--learnware", metavar="PYTHON")
    parser.add_argument(
        "--steps", type=int, default=0, help="of the package's specifications; see docs/text.md"
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(5)))
    parser.add_argument("--out", type=Path, default=Path("runs/text"))
    args = parser.parse_args()
    posts = pd.read_csv(next(args.data.rglob("newsgroups.csv*")), keep_default_na=False)
    with single_threaded():
        for name, pair in PAIRS.items():
            repeats = [
                kept(args.out / f"{name}-{seed}.json", partial(two_classes, posts, pair, seed))
                for seed in args.seeds
            ]
            print(f"\n{' and '.join(pair)}\n\n{table(repeats)}", flush=True)
        if args.learnware:
            repeats = []
            for seed in args.seeds:
                plan = make_plan("newsgroups", data=args.data, seed=seed)
                both = kept(
                    args.out / f"newsgroups-{seed}.json", partial(beside, plan, args.learnware, args.steps)
                )
                repeats.append(
                    both | kept(args.out / f"bayes-{seed}.json", partial(published_models, posts, plan))
                )
            print(f"\nnewsgroups\n\n{table(repeats)}")


if __name__ == "__main__":
    main()
