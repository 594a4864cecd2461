"""The analyses of one participant: each a node, checked against the trials and regions, and sized."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from nipype_rsa.core.errors import InputError
from nipype_rsa.core.metrics import MEASURES
from nipype_rsa.core.model import FeatureModel
from nipype_rsa.core.pairs import n_pairs
from nipype_rsa.core.rdm.rdms import check_rdm_size
from nipype_rsa.core.regions import Regions
from nipype_rsa.core.settings import ComparisonOptions, FoldOptions, PermutationOptions, RDMOptions
from nipype_rsa.interfaces import BuildRDM, CompareRDM, FitFeatureRSA, PermutationTest
from nipype_rsa.interfaces.analysis import AnalysisInterface
from nipype_rsa.interfaces.patterns import RegionInterface, ResampleAtlas
from nipype_rsa.io.atlases import atlas_files, check_space, load_regions
from nipype_rsa.io.collection import key_of
from nipype_rsa.io.files import checksum, reading
from nipype_rsa.io.names import as_label
from nipype_rsa.workflows import sizing
from nipype_rsa.workflows.sources import Patterns, Problems
from nipype_rsa.workflows.study import Study, for_subject

#: RDMs that nobody asked for are skipped above this many distances: 200 MB.
UNASKED_DISTANCES = 25_000_000


@dataclass(eq=False)
class Job:
    """One analysis. ``entities`` follow the space in its files' names."""

    name: str
    interface: RegionInterface
    entities: list[str]
    metadata: dict[str, Any]
    summary: str = ""
    size: sizing.Size = field(default_factory=sizing.Size)
    warnings: list[str] = field(default_factory=list)

    @property
    def title(self) -> str:
        return key_of(self.metadata).title


@dataclass(eq=False)
class _RegionSet:
    atlas: str | None
    inputs: dict[str, Any]
    regions: Regions
    source: str | None

    def job(self, name: str, interface: RegionInterface, kind: str, model: str | None = None, **settings: Any) -> Job:
        entities = [f"atlas-{self.atlas}"] * bool(self.atlas) + [f"model-{model}"] * bool(model)
        metadata = {"Kind": kind, "Atlas": self.atlas, "Model": model, "Settings": {"atlas": self.source} | settings}
        return Job(f"{name}_{f'atlas_{self.atlas}' if self.atlas else 'searchlight'}", interface, entities, metadata)


