"""Any market scenario beside the learnware package's search, on the same models and encodings.

Set the package's environment up as in peers_search.py, and run this with loopback only, as in peers.py:

    python benchmarks/beside_learnware.py newsgroups --data DATA --learnware learnware/bin/python

The package makes its own specifications of the encoded rows, with the run's kernel width. That may
suit it badly, so try a wider kernel too, by a smaller --gamma. Its rows are:

    learnware-single        its best match
    learnware-vote          the models of its multiple search, by its reuser's `vote_by_label`
    learnware-average       the same by `vote_by_prob`, or by `mean` in regression
    learnware-nearest-four  its four best matches, averaged likewise: as many models as ours delivers

It knows a model only by its developer's rows, so give each developer one learner. Results are kept under
--out, so the same command resumes. Empty that folder after changing a method or a setting.
"""

import argparse
import statistics
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from direct import play_directly
from peers import measure, require_loopback_only

import wareyard
from wareyard.api.run import make_study
from wareyard.cache import forget_everything
from wareyard.folders import read_json, write_json
from wareyard.models.model import Model
from wareyard.protocol.roster import SETUP
from wareyard.runtime.threads import single_threaded
from wareyard.scenarios.config.loading import Plan, make_plan
from wareyard.scenarios.market.study import developer_name
from wareyard.scenarios.study import Study

FORMAT = 1
LANES = (SETUP, "default", "rkme-task", "random")
STEPS = 3  # the package's default number of gradient steps on a specification's points


def beside(plan: Plan, python: str, steps: int = STEPS, gamma: float | None = None) -> dict[str, list[float]]:
    """For each of our methods and the package's, every user's error rate or RMSE."""
    require_loopback_only()
    if plan.scenario.metric or plan.scenario.kind != "market":
        raise wareyard.InputError("The comparison needs a market with the default metric.")
    with single_threaded(), tempfile.TemporaryDirectory() as folder:
        study = make_study(plan, plan.load_data(), compare=True, baselines=False)
        study.lanes = [lane for lane in study.lanes if lane.name in LANES]
        details = play_directly(study, plan.scenario.seed).details
        _write_task(task := Path(folder, "task.npz"), study, gamma or study.terms.gamma)
        answers = measure(python, "beside_learnware_search.py", task, steps)
    forget_everything()
    losses = {lane: [query["loss"] for query in queries] for lane, queries in details["queries"].items()}
    losses["default-single"] = [query["loss_single"] for query in details["queries"]["default"]]
    losses["oracle"] = [user["oracle"] for user in details["users"]]
    for (_, rows), answer in zip(study.dataset.users, answers, strict=True):
        for name, said in answer["predictions"].items():
            loss = np.mean(rows.y != said) if study.terms.classes else np.mean((rows.y - said) ** 2) ** 0.5
            losses.setdefault(f"learnware-{name}", []).append(float(loss))
    return losses


def _write_task(path: Path, study: Study, gamma: float) -> None:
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
    facts = {
        "gamma": gamma,
        "seed": study.scenario.seed,
        "classifying": bool(study.terms.classes),
    }
    owners = [places[each.developer] for each in learnwares]
    np.savez(path, X=X, owners=owners, users=len(dataset.users), **facts, **arrays)


def kept(path: Path, compute: Any) -> dict[str, list[float]]:
    """The losses in this file, which are computed first if it is not there."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_json(path, {"format": FORMAT, "losses": compute()})
    return read_json(path, FORMAT)["losses"]


def table(repeats: list[dict[str, list[float]]]) -> str:
    """The mean over users and then over seeds, and the number of seeds in which the default is lower."""
    means = {name: [statistics.fmean(each[name]) for each in repeats] for name in repeats[0]}
    lines = [
        "| Method | Loss | Lowest and highest seed | Seeds in which the default is lower |",
        "|---|---|---|---|",
    ]
    for name, own in means.items():
        ahead = sum(ours < theirs for ours, theirs in zip(means["default"], own, strict=True))
        spread = f"{min(own):.4g} to {max(own):.4g}"
        lines.append(f"| {name} | {statistics.fmean(own):.4g} | {spread} | {ahead} of {len(own)} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scenario")
    parser.add_argument("--data")
    parser.add_argument("--learnware", metavar="PYTHON", required=True)
    parser.add_argument("--steps", type=int, default=STEPS, help="of the package's specifications")
    parser.add_argument("--gamma", type=float, help="of the package's kernel")
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(5)))
    parser.add_argument("--out", type=Path, default=Path("runs/beside-learnware"))
    args = parser.parse_args()
    try:
        plans = [make_plan(args.scenario, data=args.data, seed=seed) for seed in args.seeds]
        repeats = [
            kept(
                args.out / f"{plan.name}-{plan.scenario.seed}.json",
                lambda plan=plan: beside(plan, args.learnware, args.steps, args.gamma),
            )
            for plan in plans
        ]
    except wareyard.InputError as error:
        parser.exit(error.exit_status, f"{error}\n")
    print(table(repeats))


if __name__ == "__main__":
    main()
