"""The market without a simulation: its own state machine and a user's, joined directly in this process."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace as revised
from numbers import Real
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas
from msgspec.structs import asdict, replace

from wareyard.api import descriptions, run_tables, submission
from wareyard.api.classes import labels_of, listed, with_room_for
from wareyard.api.frames import numbered
from wareyard.api.match import Match
from wareyard.api.submission import Submission
from wareyard.api.synced_market import SyncedMarket
from wareyard.api.task import Rows, Task
from wareyard.errors import InputError, suggest
from wareyard.market.market import MarketParty
from wareyard.market.registry.admission import REASONS, refusal
from wareyard.market.registry.changes import Key
from wareyard.market.settings import MarketSettings
from wareyard.market.storage.database import Heading
from wareyard.market.storage.records import About, Entry
from wareyard.methods.rkme.specification import Specification, SpecificationSettings
from wareyard.models.foreign import as_learnware
from wareyard.models.model import Model
from wareyard.parties.defences import Defences, PrivacySettings
from wareyard.parties.recipes import SpecificationRecipe
from wareyard.parties.user.choosing import Choosing
from wareyard.parties.user.home import UserHome, UserSettings
from wareyard.parties.user.user import Answer, UserParty
from wareyard.protocol.definition import Lane
from wareyard.protocol.messages.elsi import Upload
from wareyard.protocol.messages.parts import MAX_NOISE, ModelPart, SpecPart
from wareyard.runtime.direct import play_directly
from wareyard.runtime.threads import single_threaded
from wareyard.scenarios.market.protocols import METHODS, searches

# A specification is searched with as this many rows: its points, each repeated by its weight.
_STAND_IN_ROWS = 4000
# Rows choose among the learnwares whose words score at least this share of the best one's.
_RELEVANT = 0.75

Texts = str | Iterable[str]


class Market:
    """A market of models for one task: `classes` lists the labels. Without them, its first model decides.

    Nothing is signed, counted or recorded. Rows are not kept, and neither are their labels: each model's own
    answers stand in for those. A market that was given no classes lets later classifiers add some.

    Rows may be a pandas, Polars or Arrow frame, or a dict of columns. Columns are matched by name, and
    parties need not have the same ones. An array has the first developer's. A market that began with an array
    has no names, and takes a user's frame by position. None, NaN and pd.NA are gaps. Words are matched
    exactly, but that 3, 3.0 and "3" are one. Make numbers or words of dates first.

    All parties share one feature schema, which lists every category and a round figure for each number's mean
    and spread. It grows with each developer, up to 8,192 encoded columns: a number takes 2, and a column of
    words 5 to 65. While a market has only specifications it has no schema: the first fixes the columns and
    the kernel, and rows are used as given.

    If the first rows are a SciPy sparse matrix, all must be. The search then compares a projection to 256
    columns, and predictions come from the models themselves, on the whole rows.
    """

    def __init__(self, classes: Sequence[Hashable] | None = None, *, seed: int = 0) -> None:
        labels = None if classes is None else listed(classes)
        seed = int(seed) if isinstance(seed, np.integer) else seed
        self._synced = SyncedMarket(Heading((), labels, None, MarketSettings().branching, seed))

    @classmethod
    def open(cls, path: str | Path) -> Self:
        """A saved market. Its file takes every later change, unless `path` is the folder of a run.

        A run's market takes that run's table, with any derived or converted columns already made, or rows
        from `encode`. Where every column is a number, both have the same names. Rows are then taken as
        encoded, with a warning, unless they could not be.
        """
        market = cls()
        market._synced.open(Path(path).expanduser())
        return market

    def save(self, path: str | Path) -> None:
        """Write a new file. From now on, each change is in it before the call that made it returns."""
        self._synced.save(Path(path).expanduser())

    def close(self) -> None:
        """Let go of the file. The market carries on in memory."""
        self._synced.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        with self._synced.current():
            return sum(len(each.models) for each in self._synced.state.holdings.values())

    def __repr__(self) -> str:
        classes = self._heading.classes
        task = "regression" if classes is None else f"{len(classes)} classes"
        return f"Market({len(self)} learnwares, {task})"

    @property
    def names(self) -> tuple[str, ...]:
        """In order. All of a simulated developer's learnwares go by its name."""
        with self._synced.current():
            return tuple(sorted({key.developer for key in self._synced.state.holdings}))

    @property
    def classes(self) -> tuple[Hashable, ...] | None:
        """In the order of the columns of probabilities. None for regression."""
        with self._synced.current():
            return self._heading.classes

    def submit(
        self,
        model: Any,
        specification: Any = None,
        name: str | None = None,
        *,
        rows: Any = None,
        loss: float | None = None,
        classes: Sequence[Hashable] | None = None,
        task: str | None = None,
        tags: Texts | None = None,
        licence: str | None = None,
        description: str | None = None,
    ) -> str:
        """Admit a fitted model or an ONNX file, and return its name. A refusal raises `InputError`.

        The second argument is the `rows` that it was fitted on, which are not kept, or their `specification`.
        `loss` is its error rate or RMSE on rows that it was not trained on. Users' estimates start from it.
        `classes` are the labels that its own classes stand for, if it only numbers them.

        `task`, `tags`, `licence` and `description` are for `search`. They stay in the market, and enter no
        message.

        The admitted model gives the answers of its own `predict`, or of a file's label output. That is
        checked on up to 1,000 of the rows, or on rows drawn around a specification's points, so a fault on
        under 1% of rows can pass. Such points lie between categories, so a `OneHotEncoder` must then allow
        unknown ones. Where the model itself would raise an error, a gap counts as the column's mean, and an
        unknown category as the commonest, or for XGBoost as a gap.

        The model may know only some of the classes. A file's scores are matched to them by its labels, or are
        taken in the market's order if it has no labels, only numbers them, or shares none. A model that knows
        its columns' names is matched by name, and may use only some. Beside an array or a specification, one
        with other names takes the columns in order.
        """
        about = descriptions.revised(About(), task=task, tags=tags, licence=licence, description=description)
        with self._synced.current(changing=True):
            held = self._synced.state.holdings
            if name is None:
                numbers = range(len(held) + 1, 2 * len(held) + 2)
                name = next(each for n in numbers if Key(each := f"learnware-{n}", 0) not in held)
            elif Key(str(name), 0) in held:
                raise InputError(f"The market already has a learnware named {str(name)!r}.")
            self._admit(Key(str(name), 0), model, _one_of(specification, rows), loss, classes, about)
        return str(name)

    def replace(
        self,
        name: str,
        model: Any,
        specification: Any = None,
        *,
        rows: Any = None,
        loss: float | None = None,
        classes: Sequence[Hashable] | None = None,
        task: str | None = None,
        tags: Texts | None = None,
        licence: str | None = None,
        description: str | None = None,
    ) -> None:
        """Put a new learnware in the place of this one. If it is refused, the old one stays.

        It keeps whichever of the task, tags, licence and description are not given.
        """
        with self._synced.current(changing=True):
            said = self._entry(key := self._key(name)).about
            about = descriptions.revised(said, task=task, tags=tags, licence=licence, description=description)
            self._admit(key, model, _one_of(specification, rows), loss, classes, about)

    def withdraw(self, name: str) -> None:
        """No later search delivers it. Its bytes, its description and its own categories leave the file."""
        with self._synced.current(changing=True), single_threaded():
            self._synced.withdraw(self._key(name))

    def about(self, name: str) -> dict[str, Any]:
        """Its task, tags, licence and description."""
        with self._synced.current():
            return asdict(self._entry(self._key(name)).about)

    def search(
        self,
        task: Any = None,
        method: str = "default",
        *,
        rows: Any = None,
        words: str | None = None,
        for_task: Texts | None = None,
        tags: Texts | None = None,
        licence: Texts | None = None,
    ) -> Match:
        """Find models by any method of `market.method`. `task` is unlabelled `rows`, or their specification.

        Only learnwares for one of these tasks, with all the tags and with one of the licences count, and
        only those that the `words` describe best. Without rows, the match names them all, the best first.

        Text in place of the rows is taken as `words`. They are sought in names and texts, whatever their
        case, accents or English endings, and a rare word counts for more. With rows too, the rows choose
        among the learnwares that score at least three quarters as much as the best. Without rows, nothing has
        tested that a model suits you.

        A search also works where the market's file cannot be written.
        """
        if method not in METHODS:
            raise InputError(f"There is no method {method!r}. {suggest(method, METHODS)}")
        if isinstance(task, str) and words is None:
            task, words = None, task
        described = any(each is not None for each in (words, for_task, tags, licence))
        given = None if described and task is None and rows is None else _one_of(task, rows)
        if isinstance(given, str):
            raise InputError("The first argument of search() is the rows. To filter by task, use for_task.")
        with self._synced.current(), single_threaded():
            held = {key.developer: self._entry(key).about for key in self._synced.state.holdings}
            if not held:
                raise InputError("The market is empty. Submit a learnware first.")
            passed = descriptions.filtered(held, for_task, tags, licence)
            scores = (
                dict.fromkeys(sorted(passed), 1.0) if words is None else descriptions.ranked(passed, words)
            )
            if given is None:
                return self._described(list(scores))
            least = _RELEVANT * max(scores.values())
            names = {name for name, score in scores.items() if score >= least}
            return self._searched(given, method, None if len(names) == len(held) else names)

    def encode(self, table: Any) -> pandas.DataFrame:
        """A table's rows in the columns that the market's models take, as `Match.onnx` needs them."""
        with self._synced.current():
            heading = self._heading
        if heading.table:
            X, columns = Task(heading).rows(table).X, list(heading.columns)
        elif not heading.encodings:
            raise InputError("This market holds no model of a table, so it takes rows as they are.")
        else:
            X, columns = run_tables.encode_held(heading, table)
        index = table.index if isinstance(table, pandas.DataFrame) else None
        encoded = pandas.DataFrame(X, index, columns)
        encoded.attrs[run_tables.ENCODED] = True
        return encoded

    @property
    def _heading(self) -> Heading:
        return self._synced.heading

    @property
    def _task(self) -> Task:
        return Task(self._heading)

    def _key(self, name: str) -> Key:
        held = self._synced.state.holdings
        if (key := Key(str(name), 0)) not in held:
            advice = suggest(str(name), (each.developer for each in held))
            raise InputError(f"The market has no learnware named {str(name)!r}. {advice}")
        return key

    def _entry(self, key: Key) -> Entry:
        return self._synced.entries.get(key, Entry())

    def _admit(self, key: Key, model: Any, rows: Any, loss: float | None, labels: Any, about: About) -> None:
        heading = self._heading
        if heading.offset:
            raise InputError(
                f"This market's models predict the target less {heading.offset:.15g}, as its run's "
                "data.offset said, so it takes no model from outside a run."
            )
        if "epsilon" in heading.defences:
            raise InputError(
                "All that this market holds was made under its run's privacy.epsilon, so it takes no model "
                "from outside a run."
            )
        synced, state = self._synced, self._synced.state
        with single_threaded():
            if heading.encodings is not None:
                made = self._as_given(key, model, self._specification_of(rows), labels)
            elif not isinstance(rows, Specification) or heading.sparse_width:
                made = submission.from_rows(state, heading, model, rows, labels)
            elif heading.table:
                made = submission.from_specification(state, heading, model, rows, labels)
            else:
                made = self._as_given(key, model, rows, labels)
            terms = synced.terms(made.heading)
            noise = _stated(loss, terms.classifying)
            part = SpecPart.pack(made.specification, columns=terms.columns, noise=noise, lacks=made.lacks)
            if reason := refusal(terms, made.model, part):
                raise InputError(f"{key.developer!r} is refused: {REASONS[reason]}.")
            if (held := submission.rewritten(state, synced.entries, heading, made.heading)) is not None:
                synced.start_again(made.heading, held)
            synced.admit(made.heading, key, part, made.model, replace(made.entry, about=about))

    def _specification_of(self, rows: Any) -> Specification:
        """For a run's market, whose models all take its encoded columns."""
        if isinstance(rows, Specification):
            return rows
        if (read := self._task.rows(rows)).raw or read.missing:
            raise InputError(
                "A run saved this market, and its models take that run's encoded columns. Fit the model on "
                "market.encode(rows), and submit it with those."
            )
        return submission.fitted_to(read.X, self._heading)

    def _as_given(self, key: Key, model: Any, specification: Specification, given: Any) -> Submission:
        """The first specification fixes the columns and the kernel."""
        labels = labels_of(model, given, self._heading, by_specification=True)
        heading = with_room_for(self._heading, labels)
        if heading.gamma is None:
            columns = specification.columns or numbered(specification.points.shape[1])
            heading = replace(heading, columns=columns, gamma=specification.gamma)
        part = SpecPart.pack(specification, columns=self._columns(specification) or heading.columns)
        if reason := self._synced.terms(heading).objection(part):
            raise InputError(f"{key.developer!r} is refused: {REASONS[reason]}.")
        names = specification.columns or heading.columns
        exported = as_learnware(model, specification.points, names, heading.classes, labels)
        return Submission(heading, specification, (), exported)

    def _described(self, names: list[str]) -> Match:
        """The match of a search without rows, which delivers the first model alone."""
        holdings = self._synced.state.holdings
        key = min(key for key in holdings if key.developer == names[0])
        whole, (part, (stored, *_)) = self._entry(key).whole, holdings[key]
        model = Model.from_bytes(whole) if whole else stored.load()
        unknown = None, None, None, False, None, None
        return Match(
            tuple(names), True, *unknown, True, (), model, {0: model}, None, self._task, None, part.lacks
        )

    def _searched(self, given: Any, method: str, names: set[str] | None) -> Match:
        state, task = self._synced.state, self._task
        rows, upload = self._query(given)
        only = None if names is None else frozenset(key for key in state.holdings if key.developer in names)
        answer, choosing, parts = self._ask(rows, method, upload, only)
        if answer.predictions is None:
            raise InputError(f"The search failed: {answer.failure}.")
        found = [state.catalogue.learnwares[each] for each in answer.learnwares]
        found = found if answer.alone is not None else found[1:] or found  # The first failed on the rows.
        wholes = {each.model.digest: self._entry(each.key).whole for each in found}
        models = {
            place: Model.from_bytes(whole) if (whole := wholes.get(part.model.digest)) else part.model
            for place, part in parts.items()
        }
        covered = set(state.holdings[found[0].key].specification.covered.tolist())
        match = Match(
            tuple(each.developer for each in found),
            answer.fits,
            answer.zeta,
            None if upload else task.labels(answer.predictions),
            None if upload else answer.shares,
            answer.generalist,
            answer.estimate if answer.interval else None,
            answer.interval,
            answer.trusted,
            tuple(name for name, places in rows.missing.items() if covered.intersection(places)),
            next(iter(models.values())),
            models,
            choosing,
            task,
            rows,
            rows.lacks,
        )
        # What the search itself said of a sparse matrix came from the models' stand-ins.
        return match if rows.matrix is None else revised(match, estimate=None, interval=None)._answered()

    def _query(self, given: Any) -> tuple[Rows, Upload | None]:
        """The rows to search with, and the specification to send in place of one that is fitted to them."""
        task, heading = self._task, self._heading
        if not isinstance(given, Specification) or heading.sparse_width:
            return self._within_reach(task.rows(given)), None
        rows, columns = Rows(given.points), self._columns(given)
        if heading.table:
            rows, columns = task.rows(task.points(given)), heading.columns
            given = task.restated(rows.X, given)
        upload = Upload(SpecPart.pack(given, columns=columns, lacks=rows.lacks))
        if objection := self._synced.state.terms.objection(upload.specification):
            raise InputError(f"The search is refused: {REASONS[objection]}.")
        repeats = np.rint(given.weights * _STAND_IN_ROWS).astype(int)
        return rows._replace(X=rows.X.repeat(repeats, axis=0)), upload

    def _within_reach(self, rows: Rows) -> Rows:
        """Without the columns that only withdrawn learnwares had."""
        table, holdings = self._heading.table, self._synced.state.holdings.values()
        unread = set.intersection(*map(set, {each.specification.lacks for each in holdings}))
        gone = {
            each.name: each.places for each in (table.columns if table else ()) if each.places[0] in unread
        }
        X = np.where(np.isin(range(rows.X.shape[1]), list(unread)), 0, rows.X) if gone else rows.X
        return rows._replace(X=X, missing={**rows.missing, **gone})

    def _ask(
        self, rows: Rows, method: str, upload: Upload | None, only: frozenset[Key] | None
    ) -> tuple[Answer, Choosing | None, dict[int, ModelPart]]:
        """Runs one query to its end."""
        market, terms, seed = self._synced.home, self._synced.state.terms, self._heading.seed
        recipe = SpecificationRecipe(rows.X, SpecificationSettings(), terms.gamma, seed)
        home = UserHome("user", terms, recipe, Defences(PrivacySettings()), UserSettings(), lacks=rows.lacks)
        protocol = searches()[method]
        seller, user = protocol.party(market), protocol.party(home)
        assert isinstance(seller, MarketParty) and isinstance(user, UserParty)
        seller.only, user.keeps_models = only, True
        if upload and user.uploads:
            user.revise = lambda port, message, anchors: upload
        play_directly([seller, user], Lane(method, protocol, stored=True), seed, self._synced.keep)
        return user.outcome()[0], *user.kept

    def _columns(self, specification: Specification) -> tuple[str, ...]:
        """Columns without names are taken to be the market's, and a market without names takes any."""
        return (specification.columns if self._task.named else None) or self._heading.columns


def _one_of(first: Any, rows: Any) -> Any:
    if (first is None) == (rows is None):
        raise InputError("Give the rows, or else their specification, once.")
    return rows if first is None else first


def _stated(loss: float | None, classifying: bool) -> float | None:
    if loss is not None and not (
        isinstance(loss, Real) and 0 <= float(loss) <= (1 if classifying else MAX_NOISE)
    ):
        meaning = "an error rate, from 0 to 1" if classifying else "an RMSE, of 0 or more"
        raise InputError(f"loss must be {meaning}, and not {loss!r}.")
    return loss
