"""The arguments `mesh` and `atlas`: arrays, nilearn's objects, or names."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from linproj_pipe.api import arguments
from linproj_pipe.cohort.template_spaces import compute_cortex_scale, describe_template
from linproj_pipe.io import templates
from linproj_pipe.io.labels import build_atlas
from linproj_pipe.surface.anatomy import Anatomy, Meshes, Source, SourceKind
from linproj_pipe.surface.atlas import Atlas
from linproj_pipe.surface.hemispheres import (
    HEMISPHERE_NAMES,
    NO_HEMISPHERE,
    Layout,
    list_hemispheres,
    split_by_hemisphere,
)
from linproj_pipe.utils.errors import InputError, format_list, suggest_name

_ARGUMENT_SOURCE = Source(SourceKind.CONFIG, "the arguments")
_ATLAS_TEMPLATES = {"desikan": list(templates.FSAVERAGE_SIZES), "hcp-mmp": [templates.FS_LR_NAME]}
# In mm. It allows for the finer fsaverage meshes, whose first vertices are near fsaverage5's.
_MAX_TEMPLATE_DISTANCE = 1.5


def is_surface_image(value: Any) -> bool:
    """Recognise nilearn's SurfaceImage, without the time that importing nilearn takes."""
    return hasattr(value, "mesh") and hasattr(getattr(value, "data", None), "parts")


def get_parts(parts: Mapping[str, Any]) -> dict[str, Any]:
    """Key nilearn's "left" and "right" parts by "L" and "R", in that order."""
    if not parts or parts.keys() - HEMISPHERE_NAMES.values():
        raise InputError(f"The hemispheres must be left or right, not {format_list(parts)}.")
    return {side: parts[name] for side, name in HEMISPHERE_NAMES.items() if name in parts}


def join_image(name: str, value: Any, layout: Layout) -> Any:
    """Concatenate the hemispheres of a SurfaceImage of one map. Return any other value as it is."""
    if not is_surface_image(value):
        return value
    parts = get_parts(value.data.parts)
    _check_layout(name, {side: len(part) for side, part in parts.items()}, layout)
    return np.concatenate([*parts.values()]).squeeze()


def convert_meshes(mesh: Any) -> Meshes | None:
    """Convert nilearn's PolyMesh, or a dictionary by hemisphere. Any other value gives None."""
    if not isinstance(parts := getattr(mesh, "parts", mesh), Mapping):
        return None
    pairs = {
        side: (part.coordinates, part.faces) if hasattr(part, "faces") else part
        for side, part in get_parts(parts).items()
    }
    if not all(isinstance(x, tuple | list) and x and np.ndim(x[0]) for x in pairs.values()):
        raise InputError("Each hemisphere of mesh must be nilearn's mesh, or (coordinates, faces).")
    return {side: arguments.convert_mesh(pair, len(pair[0])) for side, pair in pairs.items()}


def convert_anatomy(mesh: Any, layout: Layout) -> tuple[Anatomy, Layout]:
    """Convert `mesh`, and return the layout too, which the mesh completes if it has no hemispheres.

    A template brings its mid-thickness surface, mask and atlas, as in the workflow.

    Raises
    ------
    InputError
        If `mesh` is invalid, or does not have the vertices of `layout`.
    """
    anatomy, n_vertices = Anatomy(), sum(layout.values())
    if isinstance(mesh, str):
        if mesh not in templates.TEMPLATE_SIZES:
            raise InputError(
                f"mesh can't be {mesh!r}. {suggest_name(mesh, templates.TEMPLATE_SIZES)}"
            )
        sides = HEMISPHERE_NAMES if NO_HEMISPHERE in layout else layout
        mesh_layout = dict.fromkeys(sides, templates.TEMPLATE_SIZES[mesh])
        _check_layout("mesh", mesh_layout, layout)
        return _load_template(mesh, mesh_layout), mesh_layout
    if meshes := convert_meshes(mesh):
        mesh_layout = {side: len(part.coordinates) for side, part in meshes.items()}
        _check_layout("mesh", mesh_layout, layout)
        if name := _identify_template(meshes):
            return _load_template(name, mesh_layout), mesh_layout
        anatomy.set_defaults(_ARGUMENT_SOURCE, meshes=meshes)
        return anatomy, mesh_layout
    if mesh is None:
        return anatomy, layout
    whole = arguments.convert_mesh(mesh, n_vertices)
    sides_by_vertex = list_hemispheres(layout)
    meshes = {side: whole.select_vertices(sides_by_vertex == side) for side in layout}
    anatomy.set_defaults(_ARGUMENT_SOURCE, meshes=meshes)
    return anatomy, layout


