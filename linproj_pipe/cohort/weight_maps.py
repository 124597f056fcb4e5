"""Weight maps for the config's projections, from files or from atlas region names."""

import re

import numpy as np

from linproj_pipe.cohort.anatomy_checks import check_label_contiguity, check_label_meshes
from linproj_pipe.io.labels import find_label_files, read_weights
from linproj_pipe.io.tables import normalize_text
from linproj_pipe.surface.anatomy import Anatomy
from linproj_pipe.surface.atlas import Atlas
from linproj_pipe.surface.hemispheres import (
    HEMISPHERE_NAMES,
    HEMISPHERE_SPELLINGS,
    NO_HEMISPHERE,
    Layout,
    build_hemisphere_maps,
    list_hemispheres,
)
from linproj_pipe.surface.parcel_space import Parcel
from linproj_pipe.utils.errors import InputError, format_list, suggest_name
from linproj_pipe.utils.typing import BoolArray, FloatArray
lazy from linproj_pipe.config.schema import Projection

_MIN_VERTICES_FOR_CONTIGUITY_CHECK = 100


def build_weight_map(projection: Projection, anatomy: Anatomy, layout: Layout) -> FloatArray:
    """Build the weight map of `projection`. Several maps are combined by their maximum.

    Returns
    -------
    (n_vertices,) or (2, n_vertices) ndarray of float32
        With `minus`, two rows: the weights of `regions` or `weights`, then those of `minus`.

    Raises
    ------
    InputError
        If a region is unknown or a file is not on the scans' mesh. With `minus`, also if the two
        rows overlap or a weight is negative.
    """
    plus, minus = (
        {
            name: _read_weight_files(name, anatomy, layout)
            if projection.weights
            else _build_region_mask(name, anatomy.atlas, layout)
            for name in names
        }
        for names in (projection.regions or [projection.weights or ""], projection.minus)
    )
    if not minus:
        return np.max([*plus.values()], axis=0).astype(np.float32)
    if overlaps := [f"{a} and {b}" for a in plus for b in minus if (plus[a] * minus[b]).any()]:
        raise InputError(f"The areas that `minus` compares overlap: {format_list(overlaps)}.")
    if negative := [name for name, weights in (plus | minus).items() if weights.min() < 0]:
        raise InputError(f"With `minus`, no weight may be negative, as in {format_list(negative)}.")
    return np.array([np.max([*maps.values()], axis=0) for maps in (plus, minus)], np.float32)


def _read_weight_files(pattern: str, anatomy: Anatomy, layout: Layout) -> FloatArray:
    files = find_label_files(pattern, "weights", layout)
    weights = read_weights(files, layout)
    if (
        pattern.endswith(".label")
        and anatomy.meshes
        and weights.sum() >= _MIN_VERTICES_FOR_CONTIGUITY_CHECK
    ):
        check_label_contiguity(f"label {pattern}", weights, anatomy.meshes, layout)
    check_label_meshes(files, anatomy.meshes, layout)
    return weights


def _build_region_mask(name: str, atlas: Atlas | None, layout: Layout) -> BoolArray:
    """Build the (n_vertices,) mask that `name` denotes.

    It is first looked up as a region of either hemisphere, then as a region with a hemisphere
    prefix (lh.frontal) or as a whole hemisphere (left).
    """
    regions = atlas.regions if atlas else []
    normalized_name = normalize_text(name)
    labels_and_regions = [
        (label, hemisphere, normalize_text(region))
        for label, (hemisphere, region) in enumerate(regions, 1)
    ]
    labels = [label for label, _, region in labels_and_regions if region == normalized_name]
    for hemisphere in layout.keys() - {NO_HEMISPHERE}:
        prefixes = "|".join(HEMISPHERE_SPELLINGS[hemisphere])
        match = re.fullmatch(rf"(?i)(?:{prefixes})(?:[ ._-]+(.+))?", normalized_name)
        if labels or not match:
            continue
        if not match[1]:
            return build_hemisphere_maps(list_hemispheres(layout))[HEMISPHERE_NAMES[hemisphere]] > 0
        labels = [
            label
            for label, region_hemisphere, region in labels_and_regions
            if (region_hemisphere, region) == (hemisphere, match[1])
        ]
    if not atlas:
        raise InputError(f"No atlas was found, so there is no region {name!r}. Set `atlas`.")
    if not labels:
        choices = [region for _, region in regions]
        choices += [str(Parcel(*region)) for region in regions]
        raise InputError(f"The atlas has no region {name!r}. {suggest_name(name, choices)}")
    return np.isin(atlas.labels, labels)
