"""The group level."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

from nipype import Workflow

from nipype_rsa.core.errors import InputError, Problems, first_few
from nipype_rsa.core.options.pairs import Pair
from nipype_rsa.core.options.steps import GroupOptions
from nipype_rsa.interfaces.comparison import CompareModels
from nipype_rsa.interfaces.group_test import GroupTest
from nipype_rsa.interfaces.publish import Publish
from nipype_rsa.io.bids.discovery import choose, participants_in
from nipype_rsa.io.derivatives.keys import Key
from nipype_rsa.io.derivatives.likeness import check_alike, check_same_clock, has_ceilings, rdms_fit
from nipype_rsa.io.derivatives.outputs import file_family
from nipype_rsa.io.derivatives.publishing import supersede, unfinished_mark
from nipype_rsa.io.derivatives.stored import Stored, check_none_lost, collect, scored
from nipype_rsa.io.names import SPACE_ENTITIES, entities, joined, labelled_pairs, stem
from nipype_rsa.workflows import sizing
from nipype_rsa.workflows.comparisons import Field, add_comparison, fields_of
from nipype_rsa.workflows.nodes import CheckedNode, local_node, node_name, those_set, top_workflow


def init_group_wf(
    output_dir: str | Path,
    *,
    bids_dir: str | Path | None = None,
    participant_label: Sequence[str] = (),
    task: str | None = None,
    space: str | None = None,
    group_test: str = GroupOptions.group_test,
    compare: Sequence[Any] = (),
    mesh: str | Path | None = None,
    name: str = "group_wf",
) -> Workflow:
    """Test every analysis in the participant-level derivatives, and compare the models.

    Parameters
    ----------
    output_dir : path
        Holds the participants' derivatives, and gets the ``group`` folder.
    bids_dir : path
        The raw dataset. If it is given, its participants who have no results are named.
    participant_label, task, space
        What to include; by default everything.
    group_test : {"both", "participants"}
        Over stimuli and participants, or by sign flips alone.
    compare : list of "A:B", or of (A, B)
        The pairs of models to test against each other; by default all.
    mesh : path
        Either hemisphere's mesh, for TFCE on the surface.

    Raises
    ------
    InputError
        If participants were analysed with different settings or files, if their results are damaged or their last
        analysis did not finish, or if their maps are in native spaces.
    """
    output_dir, options = Path(output_dir).absolute(), GroupOptions(group_test).settings()
    options |= {"mesh": Path(mesh).absolute()} if mesh else {}
    subjects = _subjects(output_dir, participant_label)
    stored = _stored(output_dir, subjects, task, space)
    cohorts = _cohorts(stored, output_dir)
    workflow = top_workflow(name, output_dir)
    if bids_dir and not participant_label:
        subjects = list(dict.fromkeys([*subjects, *participants_in(Path(bids_dir))]))
    notes = {key: _absences(subjects, members) for key, members in cohorts.items()}
    fields = list(fields_of(cohorts, notes))
    pairs = _checked_pairs(compare, fields)
    for key, members in cohorts.items():
        inputs = options | _ceiling_inputs(key, members, stored, notes[key])
        _add_test(workflow, output_dir, list(members.values()), inputs | {"notes": notes[key]})
    for field in fields:
        _add_comparison(workflow, output_dir, field, pairs, options | {"notes": _absences(subjects, field.files())})
    _add_tidying(workflow, output_dir, {*cohorts, *(key for field in fields for key in field.keys(pairs))})
    return workflow


def supersede_failed(workflow: Workflow, failed: Iterable[str]) -> None:
    """Put away the earlier results of these nodes' tests, which would pass for current ones."""
    for publish in filter(None, (workflow.get_node(f"publish_{name}") for name in failed)):
        output_dir = Path(publish.inputs.output_dir)
        supersede(output_dir, {path for pattern in publish.inputs.family for path in output_dir.glob(pattern)})


def _subjects(output_dir: Path, labels: Sequence[str]) -> list[str]:
    present, labels = participants_in(output_dir), [label.removeprefix("sub-") for label in labels]
    if unknown := [label for label in labels if label not in present]:
        raise InputError(f"{output_dir}: it has no results of participant {first_few(unknown)}")
    # A participant whose inputs were refused has a report, and no folder.
    reported = sorted(path.stem.removeprefix("sub-") for path in output_dir.glob("sub-*.html"))
    return list(dict.fromkeys(labels or [*present, *reported]))


def _absences(subjects: Sequence[str], members: Collection[str]) -> list[str]:
    absent = [f"sub-{subject}" for subject in subjects if subject not in members]
    return [f"Left out for having no results of this analysis: {', '.join(absent)}."] if absent else []


def _stored(output_dir: Path, subjects: Sequence[str], task: str | None, space: str | None) -> list[Stored]:
    stored, problems = [], Problems()
    for subject in subjects:
        with problems.collect():
            stored += collect(output_dir / f"sub-{subject}")
            check_none_lost(output_dir / f"sub-{subject}", task)
    if problems:
        raise InputError("\n".join(problems))
    for what, asked in (("task", task), ("space", space)):
        if asked and stored:
            chosen = choose(what, asked, {getattr(one.key, what) for one in stored})
            stored = [one for one in stored if getattr(one.key, what) == chosen]
    return stored


