"""The data and scripts of the 3D viewer. Each mesh is stored once, for all analyses."""

import base64
import zlib
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from linproj_pipe.report.brain.colormap import NO_DATA_GREY, SHADING_WEIGHT, build_colour_table
from linproj_pipe.report.brain.scales import (
    ColourScale,
    HemisphereMaps,
    build_z_scale,
    load_direction_maps,
    load_effect_map,
    load_thresholded_map,
)
from linproj_pipe.report.brain.shading import compute_shading
from linproj_pipe.report.text.labels import THRESHOLD_NAMES, AnalysisLabels
from linproj_pipe.results.outputs import AnalysisOutputs
from linproj_pipe.surface.anatomy import SourceKind
from linproj_pipe.surface.feature_space import FeatureSpace
from linproj_pipe.surface.hemispheres import HEMISPHERE_NAMES, split_by_hemisphere

# Values are quantised to int16, whose minimum is reserved for NaN.
_MAX_CODE, _NO_DATA_CODE = 32_767, -32_768


def load_viewer_script() -> str:
    """Return the source code of the viewer: the renderer, then its controls."""
    names = "renderer.js", "viewer.js"
    return "".join((files(__package__) / name).read_text("utf-8") for name in names)


def build_viewer_data(
    analyses: Sequence[tuple[AnalysisOutputs, FeatureSpace]], z_limit: float | None
) -> Any:
    """Build the JSON-serialisable meshes and maps that viewer.js reads, or None without a template.

    Of several measures, it has those on the mesh of the first.
    """
    if not (spaces := [space for _, space in analyses if space.display_space.anatomy.has_template]):
        return None
    space = spaces[0]
    anatomy, layout = space.display_space.anatomy, space.display_space.layout
    assert anatomy.meshes
    shapes = {"Mesh": anatomy.meshes}
    if anatomy.cortical_surfaces:
        pial = {
            hemisphere: surfaces.pial for hemisphere, surfaces in anatomy.cortical_surfaces.items()
        }
        is_inflated = anatomy.sources["meshes"].kind is not SourceKind.CONFIG
        shapes = {"Inflated" if is_inflated else "Mesh": anatomy.meshes, "Pial": pial}
    atlas = anatomy.atlas
    labels = split_by_hemisphere(atlas.labels, layout) if atlas else {}
    return {
        "colours": {
            "signed": build_colour_table(is_signed=True).round(3).tolist(),
            "unsigned": build_colour_table(is_signed=False).round(3).tolist(),
        },
        "shadingWeight": SHADING_WEIGHT,
        "noDataGrey": NO_DATA_GREY,
        "regions": [name for _, name in atlas.regions] if atlas else [],
        "hemispheres": {
            hemisphere: {
                "name": HEMISPHERE_NAMES[hemisphere],
                "faces": _encode_array(mesh.faces, "<i4"),
                "greys": _encode_array(255 * (1 - compute_shading(mesh)), "u1"),
                "labels": _encode_array(labels[hemisphere], "<i4") if atlas else None,
                "shapes": [
                    _quantise_array(shape[hemisphere].coordinates) for shape in shapes.values()
                ],
            }
            for hemisphere, mesh in anatomy.meshes.items()
        },
        "namesVertices": space is space.display_space,
        "shapes": list(shapes),
        "analyses": [
            {"name": analysis.name, "maps": _build_map_entries(analysis, own_space, z_limit)}
            for analysis, own_space in analyses
            if _get_mesh_key(own_space) == _get_mesh_key(space)
        ],
    }


def _get_mesh_key(space: FeatureSpace) -> tuple[Any, ...]:
    return space.display_space.layout, space.display_space.anatomy.sources.get("meshes")


def _build_map_entries(
    analysis: AnalysisOutputs, space: FeatureSpace, z_limit: float | None
) -> list[dict[str, Any]]:
    layout, labels = space.layout, AnalysisLabels(analysis.model)
    signs = ["", ""] if labels.is_joint else [*map(labels.describe_direction, (False, True))]

    def build_entry(
        title: str, values: HemisphereMaps, scale: ColourScale, signs: list[str]
    ) -> dict[str, Any]:
        return {
            "title": title,
            "label": scale.label,
            "low": scale.low,
            "limit": scale.limit,
            "signs": signs,
            "colours": "signed" if scale.is_signed else "unsigned",
            "values": {side: _quantise_array(x) for side, x in space.expand_map(values).items()},
        }

    z_scale = build_z_scale(analysis, z_limit)
    maps = [build_entry("z", analysis.read_map("stat-z", layout), z_scale, signs)]
    for name in analysis.threshold_names:  # each is stored as a mask over z
        values, scale = load_thresholded_map(analysis, layout, name, z_scale)
        masks = {x: _encode_array(np.abs(z) > 0, "u1") for x, z in space.expand_map(values).items()}
        title = f"z, past {THRESHOLD_NAMES[name]}"
        maps.append(
            {"title": title, "label": scale.label, "threshold": scale.threshold, "mask": masks}
        )
    if effect := load_effect_map(analysis, layout):
        maps.append(build_entry("Size of the effect", *effect, signs))
    for name, (values, scale) in load_direction_maps(analysis, layout).items():
        if not name.endswith("covariance"):
            title = f"The {name.removeprefix('direction_')} direction"
            maps.append(build_entry(title, values, scale, ["negative", "positive"]))
    return maps


def _quantise_array(values: Any) -> dict[str, Any]:
    """Encode `values` as int16 multiples of a step."""
    step = float(np.nan_to_num(np.abs(values)).max()) / _MAX_CODE or 1
    return {
        "step": step,
        "data": _encode_array(np.nan_to_num(values / step, nan=_NO_DATA_CODE).round(), "<i2"),
    }


def _encode_array(values: Any, dtype: DTypeLike) -> str:
    """Return `values` as `dtype` in C order, zlib-compressed and base64-encoded."""
    return base64.b64encode(zlib.compress(values.astype(dtype).tobytes(), 3)).decode()
