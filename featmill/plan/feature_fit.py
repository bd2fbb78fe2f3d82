"""The element that `FitFeatures` gives."""

import json
from dataclasses import dataclass, field

from featmill.errors import SpecError, show, suggest
from featmill.spec.model import Spec
from featmill.steps.base import Fit
from featmill.vocabulary.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False)
class FeatureFit:
    """All that was fitted, by value, so that it outlives the staged files.

    Attributes:
        sample: a few staged rows in Arrow's stream format, on which a serving graph is checked.
    """

    spec_json: str = field(repr=False)
    fits: dict[str, Fit] = field(repr=False)
    sample: bytes = field(default=b"", repr=False)

    @property
    def spec(self) -> Spec:
        return Spec.load(json.loads(self.spec_json))

    @property
    def fitted(self) -> dict[str, dict[str, object]]:
        """The fitted values, by the keys of a manifest's `fitted`."""
        return {key: dict(fit.values) for key, fit in sorted(self.fits.items())}

    def vocabulary(self, name: str) -> Vocabulary:
        """Returns the vocabulary of this name, as `Dataset.vocabulary` does."""
        by_name = {fit.vocabulary.name: fit.vocabulary for fit in self.fits.values() if fit.vocabulary}
        if name not in by_name:
            raise SpecError(f"The fit has no vocabulary {show(name)}. {suggest(name, by_name)}")
        return Vocabulary(by_name[name])
