"""The ranked plot of the parcels' z, for parcels that can't be drawn on a brain."""

from matplotlib.figure import Figure

from linproj_pipe.report.plots.style import DATA_COLOUR, NULL_COLOUR, open_plot, truncate_label
from linproj_pipe.report.text.labels import format_region_name
from linproj_pipe.results.outputs import AnalysisOutputs

_MAX_PARCELS = 20


def draw_ranked_parcels(analysis: AnalysisOutputs) -> Figure:
    """Plot the z of the strongest parcels against the family-wise threshold."""
    summary, analysed = analysis.summary, analysis.rank_regions()
    rows = analysed[:_MAX_PARCELS]
    names = [truncate_label(format_region_name(row)) for row in rows]
    x_label = "z" + f"; the clearest {len(rows)} of {len(analysed):,}" * (len(rows) < len(analysed))
    alpha, threshold = summary["settings"]["alpha"], summary["levels"]["fwer"]
    colours = [DATA_COLOUR if row["p_adjusted"] <= alpha else NULL_COLOUR for row in rows]
    height, left_margin = 1.3 + 0.135 * len(rows), 0.3 + 0.06 * max(map(len, names))
    with open_plot(x_label, "", height, left_margin) as (figure, axes):
        axes.barh(range(len(rows)), [row["score"] for row in rows], color=colours)
        axes.axvline(0, color="black", lw=0.6)
        axes.axvline(threshold, color="black", lw=0.8, ls="--", label="Family-wise threshold")
        if not analysis.model["is_joint"]:
            axes.axvline(-threshold, color="black", lw=0.8, ls="--")
        axes.set_yticks(range(len(rows)), names, size=7.5)
        axes.set_ylim(len(rows) - 0.3, -0.7)
    return figure
