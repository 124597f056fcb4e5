"""Sandwich variances by resampling unit (HC2, or CR2 with families), and their leverage adjustment.

M = I − QQᵀ is the residual-maker of an orthonormal basis Q, and M_ff is its block for unit f.
References: Bell and McCaffrey (2002); Pustejovsky and Tipton (2018) for several columns.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Self

import numpy as np
lazy from scipy.sparse import csr_array, vstack

from linproj_pipe.stats.model.design import Design
from linproj_pipe.stats.model.groups import list_group_indices
from linproj_pipe.stats.model.nuisance import compute_column_norms
from linproj_pipe.utils.typing import FloatArray, IntArray

# An eigenvalue of M_ff below this counts as zero. Its inverse square must stay within float64's
# precision, because the degrees of freedom subtract such squares.
_MIN_EIGENVALUE = 1e-6
_N_CANDIDATE_CONTRASTS = 8
_MIN_WALD_CONTRAST_DOF = 10
_SCORES_PER_BLOCK = 2**22
_MIN_VARIANCE_RATIO = 1e-4


def adjust_for_leverage(
    values: FloatArray, basis: FloatArray, units: IntArray | None
) -> FloatArray:
    """Compute M_ff^(−½) values_f for each unit f, by the pseudo-inverse.

    This restores the variance that fitting `basis` removed. For a unit of one row it is
    values_i/√(1 − h_i), where h_i is the leverage.

    Parameters
    ----------
    values : (n_rows,) or (n_rows, n_columns) ndarray
    basis : (n_rows, rank) ndarray
        Q.
    units : (n_rows,) ndarray or None
        Each row's resampling unit. None makes each row a unit.

    Returns
    -------
    adjusted : ndarray
        Of the same shape as `values`.
    """
    adjusted = (values.T * _compute_inverse_root(1 - compute_column_norms(basis.T) ** 2)).T
    for rows in [] if units is None else list_group_indices(units):
        if len(rows) > 1:
            eigenvalues, vectors = np.linalg.eigh(np.eye(len(rows)) - basis[rows] @ basis[rows].T)
            adjusted[rows] = (vectors * _compute_inverse_root(eigenvalues)) @ (
                vectors.T @ values[rows]
            )
    return adjusted


def build_unit_sum_matrix(values: FloatArray, units: IntArray) -> csr_array:
    """Build the matrix whose entry (f, i) is values_i if row i is in unit f, and 0 otherwise.

    Parameters
    ----------
    values : (n_rows,) ndarray
    units : (n_rows,) ndarray
        Each row's resampling unit.

    Returns
    -------
    (n_units, n_rows) csr_array
    """
    return csr_array((values, (units, np.arange(len(units)))))


@dataclass(frozen=True)
class Sandwich:
    """The covariance estimator of one term's coefficients, in the full model [C, Y].

    Attributes
    ----------
    directions : (n_rows, q) ndarray
        U, an orthonormal basis of Y. For one column, u = y/‖y‖.
    adjusted : (n_rows, q) ndarray
        g_f = M_ff^(−½) U_f, in the rows of each unit f. This is ‖y‖ times the g_f of
        docs/methods.md, because it gives the variance of uᵀx_j = ‖y‖b_j, where b_j is the slope.
    basis : (n_rows, rank + q) ndarray
        Q, of the full model.
    units : (n_rows,) ndarray
    """

    directions: FloatArray
    adjusted: FloatArray
    basis: FloatArray
    units: IntArray

    @classmethod
    def from_phenotype(cls, residuals: FloatArray, design: Design) -> Self:
        """Build the estimator from `ResampledTerm.observed`, (n_rows,) or (q, n_rows)."""
        directions = np.atleast_2d(residuals / np.linalg.norm(residuals, axis=-1, keepdims=True)).T
        basis = np.column_stack([design.nuisance.basis, directions])
        adjusted = adjust_for_leverage(directions, basis, design.unit_indices)
        return cls(directions, adjusted, basis, design.units)

    @property
    def n_columns(self) -> int:
        return int(self.directions.shape[1])

    @cached_property
    def is_estimable(self) -> bool:
        """False if one unit alone determines a contrast, or the units are too few for q columns.

        Such a unit has no residual, so the estimate would omit its variance.
        """
        return self._hotelling_dof >= self.n_columns - 1 + 0.99

    @cached_property
    def dof(self) -> float:
        """The denominator degrees of freedom of the Wald test, η − q + 1, or 1 if inestimable."""
        return self._hotelling_dof - self.n_columns + 1 if self.is_estimable else 1.0

    @cached_property
    def min_contrast_dof(self) -> float:
        """The fewest degrees of freedom among the contrasts of the most influential rows."""
        rows = np.argsort(-compute_column_norms(self.adjusted.T))[:_N_CANDIDATE_CONTRASTS]
        return max(1.0, float(self.compute_contrast_dofs(self.adjusted[rows]).min()))

    @property
    def needs_score_test(self) -> bool:
        """Whether a joint term has a contrast too imprecise for the Wald test to have power."""
        return not self.is_estimable or self.min_contrast_dof < _MIN_WALD_CONTRAST_DOF

    def compute_contrast_dofs(self, contrasts: FloatArray) -> FloatArray:
        """Compute the degrees of freedom of cᵀUᵀx for each row c of `contrasts`, (n, q)."""
        unit_contrasts = contrasts / np.maximum(compute_column_norms(contrasts.T), 1e-300)[:, None]
        return np.array([self._compute_dof(self.adjusted @ c[:, None]) for c in unit_contrasts])

    def compute_covariances(self, columns: FloatArray) -> FloatArray:
        """Compute Σ_f (g_fᵀe_jf)(g_fᵀe_jf)ᵀ, the sandwich covariance of Uᵀx_j, where e_j = Mx_j.

        Parameters
        ----------
        columns : (n_rows, n_columns) ndarray
            The x_j, which must be orthogonal to C.

        Returns
        -------
        covariances : (n_columns, q, q) ndarray
        """
        return self._sum_unit_products(self._weights, columns, self.directions)

    def compute_unit_scores(self, columns: FloatArray) -> FloatArray:
        """Compute g_fᵀe_jf, (q · n_units, n_columns), for `columns`, (n_rows, n_columns)."""
        return _compute_unit_scores(self._weights, columns, self.directions)

    def compute_variances(
        self, columns: FloatArray, squares: FloatArray | None = None
    ) -> FloatArray:
        """Compute the variances, (n_columns,), of one tested column. Infinite if inestimable.

        `squares` is `columns`², which saves forming the residuals if each row is a unit.
        """
        if not self.is_estimable:
            return np.full(columns.shape[1], np.inf)
        if squares is None or self._weights.shape[0] < len(columns):
            return self.compute_covariances(columns)[:, 0, 0]
        u, weights = self.directions[:, 0], self.adjusted[:, 0] ** 2
        estimates, totals = u @ columns, weights @ squares
        variances: FloatArray = totals + estimates * (
            estimates * (weights @ u**2) - 2 * ((weights * u) @ columns)
        )
        # The terms cancel where the model fits almost exactly.
        if (is_imprecise := variances < _MIN_VARIANCE_RATIO * totals).any():
            variances[is_imprecise] = self.compute_variances(columns[:, is_imprecise])
        return variances

    def compute_joint_statistics(self, columns: FloatArray) -> FloatArray:
        """Compute x_jᵀU S_j⁻¹ Uᵀx_j, (2, n_columns), as the Wald and as the score statistic.

        S_j is the sandwich covariance in the full model, and in the model of C alone. A statistic
        that `is_estimable` or `needs_score_test` rules out is 0.
        """
        estimates, statistics = columns.T @ self.directions, np.zeros((2, columns.shape[1]))
        if self.is_estimable:
            statistics[0] = _solve_quadratic_forms(self.compute_covariances(columns), estimates)
        if self.needs_score_test:
            no_directions = self.directions[:, :0]
            covariances = self._sum_unit_products(self._null_weights, columns, no_directions)
            statistics[1] = _solve_quadratic_forms(covariances, estimates)
        return statistics

    def _sum_unit_products(
        self, weights: csr_array, columns: FloatArray, fitted_directions: FloatArray
    ) -> FloatArray:
        q = self.n_columns
        covariances = np.empty((columns.shape[1], q, q))
        width = max(1, _SCORES_PER_BLOCK // weights.shape[0])
        for start in range(0, len(covariances), width):
            block = columns[:, start : start + width]
            scores = _compute_unit_scores(weights, block, fitted_directions)
            if q == 1:
                covariances[start : start + width, 0, 0] = compute_column_norms(scores) ** 2
            else:
                unit_scores = np.ascontiguousarray(scores.T).reshape(block.shape[1], q, -1)
                covariances[start : start + width] = unit_scores @ unit_scores.mT
        return covariances

    @cached_property
    def _weights(self) -> csr_array:
        """G_1 to G_q, stacked: (q · n_units, n_rows). Row f of G_s holds column s of g_f."""
        return self._stack_unit_sums(self.adjusted)

    @cached_property
    def _null_weights(self) -> csr_array:
        """The same, with the leverage of C alone."""
        nuisance_basis = self.basis[:, : -self.n_columns]
        return self._stack_unit_sums(
            adjust_for_leverage(self.directions, nuisance_basis, self.units)
        )

    def _stack_unit_sums(self, weights: FloatArray) -> csr_array:
        return vstack([build_unit_sum_matrix(column, self.units) for column in weights.T], "csr")

    @cached_property
    def _hotelling_dof(self) -> float:
        return self._compute_dof(self.adjusted)

    def _compute_dof(self, adjusted: FloatArray) -> float:
        """Compute η = q(q + 1)/Σ_st (tr Ω_st² + tr Ω_ss Ω_tt), with Ω_st = G_s M G_tᵀ.

        It equates the total variance of the sandwich covariance to that of a Wishart matrix. For
        one column it is Bell and McCaffrey's 1/tr Ω². It is 0 if a contrast is not estimable.
        """
        # Ω_st = diag(g_fsᵀg_ft) − B_s B_tᵀ with B_s = G_s Q, so that no n × n matrix is formed.
        fitted = [build_unit_sum_matrix(g, self.units) @ self.basis for g in adjusted.T]
        q = len(fitted)
        traces, variance, diagonal_sum, fitted_sum = np.empty((q, q)), 0.0, 0.0, 0.0
        for s, t in combinations_with_replacement(range(q), 2):
            fitted_products = np.einsum("fk,fk->f", fitted[s], fitted[t])
            diagonal = np.bincount(self.units, adjusted[:, s] * adjusted[:, t]) - fitted_products
            traces[s, t] = traces[t, s] = diagonal.sum()
            cross = fitted[s].T @ fitted[t]
            off_diagonal = np.sum(cross * (cross + cross.T)) - fitted_products @ fitted_products
            variance += (1 + (s != t)) * (diagonal @ diagonal + off_diagonal)
            if s == t:
                diagonal_sum, fitted_sum = diagonal_sum + diagonal, fitted_sum + fitted_products
        # The traces are the identity, less the part of U that the pseudo-inverse dropped.
        if np.linalg.eigvalsh(traces)[0] < 0.99:
            return 0.0
        variance += np.sum(np.square(diagonal_sum)) - np.sum(np.square(fitted_sum))
        return float((q + 1) * np.trace(traces) ** 2 / q / variance)


def count_informative_units(residuals: FloatArray, units: IntArray) -> float:
    """Compute Kish's effective number of units, (Σ_f ‖y_f‖²)²/Σ_f ‖y_f‖⁴.

    Parameters
    ----------
    residuals : (n_rows,) or (q, n_rows) ndarray
        y, on any scale.
    units : (n_rows,) ndarray
        Each row's resampling unit f.
    """
    weights = np.bincount(units, (np.atleast_2d(residuals) ** 2).sum(axis=0))
    return float(weights.sum() ** 2 / (weights @ weights))


def _compute_unit_scores(
    weights: csr_array, columns: FloatArray, directions: FloatArray
) -> FloatArray:
    scores: FloatArray = weights @ columns
    scores -= (weights @ directions) @ (directions.T @ columns)
    return scores


def _solve_quadratic_forms(covariances: FloatArray, estimates: FloatArray) -> FloatArray:
    # A covariance is singular at a vertex that the model fits exactly.
    regularised = covariances + np.finfo(np.float64).eps * np.eye(estimates.shape[1])
    solutions = np.linalg.solve(regularised, estimates[..., None])[..., 0]
    forms: FloatArray = np.abs(np.einsum("jq,jq->j", estimates, solutions))
    return forms


def _compute_inverse_root(eigenvalues: FloatArray) -> FloatArray:
    return np.where(eigenvalues > _MIN_EIGENVALUE, eigenvalues, np.inf) ** -0.5
