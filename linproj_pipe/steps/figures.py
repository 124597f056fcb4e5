"""The `figures` rule."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from linproj_pipe.cohort.plan import Plan
from linproj_pipe.config.figure_options import FigureOptions
from linproj_pipe.io.tsv_json import read_json
from linproj_pipe.report.brain.scales import compute_z_limit
from linproj_pipe.report.figures import AnalysisFigures
from linproj_pipe.report.quality_page import write_peak_page
from linproj_pipe.results.maps import write_mgh_map
from linproj_pipe.results.reader import SavedAnalysis
from linproj_pipe.steps.jobs.pickles import load_pickle


def run_step(
    plan_path: Path,
    settings: dict[str, Any],
    mgh_maps: bool,
    summary_path: Path,
    plot_data_path: Path,
    views_path: Path,
    shared_summary_paths: list[Path],
    result_directory: Path,
) -> None:
    """Render one analysis's figures, and copy its maps to MGH files if `mgh_maps` is true."""
    plan: Plan = load_pickle(plan_path)
    analysis, plot_data = SavedAnalysis(summary_path.parent), load_pickle(plot_data_path)
    options = FigureOptions(**settings)
    if shared_summary_paths:
        options = replace(options, z_limit=compute_z_limit(*map(read_json, shared_summary_paths)))
    figures = AnalysisFigures(
        analysis, plan.space, options, lambda: load_pickle(views_path), plot_data
    )
    figures.save_all(result_directory / analysis.name / "figures")
    write_peak_page(result_directory / "qc", analysis, plot_data, options)
    for name in analysis.map_names if mgh_maps else []:
        write_mgh_map(
            result_directory / analysis.name / "maps", name, analysis.load_vertex_map(name)
        )
