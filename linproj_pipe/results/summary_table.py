"""summary.tsv: one row per analysis."""

from collections.abc import Sequence
from typing import Any

from linproj_pipe.io.tsv_json import Columns, convert_to_columns
from linproj_pipe.results.schema import CorrelationSummary, Interval
from linproj_pipe.results.summary_rows import SummaryRow

# The cells that an analysis of several measures shares with each of them.
_SHARED_COLUMNS = (
    *("phenotype", "contrast", "n_subjects", "resamples", "n_scans", "primary"),
    *("n_tested_columns", "omnibus"),
)


def build_summary_table(rows: Sequence[SummaryRow]) -> Columns:
    """Tabulate the test, effect sizes and vertex counts of each analysis.

    An analysis of several measures has a row with its joint p, and then one per measure.
    """
    records = {}
    for row in rows:
        record = _build_record(row)
        if (parent := row.model["parent"]) and (measures := row.summary["measures"]):
            records[parent] = {
                name: record[name] if name in _SHARED_COLUMNS else None for name in record
            }
            records[parent] |= {
                "analysis": parent,
                "p": row.p_joint,
                "p_adjusted": row.p_joint_adjusted,
                "replicates": row.discovery_name,
                "p_global": measures["p_global"],
            }
        records[row.name] = record
    return convert_to_columns(record, list(records.values()))


def _build_record(row: SummaryRow) -> dict[str, Any]:
    summary, model = row.summary, row.model
    return {
        "analysis": row.name,
        "phenotype": model["phenotype"],
        "contrast": _format_contrast(model["contrast"]),
        "n_subjects": summary["n_subjects"],
        "n_vertices": summary["n_vertices"],
        "p": row.p,
        **_build_interval_cells("mean_z", summary["mean_z"]),
        **_build_interval_cells("mean_correlation", summary["mean_correlation"]),
        **_build_interval_cells("sum_beta", summary["sum_beta"]),
        "max_abs_z": summary["vertices"]["max_abs_z"],
        "n_fwer": summary["vertices"]["n_fwer"],
        "n_fdr": summary["vertices"]["n_fdr"],
        **_build_interval_cells("variance_explained", summary["variance_explained"]),
        "warnings": " ".join(row.warnings) or None,
        "p_adjusted": row.p_adjusted,
        "screen": row.screen,
        "resamples": summary["settings"]["resamples"],
        "n_scans": summary["n_scans"],
        "primary": "yes" if model["primary"] else "no",
        "n_tested_columns": summary["n_tested_columns"],
        "omnibus": model["omnibus"],
        "measure": model["measure"]["name"],
        "unit": model["measure"]["unit"],
        **_build_interval_cells("effect", summary["effect"]),
        **_build_interval_cells("cohens_d", summary["cohens_d"]),
        **_build_interval_cells("partial_r", summary["partial_r"]),
        "affected_fraction": summary["affected_fraction"]["lower_bound"],
        **_build_correlation_cells("prediction_r", summary["prediction"]),
        "sample_size": summary["sample_size"]["n_subjects"],
        "sample_size_low": summary["sample_size"]["low"],
        "sample_size_high": summary["sample_size"]["high"],
        "replicates": model["replicates"],
        **_build_correlation_cells("replication_r", summary["replication"]),
        "p_global": summary["global_null"]["p"],
    }


def _build_correlation_cells(
    name: str, correlation: CorrelationSummary | None
) -> dict[str, float | None]:
    r = correlation or {"r": None, "ci_low": None, "ci_high": None}
    return _build_interval_cells(
        name, {"estimate": r["r"], "ci_low": r["ci_low"], "ci_high": r["ci_high"]}
    )


def _format_contrast(levels: list[str] | None) -> str | None:
    if not levels:
        return None
    return " - ".join(reversed(levels)) if len(levels) == 2 else ", ".join(levels)


def _build_interval_cells(name: str, interval: Interval) -> dict[str, float | None]:
    return {
        name: interval["estimate"],
        f"{name}_ci_low": interval["ci_low"],
        f"{name}_ci_high": interval["ci_high"],
    }
