"""What feature, standard and vector RSA share: an observed result, and draws to test it against."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nipype_rsa.core.errors import count
from nipype_rsa.core.inference.p_values import with_inference
from nipype_rsa.core.inference.relabelling import Relabelling
from nipype_rsa.core.numeric.workers import Workers
from nipype_rsa.core.options.steps import PermutationOptions
from nipype_rsa.core.regions.chunks import as_patterns
from nipype_rsa.core.regions.column_sets import Regions
from nipype_rsa.core.results import Result


class Cost(NamedTuple):
    """Rough seconds on one core, good enough to cut work into jobs: to get ready, to observe, and for each draw."""

    setup: float
    observed: float
    draw: float


#: Floating-point operations a second, for matrix products.
FLOPS = 3e10
_UNITS = {"day": 86400, "hour": 3600, "minute": 60, "second": 1}
_WORTH_SAYING_SECONDS = 5


def forecast(seconds: float, n_cores: int) -> str:
    """What to say before permutations that take about this long on one core."""
    unit, length = next(
        (unit, length) for unit, length in _UNITS.items() if seconds / n_cores >= 1.5 * length or length == 1
    )
    taken = count(max(1, int(float(f"{seconds / n_cores / length:.2g}") + 0.5)), unit)
    return f"The permutations will take about {taken} on {count(n_cores, 'core')}."


class Analysis(ABC):
    """Everything but the patterns. Making one checks all that can be checked without them."""

    n_trials: int
    #: The columns of the scores that are tested, and how. None without permutations.
    tested: Sequence[str]
    relabelling: Relabelling | None = None

    def __init__(self, test: PermutationOptions) -> None:
        self.test = test

    @abstractmethod
    def observe(self, patterns: Any, regions: Regions, draws: range, workers: Workers) -> Result:
        """The analysis with the labels as they were shown, and with the `null` of these draws if there are any."""

    @abstractmethod
    def null(self, patterns: Any, regions: Regions, draws: range, workers: Workers) -> dict[str, np.ndarray]:
        """Each tested column's (n_regions, len(draws)) scores. Shares join to the same result however they are cut."""

    @abstractmethod
    def own_settings(self) -> dict[str, Any]: ...

    @abstractmethod
    def own_warnings(self) -> list[str]: ...

    @abstractmethod
    def peak_bytes(self, regions: Regions) -> int:
        """About the most memory that one worker takes, beyond the patterns and regions themselves."""

    @abstractmethod
    def cost(self, regions: Regions) -> Cost: ...

    def check(self, regions: Regions) -> None:  # noqa: B027
        """Refuse regions that would take this analysis past a limit."""

    def settings(self) -> dict[str, Any]:
        """The resolved options."""
        drawn = {"n_permutations": self.test.n_permutations} | self.relabelling.settings() if self.relabelling else {}
        return self.own_settings() | drawn

    def warnings(self) -> list[str]:
        """What can be said before any pattern is read."""
        return self.own_warnings() + (self.relabelling.warnings(self.test.n_permutations) if self.relabelling else [])

    def announce(self, regions: Regions, workers: Workers) -> None:
        """Where progress is shown, say beforehand how long the permutations will take, unless they are quick."""
        if workers.progress and self.test.n_permutations:
            seconds = self.test.n_permutations * self.cost(regions).draw
            if seconds >= _WORTH_SAYING_SECONDS:
                print(forecast(seconds, workers.n_cores), file=sys.stderr)

    def run(self, patterns: Any, regions: Regions | None, workers: Workers) -> Result:
        """The observed result, with p-values if there are permutations."""
        patterns, regions = as_patterns(patterns, self.n_trials, regions)
        self.check(regions)
        self.announce(regions, workers)
        result = self.observe(patterns, regions, range(self.test.n_permutations), workers)
        if result.null:
            result.scores = with_inference(result.scores, result.null)
        return result
