"""From a participant's images or arrays, and the tables of their maps, to one store of patterns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from nipype_rsa.core.errors import InputError, blame
from nipype_rsa.core.limits import check_limit
from nipype_rsa.io.images.grids import Grid
from nipype_rsa.io.images.masks import brain_mask, common_mask, data_mask, read_mask
from nipype_rsa.io.images.opening import open_grid, open_grids
from nipype_rsa.io.patterns.pairing import pair_maps
from nipype_rsa.io.patterns.store import PatternStore, hold_patterns, open_patterns, write_patterns
from nipype_rsa.io.patterns.trial_tables import read_trial_tables
from nipype_rsa.io.sources import Source


@dataclass(eq=False)
class PatternInput:
    """Each step reads no more than it needs, so that everything can be checked before the maps are read."""

    #: The images or arrays as they were listed: some for each run, or all together. Or one gathered file.
    groups: Sequence[Sequence[Source]]
    tables: Sequence[Source] = ()
    #: Masks to intersect, and BOLD runs whose computed masks join them. With neither, wherever there are data.
    masks: Sequence[Source] = ()
    unmasked_runs: Sequence[Source] = ()

    def __post_init__(self) -> None:
        if not self.groups or not all(self.groups):
            raise InputError("patterns is needed: a 4D image, a list of images, or an array")

    @cached_property
    def rows(self) -> pd.DataFrame:
        """A row for each map, with its ``run``."""
        if not self.tables:
            if self.gathered:
                return self.gathered.trials
            raise InputError("trials is needed: a table with a row for each map")
        rows = read_trial_tables(self.tables)
        with blame(self.tables[0]):
            check_limit("trials", len(rows))
            if self.gathered and rows.to_dict("list") != self.gathered.trials.to_dict("list"):
                raise InputError("gathered patterns hold their own trials, and these differ; gather them again")
        return rows

    @cached_property
    def gathered(self) -> PatternStore | None:
        """The working file that was given in place of images, if one was."""
        files = [source for source in self._sources if isinstance(source, Path) and source.suffix == ".h5"]
        if files and len(self._sources) > 1:
            raise InputError(f"{files[0]}: a gathered file must be the only one in patterns; gather all runs at once")
        return open_patterns(files[0]) if files else None

    @property
    def grid(self) -> Grid:
        return self.gathered.grid if self.gathered else self._images[0]

    @cached_property
    def mask(self) -> np.ndarray:
        masks = [read_mask(self.grid, source) for source in self.masks]
        masks += [brain_mask(open_grid(run, like=self.grid), None) for run in self.unmasked_runs]
        names = [*self.masks, *self.unmasked_runs]
        if self.gathered:
            return common_mask([*masks, self.gathered.mask], [*names, self._sources[0]])[0]
        return (common_mask(masks, names) if masks else data_mask(self._images))[0]

    def check_pairing(self) -> None:
        if not self.gathered:
            _ = self._order

    def gather(self, path: Path | None = None) -> PatternStore:
        """The map of each row. Images are read into a working file at this path, or else into memory."""
        rows = self.rows
        if self.gathered:
            return self.gathered.within(self.mask)
        order = self._order
        maps = (block for image in self._images for block in image.stream(self.mask))
        if path:
            return write_patterns(path, maps, order, rows, self.grid, self.mask)
        return hold_patterns(maps, order, rows, self.grid, self.mask)

    @cached_property
    def _order(self) -> np.ndarray:
        n_maps = {source: image.n_maps for source, image in zip(self._sources, self._images, strict=True)}
        return pair_maps(self.groups, n_maps, self.tables, self.rows)

    @property
    def _sources(self) -> list[Source]:
        return [source for group in self.groups for source in group]

    @cached_property
    def _images(self) -> list[Grid]:
        return open_grids(self._sources, self.masks[0] if self.masks else None)
