"""The adjusted group means, or the fitted curve, of a joint term."""

import numpy as np
from matplotlib.figure import Figure

from linproj_pipe.io.tsv_json import get_column
from linproj_pipe.report.plots import style
from linproj_pipe.report.text.labels import AnalysisLabels, capitalize_first, format_region_name
from linproj_pipe.results.outputs import AnalysisOutputs

_MAX_UNROTATED_LABELS = 4


def draw_fitted_values(analysis: AnalysisOutputs) -> Figure | None:
    """Plot the fit over all vertices, and over the strongest region if that is significant.

    There is no figure if the analysis has no fitted.tsv.
    """
    rows, model = analysis.read_table("fitted"), analysis.model
    labels, alpha = AnalysisLabels(model), analysis.summary["settings"]["alpha"]
    rows_by_area = {f"whole {labels.structure_name}": [row for row in rows if not row["region"]]}
    regions = [row for row in analysis.read_table("regions") if (row["p_adjusted"] or 1) <= alpha]
    if regions:
        top = max(regions, key=lambda row: row["score"])
        key = top["hemisphere"], top["region"]
        rows_by_area[format_region_name(top)] = [
            row for row in rows if (row["hemisphere"], row["region"]) == key
        ]
    if not (areas := [area for area, area_rows in rows_by_area.items() if area_rows]):
        return None
    x_label = style.truncate_label(model["curve_variable"] or model["phenotype"] or "")
    y_label = f"Difference from the average ({labels.unit})"
    colours = style.DATA_COLOUR, style.HIGHLIGHT_COLOUR
    with style.open_plot(x_label, y_label, left_margin=0.85) as (figure, axes):
        axes.axhline(0, color=style.NULL_COLOUR, lw=0.8)
        for index, area in enumerate(areas):
            area_rows, colour = rows_by_area[area], colours[index]
            fit, low, high = (
                get_column(area_rows, name) for name in ("estimate", "ci_low", "ci_high")
            )
            label = capitalize_first(style.truncate_label(area))
            if model["curve_variable"]:
                x = get_column(area_rows, "value")
                axes.fill_between(x, low, high, color=colour, alpha=0.2, lw=0)
                axes.plot(x, fit, color=colour, label=label)
                continue
            x = np.arange(len(fit)) + 0.16 * (index - (len(areas) - 1) / 2)
            axes.vlines(x, low, high, color=colour)
            axes.plot(x, fit, "os"[index], color=colour, label=label)
        if levels := model["contrast"]:
            rotation = 0 if len(levels) <= _MAX_UNROTATED_LABELS else 20
            tick_labels = map(style.truncate_label, levels)
            axes.set_xticks(range(len(levels)), tick_labels, rotation=rotation, size=8)
            axes.set_xlim(-0.6, len(levels) - 0.4)
    return figure
