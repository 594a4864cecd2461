"""The times of volumes, and of films within runs."""

import json

import numpy as np
import pytest

from nipype_rsa import InputError
from nipype_rsa.io.bids.discovery import Dataset
from nipype_rsa.io.runs.events import read_events
from nipype_rsa.io.runs.showings import film_offsets
from nipype_rsa.io.runs.timing import Timing


def test_old_gifti_names_take_their_timing_from_the_volume(tmp_path):
    (func := tmp_path / "fmriprep/sub-01/func").mkdir(parents=True)
    for side in "LR":
        (func / f"sub-01_task-a_run-01_space-fsaverage5_hemi-{side}.func.gii").touch()
    for run in (1, 2):
        timing = {"RepetitionTime": run, "StartTime": run / 2}
        (func / f"sub-01_task-a_run-0{run}_space-T1w_desc-preproc_bold.json").write_text(json.dumps(timing))
    (run,) = Dataset(tmp_path, tmp_path / "fmriprep", ["01"], {}, None, None).runs("01")
    timing = Timing(run.images[0], run.sidecars)
    assert (timing.repetition_time(), timing.start_time()) == (1, 0.5)
    (right := next(func.glob("*hemi-R*"))).unlink()
    right.symlink_to("never/fetched")
    with pytest.raises(InputError, match=r"hemi-R\.func\.gii: it is a link"):
        Dataset(tmp_path, tmp_path / "fmriprep", ["01"], {}, None, None).runs("01")


def test_a_correction_to_an_unknown_time_is_refused(tmp_path):
    (sidecar := tmp_path / "bold.json").write_text('{"SliceTimingCorrected": true}')
    with pytest.raises(InputError, match="--start-time"):
        Timing(tmp_path / "bold.nii", [sidecar]).start_time()


@pytest.mark.parametrize(
    ("rows", "length", "offsets"),
    [
        ("0 13 music, 15 422 story", 450, [0, 15]),
        ("5 60 part, 65 60 part, 125 60 part", 180, [0, 60, 120]),
        ("0 60 film, 64 60.02 film, 130 20 film", 60, [0, 0, 0]),
        ("0 13 film, 15 422 film", 422, [0, 0]),
        ("0 2 cue, 2 10 film", 10, [0, 0]),
        ("0 60 film, 64 60 film", None, [0, 0]),
        ("0 13 music, 15 422 story", None, None),
        ("0 100 part, 160 100 part", 200, None),
        ("0 300 film, 330 300 film", 600, None),
        ("0 300 film, 305 300 film", 600, None),
        ("0 300 film, 330 300 film", 580, None),
        ("0 300 film, 330 300 film", 640, None),
        ("0 80 film, 100 120 film", 300, None),
        ("0 300 film, 330 300 film", 630, [0, 330]),
        ("0 13 music, 15 422 story", 425, [0, 15]),
        ("0 20 scene, 100 30 scene, 260 25 scene", 300, [0, 100, 260]),
        ("0 10 excerpt, 12 10 excerpt", 200, None),
    ],
)
def test_consecutive_rows_are_parts_or_repeats(tmp_path, rows, length, offsets):
    lines = ["onset duration trial_type stim_file", *(f"{row} a.wav" for row in rows.split(", "))]
    (path := tmp_path / "events.tsv").write_text("\n".join(lines).replace(" ", "\t"))
    lengths = {"a.wav": length} if length else {}
    if offsets is None:
        with pytest.raises(InputError, match="Add a column film_offset"):
            film_offsets(read_events(path), lengths, 1.5)
        offsets = [0, 7]
        stated = (f"{line} {cell}" for line, cell in zip(lines, ["film_offset", *offsets], strict=True))
        path.write_text("\n".join(stated).replace(" ", "\t"))
    np.testing.assert_allclose(film_offsets(read_events(path, select=["trial_type!=cue"]), lengths, 1.5), offsets)
