"""Feature RSA as a study runs it: automatic folds, run centring, blocked ridge, ceilings and gains."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nipype_rsa.api.feature_sets import ControlSet, FeatureSet, FilmSet, SimilaritySet
from nipype_rsa.api.panel import KEPT_BYTES, Panel
from nipype_rsa.api.recipe import Prepared, Recipe
from nipype_rsa.api.result import AnalysisResult
from nipype_rsa.core.encoding.evidence import predicted_and_observed
from nipype_rsa.core.encoding.feature_rsa import FeatureRSA
from nipype_rsa.core.encoding.gains import gain_statistics
from nipype_rsa.core.errors import InputError, blame, first_few
from nipype_rsa.core.inference.procedure import Cost
from nipype_rsa.core.inference.ties import inflation_setting
from nipype_rsa.core.numeric.workers import Workers
from nipype_rsa.core.options.model import FeatureModel, KeepingOptions
from nipype_rsa.core.options.steps import AlignmentOptions, GainOptions
from nipype_rsa.core.regions.column_sets import Regions
from nipype_rsa.core.results import Result
from nipype_rsa.core.scoring.ceilings import ceiling_bytes, ceiling_columns, ceiling_seconds
from nipype_rsa.io.derivatives.provenance import checksums_by_folder, source_name
from nipype_rsa.io.derivatives.stored import listed_after
from nipype_rsa.io.files import digest
from nipype_rsa.io.images.atlases import RegionChoice
from nipype_rsa.io.images.places import Places
from nipype_rsa.io.patterns.store import PatternStore
from nipype_rsa.io.patterns.trial_tables import TrialTable
from nipype_rsa.io.sources import Source


@dataclass(eq=False, kw_only=True)
class PreparedFeatures(Prepared):
    analysis: FeatureRSA
    panel: Panel
    place_in_joint: int | None
    keeps_folds: bool

    @property
    def nbytes(self) -> int:
        return 3 * self.analysis.design.nbytes

    @property
    def needs_company(self) -> bool:
        return self.panel.depends_on_features or self.panel.gains is not None

    def metadata(self) -> dict[str, Any]:
        splitter = self.panel.splitter
        if splitter.has_fold_per_run or not self.keeps_folds:
            return {}
        return {"NoRunScores": f"There are no scores per run, because these are {splitter.description}."}

    def cost(self, regions: Regions) -> Cost:
        """With its part of what the panel does once."""
        analysis, n_members = self.analysis, len(self.panel.members)
        setup, observed, draw = analysis.cost(regions)
        observed += ceiling_seconds(analysis.design, analysis.model, regions) / n_members
        if gains := self.panel.gains:
            added = gains.cost(analysis.design, regions, n_members)
            setup, observed = setup + added.setup, observed + added.observed
        return Cost(setup, observed, draw)

    def peak_bytes(self, regions: Regions) -> int:
        analysis, gains = self.analysis, self.panel.gains
        steps = analysis.peak_bytes(regions), ceiling_bytes(analysis.design, analysis.model, regions)
        peak = max(steps) + (gains.peak_bytes(analysis.design, regions) if gains else 0)
        whitened = min(KEPT_BYTES, 4 * analysis.n_trials * len(regions.columns)) if self.panel.shared else 0
        return peak + whitened + min(2 * KEPT_BYTES, (len(self.panel.members) - 1) * 2 * self.nbytes)

    def observe(self, patterns: PatternStore, regions: Regions, draws: range, workers: Workers) -> Result:
        result, design = super().observe(patterns, regions, draws, workers), self.analysis.design
        reliability, ceilings = self.panel.of_repeats(patterns, design, self.analysis.model, regions, workers)
        assert result.influence is not None
        columns = {}
        if reliability:
            columns["reliability"], result.influence["reliability"] = reliability
        for name, ceiling in ceilings.items():
            columns |= ceiling_columns(name, result.scores[name].to_numpy(), ceiling, self.analysis.model.score_on)
        if self.panel.gains:
            gains, influence = self.panel.gains.of(design, self.place_in_joint, patterns, regions, workers)
            columns, result.influence = columns | gains, result.influence | influence
        result.scores = result.scores.assign(**columns)
        if not self.keeps_folds:
            result.folds = None
        return result

    def complete(self, result: AnalysisResult, patterns: PatternStore, regions: Regions) -> None:
        if self.panel.gains:
            result.scores = result.scores.assign(**gain_statistics(result))
        if result.folds is None:
            return
        if self.panel.splitter.has_fold_per_run:
            result.held_out_runs = self.trials.runs.names.tolist()
        if (discrimination := result.scores["pattern_discrimination"]).notna().any():
            best, engine = discrimination.idxmax(), self.analysis.engine
            chosen = result.folds.loc[result.folds["region"] == best, engine.estimator.parameter].to_numpy()
            rdms = predicted_and_observed(engine, patterns, regions.take(np.flatnonzero(regions.ids == best)), chosen)
            result.best_rdms = result.places.locate(best), rdms


@dataclass(frozen=True, eq=False)
class Company:
    """Feature sets that are analysed together, in one participant's trials and regions, and their controls."""

    sets: Mapping[str, FeatureSet]
    controls: Mapping[str, FeatureSet]
    options: Mapping[str, Any]
    _panels: dict[tuple[str, ...], Panel] = field(default_factory=dict)

    @property
    def joint(self) -> dict[str, FeatureSet]:
        """By name, so that their order changes no number."""
        return dict(sorted(self.sets.items())) if GainOptions.of(self.options).joint else {}

    def settings(self) -> dict[str, Any]:
        return {name: sorted(own) for name, own in (("control", self.controls), ("joint", self.joint)) if own}

    def panel(self, trials: TrialTable) -> Panel:
        """Of the sets that name their stimuli by the same columns as these trials."""
        if (columns := tuple(trials.stimulus_columns)) not in self._panels:
            members = [one for one in self.sets.values() if one.columns_in(trials) == columns]
            controls = [self.controls[name] for name in sorted(self.controls)]
            self._panels[columns] = Panel(members, controls, list(self.joint.values()), trials, self.options)
        return self._panels[columns]


