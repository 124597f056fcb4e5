"""The forest plot of the strongest regions."""

import numpy as np
from matplotlib.figure import Figure

from linproj_pipe.io.tsv_json import get_column
from linproj_pipe.report.plots.style import DATA_COLOUR, open_plot, truncate_label
from linproj_pipe.report.text.formatting import format_exact_percent
from linproj_pipe.report.text.labels import AnalysisLabels, capitalize_first, format_region_name
from linproj_pipe.results.outputs import AnalysisOutputs

_MAX_REGIONS = 20


def draw_forest(analysis: AnalysisOutputs) -> Figure | None:
    """Plot the regions' mean correlations with simultaneous intervals, strongest first.

    There is no figure if there are no regions.
    """
    regions, alpha = analysis.rank_regions(), analysis.summary["settings"]["alpha"]
    if not (rows := regions[:_MAX_REGIONS]):
        return None
    names = [truncate_label(format_region_name(row)) for row in rows]
    size_name = capitalize_first(AnalysisLabels(analysis.model).effect_size_name)
    x_label = f"{size_name} ({format_exact_percent(1 - alpha)} interval)"
    estimates, low, high = (
        get_column(rows, f"mean_correlation{suffix}")
        for suffix in ("", "_simultaneous_ci_low", "_simultaneous_ci_high")
    )
    positions, is_significant = np.arange(len(rows)), get_column(rows, "p_adjusted") <= alpha
    height, left_margin = 1.1 + 0.135 * len(rows), 0.3 + 0.053 * max(map(len, names))
    with open_plot(x_label, "", height, left_margin) as (figure, axes):
        axes.axvline(0, color="black", lw=0.6)
        axes.hlines(positions, low, high, color=DATA_COLOUR, lw=0.9)
        for selection, face_colour, label in (
            (is_significant, DATA_COLOUR, "Significant"),
            (~is_significant, "white", "Not significant"),
        ):
            if selection.any():
                points = estimates[selection], positions[selection]
                axes.plot(*points, "o", c=DATA_COLOUR, mfc=face_colour, ms=4, label=label)
        axes.set_yticks(positions, names, size=7.5)
        axes.set_ylim(len(names) - 0.3, -0.7)
        axes.tick_params(axis="y", length=0)
        axes.spines["left"].set_visible(False)
    return figure
