"""The argument `replicates` of `analyse`."""

from typing import Any

import numpy as np

from linproj_pipe.api.result import SummarisedResult
from linproj_pipe.surface.feature_space import FeatureSpace
from linproj_pipe.surface.hemispheres import NO_HEMISPHERE
from linproj_pipe.surface.parcel_space import ParcelSpace
from linproj_pipe.utils.errors import InputError, format_list
from linproj_pipe.utils.typing import FloatArray


def convert_discovery(
    replicates: Any, phenotype: FloatArray, space: FeatureSpace
) -> FloatArray | None:
    """Convert a result or a weight map to weights, (n_vertices,), with 0 for NaN.

    Raises
    ------
    InputError
        If either analysis is a joint test, or the weights are not of the features of `space`.
    """
    if replicates is None:
        return None
    weights = replicates.weights if isinstance(replicates, SummarisedResult) else replicates
    if weights is None or phenotype.ndim == 2:
        raise InputError(
            "replicates needs one tested column in both analyses, as in a pair of groups."
        )
    values, n_vertices = np.asarray(weights), space.n_features
    if isinstance(replicates, SummarisedResult):
        values = _align_weights(values, replicates._space, space)
    if values.shape != (n_vertices,) or values.dtype.kind not in "fiu" or np.isinf(values).any():
        raise InputError(
            f"replicates must have one finite weight or NaN per vertex, with the shape "
            f"({n_vertices},), not {values.dtype} of shape {values.shape}."
        )
    finite_weights: FloatArray = np.nan_to_num(values.astype(float))
    return finite_weights


def _align_weights(weights: FloatArray, source: FeatureSpace, target: FeatureSpace) -> FloatArray:
    """Reorder the weights of named parcels, and check the hemispheres of vertices."""
    if isinstance(source, ParcelSpace) and isinstance(target, ParcelSpace):
        index_by_key = {parcel.key: index for index, parcel in enumerate(source.parcels)}
        keys = [parcel.key for parcel in target.parcels]
        if unmatched := index_by_key.keys() ^ keys:
            names = (x for x in (*source.parcels, *target.parcels) if x.key in unmatched)
            raise InputError(
                f"replicates needs the same parcels. Only one analysis has {format_list(names)}."
            )
        return weights[[index_by_key[key] for key in keys]]
    sides = source.layout.keys(), target.layout.keys()
    if NO_HEMISPHERE not in sides[0] | sides[1] and sides[0] != sides[1]:
        raise InputError("replicates is an analysis of other hemispheres than those of the maps.")
    return weights
