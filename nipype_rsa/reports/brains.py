"""Values drawn on the brain: slices of a volume, or views of a surface."""

from typing import Any, NamedTuple

import nibabel as nib
import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import CenteredNorm

from nipype_rsa.core.errors import InputError
from nipype_rsa.core.inference.p_values import ALPHA
from nipype_rsa.core.options.metrics import chance
from nipype_rsa.io.derivatives.keys import Described
from nipype_rsa.io.images.grids import ColumnGrid, Grid
from nipype_rsa.io.images.places import OUTSIDE, Places
from nipype_rsa.io.images.spaces import data_space
from nipype_rsa.io.images.surfaces import SurfaceGrid
from nipype_rsa.io.sources import Source
from nipype_rsa.reports.style import INK, MUTED, Figure, styled, words

_NO_VALUE = (0.8, 0.82, 0.85, 1.0)
_BAR_INCHES = 0.75


class Scale(NamedTuple):
    """Colours are white at ``centre``, and cover ``reach`` to either side."""

    label: str
    centre: float
    reach: float


def plot_brain(
    one: Described, places: Places, measure: str, mesh: Source | None = None, reach: float | None = None
) -> Figure:
    """A measure on its regions. Colours cover ``reach`` to either side of chance; by default, all its values."""
    if (grid := places.grid) is None or isinstance(grid, ColumnGrid):
        raise InputError("it is not known where its regions are; analyse images, or an array with its mask")
    if one.scores[measure].isna().all():
        raise InputError(f"no region has a value of {measure}")
    meshes = meshes_for(grid, one.key.space, mesh or places.mesh) if isinstance(grid, SurfaceGrid) else {}
    if meshes is None:
        raise InputError("to draw a surface, give either hemisphere's midthickness as mesh")
    values, centre = one.scores[measure], chance_level(one, measure)
    label = f"difference in {words(measure)}" if one.key.is_comparison else words(measure)
    if measure.startswith(("p_", "pfwe_", "pfdr_")):
        values, label = -np.log10(values), f"−log₁₀ of {words(measure)}"
    scale = Scale(label, centre, (values - centre).abs().max() if reach is None else reach)
    corrected = places.paint(one.scores.reindex(columns=[f"pfwe_{measure}"]).squeeze(axis=1))
    brain = places.region_at(one.scores.index) != OUTSIDE
    return draw_values(grid, places.paint(values), brain, corrected <= ALPHA, scale, meshes)


def chance_level(one: Described, measure: str) -> float:
    return 0.0 if one.key.is_comparison else chance(measure, one.scores) or 0.0


def meshes_for(grid: SurfaceGrid, space: str, mesh: Source | None) -> dict[str, Any] | None:
    """Each hemisphere's coordinates and faces: the user's, or for fsaverage spaces nilearn's fsaverage5."""
    if mesh:
        return {side: grid.mesh(mesh, side) for side, _, _ in grid.cortex(np.ones(grid.size, dtype=bool))}
    space = space or data_space(grid.source) or ""
    if not space.startswith("fsaverage") or min(grid.axis.nvertices.values()) < 10242:
        return None
    from nilearn.datasets import load_fsaverage

    parts = load_fsaverage("fsaverage5")["inflated"].parts
    return {side: (parts[name].coordinates, parts[name].faces) for side, name in (("L", "left"), ("R", "right"))}


@styled
def draw_values(
    grid: Grid, values: np.ndarray, brain: np.ndarray, significant: np.ndarray, scale: Scale, meshes: Any = None
) -> Figure:
    """Arrays have a value for each element of the grid. A surface needs each hemisphere's (coordinates, faces)."""
    # Short of the darkest colours, on which an outline would not show.
    colours = ScalarMappable(CenteredNorm(scale.centre, 1.4 * max(scale.reach, 1e-12)), colormaps["RdBu_r"])
    rgba = colours.to_rgba(values)
    rgba[np.isnan(values)], rgba[~brain] = _NO_VALUE, 0
    if isinstance(grid, SurfaceGrid):
        figure = _surfaces(grid, np.where(brain[:, None], rgba, _NO_VALUE), significant, meshes)
    else:
        figure = _slices(grid, rgba, significant, peak=int(np.nanargmax(values)))
    height = figure.get_figheight()
    bar = figure.add_axes((0.225, 0.5 / height, 0.55, 0.1 / height))
    figure.colorbar(colours, bar, orientation="horizontal", label=scale.label).outline.set_visible(False)
    return figure


