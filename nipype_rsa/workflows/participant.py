"""The participant level."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from nipype import Merge, Workflow

from nipype_rsa.core.errors import InputError
from nipype_rsa.interfaces import EstimateTrials
from nipype_rsa.interfaces.analysis import AnalysisInterface
from nipype_rsa.interfaces.comparison import CompareModels, ListRivals
from nipype_rsa.interfaces.patterns import GatherPatterns
from nipype_rsa.interfaces.publish import BeginParticipant, Publish
from nipype_rsa.io.bids.discovery import RunFiles
from nipype_rsa.io.derivatives.dataset import source_uri
from nipype_rsa.io.derivatives.outputs import file_family
from nipype_rsa.io.names import RUN_ENTITIES, SPACE_ENTITIES, entities, joined
from nipype_rsa.io.patterns.pairing import MAP_NUMBER
from nipype_rsa.workflows import sizing
from nipype_rsa.workflows.comparisons import add_comparison
from nipype_rsa.workflows.jobs import Job, Output, asked_analyses
from nipype_rsa.workflows.nodes import CheckedNode, local_node, node_name, those_set, top_workflow
from nipype_rsa.workflows.plan import ParticipantPlan, plan_study
from nipype_rsa.workflows.shares import init_analysis_wf
from nipype_rsa.workflows.sources import PlannedPatterns
from nipype_rsa.workflows.study import Study


def init_feature_rsa_wf(
    bids_dir: str | Path, output_dir: str | Path, *, name: str = "nipype_rsa_wf", **choices: Any
) -> Workflow:
    """The participant level of a dataset: trial estimates, RDMs, feature RSA and its tests, as derivatives.

    Every input is checked here, and `InputError` lists all the problems.

    Parameters
    ----------
    bids_dir, output_dir : path
    **choices
        The fields of `Study`, such as ``features={"clip": "clip.tsv"}``, ``atlases={"schaefer": "dseg.nii.gz"}``
        and ``options={"n_permutations": 1000}``.
    """
    study = Study(bids_dir=Path(bids_dir), output_dir=Path(output_dir), **choices)
    plans = plan_study(study)
    if problems := [f"sub-{plan.subject}: {problem}" for plan in plans for problem in plan.problems]:
        raise InputError("\n".join(problems))
    return init_study_wf(study, plans, name)


def init_study_wf(study: Study, plans: list[ParticipantPlan], name: str = "nipype_rsa_wf") -> Workflow:
    """The workflows of these participants, side by side."""
    workflow = top_workflow(name, study.output_dir)
    workflow.add_nodes([init_participant_wf(study, plan) for plan in plans])
    return workflow


def participant_wf_name(plan: ParticipantPlan) -> str:
    return node_name(f"sub_{plan.subject}_{plan.task}_{plan.space}_wf")


def init_participant_wf(study: Study, plan: ParticipantPlan) -> Workflow:
    """One participant, from a plan that `plan_study` made. It has no inputs, and writes to the output directory."""
    assert plan.patterns
    workflow, patterns = Workflow(participant_wf_name(plan)), plan.patterns
    begin = _beginning(study, plan, patterns)
    gather = _add_patterns(workflow, study, plan, patterns, begin)
    fits: dict[str, list[tuple[Job, Output, CheckedNode]]] = defaultdict(list)
    for job in plan.jobs:
        node, out_files = _add_job(workflow, study, job, gather)
        for output in job.outputs:
            publish = _output_publisher(study, plan, patterns, job, output)
            workflow.connect([(begin, publish, [("output_dir",) * 2]), (node, publish, [(out_files, "in_files")])])
            if output.key.kind == "feature":
                fits[output.key.atlas].append((job, output, publish))
    for own in fits.values():
        _add_comparison(workflow, study, plan, patterns, own)
    return workflow


def memory_estimates(plan: ParticipantPlan) -> dict[str, float]:
    """The peak of each heavy node, in GB, by name."""
    assert plan.patterns
    grid, runs, n_voxels = plan.patterns.grid, plan.patterns.runs, int(plan.patterns.mask.sum())
    estimates = {
        _run_name(run.files): sizing.of_run(grid, int(1.2 * n_voxels), run.n_volumes, len(run.trials))
        for run in runs
        if run.interface
    }
    estimates["gather"] = sizing.of_gathering(grid, n_voxels, len(plan.trials), max(len(run.trials) for run in runs))
    return estimates | {job.name: max(job.size.memory_gb, job.size.join_gb) for job in plan.jobs}


def _add_job(workflow: Workflow, study: Study, job: Job, gather: CheckedNode) -> tuple[Any, str]:
    """Returns its node or workflow, and the output that lists its files."""
    size = job.size
    if isinstance(job.interface, AnalysisInterface):
        analysis = init_analysis_wf(
            job.interface,
            parts=size.parts,
            memory_gb=size.memory_gb,
            join_gb=size.join_gb,
            omp_nthreads=study.omp_nthreads,
            name=f"{job.name}_wf",
        )
        workflow.connect(gather, "patterns", analysis, "inputnode.patterns")
        return analysis, "outputnode.out_files"
    is_local = size.trivial and study.queued
    node = CheckedNode(job.interface, job.name, mem_gb=size.memory_gb, run_without_submitting=is_local)
    workflow.connect(gather, "patterns", node, "patterns")
    return node, "out_files"


def _add_comparison(
    workflow: Workflow,
    study: Study,
    plan: ParticipantPlan,
    patterns: PlannedPatterns,
    fits: list[tuple[Job, Output, CheckedNode]],
) -> None:
    """Of the feature sets in one atlas or searchlight, with those that earlier calls left, if that makes two."""
    jobs, outputs, publishers = zip(*fits, strict=True)
    keys = [output.key for output in outputs]
    prefix, within = _names(plan, patterns, those_set(atlas=keys[0].atlas))
    models = {entities(path)["model"] for path in study.output_dir.glob(f"{within}_model-*_desc-influence_*")}
    if len(models := models | set(study.feature_sets)) < 2:
        return
    place = f"atlas_{keys[0].atlas}" if keys[0].atlas else "searchlight"
    waiting = local_node(Merge(len(publishers)), f"list_{place}")
    for number, publish in enumerate(publishers, 1):
        workflow.connect(publish, "out_files", waiting, f"in{number}")
    folder = {"output_dir": str(study.output_dir)}
    rivals = local_node(ListRivals(**folder, subject=plan.subject, keys=list(map(list, keys))), f"list_rivals_{place}")
    interface = CompareModels(**those_set(compare=[":".join(pair) for pair in study.compare]))
    memory_gb = sizing.of_comparison(jobs[0].n_regions, bool(keys[0].atlas), len(models), len(study.compare), 1)
    node = add_comparison(workflow, f"compare_{place}", interface, Publish(**folder, prefix=prefix), within, memory_gb)
    workflow.connect([(waiting, rivals, [("out", "published")]), (rivals, node, [("participants",) * 2])])


def _names(plan: ParticipantPlan, patterns: PlannedPatterns, own: dict[str, str]) -> tuple[str, str]:
    """How the paths of an analysis begin, and a pattern for that in any run or hemisphere."""
    tail, subject = joined(patterns.runs[0].files.entities | own, (*SPACE_ENTITIES, *own)), f"sub-{plan.subject}"
    return f"{subject}/func/{subject}_task-{plan.task}_{tail}", f"{subject}/**/*_task-{plan.task}_*{tail}"


def _beginning(study: Study, plan: ParticipantPlan, patterns: PlannedPatterns) -> CheckedNode:
    interface = BeginParticipant(
        output_dir=str(study.output_dir),
        links={name: str(path) for name, path in plan.links.items()},
        subject=plan.subject,
        analyses=[list(key) for key in asked_analyses(study, plan.task, plan.space)],
        run_prefixes=[_run_prefix(run.files) for run in patterns.runs],
    )
    if not study.estimates_dir:
        interface.inputs.desc = "denoised" if study.time_series else study.trial_model.trial_model
    return local_node(interface, "publish_beginning")


def _add_patterns(
    workflow: Workflow, study: Study, plan: ParticipantPlan, patterns: PlannedPatterns, begin: CheckedNode
) -> CheckedNode:
    """Each run's node, and the one that gathers their images."""
    memory, small = memory_estimates(plan), 4 * patterns.grid.size * len(plan.trials) < sizing.TRIVIAL_BYTES
    rows = plan.trials.to_dict("list") | {MAP_NUMBER: patterns.order or list(range(len(plan.trials)))}
    interface = GatherPatterns(trial_rows=rows, **patterns.gather)
    gather = CheckedNode(interface, "gather", mem_gb=memory["gather"], run_without_submitting=small and study.queued)
    if "patterns" in patterns.gather:
        return gather
    listing = local_node(Merge(len(patterns.runs)), "list_runs")
    workflow.connect(listing, "out", gather, "patterns")
    for number, run in enumerate(patterns.runs, 1):
        name, small = _run_name(run.files), 4 * patterns.grid.size * run.n_volumes < sizing.TRIVIAL_BYTES
        node = CheckedNode(
            run.interface,
            name,
            mem_gb=memory[name],
            n_procs=study.omp_nthreads,
            run_without_submitting=small and study.queued,
        )
        used = [path for path in (*run.files.images, run.files.events, run.files.confounds, run.files.mask) if path]
        metadata = {"Kind": "run", "Run": run.files.label, "Sources": [source_uri(path, plan.links) for path in used]}
        publish = _publisher(f"publish_{name}", study, plan, prefix=_run_prefix(run.files), metadata=metadata)
        workflow.connect(begin, "output_dir", publish, "output_dir")
        image = "betaseries" if isinstance(run.interface, EstimateTrials) else "denoised"
        workflow.connect([(node, listing, [(image, f"in{number}")]), (node, publish, [("out_files", "in_files")])])
    return gather


