"""The figures of one analysis, by name."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from linproj_pipe.config.figure_options import MM_PER_INCH, FigureOptions
from linproj_pipe.io.tsv_json import get_column
from linproj_pipe.report.brain import scales
from linproj_pipe.report.brain.render import BrainFigure, draw_brain
from linproj_pipe.report.brain.scales import ColourScale, HemisphereMaps
from linproj_pipe.report.brain.views import View
from linproj_pipe.report.figure_files import save_figures
from linproj_pipe.report.plots import directions, signal
from linproj_pipe.report.plots.fitted import draw_fitted_values
from linproj_pipe.report.plots.forest import draw_forest
from linproj_pipe.report.plots.power import draw_power_curves
from linproj_pipe.report.plots.ranked import draw_ranked_parcels
from linproj_pipe.report.plots.scores import RowPlot, name_peak_area
from linproj_pipe.report.plots.style import resize_plot, truncate_label
from linproj_pipe.report.plots.trajectories import draw_trajectories
from linproj_pipe.report.text.labels import AnalysisLabels, capitalize_first
from linproj_pipe.results.outputs import AnalysisOutputs
from linproj_pipe.results.plot_data import PlotData
from linproj_pipe.surface.feature_space import FeatureSpace
from linproj_pipe.surface.hemispheres import split_by_hemisphere
from linproj_pipe.surface.parcel_space import ParcelSpace
from linproj_pipe.utils.typing import FloatArray

# A drawer returns None if its figure would be empty, or would reveal a subject.
type _Drawers = dict[str, Callable[[], Figure | BrainFigure | None]]


@dataclass
class AnalysisFigures:
    """The figures of `analysis`. Each is drawn on request.

    Attributes
    ----------
    analysis : AnalysisOutputs
    space : FeatureSpace
        There are brain figures if it has meshes to display.
    options : FigureOptions
    load_views : callable
        Returns the views of those meshes. It is called once, for the first brain.
    plot_data : PlotData or None
        Without it, there are only the figures that the stored results determine.
    """

    analysis: AnalysisOutputs
    space: FeatureSpace
    options: FigureOptions
    load_views: Callable[[], list[View]]
    plot_data: PlotData | None

    def __post_init__(self) -> None:
        self._labels, self._layout = AnalysisLabels(self.analysis.model), self.space.layout
        self._z_scale = scales.build_z_scale(self.analysis, self.options.z_limit)
        self._has_parcels = isinstance(self.space, ParcelSpace)
        self._drawers = self._list_plots()
        if self.plot_data:
            self._drawers |= self._list_row_plots(self.plot_data)
        if self.space.display_space.anatomy.meshes:
            self._drawers |= self._list_brains()

    @property
    def names(self) -> list[str]:
        return sorted(self._drawers)

    def draw_figure(self, name: str) -> Figure | BrainFigure | None:
        """Draw the figure `name`, or return None if it would be empty or reveal a subject."""
        figure = self._drawers[name]()
        if isinstance(figure, Figure) and self.options.width:
            resize_plot(figure, self.options.width / MM_PER_INCH)
        return figure

    def save_all(self, directory: Path) -> None:
        """Save every figure to `directory`."""
        names = reversed(self._drawers)  # the brains first, as they are saved in the background
        figures = ((name, figure) for name in names if (figure := self.draw_figure(name)))
        save_figures(directory, figures, self.options)

    def _list_plots(self) -> _Drawers:
        analysis, summary, labels = self.analysis, self.analysis.summary, self._labels
        drawers: _Drawers = {
            "p_by_k": partial(signal.draw_p_by_k, summary),
            "spectrum": lambda: directions.draw_spectrum(
                analysis.read_table("directions", family="correlation"),
                analysis.read_table("spectrum"),
                summary,
                self.space.vocabulary.plural,
            ),
        }
        if self._has_parcels and not self.space.display_space.anatomy.meshes:
            drawers["z_ranked"] = partial(draw_ranked_parcels, analysis)
        if labels.is_joint:
            return drawers | {"fitted": partial(draw_fitted_values, analysis)}
        y_labels = {"correlation": "d̃ (units of z)"}
        if phenotype := analysis.model["phenotype"]:
            y_labels["covariance"] = f"d (units of {truncate_label(phenotype)} per {labels.unit})"
        for basis, y_label in y_labels.items():
            drawers[f"directions_{basis}"] = partial(
                directions.draw_directions,
                analysis.read_table("directions", family=basis),
                summary["directions"][basis]["top"],
                y_label,
                summary["settings"]["alpha"],
            )
        return drawers | {"regions_forest": partial(draw_forest, analysis)}

    def _list_row_plots(self, data: PlotData) -> _Drawers:
        summary, model, labels = self.analysis.summary, self.analysis.model, self._labels
        drawers: _Drawers = {
            "global_null": partial(signal.draw_global_null, data.combined_statistics),
            "trajectories": partial(draw_trajectories, data.trajectories, model),
        }
        if not self._has_parcels:
            mask, n_columns = np.isfinite(self._z), summary["n_tested_columns"]
            drawers["z_histogram"] = lambda: signal.draw_histogram(
                self._z[mask], data.null_examples[:, mask], n_columns if labels.is_joint else None
            )
        # These have no single phenotype in its own units.
        if not (labels.is_whitened or labels.is_joint or model["omnibus"]):
            drawers["leading_score"] = RowPlot.from_leading_scores(data, model).draw_bins
        if (peak := data.peak_area) and peak.trajectories and not model["omnibus"]:
            area = name_peak_area(peak, self.analysis)
            drawers["peak"] = partial(draw_trajectories, peak.trajectories, model, area)
        elif peak_plot := RowPlot.from_peak_area(data, self.analysis):
            drawers["peak"] = peak_plot.draw_bins
        if data.power_curves is not None:
            drawers["power"] = partial(draw_power_curves, data.power_curves, summary)
        return drawers

    def _list_brains(self) -> _Drawers:
        analysis, layout, z_scale = self.analysis, self._layout, self._z_scale
        maps = {"z": (split_by_hemisphere(self._z, layout), z_scale)}
        if effect := scales.load_effect_map(analysis, layout):
            maps["effect"] = effect
        maps |= scales.load_prediction_maps(analysis, layout)
        threshold_names = analysis.threshold_names
        if self._has_parcels:  # its table and the 3D viewer have the other maps
            maps.pop("weights", None)
            n_passing = analysis.summary["vertices"]["n_fwer"]
            threshold_names = [name for name in threshold_names if name == "fwer" and n_passing]
        else:
            maps |= scales.load_direction_maps(analysis, layout)
            if self.plot_data:
                null_z = split_by_hemisphere(self.plot_data.null_examples[0], layout)
                maps["z_null"] = null_z, replace(z_scale, label="z of a null draw")
        for name in threshold_names:
            maps[f"z_{name}"] = scales.load_thresholded_map(analysis, layout, name, z_scale)
        drawers: _Drawers = {name: partial(self._draw_map, *entry) for name, entry in maps.items()}
        if not self._has_parcels and self.space.anatomy.atlas and analysis.read_table("regions"):
            drawers["regions"] = self._draw_regions
        return drawers

    @cached_property
    def _z(self) -> FloatArray:
        return np.concatenate(list(self.analysis.read_map("stat-z", self._layout).values()))

    @cached_property
    def _views(self) -> list[View]:
        return self.load_views()

    def _draw_map(
        self, values: HemisphereMaps, scale: ColourScale, outline: HemisphereMaps | None = None
    ) -> BrainFigure:
        return draw_brain(self._views, self.space.expand_map(values), scale, self.options, outline)

    def _draw_regions(self) -> BrainFigure:
        rows, summary = self.analysis.read_table("regions"), self.analysis.summary
        atlas, mask = self.space.anatomy.atlas, np.isfinite(self._z)
        assert atlas
        labels = atlas.labels * mask
        row_indices = np.searchsorted(atlas.list_labels(mask), labels)

        def expand_to_vertices(region_values: FloatArray) -> HemisphereMaps:
            values = np.where(labels > 0, region_values[row_indices], np.nan)
            return split_by_hemisphere(values, self._layout)

        is_significant = get_column(rows, "p_adjusted") <= summary["settings"]["alpha"]
        outline = expand_to_vertices(is_significant * (1.0 + np.arange(len(rows))))
        # Each range includes the significance threshold, so that a null map appears pale.
        if self._labels.is_joint:
            values = get_column(rows, "score")
            limit = float(np.nanmax([*values, summary["levels"]["fwer"]]))
            scale = replace(
                self._z_scale, limit=limit, label="z of the region's mean", threshold=None
            )
        else:
            values = get_column(rows, "mean_correlation")
            margins = get_column(rows, "simultaneous_ci_high") - get_column(rows, "mean_z")
            limit = float(np.nanmax([np.abs(values), margins / np.sqrt(summary["dof"])]))
            label = f"{capitalize_first(self._labels.effect_size_name)} of the region"
            scale = ColourScale(limit, label)
        return self._draw_map(expand_to_vertices(values), scale, outline)
