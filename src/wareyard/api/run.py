"""One run, from a scenario to its folder."""

import shutil
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from wareyard.api.checkpoints import open_checkpoints
from wareyard.api.output import check_output, check_resumable, finished_by_older_release, run_folder
from wareyard.api.result import Result
from wareyard.api.summary import summarise
from wareyard.base import stream
from wareyard.errors import InputError
from wareyard.folders import DETAILS_FORMAT, SUMMARY_FORMAT, RunFolder, json_bytes, read_json, sync
from wareyard.models.training.learners import Estimator
from wareyard.models.training.train import train
from wareyard.progress import SILENT, Progress, shown
from wareyard.protocol.trace.reader import Trace
from wareyard.protocol.trace.seals import results_in, write_sealed
from wareyard.report.page import write_report
from wareyard.runtime.backend import Backend, check_backend, open_backend
from wareyard.runtime.checkpoints import Checkpoints
from wareyard.runtime.early.start import early_imports
from wareyard.runtime.garbage import rare_collections
from wareyard.runtime.placement import place
from wareyard.runtime.simulation import check_cast, simulate
from wareyard.runtime.tasks import HERE, Tasks
from wareyard.runtime.threads import single_threaded
from wareyard.scenarios.config.loading import Plan, ScenarioSource, make_plan
from wareyard.scenarios.config.schema import Scenario
from wareyard.scenarios.data.dataset import Dataset
from wareyard.scenarios.hmr.rivals import HmrWithRivals
from wareyard.scenarios.hmr.study import HmrStudy
from wareyard.scenarios.market.study import MarketStudy
from wareyard.scenarios.plugins.code import Plugins
from wareyard.scenarios.plugins.metric import make_metric
from wareyard.scenarios.plugins.reading import read_plugins
from wareyard.scenarios.study import Study
from wareyard.signals import sigterm_as_interrupt


def run(
    scenario: ScenarioSource,
    *,
    out: str | Path | None = None,
    seed: int | None = None,
    data: Any = None,
    settings: Mapping[str, Any] | None = None,
    compare: bool = False,
    baselines: bool = False,
    backend: str = "ray",
    workers: int | None = None,
    address: str | None = None,
    resume: bool = False,
    progress: bool = True,
) -> Result:
    """Run a scenario: a TOML file, a bundled name, or a dict with a file's content.

    `data` is the folder that holds the data's files, or a data frame to use in their place. `settings`
    overrides the scenario, as in `{"market.ratio": 0.4}`. `compare` also runs every other method, and
    `baselines` the rivals from other fields. The setting `metric` may be a function. The summary, trace
    and report go to `out`, which must be new or empty, or else to a new folder under `runs`.
    `address` joins a Ray cluster, in place of any that `RAY_ADDRESS` names: HOST:PORT, or "auto".
    `resume` finishes the same run in `out`, if it was cut off.

    Raises `InputError`, before anything is written, if the input is wrong.

    Ctrl-C and SIGTERM both raise `KeyboardInterrupt`, unless your program handles SIGTERM itself.

    Your own `ray.init` works before a run and after it. Ray reads `RAY_AUTH_MODE` and the like when it is
    imported, so set them before the first run. If wareyard imported Ray first, `ray.put` or `.remote` without
    `ray.init` fails, where Ray would start itself with its defaults. Workers read a learner's module from its
    file, so reload the module after editing that.
    """
    check_backend(backend, workers, address)
    if resume and out and (copy := RunFolder(Path(out).expanduser()).loaded_market).exists():
        # The original may have changed or moved since the run began.
        settings = {**(settings or {}), "market.load": str(copy.absolute())}
    plan = make_plan(scenario, data=data, seed=seed, settings=settings)
    if not resume:
        check_output(out)
    with sigterm_as_interrupt(), single_threaded(), shown(progress) as shower, ExitStack() as claim:
        claim.enter_context(rare_collections())
        template = claim.enter_context(early_imports(backend, address, [__name__]))
        shower.stage("Reading the data")
        dataset = plan.load_data(shower)
        if resume:
            check_resumable(out, plan, dataset, compare, baselines)
            if earlier := finished_by_older_release(out, shower):
                if not earlier.report.exists():
                    write_report(earlier.path)
                return Result(read_json(earlier.summary, SUMMARY_FORMAT), earlier.path)
        for note in (*dataset.notes, *plan.scenario.idle_settings(baselines)):
            shower.note(f"  {note}")
        study = make_study(plan, dataset, compare, baselines)
        for note in study.notes:
            shower.note(f"  {note}")
        trials = _try_estimators(plan.scenario, dataset)
        opening = open_backend(backend, workers, address, own_learners(plan.scenario), shower)
        with template.serving(opening) as opened:
            place(study.homes, opened, plan.scenario.isolation)  # Too little memory is bad input too.
            folder = claim.enter_context(run_folder(out, plan.name, resume))
            if not folder.scenario.exists():
                plan.save(folder, dataset, compare, baselines)
                sync(folder.scenario)
            with open_checkpoints(folder, study, trials, shower) as checkpoints:
                outcomes = play(plan, study, folder, opened, shower, checkpoints)
            trace = Trace(folder.path)
            summary = score(plan, dataset, study, outcomes, folder, Tasks(opened, shower), trace)
        shutil.rmtree(folder.checkpoints)
        shower.stage("Writing the report")
        write_report(folder.path, trace=trace)
    return Result(summary, folder.path)


