"""parcels.tsv: the maps of an analysis of parcels, as one column each."""

import re
from collections.abc import Mapping

import numpy as np

from linproj_pipe.io.tsv_json import Columns
from linproj_pipe.surface.feature_space import FeatureSpace
from linproj_pipe.utils.typing import FloatArray

# Every analysis has these, in this order. A joint test has no effect or se.
_LEADING_COLUMNS = "z", "effect", "se", "p", "q", "p_fwer"


def format_column_name(map_name: str) -> str:
    """Convert a map's entities to a column name: stat-z_desc-fwerHard to z_fwer_hard."""
    name = map_name.removeprefix("stat-").replace("desc-", "")
    return re.sub(r"(?<=[a-z])[A-Z]", lambda match: f"_{match[0].lower()}", name)


def build_parcel_table(maps: Mapping[str, FloatArray], space: FeatureSpace) -> Columns:
    """Build one row per parcel. `maps` are those of `collect_maps`, each (n_parcels,)."""
    hemispheres, names = zip(*space.regions, strict=True)
    columns = dict.fromkeys(_LEADING_COLUMNS, np.full(space.n_features, np.nan))
    columns |= {format_column_name(name): values for name, values in maps.items()}
    return {"hemisphere": hemispheres, "parcel": names, **columns}
