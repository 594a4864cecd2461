"""An analysis on disk, as the Python functions return it."""

from pathlib import Path

from nipype_rsa.core.errors import InputError
from nipype_rsa.core.results import Result
from nipype_rsa.io import hdf5
from nipype_rsa.io.collection import grouped, scored
from nipype_rsa.io.files import reading
from nipype_rsa.io.tables import read_results


def load_result(path: str | Path) -> Result:
    """Load an analysis, given its table of scores or one of its maps, with the folds and draws that are beside it.

    ``scores`` is indexed by region, or for a searchlight by each centre's place in the image, flattened in C order.
    """
    path = Path(path)
    with reading(path):
        if not (found := [one for one in scored(grouped(path.parent.iterdir())) if path in one.files]):
            raise InputError("it is not a table or map of a whole analysis, with its sidecar beside it")
    one = found[0]
    one.check_single()
    scores, folds = one.scores.rename_axis("region"), one.file("_folds.tsv")
    result = Result(scores, one.settings, list(one.metadata["Warnings"]))
    if folds:
        result.folds = read_results(folds).rename(columns={"index": "region"})
    if one.null:
        result.null = hdf5.load_null(one.null)
        with hdf5.opened(one.null, "Null") as file:
            result.scores = scores.reindex(hdf5.get(file, "regions")).rename_axis("region")
    return result
