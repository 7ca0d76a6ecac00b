"""A market run's split and predictions as data frames, in terms of the table that the run was given."""

from typing import Any

import numpy as np
import pandas
from numpy.typing import NDArray

from wareyard.base import Ints
from wareyard.errors import InputError, suggest
from wareyard.folders import RunFolder
from wareyard.scenarios.market.kept import Kept


def split_frame(folder: RunFolder) -> pandas.DataFrame:
    split = Kept(folder.split)
    header, ids, sizes = split.header, split["ids"], split["sizes"]
    nobody = np.setdiff1d(np.arange(header["rows"]), ids)
    roles = ["developer"] * len(header["developers"]) + ["user"] * len(header["users"]) + ["nobody"]
    parties = [*header["developers"], *header["users"], None]
    ids, holder = np.r_[ids, nobody], np.repeat(np.arange(len(parties)), [*sizes, len(nobody)])
    order = np.argsort(ids, kind="stable")
    return pandas.DataFrame(
        _positions(split, ids[order])
        | {
            "role": np.array(roles, object)[holder[order]],
            "party": np.array(parties, object)[holder[order]],
            "known": np.r_[split["known"], np.zeros(len(nobody), bool)][order],
        }
    )


def predictions_frame(folder: RunFolder, method: str | None) -> pandas.DataFrame:
    kept, split = Kept(folder.predictions), Kept(folder.split)
    methods, classes, users = kept.header["methods"], kept.header["classes"], split.header["users"]
    method = methods[0] if method is None else method
    if method not in methods:
        raise InputError(f"The run has no predictions of {method!r}. {suggest(str(method), methods)}")
    place = methods.index(method)
    if not (served := kept[f"{place}.served"]).any():
        raise InputError(f"{method} served no user, so it has no predictions. queries() says why.")
    holder = np.repeat(np.arange(len(users)), split["sizes"][-len(users) :])
    rows = served[holder]

    def spelt(values: NDArray[Any]) -> NDArray[Any]:
        return (
            np.array(classes)[values.astype(int)] if classes else values.astype(float) + kept.header["offset"]
        )

    columns = {
        "user": np.array(users, object)[holder[rows]],
        **_positions(split, split["ids"][-len(holder) :][rows]),
        "known": split["known"][-len(holder) :][rows],
        "scored": kept[f"{place}.scored"],
        "truth": spelt(kept["y"][rows]),
        "prediction": spelt(kept[f"{place}.values"]),
    }
    if classes:
        columns |= {
            f"p({label})": each for label, each in zip(classes, kept[f"{place}.shares"].T, strict=True)
        }
    return pandas.DataFrame(columns)


def _positions(split: Kept, ids: Ints) -> dict[str, NDArray[Any]]:
    """With several files or frames, a row is counted within its own."""
    if not (tables := split.header["tables"]):
        return {"row": ids}
    table = split["table"]
    within = pandas.Series(table).groupby(table).cumcount().to_numpy()
    return {"table": np.array(tables, object)[table[ids]], "row": within[ids]}