def _output_publisher(
    study: Study, plan: ParticipantPlan, patterns: PlannedPatterns, job: Job, output: Output
) -> CheckedNode:
    key, own = output.key, those_set(atlas=output.key.atlas, model=output.key.model)
    sources = patterns.gather.get("patterns") or [run.files.images[0] for run in patterns.runs]
    metadata = key.metadata() | output.metadata
    metadata["Sources"] = [source_uri(path, plan.links) for path in sources]
    metadata |= {"Settings": patterns.settings | output.settings, "Warnings": patterns.warnings}
    prefix, within = _names(plan, patterns, own)
    return _publisher(
        f"publish_{job.name}" + (f"_{key.model}" if len(job.outputs) > 1 else ""),
        study,
        plan,
        metadata,
        subject=plan.subject,
        prefix=prefix,
        run_prefixes=[_run_prefix(run.files, **own) for run in patterns.runs],
        family=[f"{within}_{ending}" for ending in file_family(key.kind, key.atlas)],
        **those_set(from_folder=key.model),
    )


def _publisher(
    name: str, study: Study, plan: ParticipantPlan, metadata: dict[str, Any], **destination: Any
) -> CheckedNode:
    metadata = metadata | {"TaskName": plan.task, "Space": plan.space}
    metadata["Settings"] = {"random_seed": study.options.get("random_seed", 0)} | metadata.get("Settings", {})
    return local_node(Publish(metadata=metadata, **destination), name)


def _run_name(files: RunFiles) -> str:
    return node_name(f"estimate_{files.label}")


def _run_prefix(files: RunFiles, **more: str) -> str:
    found = files.entities | more
    folder = joined(found, ("sub", "ses")).replace("_", "/")
    return f"{folder}/func/{joined(found, (*RUN_ENTITIES, *SPACE_ENTITIES, *more))}"
