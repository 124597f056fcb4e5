import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg, stats

from linproj_pipe import analyse
from linproj_pipe.stats.checks.confounding import CovariateDiagnostics
from linproj_pipe.stats.inference.variance_explained import estimate_variance_explained
from linproj_pipe.stats.projection.spectrum_models import draw_spiked_eigenvalues
from tests import dense


def compute_reml_deviance(model, variance_fraction):
    """Compute −2 log REML likelihood from the dense covariance, with its scale profiled out."""
    contrasts = linalg.null_space(model.hat, rcond=1e-6)
    kernel = model.standardised @ model.standardised.T * model.m / model.standardised.shape[1]
    row_covariance = variance_fraction * kernel + (1 - variance_fraction) * np.eye(len(model.y))
    covariance = contrasts.T @ row_covariance @ contrasts
    y = contrasts.T @ model.y
    return np.linalg.slogdet(covariance)[1] + model.m * np.log(y @ np.linalg.solve(covariance, y))


@pytest.mark.slow
@given(seed=st.integers(0, 999), n_vertices=st.sampled_from([8, 30, 200]), signal=st.floats(0, 2))
def test_variance_explained_matches_dense_reml(seed, n_vertices, signal):
    data = dense.simulate_data(seed, 30, n_vertices, 2, signal)
    result = analyse(*data, 19, threads=1).summary["variance_explained"]
    model = dense.fit_model(*data)
    min_deviance = compute_reml_deviance(model, result["estimate"])
    grid = np.linspace(0, 0.999, 25)
    excess = np.array([compute_reml_deviance(model, fraction) for fraction in grid]) - min_deviance
    assert excess.min() > -1e-6
    critical_value = stats.chi2.ppf(0.95, 1)
    is_outside_interval = (grid < result["ci_low"]) | (grid > result["ci_high"])
    assert (excess[is_outside_interval] > critical_value - 1e-3).all()
    assert result["ci_low"] == 0 or result["p"] <= 0.025
    excess_at_limits = [
        compute_reml_deviance(model, limit) - min_deviance
        for limit in {result["ci_low"], result["ci_high"]} - {0, 1}
    ]
    assert all(critical_value - 1e-2 < value < critical_value + 1.5 for value in excess_at_limits)
    if len(excess_at_limits) == 2:
        assert excess_at_limits[0] == pytest.approx(excess_at_limits[1], abs=2e-2)


@pytest.mark.slow
def test_variance_explained_interval_has_nominal_coverage_on_steep_spectrum():
    rng, eigenvalues = np.random.default_rng(1), np.arange(1, 138) ** -1.2
    eigenvalues *= 137 / eigenvalues.sum()
    is_covered = []
    for _ in range(1000):
        scores = rng.normal(size=(137, 80))
        scores[:, 0] *= np.sqrt(0.3 * eigenvalues + 0.7)
        scores *= np.sqrt(137) / np.linalg.norm(scores, axis=0)
        result = estimate_variance_explained(eigenvalues, (scores[:, 0], scores[:, 1:]), 137, 0.05)
        is_covered.append(result.ci_low <= 0.3 <= result.ci_high)
    assert 0.935 < np.mean(is_covered) < 0.975


@pytest.mark.slow
def test_heteroscedastic_group_flags_inflation_and_keeps_zero_in_interval():
    results, is_case = [], np.arange(100) < 15
    for seed in range(60):
        thickness = dense.simulate_data(seed, 100, 300)[0]
        thickness[is_case] = 2.5 + 1.4 * (thickness[is_case] - 2.5)
        summary = analyse(thickness, is_case, resamples=99, threads=1).summary
        results.append(summary["variance_explained"])
    assert np.mean([result["inflated"] for result in results]) > 0.3
    assert np.mean([result["ci_low"] > 0 for result in results]) < 0.12


@pytest.mark.parametrize("duplicated_row", range(6))
def test_variance_explained_is_robust_to_one_duplicate_scan(duplicated_row):
    thickness, phenotype, _ = dense.simulate_data(0, 80, 120, signal=0.5)
    summaries = (
        analyse(thickness[rows], phenotype[rows], resamples=19, threads=1).summary
        for rows in (np.arange(80), np.r_[0:80, duplicated_row])
    )
    original, with_duplicate = (summary["variance_explained"] for summary in summaries)
    assert with_duplicate["estimate"] == pytest.approx(original["estimate"], abs=0.1)


