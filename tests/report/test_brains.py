import numpy as np
import pytest

from linproj_pipe.config.figure_options import VIEW_NAMES
from linproj_pipe.io.templates import load_fsaverage_mesh
from linproj_pipe.report.brain.colormap import COLORMAP
from linproj_pipe.report.brain.render import locate_small_clusters, paint_view
from linproj_pipe.report.brain.scales import ColourScale
from linproj_pipe.report.brain.shading import compute_shading
from linproj_pipe.report.brain.views import draw_nilearn_axes, draw_views, render_pixels
from linproj_pipe.surface.mesh import Mesh

MESH = load_fsaverage_mesh("L")

THRESHOLDED_SCALE = ColourScale(4, "z", is_thresholded=True)


@pytest.fixture(scope="module")
def views():
    return draw_views({"L": MESH}, VIEW_NAMES[:2], 1181)


def is_coloured(image):
    return np.ptp(image, axis=2) > 0


def remove_medial_half(mesh):
    """Return an open mesh, whose back faces are visible in the medial view."""
    x = mesh.coordinates[mesh.faces, 0].mean(axis=1)
    return Mesh(mesh.coordinates, mesh.faces[x < np.median(x)], mesh.depth)


@pytest.mark.parametrize(
    ("hemisphere", "mesh", "view_names"),
    [
        ("L", MESH, VIEW_NAMES[::2]),
        ("R", load_fsaverage_mesh("R"), VIEW_NAMES[1::2]),
        ("L", remove_medial_half(MESH), VIEW_NAMES[:2]),
    ],
)
def test_paint_view_matches_nilearn_rendering(hemisphere, mesh, view_names):
    values = np.sin(mesh.coordinates[:, 1] / 15) + mesh.coordinates[:, 2] / 80
    plot_kwargs = {"surf_map": values, "cmap": COLORMAP, "vmin": -2, "vmax": 2, "bg_on_data": True}
    for view in draw_views({hemisphere: mesh}, view_names, 1181):
        expected = render_pixels(
            draw_nilearn_axes(mesh, compute_shading(mesh), hemisphere, view.name, **plot_kwargs)
        )
        is_surface = (expected != 255).any(axis=2)
        expected = expected[is_surface.any(axis=1)][:, is_surface.any(axis=0)]
        assert (
            np.abs(paint_view(view, values, ColourScale(2, "z")).astype(int) - expected).mean() < 1
        )


def test_view_has_aspect_ratio_of_mesh(views):
    length, height = np.ptp(MESH.coordinates, axis=0)[1:]
    n_rows, n_columns = views[0].face_indices.shape
    assert n_columns / n_rows == pytest.approx(length / height, rel=0.01)


@pytest.mark.parametrize("n_vertices", [10_242, pytest.param(163_842, marks=pytest.mark.slow)])
def test_single_vertex_gets_a_marker_at_its_pixels(n_vertices):
    mesh = load_fsaverage_mesh("L", n_vertices)
    (lateral, medial), values = draw_views({"L": mesh}, VIEW_NAMES[:2], 1181), np.zeros(n_vertices)
    values[mesh.coordinates[:, 0].argmin()] = 4
    painted = np.argwhere(is_coloured(paint_view(lateral, values, THRESHOLDED_SCALE)))
    (marker,) = locate_small_clusters(lateral, values)
    assert marker == pytest.approx(painted.mean(axis=0), abs=2)
    assert not is_coloured(paint_view(medial, values, THRESHOLDED_SCALE)).any()
    assert not locate_small_clusters(medial, values).size


@pytest.mark.parametrize("radius", [5, 12])
def test_thresholded_cluster_has_its_exact_area(views, radius):
    points = MESH.coordinates
    cluster_mask = np.linalg.norm(points - points[points[:, 0].argmin()], axis=1) < radius
    # The area of a vertex is a third of that of its faces, projected along the x axis.
    projected_areas = np.abs(MESH.compute_outward_normals()[:, 0]) / 2
    pixels_per_mm = views[0].face_indices.shape[1] / np.ptp(points[:, 1])
    expected = projected_areas @ cluster_mask[MESH.faces].mean(axis=1) * pixels_per_mm**2
    painted = is_coloured(paint_view(views[0], 4.0 * cluster_mask, THRESHOLDED_SCALE))
    assert painted.sum() == pytest.approx(expected, rel=0.05)
    assert not locate_small_clusters(views[0], 4.0 * cluster_mask).size


@pytest.mark.parametrize("value", [0, np.nan])
def test_empty_thresholded_map_renders_grey_surface(views, value):
    image = paint_view(views[0], np.full(10_242, value), THRESHOLDED_SCALE)
    assert not is_coloured(image).any()
    assert (image[views[0].face_indices >= 0] < 240).all()


def test_estimated_shading_correlates_with_sulcal_depth_for_either_winding():
    white_mesh = load_fsaverage_mesh("L", shape="white")
    for faces in (white_mesh.faces, white_mesh.faces[:, ::-1]):
        assert (
            np.corrcoef(compute_shading(Mesh(white_mesh.coordinates, faces)), white_mesh.depth)[
                0, 1
            ]
            > 0.7
        )