def make_study(
    plan: Plan, dataset: Dataset, compare: bool, baselines: bool = False, plugins: Plugins | None = None
) -> Study:
    """The run's homes, lanes and scorer. `plugins` stand in for those that the scenario names."""
    scenario = plan.scenario
    study: Study
    plugins = plugins or read_plugins(scenario, plan.folders[-1])
    if scenario.kind == "market":
        metric = make_metric(scenario.metric, dataset.schema, plugins.get("metric"), plan.metric)
        study = MarketStudy(scenario, dataset, plugins, compare, baselines, metric)
    else:
        study = (HmrWithRivals if baselines else HmrStudy)(scenario, dataset, plugins, compare)
    check_cast(study.homes, scenario.network, scenario.isolation)
    scenario.policy.check_roles(home.role for home in study.homes)
    return study


def own_learners(scenario: Scenario) -> set[str]:
    """The import paths of the learners that are the user's own."""
    learners = (*scenario.developers.learners, *scenario.hmr.learners)
    return {learner.path for learner in learners if isinstance(learner, Estimator)}


def _try_estimators(scenario: Scenario, dataset: Dataset) -> dict[str, bytes]:
    """Fit and export each of the user's own estimators once, so that an unfit one is bad input.

    Returns the models' digests, by which a resumed run notices that a learner has changed.
    """
    classes = len(dataset.schema.classes) or None
    varied = (part.train for part in dataset.parts if np.ptp(part.train.y))
    rows, digests = min(varied, key=len, default=dataset.parts[0].train), {}
    for nth, learner in enumerate((*scenario.developers.learners, *scenario.hmr.learners)):
        if isinstance(learner, Estimator):
            try:
                model = train(learner, rows.X, rows.y, classes, stream(scenario.seed, "trial"))
            except Exception as error:  # The user's code may raise anything.
                if nth >= len(scenario.developers.learners):  # A peer has its own ways with rare classes.
                    continue
                raise InputError(f"The learner {learner.path!r} fails on this data: {error}") from error
            digests[f"{learner.path} ({nth + 1})"] = model.digest
    return digests


def play(
    plan: Plan,
    study: Study,
    folder: RunFolder,
    backend: Backend | None = None,
    progress: Progress = SILENT,
    checkpoints: Checkpoints | None = None,
) -> dict[str, dict[str, object]]:
    """Write the trace, and return the parties' outcomes."""
    scenario = plan.scenario
    with study.open_store(folder) as store:
        return simulate(
            study.homes,
            study.lanes,
            folder,
            seed=scenario.seed,
            network=scenario.network,
            budgets=scenario.budget,
            isolation=scenario.isolation,
            backend=backend,
            progress=progress,
            store=store,
            checkpoints=checkpoints,
        )


def score(
    plan: Plan,
    dataset: Dataset,
    study: Study,
    outcomes: Mapping[str, Mapping[str, object]],
    folder: RunFolder,
    tasks: Tasks = HERE,
    trace: Trace | None = None,
) -> dict[str, Any]:
    """Write the seal, the details and then the summary, whose presence says that the run is complete."""
    tasks.progress.stage("Scoring")
    trace = trace or Trace(folder.path)
    scores = study.score(outcomes, trace, folder, tasks)
    notes = [note.shareable for note in study.dataset.notes]
    details = {"format": DETAILS_FORMAT, **scores.details, "notes": notes}
    used = {key: {"class": str(plugin), "sha256": plugin.sha256} for key, plugin in study.plugins.items()}
    figures = scores.summary | ({"plugins": used} if used else {})
    summary = summarise(plan, study.dataset, trace, figures, tasks)
    write_sealed(trace, results_in(folder), [json_bytes(details), json_bytes(summary)])
    return read_json(folder.summary, SUMMARY_FORMAT)
