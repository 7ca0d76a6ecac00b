"""HMR's rivals over messages, against a plain loop and against closed forms on the pooled rows."""

import json

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import wareyard
from support.peers import QUICK, Played, blobs
from support.small import wareyard as command
from wareyard import InputError
from wareyard.api.run import make_study, play, score
from wareyard.base import stream
from wareyard.folders import RunFolder, read_json
from wareyard.models.calibration.base import CNN
from wareyard.parties.rivals import fedavg
from wareyard.parties.rivals.networks import Dense, weights_in
from wareyard.parties.rivals.settings import MomentumSettings
from wareyard.protocol.trace.reader import Trace
from wareyard.report.hmr import against_rivals
from wareyard.scenarios.config.loading import make_plan

RIVALS = ("fedavg", "statistics")
HOLDINGS = [["kind 0", "kind 1"], ["kind 2"], ["kind 2", "kind 3"]]  # of unequal sizes
SCENARIO = {
    "kind": "hmr",
    "data": {"target": "y", "min_rows": 5, "partition": {"by": "classes", "classes": HOLDINGS}},
    "hmr": {"method": "paper", "budget": 2, "learners": [QUICK]},
    "rivals": {"fedavg": {"rounds": 6, "steps": 5, "clients": 3}, "statistics": {"features": 20}},
}


def played(folder, settings=None, table=None, baselines=True):
    plan = make_plan(SCENARIO, data=table or blobs(), settings=settings)
    dataset, files = plan.load_data(), RunFolder(folder)
    study = make_study(plan, dataset, False, baselines)
    folder.mkdir(exist_ok=True)
    plan.save(files, dataset, False, baselines)
    outcomes = play(plan, study, files)
    summary = score(plan, dataset, study, outcomes, files)
    return Played(summary, read_json(files.details, 1), outcomes, Trace(folder), dataset)


def held(run, lane):
    return [run.outcomes[lane][name] for name in run.trace.roster.names("peer")]


def pooled(run):
    return (np.concatenate([getattr(part.train, name) for part in run.dataset.parts]) for name in "Xy")


def softmax(scores):
    scores = np.exp(scores - scores.max(axis=1, keepdims=True))
    return scores / scores.sum(axis=1, keepdims=True)


@pytest.fixture(scope="module")
def usual(tmp_path_factory):
    return played(tmp_path_factory.mktemp("usual"))


