"""Population intervals for weighted means of the vertices' partial correlations, r̄ = ãᵀr.

With u = y/‖y‖ and s_j = x_j/‖x_j‖, the influence of row i on r̄ is

    ψ_i = u_i Σ_j ã_j s_ij − ½ (r̄ u_i² + Σ_j ã_j r_j s_ij²).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, stdtrit

from linproj_pipe.stats.model.design import Design
from linproj_pipe.stats.model.nuisance import compute_column_norms
from linproj_pipe.stats.model.sandwich import Sandwich, adjust_for_leverage, build_unit_sum_matrix
from linproj_pipe.utils.typing import FloatArray

_N_MAX_T_DRAWS = 4000
_EPSILON = 1e-12


@dataclass(frozen=True)
class MeanCorrelations:
    """The mean correlations of a set of weight maps, with Student intervals on Fisher's scale.

    The limits are B tanh(artanh(r̄/B) ± t·se/(B(1 − (r̄/B)²))), so they stay within ±B. t is the
    Student quantile on the Wald test's degrees of freedom. Each property is (n_maps,), and NaN for
    a weight map that has no analysed vertex.

    Attributes
    ----------
    estimate : (n_maps,) ndarray
        r̄ = ãᵀr = ãᵀz/√m.
    influences : (n_units, n_maps) ndarray
        The output of `compute_influences`.
    bounds : (n_maps,) ndarray
        B = Σ_j |ã_j|: 1 for a mean, and 2 for a difference of two means.
    sandwich : Sandwich
    alpha : float
        The error rate of the intervals.
    """

    estimate: FloatArray
    influences: FloatArray
    bounds: FloatArray
    sandwich: Sandwich
    alpha: float

    @cached_property
    def se(self) -> FloatArray:
        """The norm of the influences. NaN if one resampling unit determines the slope."""
        is_defined = np.isfinite(self.estimate) & self.sandwich.is_estimable
        return np.where(is_defined, compute_column_norms(self.influences), np.nan)

    @property
    def ci_low(self) -> FloatArray:
        return self._compute_limits(self.alpha / 2, -1)

    @property
    def ci_high(self) -> FloatArray:
        return self._compute_limits(self.alpha / 2, 1)

    @property
    def simultaneous_ci_low(self) -> FloatArray:
        return self._compute_limits(self._simultaneous_tail, -1)

    @property
    def simultaneous_ci_high(self) -> FloatArray:
        return self._compute_limits(self._simultaneous_tail, 1)

    def _compute_limits(self, tail: float, sign: int) -> FloatArray:
        bounds = np.where(np.isfinite(self.estimate), self.bounds.round(9), np.nan)
        scaled = np.clip(self.estimate / bounds, _EPSILON - 1, 1 - _EPSILON)
        fisher_se = self.se / bounds / (1 - scaled**2) if self.sandwich.is_estimable else np.inf
        margin = -stdtrit(self.sandwich.dof, tail) * fisher_se
        limits: FloatArray = bounds * np.tanh(np.arctanh(scaled) + sign * margin)
        return limits

    @cached_property
    def _simultaneous_tail(self) -> float:
        if not np.isfinite(self.estimate).any():
            return np.nan
        return _compute_simultaneous_tail(self.influences, self.alpha)


def compute_influences(
    loadings: FloatArray, square_loadings: FloatArray, sandwich: Sandwich, design: Design
) -> FloatArray:
    """Sum the influences ψ_i by resampling unit, and correct the sums for leverage.

    The sum of unit f is multiplied by √(ℓ_f/‖u_f‖²)/(1 − ℓ_f), where ℓ_f = ‖(I − H_ff)^(−½) u_f‖²
    is the unit's leverage on y. For a unit of one row, the first factor is 1/√(1 − h_i).

    This is the HC2 correction for the covariates and the HC3 correction for the phenotype. HC2 for
    both undercovers with a skewed phenotype, and HC3 for both overcovers with several covariates.

    Parameters
    ----------
    loadings : (n_rows, n_maps) ndarray
        Σ_j ã_j s_ij.
    square_loadings : (n_rows, n_maps) ndarray
        Σ_j ã_j r_j s_ij².
    sandwich : Sandwich
        Of one column, u.
    design : Design

    Returns
    -------
    (n_units, n_maps) ndarray
    """
    direction, unit_indices = sandwich.directions[:, 0], design.units
    column = direction[:, None]
    influences = column * loadings - (column**2 * (direction @ loadings) + square_loadings) / 2
    adjusted = adjust_for_leverage(direction, design.nuisance.basis, design.unit_indices)
    # ℓ_f is the fraction of ‖y‖² that is lost when unit f is deleted.
    leverages = np.bincount(unit_indices, adjusted**2)
    squared_norms = np.bincount(unit_indices, direction**2)
    hc2_factors = np.sqrt((leverages + _EPSILON) / (squared_norms + _EPSILON))
    factors = hc2_factors / np.maximum(1 - leverages, _EPSILON)
    unit_sums: FloatArray = build_unit_sum_matrix(factors[unit_indices], unit_indices) @ influences
    return unit_sums


def _compute_simultaneous_tail(influences: FloatArray, alpha: float) -> float:
    """Compute the one-sided tail probability per map that gives joint coverage 1 − α.

    It is simulated by max-T over normal variables with the correlations of `influences`, and
    clipped to lie between the Bonferroni and the unadjusted value.
    """
    n_maps = influences.shape[1]
    if n_maps < 2:
        return alpha / 2
    normalised = influences / np.maximum(compute_column_norms(influences), 1e-300)
    _, singular_values, vectors = np.linalg.svd(normalised, full_matrices=False)
    noise = np.random.default_rng(0).standard_normal((_N_MAX_T_DRAWS, vectors.shape[1]))
    # The symmetric square root of the correlation matrix is invariant to the SVD's sign choices.
    maxima = np.abs((noise @ vectors.T * singular_values) @ vectors).max(axis=1)
    tail = ndtr(-np.quantile(maxima, 1 - alpha))
    return float(np.clip(tail, alpha / 2 / n_maps, alpha / 2))
