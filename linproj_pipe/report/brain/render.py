"""Rendering a vertex map on every view, with titles and a colour bar."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import batched

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from PIL import Image, ImageDraw
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from linproj_pipe.config.figure_options import FigureOptions
from linproj_pipe.report.brain.colormap import NO_DATA_GREY, shade_colours
from linproj_pipe.report.brain.scales import ColourScale, HemisphereMaps
from linproj_pipe.report.brain.views import RgbImage, View
from linproj_pipe.report.plots.style import use_text_style
from linproj_pipe.surface.hemispheres import HEMISPHERE_NAMES
from linproj_pipe.surface.mesh import list_edges
from linproj_pipe.utils.typing import FloatArray, IntArray

_MIN_CLUSTER_PIXELS, _RING_RADIUS = 600, 24
_OUTLINE_PIXELS = 3
_N_COLUMNS = 2
_TYPICAL_GREY = 0.7
_GAP, _LABEL_HEIGHT = 0.1, 0.18  # inches
# The space below the panels in inches, which contains the colour bar and its label.
COLOUR_BAR_HEIGHT = 0.66


def paint_view(view: View, values: FloatArray, scale: ColourScale) -> RgbImage:
    """Colour a view by a vertex map.

    Parameters
    ----------
    view : View
    values : (n_hemisphere_vertices,) ndarray
        NaN where there are no data. A face with no finite value is a uniform grey.
    scale : ColourScale

    Returns
    -------
    (height, width, 3) ndarray of uint8
    """
    corner_values, greys = values[view.visible_corners], view.greys[view.visible_faces]
    n_finite = np.isfinite(corner_values).sum(axis=0, dtype=np.int8)
    corner_values[~np.isfinite(corner_values)] = 0
    n_passing = (corner_values != 0).sum(axis=0, dtype=np.int8)
    painted = np.flatnonzero(n_passing == 3 if scale.is_thresholded else n_finite)
    colours = np.repeat(np.where(n_finite, greys, NO_DATA_GREY)[:, None], 3, axis=1)
    face_values = corner_values.sum(axis=0)[painted] / n_finite[painted]
    colours[painted] = scale.compute_colours(face_values, greys[painted, None])
    # The background has face index −1, which selects the last entry.
    palette = np.full((len(view.faces) + 1, 3), 255, np.uint8)
    palette[view.visible_faces] = (255 * colours).round()
    image: RgbImage = palette.take(view.face_indices, axis=0)
    is_boundary = np.zeros(len(palette), bool)
    is_boundary[view.visible_faces] = n_passing % 3 > 0
    if scale.is_thresholded and is_boundary.any():
        # Divide each face on a cluster's boundary among its vertices, as for vertex areas.
        rows, columns = np.nonzero(is_boundary[view.face_indices])
        pixel_values = np.nan_to_num(values[_find_nearest_corners(view, rows, columns)])
        pixels = rows[pixel_values != 0], columns[pixel_values != 0]
        greys = view.greys[view.face_indices[pixels], None]
        image[pixels] = (
            255 * scale.compute_colours(pixel_values[pixel_values != 0], greys)
        ).round()
    return image


def _find_nearest_corners(view: View, rows: IntArray, columns: IntArray) -> IntArray:
    """Return, for each pixel, the vertex of its face with the largest barycentric coordinate."""
    faces = view.faces[view.face_indices[rows, columns]]
    offsets = view.vertex_positions[faces] - np.column_stack([rows, columns])[:, None]
    next_offsets, previous_offsets = (np.roll(offsets, shift, axis=1) for shift in (-1, 1))
    areas = (
        next_offsets[..., 0] * previous_offsets[..., 1]
        - next_offsets[..., 1] * previous_offsets[..., 0]
    )
    return faces[np.arange(len(faces)), (areas * areas.sum(axis=1, keepdims=True)).argmax(axis=1)]


def locate_small_clusters(view: View, values: FloatArray) -> FloatArray:
    """Locate the visible clusters that cover too few pixels to be noticed.

    Parameters
    ----------
    view : View
    values : (n_hemisphere_vertices,) ndarray
        A thresholded map. A cluster is a connected set of non-zero vertices of one sign.

    Returns
    -------
    (n_small_clusters, 2) ndarray
        The pixel row and column of the centroid of each cluster's visible part.
    """
    signs, n_vertices = np.sign(np.nan_to_num(values)), len(values)
    if not signs.any():
        return np.empty((0, 2))
    edges = list_edges(view.faces[signs[view.faces[:, 0]] ** 2 + signs[view.faces[:, 1]] ** 2 > 0])
    edges = edges[:, signs[edges[0]] * signs[edges[1]] > 0]
    graph = coo_array((np.ones(edges.shape[1]), tuple(edges)), shape=(n_vertices, n_vertices))
    labels = connected_components(graph, directed=False)[1]
    vertex_pixels = view.vertex_pixels
    # Estimate size from the vertex count, so that a large, mostly hidden cluster gets no ring.
    pixels_per_vertex = vertex_pixels[vertex_pixels > 0].mean()
    weights = vertex_pixels * (signs != 0)
    visible_pixels = np.bincount(labels, weights)
    is_small = (visible_pixels > 0) & (
        np.bincount(labels) * pixels_per_vertex < _MIN_CLUSTER_PIXELS * view.magnification**2
    )
    sums = np.column_stack(
        [np.bincount(labels, weights * axis) for axis in view.vertex_positions.T]
    )
    centres: FloatArray = sums[is_small] / visible_pixels[is_small, None]
    return centres


def _draw_outlines(image: RgbImage, view: View, labels: FloatArray) -> None:
    """Outline in `image`, in place, each region with a positive value in the vertex `labels`."""
    face_labels = np.median(np.nan_to_num(labels)[view.faces], axis=1)
    pixel_labels = np.append(face_labels, 0).astype(np.int32)[view.face_indices]
    step = round(_OUTLINE_PIXELS * view.magnification)
    shifted_rows = image[1 + step // 2 :][: len(pixel_labels) - step]
    shifted_rows[pixel_labels[step:] != pixel_labels[:-step]] = 0
    shifted_columns = image[:, 1 + step // 2 :][:, : pixel_labels.shape[1] - step]
    shifted_columns[pixel_labels[:, step:] != pixel_labels[:, :-step]] = 0


@dataclass(frozen=True)
class BrainFigure:
    """A figure of titles and a colour bar, with the panels that belong on it.

    Attributes
    ----------
    figure : Figure
    panels : list of tuple
        The pixel column and row of each image's top left corner, and a function that paints it.
    """

    figure: Figure
    panels: Sequence[tuple[tuple[int, int], Callable[[], Image.Image]]]

    def render_labels(self) -> Image.Image:
        """Rasterise `figure`. Pasting the panels on that is faster than `embed_panels`."""
        canvas = FigureCanvasAgg(self.figure)
        canvas.draw()
        return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")

    def paste_panels(self, image: Image.Image) -> None:
        """Paint the panels on `image`. It doesn't use `figure`, so any thread may call it."""
        for origin, paint_panel in self.panels:
            image.paste(paint_panel(), origin)

    def embed_panels(self) -> Figure:
        """Paint the panels on axes of `figure`, and return it."""
        width, height = self.figure.bbox.size
        for (left, top), paint_panel in self.panels:
            panel = paint_panel()
            box = np.array([left, height - top - panel.height, *panel.size]) / ([width, height] * 2)
            axes = self.figure.add_axes(tuple(box))
            axes.imshow(panel, interpolation="none")
            axes.set_axis_off()
        return self.figure


