"""Photographs and text beside the learnware package's search, on the same models and encodings.

The package makes its own specifications of the encoded rows. Its answers are:

    learnware-single        its best match
    learnware-vote          the models of its multiple search, by its reuser's `vote_by_label`
    learnware-average       the same by `vote_by_prob`
    learnware-nearest-four  its four best matches, averaged likewise: as many models as ours delivers

It knows a model only by its developer's rows, so each developer has one learner.
"""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from benchmarks.figures.cases import Case, Setup, Suite
from benchmarks.figures.markdown import percent, table
from benchmarks.suites.beyond.text import read_posts
from benchmarks.suites.direct import play_directly
from benchmarks.suites.lanes import study_of
from wareyard.base import Ints, stream
from wareyard.models.model import Model
from wareyard.models.training.train import train
from wareyard.runtime.threads import single_threaded
from wareyard.scenarios.config.loading import Plan, make_plan
from wareyard.scenarios.data.dataset import Dataset
from wareyard.scenarios.data.rows import Rows, joined, without_copies
from wareyard.scenarios.market.study import developer_name
from wareyard.scenarios.study import Study

SEEDS = range(5)
GAMMA = 0.00625  # of the package's kernel. It did worse on both data sets at our default of 1/16.
# Its gradient steps on a specification's points. On text its default of 3 took 95% of its time, and moved no
# point by more than a thousandth of a row's length.
STEPS = {"cifar10": 3, "newsgroups": 0}
THEIRS = {
    "learnware-average": "Package: mixture, averaged",
    "learnware-vote": "Package: mixture, voting",
    "learnware-nearest-four": "Package: best four, averaged",
    "learnware-single": "Package: best match",
}
METHODS = {
    "default": "Our default, up to four models",
    "default-single": "Its first model",
    "rkme-task": "RKME-task",
    **THEIRS,
    "oracle": "Best single model, in hindsight",
}
Errors = dict[str, float]  # by method, the mean over users


def photographs(setup: Setup, seed: int) -> Errors:
    plan = make_plan("cifar10", data=setup.data, seed=seed)
    with single_threaded():
        dataset = plan.load_data()
        return beside(setup, plan, dataset, STEPS[plan.name]) | {"pooled": _pooled(plan, dataset)}


def newsgroups(setup: Setup, seed: int) -> Errors:
    plan = make_plan("newsgroups", data=setup.data, seed=seed)
    with single_threaded():
        dataset = plan.load_data()
        return beside(setup, plan, dataset, STEPS[plan.name]) | {"bayes": _best_bayes(setup.data, dataset)}


def without_generalist(setup: Setup) -> float:
    plan = make_plan("cifar10", data=setup.data, seed=0, settings={"market.generalist": False})
    with single_threaded():
        return play_directly(study_of(plan, plan.load_data(), []), 0).summary["loss"]["default"]


def beside(setup: Setup, plan: Plan, dataset: Dataset, steps: int) -> Errors:
    from benchmarks.suites.speed import peers

    study, task = study_of(plan, dataset, ["rkme-task"]), setup.scratch / "task.npz"
    errors = play_directly(study, plan.scenario.seed).summary["loss"]
    _write_task(task, study)
    side = Path(__file__).with_name("sides") / "search.py"
    answers = peers.measure(setup.python("learnware"), side, task, steps)
    users = list(zip((rows for _, rows in dataset.users), answers, strict=True))
    return errors | {
        name: fmean(np.mean(rows.y != said[name.removeprefix("learnware-")]) for rows, said in users)
        for name in THEIRS
    }


def _write_task(path: Path, study: Study) -> None:
    """Every row once, who holds which, and the answers of the market's own models on each user's rows."""
    dataset, learnwares = study.dataset, list(study.homes[0].state.catalogue.learnwares.values())
    parties = {f"developer{place}": part.train for place, part in enumerate(dataset.parts)}
    parties |= {f"user{place}": rows for place, (_, rows) in enumerate(dataset.users)}
    ids = np.unique(np.concatenate([rows.ids for rows in parties.values()]))
    arrays: dict[str, Any] = {name: np.searchsorted(ids, rows.ids) for name, rows in parties.items()}
    X = np.zeros((len(ids), len(dataset.schema.columns)), np.float32)
    for name, rows in parties.items():
        X[arrays[name]] = rows.X
    asked = np.unique(np.concatenate([arrays[f"user{place}"] for place in range(len(dataset.users))]))
    scores = np.stack([Model.from_bytes(each.model.onnx).scores(X[asked]) for each in learnwares])
    for place in range(len(dataset.users)):
        arrays[f"scores{place}"] = scores[:, np.searchsorted(asked, arrays[f"user{place}"])]
    places = {developer_name(part.name): place for place, part in enumerate(dataset.parts)}
    owners = [places[each.developer] for each in learnwares]
    np.savez(
        path, X=X, owners=owners, users=len(dataset.users), gamma=GAMMA, seed=study.scenario.seed, **arrays
    )


