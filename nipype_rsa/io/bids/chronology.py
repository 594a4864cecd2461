"""The order in which a participant's runs were acquired."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from nipype_rsa.io.bids.discovery import RunFiles
from nipype_rsa.io.folders import is_there
from nipype_rsa.io.names import entities, joined, natural_order, run_identity
from nipype_rsa.io.runs.timing import merged_sidecars
from nipype_rsa.io.tables.text_tables import read_table


def acquisition_order(runs: Sequence[RunFiles], bids_dir: Path) -> list[int] | None:
    """The places of these runs, first to last. None if their numbers and times do not tell, or disagree."""
    by_session: dict[str, list[int]] = {}
    for place, run in enumerate(runs):
        by_session.setdefault(run.entities.get("ses", ""), []).append(place)
    metadata = [merged_sidecars(run.raw_sidecars) for run in runs]
    times = [
        _scan_time(run, bids_dir) or _timestamp(own.get("AcquisitionDateTime"))
        for run, own in zip(runs, metadata, strict=True)
    ]
    sessions = list(by_session)
    starts = [times[places[0]] or _session_time(runs[places[0]], bids_dir) for places in by_session.values()]
    is_numbered = len({re.sub(r"\d+", "0", name) for name in sessions}) == 1
    # Anonymising often sets every date to a first of January, and the hours of different days say nothing.
    dates = [start.normalize() if start and start.day_of_year == 1 else start for start in starts]
    session_order = _agreed_order([natural_order(name) if is_numbered else None for name in sessions], dates)
    if session_order is None:
        return None
    order = []
    for places in (by_session[sessions[k]] for k in session_order):
        numbers = [runs[place].entities.get("run", "") for place in places]
        within = _agreed_order(
            [int(number) if number.isdigit() else None for number in numbers],
            [times[place] for place in places],
            [_timestamp(metadata[place].get("AcquisitionTime"), "2000-01-01T") for place in places],
        )
        if within is None:
            return None
        order += [places[k] for k in within]
    return order


def _agreed_order(*evidence: Sequence[Any]) -> list[int] | None:
    """The order that every complete list of distinct keys gives."""
    n_items = len(evidence[0])
    if n_items == 1:
        return [0]
    telling = [keys for keys in evidence if None not in keys and len(set(map(str, keys))) == n_items]
    orders = {tuple(sorted(range(n_items), key=keys.__getitem__)) for keys in telling}
    return list(orders.pop()) if len(orders) == 1 else None


def _scan_time(run: RunFiles, bids_dir: Path) -> pd.Timestamp | None:
    name, identity = joined(run.entities, ("sub", "ses")), run_identity(run.images[0])
    for file, time in _times_in(bids_dir / name.replace("_", "/") / f"{name}_scans.tsv", "filename"):
        if "_bold." in file and run_identity(file) == identity:
            return time
    return None


def _session_time(run: RunFiles, bids_dir: Path) -> pd.Timestamp | None:
    found = entities(run.images[0])
    path = bids_dir / f"sub-{found['sub']}" / f"sub-{found['sub']}_sessions.tsv"
    return dict(_times_in(path, "session_id")).get(f"ses-{found['ses']}") if "ses" in found else None


def _times_in(path: Path, column: str) -> list[tuple[str, pd.Timestamp | None]]:
    if not is_there(path) or not {column, "acq_time"} <= set(table := read_table(path)):
        return []
    return list(zip(table[column], map(_timestamp, table["acq_time"]), strict=True))


def _timestamp(text: Any, date: str = "") -> pd.Timestamp | None:
    time = pd.to_datetime(f"{date}{text}", format="ISO8601", errors="coerce", utc=True)
    return None if pd.isna(time) else time
