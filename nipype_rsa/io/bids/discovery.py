"""Each participant's runs, with their files paired."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from nipype_rsa.core.errors import InputError, first_few
from nipype_rsa.io.bids.listing import Filters, functional_files, is_analysable, why_no_images
from nipype_rsa.io.files import check_present
from nipype_rsa.io.folders import entries_of, is_folder, is_there
from nipype_rsa.io.names import RUN_ENTITIES, SPACE_ENTITIES, entities, joined, natural_order, run_identity, stem

_DERIVED_ONLY = ("space", "cohort", "res", "resolution", "den", "density", "desc", "hemi", "extension", "suffix")


@dataclass(frozen=True)
class RunFiles:
    """One run. ``images`` is its BOLD file, or its imported estimates."""

    images: tuple[Path, ...]
    events: Path | None
    confounds: Path | None
    mask: Path | None
    sidecars: tuple[Path, ...]
    #: Those of the raw run. They are read only for what `sidecars` lack.
    raw_sidecars: tuple[Path, ...] = ()

    @property
    def entities(self) -> dict[str, str]:
        return entities(self.images[0])

    @property
    def label(self) -> str:
        """What tells it from the participant's other runs."""
        return joined(self.entities, (key for key in RUN_ENTITIES if key not in ("sub", "task"))) or "run-1"


def find_derivatives(bids_dir: Path, given: Path | None) -> Path:
    """fMRIPrep's folder, in any letter case."""
    others = [] if given else list(filter(is_folder, entries_of(bids_dir / "derivatives")))
    folder = given or next(
        (path for path in others if path.name.lower() == "fmriprep"), bids_dir / "derivatives/fmriprep"
    )
    if not is_there(folder):
        hint = f"; the derivatives are {first_few(path.name for path in others)}" if others else ""
        raise InputError(f"{folder}: no such folder. Give fMRIPrep's outputs with --fmriprep-dir{hint}")
    return folder / "fmriprep" if not participants_in(folder) and is_there(folder / "fmriprep") else folder


def participants_in(folder: Path) -> list[str]:
    folders = (path for path in entries_of(folder) if path.name.startswith("sub-") and is_folder(path))
    return sorted((path.name[4:] for path in folders), key=natural_order)


def space_of(path: Path) -> str:
    """As fMRIPrep's ``--output-spaces`` writes it: ``MNI152NLin6Asym:res-2``."""
    found = entities(path)
    return ":".join([found["space"], *(f"{key}-{found[key]}" for key in SPACE_ENTITIES[1:] if key in found)])


