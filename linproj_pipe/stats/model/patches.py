"""Interpolation of a patch of smooth null maps from a few of its vertices, with an error bound.

In a draw, z_j = N Σ_f ±a_fj, where a_fj = v_fᵀx_jf/‖x_j‖ (see `SignFlips`). A pivoted Cholesky
factorisation of AᵀA selects columns that leave each other column a residual of norm at most τ.
By Hoeffding's inequality, or Pinelis's for a joint term, the interpolation error at a vertex then
exceeds 7τ‖N‖ with a probability below 5e-11.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array, vstack

from linproj_pipe.stats.model.resampling import SignFlips
from linproj_pipe.stats.model.sandwich import build_unit_sum_matrix
from linproj_pipe.utils.typing import FloatArray, IntArray

_MARGIN_IN_DEVIATIONS = 7
# Relative to the largest variance. It bounds the rounding error of AᵀA in float32.
_VARIANCE_SLACK = 2e-5
# A smaller τ costs more columns, and a larger one more exact products.
_RESIDUAL_DEVIATION = 0.06
# The cost of reducing one interpolated value, in multiply-adds.
_REDUCTION_COST = 10
_MAX_COST_RATIO = 0.7


@dataclass(frozen=True)
class Interpolation:
    """The low-rank form of one patch.

    Attributes
    ----------
    skeleton : (n_rows, rank) ndarray
        The selected columns of XD⁻¹.
    coefficients : (width − rank, rank) ndarray
        They give the z of the other columns from those of the skeleton.
    others : (width − rank,) ndarray
        The indices of those columns.
    margin : float
        The bound on the error, per unit of a draw's ‖N‖.
    """

    skeleton: FloatArray
    coefficients: FloatArray
    others: IntArray
    margin: float


@dataclass(frozen=True)
class PatchInterpolator:
    """The factorisation of patches for the draws of one term."""

    flips: SignFlips

    @property
    def patch_width(self) -> int:
        """With few rows, interpolation costs more than the skeleton, so patches are smaller."""
        return 128 if self.flips.adjusted.shape[1] < 1000 else 256

    def interpolate_patch(self, columns: FloatArray) -> Interpolation | None:
        """Factorise `columns` of XD⁻¹, (n_rows, width). None if the dense product is faster."""
        n_rows, width = columns.shape
        max_rank = (_MAX_COST_RATIO * n_rows - _REDUCTION_COST) / (1 + n_rows / width)
        if max_rank < 1:
            return None
        weights = self._unit_weights
        unit_sums = weights @ columns if isinstance(weights, csr_array) else weights * columns
        gram = unit_sums.T @ unit_sums
        variances = gram.diagonal().copy()
        # The transpose is Fortran-contiguous, and LAPACK's pivots count from 1.
        factor, pivots, rank, _ = lapack.spstrf(gram.T, _RESIDUAL_DEVIATION**2, overwrite_a=True)
        if not 0 < rank <= max_rank:
            return None
        factor, pivots = np.triu(factor[:rank]), pivots - 1
        residual_variance = (variances[pivots] - np.vecdot(factor.T, factor.T)).max()
        deviation = np.sqrt(max(0, residual_variance) + _VARIANCE_SLACK * variances.max())
        coefficients = lapack.strtrs(factor[:, :rank], factor)[0].T[rank:]
        margin = float(_MARGIN_IN_DEVIATIONS * deviation)
        return Interpolation(columns[:, pivots[:rank]], coefficients, pivots[rank:], margin)

    @cached_property
    def _unit_weights(self) -> csr_array | FloatArray:
        """The matrix that gives A, stacked over the tested columns, or its diagonal."""
        adjusted, units = self.flips.adjusted, self.flips.unit_indices
        if units is None:
            return np.linalg.norm(adjusted, axis=0).astype(np.float32)[:, None]
        return vstack([build_unit_sum_matrix(v, units) for v in adjusted], "csr", np.float32)
