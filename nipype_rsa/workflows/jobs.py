"""The analyses of one participant: each a node, checked against the trials and regions, and sized."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from nipype_rsa.api.data import stimulus_columns
from nipype_rsa.api.rdm_recipes import distances_across_runs
from nipype_rsa.core.errors import InputError, Problems, blame, count
from nipype_rsa.core.numeric.pairs import n_pairs
from nipype_rsa.core.options.pairs import FEW_MODELS
from nipype_rsa.core.rdm.rdms import check_rdm_size
from nipype_rsa.core.regions.column_sets import Regions
from nipype_rsa.interfaces import BuildRDM, CompareRDM, FitFeatureSets
from nipype_rsa.interfaces.analysis import AnalysisInterface
from nipype_rsa.interfaces.regions import RegionInterface, ResampleAtlas
from nipype_rsa.io.derivatives.findings import controls_in_words
from nipype_rsa.io.derivatives.keys import Key
from nipype_rsa.io.derivatives.provenance import checksums_by_template
from nipype_rsa.io.derivatives.stored import listed_after
from nipype_rsa.io.files import checksum
from nipype_rsa.io.images.atlases import RegionChoice, atlas_files
from nipype_rsa.io.images.places import Places
from nipype_rsa.io.images.spaces import check_space
from nipype_rsa.io.patterns.trial_tables import TrialTable
from nipype_rsa.workflows import sizing
from nipype_rsa.workflows.nodes import those_set
from nipype_rsa.workflows.sources import PlannedPatterns
from nipype_rsa.workflows.study import Study, for_subject

#: RDMs that nobody asked for are skipped above this many distances: 200 MB.
UNASKED_DISTANCES = 25_000_000


@dataclass(eq=False)
class Output:
    """One analysis. ``settings`` and ``metadata`` are what the study adds to its sidecars."""

    key: Key
    settings: dict[str, Any]
    metadata: dict[str, Any]
    summary: str = ""
    warnings: list[str] = field(default_factory=list)


@dataclass(eq=False)
class Job:
    """One node's work: an analysis, or those of all feature sets."""

    name: str
    interface: RegionInterface
    outputs: list[Output]
    n_regions: int
    size: sizing.Size = field(default_factory=sizing.Size)
    #: Roughly, on one core.
    permutation_seconds: float = 0.0
    #: Whether its analyses depend on each other.
    is_indivisible: bool = False


@dataclass(eq=False)
class _RegionSet:
    """An atlas, or a searchlight if ``atlas`` is "". ``inputs`` give it to a node."""

    atlas: str
    inputs: dict[str, Any]
    regions: Regions
    places: Places
    source: str | None
    checksums: dict[str, str]


