"""Values drawn on the brain: slices of a volume, or views of a surface."""

from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

from nipype_rsa.io.grids import Grid
from nipype_rsa.io.surfaces import SurfaceGrid
from nipype_rsa.reports.style import INK, MUTED, styled

_NO_VALUE = (0.8, 0.82, 0.85, 1.0)


def meshes_for(grid: SurfaceGrid, space: str, mesh: Path | None) -> dict[str, Any] | None:
    """Each hemisphere's coordinates and faces: the user's, or for fsaverage spaces nilearn's fsaverage5."""
    if mesh:
        return {side: grid.mesh(mesh, side) for side, _, _ in grid.cortex(np.ones(grid.size, dtype=bool))}
    if not space.startswith("fsaverage") or min(grid.axis.nvertices.values()) < 10242:
        return None
    from nilearn.datasets import load_fsaverage

    parts = load_fsaverage("fsaverage5")["inflated"].parts
    return {side: (parts[name].coordinates, parts[name].faces) for side, name in (("L", "left"), ("R", "right"))}


@styled
def plot_brain(
    grid: Grid,
    values: np.ndarray,
    brain: np.ndarray,
    significant: np.ndarray,
    label: str,
    centre: float,
    meshes: Any = None,
) -> Figure:
    """Arrays have a value for each element of the grid. A surface needs each hemisphere's (coordinates, faces)."""
    # Short of the darkest colours, on which an outline would not show.
    reach = 1.4 * np.abs(values[np.isfinite(values)] - centre).max(initial=1e-12)
    colours = ScalarMappable(CenteredNorm(centre, reach), colormaps["RdBu_r"])
    rgba = colours.to_rgba(values)
    rgba[np.isnan(values)], rgba[~brain] = _NO_VALUE, 0
    if isinstance(grid, SurfaceGrid):
        figure = _surfaces(grid, np.where(brain[:, None], rgba, _NO_VALUE), significant, meshes)
    else:
        figure = _slices(grid, rgba, significant, int(np.nanargmax(np.where(np.isnan(values), -np.inf, values))))
    figure.colorbar(
        colours, ax=figure.axes, location="bottom", shrink=0.55, aspect=30, label=label
    ).outline.set_visible(False)
    return figure


def _slices(grid: Any, rgba: np.ndarray, significant: np.ndarray, peak: int) -> Figure:
    """Axial slices through the brain and its peak, with the left on the left."""
    canonical = nib.as_closest_canonical(
        nib.Nifti1Image(np.arange(grid.size, dtype=np.int32).reshape(grid.shape), grid.affine)
    )
    element, sizes = np.asanyarray(canonical.dataobj), nib.affines.voxel_sizes(canonical.affine)
    x, y, z = np.nonzero(rgba[element, 3])
    levels = np.unique(np.quantile(z, np.linspace(0.06, 0.94, 8)).astype(int))
    peak_level = np.argwhere(element == peak)[0, 2]
    levels[np.abs(levels - peak_level).argmin()] = peak_level
    n_columns = min(4, len(levels)) if len(levels) != 6 else 3
    n_rows = -(-len(levels) // n_columns)
    figure = Figure(figsize=(5.6, 0.8 + 1.45 * max(n_rows, 1.4)))
    for place, level in enumerate(levels, 1):
        axes, plane = (
            figure.add_subplot(n_rows, n_columns, place),
            element[x.min() : x.max() + 1, y.min() : y.max() + 1, level].T,
        )
        axes.imshow(rgba[plane], origin="lower", aspect=sizes[1] / sizes[0], interpolation="nearest")
        for mask, colour, width in ((rgba[plane, 3] > 0, MUTED, 0.5), (significant[plane], INK, 1.1)):
            if mask.any():
                fine = np.pad(np.kron(mask, np.ones((4, 4))), 1)
                axes.contour(
                    *((np.arange(n) - 2.5) / 4 for n in fine.shape[::-1]), fine, [0.5], colors=colour, linewidths=width
                )
        axes.set_title(
            f"z = {nib.affines.apply_affine(canonical.affine, [x.mean(), y.mean(), level])[2]:.0f}",
            fontsize=8,
            color=MUTED,
        )
        axes.set_axis_off()
    figure.axes[0].text(0, 1, "L", transform=figure.axes[0].transAxes, ha="right", va="top", color=MUTED)
    return figure


def _surfaces(grid: SurfaceGrid, rgba: np.ndarray, significant: np.ndarray, meshes: Any) -> Figure:
    """Each hemisphere from the side and from the middle, painted from the back to the front."""
    figure = Figure(figsize=(5.6, 4.2))
    for column, (side, elements, vertices) in enumerate(grid.cortex(np.ones(grid.size, dtype=bool))):
        coordinates, faces = meshes[side]
        colour, marked = np.tile(_NO_VALUE, (len(coordinates), 1)), np.zeros(len(coordinates), dtype=bool)
        # The finer fsaverage meshes begin with the vertices of the coarser ones.
        elements, vertices = elements[vertices < len(colour)], vertices[vertices < len(colour)]
        colour[vertices], marked[vertices] = rgba[elements], significant[elements]
        corners, fill = coordinates[faces], colour[faces].mean(axis=1)
        fill[marked[faces].any(axis=1) & ~marked[faces].all(axis=1), :3] = 0.15
        normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        fill[:, :3] *= 0.6 + 0.4 * np.abs(normals[:, :1]) / np.maximum(
            np.linalg.norm(normals, axis=1, keepdims=True), 1e-12
        )
        for row, view in enumerate(("lateral", "medial")):
            towards = 1 if (side == "R") == (view == "lateral") else -1
            order, axes = (
                np.argsort(towards * corners[:, :, 0].mean(axis=1)),
                figure.add_subplot(2, 2, 2 * row + column + 1),
            )
            axes.add_collection(
                PolyCollection(
                    corners[order][:, :, 1:] * [towards, 1], facecolors=fill[order], antialiased=False, linewidths=0
                )
            )
            axes.autoscale_view()
            axes.set_aspect("equal")
            axes.set_title(f"{side} {view}", fontsize=8, color=MUTED)
            axes.set_axis_off()
    return figure
