"""Detection of data that are labelled as one hemisphere but belong to the opposite one.

fsaverage's hemispheres have different vertex orders, so both the medial wall and the pattern of
thickness or folding identify the hemisphere. On fs_LR only the medial wall's outline does.
"""

from functools import cache

import numpy as np

from linproj_pipe.io import templates
from linproj_pipe.io.maps import FS_LR_SIZE, HemisphereMaps
from linproj_pipe.matrix.missing import has_data
from linproj_pipe.utils.typing import BoolArray, FloatArray

OPPOSITE_HEMISPHERE = {"L": "R", "R": "L"}
_MIN_WALL_VERTICES = 20
# One scan's thickness correlates at 0.5 to 0.75 with the same hemisphere of fsaverage, and below
# 0.1 with the opposite one.
_MIN_SINGLE_CORRELATION, _MIN_PAIRED_CORRELATION = 0.45, 0.3
_PREFIX_LENGTH = 256


def matches_opposite_wall(
    missing: BoolArray, expected_wall: BoolArray, opposite_wall: BoolArray
) -> bool:
    """Return whether the missing values follow `opposite_wall` and not `expected_wall`.

    Only vertices that are in exactly one of the two walls are compared.

    Parameters
    ----------
    missing : (n_hemisphere_vertices,) ndarray of bool
        True where one hemisphere's map has no data.
    expected_wall, opposite_wall : (n_hemisphere_vertices,) ndarray of bool
        The medial wall of that hemisphere and of the opposite one.
    """
    expected = missing[expected_wall & ~opposite_wall]
    opposite = missing[opposite_wall & ~expected_wall]
    if min(len(expected), len(opposite)) < _MIN_WALL_VERTICES:
        return False
    return bool(opposite.mean() > 0.25 and expected.mean() < opposite.mean() / 10)


def matches_opposite_template(
    values: FloatArray, hemisphere: str, min_correlation: float = _MIN_SINGLE_CORRELATION
) -> bool:
    """Return whether `values` belong to the opposite hemisphere of fsaverage or fs_LR 32k.

    Parameters
    ----------
    values : (n_hemisphere_vertices,) ndarray
        One hemisphere's map. The result is False if its length is neither template's.
    hemisphere : {"L", "R"}
        The hemisphere that `values` are labelled as.
    min_correlation : float
        Threshold for the correlation with the opposite hemisphere's thickness, sulcal depth or
        curvature. It applies to fsaverage only.
    """
    hemispheres = hemisphere, OPPOSITE_HEMISPHERE[hemisphere]
    if len(values) == FS_LR_SIZE:
        return matches_opposite_wall(~has_data(values), *map(_load_fs_lr_wall, hemispheres))
    if len(values) not in templates.FSAVERAGE_NAMES:
        return False
    expected, opposite = map(_load_fsaverage5_maps, hemispheres)
    values = values[: expected.shape[1]]
    data_mask = has_data(values)
    if matches_opposite_wall(~data_mask, expected[0] == 0, opposite[0] == 0):
        return True
    cortex_mask = data_mask & (expected[0] > 0) & (opposite[0] > 0)
    if 2 * cortex_mask.sum() < len(cortex_mask) or not np.ptp(values[cortex_mask]):
        return False
    rows = np.vstack([values, expected, opposite]).compress(cortex_mask, axis=1)
    correlations = np.corrcoef(rows)[0, 1:]
    expected_correlations, opposite_correlations = np.split(correlations, 2)
    best_index = opposite_correlations.argmax()
    return bool(
        opposite_correlations[best_index] > min_correlation
        and expected_correlations[best_index] < opposite_correlations[best_index] / 2
    )


def describe_laterality_error(maps: HemisphereMaps) -> str | None:
    """Describe one scan's hemispheres if they are identical or exchanged, else return None.

    Parameters
    ----------
    maps : dict of str to (n_hemisphere_vertices,) ndarray
        The scan's map of each hemisphere.
    """
    if len(maps) < 2:
        return None
    if _are_identical(*maps.values()):
        return "are identical, so one is a copy of the other"
    if all(
        matches_opposite_template(values, hemisphere, _MIN_PAIRED_CORRELATION)
        for hemisphere, values in maps.items()
    ):
        return "are exchanged: each matches the template's opposite hemisphere"
    return None


def _are_identical(left: FloatArray, right: FloatArray) -> bool:
    """Compare the values with data. The first ones usually differ, which saves copying all."""
    first_left, first_right = (
        x[has_data(x)][:1] for x in (left[:_PREFIX_LENGTH], right[:_PREFIX_LENGTH])
    )
    if (first_left != first_right).any():
        return False
    left, right = left[has_data(left)], right[has_data(right)]
    return bool(np.array_equal(left, right) and np.ptp(left))


@cache
def _load_fsaverage5_maps(hemisphere: str) -> FloatArray:
    """Load mean thickness, sulcal depth and curvature, with shape (3, n_hemisphere_vertices)."""
    return np.array(
        [templates.load_fsaverage5_map(name, hemisphere) for name in ("thick", "sulc", "curv")]
    )


@cache
def _load_fs_lr_wall(hemisphere: str) -> BoolArray:
    return ~templates.load_fs_lr_labels((hemisphere,))[0]
