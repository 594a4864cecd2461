"""A result that knows where its regions are: its tables, images and figures, and its files."""

import glob
import html
import json
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nipype_rsa.api.arguments import optional_source
from nipype_rsa.core.errors import InputError, count, first_few, warn_of
from nipype_rsa.core.options.metrics import MAIN_CEILING, MAIN_METRICS
from nipype_rsa.core.options.steps import PermutationOptions
from nipype_rsa.core.rdm.rdms import RDMs
from nipype_rsa.core.results import Result
from nipype_rsa.io.derivatives import hdf5
from nipype_rsa.io.derivatives.findings import best_first, headline_measures, score_headings, verdict
from nipype_rsa.io.derivatives.hdf5 import load_predictions, load_rdm_vectors, load_rdms
from nipype_rsa.io.derivatives.keys import Key
from nipype_rsa.io.derivatives.outputs import Outputs
from nipype_rsa.io.derivatives.publishing import publish
from nipype_rsa.io.derivatives.result_files import write_atlas, write_result, write_run_scores
from nipype_rsa.io.derivatives.stored import Stored, plainly_named, read_sidecar
from nipype_rsa.io.files import json_text
from nipype_rsa.io.images.places import Places

if TYPE_CHECKING:
    from nipype_rsa.reports.style import Figure

# Fields of a sidecar that a result has elsewhere, or that are about one file.
_NOT_METADATA = ("Settings", "Warnings", "RowCount", "Measure", "Statistic", "Region")
_SHOWN_ROWS = 12


@dataclass(eq=False, repr=False, kw_only=True)
class AnalysisResult(Result):
    """What `analyze` and `group_test` return: a `Result` whose regions have names and places.

    ``result["V1"]`` is the row of that region. A searchlight's scores are indexed by each centre's place in the image,
    flattened in C order.

    Attributes
    ----------
    metadata : dict
        What its sidecars say, beyond ``settings`` and ``warnings``. A group's has ``Participants`` and ``HoldsFor``.
    """

    places: Places
    metadata: dict[str, Any]
    #: The participant's label, if it came from their derivatives, and what messages call them.
    subject: str = ""
    owner: str = ""
    #: The name of the best region, with its predicted and observed RDMs.
    best_rdms: tuple[str, RDMs] | None = None
    #: The runs, if each is a fold.
    held_out_runs: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, result: Result, places: Places, metadata: dict[str, Any], test: PermutationOptions) -> "AnalysisResult":
        """A participant's result from the core, with its regions named."""
        parts = vars(result).copy()
        for name in ("scores", "folds", "trials"):
            if parts[name] is not None:
                parts[name] = places.with_names(parts[name])
        for name in ("predictions", "rdm_vectors"):
            if parts[name] is not None:
                parts[name] = replace(parts[name], region_names=places.names_of(parts[name].regions))
        # As they would be read back, so that results in memory and on disk compare equal.
        settings = {"random_seed": test.random_seed, "n_permutations": 0} | result.settings
        parts["settings"] = json.loads(json_text(settings))
        return cls(**parts, places=places, metadata=metadata | {"Atlas": "regions" if places.are_listed else None})

    @property
    def key(self) -> Key:
        return Key.of(self.metadata)

    @property
    def columns(self) -> list[str]:
        return list(self.scores)

    def to_img(self, column: str | None = None, mesh: Any = None) -> Any:
        """A column of the scores painted on its regions, with NaN elsewhere; by default the main score.

        It is a nibabel image, or for GIFTI data a nilearn ``SurfaceImage``, which needs a ``mesh`` unless the data came
        with one or are on fsaverage5.
        """
        return self.places.to_image(self.scores[self._column(column)], optional_source(mesh, "mesh"))

    def plot(self, column: str | None = None, most: int = 20) -> "Figure":
        """The best regions' scores against chance."""
        from nipype_rsa.reports.figures import plot_scores

        return plot_scores(self, self._column(column), most)

    def plot_brain(self, column: str | None = None, mesh: Any = None) -> "Figure":
        """The scores on slices or on the surface, outlined where the family-wise p is at most 0.05."""
        from nipype_rsa.reports.brains import plot_brain

        return plot_brain(self, self.places, self._column(column), optional_source(mesh, "mesh"))

    def save(self, folder: str | Path) -> list[Path]:
        """Write its derivative files, which `load_result`, `group_test` and the `GroupTest` node read.

        A folder holds one result. If it has another, that is moved to its ``logs/superseded``.
        """
        return save_files(folder, partial(self.write, every_column=True))

    def write(
        self, folder: Path, with_atlas: bool = True, every_column: bool = False, prefix: str = ""
    ) -> dict[str, Any]:
        """Write into an empty folder. Returns the paths, by the names of a node's outputs.

        Maps hold only the main columns of the scores, unless ``every_column`` adds a file with them all.
        """
        outputs = Outputs(folder, self.metadata | {"Settings": self.settings, "Warnings": self.warnings}, prefix)
        written = write_result(outputs, self, self.places)
        if self.held_out_runs:
            write_run_scores(outputs, self, self.held_out_runs)
        if self.best_rdms:
            name, rdms = self.best_rdms
            outputs.record("desc-best_relmat.h5", rdms, Region=name)
        if every_column and not self.places.are_listed:
            hdf5.save_scores(self.scores, outputs.add("desc-all_scores.h5"))
        if with_atlas:
            write_atlas(outputs, self.places)
        return written | {"out_files": outputs.files}

    def __repr__(self) -> str:
        table = self._overview().to_string(float_format="{:.3g}".format)
        return "\n".join([f"<{self._title()}>", *self._verdicts(), table, *self.warnings])

    def _repr_html_(self) -> str:
        table = self._overview().to_html(float_format="{:.3g}".format, na_rep="n/a")
        verdicts = "".join(f"<p>{html.escape(line)}</p>" for line in self._verdicts())
        notes = "".join(f"<li>{html.escape(message)}</li>" for message in self.warnings)
        return f"<div><h4>{html.escape(self._title())}</h4>{verdicts}{table}<ul>{notes}</ul></div>"

    def _title(self) -> str:
        title = f"{self.key.title}: {count(len(self.scores), self.places.noun)}"
        if participants := self.metadata.get("Participants"):
            title += f", {count(len(participants), 'participant')}"
        return title

    def _verdicts(self) -> list[str]:
        scope = [f"The p-values hold for {holds}."] if (holds := self.metadata.get("HoldsFor")) else []
        return [verdict(self, measure) for measure in headline_measures(self)] + scope

    def _overview(self) -> Any:
        """The main columns of the best regions."""
        measures = headline_measures(self)
        columns = [*score_headings(measures, "p", "pfwe"), *MAIN_METRICS, MAIN_CEILING, "n_voxels", "n"]
        table = best_first(self, measures[0]).filter(list(dict.fromkeys(columns)))
        best = table.head(_SHOWN_ROWS)
        return best if "name" in best else best.set_axis(list(map(self.places.locate, best.index)))

    def _column(self, column: str | None) -> str:
        if column is None:
            return headline_measures(self)[0]
        numeric = self.scores.select_dtypes(np.number).columns
        if not isinstance(column, str):
            raise InputError("give the name of a column; to draw other values, add them to the scores first")
        if column not in numeric:
            raise InputError(f"there is no column of numbers called {column!r}; there are {first_few(numeric, 12)}")
        return column


