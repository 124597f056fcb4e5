"""An order of the vertices in which consecutive ones form compact patches."""

from collections.abc import Iterable

import numpy as np

from linproj_pipe.utils.limits import CHUNK_VERTICES
from linproj_pipe.utils.typing import FloatArray, IntArray

_LEAF_SIZE = 128


def compute_spatial_order(parts: Iterable[FloatArray]) -> IntArray:
    """Order points by recursive bisection along their longest axis.

    Each chunk of the store is one cell, and so is each half, quarter or eighth of it.

    Parameters
    ----------
    parts : iterable of (n_part_vertices, 3) ndarray
        The coordinates of each hemisphere. They may overlap, as inflated ones do.

    Returns
    -------
    (n_vertices,) ndarray of int32
        Indices into the concatenated `parts`.
    """
    coordinates = [np.asarray(part, np.float32) for part in parts]
    gap = 4 * max(float(np.abs(part).max()) for part in coordinates)
    points = np.vstack(
        [x + np.float32([gap * i, 0, 0]) for i, x in enumerate(coordinates)]
    ).T.copy()
    order, cells = np.arange(points.shape[1], dtype=np.int32), [(0, points.shape[1])]
    while cells:
        start, stop = cells.pop()
        if stop - start > _LEAF_SIZE:
            cell = points.take(order[start:stop], axis=1)
            unit = CHUNK_VERTICES
            while unit >= stop - start:
                unit //= 2
            middle = max(1, round((stop - start) / 2 / unit)) * unit
            axis = (cell.max(axis=1) - cell.min(axis=1)).argmax()
            order[start:stop] = order[start:stop][np.argpartition(cell[axis], middle)]
            cells += [(start, start + middle), (start + middle, stop)]
    return order
