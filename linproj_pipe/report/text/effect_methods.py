"""The methods sentences on several measures, effect sizes, prediction and replication."""

from collections.abc import Iterator, Sequence

from linproj_pipe.report.text.formatting import format_percent, join_words
from linproj_pipe.results.outputs import AnalysisOutputs
from linproj_pipe.results.summary_rows import SummaryRow


def describe_measures(rows: Sequence[SummaryRow]) -> Iterator[str]:
    """Describe the test across measures, if there is one."""
    if any(row.model["parent"] for row in rows):
        yield (
            "The measures shared their subjects and draws, and their statistics were combined into "
            "one joint p-value. The family-wise error and the false discovery rate were controlled "
            f"across the {rows[0].model['features']} of all measures."
        )


def describe_effect_sizes(analyses: Sequence[AnalysisOutputs]) -> Iterator[str]:
    """Describe the intervals, the affected fraction and the cross-validation."""
    summaries, features = [analysis.summary for analysis in analyses], analyses[0].model["features"]
    if any(summary["effect"]["estimate"] is not None for summary in summaries):
        yield "Effects in the measure's unit have the intervals of the same Wald test."
    if any(summary["cohens_d"]["estimate"] is not None for summary in summaries):
        yield "Cohen's d is the effect over the residual standard deviation of the full model."
    yield (
        f"The fraction of affected {features} was bounded from below by an envelope "
        "of the draws (Meinshausen, 2006)."
    )
    if any(summary["prediction"]["r"] is not None for summary in summaries):
        yield (
            "A linear predictor of the phenotype was cross-validated in five folds of independent "
            "subjects or families, and the folds' partial correlations were averaged."
        )
    if any(summary["sample_size"]["n_subjects"] for summary in summaries):
        power = format_percent(summaries[0]["sample_size"]["power"])
        yield (
            f"The size of a replication is for {power} "
            "power in a one-sided test of that correlation, less its selection bias."
        )


def describe_replications(analyses: Sequence[AnalysisOutputs]) -> Iterator[str]:
    """Describe the analyses that have `replicates`."""
    if names := {x.model["parent"] or x.name: None for x in analyses if x.model["replicates"]}:
        yield (
            f"In {join_words([*names])}, each scan was scored with the weights of an earlier "
            "analysis, fixed in advance. The scores' partial correlation with the "
            "tested term was tested one-sided on the null draws, and that p-value is reported in "
            "place of the global one."
        )