def plain_loop(parts, turns, seed, *, steps, batch, optimiser, rate, momentum, server_rate, **_):
    """In float64, and with only the random streams and the turns in common with the protocol."""
    rng, network = np.random.default_rng(seed), []
    for shape in ((2, 16), (16, 4)):
        network += [rng.normal(0, np.sqrt(2 / sum(shape)), shape), np.zeros(shape[1])]
    own = {name: stream(0, "party", name, "fedavg") for name in parts}
    velocity = [0 * each for each in network]
    for done, names in enumerate(turns):
        left, trained = 1 - done / len(turns), []
        for name in names:
            X, y, local = parts[name].X.astype(float), parts[name].y, network
            rng, batches = np.random.default_rng(int(own[name].integers(2**63))), []
            while len(batches) < steps:
                batches += np.array_split(rng.permutation(len(y)), max(len(y) // batch, 1))
            means, squares = [0] * 4, [0] * 4
            for step, rows in enumerate(batches[:steps], 1):
                units = np.maximum(X[rows] @ local[0] + local[1], 0)
                outer = (softmax(units @ local[2] + local[3]) - np.eye(4)[y[rows]]) / len(rows)
                inner = outer @ local[2].T * (units > 0)
                slopes = [X[rows].T @ inner, inner.sum(axis=0), units.T @ outer, outer.sum(axis=0)]
                moves = [each / max(1, np.sqrt(sum((s**2).sum() for s in slopes))) for each in slopes]
                if optimiser == "adam":
                    means = [0.9 * m + 0.1 * s for m, s in zip(means, slopes, strict=True)]
                    squares = [0.99 * v + 0.01 * s**2 for v, s in zip(squares, slopes, strict=True)]
                    unbias = np.sqrt(1 - 0.99**step) / (1 - 0.9**step)
                    moves = [unbias * m / (np.sqrt(v) + 1e-8) for m, v in zip(means, squares, strict=True)]
                local = [w - rate * left * move for w, move in zip(local, moves, strict=True)]
            trained.append(local)
        for place, layer in enumerate(zip(*trained, strict=True)):
            change = network[place] - np.average(layer, axis=0, weights=[len(parts[name]) for name in names])
            velocity[place] = momentum * velocity[place] + change
            network[place] = network[place] - server_rate * left * (momentum * velocity[place] + change)
    return lambda X: softmax(np.maximum(X @ network[0] + network[1], 0) @ network[2] + network[3])


@pytest.mark.parametrize(("optimiser", "rate"), [("sgd", 0.4), ("adam", 0.02)])
def test_fedavg_delivers_the_model_of_a_plain_loop(optimiser, rate, tmp_path):
    settings = {"rounds": 6, "clients": 2, "steps": 5, "batch": 20, "optimiser": optimiser, "rate": rate}
    settings |= {"momentum": 0.6, "server_rate": 0.8}
    run = played(tmp_path, {"rivals.fedavg": settings, "hmr.precision": "float32"})
    asked = run.sent("global-network")
    turns = [[entry.recipient for entry, sent in asked if sent.round == number] for number in range(6)]
    assert all(len(set(names)) == 2 for names in turns)
    assert len({*turns[0], *turns[1]}) == 3  # Nobody has a third turn before all have had one.
    parts = {f"peer:{part.name}": part.train for part in run.dataset.parts}
    expected, test = plain_loop(parts, turns, asked[0][1].seed, **settings), run.dataset.test
    (final,) = set(held(run, "fedavg"))
    np.testing.assert_allclose(final.model.scores(test.X), expected(test.X), atol=2e-4)
    assert run.summary["calibration"]["fedavg"]["accuracy"] == np.mean(expected(test.X).argmax(1) == test.y)


@pytest.mark.parametrize(("precision", "error", "share"), [("float16", 1e-3, 0.6), ("8-bit", 1e-2, 0.4)])
def test_weights_are_read_back_from_a_rounded_model(precision, error, share):
    network = Dense((30, 70, 20, 5))
    weights = np.random.default_rng(0).uniform(-1, 1, len(network.initial(0))).astype(np.float32)
    part = fedavg.Plan(MomentumSettings(), network, precision).pack(weights)
    np.testing.assert_allclose(weights_in(part.model), weights, atol=error)
    assert len(part.data) < share * weights.nbytes


@pytest.mark.parametrize(("kind", "features"), [("relu", 0), ("relu", 4), ("relu", 30), ("fourier", 30)])
def test_the_statistics_give_ridge_regression_on_the_pooled_rows(kind, features, tmp_path):
    table = blobs()
    table["X"] = np.column_stack([table["X"], np.random.default_rng(1).normal(size=(240, 3))])
    settings = {"features": features, "kind": kind, "classifier": "ridge", "ridge": 0.02, "scale": 1.5}
    run = played(tmp_path, {"rivals.statistics": settings | {"precision": "float32"}}, table)
    seed = run.sent("statistics-wanted")[0][1].features.seed
    scale, random = 1.5 * np.sqrt(2 * run.dataset.schema.gamma), {0: 0, 4: 4, 30: 25}[features]
    matrix, rng = np.random.default_rng(seed).normal(0, scale, (random, 5)).T, np.random.default_rng(seed + 1)
    shifts = rng.normal(0, 0.5, random) if kind == "relu" else rng.uniform(0, 2 * np.pi, random)

    def of(X):
        if features == 4:
            return np.maximum(X @ matrix + shifts, 0)
        return np.hstack([scale * 5**0.5 * X, (np.abs if kind == "relu" else np.cos)(X @ matrix + shifts)])

    X, y = pooled(run)
    centre, targets = of(X).mean(axis=0), np.eye(4)[y]
    Z = of(X) - centre
    weights = np.linalg.solve(
        Z.T @ Z + 0.02 * len(Z) * Z.var(axis=0).mean() * np.eye(len(centre)), Z.T @ targets
    )
    (final,), rows = set(held(run, "statistics")), run.dataset.test.X
    expected = softmax((of(rows) - centre) @ weights + targets.mean(axis=0))
    np.testing.assert_allclose(final.model.scores(rows), expected, atol=1e-5)


def test_the_statistics_give_the_discriminant_analysis_of_the_pooled_rows(tmp_path):
    table = {name: np.delete(column, np.s_[0:160:4], axis=0) for name, column in blobs(spread=1.5).items()}
    settings = {"features": 0, "classifier": "lda", "ridge": 1e-9, "precision": "float32"}
    run = played(tmp_path, {"rivals.statistics": settings}, table)
    expected = LinearDiscriminantAnalysis(solver="lsqr").fit(*pooled(run)).predict_proba(run.dataset.test.X)
    np.testing.assert_allclose(
        held(run, "statistics")[0].model.scores(run.dataset.test.X), expected, atol=1e-4
    )


def test_rounding_cannot_ruin_the_classifier_when_there_are_more_features_than_rows(tmp_path):
    run = played(tmp_path, {"rivals.statistics": {"features": 300, "ridge": 1e-9, "precision": "8-bit"}})
    assert run.summary["calibration"]["statistics"]["accuracy"] > 0.95


def test_no_class_mean_is_a_row(tmp_path):
    table = blobs()
    table["X"][np.array(table["y"]) == "kind 2"] = 7  # It is all that the second peer has.
    run = played(tmp_path, table=table)
    assert sorted(sent.classes for _, sent in run.sent("feature-statistics")) == [(), (0, 1), (3,)]
    assert 2 not in held(run, "statistics")[1].model.scores(run.dataset.test.X).argmax(axis=1)


def test_the_figures_are_the_traces_and_no_other_lane_changes(usual, tmp_path):
    summary, plain = usual.summary, played(tmp_path, baselines=False).summary
    assert summary["accuracy"] == plain["accuracy"]
    assert summary["calibration"]["paper"] == plain["calibration"]["paper"]
    for lane, last in zip(RIVALS, ("final-network", "linear-classifier"), strict=True):
        end = summary["calibration"][lane]
        assert (end["bytes"], end["examples"], end["ending"]) == (
            summary["traffic"]["by_lane"][lane],
            0,
            "finished",
        )
        assert [entry.accepted for entry, _ in usual.sent(last)] == [True] * 3
        assert usual.details["hmr"]["curves"][lane][-1].items() <= end.items()


def test_a_point_of_the_curve_costs_what_a_run_of_so_many_rounds_does(usual, tmp_path):
    curve = usual.details["hmr"]["curves"]["fedavg"]
    short = played(tmp_path, {"rivals.fedavg.rounds": 3}).summary["calibration"]["fedavg"]
    assert len(curve) == 6 and curve[2]["bytes"] == pytest.approx(short["bytes"], abs=20)
    model, test = (
        next(sent.model for _, sent in usual.sent("global-network") if sent.round == 3),
        usual.dataset.test,
    )
    assert curve[2]["accuracy"] == np.mean(model.model.scores(test.X).argmax(axis=1) == test.y)


@pytest.mark.parametrize(
    ("trouble", "ending"),
    [
        ({"network": {"loss": 0.3, "retries": 0}}, "link"),
        ({"network.presence": [{"parties": ["peer:party-2"], "leaves": 0.02}]}, "link"),
        ({"network.presence": [{"parties": ["server"], "leaves": 0.001}]}, "link"),
        ({"budget.party.bytes": 100}, "budget"),
        ({"budget.party.messages": 1}, "budget"),
    ],
)
def test_every_peer_ends_with_a_model_whatever_is_lost(trouble, ending, tmp_path):
    run = played(tmp_path, trouble)
    assert run.summary["refusals"] == {}
    for lane in RIVALS:
        end, test = run.summary["calibration"][lane], run.dataset.test
        right = [np.mean(part.model.scores(test.X).argmax(axis=1) == test.y) for part in held(run, lane)]
        assert (end["ending"], end["accuracy"]) == (ending, pytest.approx(np.mean(right)))


@pytest.mark.slow
def test_a_peer_that_has_left_is_soon_not_asked(tmp_path):
    gone = [{"parties": ["peer:party-2"], "leaves": 0.001}]
    run = played(tmp_path, {"network.presence": gone, "rivals.fedavg.rounds": 12})
    assert sum(entry.recipient == "peer:party-2" for entry, _ in run.sent("global-network")) == 2
    assert max(sent.round for _, sent in run.sent("global-network")) == 11


@pytest.mark.parametrize(
    "limit", [{"party.bytes": 5000}, {"run.bytes": 15_000}, {"party.messages": 5}, {"run.seconds": 0.2}]
)
def test_under_a_budget_they_do_less_and_still_deliver(limit, tmp_path):
    wanted = {"rivals.fedavg.rounds": 40, "rivals.statistics.features": 200}
    run = played(tmp_path, wanted | {f"budget.{key}": value for key, value in limit.items()})
    assert run.summary["calibration"]["fedavg"]["ending"] == "budget"
    assert not any(entry.fate.abandoned for entry in run.trace.messages() if entry.lane in RIVALS)
    assert len({*held(run, "fedavg")}) == len({*held(run, "statistics")}) == 1


@pytest.mark.slow
def test_under_one_epsilon_they_see_only_stand_ins(tmp_path):
    settings = {"features": 0, "precision": "float32"}
    run = played(tmp_path, {"privacy.epsilon": 1.0, "rivals.statistics": settings})
    entry, sent = run.sent("feature-statistics")[0]
    rows = next(part.train for part in run.dataset.parts if entry.sender == f"peer:{part.name}")
    means = sent.means.values / (run.sent("statistics-wanted")[0][1].features.scale * 2**0.5)
    true = [rows.X[rows.y == label].mean(axis=0) for label in set(sent.classes) & set(rows.y)]
    assert min(np.abs(means - each).max(axis=1).min() for each in true) > 1e-3
    assert run.summary["privacy"]["spent"] == pytest.approx(1.0)


def test_the_run_says_when_a_rival_beats_it_with_no_more_bytes(tmp_path):
    weak = {"hmr.budget": 1, "hmr.learners": [QUICK | {"epochs": 1, "rate": 1e-4}]}
    summary = played(tmp_path, weak).summary
    own, within = summary["calibration"]["paper"], summary["equal_bytes"]["statistics"]
    assert within["bytes"] <= own["bytes"] and within["accuracy"] > own["accuracy"]
    beaten, said = list(against_rivals(summary))[1]
    assert beaten and said.startswith("statistics beats paper with no more bytes")
    within["accuracy"] = own["accuracy"]
    assert not list(against_rivals(summary))[1][0]


def test_a_point_of_the_curve_is_what_a_run_with_so_many_features_gives(tmp_path):
    whole, half = (
        played(tmp_path / str(count), {"rivals.statistics.features": count}, blobs(spread=1.5))
        for count in (160, 80)
    )
    end, curve = half.summary["calibration"]["statistics"], whole.details["hmr"]["curves"]["statistics"]
    near = min(curve, key=lambda each: abs(each["bytes"] - end["bytes"]))
    assert near["bytes"] == pytest.approx(end["bytes"], rel=0.02)
    assert near["accuracy"] == pytest.approx(end["accuracy"], abs=0.025)
    wide, narrow = (run.sent("feature-statistics")[0][1].means.values for run in (whole, half))
    np.testing.assert_allclose(wide[:, :80], narrow, rtol=2e-3)
    spent = whole.summary["calibration"]["paper"]["bytes"]
    assert whole.summary["equal_bytes"]["statistics"]["bytes"] <= spent < curve[-1]["bytes"]


def test_fedavg_takes_the_most_common_network_and_says_whose_it_could_not_keep():
    def study(*learners):
        plan = make_plan(SCENARIO, data=blobs(), settings={"hmr.learners": list(learners)})
        made = make_study(plan, plan.load_data(), False, True)
        return made.lanes[-2].protocol.params["plan"].network.sizes, " ".join(made.notes)

    assert study(QUICK) == ((2, 16, 4), "")
    sizes, note = study("network", QUICK, QUICK)
    assert sizes == (2, 16, 4) and "1 of the 3 peers" in note
    sizes, note = study("linear")
    assert sizes == (2, 64, 4) and "3 of the 3 peers" in note


def test_each_table_is_for_its_own_kind_of_run():
    with pytest.raises(InputError, match=r"Use \[rivals.fedavg\]"):
        make_plan("digits", settings={"fedavg.rounds": 3})
    with pytest.raises(InputError, match=r"\[rivals\] table is for"):
        make_plan("flights", settings={"rivals.fedavg.rounds": 3})


@pytest.mark.torch
@pytest.mark.slow
def test_fedavg_trains_the_cnn_that_all_peers_have(tmp_path):
    import torch

    from wareyard.parties.rivals.convolutional import Convolutional

    network, rng = (
        Convolutional(CNN(channels=(4, 8), kernel=5, hidden=(9,)), (11, 7, 3), 5),
        np.random.default_rng(0),
    )
    weights = network.initial(0) + rng.normal(0, 0.1, len(network.initial(0))).astype(np.float32)
    X, model = rng.normal(size=(6, 231)).astype(np.float32), network.model(weights)
    expected = network.module(weights).eval()(torch.tensor(X)).softmax(dim=1).detach().numpy()
    np.testing.assert_allclose(model.scores(X), expected, atol=1e-4)
    np.testing.assert_array_equal(weights_in(model), weights)

    cnn = {"kind": "cnn", "channels": [8, 16], "epochs": 1}
    settings = {"hmr": {"method": "paper", "budget": 0, "learners": [cnn]}, "rivals.fedavg.rounds": 15}
    options = {"baselines": True, "backend": "local", "progress": False}
    summary = wareyard.run("digits", out=tmp_path / "same", settings=settings, **options).summary
    assert summary["calibration"]["fedavg"]["accuracy"] > 0.8
    settings["hmr"]["learners"] = [cnn, cnn | {"kernel": 5}]
    summary = wareyard.run("digits", out=tmp_path / "mixed", settings=settings, **options).summary
    assert list(summary["calibration"]) == ["paper", "statistics"]
    assert any("fedavg does not apply" in note for note in summary["data"]["notes"])


@pytest.mark.slow
def test_a_sweep_compares_with_them_seed_by_seed(tmp_path):
    arguments = ("--baselines", "--seeds", 2, "--set", "rivals.fedavg.rounds=3", "--backend", "local")
    assert command("sweep", "hmr-toy", *arguments, "--out", tmp_path).status == 0
    columns = (tmp_path / "results.csv").read_text(encoding="utf-8-sig").splitlines()[0].split(",")
    assert {"calibration.statistics.accuracy", "equal_bytes.fedavg.accuracy"} <= set(columns)


@pytest.mark.ray
@pytest.mark.slow
def test_both_backends_give_one_digest(tmp_path):
    options = {"data": blobs(), "settings": {"network.loss": 0.1}, "baselines": True, "progress": False}
    local, ray = (wareyard.run(SCENARIO, out=tmp_path / b, backend=b, **options) for b in ("local", "ray"))
    assert local.summary == ray.summary
    page = (ray.folder / "report.html").read_text(encoding="utf-8")
    assert json.loads((ray.folder / "details.json").read_text())["hmr"]["curves"].keys() >= set(RIVALS)
    assert "with no more bytes" in page or "has no result within" in page
    assert command("verify", ray.folder).status == 0
