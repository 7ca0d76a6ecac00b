"""What the market can check of a learnware without labels or rows. Each refusal has its reason."""

from wareyard.models.model import Model, ModelError
from wareyard.protocol.market_messages import Refusal
from wareyard.protocol.market_terms import Terms
from wareyard.protocol.parts import SpecPart

REASONS: dict[Refusal, str] = {
    "closed": "it came after the submitting stage",
    "kernel": "its specification has another kernel than the market's",
    "columns": "its specification has other columns than the market's",
    "points": "its specification has more points than specification.size",
    "inputs": "its model takes another number of columns than the market has",
    "outputs": "its model does not give one score for each class, or one value for regression",
    "fails": "its model fails, or gives a score that is not finite, on its own specification",
}


def refusal(terms: Terms, model: Model, specification: SpecPart) -> Refusal | None:
    """Why this learnware is refused, or None to admit it. The protocol has checked the model's graph."""
    if objection := terms.objection(specification):
        return objection
    if model.inputs != len(terms.columns):
        return "inputs"
    if model.outputs != (terms.classes or 1):
        return "outputs"
    try:
        model.scores(specification.specification.points)
    except ModelError:
        return "fails"
    return None
