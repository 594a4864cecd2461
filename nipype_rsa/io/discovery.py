"""Finding each participant's runs with pybids, and pairing their files."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nipype_rsa.core.errors import InputError, first_few
from nipype_rsa.io.names import RUN_ENTITIES, SPACE_ENTITIES, entities, joined, natural_order, run_identity, stem

_IMAGE = r"sub-[^_.]+(_[a-z]+-[^_.]+)*_{}\.(nii|nii\.gz|func\.gii|dtseries\.nii|dscalar\.nii)"
_DERIVED_ONLY = ("space", "cohort", "res", "resolution", "den", "density", "desc", "hemi", "extension", "suffix")


@dataclass(frozen=True)
class RunFiles:
    """One run. ``images`` is its BOLD file, or its imported estimates."""

    images: tuple[Path, ...]
    events: Path | None
    confounds: Path | None
    mask: Path | None
    sidecars: tuple[Path, ...]

    @property
    def entities(self) -> dict[str, str]:
        return entities(self.images[0])

    @property
    def label(self) -> str:
        """What tells it from the participant's other runs."""
        return joined(self.entities, (key for key in RUN_ENTITIES if key not in ("sub", "task"))) or "run-1"


def find_derivatives(bids_dir: Path, given: Path | None) -> Path:
    """fMRIPrep's folder, in any letter case."""
    others = sorted(path for path in bids_dir.glob("derivatives/*") if path.is_dir())
    folder = given or next(
        (path for path in others if path.name.lower() == "fmriprep"), bids_dir / "derivatives/fmriprep"
    )
    if not folder.is_dir():
        hint = f"; the derivatives are {first_few(path.name for path in others)}" if others else ""
        raise InputError(f"{folder}: no such folder. Give fMRIPrep's outputs with --fmriprep-dir{hint}")
    return folder / "fmriprep" if (folder / "fmriprep").is_dir() and not participants_in(folder) else folder


def participants_in(folder: Path) -> list[str]:
    return sorted((path.name[4:] for path in folder.glob("sub-*") if path.is_dir()), key=natural_order)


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
        images = [path for path in _index(derived_dir, subjects, filters) if _is_analysable(path, suffix)]
        if not images:
            raise InputError(f"{derived_dir}: {_why_no_images(derived_dir, subjects, suffix, filters)}")
        self.task = choose("task", task, {entities(path).get("task", "") for path in images})
        images = [path for path in images if entities(path).get("task", "") == self.task]
        self.space = choose("space", space, {space_of(path) for path in images})
        self._images = _by_subject([path for path in images if space_of(path) == self.space])
        raw = _index(bids_dir, subjects, {key: value for key, value in filters.items() if key not in _DERIVED_ONLY})
        raw = [path for path in raw if re.search(r"^sub-.*_(bold\.nii(\.gz)?|events\.tsv)$", path.name)]
        self._raw = _by_subject([path for path in raw if entities(path).get("task", "") == self.task])

    def took_part(self, subject: str) -> bool:
        return bool(self._images[subject] or self._raw[subject])

    def runs(self, subject: str) -> list[RunFiles]:
        """In the order of their names, with numbers as numbers."""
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
        own_sidecar = [path for path in [image.with_name(stem(image) + ".json")] if path.exists()]
        sidecars = own_sidecar or self._inherited(image, "bold.json")
        return RunFiles(
            images=tuple(images),
            events=self._events(image),
            confounds=confounds[-1] if confounds else None,
            mask=masks[-1] if masks and image.name.endswith(("_bold.nii", ".nii.gz")) else None,
            sidecars=tuple(sidecars),
        )

    def _listing(self, folder: Path) -> dict[str, list[Path]]:
        """A folder's files by run."""
        if folder not in self._listings:
            self._listings[folder] = defaultdict(list)
            for path in sorted(folder.glob("sub-*")):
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
        named = [path for folder in folders for path in folder.glob(f"*_{ending}") if re.fullmatch(pattern, path.name)]
        return sorted((path for path in named if run_identity(path).items() <= run.items()), key=_specificity)

    def missing_events(self, run: RunFiles) -> InputError:
        others = [path.name for path in self._raw[run.entities["sub"]] if path.suffix == ".tsv"]
        hint = f"; its events files are {first_few(others)}" if others else ""
        return InputError(f"{run.images[0]}: no events file in {self.bids_dir} matches this run{hint}")


def _index(root: Path, subjects: Sequence[str], filters: Mapping[str, Any]) -> list[Path]:
    from bids.layout import BIDSLayout, BIDSLayoutIndexer, Query

    wanted = "|".join(map(re.escape, subjects))
    ignore = [re.compile(rf"^/(?!sub-({wanted})(/|$))"), re.compile(r"/(anat|fmap|dwi|figures|log|\.[^/]*)(/|$)")]
    indexer = BIDSLayoutIndexer(validate=False, index_metadata=False, ignore=ignore)
    layout = BIDSLayout(root, validate=False, config=["bids", "derivatives"], indexer=indexer)
    aliases = {"resolution": "res", "density": "den"}
    special = {None: Query.NONE, "*": Query.ANY}
    known = {name for config in layout.config.values() for name in config.entities}
    indexed, query = layout.get_entities(metadata=False), {}
    for key, value in filters.items():
        name, values = aliases.get(key, key), value if isinstance(value, list) else [value]
        if name not in known:
            raise InputError(
                f"--bids-filter-file names the unknown entity {key}; use pybids's long names, such as session"
            )
        if not all(item is None or isinstance(item, str | int) for item in values):
            raise InputError(f"--bids-filter-file must give {key} a label, a number, null or a list of those")
        if name not in indexed and None not in values:
            return []
        if name in indexed and name not in ("suffix", "datatype"):
            query[name] = [special.get(item, item) for item in values]
    try:
        found = layout.get(return_type="filename", **query)
    except ValueError as error:
        raise InputError(f"--bids-filter-file: {error}") from None
    return [root / Path(path).relative_to(layout.root) for path in found]


def _is_analysable(path: Path, suffix: str) -> bool:
    """Runs with no ``space`` are not aligned with each other, and single echoes and phases are not the signal."""
    found = entities(path)
    if not re.fullmatch(_IMAGE.format(suffix), path.name) or "space" not in found or "echo" in found:
        return False
    on_surface = path.name.endswith((".gii", ".dtseries.nii"))
    preprocessed = found.get("desc", "preproc" if on_surface else "") == "preproc" or suffix != "bold"
    return (
        preprocessed and found.get("part", "mag") == "mag" and (found.get("hemi", "L") == "L" or path.suffix != ".gii")
    )


def _why_no_images(root: Path, subjects: Sequence[str], suffix: str, filters: Mapping[str, Any]) -> str:
    paths = [path for subject in subjects for path in root.glob(f"sub-{subject}/**/func/*")]
    names = "\n".join(path.name for path in paths)
    if any(_is_analysable(path, suffix) for path in paths):
        return f"no image passes the filter {dict(filters)}"
    if suffix != "bold":
        return f"it has no *_space-*_{suffix} images, and no GLMsingle output"
    if re.search(r"_bold_space-.*_preproc", names):
        return "these outputs are from fMRIPrep before 1.2, which is not supported; run a newer version"
    if "desc-preproc_bold" in names:
        return "its runs are only in their own spaces; run fMRIPrep with --output-spaces T1w or a template"
    if "boldref" in names:
        return "it has no preprocessed BOLD, as after fMRIPrep's --level minimal; run it again with --level full"
    return "it has no preprocessed BOLD files of these participants"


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
