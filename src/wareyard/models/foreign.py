"""A model that a user fitted, made to fit the market's columns and classes."""

from collections.abc import Hashable, Sequence
from typing import Any

from wareyard.base import Floats
from wareyard.errors import InputError
from wareyard.models.model import Model


def as_model(estimator: Any, sample: Floats, classes: Sequence[Hashable] | None) -> Model:
    """Exports an estimator, with a column for each of `classes`, whichever of them it has seen."""
    from wareyard.models.export import export

    return _with_classes(export(estimator, sample), estimator, sample, classes)


def as_learnware(
    estimator: Any, points: Floats, columns: Sequence[str], classes: Sequence[Hashable] | None
) -> Model:
    """As `as_model`, given only a specification's points. Columns that it has names for go by name."""
    from wareyard.models.convert.columns import fed_from, places_of
    from wareyard.models.export import export_for_market

    places = places_of(estimator, columns)
    model = fed_from(export_for_market(estimator, points[:, places]), places, len(columns))
    return _with_classes(model, estimator, points, classes)


def _with_classes(model: Model, estimator: Any, sample: Floats, classes: Sequence[Hashable] | None) -> Model:
    from wareyard.models.convert.max_model import join
    from wareyard.models.export import classes_of

    known = classes_of(estimator)
    if known is None or not (hasattr(estimator, "classes_") or _named(known, model, classes or ())):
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


def _named(labels: list[Any], model: Model, classes: Sequence[Hashable]) -> bool:
    """Whether a file's labels are the market's. Mere numbers for them, or wholly other words, go in order."""
    shared = [label in classes for label in labels]
    numbers = labels == list(range(len(classes)))
    return len(labels) == model.outputs and (all(shared) or (any(shared) and not numbers))
