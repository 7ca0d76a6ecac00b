"""The market without a simulation: its own state machine and a user's, joined directly in this process."""

from collections.abc import Hashable, Sequence
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from wareyard.api.match import Match
from wareyard.api.synced_market import SyncedMarket
from wareyard.api.task import Task, numbered
from wareyard.base import Floats
from wareyard.errors import InputError, suggest
from wareyard.market.registry.admission import REASONS, refusal
from wareyard.market.registry.changes import Key
from wareyard.market.settings import MarketSettings
from wareyard.market.storage.database import Heading
from wareyard.methods.rkme.specification import Specification, SpecificationSettings
from wareyard.models.foreign import as_learnware
from wareyard.parties.defences import Defences, PrivacySettings
from wareyard.parties.recipes import SpecificationRecipe
from wareyard.parties.user.choosing import Choosing
from wareyard.parties.user.home import UserHome, UserSettings
from wareyard.parties.user.user import Answer, UserParty
from wareyard.protocol.definition import Lane
from wareyard.protocol.messages.elsi import Refusal, Upload
from wareyard.protocol.messages.parts import MAX_NOISE, ModelPart, SpecPart
from wareyard.runtime.direct import play_directly
from wareyard.runtime.threads import single_threaded
from wareyard.scenarios.market.protocols import METHODS, searches

if TYPE_CHECKING:
    import pandas

# A specification is searched with as this many rows: its points, each repeated by its weight.
_STAND_IN_ROWS = 4000


