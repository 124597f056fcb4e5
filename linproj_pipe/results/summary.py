"""Serialising a result as the content of summary.json."""

import numpy as np

from linproj_pipe.results import effect_summaries, schema
from linproj_pipe.results.effect_summaries import convert_nan, summarise_effect
from linproj_pipe.results.warning_rules import list_warnings
from linproj_pipe.stats.inference.intervals import Estimates
from linproj_pipe.stats.options import InferenceOptions
from linproj_pipe.stats.projection.directions import Directions
from linproj_pipe.stats.projection.mean_correlation import MeanCorrelations
from linproj_pipe.stats.result import Result
from linproj_pipe.utils.typing import BoolArray
from linproj_pipe.utils.vocabulary import VERTICES, Vocabulary

_N_LISTED_DIRECTIONS = 5
# Indices into `Result.cortex`.
_ALL_VERTICES, _RANDOM_VERTICES = 0, 1
# Below this identifiable fraction, the estimate is uninformative about Σβ and is withheld.
_MIN_IDENTIFIABLE_FRACTION = 0.5


def build_summary(result: Result, vocabulary: Vocabulary = VERTICES) -> schema.Summary:
    """Build the content of summary.json, evaluating the parts of `result` that it needs."""
    decomposition, cortex, thresholds = result.decomposition, result.cortex, result.thresholds
    design, is_mean_adjusted = decomposition.design, decomposition.is_mean_adjusted
    identifiable_fraction = convert_nan(cortex.identifiable_share[_ALL_VERTICES])
    mean_z = _summarise_estimate(cortex, cortex.p[_ALL_VERTICES], is_mean_adjusted)
    is_beta_withheld = is_mean_adjusted or (identifiable_fraction or 0) < _MIN_IDENTIFIABLE_FRACTION
    sum_beta = _summarise_estimate(cortex.beta, cortex.beta.p[_ALL_VERTICES], is_beta_withheld)
    return {
        "format": schema.SUMMARY_FORMAT,
        "one_sample": design.tests_intercept,
        "n_subjects": design.n_subjects,
        "n_scans": design.n_rows * design.scans_per_row,
        "n_families": design.n_units if design.has_dependent_rows else None,
        "n_vertices": decomposition.n_vertices,
        "dof": design.dof,
        "n_tested_columns": result.term.n_columns,
        "robust_dof": result.robust_dof,
        "uses_score_test": result.term.is_joint
        and result.vertex_statistics.sandwich.needs_score_test,
        "n_informative": result.n_informative,
        "rank": decomposition.correlation.rank,
        "sigma": result.resampled.sigma,
        "eigenvalues": decomposition.correlation.eigenvalues[:_N_LISTED_DIRECTIONS].tolist(),
        "n_subjects_normal_theory": result.parametric.n_subjects,
        "global_null": _summarise_global_test(result),
        "mean_is_adjusted": is_mean_adjusted,
        "mean_z": mean_z,
        "mean_correlation": _summarise_estimate(
            cortex.mean_correlation, cortex.p[_ALL_VERTICES], is_mean_adjusted
        ),
        "mean_effect": None if is_mean_adjusted else convert_nan(cortex.effect[_ALL_VERTICES]),
        "effect": summarise_effect(result.cortex_effect.effect),
        "cohens_d": summarise_effect(result.cortex_effect.d),
        "partial_r": summarise_effect(result.cortex_effect.r),
        "affected_fraction": {
            "lower_bound": affected.lower_bound if (affected := result.affected_fraction) else None
        },
        "prediction": effect_summaries.summarise_prediction(result),
        "sample_size": effect_summaries.summarise_sample_size(result),
        "replication": effect_summaries.summarise_replication(result),
        "measures": effect_summaries.summarise_measures(result),
        "sum_beta": {**sum_beta, "identifiable_share": identifiable_fraction},
        "variance_explained": _summarise_variance(result),
        "directions": {
            basis: _summarise_directions(directions)
            for basis, directions in result.directions.items()
        },
        "vertices": _summarise_vertices(result),
        "levels": {name: threshold.value for name, threshold in thresholds.items()},
        "levels_out_of_reach": [
            name for name, threshold in thresholds.items() if not threshold.is_attainable
        ],
        "support_in_reach": "support" in thresholds and thresholds["support"].is_attainable,
        "clusters": _summarise_clusters(result),
        "diagnostics": _summarise_diagnostics(result, sum_beta["se"]),
        "settings": _summarise_options(result.options),
        "warnings": list_warnings(result, vocabulary),
    }


def _summarise_estimate(
    estimates: Estimates | MeanCorrelations,
    p: float,
    is_withheld: bool = False,
    index: int = _ALL_VERTICES,
) -> schema.EstimateSummary:
    def convert_value(value: float) -> float | None:
        return None if is_withheld else convert_nan(value)

    return {
        "estimate": convert_value(estimates.estimate[index]),
        "se": convert_value(estimates.se[index]),
        "ci_low": convert_value(estimates.ci_low[index]),
        "ci_high": convert_value(estimates.ci_high[index]),
        "p": convert_value(p),
    }