@dataclass(eq=False)
class JobPlanner:
    study: Study
    subject: str
    task: str
    space: str
    patterns: PlannedPatterns
    trials: pd.DataFrame
    #: The trial columns that each model file is joined by.
    columns: Mapping[Path, tuple[str, ...]]
    problems: Problems
    #: Whether other participants are analysed in the same call.
    has_company: bool

    def jobs(self) -> list[Job]:
        jobs = []
        # The brain is the one region by default. It stands in for a bad atlas too, so that the models are checked.
        for regions in self._region_sets() or [self._atlas("brain", None)]:
            with self.problems.collect():
                jobs += self._feature_jobs(regions)
            for make in self._makers(regions):
                with self.problems.collect():
                    if job := make(regions):
                        jobs.append(job)
        return jobs

    def _makers(self, regions: _RegionSet) -> Iterator[Callable[[_RegionSet], Job | None]]:
        study = self.study
        if study.compares_rdms:
            yield partial(self._rsa_job, "standard")
        if study.vector_rsa:
            yield partial(self._rsa_job, "vector")
        if regions.places.are_listed and not study.time_series:
            yield self._rdm_job
        if regions.places.are_listed:
            yield self._resampling_job

    def _region_sets(self) -> list[_RegionSet]:
        study, found = self.study, []
        for name, template in study.atlases.items():
            with self.problems.collect():
                found.append(self._atlas(name, template))
        if study.searchlight is not None:
            with self.problems.collect():
                mesh = for_subject(study.mesh, self.subject) if study.mesh else None
                layout = RegionChoice(radius=study.searchlight, mesh=mesh).load(self.patterns.grid, self.patterns.mask)
                inputs = those_set(searchlight_radius=study.searchlight, mesh=mesh)
                found.append(_RegionSet("", inputs, *layout, None, self._checksums("mesh", study.mesh)))
        return found

    def _atlas(self, name: str, template: str | Path | None) -> _RegionSet:
        files = atlas_files(for_subject(template, self.subject)) if template else []
        for path in files:
            is_shared = self.has_company and "{subject}" not in str(template)
            check_space(path, self.space.split(":")[0], self.subject, shared=is_shared)
        lookup = for_subject(self.study.atlas_labels[name], self.subject) if name in self.study.atlas_labels else None
        layout = RegionChoice(files, lookup).load(self.patterns.grid, self.patterns.mask)
        inputs = those_set(atlas=files, atlas_labels=lookup)
        checksums = self._checksums("atlas", template)
        checksums |= self._checksums("atlas_labels", self.study.atlas_labels.get(name))
        return _RegionSet(name, inputs, *layout, _identity(template) if template else None, checksums)

    def _feature_jobs(self, regions: _RegionSet) -> list[Job]:
        """Many sets are one job, which shares their work. A few are one each if they can be, to be cached apart."""
        templates = {**self.study.features, **self.study.similarity}
        # The others are checked even if a file could not be opened, which is a problem already.
        names = [name for name, template in templates.items() if for_subject(template, self.subject) in self.columns]
        if not names or (len(names) == 1 and self.study.options.get("joint")):
            return []
        together = self._feature_job(names, regions)
        if together.is_indivisible or self.problems or not 1 < len(names) <= FEW_MODELS:
            return [together]
        return [self._feature_job([name], regions) for name in names]

    def _feature_job(self, names: list[str], regions: _RegionSet) -> Job:
        study = self.study
        roles = {
            role: {name: path for name, path in getattr(study, role).items() if name in names}
            for role in ("features", "similarity")
        }
        inputs = those_set(
            similarity_k=study.similarity_k if roles["similarity"] else 0,
            repetition_time=self.patterns.t_r,
            lags=list(study.lags),
        )
        inputs |= self._model_inputs(**roles, control=study.control) | study.inputs_of(FitFeatureSets)
        interface, outputs = FitFeatureSets(**inputs, **regions.inputs), []
        shared = {"control": study.control, "joint": roles["features"] | roles["similarity"]}
        checksums = self._named_checksums(shared if study.options.get("joint") else {"control": study.control})
        for role, templates in roles.items():
            for name, template in templates.items():
                own = checksums | self._checksums(role, template)
                outputs.append(self._output(regions, "feature", name, own, **{role: _identity(template)}))
                outputs[-1].metadata |= listed_after(name, study.feature_sets)
        step = f"fit_{names[0]}" + (f"_and_{len(names) - 1}_more" if len(names) > 1 else "")
        return self._checked(self._job(step, interface, regions, outputs), interface, regions)

    def _rsa_job(self, kind: str, regions: _RegionSet) -> Job:
        study = self.study
        features = study.features if "feature_distance" in study.options else {}
        inputs = self._model_inputs(model_rdms=study.model_rdms, features=features, control=study.control)
        interface = CompareRDM(vector=kind == "vector", **inputs, **study.inputs_of(CompareRDM), **regions.inputs)
        templates = {**study.model_rdms, **features}
        checksums = self._named_checksums({"model": templates, "control": study.control})
        sources = {name: _identity(template) for name, template in templates.items()}
        output = self._output(regions, kind, "", checksums, model_rdms=sources)
        return self._checked(self._job(kind, interface, regions, [output]), interface, regions)

    def _model_inputs(self, **roles: Mapping[str, str | Path]) -> dict[str, Any]:
        """A node's files by role and name, and the columns that each is joined by."""
        files = {role: {name: self._model_file(path) for name, path in own.items()} for role, own in roles.items()}
        columns = {name: list(self.columns[path]) for own in files.values() for name, path in own.items()}
        return those_set(**files, model_columns=columns)

    def _rdm_job(self, regions: _RegionSet) -> Job | None:
        by_run = self.trials.groupby("run")["stimulus"].nunique()
        across_runs = self._wants_rdms("across runs", n_pairs(self.trials["stimulus"].nunique()), regions)
        per_run = len(by_run) > 1 and self._wants_rdms("per run", int(by_run.map(n_pairs).sum()), regions)
        if not (across_runs or per_run):
            return None
        interface = BuildRDM(
            across_runs=across_runs, per_run=per_run, **self.study.inputs_of(BuildRDM), **regions.inputs
        )
        distances = distances_across_runs(self._trial_table(), self.study.options) if across_runs else None
        if distances:
            check_rdm_size(distances, regions.regions)
        job = self._job("rdms", interface, regions, [self._output(regions, "rdm", "", {})])
        job.size = sizing.of_rdms(distances, n_pairs(int(by_run.max())), regions.regions, len(self.trials))
        return job

    def _wants_rdms(self, which: str, pairs_per_region: int, regions: _RegionSet) -> bool:
        n_distances = pairs_per_region * len(regions.regions)
        if n_distances > UNASKED_DISTANCES and not self.study.inputs_of(BuildRDM):
            self.patterns.warnings.append(
                f"No RDMs {which} were written for {regions.atlas}: they would hold {n_distances:,} distances. "
                "Ask for them with --rdm-metric."
            )
            return False
        return n_distances > 0

    def _resampling_job(self, regions: _RegionSet) -> Job:
        job = self._job("resample", ResampleAtlas(**regions.inputs), regions, [self._output(regions, "atlas", "", {})])
        job.size = sizing.of_resampling(self.patterns.grid)
        return job

    def _job(self, step: str, interface: RegionInterface, regions: _RegionSet, outputs: list[Output]) -> Job:
        name = f"{step}_atlas_{regions.atlas}" if regions.atlas else f"{step}_searchlight"
        return Job(name, interface, outputs, len(regions.regions))

    def _output(self, regions: _RegionSet, kind: str, model: str, checksums: dict[str, str], **settings: Any) -> Output:
        key = Key(self.task, self.space, kind, regions.atlas, model, run="")
        return Output(key, {"atlas": regions.source} | settings, {"Checksums": regions.checksums | checksums})

    def _named_checksums(self, roles: Mapping[str, Mapping[str, str | Path]]) -> dict[str, str]:
        each = [self._checksums(f"{role} {name}", path) for role, own in roles.items() for name, path in own.items()]
        return {place: value for checksums in each for place, value in checksums.items()}

    def _checksums(self, role: str, template: str | Path | None) -> dict[str, str]:
        if template is None:
            return {}
        path = for_subject(template, self.subject)
        return checksums_by_template(role, Path(template), atlas_files(path) if role == "atlas" else [path])

    def _checked(self, job: Job, interface: AnalysisInterface, regions: _RegionSet) -> Job:
        interface.inputs.save_atlas = False
        loads = []
        for recipe, output in zip(interface.recipes().values(), job.outputs, strict=True):
            with self.problems.collect():
                prepared = recipe.prepare(self._trial_table(recipe.stimulus_column, recipe.id_name()), regions.places)
                prepared.analysis.check(regions.regions)
                loads.append(load := sizing.Load.of(prepared, regions.regions))
                output.summary = _summary(prepared.settings(), count(job.n_regions, regions.places.noun))
                output.warnings = prepared.notes + prepared.analysis.warnings()
                output.metadata |= prepared.metadata()
                job.is_indivisible |= prepared.needs_company
                job.permutation_seconds += load.n_draws * load.cost.draw
        if loads:
            job.size = sizing.of_analyses(loads, regions.regions, len(self.trials), self.study)
        return job

    def _trial_table(self, given: Sequence[str] = (), id_name: str = "") -> TrialTable:
        with blame("the trial table"):
            return TrialTable(self.trials, stimulus_columns(self.trials, given, id_name))

    def _model_file(self, template: str | Path) -> Path:
        if (path := for_subject(template, self.subject)) not in self.columns:
            raise InputError(self.problems[0])
        return path


