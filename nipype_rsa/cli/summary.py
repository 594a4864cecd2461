"""What the command prints: the dry run, the closing table and the failures."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pandas as pd

from nipype_rsa.core.errors import count, first_few
from nipype_rsa.core.inference.p_values import ALPHA
from nipype_rsa.core.inference.procedure import forecast
from nipype_rsa.core.options.metrics import MAIN_CEILING, MAIN_METRICS
from nipype_rsa.core.options.pairs import FEW_MODELS
from nipype_rsa.io.derivatives.findings import (
    SHORT_NAMES,
    best_first,
    best_place,
    headline_measures,
    profile_table,
    profiles,
    score_headings,
    topics_of,
    verdict,
    warnings_of,
)
from nipype_rsa.io.derivatives.keys import Key
from nipype_rsa.io.derivatives.profiles import ModelProfile
from nipype_rsa.io.derivatives.stored import Stored, collect, scored
from nipype_rsa.workflows.participant import memory_estimates
from nipype_rsa.workflows.plan import ParticipantPlan

_MAX_ROWS = 8
_MAX_NOTES = 12


def plan_lines(plan: ParticipantPlan) -> Iterator[str]:
    assert plan.patterns
    patterns, n_shown = plan.patterns, plan.trials["stimulus"].nunique()
    rows, shown = (
        ("volume", count(n_shown, "film")) if patterns.t_r else ("trial", count(n_shown, "stimulus", "stimuli"))
    )
    trials = f"{count(len(plan.trials), rows)} of {shown}, all with features"
    yield f"sub-{plan.subject}: task {plan.task} in {plan.space}; {trials}"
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
        split = f"; {len(job.size.parts)} jobs" if job.size.parts else ""
        for output in (output for output in job.outputs if output.summary):
            yield f"  {output.key.title}: {output.summary}{split}"
            yield from (f"    note: {message}" for message in output.warnings)
    yield from (f"  note: {message}" for message in patterns.warnings)
    yield f"  expected peak memory: {max(memory_estimates(plan).values()):.1f} GB for each core in use"


def forecast_lines(plans: Sequence[ParticipantPlan], n_cores: int) -> Iterator[str]:
    if seconds := sum(job.permutation_seconds for plan in plans for job in plan.jobs):
        yield forecast(seconds, n_cores)


def participant_lines(output_dir: Path, plans: Sequence[ParticipantPlan]) -> Iterator[str]:
    """For each analysis, a table of one participant's regions, or of each participant's best."""
    stored = {plan.subject: _stored_by(plan, output_dir) for plan in plans}
    everything = [one for own in stored.values() for one in own]
    if len(plans) == 1:
        yield from _result_lines(everything, f"sub-{plans[0].subject}: ")
    else:
        yield from _best_region_lines(
            [one for own in stored.values() for one in scored(own) if not one.key.is_comparison]
        )
    yield from _note_lines(stored)


def group_lines(output_dir: Path) -> Iterator[str]:
    stored = collect(output_dir / "group")
    yield from _result_lines(stored, "")
    yield from (f"\nNote: {message}" for message in warnings_of([*scored(stored), *profiles(stored)]))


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
        others = count(len(failures) - len(failed), "participant")
        yield f"Failed: {', '.join(failed)}. The other {others} had no problem."


def _stored_by(plan: ParticipantPlan, output_dir: Path) -> list[Stored]:
    """The runs and analyses of this call, with their comparisons, and without those of earlier calls."""
    asked = {output.key for job in plan.jobs for output in job.outputs}
    fitted = {key._replace(model="") for key in asked if key.kind == "feature"}

    def is_of_this_call(key: Key) -> bool:
        if key.is_comparison or key.is_profile:
            return key._replace(kind="feature", model="") in fitted
        return key in asked or (bool(key.run) and key.scope == (plan.task, plan.space))

    return [one for one in collect(output_dir / f"sub-{plan.subject}") if is_of_this_call(one.key)]


def _result_lines(stored: Sequence[Stored], prefix: str) -> Iterator[str]:
    """A table for each analysis; or a line, where there are many feature sets."""
    n_sets = Counter(one.key._replace(model="") for one in stored if one.key.kind == "feature")
    for one in scored(stored):
        yield from _analysis_lines(one, prefix, is_brief=n_sets[one.key._replace(model="")] > FEW_MODELS)
    for one in profiles(stored):
        profile = ModelProfile.read(one)
        yield f"\n{prefix}{one.key.title}: {profile.verdict(one.places.noun, one.metadata['HoldsFor'])}"
        if one.places.are_listed:
            yield from _table_lines(profile_table(profile, with_scores=len(profile.models) <= FEW_MODELS), "region")


def _best_region_lines(analyses: Sequence[Stored]) -> Iterator[str]:
    tables: dict[str, list[dict[str, object]]] = defaultdict(list)
    for one in analyses:
        for measure in headline_measures(one):
            tables[f"{one.key.title}: {measure}"].append(_best_row(one, measure))
    for title, rows in tables.items():
        yield f"\n{title}"
        yield from _table_lines(pd.DataFrame(rows), "participant")


def _note_lines(stored: Mapping[str, Sequence[Stored]]) -> Iterator[str]:
    """Notes that differ only in their counts are shown once."""
    notes: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for subject, own in stored.items():
        for message, about in topics_of(own).items():
            notes[re.sub(r"\d[\d,]*", "", message)].append((subject, about + message))
    if notes:
        yield ""
    for (subject, message), *alike in list(notes.values())[:_MAX_NOTES]:
        others = f", and {len(alike)} more like it" if alike else ""
        yield f"Note (sub-{subject}{others}): {message}"
    if len(notes) > _MAX_NOTES:
        yield f"... and {count(len(notes) - _MAX_NOTES, 'more note')}, in the reports and sidecars"


def _analysis_lines(one: Stored, prefix: str, is_brief: bool) -> Iterator[str]:
    measures = headline_measures(one)
    if is_brief or not one.places.are_listed:
        yield from (f"\n{prefix}{one.key.title}: {verdict(one, measure)}" for measure in measures)
        return
    scope = f" (p-values hold for {holds})" if (holds := one.metadata.get("HoldsFor")) else ""
    yield f"\n{prefix}{one.key.title}{scope}"
    headings = score_headings(measures, "p", "pfwe")
    headings |= {name: heading for name, heading in SHORT_NAMES.items() if name in (*MAIN_METRICS, MAIN_CEILING)}
    table = best_first(one, measures[0]).filter(list(headings))
    yield from _table_lines(table.rename(columns=headings), "region")


def _best_row(one: Stored, measure: str) -> dict[str, object]:
    place, best = best_place(one, measure)
    row = {"Participant": one.owner, "Best region" if one.places.are_listed else "Peak": place, "Score": best[measure]}
    if (corrected := one.scores.get(f"pfwe_{measure}")) is not None:
        row |= {
            "FWE p": best[f"pfwe_{measure}"],
            "Significant": f"{(corrected <= ALPHA).sum():,} of {len(corrected):,}",
        }
    return row


def _table_lines(table: pd.DataFrame, noun: str) -> Iterator[str]:
    yield table.head(_MAX_ROWS).to_string(index=False, float_format="{:z.3f}".format, na_rep="n/a")
    if len(table) > _MAX_ROWS:
        yield f"... and {count(len(table) - _MAX_ROWS, f'more {noun}')}"


def _short(path: Path) -> str:
    return min(str(path), os.path.relpath(path), key=len)