@dataclass(frozen=True, eq=False, kw_only=True)
class FeatureRecipe(Recipe):
    """Of one of a company's feature sets."""

    company: Company
    name: str
    kind = "feature"

    @property
    def feature_set(self) -> FeatureSet:
        return self.company.sets[self.name]

    def sources(self) -> dict[str, list[Source]]:
        own, company = self.feature_set, self.company
        others = {"control": company.controls.values(), "joint": company.joint.values()}
        return {own.role: [own.source]} | {role: [one.source for one in sets] for role, sets in others.items() if sets}

    def metadata(self, choice: RegionChoice) -> dict[str, Any]:
        metadata, company = super().metadata(choice), self.company
        metadata |= listed_after(self.name, list(company.sets))
        if controls := [one.source for one in company.controls.values()]:
            contents = checksums_by_folder({"control": controls}).values()
            metadata["Controls"] = digest(sorted([*contents, *map(source_name, controls)]))
        return metadata

    def id_name(self) -> str:
        return self.feature_set.id_name()

    def prepare(self, trials: TrialTable, places: Places) -> Prepared:
        own, panel = self.feature_set, self.company.panel(trials)
        given, splitter, notes = FeatureModel.among(self.options), panel.splitter, panel.notes(own)
        if not places.are_listed:
            given = {name: value for name, value in given.items() if name not in KeepingOptions.options()}
        model = FeatureModel.for_study(given, splitter.can_tune)
        if (selector := model.tuning().selector) != FeatureModel.for_study(given).tuning().selector:
            cause = "Two folds are too few" if splitter.blocks.n_distinct == 2 else "These folds leave too few trials"
            notes = [f"{cause} for blocked tuning, so the selector is {selector}.", *notes]
        alignment, design = AlignmentOptions.of(self.options), panel.design(own)
        with blame(own.source):
            analysis = FeatureRSA(design, model, self.test, alignment.alignment_draws)
        analysis.shared = panel.shared
        settings = own.settings(splitter, self.options)
        settings |= {"n_features": design.features.shape[1], "n_trials": len(trials)}
        settings |= inflation_setting(panel.inflation.get(own, 1))
        return PreparedFeatures(
            analysis=analysis,
            trials=trials,
            stimuli=splitter.rows.units.names,
            own_settings=settings | alignment.settings() | self.company.settings(),
            notes=notes,
            panel=panel,
            place_in_joint=panel.place_in_joint(own),
            keeps_folds=places.are_listed,
        )


def feature_recipes(
    options: Mapping[str, Any],
    features: Mapping[str, Source],
    similarity: Mapping[str, Source],
    control: Mapping[str, Source],
    *,
    similarity_k: int = 0,
    stimulus_column: Sequence[str] = (),
    model_columns: Mapping[str, Sequence[str]] | None = None,
    repetition_time: float | None = None,
    lags: Sequence[float] = (),
) -> dict[str, Recipe]:
    """The recipe of each feature set, for one participant. A repetition time makes them time series.

    ``model_columns`` has, by name, the trial columns of any that is not joined by ``stimulus_column``.
    """
    if not features and not similarity:
        raise InputError("features is needed: a table with a row for each stimulus. Or give similarity")
    if lags and not repetition_time:
        raise InputError("lags has no effect without repetition_time")
    if similarity_k and not similarity:
        raise InputError("similarity_k has no effect without similarity")
    if both := [name for name in features if name in similarity]:
        raise InputError(f"features and similarity both have the name {first_few(both)}")
    if GainOptions.of(options).joint and len(features) + len(similarity) < 2:
        raise InputError("joint needs two or more feature sets; for one set beside a control, leave it out")

    def opened(sources: Mapping[str, Source], kind: type[FeatureSet], **more: Any) -> dict[str, FeatureSet]:
        if repetition_time:
            kind, more = FilmSet, {"t_r": repetition_time, "lags": lags}
        columns = model_columns or {}
        return {name: kind(source, columns.get(name, stimulus_column), **more) for name, source in sources.items()}

    sets = opened(features, FeatureSet) | opened(similarity, SimilaritySet, k=similarity_k)
    company = Company(sets, opened(control, ControlSet), options)
    return {
        name: FeatureRecipe(options=options, stimulus_column=one.stimulus_column, company=company, name=name)
        for name, one in sets.items()
    }
