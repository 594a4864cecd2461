"""What the command prints: the dry run, the closing table and the failures."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import count, first_few
from nipype_rsa.io.collection import Stored, collect, scored
from nipype_rsa.io.findings import SHORT_NAMES, headline_measures, verdict, warnings_of
from nipype_rsa.workflows.participant import memory_estimates
from nipype_rsa.workflows.plan import ParticipantPlan

_MAX_ROWS = 8


def plan_lines(plan: ParticipantPlan) -> Iterator[str]:
    assert plan.patterns
    patterns, rows = plan.patterns, "volume" if plan.patterns.t_r else "trial"
    shown = count(plan.trials["stimulus"].nunique(), *(("film",) if patterns.t_r else ("stimulus", "stimuli")))
    yield (
        f"sub-{plan.subject}: task {plan.task} in {plan.space}; {count(len(plan.trials), rows)} of {shown}, all with "
        "features"
    )
    yield f"  grid: {patterns.grid.describe()}; {patterns.mask.sum():,} in the mask"
    for run in patterns.runs:
        yield f"  {run.files.label}: {count(len(run.trials), rows)} kept"
        files = {
            "image": run.files.images[0],
            "events": run.files.events,
            "confounds": run.files.confounds,
            "mask": run.files.mask,
        }
        yield from (f"    {role:<10}{path.name}" for role, path in files.items() if path)
        yield from (f"    note: {message}" for message in run.warnings)
    for job in plan.jobs:
        if job.summary:
            yield f"  {job.title}: {job.summary}" + f"; {len(job.size.parts)} jobs" * bool(job.size.parts)
            yield from (f"    note: {message}" for message in job.warnings)
    yield from (f"  note: {message}" for message in patterns.warnings)
    yield f"  expected peak memory: {max(memory_estimates(plan).values()):.1f} GB for each core in use"


def participant_lines(output_dir: Path, plans: Sequence[ParticipantPlan]) -> Iterator[str]:
    """For each analysis, a table of one participant's regions, or of each participant's best."""
    best: dict[str, list[dict[str, object]]] = {}
    notes: dict[str, list[tuple[str, str]]] = {}
    for plan in plans:
        asked = {(job.metadata["Kind"], job.metadata["Atlas"] or "", job.metadata["Model"] or "") for job in plan.jobs}
        stored = [one for one in collect(output_dir / f"sub-{plan.subject}") if one.key[:2] == (plan.task, plan.space)]
        stored = [one for one in stored if one.key.run or one.key[2:5] in asked]
        for one in scored(stored):
            if len(plans) == 1:
                yield from _analysis_lines(one, f"sub-{plan.subject}: ")
            for measure in headline_measures(one) if len(plans) > 1 else ():
                best.setdefault(f"{one.key.title}: {measure}", []).append(_best(one, measure))
        for message in warnings_of(stored):
            # Notes that differ only in their counts are shown once.
            notes.setdefault(re.sub(r"\d[\d,]*", "", message), []).append((f"sub-{plan.subject}", message))
    for title, rows in best.items():
        yield f"\n{title}"
        yield from _table_lines(pd.DataFrame(rows), "participant")
    yield from [""] * bool(notes)
    for (subject, message), *alike in list(notes.values())[:12]:
        yield f"Note ({subject}{f', and {len(alike)} more like it' * bool(alike)}): {message}"
    yield from [f"... and {count(len(notes) - 12, 'more note')}, in the reports and sidecars"] * (len(notes) > 12)


def group_lines(output_dir: Path) -> Iterator[str]:
    analyses = scored(collect(output_dir / "group"))
    for one in analyses:
        yield from _analysis_lines(one, "")
    yield from (f"\nNote: {message}" for message in warnings_of(analyses))


def closing_lines(output_dir: Path, reports: Sequence[str], work_dir: Path) -> Iterator[str]:
    yield f"\nResults: {_short(output_dir)}"
    if made := [_short(output_dir / name) for name in reports if (output_dir / name).exists()]:
        yield f"Reports: {first_few(made, 2)}"
    yield f"Cache:   {_short(work_dir)} (safe to delete)"


def failure_lines(failures: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """Each cause once, with the participants that it stopped."""
    causes: dict[str, list[str]] = {}
    for subject, messages in failures.items():
        for message in dict.fromkeys(messages):
            causes.setdefault(message, []).append(f"sub-{subject}")
    yield from (f"nipype-rsa: error: {first_few(subjects, 8)}: {cause}" for cause, subjects in causes.items())
    if 0 < len(failed := [f"sub-{subject}" for subject, messages in failures.items() if messages]) < len(failures):
        yield (
            f"Failed: {', '.join(failed)}. The other {count(len(failures) - len(failed), 'participant')} had no "
            "problem."
        )


def _analysis_lines(one: Stored, prefix: str) -> Iterator[str]:
    measures = headline_measures(one)
    if not one.key.atlas:
        yield from (f"\n{prefix}{one.key.title}: {verdict(one, measure)}" for measure in measures)
        return
    scope = f" (p-values hold for {holds})" if (holds := one.metadata.get("HoldsFor")) else ""
    yield f"\n{prefix}{one.key.title}{scope}"
    others = [name for name in list(SHORT_NAMES)[:4] if name not in measures]
    columns = [prefix + name for name in measures for prefix in ("", "p_", "pfwe_")] + others
    table = one.scores.sort_values(measures[0], ascending=False).filter(["name", *columns])
    headings = (
        SHORT_NAMES
        | {"name": "Region"}
        | {f"{p}_{name}": label for name in measures for p, label in (("p", "p"), ("pfwe", "FWE p"))}
    )
    yield from _table_lines(table.rename(columns=headings), "region")


def _best(one: Stored, measure: str) -> dict[str, object]:
    top = one.scores.iloc[one.scores[measure].fillna(-np.inf).argmax()]
    row = {"Participant": f"sub-{one.subject}", "Best region": top.get("name", "peak"), "Score": top[measure]}
    if (corrected := one.scores.get(f"pfwe_{measure}")) is not None:
        row |= {"FWE p": top[f"pfwe_{measure}"], "Significant": f"{(corrected <= 0.05).sum():,} of {len(corrected):,}"}
    return row


def _table_lines(table: pd.DataFrame, noun: str) -> Iterator[str]:
    yield table.head(_MAX_ROWS).to_string(index=False, float_format="{:z.3f}".format, na_rep="n/a")
    if len(table) > _MAX_ROWS:
        yield f"... and {count(len(table) - _MAX_ROWS, f'more {noun}')}"


def _short(path: Path) -> str:
    return min(str(path), os.path.relpath(path), key=len)
