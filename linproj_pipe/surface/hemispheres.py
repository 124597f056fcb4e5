"""Hemisphere names, and splitting a map by hemisphere."""

lazy import numpy as np
lazy from numpy.typing import NDArray

lazy from linproj_pipe.utils.typing import FloatArray

HEMISPHERE_SPELLINGS = {"L": ("lh", "L", "left"), "R": ("rh", "R", "right")}
HEMISPHERE_NAMES = {"L": "left", "R": "right"}
NO_HEMISPHERE = "none"  # the last key of a layout whose parcels include midline structures

type Hemispheres = tuple[str, ...]  # ("L",), ("R",) or ("L", "R")
type Layout = dict[str, int]  # the vertex count per hemisphere, left first


def split_by_hemisphere[T: np.ndarray](values: T, layout: Layout) -> dict[str, T]:
    """Split `values`, of shape (n_vertices, ...), into one view per hemisphere."""
    parts = np.split(values, np.cumsum(list(layout.values()))[:-1])
    return dict(zip(layout, parts, strict=True))


def list_hemispheres(layout: Layout) -> NDArray[np.str_]:
    """List the hemisphere of each feature, (n_features,)."""
    return np.repeat(list(layout), list(layout.values()))


def build_hemisphere_maps(feature_hemispheres: NDArray[np.str_]) -> dict[str, FloatArray]:
    """Build the weight maps of the hemisphere projections, from each feature's hemisphere.

    Returns
    -------
    dict of str to ndarray
        An indicator map of shape (n_vertices,) per hemisphere name. With both hemispheres, also
        "left minus right", of shape (2, n_vertices): the left indicator, then the right.
    """
    maps: dict[str, FloatArray] = {
        name: is_inside.astype(np.float32)
        for hemisphere, name in HEMISPHERE_NAMES.items()
        if (is_inside := feature_hemispheres == hemisphere).any()
    }
    return maps | {"left minus right": np.array([*maps.values()])} if len(maps) == 2 else maps