@use_text_style()
def draw_brain(
    views: list[View],
    values: HemisphereMaps,
    scale: ColourScale,
    options: FigureOptions,
    outline_labels: HemisphereMaps | None = None,
) -> BrainFigure:
    """Draw a map on `views`, in rows of two.

    Parameters
    ----------
    views : list of View
    values : dict of str to (n_hemisphere_vertices,) ndarray
        The map, by hemisphere.
    scale : ColourScale
    options : FigureOptions
    outline_labels : dict of str to (n_hemisphere_vertices,) ndarray, optional
        A distinct positive label for each region to outline, and 0 or NaN elsewhere.
    """
    width, dpi = options.brain_pixels, options.dpi
    panel_width = width / _N_COLUMNS - _GAP * dpi
    zoom = panel_width / max(max(view.face_indices.shape) for view in views)
    panels, titles, top = [], [], 0
    for row in batched(views, _N_COLUMNS, strict=False):
        top += round(_LABEL_HEIGHT * dpi)
        sizes = [_scale_size(view, zoom) for view in row]
        for column, (view, size) in enumerate(zip(row, sizes, strict=True)):
            centre = (column + 0.5) / len(row)
            paint_panel = partial(_render_panel, view, values, scale, outline_labels, size)
            panels.append(((round(centre * width - size[0] / 2), top), cache(paint_panel)))
            titles.append((centre, top, f"{HEMISPHERE_NAMES[view.hemisphere].title()} {view.name}"))
        top += max(height for _, height in sizes) + round(_GAP * dpi)
    height = top + round(COLOUR_BAR_HEIGHT * dpi)
    figure = Figure(figsize=(width / dpi, height / dpi), dpi=dpi)
    for centre, top, title in titles:
        figure.text(centre, 1 - (top - 0.05 * dpi) / height, title, ha="center", size=8)
    largest = max(np.abs(np.nan_to_num(part)).max() for part in values.values())
    _add_colour_bar(figure, scale, is_clipped=bool(largest > 1.001 * scale.limit))
    return BrainFigure(figure, panels)


