"""A feature space whose columns are named parcels."""

import re
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, override

import numpy as np
from numpy.typing import NDArray

from linproj_pipe.surface.feature_space import FeatureSpace
from linproj_pipe.surface.hemispheres import NO_HEMISPHERE, split_by_hemisphere
from linproj_pipe.utils.typing import FloatArray
from linproj_pipe.utils.vocabulary import PARCELS, Vocabulary


class Parcel(NamedTuple):
    """A region's hemisphere ("L", "R" or `NO_HEMISPHERE`), and its name without that."""

    hemisphere: str
    name: str

    @property
    def key(self) -> tuple[str, str]:
        """The identity and sort order, which ignore letter case and the kind of separator."""
        return self.hemisphere, re.sub(r"[\s_.-]+", "_", self.name.casefold())

    def __str__(self) -> str:
        prefix = {"L": "left ", "R": "right ", NO_HEMISPHERE: ""}[self.hemisphere]
        return prefix + self.name


@dataclass(frozen=True)
class ParcelSpace(FeatureSpace):
    """Parcels as features. `anatomy` has no mesh, and its atlas makes each parcel a region.

    Attributes
    ----------
    template : FeatureSpace or None
        The vertices to draw on, if the parcels belong to a known atlas. Its atlas labels each
        vertex with the 1-based column of its parcel.
    """

    template: FeatureSpace | None

    vocabulary: ClassVar[Vocabulary] = PARCELS

    @property
    def parcels(self) -> list[Parcel]:
        return [Parcel(*region) for region in self.regions]

    @property
    @override
    def structure(self) -> str:
        return "cortex" if self.anatomy.is_cortex else "parcellation"

    @property
    @override
    def feature_hemispheres(self) -> NDArray[np.str_]:
        return np.array([hemisphere for hemisphere, _ in self.regions])

    @property
    @override
    def display_space(self) -> FeatureSpace:
        return self.template or self

    @override
    def expand_map(self, maps: dict[str, FloatArray]) -> dict[str, FloatArray]:
        assert self.template and self.template.anatomy.atlas
        values = np.concatenate([[np.nan], *maps.values()])
        return split_by_hemisphere(values[self.template.anatomy.atlas.labels], self.template.layout)
