"""What the market can check of a submission without labels or rows. Each refusal has its reason."""

from dataclasses import dataclass

from wareyard.methods.specification import Specification
from wareyard.models.model import Model, ModelError


@dataclass(frozen=True)
class Terms:
    """What every party of one market agrees on beforehand. `classes` is None for regression."""

    columns: int
    classes: int | None
    gamma: float
    max_points: int

    def refuse_specification(self, specification: Specification) -> str | None:
        """Why it cannot be compared with this market's specifications, if it cannot."""
        points, columns = specification.points.shape
        if specification.gamma != self.gamma:
            return f"the specification's gamma is {specification.gamma:g}, and the market's is {self.gamma:g}"
        if columns != self.columns:
            return f"the specification has {columns} columns, and the market has {self.columns}"
        if points > self.max_points:
            return f"the specification has {points} points, and the limit is {self.max_points}"
        return None

    def refuse_model(self, model: Model, specification: Specification) -> str | None:
        """Why it cannot serve this market's task, if it cannot."""
        outputs = self.classes or 1
        if model.inputs != self.columns:
            return f"the model takes {model.inputs} columns, and the market has {self.columns}"
        if model.outputs != outputs:
            return f"the model gives {model.outputs} scores a row, and the task needs {outputs}"
        try:
            model.scores(specification.points)
        except ModelError as error:
            return f"on its own specification, {error}"
        return None
