"""The regions, weight maps and cluster tests of an analysis."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from linproj_pipe.stats.options import ClusterOptions
from linproj_pipe.stats.projection.weights import WeightMaps
from linproj_pipe.surface.hemispheres import build_hemisphere_maps
from linproj_pipe.surface.mesh import Mesh
from linproj_pipe.utils.typing import FloatArray
lazy from linproj_pipe.surface.feature_space import FeatureSpace


@dataclass(frozen=True)
class SpatialOptions:
    """The options of an analysis that depend on the location of the features.

    Attributes
    ----------
    regions : WeightMaps
        One indicator map per atlas region.
    projections : WeightMaps
        The named weight maps and contrasts.
    surface : Mesh or None
        The mesh that defines adjacency and areas. Without it, no clusters are formed.
    cluster_tests : ClusterOptions
    discovery_weights : (n_features,) ndarray or None
        The weight map of an earlier analysis to replicate, with 0 where it has no weight.
    discovery_fraction : float
        The fraction of that analysis's absolute weights that `discovery_weights` holds.
    """

    regions: WeightMaps
    projections: WeightMaps
    surface: Mesh | None = None
    cluster_tests: ClusterOptions = field(default_factory=ClusterOptions)
    discovery_weights: FloatArray | None = None
    discovery_fraction: float = 1

    @classmethod
    def from_feature_count(cls, n_features: int) -> Self:
        """Build options with no regions, projections or mesh."""
        empty_maps = WeightMaps.from_mapping({}, n_features)
        return cls(empty_maps, empty_maps)

    @classmethod
    def from_feature_space(
        cls,
        space: FeatureSpace,
        projections: Mapping[str, FloatArray],
        cluster_tests: ClusterOptions,
    ) -> Self:
        """Build options from the atlas and mesh of `space`.

        Parameters
        ----------
        space : FeatureSpace
        projections : mapping of str to (n_features,) or (2, n_features) ndarray
            As in `WeightMaps.from_mapping`. The hemispheres' weight maps are prepended.
        cluster_tests : ClusterOptions

        Returns
        -------
        SpatialOptions
        """
        atlas = space.anatomy.atlas
        return cls(
            WeightMaps.from_atlas(atlas.labels if atlas else np.zeros(space.n_features, int)),
            WeightMaps.from_mapping(
                {**build_hemisphere_maps(space.feature_hemispheres), **projections},
                space.n_features,
            ),
            space.anatomy.surface,
            cluster_tests,
        )
