"""The pages of results/qc/, whose plots have a point per scan."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from linproj_pipe.config.figure_options import MM_PER_INCH, FigureOptions
from linproj_pipe.report.figure_files import save_figures
from linproj_pipe.report.html import write_page
from linproj_pipe.report.plots.scores import RowPlot
from linproj_pipe.report.plots.style import DATA_COLOUR, HIGHLIGHT_COLOUR, open_plot, resize_plot
from linproj_pipe.report.tables.data_table import Cell, DataTable, TableRow
from linproj_pipe.report.text.labels import describe_excluded_features
from linproj_pipe.results.outputs import AnalysisOutputs
from linproj_pipe.results.plot_data import PlotData
from linproj_pipe.utils.errors import format_list
from linproj_pipe.utils.typing import FloatArray
lazy from linproj_pipe.cohort.plan import Plan
lazy from linproj_pipe.qc.scan_flags import QcResult

_MAX_ANNOTATIONS = 10
_MAX_LISTED_SCANS = 20


def write_quality_page(directory: Path, plan: Plan, qc_result: QcResult) -> None:
    """Write index.html and its SVG plots to `directory`."""
    flagged_scans, unit = {flag.scan for flag in qc_result.flags}, plan.space.unit

    def save_plot(name: str, values_by_scan: dict[str, float], y_label: str) -> dict[str, Any]:
        figure, points = _draw_scans(values_by_scan, flagged_scans, y_label)
        save_figures(directory, [(name, figure)], FigureOptions())
        return _locate_points(directory / f"{name}.svg", figure, points, values_by_scan)

    flag_rows = [
        TableRow([Cell(flag.scan), Cell(flag.analyses), Cell(flag.detail)])
        for flag in qc_result.flags
    ]
    write_page(
        directory / "index.html",
        "quality.html.j2",
        vocabulary=plan.space.vocabulary,
        flag_table=DataTable(["Scan", "Analyses", "Finding"], flag_rows),
        usage_table=_build_usage_table(plan, qc_result),
        mean_plot=save_plot(
            "mean_thickness", qc_result.means, f"Mean {plan.space.measure} ({unit})"
        ),
        distance_plots={
            analyses: save_plot(f"distance_{number}", distances, f"Distance ({unit})")
            for number, (analyses, distances) in enumerate(qc_result.distances.items(), 1)
        },
        scans_without_row=sorted(set(plan.files_without_row.values())),
    )


def write_peak_page(
    directory: Path, analysis: AnalysisOutputs, plot_data: PlotData, options: FigureOptions
) -> None:
    """Write NAME_peak.html and its plot to `directory`, if the analysis has a peak area."""
    if not (plot := RowPlot.from_peak_area(plot_data, analysis)):
        return
    name, (figure, points) = f"{analysis.name}_peak", plot.draw_rows()
    if options.width:
        resize_plot(figure, options.width / MM_PER_INCH)
    save_figures(directory, [(name, figure)], options)
    located = _locate_points(directory / f"{name}.svg", figure, points, plot_data.row_labels)
    write_page(directory / f"{name}.html", "peak.html.j2", name=analysis.name, plot=located)


def _build_usage_table(plan: Plan, qc_result: QcResult) -> DataTable:
    scans_by_analysis: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for scan, analysis, reason in qc_result.usage:
        if reason:
            scans_by_analysis[analysis][reason].append(scan)
    rows, vocabulary = [], plan.space.vocabulary
    for counts in qc_result.vertex_counts:
        exclusions = "; ".join(
            f"{reason}: {format_list(scans, _MAX_LISTED_SCANS)}"
            for reason, scans in scans_by_analysis[counts["analysis"]].items()
        )
        texts = (
            *(counts["analysis"], f"{counts['subjects']:,}", exclusions or "None"),
            *(f"{counts['used']:,}", describe_excluded_features(counts, vocabulary)),
        )
        rows.append(TableRow(list(map(Cell, texts))))
    features = vocabulary.plural.title()
    return DataTable(["Analysis", "Rows", "Rows left out", features, f"{features} left out"], rows)


def _draw_scans(
    values_by_scan: dict[str, float], flagged_scans: set[str], y_label: str
) -> tuple[Figure, FloatArray]:
    points = np.column_stack([np.arange(len(values_by_scan)), list(values_by_scan.values())])
    is_flagged = np.array([scan in flagged_scans for scan in values_by_scan])
    with open_plot("Scans, in order of ID", y_label) as (figure, axes):
        axes.plot(*points[~is_flagged].T, "o", color=DATA_COLOUR, ms=2.5)
        if is_flagged.any():
            axes.plot(*points[is_flagged].T, "D", color=HIGHLIGHT_COLOUR, ms=4, label="Flagged")
        names = np.array(list(values_by_scan))[is_flagged][:_MAX_ANNOTATIONS]
        for name, point in zip(names, points[is_flagged], strict=False):
            axes.annotate(name, tuple(point), (4, 3), textcoords="offset points", size=7)
        axes.set_xticks([])
        axes.set_rasterization_zorder(2.1 if len(values_by_scan) > 1000 else None)
    return figure, points


def _locate_points(
    path: Path, figure: Figure, points: FloatArray, labels: Iterable[str]
) -> dict[str, Any]:
    """Return a saved plot's path, and each point's label, value and position for page.js.

    A position is a pair of fractions of the image, from its top left corner.
    """
    transform = figure.axes[0].transData + figure.transFigure.inverted()
    positions = np.nan_to_num(transform.transform(points) * (1, -1) + (0, 1), nan=-1).round(4)
    entries = zip(labels, points[:, 1].tolist(), positions.tolist(), strict=True)
    return {
        "path": path,
        "points": [[label, f"{y:.4g}", *position] for label, y, position in entries],
    }
