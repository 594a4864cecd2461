"""Which conditions the draws of classical RSA exchange."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nipype_rsa.core.design.schedule import Schedule
from nipype_rsa.core.errors import InputError
from nipype_rsa.core.inference.exchangeability import choose_exchange
from nipype_rsa.core.inference.relabelling import Exchange, Relabelling
from nipype_rsa.core.inference.ties import Similarity
from nipype_rsa.core.labels import Labels
from nipype_rsa.core.options.steps import PermutationOptions


class DrawChoice(NamedTuple):
    """What the choice depends on, beside the models."""

    conditions: Labels
    blocks: Labels | None
    test: PermutationOptions
    #: That between the conditions' mean patterns, unless single trials are compared.
    metric: str | None
    onsets: np.ndarray | None

    def relabelling(self, matrices: Sequence[np.ndarray], kinds: np.ndarray, sets: np.ndarray | None) -> Relabelling:
        """For models with these distances. Under ``auto``, conditions stay in their ``sets`` if the order allows it."""
        conditions, blocks, asked = self.conditions, self.blocks, self.test.permutation_scheme
        if asked == "predictions":
            raise InputError("the permutation scheme 'predictions' is for feature RSA only")
        schedule = Schedule(conditions.codes, blocks.codes if blocks else np.zeros_like(conditions.codes), self.onsets)
        similarities = [Similarity.of_matrix(-matrix) for matrix in matrices]
        # The fewer trials a mean is of, the further noise moves it from all others. Only crossnobis undoes that.
        strata = None if self.metric in (None, "crossnobis") else np.bincount(conditions.codes)
        if sets is not None:
            strata = sets if strata is None else strata * len(sets) + sets
        if asked != "auto" or blocks:
            exchange = choose_exchange(asked, similarities, schedule, strata)
        # Without blocks, the rows need not be in the order shown: they may be means, sorted by category.
        elif sets is None:
            exchange = choose_exchange("free", similarities, schedule)
        else:
            exchange = Exchange("within", Labels(np.unique(sets), sets).rows())
        relabelling = Relabelling(exchange, self.test.random_seed, conditions, kinds)
        relabelling.check()
        return relabelling