def _cohorts(stored: list[Stored], output_dir: Path) -> dict[Key, dict[str, Stored]]:
    """Each analysis that two or more participants have, by participant."""
    by_key: dict[Key, dict[str, Stored]] = defaultdict(dict)
    for one in (one for one in scored(stored) if not one.key.is_comparison):
        by_key[one.key][one.subject] = one
    if not (cohorts := {key: members for key, members in by_key.items() if len(members) > 1}):
        found = f"only {first_few(sorted({one.owner for one in stored}))}" if stored else "none"
        raise InputError(
            f"{output_dir}: a group needs one analysis of two or more participants, and it has results of "
            f"{found}. Run the participant level first"
        )
    problems = Problems()
    for key, members in cohorts.items():
        with problems.collect():
            if failed := [
                one.owner for one in members.values() if unfinished_mark(output_dir, one.subject, key).exists()
            ]:
                raise InputError(
                    f"{key.title}: the last call for {', '.join(failed)} failed or has not finished, so the results "
                    "may be out of date. Run it again, or choose the others with --participant-label"
                )
            check_alike(list(members.values()))
            check_same_clock(list(members.values()), [one for one in stored if one.key.kind == "run"])
    if problems:
        raise InputError("\n".join(problems))
    return cohorts


def _checked_pairs(compare: Sequence[Any], fields: Sequence[Field]) -> list[Pair]:
    pairs = labelled_pairs(compare)
    if left := [pair for pair in pairs if not any(field.pairs_among([pair]) for field in fields)]:
        possible = "; ".join(dict.fromkeys(first_few(field.models, 12) for field in fields)) or "none"
        raise InputError(f"--compare {':'.join(left[0])}: the models that can be compared are {possible}")
    return pairs


def _ceiling_inputs(key: Key, members: dict[str, Stored], stored: list[Stored], notes: list[str]) -> dict[str, Any]:
    """The RDMs that standard RSA compared, if every participant has them."""
    first = next(iter(members.values()))
    if not has_ceilings(first):
        return {}
    ending = f"_stat-{first.settings['rdm_metric']}_relmat.h5"
    found = {one.subject: one.file(ending) for one in stored if one.key == key._replace(kind="rdm")}
    files = [path for subject, one in members.items() if (path := found.get(subject)) and rdms_fit(path, one)]
    if len(files) == len(members):
        return {"rdm_files": files}
    notes.append("There are no noise ceilings, as some participants' RDM files are missing or from another analysis.")
    return {}


def _add_test(workflow: Workflow, output_dir: Path, members: list[Stored], inputs: dict[str, Any]) -> None:
    key = members[0].key
    publish, within = _publisher(output_dir, members, model=key.model)
    publish.inputs.metadata = key.metadata() | publish.inputs.metadata
    publish.inputs.family = [f"{within}_{pattern}" for pattern in file_family(key.kind, key.atlas)]
    interface = GroupTest(participants=[one.files for one in members], save_atlas=False, **inputs)
    name = node_name(f"{key.kind}_{Path(publish.inputs.prefix).name}")
    test = CheckedNode(interface, name, mem_gb=sizing.of_group(members, inputs.get("rdm_files", ())))
    workflow.connect(test, "out_files", local_node(publish, f"publish_{name}"), "in_files")


def _add_comparison(
    workflow: Workflow, output_dir: Path, field: Field, asked: Sequence[Pair], inputs: dict[str, Any]
) -> None:
    files, pairs = list(field.files().values()), field.pairs_among(asked)
    publish, within = _publisher(output_dir, [one for own in field.analyses for one in own], among=field.label)
    interface = CompareModels(participants=files, **those_set(compare=[":".join(pair) for pair in pairs]), **inputs)
    is_listed = field.first.places.are_listed
    memory_gb = sizing.of_comparison(len(field.first.scores), is_listed, len(field.models), len(pairs), len(files))
    name = node_name(f"comparison_{Path(publish.inputs.prefix).name}")
    add_comparison(workflow, name, interface, publish, within, memory_gb)


def _publisher(output_dir: Path, sources: list[Stored], **named: str) -> tuple[Publish, str]:
    """Also returns a pattern for how the paths of its files begin, in either hemisphere."""
    first = sources[0]
    own = those_set(atlas=first.key.atlas, **named)
    prefix = f"group/{joined(entities(first.files[0]) | own, ('task', *SPACE_ENTITIES, *own))}"
    paths = [(one.table or one.files[0]).relative_to(output_dir).as_posix() for one in sources]
    metadata = {"Sources": [f"bids::{path}" for path in paths]}
    return Publish(output_dir=str(output_dir), prefix=prefix, metadata=metadata), prefix.replace("_space-", "_*space-")


def _add_tidying(workflow: Workflow, output_dir: Path, current: set[Key]) -> None:
    """Earlier results that this call does not make again would stand beside the new ones as if they were current."""
    scopes = {key.scope for key in current}
    stale = [one for one in collect(output_dir / "group") if one.key.scope in scopes and one.key not in current]
    if family := [f"group/{stem(path)}.*" for one in stale for path in one.files]:
        publish = Publish(in_files=[], output_dir=str(output_dir), prefix="group", family=family)
        workflow.add_nodes([local_node(publish, "publish_nothing")])