def find_atlas_template(atlas: Any, layout: Layout) -> str | None:
    """Return the template of a built-in `atlas`, or None if it is no name."""
    if not isinstance(atlas, str):
        return None
    if atlas not in _ATLAS_TEMPLATES:
        raise InputError(f"atlas can't be {atlas!r}. {suggest_name(atlas, _ATLAS_TEMPLATES)}")
    size = sum(layout.values()) / (2 if NO_HEMISPHERE in layout else len(layout))
    for name in _ATLAS_TEMPLATES[atlas]:
        if templates.TEMPLATE_SIZES[name] == size:
            return name
    raise InputError(
        f"The atlas {atlas} is on {format_list(_ATLAS_TEMPLATES[atlas])}, and the maps have "
        f"{size:,g} vertices per hemisphere."
    )


def convert_atlas(atlas: Any, layout: Layout) -> tuple[Atlas, Any]:
    """Convert labels that are given per vertex.

    Returns
    -------
    atlas : Atlas
    numbers : (n_vertices,) ndarray
        The labels of the result's regions: `atlas.labels`, or an integer array's own if the
        hemispheres are unknown.
    """
    n_vertices, names = sum(layout.values()), dict[int, str]()
    is_pair = isinstance(atlas, tuple) and len(atlas) == 2
    if is_pair and (is_surface_image(atlas[0]) or np.ndim(atlas[0])):
        atlas, listed = atlas
        items = listed.items() if isinstance(listed, Mapping) else enumerate(listed)
        names = {
            int(x): name.decode() if isinstance(name, bytes) else str(name) for x, name in items
        }
    codes = np.asarray(join_image("atlas", atlas, layout))
    if codes.dtype.kind in "UO" and all(isinstance(name, str) for name in codes.flat):
        distinct, codes = np.unique_inverse(codes)
        names = dict(enumerate(distinct.tolist()))
    elif is_surface_image(atlas) and np.array_equal(codes, codes.round()):
        codes = codes.astype(int)
    numbers = arguments.convert_atlas(codes, n_vertices)
    if names or is_surface_image(atlas) or NO_HEMISPHERE not in layout:
        named = build_atlas(split_by_hemisphere(codes, layout), dict.fromkeys(layout, names))
        return named, named.labels
    whole = build_atlas({NO_HEMISPHERE: numbers}, {NO_HEMISPHERE: {}})
    return whole, numbers


def _check_layout(name: str, actual: Layout, expected: Layout) -> None:
    if actual != expected and expected != {NO_HEMISPHERE: sum(actual.values())}:
        sizes = [
            " and ".join(f"{n:,} {HEMISPHERE_NAMES.get(side, '')}".strip() for side, n in x.items())
            for x in (actual, expected)
        ]
        raise InputError(f"{name} has {sizes[0]} vertices, and the maps have {sizes[1]}.")


def _identify_template(meshes: Meshes) -> str | None:
    """Return the built-in template of which `meshes` are one shape, such as the inflated one."""
    sizes = {len(mesh.coordinates) for mesh in meshes.values()}
    if len(sizes) > 1 or not (name := templates.TEMPLATE_NAMES.get(sizes.pop())):
        return None
    if name == templates.FS_LR_NAME:  # its faces are its own, and no template is mirrored
        is_equal = (
            np.array_equal(x.faces, templates.load_fs_lr_mesh(k).faces) for k, x in meshes.items()
        )
        return name if all(is_equal) else None

    def matches_shape(side: str, shape: str) -> bool:
        expected = templates.load_fsaverage_mesh(side, shape=shape).coordinates
        offsets = meshes[side].coordinates[: len(expected)] - expected
        distances = np.linalg.norm(offsets - offsets.mean(axis=0), axis=1)
        return bool(distances.mean() < _MAX_TEMPLATE_DISTANCE)

    shapes = "pial", "infl", "white"
    return name if all(any(matches_shape(side, x) for x in shapes) for side in meshes) else None


def _load_template(name: str, layout: Layout) -> Anatomy:
    hemispheres, is_fsaverage = tuple(layout), name in templates.FSAVERAGE_SIZES
    meshes, surfaces = templates.load_template_surfaces(name, hemispheres)
    mask, atlas = (
        (None, templates.load_desikan_atlas(hemispheres, templates.TEMPLATE_SIZES[name]))
        if is_fsaverage
        else templates.load_fs_lr_labels(hemispheres)
    )
    anatomy = Anatomy(
        is_cortex=True,
        area_scale=compute_cortex_scale(surfaces),
        is_fsaverage=is_fsaverage,
        template_name=name,
    )
    source = Source(SourceKind.BUILT_IN, describe_template(name))
    anatomy.set_defaults(source, meshes=meshes, cortical_surfaces=surfaces, mask=mask, atlas=atlas)
    return anatomy
