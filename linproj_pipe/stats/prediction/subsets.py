"""The model of the variance explained, refitted to a subset of the rows without reading the maps.

All rows have K = FFᵀ, with F = ŨΛ̃^½. A subset's weights are returned on the columns of F.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import Chebyshev

from linproj_pipe.stats.inference.variance_explained import estimate_variance_fraction
from linproj_pipe.stats.model.gram import Spectrum, compute_positive_eigenpairs
from linproj_pipe.stats.model.nuisance import NuisanceModel
from linproj_pipe.utils.typing import FloatArray, IntArray

MAX_VARIANCE_FRACTION = 0.95
# With fewer rows, or more of them excluded, an eigendecomposition is as fast.
_MIN_ROWS_FOR_COMPLEMENT, _MAX_EXCLUDED_FRACTION = 1000, 1 / 3
_DEVIANCE_DEGREE, _N_GRID_POINTS = 23, 100_001
_MIN_RELATIVE_NORM = 1e-8


def compute_direction_variances(scaled_eigenvalues: FloatArray, fraction: float) -> FloatArray:
    """Compute R²·λ̃·m/V + 1 − R² from λ̃·m/V, with R² limited to `MAX_VARIANCE_FRACTION`."""
    return 1 + min(fraction, MAX_VARIANCE_FRACTION) * (scaled_eigenvalues - 1)


@dataclass(frozen=True)
class RowSubset:
    """The term and the maps in some rows, residualised on the covariates in those rows.

    Attributes
    ----------
    spectrum : Spectrum
        λ̃ and Ũ of all rows.
    nuisance : NuisanceModel
        Of all rows.
    y : (n_rows,) ndarray
        The term's residuals in all rows.
    rows : (n_selected,) ndarray
    """

    spectrum: Spectrum
    nuisance: NuisanceModel
    y: FloatArray
    rows: IntArray

    def estimate_fraction(self) -> float:
        """Compute the REML estimate of R², which may be limited to `MAX_VARIANCE_FRACTION`."""
        is_constant = np.linalg.norm(self.residuals) <= _MIN_RELATIVE_NORM * np.linalg.norm(self.y)
        return 0 if is_constant else self._solver.estimate_fraction()

    def compute_weights(self, fraction: float) -> FloatArray:
        """Compute the best linear unbiased predictor, (rank,), for R² = `fraction`."""
        return self._solver.compute_weights(fraction) if fraction else self.cross_products

    @cached_property
    def model(self) -> NuisanceModel:
        return self.nuisance.select_rows(self.rows)

    @cached_property
    def residuals(self) -> FloatArray:
        return self.model.residualize(self.y[self.rows])

    @cached_property
    def cross_products(self) -> FloatArray:
        """Fᵀy in the subset, (rank,)."""
        return self._multiply_factor(self.residuals)

    @cached_property
    def covariate_products(self) -> FloatArray:
        """QᵀF in the subset, where Q is the basis of its covariates."""
        return self._multiply_factor(self.model.basis.T)

    @cached_property
    def excluded_vectors(self) -> FloatArray:
        """The rows of Ũ that are not in the subset."""
        return np.delete(self.spectrum.vectors, self.rows, axis=0)

    def _multiply_factor(self, values: FloatArray) -> FloatArray:
        """Compute `values`·F[`rows`], for `values` of shape (..., n_selected)."""
        padded = np.zeros((*values.shape[:-1], len(self.y)))
        padded[..., self.rows] = values
        product: FloatArray = padded @ self.spectrum.vectors * np.sqrt(self.spectrum.eigenvalues)
        return product

    @cached_property
    def _solver(self) -> _EigenSolver | _ComplementSolver:
        n_rows, n_excluded = len(self.y), len(self.y) - len(self.rows)
        has_full_rank = self.spectrum.rank == self.nuisance.dof == self.model.dof + n_excluded
        is_faster = (
            n_rows >= _MIN_ROWS_FOR_COMPLEMENT and n_excluded <= _MAX_EXCLUDED_FRACTION * n_rows
        )
        return _ComplementSolver(self) if has_full_rank and is_faster else _EigenSolver(self)


class _EigenSolver:
    """Decompose the subset's F on its smaller side."""

    def __init__(self, subset: RowSubset) -> None:
        spectrum, self._dof = subset.spectrum, subset.model.dof
        roots = np.sqrt(spectrum.eigenvalues)
        if len(subset.rows) > spectrum.rank:
            # Subtract the excluded rows and the covariates from FᵀF = Λ̃.
            covariate_products = subset.covariate_products
            gram = np.eye(spectrum.rank) - subset.excluded_vectors.T @ subset.excluded_vectors
            gram = roots[:, None] * gram * roots - covariate_products.T @ covariate_products
            eigenvalues, self._maps = compute_positive_eigenpairs(gram, self._dof)
        else:
            factor = subset.model.residualize(spectrum.vectors[subset.rows] * roots)
            eigenvalues, vectors = compute_positive_eigenpairs(factor @ factor.T, self._dof)
            self._maps = factor.T @ (vectors / np.sqrt(eigenvalues))
        self._products = subset.cross_products @ self._maps
        self._scores = self._products / np.sqrt(eigenvalues) / np.linalg.norm(subset.residuals)
        # As for all rows, the eigenvalues sum to the number of vertices.
        self._eigenvalues = eigenvalues * spectrum.eigenvalues.sum() / eigenvalues.sum()

    def estimate_fraction(self) -> float:
        scores = self._scores * np.sqrt(self._dof)
        return estimate_variance_fraction(self._eigenvalues, scores, self._dof)

    def compute_weights(self, fraction: float) -> FloatArray:
        scaled_eigenvalues = self._eigenvalues * self._dof / self._eigenvalues.sum()
        variances = compute_direction_variances(scaled_eigenvalues, fraction)
        weights: FloatArray = self._maps @ (self._products / variances)
        return weights


