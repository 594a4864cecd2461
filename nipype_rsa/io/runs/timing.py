"""When a run's volumes were taken: its TR, and the time to which its slices were corrected."""

import re
import tomllib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from nipype_rsa.core.errors import InputError, blame
from nipype_rsa.io.files import read_json, reading
from nipype_rsa.io.folders import entries_of, files_under, is_there
from nipype_rsa.io.names import entities, run_identity

_FIRST_WITH_START_TIME = (20, 2, 4)
_WAY_OUT = "Give the time of the first volume with --start-time: 0 without slice-timing correction, or about TR/2"


def merged_sidecars(paths: Sequence[str | Path]) -> dict[str, Any]:
    """Later ones win."""
    return {key: value for path in paths for key, value in read_json(path).items()}


class Timing:
    """What a run's sidecars say. Other files are read only for what those lack."""

    def __init__(
        self, image: str | Path, sidecars: Sequence[str | Path], raw_sidecars: Sequence[str | Path] = ()
    ) -> None:
        self.image, self.sidecars, self.raw_sidecars = Path(image), sidecars, raw_sidecars
        self._own = merged_sidecars(sidecars)
        #: How the start time was found, if no sidecar states it.
        self.notes: list[str] = []

    def repetition_time(self) -> float | None:
        """In seconds. None if the run has no sidecar at all."""
        key = "RepetitionTime"
        t_r = (self._stating(key) or self._raw).get(key)
        if t_r is None and not self.sidecars:
            return None
        if not (isinstance(t_r, int | float) and 0 < t_r < 100):
            raise InputError(f"{self._source}: {key} must be a number of seconds; it is {t_r or 'missing'}")
        return float(t_r)

    def start_time(self) -> float:
        """The time of the first volume, in seconds."""
        stated = self._stating("StartTime", "SliceTimingCorrected")
        if not stated:
            with blame(self.image):
                return self._unstated_start()
        if stated.get("SliceTimingCorrected") and "StartTime" not in stated:
            raise InputError(f"{self._source}: it has SliceTimingCorrected, but no StartTime. {_WAY_OUT}")
        start = stated.get("StartTime", 0)
        if not isinstance(start, int | float) or not np.isfinite(start):
            raise InputError(f"{self._source}: StartTime must be a number of seconds; it is {start!r}")
        return float(start)

    @property
    def _source(self) -> str | Path:
        return self.sidecars[-1] if self.sidecars else self.image

    @cached_property
    def _raw(self) -> dict[str, Any]:
        return merged_sidecars(self.raw_sidecars) | self._own

    @property
    def _is_preprocessed(self) -> bool:
        found = entities(self.image)
        return "sub" in found and ("space" in found or found.get("desc") == "preproc")

    def _stating(self, *keys: str) -> dict[str, Any]:
        """The metadata that has any of these keys: the image's own, or that of the same run in another space."""
        if any(key in self._own for key in keys):
            return self._own
        for path in entries_of(self.image.parent) if self._is_preprocessed else ():
            is_sibling = path.name.endswith("_bold.json") and run_identity(path) == run_identity(self.image)
            if is_sibling and entities(path).get("desc", "preproc") == "preproc":
                metadata = read_json(path)
                if any(key in metadata for key in keys):
                    return metadata
        return {}

    def _unstated_start(self) -> float:
        """Before 20.2.4, fMRIPrep left 3dTshift at its default, which is the mean of the slices' times."""
        if not self._is_preprocessed:
            return 0.0
        slices = self._raw.get("SliceTiming")
        if self.raw_sidecars and not slices:
            return 0.0
        subject = f"sub-{entities(self.image)['sub']}"
        folder = next((parent for parent in self.image.parents if parent.name == subject), None)
        version = folder and _fmriprep_version(folder.parent)
        if not version and not slices:
            return 0.0
        if folder and _skipped_correction(folder, self.image):
            return 0.0
        if not version or version >= _FIRST_WITH_START_TIME:
            raise InputError(f"no sidecar says whether its slice timing was corrected, or to what time. {_WAY_OUT}")
        if not slices:
            raise InputError(
                "fMRIPrep before 20.2.4 corrects slice timing without writing StartTime, and there is no raw sidecar "
                f"to give the SliceTiming. {_WAY_OUT}"
            )
        t_r = self.repetition_time() or np.inf
        if not (isinstance(slices, list) and all(isinstance(t, int | float) and 0 <= t <= t_r for t in slices)):
            raise InputError(f"its SliceTiming must be a list of seconds within the TR. {_WAY_OUT}")
        start = round(float(np.mean(slices)), 6)
        self.notes.append(
            f"fMRIPrep before 20.2.4 writes no StartTime, so it is the mean of the raw SliceTiming: {start:g} s."
        )
        return start


def _fmriprep_version(root: Path) -> tuple[int, ...] | None:
    if not is_there(path := root / "dataset_description.json"):
        return None
    description = read_json(path)
    with reading(path):
        for tool in (*description.get("GeneratedBy", ()), description.get("PipelineDescription", {})):
            numbers = re.match(r"v?(\d+)\.(\d+)\.(\d+)", str(tool.get("Version")))
            if numbers and tool.get("Name", "").casefold() == "fmriprep":
                return tuple(map(int, numbers.groups()))
    return None


def _skipped_correction(folder: Path, image: Path) -> bool:
    """Whether fMRIPrep left the slices alone, by the run's summary, the participant's report, or its last settings."""
    files = list(files_under(folder, ("anat", "func")))
    summaries = [path for path in files if path.name.endswith("_desc-summary_bold.html")]
    reports = [path for path in summaries if run_identity(path) == run_identity(image)]
    for path in filter(is_there, (*reports, folder.with_name(f"{folder.name}.html"))):
        with reading(path):
            answers = set(re.findall(rb"Slice timing correction: (\w+)", path.read_bytes()))
        # A participant's report covers all tasks, and those may differ.
        if len(answers) == 1:
            return answers != {b"Applied"}
    if settings := [path for path in files if path.name == "fmriprep.toml"]:
        with reading(settings[-1]):
            workflow = tomllib.loads(settings[-1].read_text(encoding="utf-8")).get("workflow", {})
        return "slicetiming" in workflow.get("ignore", ())
    return False
