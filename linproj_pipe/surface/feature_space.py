"""The feature space, which describes the columns of the data matrix."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from linproj_pipe.surface.anatomy import Anatomy
from linproj_pipe.surface.hemispheres import (
    HEMISPHERE_NAMES,
    Layout,
    list_hemispheres,
    split_by_hemisphere,
)
from linproj_pipe.utils.typing import BoolArray, FloatArray
from linproj_pipe.utils.vocabulary import VERTICES, Vocabulary


@dataclass(frozen=True)
class FeatureSpace:
    """The features of a study: the vertices of one or two hemispheres, and their measure.

    Attributes
    ----------
    layout : dict of str to int
        The number of vertices of each hemisphere, in the order of the columns.
    measure, unit : str
    mask : (n_features,) ndarray of bool
        The features that may be analysed.
    anatomy : Anatomy
        The meshes and the atlas, where there are any.
    """

    layout: Layout
    measure: str
    unit: str
    mask: BoolArray
    anatomy: Anatomy

    vocabulary: ClassVar[Vocabulary] = VERTICES

    @property
    def n_features(self) -> int:
        return sum(self.layout.values())

    @property
    def single_hemisphere(self) -> str | None:
        """The name of the hemisphere, if there is only one."""
        return HEMISPHERE_NAMES.get(next(iter(self.layout))) if len(self.layout) == 1 else None

    @property
    def feature_hemispheres(self) -> NDArray[np.str_]:
        """The hemisphere of each feature, (n_features,)."""
        return list_hemispheres(self.layout)

    @property
    def regions(self) -> list[tuple[str, str]]:
        """The hemisphere and name of regions 1, 2, …"""
        return self.anatomy.atlas.regions if self.anatomy.atlas else []

    def list_regions(self, mask: BoolArray) -> list[tuple[str, str]]:
        """List the `regions` that have a feature in `mask`, (n_features,)."""
        atlas = self.anatomy.atlas
        return [atlas.regions[x - 1] for x in atlas.list_labels(mask).tolist()] if atlas else []

    @property
    def structure(self) -> str:
        """The noun for all features together."""
        return "surface" if self.anatomy.is_other_structure else "cortex"

    @property
    def display_space(self) -> FeatureSpace:
        """The space whose meshes and atlas the brain figures show."""
        return self

    def expand_map(self, maps: dict[str, FloatArray]) -> dict[str, FloatArray]:
        """Convert a map, as from `split_map`, to one over the vertices of `display_space`."""
        return maps

    def split_map(self, values: FloatArray) -> dict[str, FloatArray]:
        """Split `values`, of shape (n_features,), into one array per output file."""
        return split_by_hemisphere(values, self.layout)

    def locate_feature(self, index: int) -> tuple[str, int]:
        """Return the hemisphere of column `index`, and the vertex index within it."""
        for hemisphere, size in self.layout.items():
            if index < size:
                return hemisphere, index
            index -= size
        raise IndexError(index)
