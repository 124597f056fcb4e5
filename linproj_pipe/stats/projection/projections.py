"""Linear projections of the z map and of β on weight maps.

Each estimate is vᵀy/σ̂ for a loading vector v of length n, and has the standard error ‖v‖:

    mean z:  ãᵀz,                                  so v = XD⁻¹ã
    β:       σ̂ Σ_j κ_j T_j/s_j with κ_j = γ_jᵀa,   so v = σ̂ Σ_j u_j κ_j/s_j

The second estimates (ΓΓᵀa)ᵀβ.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise, starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import hstack

from linproj_pipe.stats.inference.intervals import Estimates, compute_intervals
from linproj_pipe.stats.model.decomposition import Decomposition
from linproj_pipe.stats.model.nuisance import compute_column_norms
from linproj_pipe.stats.model.resampling import ResampledTerm
from linproj_pipe.stats.model.vertex_pass import VertexStatistics
from linproj_pipe.stats.projection.mean_correlation import MeanCorrelations, compute_influences
from linproj_pipe.stats.projection.weights import WeightMaps
from linproj_pipe.utils.typing import BoolArray, FloatArray, IntArray

# Below this, the identifiable part of a is rounding error, as when the mean thickness over the
# weight map is a covariate.
_MIN_IDENTIFIABLE_FRACTION = 1e-6


@dataclass(frozen=True)
class Projections(Estimates):
    """The projections on one set of weight maps, with max-T adjustment across the set.

    The inherited fields, each (n_maps,), describe the mean z, ãᵀz.

    Attributes
    ----------
    label : (n_maps,) ndarray
        The region number or projection name.
    n_vertices : (n_maps,) ndarray of int
        The number of analysed vertices with a nonzero weight.
    negative_weight_fraction : (n_maps,) ndarray
        The fraction of Σ_j |ã_j| from negative weights: 0 for a region, and ½ for a contrast.
    mean_correlation : MeanCorrelations
        r̄ = ãᵀz/√m.
    effect : (n_maps,) ndarray
        ãᵀb, where b holds the slopes of the measure on the term.
    beta : Estimates
        (ΓΓᵀa)ᵀβ, the identifiable part of aᵀβ.
    identifiable_share : (n_maps,) ndarray
        ‖κ‖²/‖a‖². NaN in a one-sample or joint test.
    variance_shares : (n_maps, rank) ndarray
        (γ̃_jᵀã)²λ̃_j over its sum: the fraction of the variance of ãᵀz from direction j (A&S,
        Proposition 5).
    """

    label: NDArray[Any]
    n_vertices: IntArray
    negative_weight_fraction: FloatArray
    mean_correlation: MeanCorrelations
    effect: FloatArray
    beta: Estimates
    identifiable_share: FloatArray
    variance_shares: FloatArray


class Projector:
    """Named sets of weight maps, concatenated so that one vertex pass serves them all.

    Parameters
    ----------
    weight_sets : mapping of str to WeightMaps
        Each set is adjusted for multiple testing separately.
    mask : (n_features,) ndarray of bool
        The analysis mask.

    Attributes
    ----------
    weights : tuple of two (n_features, n_maps) csr_array
        ã and a of all sets, zero outside `mask`.
    """

    def __init__(self, weight_sets: Mapping[str, WeightMaps], mask: BoolArray) -> None:
        self._mask = mask
        self._labels = {name: maps.labels for name, maps in weight_sets.items()}
        bounds = pairwise(accumulate(map(len, self._labels.values()), initial=0))
        self._columns = dict(zip(self._labels, starmap(slice, bounds), strict=True))
        z_weights, beta_weights = zip(
            *(maps.restrict_to_mask(mask) for maps in weight_sets.values()), strict=True
        )
        self.weights = hstack(z_weights, "csr"), hstack(beta_weights, "csr")

    def compute_row_means(self, statistics: VertexStatistics, name: str) -> FloatArray:
        """Compute Xa/Σa, (n_rows, n_maps), for the set `name`, whose weights must be positive."""
        columns = self._columns[name]
        means: FloatArray = (
            statistics.loadings[1][:, columns] / self.weights[1].sum(axis=0)[columns]
        )
        return means

    def compute_projections(
        self,
        statistics: VertexStatistics,
        decomposition: Decomposition,
        resampled: ResampledTerm,
        alpha: float,
    ) -> dict[str, Projections]:
        """Estimate every projection of one term.

        Parameters
        ----------
        statistics : VertexStatistics
            The output of a vertex pass that was given `weights`.
        decomposition : Decomposition
        resampled : ResampledTerm
        alpha : float
            The error rate of the intervals.

        Returns
        -------
        dict of str to Projections
            Keyed by the name of the set.
        """
        z_weights, beta_weights = self.weights  # ã, a
        n_vertices = np.bincount(beta_weights.indices, minlength=beta_weights.shape[1])
        effects = np.where(n_vertices, statistics.slope @ z_weights[self._mask], np.nan)
        z_loadings, raw_loadings = statistics.loadings  # XD⁻¹ã, Xa
        beta_loadings, identifiable_fractions = _compute_beta_loadings(
            raw_loadings, beta_weights.power(2).sum(axis=0), decomposition, resampled.is_joint
        )
        # (ũ_jᵀXD⁻¹ã)² = (γ̃_jᵀã)²λ̃_j
        direction_variances = (z_loadings.T @ decomposition.correlation.vectors) ** 2
        variances = direction_variances.sum(axis=1, keepdims=True)
        variance_fractions = direction_variances / np.where(variances > 0, variances, np.nan)
        sandwich = statistics.sandwich
        influences = compute_influences(
            z_loadings, statistics.square_loadings, sandwich, decomposition.design
        )
        total_weights = np.where(n_vertices, abs(z_weights).sum(axis=0), np.nan)
        negative_fractions = (-z_weights).maximum(0).sum(axis=0) / total_weights

        projections = {}
        for name, labels in self._labels.items():
            columns = self._columns[name]
            mean_z = estimate_projections(z_loadings[:, columns], resampled, alpha)
            correlations = mean_z.estimate / np.sqrt(decomposition.design.dof)
            projections[name] = Projections(
                **vars(mean_z),
                negative_weight_fraction=negative_fractions[columns],
                mean_correlation=MeanCorrelations(
                    correlations, influences[:, columns], total_weights[columns], sandwich, alpha
                ),
                label=labels,
                n_vertices=n_vertices[columns],
                effect=effects[columns],
                beta=estimate_projections(
                    resampled.sigma * beta_loadings[:, columns], resampled, alpha
                ),
                identifiable_share=identifiable_fractions[columns],
                variance_shares=variance_fractions[columns],
            )
        return projections


def estimate_projections(loadings: FloatArray, resampled: ResampledTerm, alpha: float) -> Estimates:
    """Estimate vᵀy/σ̂, with the standard error ‖v‖, for each column v of `loadings`.

    Parameters
    ----------
    loadings : (n_rows, n_maps) ndarray
    resampled : ResampledTerm
    alpha : float
        The error rate of the intervals.

    Returns
    -------
    Estimates
        Each field is (n_maps,), with NaN for a column of zeros.
    """
    se = compute_column_norms(loadings)
    scores = resampled.compute_scores(loadings / np.where(se > 0, se, 1))
    estimates = compute_intervals(se, scores, alpha, resampled.is_joint)
    fields = {name: np.where(se > 0, values, np.nan) for name, values in vars(estimates).items()}
    return replace(estimates, **fields)


def _compute_beta_loadings(
    raw_loadings: FloatArray,
    squared_weight_norms: FloatArray,
    decomposition: Decomposition,
    is_joint: bool,
) -> tuple[FloatArray, FloatArray]:
    """Compute Σ_j u_j κ_j/s_j, (n_rows, n_maps), and ‖κ‖²/‖a‖², (n_maps,).

    `raw_loadings` is Xa, (n_rows, n_maps), and `squared_weight_norms` is ‖a‖², (n_maps,). A
    one-sample or joint test has no single phenotype and so no β: it gets zeros and NaN.
    """
    if decomposition.design.tests_intercept or is_joint:
        return np.zeros_like(raw_loadings), np.full(len(squared_weight_norms), np.nan)
    spectrum = decomposition.covariance
    singular_values = np.sqrt(spectrum.eigenvalues)[:, None]  # s_j
    coordinates = spectrum.vectors.T @ raw_loadings / singular_values  # κ_j = u_jᵀXa/s_j
    denominators = np.where(squared_weight_norms > 0, squared_weight_norms, np.nan)
    fractions = np.minimum(1, compute_column_norms(coordinates) ** 2 / denominators)
    is_identifiable = fractions > _MIN_IDENTIFIABLE_FRACTION
    return spectrum.vectors @ (is_identifiable * coordinates / singular_values), fractions
