"""The colour scale of each kind of map, for both the static figures and the 3D viewer."""

from dataclasses import dataclass, replace

import numpy as np

from linproj_pipe.report.brain.colormap import shade_colours
from linproj_pipe.report.text.formatting import format_number
from linproj_pipe.report.text.labels import THRESHOLD_NAMES, AnalysisLabels
from linproj_pipe.results.maps import format_direction_name
from linproj_pipe.results.outputs import AnalysisOutputs
from linproj_pipe.results.schema import Summary
from linproj_pipe.surface.hemispheres import Layout
from linproj_pipe.utils.typing import FloatArray

type HemisphereMaps = dict[str, FloatArray]  # (n_hemisphere_vertices,) per hemisphere


@dataclass(frozen=True)
class ColourScale:
    """The range and label of a colour bar.

    Attributes
    ----------
    limit : float
        The colormap spans [`low`, limit].
    label : str
    is_thresholded : bool
        If true, vertices with the value 0 are not coloured.
    floor : float or None
        For a map without a sign, the value up to which it is white.
    threshold : float or None
        The absolute value to mark on the bar.
    threshold_name : str
    """

    limit: float
    label: str
    is_thresholded: bool = False
    floor: float | None = None
    threshold: float | None = None
    threshold_name: str = ""

    @property
    def is_signed(self) -> bool:
        return self.floor is None

    @property
    def low(self) -> float:
        return -self.limit if self.floor is None else self.floor

    def describe_threshold(self) -> str:
        """Format `threshold`, as in "±3.91"."""
        return "±" * self.is_signed + format_number(self.threshold or 0)

    def compute_colours(self, values: FloatArray, greys: FloatArray | float) -> FloatArray:
        """Apply `shade_colours` to `values`, (n_colours,)."""
        return shade_colours((values - self.low) / (self.limit - self.low), greys, self.is_signed)


def compute_z_limit(*summaries: Summary) -> float:
    """Return the largest |z| or max-T threshold. With the latter, a null map appears pale."""
    return max(max(x["vertices"]["max_abs_z"], x["levels"]["fwer"]) for x in summaries)


def build_z_scale(analysis: AnalysisOutputs, z_limit: float | str | None = None) -> ColourScale:
    """Build the scale of z, which ends at `z_limit` if that is a number."""
    summary = analysis.summary
    limit = float(z_limit) if isinstance(z_limit, int | float) else compute_z_limit(summary)
    scale = ColourScale(
        limit,
        "z (standard errors)",
        threshold=summary["levels"]["fwer"],
        threshold_name="Family-wise threshold",
    )
    if not analysis.model["is_joint"]:
        return scale
    # With no effect, z is near √q.
    floor = min(np.sqrt(summary["n_tested_columns"]), 0.9 * limit)
    return replace(scale, label="z (over all tested columns)", floor=float(floor))


def load_thresholded_map(
    analysis: AnalysisOutputs, layout: Layout, name: str, z_scale: ColourScale
) -> tuple[HemisphereMaps, ColourScale]:
    """Load z where it passes the threshold or cluster test `name`, with its scale."""
    values, summary = analysis.read_thresholded_z(name, layout), analysis.summary
    threshold, threshold_name = summary["levels"].get(name), "Threshold"
    if name in ("extent", "mass") and summary["clusters"]:
        threshold, threshold_name = (
            summary["clusters"]["forming_level"],
            "Cluster-forming threshold",
        )
    elif name in ("fdr", "tfce"):  # which have no single threshold on z
        magnitudes = np.abs(np.concatenate([*values.values()]))
        passing = magnitudes[magnitudes > 0]
        threshold = float(passing.min()) if passing.size else None
        threshold_name = "Smallest that passes"
    label = f"z, where it passes {THRESHOLD_NAMES[name]}"
    return values, replace(
        z_scale,
        label=label,
        is_thresholded=True,
        threshold=threshold,
        threshold_name=threshold_name,
    )


def load_effect_map(
    analysis: AnalysisOutputs, layout: Layout
) -> tuple[HemisphereMaps, ColourScale] | None:
    """Load the effect map with its scale, or return None if the analysis has none."""
    if (labels := AnalysisLabels(analysis.model)).is_joint:
        return None
    effect = analysis.read_map("stat-effect", layout)
    label = labels.effect_title
    return (effect, ColourScale(limit, label)) if (limit := _compute_max_abs(effect)) else None


def load_prediction_maps(
    analysis: AnalysisOutputs, layout: Layout
) -> dict[str, tuple[HemisphereMaps, ColourScale]]:
    """Load a replication's discovery z, or weights that predict, with scales, by figure name."""
    if analysis.model["replicates"]:
        name, map_name, label = "z_discovery", "stat-z_desc-discovery", "z in the discovery"
    elif analysis.summary["sample_size"]["n_subjects"]:
        name, map_name, label = "weights", "stat-weight", "Weight in a subject's score"
    else:
        return {}
    values = analysis.read_map(map_name, layout)
    return {name: (values, ColourScale(_compute_max_abs(values), label))}


def load_direction_maps(
    analysis: AnalysisOutputs, layout: Layout
) -> dict[str, tuple[HemisphereMaps, ColourScale]]:
    """Load the loading maps to display, with their scales, keyed by figure name.

    They are the first correlation direction, and the strongest direction of each basis unless it
    is that basis's first. A one-sample analysis displays no covariance direction.
    """
    summary, direction_maps = analysis.summary, {}
    selections = {"direction_first": ("correlation", "first")}
    for suffix, basis in (("", "correlation"), ("_covariance", "covariance")):
        if summary["directions"][basis]["top"] > 1 and not (suffix and summary["one_sample"]):
            selections[f"direction_strongest{suffix}"] = basis, "strongest"
    for name, (basis, selection) in selections.items():
        number = 1 if selection == "first" else summary["directions"][basis]["top"]
        p = analysis.read_table("directions", family=basis)[number - 1]["p_adjusted"]
        negation = "" if p <= summary["settings"]["alpha"] else "not "
        n_directions = summary["directions"][basis]["rank"]
        label = (
            f"Loading on direction {number} (unit length)\n"
            f"{negation}significant among all {n_directions:,}"
        )
        loadings = analysis.read_map(format_direction_name(basis, selection), layout)
        direction_maps[name] = loadings, ColourScale(_compute_max_abs(loadings), label)
    return direction_maps


def _compute_max_abs(values: HemisphereMaps) -> float:
    return float(np.nan_to_num(np.abs(np.concatenate(list(values.values())))).max())
