"""clusters.tsv: the clusters of each thresholded map."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from linproj_pipe.io.tsv_json import Columns, convert_to_columns
from linproj_pipe.results.tables import build_effect_columns
from linproj_pipe.surface.atlas import Atlas
from linproj_pipe.surface.feature_space import FeatureSpace
from linproj_pipe.utils.typing import IntArray
lazy from linproj_pipe.stats.result import Result

_LOCATION_COLUMNS = (
    "level cluster hemisphere n_vertices area mass p peak_z peak_vertex x y z region"
)
_SELECTION_LABEL = "biased away from zero by selection"


def build_clusters(result: Result, space: FeatureSpace) -> Columns:
    """Build one row per threshold and cluster. There are none if `space` has no surface."""
    effect_names = [*build_effect_columns(result.cortex_effect, prefix) for prefix in ("", "peak_")]
    columns = [
        *_LOCATION_COLUMNS.split(),
        "regions",
        "affected_fraction",
        "estimates",
        *effect_names,
    ]
    return convert_to_columns(
        columns, [*_list_rows(name, result, space) for name in result.clusters]
    )


def _list_rows(name: str, result: Result, space: FeatureSpace) -> list[dict[str, Any]]:
    atlas, surface = space.anatomy.atlas, space.anatomy.surface
    assert surface and result.affected_fraction
    clusters, effects = result.clusters[name], result.effects.clusters[name]
    effect_columns = build_effect_columns(effects.mean) | build_effect_columns(
        effects.peak, "peak_"
    )
    n_estimated = 0 if result.term.is_joint else effects.row_means.shape[1]
    regions = _list_covered_regions(clusters.labels, atlas) if atlas else {}
    return [
        {
            "level": name,
            "cluster": index + 1,
            "hemisphere": hemisphere,
            "n_vertices": clusters.n_vertices[index],
            "area": clusters.area[index],
            "mass": clusters.mass[index],
            "p": result.p_clusters[name][index] if name in result.p_clusters else None,
            "peak_z": clusters.peak_z[index],
            "peak_vertex": vertex,
            **dict(zip("xyz", surface.coordinates[peak_index].astype(float).round(1), strict=True)),
            "region": atlas.get_region(peak_index) if atlas else None,
            "regions": regions.get(index + 1),
            "affected_fraction": result.affected_fraction.clusters[name][index],
            "estimates": _SELECTION_LABEL if index < n_estimated else None,
            **{
                key: values[index] if index < n_estimated else None
                for key, values in effect_columns.items()
            },
        }
        for index, peak_index in enumerate(clusters.peak_vertex.tolist())
        for hemisphere, vertex in [space.locate_feature(peak_index)]
    ]


def _list_covered_regions(labels: IntArray, atlas: Atlas) -> dict[int, str]:
    """Name each cluster's regions with their vertex counts, as in "cuneus (40); lingual (3)"."""
    vertices = np.flatnonzero((labels > 0) & (atlas.labels > 0))
    counts = Counter(zip(labels[vertices].tolist(), atlas.labels[vertices].tolist(), strict=True))
    entries = defaultdict(list)
    for (cluster, region), count in counts.most_common():
        entries[cluster].append(f"{atlas.regions[region - 1][1]} ({count})")
    return {cluster: "; ".join(names) for cluster, names in entries.items()}
