"""The tables of one analysis on its projections, its replication and its global test."""

from typing import Any

from linproj_pipe.report.tables.data_table import (
    Cell,
    DataTable,
    make_count_cell,
    make_estimate_cell,
    make_number_cell,
    make_p_cell,
)
from linproj_pipe.report.text.formatting import (
    format_correlation,
    format_exact_percent,
    format_number,
    format_percent,
)
from linproj_pipe.report.text.labels import AnalysisLabels, capitalize_first
from linproj_pipe.results.outputs import DISCOVERY_NAME, AnalysisOutputs

_COMPONENT_DESCRIPTIONS = {
    "leading": "A brain-wide shift, along the first two directions",
    "tempered": "A dense signal away from the first directions",
    "direction": "A signal along any one direction",
    "vertex": "A focal effect",
}


def build_projection_table(analysis: AnalysisOutputs) -> DataTable:
    """Build the table of the whole cortex, the hemispheres and the user's projections."""
    summary, model, labels = analysis.summary, analysis.model, AnalysisLabels(analysis.model)
    whole: dict[str, Any] = {
        "projection": f"whole {labels.structure_name}",
        "p": summary["mean_z"]["p"],
        "identifiable_share": summary["sum_beta"]["identifiable_share"],
        "mean_effect": summary["mean_effect"],
        **dict.fromkeys(("p_adjusted", "negative_weight_fraction")),
    }
    intervals = summary["effect"], summary["mean_correlation"], summary["sum_beta"]
    for name, interval in zip(("effect", "mean_correlation", "beta"), intervals, strict=True):
        whole |= {name: interval["estimate"], **{f"{name}_{k}": v for k, v in interval.items()}}
    rows = [x for x in analysis.read_table("projections") if x["projection"] != model["hemisphere"]]
    has_beta, records = not (labels.is_joint or labels.is_one_sample), []
    for row in (whole, *rows):
        record = {"Area": Cell(row["projection"], detail=labels.describe_signed_weights(row) or "")}
        if not labels.is_joint:
            record[labels.effect_title] = make_estimate_cell(row, "effect", "effect_")
            record[capitalize_first(labels.effect_size_name)] = make_estimate_cell(
                row, "mean_correlation", "mean_correlation_", format_correlation
            )
        record["p"] = make_p_cell(row["p"], summary["settings"], is_marked=False)
        record["Adjusted p"] = make_p_cell(row["p_adjusted"], summary["settings"])
        if has_beta:
            record["β"] = make_estimate_cell(row, "beta", "beta_", format_number)
            record["Share"] = make_number_cell(row["identifiable_share"], format_percent)
        records.append(record)
    caption = "The test of each area's mean, adjusted among the hemispheres and projections."
    if not labels.is_joint:
        confidence = format_exact_percent(1 - summary["settings"]["alpha"])
        caption += f" Brackets hold {confidence} intervals for each row alone."
    if has_beta:
        caption += (
            f" β is how much {labels.tested_phrase} changes when that area alone gains 1 "
            f"{labels.unit}, times any weights. Only a part of such a pattern can be estimated: "
            "the share says how much, and β is for that part."
        )
    return DataTable.from_records(records, caption)


def build_replication_table(analysis: AnalysisOutputs) -> DataTable | None:
    """Build the table that compares a replication with its discovery, or return None."""
    summary, labels = analysis.summary, AnalysisLabels(analysis.model)
    discovery, replication = analysis.read_predictor(DISCOVERY_NAME), summary["replication"]
    if not (discovery and replication):
        return None
    amounts = [f"unit of {x['phenotype']}" for x in discovery["factors"] if not x["contrast"]]
    studies = {
        f"Discovery ({analysis.model['replicates']})": (
            discovery["n_subjects"],
            make_estimate_cell(discovery["effect"]),
            " per ".join([discovery["measure"]["unit"], *amounts]),
            make_estimate_cell(discovery["prediction"], formatter=format_correlation),
        ),
        "Replication": (
            summary["n_subjects"],
            make_estimate_cell(summary["effect"]),
            labels.effect_unit,
            make_estimate_cell(replication, "r", formatter=format_correlation),
        ),
    }
    effect_title = f"{capitalize_first(labels.effect_name)} over the {labels.structure_name}"
    score_title = "Standardised mean score" if labels.is_one_sample else "Correlation of the score"
    records = [
        {
            "Study": Cell(name),
            "Subjects": make_count_cell(n_subjects),
            effect_title: Cell(effect.text, effect.interval, unit),
            score_title: score,
        }
        for name, (n_subjects, effect, unit, score) in studies.items()
    ]
    is_cross_validated = discovery["prediction"]["estimate"] is not None
    return DataTable.from_records(
        records, "The discovery's correlation is cross-validated." * is_cross_validated
    )


def build_component_table(analysis: AnalysisOutputs) -> DataTable:
    """Build the table of the components of the global test."""
    test, settings = analysis.summary["global_null"], analysis.summary["settings"]
    nouns = AnalysisLabels(analysis.model).vocabulary
    rows = [
        (nouns.translate_text(name).title(), description, test["components"][name]["p"])
        for name, description in _COMPONENT_DESCRIPTIONS.items()
    ]
    rows.append(("Combined", "All four, in a way fixed in advance", test["p"]))
    records = [
        {
            "Test": Cell(name),
            "What it sees": Cell(description),
            "p, before any adjustment": make_p_cell(p, settings, is_marked=False),
        }
        for name, description, p in rows
    ]
    return DataTable.from_records(records, "")
