"""The effect size and the affected fraction of every region, projection and cluster."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
from scipy.sparse import csc_array, hstack

from linproj_pipe.matrix.chunked import ChunkedMatrix
from linproj_pipe.stats.model.affected import AffectedBound
from linproj_pipe.stats.model.products import compute_weighted_sums
from linproj_pipe.stats.projection.area_effects import AreaEffects
from linproj_pipe.stats.projection.weights import WeightMaps
from linproj_pipe.stats.thresholding.clusters import Clusters
from linproj_pipe.utils.typing import BoolArray, FloatArray

# Each needs a mean per row, and a noisy map can have thousands.
MAX_ESTIMATED_CLUSTERS = 100


@dataclass(frozen=True)
class ClusterEffects:
    """The estimates for the largest `MAX_ESTIMATED_CLUSTERS` clusters of one map.

    The clusters were selected from the same data, so the estimates are biased away from zero.

    Attributes
    ----------
    mean, peak : AreaEffects
        Of each cluster's mean, and of its peak vertex.
    row_means : (n_rows, n_estimated) ndarray
        Each row's mean over each cluster, as measured.
    """

    mean: AreaEffects
    peak: AreaEffects
    row_means: FloatArray


@dataclass(frozen=True)
class Effects:
    """The effects on the regions, on the projections, and on the clusters of each map by name.

    `region_means`, (n_rows, n_regions), has each row's mean over each region, as measured.
    """

    regions: AreaEffects
    projections: AreaEffects
    clusters: dict[str, ClusterEffects]
    region_means: FloatArray


def estimate_effects(
    matrix: ChunkedMatrix,
    mask: BoolArray,
    regions: WeightMaps,
    projections: WeightMaps,
    clusters: Mapping[str, Clusters],
    estimate_from_means: Callable[[FloatArray], AreaEffects],
) -> Effects:
    """Compute every area's means in one pass, and apply `estimate_from_means` to them.

    Parameters
    ----------
    matrix : (n_rows, n_features) ChunkedMatrix
    mask : (n_features,) ndarray of bool
    regions, projections : WeightMaps
    clusters : mapping of str to Clusters
    estimate_from_means : callable
        Takes means, (n_rows, n_areas).
    """
    weights = [maps.restrict_to_mask(mask)[0] for maps in (regions, projections)]
    for level in clusters.values():
        labels = np.where(level.labels <= MAX_ESTIMATED_CLUSTERS, level.labels, 0)
        peaks = level.peak_vertex[:MAX_ESTIMATED_CLUSTERS]
        entries = np.ones(len(peaks)), (peaks, np.arange(len(peaks)))
        weights += [WeightMaps.from_atlas(labels).restrict_to_mask(mask)[0]]
        weights += [csc_array(entries, shape=(len(mask), len(peaks)))]
    all_means = compute_weighted_sums(matrix, mask, hstack(weights, "csr"))
    bounds = pairwise(accumulate((block.shape[1] for block in weights), initial=0))
    region_means, projection_means, *means = (all_means[:, start:end] for start, end in bounds)
    return Effects(
        estimate_from_means(region_means),
        estimate_from_means(projection_means),
        {
            name: ClusterEffects(
                estimate_from_means(cluster_means), estimate_from_means(peak_values), cluster_means
            )
            for name, cluster_means, peak_values in zip(
                clusters, means[::2], means[1::2], strict=True
            )
        },
        region_means.copy(),
    )


@dataclass(frozen=True)
class AffectedFractions:
    """Lower confidence bounds on the fraction of vertices with an effect. All hold at once.

    Attributes
    ----------
    lower_bound : float
        Of all analysed vertices.
    regions : (n_regions,) ndarray
    clusters : dict of str to (n_clusters,) ndarray
    """

    lower_bound: float
    regions: FloatArray
    clusters: dict[str, FloatArray]


def bound_affected_fractions(
    bound: AffectedBound, mask: BoolArray, regions: WeightMaps, clusters: Mapping[str, Clusters]
) -> AffectedFractions:
    """Apply `bound` to the vertices in `mask`, (n_features,), and to each region and cluster."""

    def compute_fractions(sets: WeightMaps) -> FloatArray:
        return bound.compute_fractions(sets.weights[mask])

    return AffectedFractions(
        float(compute_fractions(WeightMaps.from_atlas(1 * mask))[0]),
        compute_fractions(regions),
        {
            name: compute_fractions(WeightMaps.from_atlas(level.labels))
            for name, level in clusters.items()
        },
    )