class Dataset:
    """The functional files of some participants, raw and derived."""

    def __init__(
        self,
        bids_dir: Path,
        derived_dir: Path,
        subjects: Sequence[str],
        filters: Mapping[str, Any],
        task: str | None,
        space: str | None,
        suffix: str = "bold",
    ) -> None:
        self.bids_dir, self.derived_dir, self.suffix = bids_dir, derived_dir, suffix
        self._listings: dict[Path, dict[str, list[Path]]] = {}
        self._entries = cache(entries_of)
        self._unreadable: dict[str, InputError] = {}
        derived, keep = self._files(derived_dir, subjects), Filters(filters).keep
        images = [path for path in derived if is_analysable(path, suffix) and keep(path)]
        if not images:
            no_images = InputError(f"{derived_dir}: {why_no_images(derived, suffix, filters)}")
            raise next(iter(self._unreadable.values()), no_images)
        self.task = choose("task", task, {entities(path).get("task", "") for path in images})
        images = [path for path in images if entities(path).get("task", "") == self.task]
        self.space = choose("space", space, {space_of(path) for path in images})
        self._images = _by_subject([path for path in images if space_of(path) == self.space])
        keep = Filters({key: value for key, value in filters.items() if key not in _DERIVED_ONLY}).keep
        raw = [path for path in self._files(bids_dir, subjects) if keep(path)]
        raw = [path for path in raw if re.search(r"^sub-.*_(bold\.nii(\.gz)?|events\.tsv)$", path.name)]
        self._raw = _by_subject([path for path in raw if entities(path).get("task", "") == self.task])

    def _files(self, root: Path, subjects: Sequence[str]) -> list[Path]:
        """A folder that cannot be read stops only its own participant."""
        files = []
        for subject in subjects:
            try:
                files += functional_files(root, subject)
            except InputError as error:
                self._unreadable.setdefault(subject, error)
        return files

    def took_part(self, subject: str) -> bool:
        return bool(self._images[subject] or self._raw[subject]) or subject in self._unreadable

    def events_of_others(self, subjects: Sequence[str]) -> Iterator[Path]:
        """The task's events files in all folders but those of these participants."""
        for other in participants_in(self.bids_dir):
            for path in self._files(self.bids_dir, [other]) if other not in subjects else ():
                if path.name.endswith("_events.tsv") and entities(path).get("task", "") == self.task:
                    yield path

    def runs(self, subject: str) -> list[RunFiles]:
        """In the order of their names, with numbers as numbers."""
        if subject in self._unreadable:
            raise self._unreadable[subject]
        by_run = defaultdict(list)
        for path in self._images[subject]:
            by_run[joined(run_identity(path), (key for key in RUN_ENTITIES if key not in ("rec", "ce")))].append(path)
        if not by_run:
            raise InputError(
                f"{self.derived_dir / f'sub-{subject}'}: it has no run of task {self.task} in {self.space}"
            )
        derived = [run_identity(paths[0]) for paths in by_run.values()]
        for path in self._raw[subject]:
            own = {key: value for key, value in run_identity(path).items() if key not in ("rec", "ce")}
            if not any(own.items() <= run.items() for run in derived):
                raise InputError(
                    f"{path}: this run has no image in {self.space} in {self.derived_dir}, which has only "
                    f"{first_few(by_run)}. Preprocess it, or leave it out with --bids-filter-file"
                )
        return [self._paired(by_run[name]) for name in sorted(by_run, key=natural_order)]

    def _paired(self, images: list[Path]) -> RunFiles:
        # An uncompressed copy beside fMRIPrep's own file is the same image.
        images = sorted(path for path in images if path.with_name(path.name + ".gz") not in images)
        kinds = {re.sub(r"_desc-[^_]+", "", path.name) if self.suffix != "bold" else path.name for path in images}
        if len(kinds) > 1:
            names = first_few(path.name for path in images)
            raise InputError(f"{images[0].parent}: one run has several images: {names}. Choose with --bids-filter-file")
        image = images[0]
        siblings = self._listing(image.parent)[joined(run_identity(image), RUN_ENTITIES)]
        siblings = [path for path in siblings if "echo" not in entities(path) and entities(path).get("part") != "phase"]
        confounds = [
            path for path in siblings if re.search(r"_desc-confounds_(timeseries|regressors)\.tsv$", path.name)
        ]
        masks = [
            path
            for path in siblings
            if re.search(r"_space-.*_desc-brain_mask\.nii(\.gz)?$", path.name) and space_of(path) == self.space
        ]
        for right in (path.with_name(path.name.replace("_hemi-L", "_hemi-R")) for path in images):
            if is_there(right):
                check_present(right)
        own_sidecar, raw_sidecars = image.with_name(stem(image) + ".json"), self._inherited(image, "bold.json")
        return RunFiles(
            images=tuple(images),
            events=self._events(image),
            confounds=confounds[-1] if confounds else None,
            mask=masks[-1] if masks and image.name.endswith(("_bold.nii", ".nii.gz")) else None,
            sidecars=(own_sidecar,) if is_there(own_sidecar) else tuple(raw_sidecars),
            raw_sidecars=tuple(raw_sidecars),
        )

    def _listing(self, folder: Path) -> dict[str, list[Path]]:
        """A folder's files by run."""
        if folder not in self._listings:
            self._listings[folder] = defaultdict(list)
            for path in entries_of(folder):
                self._listings[folder][joined(run_identity(path), RUN_ENTITIES)].append(path)
        return self._listings[folder]

    def _events(self, image: Path) -> Path | None:
        found = self._inherited(image, "events.tsv")
        rivals = [path for path in found if _specificity(path) == _specificity(found[-1])]
        if len(rivals) > 1:
            raise InputError(f"{image}: it matches several events files: {first_few(rivals)}")
        return found[-1] if found else None

    def _inherited(self, image: Path, ending: str) -> list[Path]:
        """The raw files that apply to a run under BIDS's inheritance, the most specific last."""
        run = run_identity(image)
        folders = [self.bids_dir]
        for name in (f"sub-{run['sub']}", *([f"ses-{run['ses']}"] if "ses" in run else []), "func"):
            folders.append(folders[-1] / name)
        pattern = rf"(({'|'.join(RUN_ENTITIES)})-[^_.]+_|echo-1_|part-mag_)+{re.escape(ending)}"
        entries = (path for folder in folders for path in self._entries(folder) if path.name.endswith(ending))
        named = [path for path in entries if re.fullmatch(pattern, path.name)]
        return sorted((path for path in named if run_identity(path).items() <= run.items()), key=_specificity)

    def missing_events(self, run: RunFiles) -> InputError:
        others = [path.name for path in self._raw[run.entities["sub"]] if path.suffix == ".tsv"]
        hint = f"; its events files are {first_few(others)}" if others else ""
        return InputError(f"{run.images[0]}: no events file in {self.bids_dir} matches this run{hint}")


def choose(what: str, asked: str | None, found: set[str]) -> str:
    """The one task or space that fits what was asked for."""
    asked = asked and asked.removeprefix(f"{what}-")
    fitting = [name for name in found if asked is None or set(re.split("[:_]", asked)) <= set(name.split(":"))]
    if asked in found or len(fitting) == 1:
        return asked if asked in found else fitting[0]
    problem = f"there are several {what}s" if fitting else f"there is no {what} {asked}"
    raise InputError(f"{problem}; choose one with --{what}: {', '.join(sorted(fitting or found))}")


def _by_subject(paths: Sequence[Path]) -> dict[str, list[Path]]:
    grouped = defaultdict(list)
    for path in paths:
        grouped[entities(path).get("sub", "")].append(path)
    return grouped


def _specificity(path: Path) -> tuple[int, int]:
    return len(path.parts), len(run_identity(path))
