"""A model that a user fitted, made to fit the market's classes."""

from collections.abc import Hashable, Sequence
from typing import Any

from wareyard.base import Floats
from wareyard.errors import InputError
from wareyard.models.model import Model


def as_model(estimator: Any, sample: Floats, classes: Sequence[Hashable] | None) -> Model:
    """Exports an estimator, with a column for each of `classes`, whichever of them it has seen."""
    from wareyard.models.convert.max_model import join
    from wareyard.models.export import classes_of, export

    model = export(estimator, sample)
    known = classes_of(estimator)
    # A file's labels may be mere numbers for the market's classes. Its columns are then taken in order.
    named = known is not None and len(known) == model.outputs and all(k in (classes or ()) for k in known)
    if known is None or not (named or hasattr(estimator, "classes_")):
        return model
    if classes is None:
        raise InputError(
            "The model is a classifier, and the market, which has no classes, is for regression."
        )
    if unknown := [label for label in known if label not in classes]:
        raise InputError(f"The model has the class {unknown[0]!r}, which is not among {list(classes)[:20]}.")
    places = [classes.index(label) for label in known]
    if len(places) < len(classes) and model.scores(sample).min() < -1e-4:
        raise InputError("A model that lacks some classes must give probabilities, as those classes score 0.")
    return model if places == list(range(len(classes))) else join([(places, model)], len(classes))
