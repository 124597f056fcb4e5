"""The tables of results/qc/, which are the only results that identify subjects."""

from pathlib import Path

from linproj_pipe.cohort.plan import Plan
from linproj_pipe.io.tsv_json import write_columns, write_tsv
from linproj_pipe.qc.covariate_checks import CovariateChecks
from linproj_pipe.qc.scan_flags import QcResult
from linproj_pipe.surface.parcel_space import ParcelSpace


def write_quality_tables(output_directory: Path, plan: Plan, qc_result: QcResult) -> None:
    """Write the tables of the scans, their flags, and what each analysis used."""
    usage = [
        {
            "scan": scan,
            "analysis": name,
            "used": "no" if reason else "yes",
            "reason": reason or None,
        }
        for scan, name, reason in qc_result.usage
    ]
    means = [{"scan": scan, "mean_thickness": mean} for scan, mean in qc_result.means.items()]
    write_tsv(output_directory / "subjects.tsv", list(usage[0]), usage)
    write_tsv(output_directory / "scans.tsv", list(means[0]), means)
    write_tsv(
        output_directory / "vertices.tsv", list(qc_result.vertex_counts[0]), qc_result.vertex_counts
    )
    flags = [
        {"scan": flag.scan, "kind": flag.kind, "analyses": flag.analyses, "detail": flag.detail}
        for flag in qc_result.flags
    ]
    write_tsv(output_directory / "flags.tsv", ["scan", "kind", "analyses", "detail"], flags)
    unmatched_files = {"file": plan.files_without_row, "scan": plan.files_without_row.values()}
    write_columns(output_directory / "files_without_row.tsv", unmatched_files)
    distances = (
        {"scan": scan, "analyses": analyses, "distance": distance}
        for analyses, distance_by_scan in qc_result.distances.items()
        for scan, distance in distance_by_scan.items()
    )
    write_tsv(output_directory / "distances.tsv", ["scan", "analyses", "distance"], distances)
    if isinstance(plan.space, ParcelSpace):
        cells = (
            {"scan": scan, "hemisphere": parcel.hemisphere, "parcel": parcel.name}
            for scan, parcels in plan.missing_parcels.items()
            for parcel in parcels
        )
        write_tsv(output_directory / "missing_parcels.tsv", ["scan", "hemisphere", "parcel"], cells)


def write_covariate_checks(output_directory: Path, checks: dict[str, CovariateChecks]) -> None:
    """Write covariates.tsv from `checks`, which are keyed by analysis name."""
    rows = [
        {"analysis": name, "column": column, "flagged": "yes" if check.is_flagged else "no"}
        | {"kind": check.kind, "p_phenotype": check.p_phenotype, "p_thickness": check.p_thickness}
        for name, analysis_checks in checks.items()
        for column, check in analysis_checks.checks
    ]
    columns = "analysis", "column", "kind", "p_phenotype", "p_thickness", "flagged"
    write_tsv(output_directory / "covariates.tsv", columns, rows)
