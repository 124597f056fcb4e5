"""The mean change since the first scan, by group."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from linproj_pipe.design.description_schema import ModelDescription
from linproj_pipe.report.plots import style
from linproj_pipe.stats.trajectories import Trajectory

_COLOURS = (
    *(style.DATA_COLOUR, style.HIGHLIGHT_COLOUR, style.SECONDARY_COLOUR),
    *("#cc79a7", "#e69f00", "#56b4e9", "#000000", "#808080"),
)


def draw_trajectories(
    trajectories: Sequence[Trajectory], model: ModelDescription, area: str | None = None
) -> Figure | None:
    """Plot each group's trajectory from the origin.

    There is no figure if none has a point, or if there are more groups than colours.
    """
    has_points = any(len(trajectory.elapsed_times) for trajectory in trajectories)
    if not has_points or len(trajectories) > len(_COLOURS):
        return None
    x_label = f"Time since the first scan ({style.truncate_label(model['time'] or '')})"
    y_label = f"Mean change{f' in {area}' if area else ''}\n({model['measure']['unit']})"
    labels = model["tested_groups"] or ["All subjects"]
    with style.open_plot(x_label, y_label, left_margin=1.05) as (figure, axes):
        axes.axhline(0, color=style.NULL_COLOUR, lw=0.8)
        for trajectory, label, colour in zip(trajectories, labels, _COLOURS, strict=False):
            if len(trajectory.elapsed_times):
                axes.errorbar(
                    [0, *trajectory.elapsed_times],
                    [0, *trajectory.mean_changes],
                    [0, *trajectory.standard_errors],
                    fmt="o-",
                    ms=4,
                    color=colour,
                    label=style.truncate_label(label),
                )
    return figure