def test_variance_explained_uses_one_member_per_family():
    thickness, phenotype, _ = dense.simulate_data(0, 60, 80, signal=1)
    summary = analyse(thickness, phenotype, resamples=19, families=np.arange(60) // 2).summary
    unrelated_rows = 2 * np.arange(30) + np.arange(30) % 2
    expected = analyse(thickness[unrelated_rows], phenotype[unrelated_rows], resamples=19).summary
    assert summary["variance_explained"] == pytest.approx(expected["variance_explained"])


@pytest.mark.parametrize(("dof", "n_vertices"), [(12, 300), (40, 9), (10, 11)])
def test_banded_spiked_eigenvalues_match_dense_wishart_distribution(dof, n_vertices):
    rng, spike_variances = np.random.default_rng(0), np.array([30.0, 8, 3])
    banded_eigenvalues = np.array(
        [draw_spiked_eigenvalues(rng, spike_variances, 0.7, n_vertices, dof) for _ in range(3000)]
    )
    variances = np.r_[spike_variances, [0.7] * (n_vertices - 3)]
    matrices = rng.normal(size=(3000, dof, n_vertices)) * np.sqrt(variances)
    dense_eigenvalues = np.linalg.svdvals(matrices) ** 2 / dof
    assert stats.ks_2samp(banded_eigenvalues, dense_eigenvalues).pvalue.min() > 1e-3


def test_limiting_the_banded_order_keeps_the_leading_eigenvalues(monkeypatch):
    def draw_leading():
        rng, spike_variances = np.random.default_rng(0), np.linspace(1000, 100, 10)
        return draw_spiked_eigenvalues(rng, spike_variances, 0.7, 327_684, 4000)[:20]

    limited = draw_leading()
    monkeypatch.setattr("linproj_pipe.stats.projection.spectrum_models.MAX_BANDED_ORDER", 4000)
    assert_allclose(limited, draw_leading(), rtol=1e-10)


def test_spectrum_of_independent_vertices_spans_marchenko_pastur_range():
    rng = np.random.default_rng(0)
    result = analyse(rng.normal(2.5, 0.2, (100, 5000)), rng.normal(size=100), resamples=19)
    diagnostics = result.summary["diagnostics"]
    eigenvalues = result.directions["correlation"].eigenvalue
    limits = diagnostics["marchenko_pastur"]
    assert_allclose(eigenvalues[[-1, 0]], [limits["low"], limits["high"]], rtol=0.03)
    assert_allclose(result.spiked[2].mean[5:], eigenvalues[5:20], rtol=0.03)
    # With independent vertices, unlike real maps, the standard error is proportional to 1/√p.
    se_ratio = result.summary["mean_z"]["se"] / diagnostics["random_vertices"]["se"]
    assert se_ratio == pytest.approx(np.sqrt(2000 / 5000), rel=0.2)


def test_confounding_p_values_match_scipy_pearsonr_and_f_oneway():
    rng = np.random.default_rng(0)
    phenotype, first_scores, second_scores, column = rng.normal(size=(4, 60))
    scores = np.column_stack([first_scores, second_scores])
    diagnostics = CovariateDiagnostics(np.empty((60, 0)), phenotype, scores)
    (numeric_test,) = diagnostics.test_confounding(column, is_categorical=False)
    p_phenotype, *p_scores = (
        stats.pearsonr(column, values).pvalue for values in (phenotype, first_scores, second_scores)
    )
    assert (numeric_test.p_phenotype, numeric_test.p_thickness) == pytest.approx(
        (p_phenotype, min(1, 2 * min(p_scores)))
    )

    sites = np.r_[np.arange(57) % 3, [np.nan] * 3]
    (categorical_test,) = diagnostics.test_confounding(sites, is_categorical=True)
    expected = stats.f_oneway(*(phenotype[sites == site] for site in range(3))).pvalue
    assert categorical_test.p_phenotype == pytest.approx(expected)