def asked_analyses(study: Study, task: str, space: str) -> list[Key]:
    """The analyses with scores that a study asks of each participant, known without reading any file."""
    atlases = [*study.atlases, *([""] if study.searchlight is not None else [])] or ["brain"]
    models = [("feature", name) for name in study.feature_sets]
    models += [(kind, "") for kind, asked in (("standard", study.compares_rdms), ("vector", study.vector_rsa)) if asked]
    return [Key(task, space, kind, atlas, model, run="") for atlas in atlases for kind, model in models]


def _summary(settings: dict[str, Any], regions: str) -> str:
    parts = [regions, settings.get("folds") or f"{settings['rdm_metric']} distances, {settings['rsa_method']}"]
    if n_features := settings.get("n_features"):
        parts.insert(0, count(n_features, "feature"))
    if beyond := controls_in_words(settings):
        parts.append(f"beyond {beyond}")
    if n_draws := settings.get("alignment_draws"):
        parts.append(f"{n_draws:,} alignment draws")
    if n_draws := settings.get("n_permutations"):
        parts.append(f"{n_draws:,} {settings['permutation_scheme']} permutations")
    return "; ".join(parts)


def _identity(template: str | Path) -> str:
    """A file's name and checksum, or the name alone of a folder, a pattern or each participant's own file."""
    path = Path(template)
    return f"{path.name} (sha256 {checksum(path)})" if path.is_file() else path.name