@dataclass(eq=False)
class JobPlanner:
    study: Study
    subject: str
    space: str
    patterns: Patterns
    trials: pd.DataFrame
    #: The trial columns that each model file is joined by.
    columns: Mapping[Path, tuple[str, ...]]
    problems: Problems

    def jobs(self) -> list[Job]:
        study, jobs = self.study, []
        # The brain is the one region by default. It stands in for a bad atlas too, so that the models are checked.
        for regions in self._region_sets() or [self._atlas("brain", None)]:
            makers: list[Callable[[], Job | None]] = [
                partial(self._feature_job, regions, name) for name in (*study.features, *study.similarity)
            ]
            makers += [partial(self._rsa_job, regions, "standard")] * study.compares_rdms
            makers += [partial(self._rsa_job, regions, "vector")] * study.vector_rsa
            makers += [partial(self._rdm_job, regions)] * bool(regions.atlas and not study.time_series)
            for make in makers:
                with self.problems.collect():
                    jobs += [job] if (job := make()) else []
            if regions.atlas:
                jobs.append(regions.job("resample", ResampleAtlas(**regions.inputs), "atlas"))
                jobs[-1].size = sizing.of_resampling(self.patterns.grid)
        return jobs

    def _region_sets(self) -> list[_RegionSet]:
        study, found = self.study, []
        for name, template in study.atlases.items():
            with self.problems.collect():
                found.append(self._atlas(name, template))
        if study.searchlight is not None:
            with self.problems.collect():
                mesh = study.mesh and for_subject(study.mesh, self.subject)
                named = load_regions(self.patterns.grid, self.patterns.mask, radius=study.searchlight, mesh=mesh)
                inputs = {"searchlight_radius": study.searchlight} | ({"mesh": mesh} if mesh else {})
                found.append(_RegionSet(None, inputs, named.regions, None))
        return found

    def _atlas(self, name: str, template: str | Path | None) -> _RegionSet:
        files = atlas_files(for_subject(template, self.subject)) if template else []
        for path in files:
            check_space(path, self.space.split(":")[0], self.subject)
        lookup = self.study.atlas_labels.get(name) and for_subject(self.study.atlas_labels[name], self.subject)
        named = load_regions(self.patterns.grid, self.patterns.mask, files, lookup)
        inputs = ({"atlas": files} if files else {}) | ({"atlas_labels": lookup} if lookup else {})
        return _RegionSet(name, inputs, named.regions, _identity(template) if template else None)

    def _feature_job(self, regions: _RegionSet, name: str) -> Job:
        study, role = self.study, "features" if name in self.study.features else "similarity"
        template = getattr(study, role)[name]
        path, tested = self._model_file(template), bool(study.options.get("n_permutations"))
        node = PermutationTest if tested else FitFeatureRSA
        given = study.given(FeatureModel, FoldOptions, PermutationOptions)
        inputs = {key: value for key, value in given.items() if key in node.input_spec.class_trait_names()}
        inputs |= {"similarity_k": study.similarity_k} if role == "similarity" else {}
        inputs |= {"stimulus_column": list(self.columns[path])} if self.columns[path] else {}
        if study.time_series:
            inputs |= {"repetition_time": self.patterns.t_r, "hrf": self.patterns.settings["hrf"]}
            inputs |= {"lags": list(study.lags)} if study.lags else {}
        interface = node(**{role: path}, **inputs, **regions.inputs)
        job = regions.job(f"fit_{name}", interface, "feature", name, **{role: _identity(template)})
        return self._checked(job, interface, regions)

    def _rsa_job(self, regions: _RegionSet, kind: str) -> Job:
        study = self.study
        templates = {
            "model_rdms": study.model_rdms,
            "features": study.features if "feature_distance" in study.options else {},
        }
        inputs: dict[str, Any] = {
            role: {name: self._model_file(path) for name, path in own.items()} for role, own in templates.items()
        }
        columns = {name: list(self.columns[path]) for own in inputs.values() for name, path in own.items()}
        inputs |= study.given(RDMOptions, ComparisonOptions, PermutationOptions)
        inputs.pop("permutation_metrics", None)
        interface = CompareRDM(**inputs, **regions.inputs, model_columns=columns, vector=kind == "vector")
        sources = {name: _identity(path) for own in templates.values() for name, path in own.items()}
        job = regions.job(kind, interface, kind, model_rdms=sources)
        return self._checked(job, interface, regions)

    def _rdm_job(self, regions: _RegionSet) -> Job | None:
        given, n_regions = self.study.given(RDMOptions), len(regions.regions)
        interface = BuildRDM(**given, **regions.inputs)
        job, notes = regions.job("rdms", interface, "rdm"), self.patterns.warnings
        by_run = self.trials.groupby("run")["stimulus"].nunique()
        sizes = {"across_runs": n_pairs(self.trials["stimulus"].nunique()), "per_run": int(by_run.map(n_pairs).sum())}
        for name, size in sizes.items():
            wanted = size > 0 and (len(by_run) > 1 or name == "across_runs")
            if wanted and not given and size * n_regions > UNASKED_DISTANCES:
                wanted = False
                notes.append(
                    f"No RDMs {name.replace('_', ' ')} were written for {regions.atlas}: they would hold "
                    f"{size * n_regions:,} distances. Ask for them with --rdm-metric."
                )
            setattr(interface.inputs, name, wanted)
        distances = interface.prepare(self.trials) if interface.inputs.across_runs else None
        if distances:
            check_rdm_size(distances, regions.regions)
        job.size = sizing.of_rdms(distances, n_pairs(int(by_run.max())), regions.regions, len(self.trials))
        return job if distances or interface.inputs.per_run else None

    def _checked(self, job: Job, interface: AnalysisInterface, regions: _RegionSet) -> Job:
        prepared = interface.prepare(self.trials)
        prepared.analysis.check(regions.regions)
        settings = prepared.analysis.settings() | prepared.settings
        job.warnings = prepared.notes + prepared.analysis.warnings()
        job.size = sizing.of_analysis(prepared.analysis, regions.regions, len(self.trials), self.study)
        how = settings.get("folds") or f"{settings['rdm_metric']} distances, {settings['rsa_method']}"
        draws = (
            f"; {n:,} {settings['permutation_scheme']} permutations" if (n := settings.get("n_permutations")) else ""
        )
        job.summary = f"{len(regions.regions):,} {'regions' if regions.atlas else 'spheres'}; {how}{draws}"
        if prepared.plan and regions.atlas and not prepared.plan.one_fold_per_run:
            job.metadata["NoRunScores"] = f"There are no scores per run, because these are {settings['folds']}."
        return job

    def _model_file(self, template: str | Path) -> Path:
        if (path := for_subject(template, self.subject)) not in self.columns:
            raise InputError(self.problems[0])
        return path


def file_family(kind: str, atlas: str | None) -> list[str]:
    """Patterns for the ends of all the names that an analysis may write, after its atlas and model."""
    if kind == "feature":
        return ["*"] if atlas else ["desc-null_*", *(f"meas-{as_label(name)}_*" for name in MEASURES)]
    return (
        [f"desc-{kind}*_rsa.*"] + [f"model-*_meas-{kind}rsa*"] * (not atlas) if kind in ("standard", "vector") else []
    )


def _identity(template: str | Path) -> str:
    """What the group level compares: a file's name and checksum, or the name alone if participants have their own."""
    if not Path(template).is_file():
        return Path(template).name
    with reading(template):
        return f"{Path(template).name} (sha256 {checksum(template)})"
