"""fMRIPrep's confounds tables."""

import re
import tempfile
import warnings
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError, blame, first_few
from nipype_rsa.core.options.steps import TrialModel
from nipype_rsa.io.files import read_json
from nipype_rsa.io.folders import is_there
from nipype_rsa.io.names import beside
from nipype_rsa.io.sources import InMemory, Source
from nipype_rsa.io.tables.text_tables import numeric_column, read_table

STRATEGIES = ("simple", "scrubbing", "compcor")
# fMRIPrep writes these only for the runs that need them.
_MAY_BE_ABSENT = ("motion_outlier*", "non_steady_state_outlier*", "cosine*")


class Confounds(NamedTuple):
    """The chosen regressors at every volume, which volumes to keep, and framewise displacement if it is known."""

    regressors: dict[str, np.ndarray]
    kept: np.ndarray
    displacement: np.ndarray | None = None
    #: What was censored and why, for messages.
    censored: tuple[str, ...] = ()

    @property
    def has_drift(self) -> bool:
        return any(name.startswith("cosine") for name in self.regressors)


def read_confounds(source: Source | None, model: TrialModel, n_volumes: int) -> Confounds:
    """Select the model's confounds, and censor non-steady-state volumes and those past its thresholds."""
    wanted = [name for name in model.confounds if name != "none"]
    kept = np.ones(n_volumes, dtype=bool)
    if source is None:
        if wanted or model.fd_threshold is not None:
            raise InputError("there is no confounds table for this run; give one, or use --confounds none")
        return Confounds({}, kept)
    table = read_table(source)
    with blame(source):
        if "RotX" in table:
            raise InputError("it is from fMRIPrep before 1.2, whose outputs are not supported; run a newer version")
        if re.fullmatch(r"[-+.\deE\s]+", table.columns[0]):
            raise InputError("it has no header. Save it with tabs between its columns, and name them")
        if len(table) != n_volumes:
            raise InputError(f"it has {len(table)} rows, but the run has {n_volumes} volumes")
        for name in _matching(table, "non_steady_state_outlier*"):
            kept &= _filled(table, name) == 0
        censored = []
        known = model.fd_threshold is not None or "framewise_displacement" in table
        displacement = np.nan_to_num(numeric_column(table, "framewise_displacement")) if known else None
        if displacement is not None and model.fd_threshold is not None:
            still = displacement <= model.fd_threshold
            if n_moved := np.count_nonzero(kept & ~still):
                censored.append(f"--fd-threshold {model.fd_threshold:g} censors {n_moved}")
            kept &= still
        names = []
        for name in wanted:
            if name not in STRATEGIES:
                names += _matching(table, name)
                continue
            if isinstance(source, InMemory):
                raise InputError(f"the strategy {name} needs fMRIPrep's own file; give its path, or name the columns")
            columns, unscrubbed = _strategy(source, name, n_volumes)
            if n_scrubbed := np.count_nonzero(kept & ~unscrubbed):
                censored.append(f"--confounds {name} censors {n_scrubbed} for motion or DVARS ({_medians(table)})")
            names += columns
            kept &= unscrubbed
        regressors = {name: _filled(table, name) for name in dict.fromkeys(names)}
        return Confounds(regressors, kept, displacement, tuple(censored))


def _medians(table: pd.DataFrame) -> str:
    names = [name for name in ("framewise_displacement", "std_dvars") if name in table]
    return ", ".join(f"the median {name} is {np.nanmedian(numeric_column(table, name)):.2f}" for name in names)


def _matching(table: pd.DataFrame, pattern: str) -> list[str]:
    names = [name for name in table.columns if name == pattern or fnmatchcase(name, pattern)]
    if not names and pattern not in _MAY_BE_ABSENT:
        raise InputError(f"no column matches the confound {pattern!r}; its columns are {first_few(table.columns, 8)}")
    return names


def _filled(table: pd.DataFrame, name: str) -> np.ndarray:
    values = numeric_column(table, name)
    # Derivatives and displacements have no first value.
    values[0] = values[1] if np.isnan(values[0]) else values[0]
    if (missing := np.flatnonzero(~np.isfinite(values[1:]))).size:
        row = missing[0] + 1
        raise InputError(f"column {name} has no value in row {row + 1} (line {table.index[row]})")
    return values


def _strategy(path: Path, strategy: str, n_volumes: int) -> tuple[list[str], np.ndarray]:
    """The columns of one of nilearn's strategies, and the volumes that it keeps."""
    from nilearn.interfaces.fmriprep import load_confounds_strategy

    if strategy == "compcor" and is_there(sidecar := beside(path, ".json")):
        # nilearn would call one that it cannot read missing.
        read_json(sidecar)
    # nilearn finds the table from the name of an image, and knows only some of the names that fMRIPrep writes.
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for source in (path, beside(path, ".json")):
            Path(folder, f"sub-x_task-x_desc-confounds_timeseries{source.suffix}").symlink_to(source.absolute())
        try:
            chosen, sample_mask = load_confounds_strategy(f"{folder}/sub-x_task-x_desc-preproc_bold.nii.gz", strategy)
        except (KeyError, ValueError, OSError) as error:
            raise InputError(f"it lacks what nilearn's strategy {strategy!r} needs: {error}") from None
    kept = np.ones(n_volumes, dtype=bool) if sample_mask is None else np.isin(np.arange(n_volumes), sample_mask)
    # CompCor's components were computed after fMRIPrep's own filter; the other strategies take --high-pass.
    return [name for name in chosen.columns if strategy == "compcor" or not name.startswith("cosine")], kept
