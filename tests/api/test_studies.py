"""What a study gets back from a run. Each figure is computed again from the caller's own table."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

import wareyard
from support.audits import Audited, clinics
from support.protocols import write
from support.small import wareyard as command
from support.small_market import read_csv
from wareyard import InputError
from wareyard.api.result import Result

FIXTURES = Path(__file__).parents[1] / "fixtures"
QUIET = {"backend": "local", "progress": False}
SCENARIO = {
    "data": {"target": "y", "party": "site", "drop": "site", "min_rows": 20, "test_share": 0.4},
    "developers": {"learners": ["linear"]},
    "fedavg": {"rounds": 2},
}
# It reads its labels, and gives decisions without probabilities.
SIGNS = """
class Hello(Message, frozen=True):
    kind = "hello"

class Asker(Party):
    def begin(self, port):
        self.home.known_labels()

class Mine(Protocol):
    name = "mine"
    roles = {"user": Asker, "market": Party}
    rules = [Rule(Hello, "user", "market")]

    def result(self, user):
        return (user.home.X[:, 0] > 0) * 1
"""


def details(result):
    return json.loads((result.folder / "details.json").read_bytes())


@pytest.fixture(scope="module")
def table():
    """Shuffled, with an index that is not the position. One row has no target, and site s0 one class."""
    frame = pd.DataFrame(clinics(5, 80, 2))
    frame.loc[frame.site == "s0", "y"] = "well"
    frame.loc[100, "y"] = None
    return frame.sample(frac=1, random_state=0)


@pytest.fixture(scope="module")
def classes(table, tmp_path_factory):
    settings = {"metric": "auc", "users.known_labels": 10, "developers.ratio": 0.8}
    out = tmp_path_factory.mktemp("classes")
    return wareyard.run(SCENARIO, data=table, settings=settings, baselines=True, out=out, **QUIET)


@pytest.fixture(scope="module")
def shops():
    """A frame for each party. The target is so far from zero that the run takes an offset off."""
    rng = np.random.default_rng(0)
    frames = {name: pd.DataFrame({"x": rng.normal(at, 1, 60 + at)}) for at, name in enumerate("abcd")}
    return {name: each.assign(y=1e6 + each.x * (name in "ab")) for name, each in frames.items()}


@pytest.fixture(scope="module")
def numbers(shops, tmp_path_factory):
    """Two users hold the rows of each unseen part."""
    data = {"target": "y", "min_rows": 20, "users": {"unseen": ["b", "d"], "count": 4}}
    scenario = SCENARIO | {"data": data, "metric": metrics.mean_absolute_percentage_error}
    return wareyard.run(scenario, data=shops, baselines=True, out=tmp_path_factory.mktemp("numbers"), **QUIET)


def auc_losses(frame):
    return pd.Series(
        {user: 1 - metrics.roc_auc_score(own.truth, own["p(well)"]) for user, own in frame.groupby("user")}
    )


def test_the_split_is_in_the_callers_row_positions(classes, table):
    split = classes.split()
    assert list(split.row) == list(range(len(table)))
    rows, held = table.reset_index(drop=True), split.role != "nobody"
    assert list(split.party[held]) == list((split.role + ":" + rows.site)[held])
    (absent,) = set(rows.site) - set(rows.site[split.role == "developer"])
    assert list(~held) == list(rows.y.isna() | ((rows.site == absent) & (split.role != "user")))
    assert set(split[split.role == "user"].groupby("party").known.sum()) == {10}


def test_with_several_tables_a_row_is_counted_within_its_own(numbers, shops):
    split, said = numbers.split(), numbers.predictions()
    assert numbers.summary["data"]["unseen"] == ["b", "d"] == sorted(set(split.table[split.role == "user"]))
    assert set(split[split.role == "user"].groupby(["table", "row"]).size()) == {2}
    assert split.groupby("table").row.nunique().to_dict() == {name: len(each) for name, each in shops.items()}
    given = [shops[name].y[row] for name, row in zip(said.table, said.row, strict=True)]
    np.testing.assert_allclose(said.truth, given, rtol=0, atol=1e-6)


def test_every_loss_is_the_metric_of_the_predictions_that_come_back(classes, table):
    summary = classes.summary
    assert (summary["metric"], summary["undefined_users"]) == ("1 - AUC", 1)
    assert "'user:s0'" in summary["data"]["notes"][-1]
    assert summary["loss"].keys() >= {"pooled", "fedavg", "average", "constant", "own-labels"}
    for method in summary["loss"].keys() - {"oracle"}:
        said = classes.predictions(method)
        assert list(said.truth) == list(table.y.iloc[said.row])
        assert list(said.scored) == list((said.user != "user:s0") & ~(said.known & (method == "own-labels")))
        assert auc_losses(said[said.scored]).mean() == pytest.approx(summary["loss"][method]), method
    assert classes.queries().estimate.isna().all() and summary["estimates"] == {}


def test_a_researchers_function_sees_the_target_in_its_own_unit(numbers):
    for method in numbers.summary["loss"].keys() - {"oracle"}:
        said = numbers.predictions(method)
        errors = (said.prediction / said.truth - 1).abs().groupby(said.user).mean()
        assert errors.mean() == pytest.approx(numbers.summary["loss"][method], rel=1e-6), method


def test_the_oracle_and_the_average_are_of_the_markets_models(classes, table):
    played = Audited(classes.folder, classes.summary, table)
    models = [it.models[0].model for _, it in played.messages("submit")]
    users = [rows for name, rows in played.dataset.users if name != "s0"]
    best = [max(metrics.roc_auc_score(own.y, m.scores(own.X)[:, 1]) for m in models) for own in users]
    assert classes.summary["loss"]["oracle"] == pytest.approx(1 - np.mean(best))
    X = np.concatenate([rows.X for _, rows in played.dataset.users])
    mean = np.mean([model.scores(X) for model in models], axis=0)
    np.testing.assert_allclose(classes.predictions("average")[["p(ill)", "p(well)"]], mean, atol=1e-6)


def test_the_baselines_use_only_the_developers_who_take_part(classes, table):
    split = classes.split()
    trained = split[split.role == "developer"]
    share = (table.y.iloc[trained.row] == "well").mean()
    assert classes.predictions("constant")["p(well)"].to_numpy() == pytest.approx(share)
    assert set(classes.messages().query("kind == 'enrol'").sender) == set(trained.party)


def test_few_labels_are_judged_and_paired_on_the_other_rows(classes):
    ways = {"market": "default-labelled", "alone": "own-labels", "blind": "default"}
    losses = {
        way: auc_losses(classes.predictions(m).query("scored and not known")) for way, m in ways.items()
    }
    few = classes.summary["few_labels"]
    assert {way: few[way] for way in ways} == pytest.approx(
        {way: each.mean() for way, each in losses.items()}
    )
    assert few["paired"]["alone"]["p"] == pytest.approx(
        stats.ttest_rel(losses["market"], losses["alone"]).pvalue
    )
    own = classes.comparisons().set_index("against").loc["own-labels"]
    assert (own.rows, own.difference) == ("unlabelled", pytest.approx(few["blind"] - few["alone"]))


def test_users_who_hold_the_same_rows_count_once(numbers):
    """Two independent pairs leave one degree of freedom, and their standard error is the gaps' spread."""
    constant = [user["constant"] for user in details(numbers)["users"]]
    gaps = numbers.queries().query("method == 'default'").loss.to_numpy() - constant
    found = numbers.summary["paired"]["default"]["constant"]
    assert found["high"] - gaps.mean() == pytest.approx(stats.t.ppf(0.975, 1) * gaps.std())


