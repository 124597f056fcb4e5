"""Fewer columns with the same XXᵀ, for the smooth maps of a large cohort."""

import numpy as np

from linproj_pipe.stats.model.gram import RANK_FLOOR
from linproj_pipe.utils.typing import FloatArray

# With fewer rows, finding the components costs about as much as it saves.
MIN_COMPRESSED_ROWS = 2500
_MIN_WIDTH, _MAX_WIDTH = 256, 512
# Relative to a patch's largest eigenvalue. It is above the rounding error of float32 maps.
_NEGLIGIBLE_EIGENVALUE = RANK_FLOOR / 10


def compress_columns(chunk: FloatArray) -> FloatArray:
    """Replace runs of neighbouring vertices by the scores on their principal components.

    The components are orthogonal, so XXᵀ changes only by the variance of those discarded.

    Parameters
    ----------
    chunk : (n_rows, width) ndarray of float64

    Returns
    -------
    (n_rows, n_components) ndarray
        The columns of `chunk` where the maps are rough.
    """
    n_rows, width = chunk.shape
    if n_rows < MIN_COMPRESSED_ROWS or width < _MIN_WIDTH:
        return chunk
    return np.hstack(
        [_compress_patch(patch) for patch in np.array_split(chunk, -(-width // _MAX_WIDTH), axis=1)]
    )


def _compress_patch(patch: FloatArray) -> FloatArray:
    # If a few rows have full rank, the compression can't halve the width.
    sample = patch[: patch.shape[1] // 2]
    if not _count_negligible_eigenvalues(np.linalg.eigvalsh(sample @ sample.T)):
        return patch
    eigenvalues, components = np.linalg.eigh(patch.T @ patch)
    scores: FloatArray = patch @ components[:, _count_negligible_eigenvalues(eigenvalues) :]
    return scores


def _count_negligible_eigenvalues(ascending: FloatArray) -> int:
    return int(np.count_nonzero(ascending < _NEGLIGIBLE_EIGENVALUE * ascending[-1]))
