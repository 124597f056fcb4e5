"""Diagnostics of whether a projection is well determined (A&S 4.5, 5.3, 5.4, Appendix A)."""

from dataclasses import dataclass

import numpy as np

from linproj_pipe.stats.model.decomposition import Decomposition
from linproj_pipe.stats.projection.spectrum_models import compute_marchenko_pastur_range
from linproj_pipe.utils.typing import BoolArray

N_RANDOM_VERTICES = 2000


@dataclass(frozen=True)
class Diagnostics:
    """The spectral quantities on which the theory of A&S depends.

    Attributes
    ----------
    largest_variance : float
        max_j ‖x_j‖²/m, which Condition 4 requires to be bounded.
    smallest_eigenvalue : float
        The smallest positive λ_j, which Condition 5 requires to be bounded away from 0.
    theta_variance_order : float
        V/(n·rank²) Σ 1/λ_j: the order of θ's variance (Proposition 4).
    marchenko_pastur_range : tuple of float
        (1 ± √(V/m))², lower limit first.
    n_below_range, n_above_range : int
        The number of correlation eigenvalues λ̃_j on each side of that range.
    """

    largest_variance: float
    smallest_eigenvalue: float
    theta_variance_order: float
    marchenko_pastur_range: tuple[float, float]
    n_below_range: int
    n_above_range: int


def select_random_vertices(mask: BoolArray, seed: int) -> BoolArray:
    """Select `N_RANDOM_VERTICES` vertices of `mask` at random, or all if it has fewer.

    If the mean z over the subset is as precise as over all vertices, a finer mesh adds nothing.

    Parameters
    ----------
    mask : (n_features,) ndarray of bool
    seed : int

    Returns
    -------
    (n_features,) ndarray of bool
    """
    subset_mask = np.zeros_like(mask)
    rng = np.random.default_rng([seed, N_RANDOM_VERTICES])
    subset_mask[rng.permutation(np.flatnonzero(mask))[:N_RANDOM_VERTICES]] = True
    return subset_mask


def compute_diagnostics(decomposition: Decomposition) -> Diagnostics:
    """Compute the diagnostics of a decomposition."""
    n_rows, dof = decomposition.design.n_rows, decomposition.design.dof  # n, m
    n_vertices = decomposition.n_vertices  # V
    correlation_eigenvalues = decomposition.correlation.eigenvalues  # λ̃_j
    covariance_eigenvalues = decomposition.covariance.eigenvalues / dof  # λ_j = s_j²/m
    rank = len(covariance_eigenvalues)  # r
    lower_limit, upper_limit = compute_marchenko_pastur_range(n_vertices, dof)
    return Diagnostics(
        largest_variance=float(decomposition.norms.max() ** 2 / dof),
        smallest_eigenvalue=float(covariance_eigenvalues[-1]),
        theta_variance_order=float(
            n_vertices / (n_rows * rank**2) * np.sum(1 / covariance_eigenvalues)
        ),
        marchenko_pastur_range=(lower_limit, upper_limit),
        n_below_range=int(np.sum(correlation_eigenvalues < lower_limit)),
        n_above_range=int(np.sum(correlation_eigenvalues > upper_limit)),
    )
