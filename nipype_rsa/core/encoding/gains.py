"""What a feature set adds: the scores of banded ridge with it, less those without it. Each is tuned for itself."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nipype_rsa.core.design.feature_design import Design
from nipype_rsa.core.encoding.banded import BandedRSA, BandedScores
from nipype_rsa.core.encoding.beyond import beyond
from nipype_rsa.core.inference.contrasts import above_zero, gain_contrast
from nipype_rsa.core.inference.procedure import Cost
from nipype_rsa.core.inference.two_factor import Agreement
from nipype_rsa.core.numeric.workers import Workers
from nipype_rsa.core.options.metrics import COMPARED_METRICS, GAINS
from nipype_rsa.core.options.model import FeatureModel
from nipype_rsa.core.regions.column_sets import Regions
from nipype_rsa.core.results import Result

Columns = dict[str, np.ndarray]


class Gains:
    """Over the controls; or, if there are ``joint`` sets, of each of those over the others and the controls.

    What all sets share is fitted once, so it serves one set of patterns and regions.
    """

    def __init__(self, controls: Sequence[Design], joint: Sequence[Design], model: FeatureModel) -> None:
        self._designs, self._model, self._n_joint = [*joint, *controls], model, len(joint)
        subsets = [self._bands_without(place) for place in (None, *range(len(joint)))]
        self._shared = BandedRSA(self._designs, model, subsets, with_shares=bool(joint))
        self._fitted: list[BandedScores] = []

    def of(
        self, design: Design, place: int | None, patterns: Any, regions: Regions, workers: Workers
    ) -> tuple[Columns, Columns]:
        """One set's columns for the table of scores, and the influence on its gains.

        ``place`` is its place among the joint sets, if there are any.
        """
        self._fitted = self._fitted or self._shared.run(patterns, regions, workers)
        whole, baseline = self._fitted[0], self._fitted[0 if place is None else 1 + place]
        own = beyond(design, [self._designs[band] for band in self._bands_without(place)], self._model)
        if own is None:
            with_it = baseline
        elif own is design and place is not None:
            with_it = whole
        else:
            (with_it,) = self._beside_others(own, place).run(patterns, regions, workers)
        columns = {f"gain_{name}": with_it.scores[name] - baseline.scores[name] for name in COMPARED_METRICS}
        columns |= {f"baseline_{name}": baseline.scores[name] for name in COMPARED_METRICS}
        if whole.shares is not None:
            columns |= {f"joint_{name}": whole.scores[name] for name in COMPARED_METRICS}
            columns |= {"r_squared_share": whole.shares[place], "joint_lambda": whole.penalties[place]}
        influence = {name: with_it.influence[name] - baseline.influence[name] for name in COMPARED_METRICS}
        return columns, {f"gain_{name}": values for name, values in influence.items()}

    def cost(self, design: Design, regions: Regions, n_sets: int) -> Cost:
        """For one of this many sets, at most."""
        own = self._shared if self._n_joint else self._beside_others(design, None)
        return Cost(*np.divide(self._shared.cost(regions), n_sets) + own.cost(regions))

    def peak_bytes(self, design: Design, regions: Regions) -> int:
        own = self._shared if self._n_joint else self._beside_others(design, None)
        return self._shared.peak_bytes(regions) + own.peak_bytes(regions)

    def _bands_without(self, place: int | None) -> list[int]:
        return [band for band in range(len(self._designs)) if band != place]

    def _beside_others(self, design: Design, place: int | None) -> BandedRSA:
        designs = [design, *(self._designs[band] for band in self._bands_without(place))]
        return BandedRSA(designs, self._model, [range(len(designs))])


def gain_statistics(result: Result) -> Columns:
    """The intervals and p-values of one participant's gains, given the result of all regions."""
    assert result.influence
    columns: Columns = {}
    for name in GAINS:
        agreement = Agreement.of([np.asarray(result.influence[name])])
        contrast = gain_contrast(name, lambda column: result.scores[[column]].to_numpy(), agreement, [result.settings])
        statistics = contrast.described() | above_zero(contrast, result.settings["random_seed"])
        columns |= {prefix + name: values for prefix, values in statistics.items() if prefix}
    return columns
