"""The tables of one analysis that say where the effect is: regions, thresholds and clusters."""

from linproj_pipe.io.tsv_json import Row
from linproj_pipe.report.tables.data_table import (
    Cell,
    DataTable,
    make_bound_cell,
    make_count_cell,
    make_estimate_cell,
    make_number_cell,
    make_p_cell,
)
from linproj_pipe.report.text.formatting import (
    format_coordinates,
    format_correlation,
    format_exact_percent,
    format_number,
    format_p,
    format_percent,
)
from linproj_pipe.report.text.labels import (
    THRESHOLD_NAMES,
    AnalysisLabels,
    capitalize_first,
    format_cluster_name,
    format_region_name,
)
from linproj_pipe.results.outputs import AnalysisOutputs
from linproj_pipe.surface.hemispheres import HEMISPHERE_NAMES
from linproj_pipe.utils.vocabulary import PARCELS

_MAX_SIGNIFICANT_CLUSTERS, _MAX_OTHER_CLUSTERS = 20, 3
_UNCONTROLLED_LEVELS = "universal", "polynomial"


def build_region_table(analysis: AnalysisOutputs) -> DataTable | None:
    """Build the table of all regions or parcels, strongest first, or None if there are none."""
    labels, settings = AnalysisLabels(analysis.model), analysis.summary["settings"]
    has_parcels, records = labels.vocabulary is PARCELS, []
    noun = "parcel" if has_parcels else "region"
    for row in analysis.rank_regions():
        record = {noun.title(): Cell(format_region_name(row))}
        if not labels.is_joint:
            record[labels.effect_title] = make_estimate_cell(row, "effect", "effect_")
            if analysis.summary["cohens_d"]["estimate"] is not None:
                record["Cohen's d"] = make_estimate_cell(row, "cohens_d", "cohens_d_")
            record[capitalize_first(labels.effect_size_name)] = make_estimate_cell(
                row, "mean_correlation", "mean_correlation_simultaneous_", format_correlation
            )
        record["z"] = make_number_cell(row["score"])
        records.append(record | {"Adjusted p": make_p_cell(row["p_adjusted"], settings)})
    caption = f"By decreasing |z| of the {noun}'s mean. Each p is adjusted for all {noun}s."
    if not labels.is_joint:
        caption += (
            f" Brackets hold {format_exact_percent(1 - settings['alpha'])} intervals: for all "
            f"{noun}s at once in the {labels.effect_size_name}, and otherwise for each alone. "
            "Selection inflates the strongest effects."
        )
    return (
        DataTable.from_records(records, caption, is_sortable=True, is_long=True)
        if records
        else None
    )


def build_threshold_table(analysis: AnalysisOutputs) -> DataTable | None:
    """Build the table of how many features pass each cluster test and threshold."""
    summary, nouns = analysis.summary, AnalysisLabels(analysis.model).vocabulary
    settings, counts = summary["settings"], dict(summary["vertices"])
    rules_and_counts: dict[str, tuple[str, object]] = {}
    for name, test in analysis.cluster_tests.items():
        clusters = summary["clusters"]
        assert clusters
        level = format_number(clusters["forming_level"])
        rule = f"Clusters of p ≤ {clusters['forming_p']:g} (|z| ≥ {level})"
        rule = "Height and extent together, with no threshold" if name == "tfce" else rule
        best_p = format_p(test["p"], settings)
        rule += f", corrected for the family-wise error. The best has p {best_p}."
        rules_and_counts[name] = rule, test["n_vertices"]
    for name in filter(summary["levels"].__contains__, settings["thresholds"]["levels"]):
        rules_and_counts[name] = _describe_threshold(name, analysis), counts[f"n_{name}"]
    records = []
    for name, (rule, count) in rules_and_counts.items():
        assert isinstance(count, int)
        passing = Cell(f"{count:,}", f"({format_percent(count / summary['n_vertices'])})")
        if name in summary["levels_out_of_reach"]:
            passing = Cell("Out of reach with so few subjects")
        records.append(
            {
                "Test or threshold": Cell(
                    capitalize_first(THRESHOLD_NAMES[name].removeprefix("the "))
                ),
                "Rule": Cell(rule),
                f"{nouns.plural.title()} that pass": passing
                if passing.text != "0"
                else Cell("None"),
            }
        )
    caption = (
        "The family-wise threshold and the false discovery rate hold across all measures. "
        "Any other test is within this measure."
    )
    return DataTable.from_records(records, caption * bool(summary["measures"])) if records else None


