"""A parcellation of the vertices into regions."""

import re
from dataclasses import dataclass

import numpy as np

from linproj_pipe.utils.typing import BoolArray, IntArray

# Each atlas has a region that matches each of its patterns. The first atlas that fits is chosen.
_MARKER_PATTERNS = {
    "Schaefer": (r"^1?7Networks_",),
    "Destrieux": (r"^G(_and_|&)S_frontomargin", r"^S_calcarine"),
    "HCP-MMP": (r"^([LR]_)?55b(_ROI)?$", r"^([LR]_)?PGs(_ROI)?$"),
    "Desikan-Killiany": ("^bankssts$", "^isthmuscingulate$"),
    "Desikan-Killiany-Tourville": ("^isthmuscingulate$",),
}
_DKT_REGION_COUNT = 31


@dataclass(frozen=True)
class Atlas:
    """A parcellation.

    Attributes
    ----------
    labels : (n_vertices,) ndarray of int
        The 1-based index into `regions` of each vertex, or 0 for no region.
    regions : list of (str, str)
        The hemisphere and name of each region.
    """

    labels: IntArray
    regions: list[tuple[str, str]]

    def get_region(self, vertex: int) -> str | None:
        """Return the name of the region of `vertex`, or None if it is unlabelled."""
        return self.regions[self.labels[vertex] - 1][1] if self.labels[vertex] else None

    def list_labels(self, mask: BoolArray) -> IntArray:
        """List in ascending order the labels that occur in `mask`, (n_vertices,)."""
        return np.unique(self.labels[mask & (self.labels > 0)])

    def identify_name(self) -> str | None:
        """Return the name of the published atlas that has these regions, or None."""
        names = {name for _, name in self.regions}
        for atlas_name, patterns in _MARKER_PATTERNS.items():
            if all(any(re.search(pattern, name) for name in names) for pattern in patterns):
                # A subset of the Desikan-Killiany regions is not its revision.
                is_subset = atlas_name.endswith("Tourville") and (
                    len(names) != _DKT_REGION_COUNT or names & {"frontalpole", "temporalpole"}
                )
                return None if is_subset else atlas_name
        return None