def save_files(folder: str | Path, write: Callable[[Path], dict[str, Any]]) -> list[Path]:
    """Put the ``out_files`` of a ``write`` into a folder, in place of any earlier result."""
    folder = Path(folder).expanduser()
    with tempfile.TemporaryDirectory() as staging:
        copies = {folder / Path(path).name: Path(path) for path in write(Path(staging))["out_files"]}
        earlier = [glob.escape(path.name) for path in plainly_named(folder)]
        warn_of((f"{folder}: {message}" for message in publish(folder, copies, {}, earlier)), stacklevel=3)
    return list(copies)


def load_result(path: str | Path) -> AnalysisResult:
    """Load an analysis, given its table of scores, one of its maps, or a folder that holds it alone."""
    stored = Stored.at(Path(path).expanduser())
    result = stored.result()
    if result.null:
        result.null = {column: draws[:] for column, draws in result.null.items()}
    if result.influence:
        result.influence = {column: values[:] for column, values in result.influence.items()}
    result.folds, result.trials = stored.read_table("_folds.tsv"), stored.read_table("desc-vectortrials_rsa.tsv")
    if file := stored.file("_predictions.h5"):
        result.predictions = load_predictions(file)
    if file := stored.file("_rdmvectors.h5"):
        result.rdm_vectors = load_rdm_vectors(file)
    file = stored.file("desc-best_relmat.h5")
    return AnalysisResult(
        **vars(result),
        places=stored.drawn_places(),
        metadata={name: value for name, value in stored.metadata.items() if name not in _NOT_METADATA},
        subject=stored.subject,
        owner=stored.owner,
        best_rdms=(read_sidecar(file)["Region"], load_rdms(file)) if file else None,
    )