def _describe_threshold(name: str, analysis: AnalysisOutputs) -> str:
    summary, features = analysis.summary, analysis.model["features"]
    alpha, n_ols = summary["settings"]["alpha"], summary["vertices"]["n_fdr_ols"]
    if name == "fdr":
        text = f"q ≤ {alpha:g}, allowing for unequal variances."
        comparison = f" With the equal variances that most tools assume, {n_ols or 0:,} would pass."
        return text + comparison * (n_ols is not None)
    explanations = {
        "fwer": f"which only {format_exact_percent(alpha)} of null maps reach anywhere",
        "support": f"a bound that holds under any correlation between {features}",
        "universal": "for estimating a sparse map. It has no stated error rate",
        "polynomial": "for noise with heavy tails. It has no stated error rate",
    }
    return f"|z| ≥ {format_number(summary['levels'][name])}, {explanations[name]}."


def build_cluster_table(analysis: AnalysisOutputs) -> DataTable | None:
    """Build the table of the clusters of every test, then of every threshold, or None."""
    labels, alpha = AnalysisLabels(analysis.model), analysis.summary["settings"]["alpha"]
    rows = []
    for level in dict.fromkeys([*analysis.cluster_tests, *analysis.threshold_names]):
        clusters = sorted(analysis.read_table("clusters", level=level), key=lambda x: x["p"] or 0)
        n_significant = sum((row["p"] or 0) <= alpha for row in clusters)
        rows += clusters[: min(n_significant, _MAX_SIGNIFICANT_CLUSTERS)]
        rows += clusters[n_significant:][:_MAX_OTHER_CLUSTERS]
    if not rows:
        return None
    caption = f"Coordinates and areas are on {analysis.model['anatomy']['coordinates']}"
    caption += ", with areas scaled to a typical brain." if analysis.model["is_rescaled"] else "."
    if analysis.cluster_tests:
        caption += " A significant cluster shows an effect somewhere in it."
    if not labels.is_joint:
        caption += " Effects are biased away from zero, as the same data selected the clusters."
    if len(rows) < (n_clusters := len(analysis.read_table("clusters"))):
        caption += f" clusters.tsv has all {n_clusters:,}."
    records = [_build_cluster_record(row, analysis) for row in rows]
    return DataTable.from_records(records, caption, is_long=True)


def _build_cluster_record(row: Row, analysis: AnalysisOutputs) -> dict[str, Cell]:
    labels, settings, level = (
        AnalysisLabels(analysis.model),
        analysis.summary["settings"],
        row["level"],
    )
    if row["p"]:
        is_significant = row["p"] <= settings["alpha"]
        p_text = f"(p {format_p(row['p'], settings)})"
        significance = Cell("Yes" if is_significant else "No", p_text, is_strong=is_significant)
    else:
        significance = Cell("No error rate" if level in _UNCONTROLLED_LEVELS else "Each vertex")
    peak = format_region_name(row) if row["region"] else HEMISPHERE_NAMES[row["hemisphere"]]
    record = {
        "Cluster": Cell(format_cluster_name(level, row["cluster"])),
        "Significant": significance,
        "Peak (x, y, z in mm)": Cell(peak, f"({format_coordinates(row)})"),
        "Peak z": make_number_cell(row["peak_z"]),
        "Area (mm²)": make_number_cell(row["area"], lambda area: format_number(area, 2)),
        "Vertices": make_count_cell(row["n_vertices"]),
    }
    if not labels.is_joint:
        record[labels.effect_title] = make_estimate_cell(row, "effect", "effect_")
    return record | {"Affected, at least": make_bound_cell(row["affected_fraction"])}
