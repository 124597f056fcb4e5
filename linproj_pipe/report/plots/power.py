"""The power of a replication against its size."""

from matplotlib.figure import Figure

from linproj_pipe.report.plots.style import DATA_COLOUR, HIGHLIGHT_COLOUR, open_plot
from linproj_pipe.results.schema import Summary
from linproj_pipe.utils.typing import FloatArray


def draw_power_curves(curves: FloatArray, summary: Summary) -> Figure:
    """Plot `PlotData.power_curves`, (4, n_sizes), and mark the recommended size."""
    sizes, power, low, high = curves
    n_subjects, target = summary["sample_size"]["n_subjects"] or 0, summary["sample_size"]["power"]
    with open_plot("Subjects in the replication", "Power") as (figure, axes):
        axes.plot(sizes, power, color=DATA_COLOUR, label="Expected")
        axes.fill_between(sizes, low, high, color=DATA_COLOUR, alpha=0.15, lw=0, label="Range")
        label = f"{n_subjects:,} subjects"
        axes.plot(
            [0, n_subjects, n_subjects],
            [target, target, 0],
            "--",
            color=HIGHLIGHT_COLOUR,
            lw=1,
            label=label,
        )
        axes.set(xlim=(0, sizes[-1]), ylim=(0, 1.02))
        axes.yaxis.set_major_formatter("{x:.0%}")
    return figure
