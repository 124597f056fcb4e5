"""Per-row values against the phenotype: their scores on the first direction, or their peak area.

A binned plot is meant to be shared, so no point or axis limit may reveal one subject's value.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from linproj_pipe.design.description_schema import ModelDescription
from linproj_pipe.report.plots.style import DATA_COLOUR, NULL_COLOUR, open_plot, truncate_label
from linproj_pipe.report.text.labels import format_cluster_name, format_region_name
from linproj_pipe.results.outputs import AnalysisOutputs
from linproj_pipe.results.plot_data import PlotData
from linproj_pipe.stats.descriptive import compute_group_statistics
from linproj_pipe.stats.model.groups import count_subjects_by_value, index_levels
from linproj_pipe.utils.typing import FloatArray, IntArray
lazy from linproj_pipe.stats.peak_area import PeakArea

_MIN_GROUP_SIZE = 5
_BIN_SIZE, _MAX_BINS = 12, 10


@dataclass(frozen=True)
class RowPlot:
    """One point per row.

    Attributes
    ----------
    x, y : (n_rows,) ndarray
        With `group_names`, x is each row's index into them.
    subjects : (n_rows,) ndarray
    x_label, y_label : str
    group_names : list of str or None
    """

    x: FloatArray
    y: FloatArray
    subjects: IntArray
    x_label: str
    y_label: str
    group_names: list[str] | None

    @classmethod
    def from_leading_scores(cls, plot_data: PlotData, model: ModelDescription) -> Self:
        """Build the plot of the first direction, for a model that is not whitened or joint."""
        term = plot_data.residuals + plot_data.phenotype.mean()
        x, x_label, group_names = _select_x_axis(plot_data, model, term)
        y_label = "Score on the first direction (SD)"
        return cls(x, plot_data.leading_scores, plot_data.subjects, x_label, y_label, group_names)

    @classmethod
    def from_peak_area(cls, plot_data: PlotData, analysis: AnalysisOutputs) -> Self | None:
        """Return None if nothing is significant, for a pair, or for a joint term without groups."""
        peak, model = plot_data.peak_area, analysis.model
        if not peak or model["omnibus"] or (model["is_joint"] and not model["contrast"]):
            return None
        area = name_peak_area(peak, analysis)
        x, x_label, group_names = _select_x_axis(plot_data, model, peak.term_residuals)
        y = peak.adjusted if group_names else peak.residuals
        adjustment = ", adjusted" if model["covariates"] else ""
        y_label = f"Mean of {area}\n({model['measure']['unit']}{adjustment})"
        return cls(x, y, plot_data.subjects, x_label, y_label, group_names)

    def draw_bins(self) -> Figure | None:
        """Plot the mean per group or quantile bin, unless one has so few that it reveals them."""
        bins = self.x.astype(int)
        if not self.group_names:
            n_bins = int(np.clip((self.subjects.max() + 1) // _BIN_SIZE, 2, _MAX_BINS))
            bins = np.argsort(np.argsort(self.x, kind="stable")) * n_bins // len(self.x)
        if count_subjects_by_value(bins, self.subjects).min() < _MIN_GROUP_SIZE:
            return None
        x, y = (compute_group_statistics(values, bins) for values in (self.x, self.y))
        with open_plot(self.x_label, self.y_label, left_margin=0.85) as (figure, axes):
            points = x.means, y.means
            axes.errorbar(*points, y.standard_deviations, fmt="none", c=NULL_COLOUR, label="± 1 SD")
            # This standard error assumes independent rows.
            errors = y.standard_errors if len(self.x) == self.subjects.max() + 1 else None
            label = "Mean" if errors is None else "Mean ± 1 SE"
            axes.errorbar(*points, errors, fmt="o", c=DATA_COLOUR, lw=2.5, label=label)
            self._label_groups(axes)
        return figure

    def draw_rows(self) -> tuple[Figure, FloatArray]:
        """Plot every row with the least-squares fit, and return the points too, (n_rows, 2)."""
        x = self.x
        with open_plot(self.x_label, self.y_label, left_margin=0.85) as (figure, axes):
            if self.group_names:
                means = np.bincount(x.astype(int), self.y) / np.bincount(x.astype(int))
                centres = np.arange(len(means))
                axes.hlines(means, centres - 0.32, centres + 0.32, "black", label="Mean", zorder=3)
                x = x + np.random.default_rng(0).uniform(-0.25, 0.25, len(x))
            else:
                ends = np.array([x.min(), x.max()])
                fit = np.polynomial.Polynomial.fit(x, self.y, 1)(ends)
                axes.plot(ends, fit, color="black", label="Unweighted fit", zorder=3)
            axes.plot(x, self.y, "o", color=DATA_COLOUR, ms=3, alpha=0.7, rasterized=len(x) > 1000)
            self._label_groups(axes)
        return figure, np.column_stack([x, self.y])

    def _label_groups(self, axes: Axes) -> None:
        if names := self.group_names:
            axes.set_xticks(range(len(names)), map(truncate_label, names))
            axes.set_xlim(-0.7, len(names) - 0.3)


def name_peak_area(peak: PeakArea, analysis: AnalysisOutputs) -> str:
    """Name `peak` as the report's tables do."""
    if peak.level:
        return f"cluster {format_cluster_name(peak.level, peak.index + 1)}"
    return truncate_label(format_region_name(analysis.read_table("regions")[peak.index]))


def _select_x_axis(
    plot_data: PlotData, model: ModelDescription, adjusted_term: FloatArray
) -> tuple[FloatArray, str, list[str] | None]:
    """Return the `x`, `x_label` and `group_names` of a RowPlot."""
    name = truncate_label(model["phenotype"] or "")
    if not model["phenotype"]:
        return np.zeros(len(adjusted_term)), name, ["All subjects"]
    if model["contrast"] and (levels := index_levels(plot_data.phenotype)) is not None:
        return levels.astype(float), name, model["contrast"]
    return adjusted_term, name + " (adjusted)" * bool(model["covariates"]), None