def _scale_size(view: View, zoom: float) -> tuple[int, int]:
    height, width = view.face_indices.shape
    return max(1, round(zoom * width)), max(1, round(zoom * height))


def _render_panel(
    view: View,
    values: HemisphereMaps,
    scale: ColourScale,
    outline_labels: HemisphereMaps | None,
    size: tuple[int, int],
) -> Image.Image:
    image = paint_view(view, values[view.hemisphere], scale)
    if outline_labels:
        _draw_outlines(image, view, outline_labels[view.hemisphere])
    panel = Image.fromarray(image)
    if scale.is_thresholded:
        radius = _RING_RADIUS * view.magnification
        for row, column in locate_small_clusters(view, values[view.hemisphere]).tolist():
            line_width = round(_OUTLINE_PIXELS * view.magnification)
            ImageDraw.Draw(panel).circle((column, row), radius, outline="black", width=line_width)
    return panel.resize(size, Image.Resampling.BOX)


def _add_colour_bar(figure: Figure, scale: ColourScale, is_clipped: bool) -> None:
    # Blend with a typical shading value, so that the bar matches the surface.
    colours = shade_colours(np.linspace(0, 1, 64), _TYPICAL_GREY, scale.is_signed)
    colormap = LinearSegmentedColormap.from_list("", colours)
    mappable = ScalarMappable(Normalize(scale.low, scale.limit), colormap)
    inch = 1 / figure.get_figheight()
    axes = figure.add_axes((0.25, (COLOUR_BAR_HEIGHT - 0.12) * inch, 0.5, 0.087 * inch))
    extend = ("both" if scale.is_signed else "max") if is_clipped else "neither"
    bar = figure.colorbar(mappable, axes, orientation="horizontal", extend=extend)
    label = scale.label
    if scale.threshold:
        label += f"\n{scale.threshold_name}: {scale.describe_threshold()}"
        marks = [-scale.threshold if scale.is_signed else scale.low, scale.threshold]
        if scale.is_thresholded:
            axes.axvspan(*np.clip(marks, scale.low, scale.limit), color=str(_TYPICAL_GREY), lw=0)
        for mark in marks[not scale.is_signed :]:
            axes.axvline(mark, color="black", lw=1)
        axes.set_xlim(scale.low, scale.limit)
    bar.set_label(label, size=8, labelpad=2)
    bar.outline.set_linewidth(0.4)
    axes.tick_params(labelsize=7, width=0.4, length=2)
    axes.locator_params(axis="x", nbins=6 if scale.limit > 0.1 else 4)
