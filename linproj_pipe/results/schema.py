"""The keys of summary.json, and the text columns of each table: results format 1.

These names are part of the file format, so they must not be derived from the field names of
other classes. docs/results.md defines each key.
"""

from collections.abc import Mapping
from typing import NotRequired, TypedDict

lazy from linproj_pipe.stats.model.vertex_mask import VertexStatus

SUMMARY_FORMAT = 1
# Keyed by table name. All other columns are numeric.
TEXT_COLUMNS = {
    "directions": {"family"},
    "regions": {"hemisphere", "region"},
    "parcels": {"hemisphere", "parcel"},
    "projections": {"projection"},
    "fitted": {"hemisphere", "region", "level"},
    "spectrum": set[str](),
    "clusters": {"level", "hemisphere", "region", "regions", "estimates"},
}
# Of those tables and of summary.tsv.
COUNT_COLUMNS = {
    *("cluster", "direction", "peak_vertex", "resamples", "n_vertices", "n_subjects", "n_scans"),
    *("n_fwer", "n_fdr", "n_tested_columns", "sample_size", "sample_size_low", "sample_size_high"),
}
SUMMARY_TEXT_COLUMNS = {
    *("analysis", "phenotype", "contrast", "warnings", "screen", "primary", "omnibus"),
    *("measure", "unit", "replicates"),
}


class Interval(TypedDict):
    """An estimate and its confidence interval. A withheld value is None."""

    estimate: float | None
    ci_low: float | None
    ci_high: float | None


class EstimateSummary(Interval):
    """An interval with its standard error and p-value."""

    se: float | None
    p: float | None


class SumBetaSummary(EstimateSummary):
    """The estimate of Σβ, with the identifiable fraction of its weight map."""

    identifiable_share: float | None


class RandomVerticesSummary(EstimateSummary):
    """The mean z over a random subset of the vertices."""

    n_vertices: int


class VarianceSummary(Interval):
    """The fraction of the phenotype's variance that the vertices explain."""

    p: float | None
    inflated: bool | None


class ComponentSummary(TypedDict):
    """One component of the global test."""

    statistic: float
    p: float


class LeadingSummary(ComponentSummary):
    """The test along the first k directions, with its parametric p-value."""

    p_normal: float | None


class GlobalTestSummary(TypedDict):
    """The combined test of the global null hypothesis, and its components."""

    p: float
    components: dict[str, ComponentSummary]
    by_k: dict[str, LeadingSummary]
    p_permutation: float | None


class DirectionSummary(TypedDict):
    """The rank of a basis, and its direction with the largest |t|. `top` counts from 1."""

    rank: int
    top: int
    max_abs_t: float
    p_adjusted: float


class VertexCounts(TypedDict):
    """The largest |z|, the mean z², and the number of vertices that pass each threshold."""

    max_abs_z: float
    mean_square_z: float | None
    n_fwer: int
    n_fwer_positive: int | None
    n_fdr: int
    n_fdr_positive: int | None
    n_fdr_ols: int | None
    n_support: int | None
    n_universal: int | None
    n_polynomial: NotRequired[int]


class VertexSummary(VertexCounts):
    """The vertex counts, with the number of excluded vertices per reason."""

    left_out: dict[str, int]


class ClusterTestSummary(TypedDict):
    """One cluster test's smallest corrected p, and its significant clusters and vertices."""

    p: float
    n_clusters: int
    n_vertices: int


class ClusterSummary(TypedDict):
    """The cluster-forming threshold, as p and as |z|, and the cluster tests by name."""

    forming_p: float
    forming_level: float
    tests: dict[str, ClusterTestSummary]


class MarchenkoPasturSummary(TypedDict):
    """The Marchenko–Pastur range, and the number of eigenvalues on each side of it."""

    low: float
    high: float
    n_below: int
    n_above: int


class DiagnosticsSummary(TypedDict):
    """Diagnostics for the assumptions of the method of linear projections."""

    largest_variance: float
    smallest_eigenvalue: float
    theta_variance: float | None
    theta_variance_order: float
    marchenko_pastur: MarchenkoPasturSummary
    mean_z_variance_shares: list[float | None]
    random_vertices: RandomVerticesSummary


class ThresholdSettings(TypedDict):
    """The serialised `Thresholds`."""

    levels: list[str]
    operators: list[str]
    fdr_method: str
    universal_c: float
    polynomial_m: float | None
    polynomial_gamma: float | None


class InferenceSettings(TypedDict):
    """The serialised `InferenceOptions`."""

    resamples: int
    seed: int
    alpha: float
    resampling: str
    thresholds: ThresholdSettings


class EffectSummary(Interval):
    """An interval with its sandwich standard error."""

    se: float | None


class AffectedSummary(TypedDict):
    """The lower confidence bound on the fraction of vertices with an effect."""

    lower_bound: float | None


class CorrelationSummary(TypedDict):
    """A partial correlation and its interval."""

    r: float | None
    ci_low: float | None
    ci_high: float | None


class SampleSizeSummary(TypedDict):
    """The subjects that a replication needs for `power`, and the range from the interval of r."""

    n_subjects: int | None
    low: int | None
    high: int | None
    power: float


class ReplicationSummary(CorrelationSummary):
    """The one-sided test of a discovery's weights, and the fraction of Σ|w| that it could use."""

    p: float
    weight_fraction: float


class MeasuresSummary(TypedDict):
    """The joint p of all measures, and this measure's p adjusted across them.

    In a replication, both are of its one-sided test.
    """

    names: list[str]
    p_joint: float
    p_adjusted: float
    p_global: float  # the joint p of the global test, in a replication too


class Summary(TypedDict):
    """The content of summary.json."""

    format: int
    one_sample: bool
    n_subjects: int
    n_scans: int
    n_families: int | None
    n_vertices: int
    dof: int
    n_tested_columns: int
    robust_dof: float | None
    uses_score_test: bool
    n_informative: float
    rank: int
    sigma: float
    eigenvalues: list[float]
    n_subjects_normal_theory: int
    global_null: GlobalTestSummary
    mean_is_adjusted: bool
    mean_z: EstimateSummary
    mean_correlation: EstimateSummary
    mean_effect: float | None
    effect: EffectSummary
    cohens_d: EffectSummary
    partial_r: EffectSummary
    affected_fraction: AffectedSummary
    prediction: CorrelationSummary
    sample_size: SampleSizeSummary
    replication: ReplicationSummary | None
    measures: MeasuresSummary | None
    sum_beta: SumBetaSummary
    variance_explained: VarianceSummary
    directions: dict[str, DirectionSummary]
    vertices: VertexSummary
    levels: dict[str, float]
    levels_out_of_reach: list[str]
    support_in_reach: bool
    clusters: ClusterSummary | None
    diagnostics: DiagnosticsSummary
    settings: InferenceSettings
    warnings: list[str]


def serialise_excluded_counts(counts: Mapping[VertexStatus, int]) -> dict[str, int]:
    """Return the excluded-vertex counts under their keys in summary.json and qc/vertices.tsv."""
    return {
        "outside_mask": counts[VertexStatus.OUTSIDE_MASK],
        "no_data": counts[VertexStatus.NO_DATA],
        "incomplete": counts[VertexStatus.INCOMPLETE],
        "constant": counts[VertexStatus.CONSTANT],
    }