def _summarise_global_test(result: Result) -> schema.GlobalTestSummary:
    test, p_normal = result.global_test, result.parametric.p_normal
    return {
        "p": test.p,
        "components": {
            name: {"statistic": component.statistic, "p": component.p}
            for name, component in test.components.items()
        },
        "by_k": {
            str(k): {"statistic": leading.statistic, "p": leading.p, "p_normal": p_normal.get(k)}
            for k, leading in test.by_k.items()
        },
        "p_permutation": result.p_permutation,
    }


def _summarise_variance(result: Result) -> schema.VarianceSummary:
    if not (variance := result.parametric.variance_explained):
        return {"estimate": None, "ci_low": None, "ci_high": None, "p": None, "inflated": None}
    return {
        "estimate": variance.estimate,
        "ci_low": variance.ci_low,
        "ci_high": variance.ci_high,
        "p": variance.p,
        "inflated": variance.inflated,
    }


def _summarise_directions(directions: Directions) -> schema.DirectionSummary:
    index = directions.top - 1
    return {
        "rank": len(directions.score),
        "top": directions.top,
        "max_abs_t": float(abs(directions.score[index])),
        "p_adjusted": float(directions.p_adjusted[index]),
    }


def _summarise_vertices(result: Result) -> schema.VertexSummary:
    alpha, thresholds, is_positive = result.options.alpha, result.thresholds, result.z > 0
    is_joint, has_bao = result.term.is_joint, "support" in thresholds
    counts: schema.VertexCounts = {
        "max_abs_z": float(np.nanmax(np.abs(result.z))),
        "mean_square_z": float(np.nanmean(result.z**2)),
        "n_fwer": _count_true(result.p_fwer <= alpha),
        "n_fwer_positive": None
        if is_joint
        else _count_true((result.p_fwer <= alpha) & is_positive),
        "n_fdr": _count_true(result.q <= alpha),
        "n_fdr_positive": None if is_joint else _count_true((result.q <= alpha) & is_positive),
        "n_fdr_ols": _count_true(result.q_ols <= alpha) if result.parametric.n_subjects else None,
        "n_support": thresholds["support"].count_suprathreshold_vertices() if has_bao else None,
        "n_universal": thresholds["universal"].count_suprathreshold_vertices() if has_bao else None,
    }
    if "polynomial" in thresholds:
        counts["n_polynomial"] = thresholds["polynomial"].count_suprathreshold_vertices()
    counts_by_status = result.decomposition.vertex_mask.count_by_status()
    return {**counts, "left_out": schema.serialise_excluded_counts(counts_by_status)}


def _summarise_clusters(result: Result) -> schema.ClusterSummary | None:
    if not result.spatial.cluster_tests.methods:
        return None
    maps, alpha = result.thresholded_maps, result.options.alpha
    assert maps.forming_threshold is not None
    return {
        "forming_p": result.spatial.cluster_tests.forming_p,
        "forming_level": maps.forming_threshold,
        "tests": {
            name: {
                "p": float(test.p.min()),
                "n_clusters": _count_true(test.p_clusters <= alpha),
                "n_vertices": _count_true(test.p <= alpha),
            }
            for name, test in maps.tests.items()
        },
    }


def _summarise_diagnostics(result: Result, sum_beta_se: float | None) -> schema.DiagnosticsSummary:
    diagnostics, cortex = result.diagnostics, result.cortex
    low, high = diagnostics.marchenko_pastur_range
    variance_fractions = cortex.variance_shares[_ALL_VERTICES, :_N_LISTED_DIRECTIONS]
    return {
        "largest_variance": diagnostics.largest_variance,
        "smallest_eigenvalue": diagnostics.smallest_eigenvalue,
        "theta_variance": sum_beta_se and sum_beta_se**2 / result.decomposition.design.n_rows,
        "theta_variance_order": diagnostics.theta_variance_order,
        "marchenko_pastur": {
            "low": low,
            "high": high,
            "n_below": diagnostics.n_below_range,
            "n_above": diagnostics.n_above_range,
        },
        "mean_z_variance_shares": list(map(convert_nan, variance_fractions)),
        "random_vertices": {
            "n_vertices": int(cortex.n_vertices[_RANDOM_VERTICES]),
            **_summarise_estimate(cortex, cortex.p[_RANDOM_VERTICES], index=_RANDOM_VERTICES),
        },
    }


def _summarise_options(options: InferenceOptions) -> schema.InferenceSettings:
    thresholds = options.thresholds
    return {
        "resamples": int(options.resamples),
        "seed": int(options.seed),
        "alpha": float(options.alpha),
        "resampling": options.resampling,
        "thresholds": {
            "levels": list(thresholds.levels),
            "operators": list(thresholds.operators),
            "fdr_method": thresholds.fdr_method,
            "universal_c": thresholds.universal_c,
            "polynomial_m": thresholds.polynomial_m,
            "polynomial_gamma": thresholds.polynomial_gamma,
        },
    }


def _count_true(mask: BoolArray) -> int:
    return int(np.count_nonzero(mask))
