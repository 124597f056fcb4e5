"""Precomputed views of each hemisphere.

nilearn renders each view once, with the index of each face encoded in its colour. Rendering a map
is then a lookup of face colours by that index.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from matplotlib.backends.backend_agg import FigureCanvasAgg
lazy from matplotlib.figure import Figure
lazy from nilearn.plotting import plot_surf

from linproj_pipe.report.brain.shading import compute_shading
from linproj_pipe.surface.hemispheres import HEMISPHERE_NAMES
from linproj_pipe.surface.mesh import Mesh
from linproj_pipe.utils.typing import FloatArray, IntArray

# The direction from the mesh to the camera. x points away from the midline.
_CAMERA_DIRECTIONS = {
    "lateral": (1, 0, 0),
    "medial": (-1, 0, 0),
    "dorsal": (0, 0, 1),
    "ventral": (0, 0, -1),
    "anterior": (0, 1, 0),
    "posterior": (0, -1, 0),
}
# A figure has two columns, so a view has twice its displayed size, for antialiasing.
_CANVAS_PER_FIGURE_PIXEL = 1.1
_CANVAS_PIXELS = 1300
_DPI = 200
_BACKGROUND_CODE = 2**24 - 1  # white, as a 24-bit face index

type RgbImage = NDArray[np.uint8]  # (height, width, 3)


@dataclass(frozen=True)
class View:
    """An orthographic projection of one hemisphere, cropped to the surface.

    Attributes
    ----------
    hemisphere : {"L", "R"}
    name : str
        Such as "lateral".
    faces : (n_faces, 3) ndarray of int
        All faces of the mesh.
    greys : (n_faces,) ndarray
        The shading of each face, from 0 (black) to 1 (white).
    face_indices : (height, width) ndarray of int
        The face that is visible at each pixel, or −1 for the background.
    vertex_positions : (n_hemisphere_vertices, 2) ndarray
        The row and column of each vertex in `face_indices`.
    magnification : float
        The size of the canvas, relative to the default.
    """

    hemisphere: str
    name: str
    faces: IntArray
    greys: FloatArray
    face_indices: IntArray
    vertex_positions: FloatArray
    magnification: float

    @cached_property
    def visible_faces(self) -> IntArray:
        return np.flatnonzero(self._face_pixels)

    @cached_property
    def visible_corners(self) -> IntArray:
        """The vertices of `visible_faces`, (3, n_visible)."""
        return np.ascontiguousarray(self.faces[self.visible_faces].T, np.intp)

    @cached_property
    def vertex_pixels(self) -> FloatArray:
        """The number of pixels that each vertex covers, (n_hemisphere_vertices,)."""
        thirds = np.tile(self._face_pixels[self.visible_faces] / 3, 3)
        pixels: Any = np.bincount(self.visible_corners.ravel(), thirds, len(self.vertex_positions))
        return np.asarray(pixels, float)

    @cached_property
    def _face_pixels(self) -> IntArray:
        return np.bincount(self.face_indices.ravel() + 1, minlength=1 + len(self.faces))[1:]


def draw_views(meshes: dict[str, Mesh], view_names: Sequence[str], width_pixels: int) -> list[View]:
    """Render each named view of each hemisphere, for figures that are `width_pixels` wide."""
    shadings = {hemisphere: compute_shading(mesh) for hemisphere, mesh in meshes.items()}
    size = max(_CANVAS_PIXELS, round(_CANVAS_PER_FIGURE_PIXEL * width_pixels))
    return [
        _draw_view(meshes[hemisphere], shadings[hemisphere], hemisphere, view_name, size)
        for view_name in view_names
        for hemisphere in meshes
    ]


def draw_nilearn_axes(
    mesh: Mesh,
    shading: FloatArray,
    hemisphere: str,
    view_name: str,
    size: int = _CANVAS_PIXELS,
    **plot_kwargs: Any,
) -> Any:
    """Plot a mesh with nilearn's `plot_surf`, at the same scale on all three axes.

    Parameters
    ----------
    mesh : Mesh
    shading : (n_hemisphere_vertices,) ndarray
        The background map, from `compute_shading`.
    hemisphere : {"L", "R"}
    view_name : str
    size : int
        The width and height of the canvas, in pixels.
    **plot_kwargs
        Passed to `plot_surf`.

    Returns
    -------
    mpl_toolkits.mplot3d.Axes3D
    """
    figure = Figure(figsize=(size / _DPI,) * 2, dpi=_DPI, facecolor="white")
    FigureCanvasAgg(figure)
    axes: Any = figure.add_axes((0, 0, 1, 1), projection="3d", proj_type="ortho")
    centred = mesh.coordinates - mesh.coordinates.mean(axis=0)
    plot_surf(
        (centred, mesh.faces),
        bg_map=shading,
        hemi=HEMISPHERE_NAMES[hemisphere],
        view=view_name,
        colorbar=False,
        axes=axes,
        **plot_kwargs,
    )
    axes.collections[0].set_linewidth(0)  # edges are slow to draw, and cover neighbouring faces
    centre = (centred.max(axis=0) + centred.min(axis=0)) / 2
    limits = centre[:, None] + np.ptp(centred, axis=0).max() * np.array([-0.5, 0.5])
    axes.set(xlim=limits[0], ylim=limits[1], zlim=limits[2])
    axes.set_box_aspect((1, 1, 1), zoom=1.6)
    return axes


def render_pixels(axes: Any) -> RgbImage:
    """Rasterise the figure of `axes`.

    Returns
    -------
    (height, width, 3) ndarray of uint8
    """
    axes.figure.canvas.draw()
    return np.array(axes.figure.canvas.buffer_rgba())[..., :3]


def _select_front_faces(mesh: Mesh, camera_direction: FloatArray) -> IntArray:
    """Return face indices after back-face culling, which applies only to a closed mesh."""
    normals = mesh.compute_outward_normals()
    is_closed = np.abs(normals.sum(axis=0)).max() <= 1e-9 * np.abs(normals).sum()
    return np.flatnonzero((normals @ camera_direction > 0) | ~is_closed)


def _draw_view(mesh: Mesh, shading: FloatArray, hemisphere: str, view_name: str, size: int) -> View:
    side = 1.0 if hemisphere == "R" else -1.0
    front_faces = _select_front_faces(
        mesh, np.multiply(_CAMERA_DIRECTIONS[view_name], (side, 1, 1))
    )
    axes = draw_nilearn_axes(
        replace(mesh, faces=mesh.faces[front_faces]), shading, hemisphere, view_name, size
    )
    shifts = np.array([16, 8, 0], np.int32)
    index_colours = (front_faces[:, None] >> shifts & 255) / 255
    axes.collections[0].set(facecolor=index_colours, antialiased=False)
    face_indices = (render_pixels(axes) << shifts).sum(axis=2, dtype=np.int32)
    face_indices[face_indices == _BACKGROUND_CODE] = -1
    is_surface = face_indices >= 0
    rows, columns = (np.flatnonzero(is_surface.any(axis=axis)) for axis in (1, 0))
    face_indices = face_indices[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    vertex_positions = _project_vertices(axes, mesh) - (rows[0], columns[0])
    greys = 1 - shading[mesh.faces].mean(axis=1)
    return View(
        hemisphere,
        view_name,
        mesh.faces,
        greys,
        face_indices,
        vertex_positions.astype(np.float32),
        size / _CANVAS_PIXELS,
    )


def _project_vertices(axes: Any, mesh: Mesh) -> FloatArray:
    """Return each vertex's row and column in the canvas, with pixel centres at whole numbers."""
    centred = mesh.coordinates - mesh.coordinates.mean(axis=0)
    projected = np.column_stack([centred, np.ones(len(centred))]) @ axes.get_proj().T
    x, y = axes.transData.transform(projected[:, :2] / projected[:, 3:]).T
    return np.column_stack([axes.figure.bbox.height - y, x]) - 0.5
