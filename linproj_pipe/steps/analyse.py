"""The `analyse` rule."""

from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from linproj_pipe.cohort.plan import Discovery, PendingDiscovery, Plan
from linproj_pipe.cohort.scan_hashes import check_scans_are_new
from linproj_pipe.qc.scan_flags import ScanSummaries
from linproj_pipe.results.computed import ComputedAnalysis
from linproj_pipe.results.measures import write_joint_summary
from linproj_pipe.results.plot_data import PlotData
from linproj_pipe.results.predictor import write_scores
from linproj_pipe.results.schema import Summary
from linproj_pipe.results.summary import build_summary
from linproj_pipe.stats.fitted_design import FittedDesign
from linproj_pipe.stats.result import Result, link_measures
from linproj_pipe.stats.spatial_options import SpatialOptions
from linproj_pipe.steps.jobs.designs import open_matrix
from linproj_pipe.steps.jobs.pickles import load_pickle, save_pickle
lazy from linproj_pipe.cohort.discovery_model import read_discovery


def run_step(
    plan_paths: list[Path],
    store_paths: list[Path],
    scan_summary_paths: list[Path],
    decomposition_paths: list[Path],
    discovery_paths: list[Path],
    inference_settings: dict[str, Any],
    threads: int,
    on_workers: bool,
    result_directory: Path,
) -> None:
    """Test one analysis's term in each measure, and write its results and PlotData.

    Each plan is of one measure, and has one analysis and its design. The other paths follow in the
    same order, with one store and scan summary per batch of that design. `discovery_paths` has the
    summary.json of each `PendingDiscovery`.
    """
    plans: list[Plan] = list(map(load_pickle, plan_paths))
    batches = zip(store_paths, scan_summary_paths, strict=True)
    results, all_hashes, discoveries = list[Result](), [], []
    for plan, decomposition_path in zip(plans, decomposition_paths, strict=True):
        (analysis,), (design,) = plan.analyses.values(), plan.designs.values()
        stores, summaries = zip(*islice(batches, len(design.batches)), strict=True)
        hashes = ScanSummaries.from_parts(list(map(load_pickle, summaries))).hashes
        all_hashes.append(hashes := {label: hashes[label] for label in design.scan_labels})
        spatial = SpatialOptions.from_feature_space(
            plan.space, plan.projections, analysis.cluster_tests
        )
        if isinstance(discovery := analysis.discovery, PendingDiscovery):
            directory = str(discovery_paths[len(results)].parent)
            discovery = read_discovery(directory, None, analysis.description, plan.space)
        discoveries.append(discovery)
        if discovery:
            check_scans_are_new(hashes, discovery.name, discovery.scan_hashes)
            spatial = replace(
                spatial,
                discovery_weights=discovery.weights,
                discovery_fraction=discovery.weight_fraction,
            )
        matrix = open_matrix(plan, analysis.design_key, list(stores), threads, on_workers)
        fitted_design = FittedDesign(matrix, load_pickle(decomposition_path))
        options = analysis.build_options(inference_settings)
        results.append(fitted_design.test_term(analysis.term, options, spatial))

    models = [next(iter(plan.analyses.values())).description for plan in plans]
    measure_names = [model["measure_name"] or "" for model in models]
    if parent := models[0]["parent"]:
        results = link_measures(dict(zip(measure_names, results, strict=True)))
    summary_by_measure = {
        name: _write_results(result_directory, plan, result, hashes, discovery)
        for name, plan, result, hashes, discovery in zip(
            measure_names, plans, results, all_hashes, discoveries, strict=True
        )
    }
    if parent and results[0].measure:
        (result_directory / parent).mkdir()
        write_joint_summary(
            result_directory / parent / "summary.json", results[0].measure[1], summary_by_measure
        )


def _write_results(
    root: Path,
    plan: Plan,
    result: Result,
    hashes: dict[str, list[str]],
    discovery: Discovery | None,
) -> Summary:
    ((name, analysis),), (design,), space = plan.analyses.items(), plan.designs.values(), plan.space
    summary = build_summary(result, space.vocabulary)
    outputs = ComputedAnalysis(name, result, summary, analysis.description, space)
    if discovery:
        outputs.discovery = discovery.predictor
        outputs.extra_maps["stat-z_desc-discovery"] = discovery.z
    outputs.write_files(root / name)
    (root / "qc").mkdir(exist_ok=True)
    # With `change`, the labels of the second scans follow those of the first.
    n_rows = design.design.n_rows
    row_hashes = [
        [*hashes[label] for label in design.scan_labels[row::n_rows]] for row in range(n_rows)
    ]
    write_scores(root / "qc" / f"{name}_scores.tsv", result, row_hashes)
    save_pickle(root.with_name(f"{name}.plot_data.pickle"), PlotData.from_result(result))
    return summary
