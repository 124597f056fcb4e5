"""The weight map, its cross-validation, the size of a replication, and the replication test."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, optimize, stats

from linproj_pipe import InputError, analyse
from linproj_pipe.stats.prediction import subsets
from linproj_pipe.stats.prediction.sample_size import ReplicationDesign
from tests import dense
from tests.dense_repeated import estimate_covariance, simulate_visits


def fit_variance_fraction(standardised, y, design):
    """Maximise the restricted likelihood of y ~ N(Cβ, s²(R²K + (1 − R²)I)), with K of mean 1."""
    contrasts = linalg.null_space(design.T)
    gram, y = contrasts.T @ standardised @ standardised.T @ contrasts, contrasts.T @ y
    gram /= gram.diagonal().mean()

    def compute_deviance(fraction):
        covariance = fraction * gram + (1 - fraction) * np.eye(len(y))
        return np.linalg.slogdet(covariance)[1] + len(y) * np.log(
            y @ np.linalg.solve(covariance, y)
        )

    start = min(np.linspace(0, 0.999, 28), key=compute_deviance)
    bounds = max(0, start - 0.04), min(0.9999, start + 0.04)
    return optimize.minimize_scalar(compute_deviance, bounds=bounds, options={"xatol": 1e-8}).x


def fit_ridge(standardised, y, design, fraction):
    """Return the best linear unbiased predictor, as a ridge regression on the vertices."""
    residual_maker = np.eye(len(y)) - design @ np.linalg.pinv(design)
    x, fraction = residual_maker @ standardised, min(fraction, 0.95)
    scale = np.trace(residual_maker) / np.sum(x**2)
    return np.linalg.solve(
        fraction * scale * x.T @ x + (1 - fraction) * np.eye(x.shape[1]), x.T @ y
    )


def refit_folds(thickness, phenotype, design, folds, estimate_fraction):
    norms = np.linalg.norm(thickness - design @ np.linalg.pinv(design) @ thickness, axis=0)
    standardised, correlations = thickness / norms, []
    for fold in range(5):
        rows, held_out = np.flatnonzero(folds != fold), folds == fold
        fraction = estimate_fraction(standardised, rows)
        weights = fit_ridge(standardised[rows], phenotype[rows], design[rows], fraction)
        columns = np.column_stack([standardised @ weights, phenotype])[held_out]
        score, y = (columns - design[held_out] @ np.linalg.pinv(design[held_out]) @ columns).T
        correlations.append(score @ y / np.linalg.norm(score) / np.linalg.norm(y))
    return np.mean(correlations)


@settings(max_examples=12)
@given(
    seed=st.integers(0, 1000), n_vertices=st.sampled_from([10, 90]), family_size=st.integers(1, 2)
)
def test_cross_validation_equals_an_explicit_refit_of_each_fold(seed, n_vertices, family_size):
    thickness, phenotype, covariates = dense.simulate_data(seed, 60, n_vertices, 2, signal=1)
    thickness, units = thickness.astype(float), np.arange(60) // family_size
    result = analyse(thickness, phenotype, covariates, 19, families=units, threads=1)
    design, folds = np.column_stack([np.ones(60), covariates]), result.prediction.folds

    def estimate_fraction(standardised, rows):
        families = rows.reshape(-1, family_size)
        rows = families[np.arange(len(families)), np.arange(len(families)) % family_size]
        return fit_variance_fraction(standardised[rows], phenotype[rows], design[rows])

    assert_array_equal(folds, folds[units * family_size])
    assert_array_equal(np.bincount(folds), [12] * 5)
    expected = refit_folds(thickness, phenotype, design, folds, estimate_fraction)
    assert result.prediction.r == pytest.approx(expected, abs=1e-5)
    model = dense.fit_model(thickness, phenotype, covariates)
    weights = fit_ridge(
        model.standardised,
        model.y / model.sigma,
        design,
        result.summary["variance_explained"]["estimate"],
    )
    assert_allclose(result.weights, weights / np.linalg.norm(model.x, axis=0), atol=1e-7)


@settings(max_examples=12)
@given(
    seed=st.integers(0, 1000),
    signal=st.sampled_from([0, 0.3, 3]),
    has_rare_site=st.booleans(),
)
def test_the_solver_of_large_cohorts_equals_an_explicit_refit(seed, signal, has_rare_site):
    thickness, phenotype, covariates = dense.simulate_data(seed, 60, 90, 2, signal=signal)
    if has_rare_site:  # one training set then lacks this covariate
        covariates[:, 1] = np.arange(60) == 7
    thickness, design = thickness.astype(float), np.column_stack([np.ones(60), covariates])
    with (
        patch.object(subsets, "_MIN_ROWS_FOR_COMPLEMENT", 0),
        patch.object(subsets, "_EigenSolver", wraps=subsets._EigenSolver) as eigen_solver,
    ):
        prediction = analyse(thickness, phenotype, covariates, 19, threads=1).prediction

    def estimate_fraction(standardised, rows):
        return fit_variance_fraction(standardised[rows], phenotype[rows], design[rows])

    expected = refit_folds(thickness, phenotype, design, prediction.folds, estimate_fraction)
    assert prediction.r == pytest.approx(expected, abs=1e-5)
    assert eigen_solver.call_count == has_rare_site


def test_repeated_scans_are_cross_validated_by_subject_with_the_z_map():
    data = simulate_visits(0, 40, 30)
    phenotype, design = data.ages, np.column_stack([np.ones(len(data.times)), data.times])
    result = analyse(data.thickness, phenotype, data.times, 19, subjects=data.subjects)
    covariance = estimate_covariance(
        data.thickness, design, data.subjects, data.subjects, None, None
    )
    x, y, design = (
        linalg.sqrtm(np.linalg.inv(covariance)) @ a for a in (data.thickness, phenotype, design)
    )
    assert result.prediction.r == pytest.approx(
        refit_folds(x, y, design, result.prediction.folds, lambda *_: 0)
    )
    norms = np.linalg.norm(x - design @ np.linalg.pinv(design) @ x, axis=0)
    assert_allclose(result.weights, result.z / norms, atol=1e-8)


def test_reversing_the_contrast_keeps_the_prediction():
    thickness, phenotype, _ = dense.simulate_data(1, 50, 30, signal=1)
    first, second = (analyse(thickness, y, None, 19) for y in (phenotype > 0, phenotype <= 0))
    assert first.prediction.r == pytest.approx(second.prediction.r)
    assert_allclose(first.weights, -second.weights, atol=1e-7)


def test_prediction_is_withheld_if_the_folds_are_too_small():
    assert analyse(*dense.simulate_data(2, 20, 30, 3), 19).prediction is None


def test_sample_size_gives_80_percent_power_in_simulation():
    design, rng = (
        ReplicationDesign(n_covariates=0, rows_per_subject=1, alpha=0.05),
        np.random.default_rng(0),
    )
    x, noise = rng.normal(size=(2, 4000, design.compute_sample_size(0.3)))
    p = stats.pearsonr(
        x, 0.3 * x + np.sqrt(1 - 0.3**2) * noise, alternative="greater", axis=1
    ).pvalue
    assert np.mean(p <= 0.05) == pytest.approx(0.8, abs=0.025)
    n_subjects = design.compute_sample_size(0.2)
    low, high = design.compute_power(0.2, np.array([n_subjects - 1, n_subjects]))
    assert low < 0.8 <= high


def test_planning_r_corrects_only_a_borderline_prediction():
    strong = analyse(*dense.simulate_data(3, 150, 30, 1, signal=3), 19).prediction
    assert strong.planning_r == pytest.approx(strong.r)
    predictions = [
        analyse(*dense.simulate_data(seed, 150, 30, 1, signal=0.3), 19).prediction
        for seed in range(8)
    ]
    assert {prediction.planning_r is None for prediction in predictions} == {True, False}
    for prediction in predictions:
        assert (prediction.planning_r is None) == (prediction.ci_low <= 0)
        assert prediction.planning_r is None or 0 < prediction.planning_r < prediction.r


def test_replication_is_a_one_sided_test_of_the_scores():
    discovery = analyse(*dense.simulate_data(4, 60, 30, 1, signal=1), 19)
    thickness, phenotype, covariates = dense.simulate_data(5, 40, 30, 2, signal=0.5)
    replication = analyse(thickness, phenotype, covariates, 499, replicates=discovery).replication
    model = dense.fit_model((thickness @ discovery.weights)[:, None], phenotype, covariates)
    draws = dense.flip_residuals(model, dense.draw_signs(0, 499, 40))
    z = dense.normalize_phenotypes(model, draws) @ model.standardised[:, 0]
    assert replication.p == pytest.approx(dense.compute_p_of_first(z))
    assert replication.r == pytest.approx(stats.pearsonr(model.x[:, 0], model.y).statistic)
    assert replication.ci_low < replication.r < replication.ci_high
    assert replication.p < 0.05
    assert (
        analyse(thickness, -phenotype, covariates, 499, replicates=discovery.weights).replication.p
        > 0.95
    )


@pytest.mark.parametrize(
    ("weights", "message"), [(np.ones(29), "shape"), (np.full(30, np.nan), "same adjusted score")]
)
def test_invalid_weights_raise(weights, message):
    with pytest.raises(InputError, match=message):
        analyse(*dense.simulate_data(6, 30, 30, 1), 19, replicates=weights)
