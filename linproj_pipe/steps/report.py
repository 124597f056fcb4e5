"""The `report` rule."""

import math
from pathlib import Path
from typing import Any

from linproj_pipe.cohort.plan import Plan
from linproj_pipe.io.tsv_json import read_json, write_columns
from linproj_pipe.report.brain.scales import compute_z_limit
from linproj_pipe.report.main_page import write_main_page
from linproj_pipe.report.text.findings import FindingsText
from linproj_pipe.report.text.formatting import join_words
from linproj_pipe.report.text.methods import MethodsText
from linproj_pipe.report.text.terminal import format_verdicts
from linproj_pipe.results.outputs import DISCOVERY_NAME
from linproj_pipe.results.provenance import get_versions, write_dataset_description
from linproj_pipe.results.reader import SavedAnalysis
from linproj_pipe.results.summary_rows import SummaryRow, adjust_p_values, sort_rows
from linproj_pipe.results.summary_table import build_summary_table
from linproj_pipe.steps.jobs.pickles import load_pickle
from linproj_pipe.utils.errors import InputError


def run_step(
    plan_paths: list[Path],
    summary_paths: list[Path],
    figure_directories: list[Path],
    summary_row_paths: list[Path],
    warning_paths: list[Path],
    is_simulated: bool,
    z_limit: float | str | None,
    own_discoveries: list[str],
    page_path: Path,
    summary_table_path: Path,
    verdict_path: Path,
    methods_path: Path,
    description_path: Path,
) -> None:
    """Adjust p across analyses, and write the report and the other files of the study."""
    plans: list[Plan] = list(map(load_pickle, plan_paths))
    analyses = {
        path.parent.name: SavedAnalysis(path.parent, figure_directory)
        for path, figure_directory in zip(summary_paths, figure_directories, strict=True)
    }
    for name in own_discoveries:
        _check_discovery_is_unchanged(analyses[name], analyses)
    qc_warnings = list(map(read_json, warning_paths))
    warnings_by_name = {**measure["analyses"] for measure in qc_warnings}
    screen_rows: list[SummaryRow] = [*load_pickle(path) for path in summary_row_paths]
    row_by_name = {row.name: row for row in screen_rows}
    # A full analysis replaces its screen's row, which may be based on fewer resamples.
    for name, analysis in analyses.items():
        warnings = warnings_by_name.get(name, []) + analysis.summary["warnings"]
        row_by_name[name] = SummaryRow(name, analysis.summary, analysis.model, warnings)
    rows = adjust_p_values(sort_rows(row_by_name.values()))
    findings = [FindingsText(analyses[row.name], row) for row in rows if row.name in analyses]
    methods = MethodsText([text.analysis for text in findings], rows, get_versions())

    write_columns(summary_table_path, build_summary_table(rows))
    methods_path.write_text(methods.text, encoding="utf-8")
    write_dataset_description(
        description_path, join_words([*{plan.space.measure: None for plan in plans}])
    )
    spaces = {plan.measure_name: plan.space for plan in plans}
    cohort_warnings = _merge_warnings(qc_warnings)
    verdict_path.write_text(format_verdicts(rows, findings, cohort_warnings), encoding="utf-8")
    if isinstance(z_limit, str):
        z_limit = compute_z_limit(*(analysis.summary for analysis in analyses.values()))
    write_main_page(
        page_path, rows, findings, methods, cohort_warnings, spaces, is_simulated, z_limit
    )


def _merge_warnings(qc_warnings: list[dict[str, Any]]) -> list[str]:
    """List the cohort's warnings once, with the name of their measure unless all have them."""
    texts = (
        text.replace(" qc/", " qc/MEASURE/" if measure["measure"] else " qc/")
        if all(text in other["cohort"] for other in qc_warnings)
        else f"{measure['measure']}: {text.replace(' qc/', f' qc/{measure["measure"]}/')}"
        for measure in qc_warnings
        for text in measure["cohort"]
    )
    return list(dict.fromkeys(texts))


def _check_discovery_is_unchanged(
    replication: SavedAnalysis, analyses: dict[str, SavedAnalysis]
) -> None:
    """Raise InputError if this run would replace the model that `replication` read."""
    if not (discovery := analyses.get(replication.model["replicates"] or "")):
        return
    earlier, current = replication.read_predictor(DISCOVERY_NAME), discovery.read_predictor()
    assert earlier
    if (
        not current
        or (earlier["factors"], earlier["change"]) != (current["factors"], current["change"])
        or not math.isclose(earlier["weight_norm"], current["weight_norm"], rel_tol=1e-5)
    ):
        raise InputError(
            f"{replication.name} replicates the earlier results of {discovery.name}, which this "
            "run would change. Run once without `replicates`, and then restore it."
        )
