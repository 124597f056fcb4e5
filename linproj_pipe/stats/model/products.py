"""Passes that multiply the measured maps by weights, with no adjustment for the covariates."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from linproj_pipe.matrix.chunked import ChunkedMatrix, Chunks
from linproj_pipe.matrix.row_blocks import list_row_blocks
from linproj_pipe.stats.model.vertex_mask import select_columns
from linproj_pipe.utils.typing import BoolArray, FloatArray

_MAX_DENSE_MAPS = 48


def compute_weighted_sums(matrix: ChunkedMatrix, mask: BoolArray, weights: csr_array) -> FloatArray:
    """Compute each row's weighted sums over the vertices in `mask`.

    Parameters
    ----------
    matrix : (n_rows, n_vertices) ChunkedMatrix
    mask : (n_vertices,) ndarray of bool
    weights : (n_vertices, n_maps) csr_array

    Returns
    -------
    (n_rows, n_maps) ndarray
    """
    shape = weights.shape[1], matrix.n_rows

    def sum_range(chunks: Chunks) -> FloatArray:
        sums = np.zeros(shape)
        for vertices, values in chunks:
            columns = select_columns(values, is_analysed := mask[vertices])
            add_weighted_sums(sums, weights[vertices[is_analysed]], columns)
        return sums

    if not weights.nnz:
        return np.zeros(shape).T
    sums: FloatArray = np.sum(matrix.map_chunks(sum_range, "Means of areas"), axis=0).T
    return sums


def add_weighted_sums(
    sums: FloatArray, weights: csr_array, columns: FloatArray, factors: FloatArray | None = None
) -> None:
    """Add (`columns` · diag(`factors`) · `weights`)ᵀ to `sums`, in float64.

    Parameters
    ----------
    sums : (n_maps, n_rows) ndarray
    weights : (width, n_maps) csr_array
    columns : (n_rows, width) ndarray
    factors : (width,) ndarray, optional
    """
    vertices = np.repeat(np.arange(weights.shape[0]), np.diff(weights.indptr))
    values = weights.data if factors is None else weights.data * factors[vertices]
    is_used = np.bincount(weights.indices, minlength=len(sums)) > 0
    indices, shape = (np.cumsum(is_used) - 1)[weights.indices], (weights.shape[0], is_used.sum())
    # A compact chunk meets few maps, and a dense product then saves the transposed copy.
    if shape[1] <= _MAX_DENSE_MAPS:
        dense = np.zeros(shape[::-1])
        dense[indices, vertices] = values
        blocks = list_row_blocks(columns.shape)
        sums[is_used] += np.vstack([columns[rows] @ dense.T for rows in blocks]).T
    else:
        sparse = csr_array((values, indices, weights.indptr), shape)
        sums[is_used] += sparse.T @ np.ascontiguousarray(columns.T, float)


def map_vertices(
    matrix: ChunkedMatrix,
    mask: BoolArray,
    reduce_columns: Callable[[FloatArray], FloatArray],
    label: str,
) -> FloatArray:
    """Reduce each vertex in `mask` to one number, (n_analysed,).

    `reduce_columns` takes values, (n_rows, width), and returns (width,).
    """

    def map_range(chunks: Chunks) -> FloatArray:
        return np.concatenate(
            [reduce_columns(select_columns(values, mask[vertices])) for vertices, values in chunks]
        )

    return matrix.restore_order(np.concatenate(matrix.map_chunks(map_range, label)), mask)