class Market:
    """A market of models for one task: `classes` lists the labels, and is left out for regression.

    The first specification fixes the columns and the kernel. Nothing is encoded, signed or recorded.
    """

    def __init__(self, classes: Sequence[Hashable] | None = None, *, seed: int = 0) -> None:
        labels: Any = None if classes is None else tuple(classes)
        if labels is not None and not 2 <= len(set(labels)) == len(labels):
            raise InputError("classes must list two or more labels, each once.")
        seed = int(seed) if isinstance(seed, np.integer) else seed
        self._synced = SyncedMarket(Heading((), labels, None, MarketSettings().branching, seed))

    @classmethod
    def open(cls, path: str | Path) -> Self:
        """A saved market. Its file takes every later change, unless `path` is the folder of a run."""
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

    def submit(
        self, model: Any, specification: Specification, name: str | None = None, *, loss: float | None = None
    ) -> str:
        """Admit a fitted estimator or an ONNX file, and return its name. A refusal raises `InputError`.

        `loss` is its error rate or RMSE on rows that it was not trained on. Users' estimates start from it.
        """
        with self._synced.current(changing=True):
            held = self._synced.state.holdings
            if name is None:
                numbers = range(len(held) + 1, 2 * len(held) + 2)
                name = next(each for n in numbers if Key(each := f"learnware-{n}", 0) not in held)
            elif Key(str(name), 0) in held:
                raise InputError(f"The market already has a learnware named {str(name)!r}.")
            self._admit(Key(str(name), 0), model, specification, loss)
        return str(name)

    def replace(
        self, name: str, model: Any, specification: Specification, *, loss: float | None = None
    ) -> None:
        """Put a new learnware in the place of this one. If it is refused, the old one stays."""
        with self._synced.current(changing=True):
            self._admit(self._key(name), model, specification, loss)

    def withdraw(self, name: str) -> None:
        """No later search delivers it, and its bytes leave the market's file."""
        with self._synced.current(changing=True), single_threaded():
            self._synced.state.withdraw(self._key(name))

    def search(self, task: ArrayLike | Specification, method: str = "default") -> Match:
        """Find models for unlabelled rows, or for their specification, by any method of `market.method`."""
        if method not in METHODS:
            raise InputError(f"There is no method {method!r}. {suggest(method, METHODS)}")
        with self._synced.current(), single_threaded():
            state, upload = self._synced.state, None
            if not state.holdings:
                raise InputError("The market is empty. Submit a learnware first.")
            if isinstance(task, Specification):
                upload = Upload(SpecPart.pack(task, columns=self._columns(task)))
                if objection := state.terms.objection(upload.specification):
                    raise InputError(f"The search is refused: {REASONS[objection]}.")
                X = task.points.repeat(np.rint(task.weights * _STAND_IN_ROWS).astype(int), axis=0)
            else:
                X = self._task.rows(task)
            answer, choosing, parts = self._ask(X, method, upload)
            found = [state.catalogue.learnwares[each] for each in answer.learnwares]
        if answer.predictions is None:
            raise InputError(f"The search failed: {answer.failure}.")
        return Match(
            tuple(each.developer for each in found),
            answer.fits,
            answer.zeta,
            None if upload else self._task.labels(answer.predictions),
            None if upload else answer.shares,
            answer.generalist,
            answer.estimate if answer.interval else None,
            answer.interval,
            answer.trusted,
            found[0].model.load(),
            {place: part.model for place, part in parts.items()},
            choosing,
            self._task,
            X,
        )

    def encode(self, table: Any) -> "pandas.DataFrame":
        """For a market that a run saved: rows of the run's table, encoded as its models take them."""
        import pandas

        from wareyard.scenarios.data.recode import recode

        if not self._heading.encodings:
            raise InputError("This market was not saved by a run on a table, so it takes rows as they are.")
        X = recode(table, self._heading.encodings)
        index = table.index if isinstance(table, pandas.DataFrame) else None
        return pandas.DataFrame(X, index, list(self._heading.columns))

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

    def _admit(self, key: Key, model: Any, specification: Specification, loss: float | None) -> None:
        if not isinstance(specification, Specification):
            raise InputError("specification must be a Specification. Make one with Specification.fit(X).")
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
        if heading.gamma is None:
            columns = specification.columns or numbered(specification.points.shape[1])
            heading = replace(heading, columns=columns, gamma=specification.gamma)
        terms = self._synced.terms(heading)
        columns = self._columns(specification) or terms.columns
        part = SpecPart.pack(specification, columns=columns, noise=_stated(loss, terms.classifying))
        with single_threaded():
            reason: Refusal | None = terms.objection(part)
            names = specification.columns or heading.columns
            exported = None if reason else as_learnware(model, specification.points, names, heading.classes)
            if exported is None or (reason := refusal(terms, exported, part)):
                raise InputError(f"{key.developer!r} is refused: {REASONS[reason or 'fails']}.")
            self._synced.agree(heading)
            self._synced.state.admit(key, part, [exported])

    def _ask(
        self, X: Floats, method: str, upload: Upload | None
    ) -> tuple[Answer, Choosing | None, dict[int, ModelPart]]:
        """Runs one query to its end. `upload` is sent in place of a specification that the user fits."""
        market, terms, seed = self._synced.home, self._synced.state.terms, self._heading.seed
        rows = SpecificationRecipe(X, SpecificationSettings(), terms.gamma, seed)
        home = UserHome("user", terms, rows, Defences(PrivacySettings()), UserSettings())
        protocol = searches()[method]
        seller, user = protocol.party(market), protocol.party(home)
        assert isinstance(user, UserParty)
        user.keeps_models = True
        if upload and user.uploads:
            user.revise = lambda port, message, anchors: upload
        play_directly([seller, user], Lane(method, protocol, stored=True), seed, self._synced.keep)
        return user.outcome()[0], *user.kept

    def _columns(self, specification: Specification) -> tuple[str, ...]:
        """Columns without names are taken to be the market's, and a market without names takes any."""
        return (specification.columns if self._task.named else None) or self._heading.columns


def _stated(loss: float | None, classifying: bool) -> float | None:
    if loss is not None and not (
        isinstance(loss, Real) and 0 <= float(loss) <= (1 if classifying else MAX_NOISE)
    ):
        meaning = "an error rate, from 0 to 1" if classifying else "an RMSE, of 0 or more"
        raise InputError(f"loss must be {meaning}, and not {loss!r}.")
    return loss
