"""The tables of verdicts with which the report opens."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from linproj_pipe.report.tables.data_table import (
    Cell,
    DataTable,
    TableRow,
    make_bound_cell,
    make_count_cell,
    make_estimate_cell,
)
from linproj_pipe.report.text.findings import FindingsText, list_new_warnings
from linproj_pipe.report.text.formatting import format_correlation, format_exact_percent
from linproj_pipe.report.text.labels import AnalysisLabels
from linproj_pipe.report.text.terminal import describe_screen
from linproj_pipe.report.text.verdicts import Verdict
from linproj_pipe.results.summary_rows import SummaryRow

_MIN_SCREEN_ROWS, _MAX_SCREEN_ROWS = 10, 20


def build_overview(all_findings: Sequence[FindingsText]) -> DataTable:
    """Build the table of the analyses that are not in a screen, with their warnings."""
    first, rows = all_findings[0], list[TableRow]()
    warnings_by_name = list_new_warnings(all_findings)
    for findings in all_findings:
        row = findings.row
        if row.starts_measures:
            verdict = Verdict(row, is_joint=True)
            cells = [
                _make_name_cell(row, row.test_name),
                Cell(f"{verdict.headline}.", is_strong=verdict.is_significant),
            ]
            rows.append(TableRow([*cells, _make_verdict_p_cell(verdict), Cell("–"), Cell("–")]))
        is_significant = findings.verdict.is_significant
        extent = make_bound_cell(
            row.summary["affected_fraction"]["lower_bound"] if is_significant else None
        )
        cells = [
            _make_name_cell(row, row.name),
            Cell(
                f"{findings.verdict.headline}.", detail=findings.direction, is_strong=is_significant
            ),
            _make_verdict_p_cell(findings.verdict),
            _make_effect_cell(row),
            replace(extent, detail=findings.pattern or ""),
        ]
        rows.append(TableRow(cells, warnings_by_name[row.name]))
    titles = ["Analysis", "Verdict", "p", _get_effect_title(first.row), "Affected, at least"]
    return DataTable(titles, rows, _describe_overview([x.row for x in all_findings]))


def build_screen_table(
    rows: Sequence[SummaryRow], findings_by_name: Mapping[str, FindingsText]
) -> DataTable:
    """Build the table of a screen's strongest phenotypes. `rows` are all, by increasing p."""
    n_significant = sum(Verdict(row).is_significant for row in rows)
    n_detailed = sum(row.name in findings_by_name for row in rows)
    n_listed = max(_MIN_SCREEN_ROWS, min(n_significant, _MAX_SCREEN_ROWS), n_detailed)
    table_rows = []
    for row in rows[:n_listed]:
        name = ", ".join(
            filter(None, [AnalysisLabels(row.model).tested_term, row.model["measure_name"]])
        )
        cells = [
            Cell(name, link=f"answer-{row.name}" if row.name in findings_by_name else None),
            make_count_cell(row.summary["n_subjects"]),
            _make_verdict_p_cell(Verdict(row)),
            _make_effect_cell(row),
            make_estimate_cell(row.summary["mean_correlation"], formatter=format_correlation),
        ]
        table_rows.append(TableRow(cells, row.warnings))
    caption = (
        f"The screen {rows[0].screen}: {describe_screen(rows)} Each p is adjusted across the "
        "screen. The strongest come first, and their sizes tend to be overestimates."
    )
    if len(rows) > n_listed:
        caption += f" These are the first {n_listed}; summary.tsv has all."
    titles = ["Tested", "Subjects", "p", _get_effect_title(rows[0]), "Mean correlation"]
    return DataTable(titles, table_rows, caption)


def _make_name_cell(row: SummaryRow, name: str) -> Cell:
    is_nested = row.model["omnibus"] or name != row.test_name
    cohort = AnalysisLabels(row.model).describe_cohort(row.summary)
    detail = cohort + "; sensitivity analysis" * (not row.model["primary"])
    return Cell(f"↳ {name}" if is_nested else name, detail=detail, link=f"answer-{name}")


def _make_verdict_p_cell(verdict: Verdict) -> Cell:
    text = verdict.p_text.removeprefix("= ").replace(" ", "\N{NO-BREAK SPACE}")
    return Cell(text, is_strong=verdict.is_significant)


def _make_effect_cell(row: SummaryRow) -> Cell:
    labels, cell = AnalysisLabels(row.model), make_estimate_cell(row.summary["effect"])
    if cell.sort_value is None:
        return replace(cell, detail="several columns" if labels.is_joint else "withheld")
    return replace(
        cell, detail=labels.effect_unit + f", {labels.comparison}" * bool(labels.comparison)
    )


def _get_effect_title(row: SummaryRow) -> str:
    confidence = format_exact_percent(1 - row.summary["settings"]["alpha"])
    return f"Mean effect ({confidence} interval)"


def _describe_overview(rows: Sequence[SummaryRow]) -> str:
    labels = AnalysisLabels(rows[0].model)
    scope = f"anywhere in the {labels.structure_name}"
    text = f"Each p is the one to report, and tests for an effect {scope}."
    conditions = {
        "It is adjusted for the other primary analyses, by Holm's method.": any(
            row.n_tests > 1 and not row.model["omnibus"] for row in rows
        ),
        "Pairs (↳) are adjusted among themselves, and never fall below their omnibus test.": any(
            row.model["omnibus"] for row in rows
        ),
        "The measures (↳) of an analysis count as one test, and each is also adjusted for the "
        "others.": any(row.model["parent"] for row in rows),
        "A replication's p is one-sided, for its discovery's weights.": any(
            row.model["replicates"] for row in rows
        ),
    }
    return " ".join([text, *(sentence for sentence, applies in conditions.items() if applies)])
