"""The fraction R² of the phenotype's variance that the maps explain (morphometricity).

If the standardised vertices have random normal effects, then

    W_j ~ N(0, ν v_j),  v_j = R²·λ̃_j·m/V + 1 − R²,  for j = 1, …, m,

with λ̃_j = 0 beyond the rank. The scores W are residual contrasts, so their likelihood is REML's.
In the code, `fraction` is R² and `scaled_eigenvalues` is λ̃·m/V.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import chdtri

from linproj_pipe.stats.inference.p_values import compute_p_value
from linproj_pipe.utils.typing import BoolArray, FloatArray

_N_GRID_POINTS = 33
_N_REFINEMENTS = 6
# The values of R², starting at 0, over which the likelihood ratio is maximised.
_TEST_GRID = np.linspace(0, 0.99, 24) ** 2
_N_SIMULATIONS = 4000
_MAX_SIMULATED_RANK = 1000


@dataclass(frozen=True)
class VarianceExplained:
    """The REML estimate of R².

    Attributes
    ----------
    estimate : float
    ci_low, ci_high : float
        The profile-likelihood interval. `ci_low` is 0 unless p ≤ α/2.
    p : float
        The p-value of the likelihood ratio against R² = 0, among the null draws.
    inflated : bool
        Whether the likelihood alone excludes R² = 0 although p > α.
    """

    estimate: float
    ci_low: float
    ci_high: float
    p: float
    inflated: bool


def estimate_variance_explained(
    eigenvalues: FloatArray, scores: tuple[FloatArray, FloatArray], dof: int, alpha: float
) -> VarianceExplained:
    """Estimate R² by minimising the deviance Σ_j log v_j + m log Σ_j W_j²/v_j.

    The likelihood also rises with R² if subjects with an extreme phenotype merely have more
    variable maps. The null draws preserve that heteroscedasticity, so the interval excludes 0
    only if the resampling test rejects too.

    Parameters
    ----------
    eigenvalues : (rank,) ndarray
        λ̃, which sum to p.
    scores : tuple of (rank,) ndarray and (rank, resamples) ndarray
        W, observed and in each draw.
    dof : int
        m.
    alpha : float
        α, for an interval of coverage 1 − α.

    Returns
    -------
    VarianceExplained
    """
    observed_squares, null_squares = scores[0][:, None] ** 2, scores[1] ** 2
    estimate = estimate_variance_fraction(eigenvalues, scores[0], dof)
    scaled_eigenvalues, dof = _scale_eigenvalues(eigenvalues, scores[0], dof)

    def compute_deviance(fractions: FloatArray) -> FloatArray:
        return _compute_deviances(fractions, scaled_eigenvalues, observed_squares, dof)[:, 0]

    cutoff = _compute_deviance_cutoff(tuple(scaled_eigenvalues.tolist()), dof, alpha)
    max_deviance = compute_deviance(np.array([estimate]))[0] + cutoff
    # Search inwards from each bound, so that the interval spans every mode.
    ci_low, ci_high = (
        _search_grid(
            np.linspace(bound, estimate, 201),
            lambda h: _find_first_true(compute_deviance(h) <= max_deviance),
        )
        for bound in (0, 1)
    )
    profiles = [
        _compute_deviances(_TEST_GRID, scaled_eigenvalues, squares, dof)
        for squares in (observed_squares, null_squares)
    ]
    # The likelihood ratio against R² = 0, to the power 2/m.
    observed_ratio, null_ratios = (
        np.exp((profile[0] - profile.min(axis=0)) / dof) for profile in profiles
    )
    p = compute_p_value(observed_ratio[0], null_ratios)
    is_inflated = bool(ci_low > 0 and p > alpha)
    # The lower limit of an interval is a one-sided test at α/2.
    return VarianceExplained(estimate, ci_low if p <= alpha / 2 else 0.0, ci_high, p, is_inflated)


def estimate_variance_fraction(eigenvalues: FloatArray, scores: FloatArray, dof: int) -> float:
    """Compute the REML estimate of R² alone, from λ̃ and the observed W, each (rank,), and m."""
    scaled_eigenvalues, dof = _scale_eigenvalues(eigenvalues, scores, dof)

    def find_minimum(fractions: FloatArray) -> int:
        deviances = _compute_deviances(fractions, scaled_eigenvalues, scores[:, None] ** 2, dof)
        # The penalty makes a flat likelihood, as with equal eigenvalues, give 0 despite rounding.
        return int((deviances[:, 0] + 1e-9 * fractions).argmin())

    return _search_grid(np.linspace(0, 1, 201), find_minimum)


def _scale_eigenvalues(
    eigenvalues: FloatArray, scores: FloatArray, dof: int
) -> tuple[FloatArray, int]:
    """Return λ̃·m/V, and the number of directions in the likelihood."""
    rank, remainder = len(eigenvalues), dof - scores @ scores
    # A repeated scan leaves a direction of zero variance. Drop it, because the model would treat
    # it as noise-free data and estimate R² = 1.
    is_truncated = rank < round(eigenvalues.sum()) and (
        dof - rank <= dof / 10 or remainder < 1e-6 * dof
    )
    return eigenvalues * dof / eigenvalues.sum(), rank if is_truncated else dof


@lru_cache(8)  # the terms of a screen share a spectrum
def _compute_deviance_cutoff(spectrum: tuple[float, ...], dof: int, alpha: float) -> float:
    """Compute the largest of the 1 − α quantiles of χ²(1) and of the simulated deviance difference.

    The simulations are at R² = 0.2, 0.4 and 0.6. χ² alone covers about 94% in a typical cohort.
    """
    cutoff, rank, scaled_eigenvalues = float(chdtri(1, alpha)), len(spectrum), np.array(spectrum)
    if rank > _MAX_SIMULATED_RANK:
        return cutoff
    rng, grid = np.random.default_rng(0), np.linspace(0, 0.999, 31)
    chi_squares = rng.standard_normal((rank, _N_SIMULATIONS), np.float32) ** 2
    remainder = rng.chisquare(dof - rank, _N_SIMULATIONS) if dof > rank else 0
    for index in (6, 12, 18):
        variances = 1 + grid[index] * (scaled_eigenvalues - 1)
        squares = chi_squares * variances.astype(np.float32)[:, None]
        squares *= dof / (squares.sum(axis=0) + (1 - grid[index]) * remainder)
        deviances = _compute_deviances(grid, scaled_eigenvalues, squares, dof)
        cutoff = max(
            cutoff, float(np.quantile(deviances[index] - deviances.min(axis=0), 1 - alpha))
        )
    return cutoff


def _compute_deviances(
    fractions: FloatArray, scaled_eigenvalues: FloatArray, squares: FloatArray, dof: int
) -> FloatArray:
    """Compute −2 log likelihood, up to a constant, with s² profiled out.

    `squares` is W², (rank, n_columns), and the result is (n_fractions, n_columns).
    """
    variances = 1 + np.outer(fractions, scaled_eigenvalues - 1)
    log_determinants = np.log(variances).sum(axis=1)
    weighted_sums = (1 / variances).astype(squares.dtype) @ squares
    # The directions beyond the rank have λ̃ = 0, and hold the remainder of ‖W‖² = m.
    if nullity := dof - len(scaled_eigenvalues):
        noise_variances = np.maximum(1 - fractions, 1e-300)
        log_determinants += nullity * np.log(noise_variances)
        remainders = np.maximum(dof - squares.sum(axis=0), 0)
        weighted_sums = weighted_sums + np.outer(1 / noise_variances, remainders)
    log_sums = np.log(weighted_sums, dtype=np.float64)
    deviances: FloatArray = log_determinants[:, None] + dof * log_sums
    return deviances


def _search_grid(grid: FloatArray, select_index: Callable[[FloatArray], int]) -> float:
    """Refine `grid` repeatedly around the point that `select_index` selects, and return it."""
    for _ in range(_N_REFINEMENTS):
        index = select_index(grid)
        grid = np.linspace(
            grid[max(index - 1, 0)], grid[min(index + 1, len(grid) - 1)], _N_GRID_POINTS
        )
    return round(float(grid[select_index(grid)]), 7)


def _find_first_true(mask: BoolArray) -> int:
    return int(mask.argmax())