def test_predictions_stay_private(classes, tmp_path):
    copy = shutil.copytree(classes.folder, tmp_path / "shared", ignore=shutil.ignore_patterns("private"))
    assert not list(copy.rglob("*.npz"))
    with pytest.raises(InputError, match="a shared copy of a run has no private folder"):
        Result(classes.summary, copy).predictions()
    with pytest.raises(InputError, match=r"no predictions of 'poled'\. Did you mean 'pooled'"):
        classes.predictions("poled")


def stored(folder):
    return Result(json.loads((folder / "summary.json").read_bytes()), folder)


def test_a_run_of_the_last_release_has_queries_and_says_what_it_lacks():
    old = stored(FIXTURES / "release-0.2.0/market")
    assert old.queries().trusted.all() and old.queries().interval.isna().all()
    for ask in (old.split, old.predictions, old.comparisons):
        with pytest.raises(InputError, match=r"Runs made before wareyard 0\.3\.0"):
            ask()


def test_the_first_format_opens_and_a_damaged_or_newer_file_is_named(tmp_path):
    """The sample is of a run of runs-2/plants.csv, with the garden as the party."""
    result, plants = (
        stored(shutil.copytree(FIXTURES / "kept-1", tmp_path / "run")),
        pd.read_csv(FIXTURES / "runs-2/plants.csv"),
    )
    split, said = result.split(), result.predictions()
    assert list(split.party) == list(split.role + ":" + plants.garden)
    assert list(said.truth) == list(plants.species[said.row])
    assert (said.truth != said.prediction).mean() == pytest.approx(result.summary["loss"]["default"])
    assert list("p(" + said.prediction + ")") == list(said.filter(like="p(").idxmax(axis=1))
    path = result.folder / "private/split.npz"
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match=r"split\.npz is damaged"):
        result.split()
    np.savez(path, header=np.frombuffer(b'{"format": 7}', np.uint8))
    with pytest.raises(InputError, match="has format 7"):
        result.split()