class _ComplementSolver:
    """Solve a system of the size of the excluded rows, for a K of full rank.

    Excluding a row equals adding its indicator to the covariates. In the basis Ũ, those
    indicators are the columns of Z, and the covariance of all rows is diagonal.
    """

    def __init__(self, subset: RowSubset) -> None:
        self._eigenvalues, self._dof = subset.spectrum.eigenvalues, subset.model.dof
        self._indicators = subset.excluded_vectors  # Zᵀ
        self._scores = subset.y @ subset.spectrum.vectors
        retained_fractions = 1 - np.einsum("ij,ij->j", self._indicators, self._indicators)
        trace = retained_fractions @ self._eigenvalues - np.sum(subset.covariate_products**2)
        self._scaled_eigenvalues = self._eigenvalues * self._dof / trace

    def estimate_fraction(self) -> float:
        """Minimise the deviance's Chebyshev interpolant, which finds every mode in few evaluations.

        The deviance is smooth in the logarithm of the largest variance relative to the noise.
        """
        largest = float(self._scaled_eigenvalues[0])
        stop = np.log1p(largest * MAX_VARIANCE_FRACTION / (1 - MAX_VARIANCE_FRACTION))

        def convert_to_fraction(log_variance: float) -> float:
            return math.expm1(log_variance) / (math.expm1(log_variance) + largest)

        compute_deviances = np.vectorize(
            lambda node: self._compute_deviance(convert_to_fraction(node)), [float]
        )
        interpolant = Chebyshev.interpolate(compute_deviances, _DEVIANCE_DEGREE, (0, stop))
        grid, deviances = interpolant.linspace(_N_GRID_POINTS)
        return convert_to_fraction(grid[deviances.argmin()])

    def compute_weights(self, fraction: float) -> FloatArray:
        weights: FloatArray = np.sqrt(self._eigenvalues) * self._solve(fraction)[0]
        return weights

    def _compute_deviance(self, fraction: float) -> float:
        dual_weights, log_determinant = self._solve(fraction)
        return log_determinant + self._dof * float(np.log(dual_weights @ self._scores))

    def _solve(self, fraction: float) -> tuple[FloatArray, float]:
        """Return Σ⁻¹ times the GLS residuals of the scores on Z, and log(|Σ|·|ZᵀΣ⁻¹Z|)."""
        deviations = np.sqrt(compute_direction_variances(self._scaled_eigenvalues, fraction))
        indicators, scores = self._indicators / deviations, self._scores / deviations
        # Alternating with SciPy's BLAS would make the two thread pools compete.
        gram = indicators @ indicators.T
        residuals = scores - np.linalg.solve(gram, indicators @ scores) @ indicators
        log_determinant = 2 * np.log([*deviations, *np.linalg.cholesky(gram).diagonal()]).sum()
        return residuals / deviations, float(log_determinant)