def _errors(dataset: Dataset, predict: Callable[[Rows], Ints]) -> list[float]:
    return [float(np.mean(predict(rows) != rows.y)) for _, rows in dataset.users]


def _pooled(plan: Plan, dataset: Dataset) -> float:
    """The developers' learner on all their rows."""
    (learner,), rng = plan.scenario.developers.learners, stream(plan.scenario.seed, "pooled")
    rows = joined(without_copies([part.train for part in dataset.parts]))
    model = train(learner, rows.X, rows.y, len(dataset.schema.classes), rng)
    return fmean(_errors(dataset, lambda own: model.scores(own.X).argmax(axis=1)))


def _best_bayes(data: Path, dataset: Dataset) -> float:
    """The best in hindsight among models of the package's own kind: a vocabulary and naive Bayes each."""
    from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
    from sklearn.naive_bayes import MultinomialNB
    from sklearn.pipeline import make_pipeline

    counter = TfidfVectorizer(stop_words="english", use_idf=False, norm=None)
    counts = counter.fit_transform(read_posts(data).text)

    def errors(rows: Rows) -> list[float]:
        own = counts[:, np.unique(counts[rows.ids].indices)]
        model = make_pipeline(TfidfTransformer(), MultinomialNB(alpha=0.1)).fit(own[rows.ids], rows.y)
        return _errors(dataset, lambda asked: model.predict(own[asked.ids]))

    return fmean(np.min([errors(part.train) for part in dataset.parts], axis=0))


def _seeds(values: Mapping[str, Any], scenario: str, method: str) -> list[float]:
    return [values[f"beside-learnware/{scenario}/{seed}"][method] for seed in SEEDS]


def errors_table(values: Mapping[str, Any]) -> str:
    def cell(scenario: str, method: str) -> str:
        ours, theirs = (_seeds(values, scenario, each) for each in ("default", method))
        ahead = sum(one < other for one, other in zip(ours, theirs, strict=True))
        return percent(theirs) + f" ({ahead})" * (method != "default")

    rows = [[label, *(cell(scenario, method) for scenario in STEPS)] for method, label in METHODS.items()]
    rows.append(["Pooled training", cell("cifar10", "pooled"), "–"])
    rows.append(["Best naive Bayes, in hindsight", "–", cell("newsgroups", "bayes")])
    return table(["Error, %", *(f"`{scenario}`" for scenario in STEPS)], rows)


def _beside(values: Mapping[str, Any], ours: str, theirs: Collection[str]) -> str:
    """Our error, and the lowest of theirs."""
    found = []
    for scenario, label in (("cifar10", "CIFAR-10"), ("newsgroups", "newsgroups")):
        best = min(fmean(_seeds(values, scenario, method)) for method in theirs)
        found.append(f"{fmean(_seeds(values, scenario, ours)):.1%} against {best:.1%} on {label}")
    return " and ".join(found)


def single(values: Mapping[str, Any]) -> str:
    return _beside(values, "default-single", ["learnware-single"])


def generalist(values: Mapping[str, Any]) -> str:
    theirs = min(_seeds(values, "cifar10", method)[0] for method in THEIRS)
    return f"{values['beside-learnware/no-generalist']:.1%}, against the package's {theirs:.1%}"


def readme(values: Mapping[str, Any]) -> str:
    return (
        "Beside the learnware package's best on the same models, our error is "
        f"{_beside(values, 'default', THEIRS)}; with one model each, it is {single(values)}."
    )


_NEEDS = "data", "learnware"
SUITE = Suite(
    [
        *(Case(f"beside-learnware/cifar10/{seed}", photographs, (seed,), 180, _NEEDS) for seed in SEEDS),
        *(Case(f"beside-learnware/newsgroups/{seed}", newsgroups, (seed,), 300, _NEEDS) for seed in SEEDS),
        Case("beside-learnware/no-generalist", without_generalist, (), 40, ("data",)),
    ],
    {
        "beside-learnware": errors_table,
        "beside-single": single,
        "beside-no-generalist": generalist,
        "readme-beyond": readme,
    },
)
