"""What a feature design's trial order calls for: its draws, its alignment test, and folds that do not leak."""

from functools import cached_property

import numpy as np

from nipype_rsa.core.design.feature_design import Design
from nipype_rsa.core.design.films import DRIFT_SECONDS, MomentRows
from nipype_rsa.core.design.folds import MIN_STIMULUS_FOLDS, by_block, by_stretch
from nipype_rsa.core.design.rows import StimulusRows
from nipype_rsa.core.design.schedule import part_codes
from nipype_rsa.core.design.splitter import Splitter
from nipype_rsa.core.encoding.basis import decompose
from nipype_rsa.core.errors import InputError
from nipype_rsa.core.inference.alignment.procedure import AlignmentTest
from nipype_rsa.core.inference.alignment.similarities import FeatureSimilarities
from nipype_rsa.core.inference.alignment.tiles import Pairing
from nipype_rsa.core.inference.exchangeability import choose_exchange
from nipype_rsa.core.inference.relabelling import Exchange, Relabelling
from nipype_rsa.core.inference.ties import CLEARLY_TIED, Similarity, Ties, measure_ties, variance_inflation
from nipype_rsa.core.labels import equal_rows, in_order_seen
from nipype_rsa.core.numeric.pairs import all_pairs
from nipype_rsa.core.numeric.scaling import standardize

_FAR_LAG = 12
_CLOSENESS_STEPS = 4