def _panels(n_rows: int, n_columns: int, row_inches: float) -> tuple[Figure, Any]:
    """Laid out by hand: matplotlib's own layout takes longer than all the drawing."""
    height = _BAR_INCHES + n_rows * row_inches
    figure = Figure(figsize=(5.6, height))
    figure.set_layout_engine("none")
    margins = {"left": 0.03, "right": 0.97, "bottom": _BAR_INCHES / height, "top": 1 - 0.22 / height}
    return figure, figure.add_gridspec(n_rows, n_columns, wspace=0.08, hspace=0.2, **margins)


def _panel(figure: Figure, place: Any, title: str) -> Any:
    axes = figure.add_subplot(place)
    axes.set_title(title, fontsize=8, color=MUTED, y=1, pad=3)
    axes.set_axis_off()
    return axes


def _slices(grid: Any, rgba: np.ndarray, significant: np.ndarray, peak: int) -> Figure:
    """Axial slices through the brain and its peak, with the left on the left."""
    numbered = nib.Nifti1Image(np.arange(grid.size, dtype=np.int32).reshape(grid.shape), grid.affine)
    canonical = nib.as_closest_canonical(numbered)
    element, sizes = np.asanyarray(canonical.dataobj), nib.affines.voxel_sizes(canonical.affine)
    x, y, z = np.nonzero(rgba[element, 3])
    levels = np.unique(np.quantile(z, np.linspace(0.06, 0.94, 8)).astype(int))
    peak_level = np.argwhere(element == peak)[0, 2]
    levels[np.abs(levels - peak_level).argmin()] = peak_level
    n_columns = min(4, len(levels)) if len(levels) != 6 else 3
    n_rows = -(-len(levels) // n_columns)
    figure, places = _panels(n_rows, n_columns, 1.45 if n_rows > 1 else 2)
    for number, level in enumerate(levels):
        millimetres = nib.affines.apply_affine(canonical.affine, [x.mean(), y.mean(), level])[2]
        axes = _panel(figure, places[number], f"z = {millimetres:z.0f}")
        plane = element[x.min() : x.max() + 1, y.min() : y.max() + 1, level].T
        axes.imshow(rgba[plane], origin="lower", aspect=sizes[1] / sizes[0], interpolation="nearest")
        axes.add_collection(LineCollection(_outline(rgba[plane, 3] > 0), colors=MUTED, linewidths=0.5, clip_on=False))
        axes.add_collection(LineCollection(_outline(significant[plane]), colors=INK, linewidths=1.1, clip_on=False))
    figure.axes[0].text(0, 1, "L", transform=figure.axes[0].transAxes, ha="right", va="top", color=MUTED)
    return figure


def _outline(mask: np.ndarray) -> list[np.ndarray]:
    """The (x, y) ends of each side of a pixel that parts the mask from the rest."""
    sides = []
    for axis, along in ((0, np.array([0.5, 0])), (1, np.array([0, 0.5]))):
        middles = np.argwhere(np.diff(mask, axis=axis, prepend=False, append=False))[:, ::-1] - along[::-1]
        sides += list(np.stack([middles - along, middles + along], axis=1))
    return sides


def _surfaces(grid: SurfaceGrid, rgba: np.ndarray, significant: np.ndarray, meshes: Any) -> Figure:
    """Each hemisphere from the side and from the middle, painted from the back to the front."""
    figure, places = _panels(2, 2, 1.75)
    for column, (side, elements, vertices) in enumerate(grid.cortex(np.ones(grid.size, dtype=bool))):
        coordinates, faces = meshes[side]
        colour, marked = np.tile(_NO_VALUE, (len(coordinates), 1)), np.zeros(len(coordinates), dtype=bool)
        # The finer fsaverage meshes begin with the vertices of the coarser ones.
        elements, vertices = elements[vertices < len(colour)], vertices[vertices < len(colour)]
        colour[vertices], marked[vertices] = rgba[elements], significant[elements]
        corners, fill = coordinates[faces], colour[faces].mean(axis=1)
        fill[marked[faces].any(axis=1) & ~marked[faces].all(axis=1), :3] = 0.15
        fill[:, :3] *= _shading(corners)
        for row, view in enumerate(("lateral", "medial")):
            towards = 1 if (side == "R") == (view == "lateral") else -1
            order = np.argsort(towards * corners[:, :, 0].mean(axis=1))
            flat = corners[order][:, :, 1:] * [towards, 1]
            axes = _panel(figure, places[row, column], f"{side} {view}")
            axes.add_collection(PolyCollection(flat, facecolors=fill[order], antialiased=False, linewidths=0))
            axes.autoscale_view()
            axes.set_aspect("equal")
    return figure


def _shading(corners: np.ndarray) -> np.ndarray:
    """Triangles that face the viewer are the brightest."""
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    return 0.6 + 0.4 * np.abs(normals[:, :1]) / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-12)
