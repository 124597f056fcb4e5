"""The mask of analysed vertices, with the reason for each exclusion."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np

from linproj_pipe.matrix.missing import check_missing_fraction, has_data
from linproj_pipe.stats.model.design import Design
from linproj_pipe.stats.model.nuisance import compute_column_norms
from linproj_pipe.utils.errors import InputError
from linproj_pipe.utils.typing import BoolArray, FloatArray, IntArray

# A smaller ratio of the residuals' norm to the values' norm is float32 rounding error.
_MIN_RELATIVE_RESIDUAL_NORM = 1e-6


class VertexStatus(IntEnum):
    """Whether a vertex is analysed or, if not, why it is excluded."""

    ANALYSED = 0
    OUTSIDE_MASK = 1
    NO_DATA = 2  # zero or not finite in every row, as on the medial wall
    INCOMPLETE = 3  # missing in some rows
    CONSTANT = 4  # after the nuisance covariates are removed


@dataclass(frozen=True)
class VertexMask:
    """The status of each vertex, and the missing values of each row.

    Attributes
    ----------
    status : (n_vertices,) ndarray
        `VertexStatus` codes.
    missing_counts : (n_rows,) ndarray
        The number of cortical vertices that are missing in each row.
    n_cortex : int
        The number of cortical vertices: those in the mask with data in at least half of the rows.
    """

    status: IntArray
    missing_counts: IntArray
    n_cortex: int

    @classmethod
    def from_parts(cls, parts: Sequence[Self]) -> Self:
        """Concatenate the masks of consecutive chunks."""
        return cls(
            np.concatenate([part.status for part in parts]),
            np.sum([part.missing_counts for part in parts], axis=0),
            sum(part.n_cortex for part in parts),
        )

    @property
    def is_analysed(self) -> BoolArray:
        """The mask of analysed vertices, (n_vertices,)."""
        mask: BoolArray = self.status == VertexStatus.ANALYSED
        return mask

    def count_by_status(self) -> dict[VertexStatus, int]:
        """Count the vertices of each status."""
        return {status: int(np.count_nonzero(self.status == status)) for status in VertexStatus}

    def check_coverage(self, row_labels: Sequence[str]) -> None:
        """Check that missing values leave enough of the cortex to analyse.

        Parameters
        ----------
        row_labels : sequence of str
            The rows' names in the error message. Rows without a label are not checked.

        Raises
        ------
        InputError
            If a row's missing fraction exceeds `MAX_MISSING_FRACTION`, or no vertex is analysed.
        """
        check_missing_fraction(
            dict(zip(row_labels, self.missing_counts / max(1, self.n_cortex), strict=False))
        )
        if not self.is_analysed.any():
            raise InputError(
                "No vertex is left to analyse: each is outside the mask, constant, "
                "or zero or missing in some subject."
            )


def mask_chunk(
    values: FloatArray, mask: BoolArray, design: Design, zero_is_data: bool
) -> tuple[VertexMask, FloatArray, FloatArray]:
    """Classify the vertices of a chunk, and residualise those that can be analysed.

    Parameters
    ----------
    values : (n_rows, width) ndarray
    mask : (width,) ndarray of bool
        The candidate vertices.
    design : Design
    zero_is_data : bool
        Whether 0 is a measurement, and not a missing value.

    Returns
    -------
    vertex_mask : VertexMask
        Of this chunk.
    residuals : (n_rows, n_analysed) ndarray
        The chunk's columns of X.
    norms : (n_analysed,) ndarray
        Their norms.
    """
    is_present = has_data(values)
    if zero_is_data:  # except at a vertex with no other value, as on the medial wall
        is_present = np.isfinite(values) & is_present.any(axis=0)
    is_complete = is_present.all(axis=0) & mask
    status = np.where(mask, VertexStatus.ANALYSED, VertexStatus.OUTSIDE_MASK).astype(np.int8)

    is_missing = ~is_present[:, mask & ~is_complete]
    n_missing_rows = is_missing.sum(axis=0)
    status[mask & ~is_complete] = np.where(
        n_missing_rows == len(values), VertexStatus.NO_DATA, VertexStatus.INCOMPLETE
    )
    is_missing_cortex = is_missing[:, 2 * n_missing_rows <= len(values)]

    complete_values = select_columns(values, is_complete)
    residuals = design.nuisance.residualize_observed(complete_values)
    raw_norms = np.sqrt(np.einsum("ij,ij->j", complete_values, complete_values, dtype=np.float64))
    norms = compute_column_norms(residuals)
    is_varying = norms > _MIN_RELATIVE_RESIDUAL_NORM * raw_norms
    if design.tests_intercept:  # a constant is a fill value, and would have the largest |z|
        is_varying &= np.ptp(complete_values, axis=0) > 0
    status[is_complete] = np.where(is_varying, VertexStatus.ANALYSED, VertexStatus.CONSTANT)

    n_cortex = int(is_complete.sum()) + is_missing_cortex.shape[1]
    vertex_mask = VertexMask(status, is_missing_cortex.sum(axis=1), n_cortex)
    return vertex_mask, select_columns(residuals, is_varying), norms[is_varying]


def select_columns(matrix: FloatArray, mask: BoolArray) -> FloatArray:
    """Select columns, without a copy if all are selected.

    Parameters
    ----------
    matrix : (n_rows, n_columns) ndarray
    mask : (n_columns,) ndarray of bool

    Returns
    -------
    (n_rows, n_selected) ndarray
    """
    return matrix if mask.all() else matrix.compress(mask, axis=1)