class FeatureOrder:
    """A design's features, z-scored or only centred, beside the order in which their stimuli were shown."""

    def __init__(self, design: Design, scale: bool) -> None:
        self._design, self._rows, self._scale = design, design.rows, scale
        self._schedule = design.rows.schedule

    def relabelling(self, scheme: str, seed: int) -> Relabelling:
        kinds = equal_rows(self._by_stimulus)
        if scheme != "predictions":
            self._check_units(kinds)
        return Relabelling(self._exchange(scheme), seed, self._rows.units, kinds)

    def alignment_test(self, relabelling: Relabelling, n_draws: int) -> AlignmentTest:
        every_row = np.arange(len(self._by_stimulus))
        if not np.ptp(self._by_stimulus, axis=0).any():
            raise InputError("all features are constant, so they can predict nothing")
        basis = decompose(np.ascontiguousarray(self._by_stimulus.T), every_row, self._scale)
        assert basis.coordinates is not None
        similarities = FeatureSimilarities(basis.coordinates, basis.singular)
        return AlignmentTest(self._rows, similarities, self._pairing(relabelling.exchange), relabelling, n_draws)

    @property
    def strength_of_ties(self) -> tuple[bool, bool, float]:
        """Of several feature sets, the one with the most decides the folds of all."""
        return self._neighbours_are_alike, self._ties.run > CLEARLY_TIED, abs(self._ties.order)

    def variance_inflation(self) -> float:
        return variance_inflation(self._similarity.of_pairs, self._schedule)

    def splitter_without_leaks(self) -> Splitter:
        """Stimulus folds leak when similar stimuli were shown close together. They then hold those out together."""
        splitter = self._design.splitter
        # Runs that are more alike than chance, as in a balanced design, leak nothing.
        if splitter.kind != "stimulus" or not (self._neighbours_are_alike or self._ties.run > CLEARLY_TIED):
            return splitter
        exchange = self._exchange("auto")
        if exchange.follows_order:
            return by_stretch(splitter, exchange.parts)
        return by_block(splitter, exchange.parts) if len(exchange.parts) > 1 else splitter

    def warnings(self) -> list[str]:
        schedule = self._schedule
        if schedule.has_onsets or not (schedule.has_one_order and self._ties.order > CLEARLY_TIED):
            return []
        return [
            "Neighbouring rows have similar features, and without onsets they are taken to be in the order shown. If "
            "they were sorted instead, add a column onset, or the scores and tests lose much of their power."
        ]

    def pair_strata(self, splitter: Splitter) -> np.ndarray | None:
        """Where neighbours have similar features, noise alone makes RDMs agree. Pairs then count within their lag."""
        schedule = self._schedule
        if not (self._neighbours_are_alike or (not schedule.has_one_order and schedule.neighbours_recur)):
            return None
        pairs = np.concatenate([fold.test[all_pairs(len(fold.test))] for fold in splitter.folds], axis=1)
        if not isinstance(self._rows, StimulusRows):
            return _lags(schedule.in_time_order, pairs)
        exchange = self._exchange("auto")
        if exchange.follows_order:
            return _lags(np.concatenate(exchange.parts), pairs)
        # Lags differ from run to run, so the mean closeness over a pair's showings stands for them.
        n_shown, parts = np.bincount(schedule.stimuli)[pairs], part_codes(exchange.parts)[pairs]
        closeness = schedule.closeness[pairs[0], pairs[1]] / np.sqrt(n_shown.prod(axis=0))
        return 2 * np.ceil(_CLOSENESS_STEPS * closeness).astype(np.int64) + (parts[0] == parts[1])

    @cached_property
    def _by_stimulus(self) -> np.ndarray:
        return self._design.features[self._rows.units.first_rows]

    @cached_property
    def _similarity(self) -> Similarity:
        z_scores, scaling = standardize(np.ascontiguousarray(self._by_stimulus.T), np.arange(len(self._by_stimulus)))
        return Similarity.of_features(z_scores.T if self._scale else z_scores.T * scaling.sd)

    @cached_property
    def _ties(self) -> Ties:
        return measure_ties([self._similarity], self._schedule)

    @property
    def _neighbours_are_alike(self) -> bool:
        """A block's stimuli have something in common, however little the features show it.

        Two or three blocks are more like parts of a study, and would make too few folds.
        """
        return len(self._schedule.blocks or ()) >= MIN_STIMULUS_FOLDS or abs(self._ties.order) > CLEARLY_TIED

    def _exchange(self, scheme: str) -> Exchange:
        if not isinstance(rows := self._rows, MomentRows):
            return choose_exchange(scheme, [self._similarity], self._schedule)
        if scheme not in ("auto", "circular"):
            raise InputError("neighbouring volumes share noise, so time series need the auto or circular scheme")
        if scheme == "auto" and rows.has_clips:
            return Exchange("clips", in_order_seen(rows.films).rows(), rows.clip_families, ordered=True)
        return Exchange("circular", self._schedule.sequences)

    def _pairing(self, exchange: Exchange) -> Pairing:
        schedule = self._schedule
        # A short run beside a long one gives too few pairs across runs.
        is_one_run = np.bincount(schedule.runs).max() > 0.85 * len(schedule.runs)
        runs = np.arange(len(schedule.runs)) if is_one_run or isinstance(self._rows, MomentRows) else schedule.runs
        if isinstance(self._rows, MomentRows):
            reach = min(schedule.trials_within(DRIFT_SECONDS), len(runs) // 6 if is_one_run else len(runs))
        elif is_one_run or exchange.follows_order:
            reach = schedule.reach
        else:
            # An estimate holds some of its neighbours' responses.
            reach = min(1, schedule.reach) if exchange.scheme == "matched" else 0
        return Pairing(schedule.stimuli, runs, schedule.around(reach))

    def _check_units(self, kinds: np.ndarray) -> None:
        design, blocks = self._design, self._design.splitter.blocks.codes
        if not design.features_follow_stimuli:
            raise InputError(
                "trials of one stimulus have different features, so a draw cannot give them one new row. "
                "Give each distinct feature row its own stimulus ID"
            )
        if design.rows.stimuli is None and (spanning := np.flatnonzero(blocks != blocks[kinds])).size:
            raise InputError(
                f"rows {kinds[spanning[0]]} and {spanning[0]} have equal features in different blocks, so it is "
                "unclear whether they show one stimulus. Give FeatureDesign the stimuli, one ID for each trial"
            )


def _lags(order: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    first, second = np.argsort(order)[pairs]
    return np.minimum(np.abs(first - second), _FAR_LAG)