def test_the_terminal_and_the_page_say_who_beats_a_method_without_probabilities(table, tmp_path):
    """Each wrong decision costs so much log loss that even a constant does better."""
    table.to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "s.toml").write_text('[data]\npath = "t.csv"\ntarget = "y"\nparty = "site"\nmin_rows = 20\n')
    settings = [
        "metric=log-loss",
        "users.known_labels=1",
        "fedavg.rounds=1",
        'developers.learners=["linear"]',
    ]
    settings.append(f"plugins.protocol={write(tmp_path, SIGNS)}")
    out = tmp_path / "run"
    said = command(
        "run",
        tmp_path / "s.toml",
        "--baselines",
        "--backend",
        "local",
        "--out",
        out,
        *(f"--set={each}" for each in settings),
    )
    assert said.status == 0, said.err
    rows = stored(out).predictions().query("scored")
    assert rows["p(ill)"].isna().all()
    cost = (
        -np.log(np.finfo(np.float32).eps) * (rows.truth != rows.prediction).groupby(rows.user).mean().mean()
    )
    assert stored(out).summary["loss"]["mine"] == pytest.approx(cost, rel=1e-5)
    for text in (said.out, (out / "report.html").read_text(encoding="utf-8")):
        assert "constant beats mine on the unlabelled rows by " in text and ": clear (95% interval" in text
        assert "mine gave no probabilities, so each decision is scored as certain." in text


def test_a_sweep_pairs_by_seed_and_notices_a_changed_metric(shops, tmp_path):
    (tmp_path / "m.py").write_text("def gain(y, predicted):\n    return abs(y - predicted).mean() - 5\n")
    scenario = SCENARIO | {"data": {"target": "y", "min_rows": 20}, "metric": f"{tmp_path / 'm.py'}:gain"}
    options = {
        "data": shops,
        "vary": {"developers.ratio": [1, 0.5]},
        "seeds": 3,
        "out": tmp_path / "out",
        **QUIET,
    }
    cells = wareyard.sweep(scenario, **options)
    whole, half = cells[:3], cells[3:]
    rivals = {
        (row["developers.ratio"], row["against"]): row
        for row in read_csv(tmp_path / "out/figures/paired.csv")
    }
    (setting,) = read_csv(tmp_path / "out/figures/paired-settings.csv")
    for row, student in [
        (rivals["1", "random"], stats.ttest_rel(whole.loss, whole["loss.random"])),
        (setting, stats.ttest_rel(half.loss.to_numpy(), whole.loss.to_numpy())),
    ]:
        found = [float(row[key]) for key in ("low", "high", "p")]
        assert found == pytest.approx([*student.confidence_interval(), student.pvalue])
    (tmp_path / "m.py").write_text("def gain(y, predicted):\n    return 0\n")
    with pytest.raises(InputError, match=r"m\.py:gain has changed"):
        wareyard.sweep(scenario, **options)
