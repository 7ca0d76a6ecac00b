"""The market as the submitting stage leaves it. It never changes, so every method's lane shares it."""

from collections.abc import Iterable
from functools import cached_property

from wareyard.base import stream
from wareyard.market.catalogue import Catalogue
from wareyard.market.settings import MarketSettings
from wareyard.methods.tree import IndexTree
from wareyard.protocol.market_messages import Submit
from wareyard.protocol.market_terms import Terms
from wareyard.protocol.parts import ModelPart, SpecPart


class Stock:
    """The catalogue, its tree, and its contents in the form in which they are sent."""

    def __init__(
        self, admitted: Iterable[tuple[str, Submit]], terms: Terms, settings: MarketSettings, seed: int
    ) -> None:
        """`admitted` pairs a developer with its submission, less the models that were refused."""
        self.terms, self.settings, self.seed = terms, settings, seed
        self.catalogue = Catalogue(terms.classifying)
        for developer, submission in admitted:
            described = submission.specification
            for part in submission.models:
                self.catalogue.add(part.model, described.specification, developer, described.labels)
        self._anchors: dict[int, SpecPart] = {}
        self._models: dict[int, ModelPart] = {}

    @cached_property
    def tree(self) -> IndexTree:
        return IndexTree(self.catalogue.specifications, self.settings.branching, stream(self.seed, "tree"))

    def anchor(self, specification: int) -> SpecPart:
        if specification not in self._anchors:
            self._anchors[specification] = self.terms.pack(self.catalogue.specifications[specification])
        return self._anchors[specification]

    def model(self, learnware: int) -> ModelPart:
        if learnware not in self._models:
            model, precision = self.catalogue.learnwares[learnware].model, self.settings.model_precision
            if precision != "float32":
                from wareyard.models.precision import reduce

                model = reduce(model, "float16" if precision == "float16" else "int8")
            self._models[learnware] = ModelPart.pack(model, self.terms.compress)
        return self._models[learnware]
