"""Every statistic of the chunked analysis, against dense algebra and other libraries."""

import dask.array as da
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from nilearn.mass_univariate import permuted_ols
from numpy.testing import assert_allclose
from scipy import stats

from linproj_pipe import analyse
from linproj_pipe.matrix.chunked import ChunkedMatrix
from linproj_pipe.results.summary import build_summary
from linproj_pipe.stats.fitted_design import FittedDesign
from linproj_pipe.stats.model.design import Design
from linproj_pipe.stats.options import InferenceOptions
from linproj_pipe.stats.projection.weights import WeightMaps
from linproj_pipe.stats.spatial_options import SpatialOptions
from linproj_pipe.utils.vocabulary import VERTICES
from tests import dense

RESAMPLES = 199
# Float32 rounding can change a rank by one draw.
P_TOLERANCE = 1.01 / (RESAMPLES + 1)


def run_chunked_analysis(thickness, phenotype, covariates, chunk_width, threads):
    is_array = isinstance(thickness, np.ndarray)
    order = np.random.default_rng(0).permutation(thickness.shape[1]) if is_array else None
    matrix = ChunkedMatrix(thickness, threads, chunk_width, vertex_order=order)
    design, n_vertices = Design(covariates), matrix.n_vertices
    regions = WeightMaps.from_atlas(np.arange(n_vertices) % 3)
    ramp = WeightMaps.from_mapping({"ramp": np.linspace(-1, 3, n_vertices)}, n_vertices)
    return FittedDesign.fit(matrix, design).test_term(
        design.make_term(phenotype),
        InferenceOptions(resamples=RESAMPLES, seed=7),
        SpatialOptions(regions, ramp),
    )


@pytest.mark.slow
@given(
    seed=st.integers(0, 10_000),
    n=st.integers(9, 60),
    p=st.integers(3, 150),
    n_covariates=st.integers(0, 3),
    chunk_width=st.integers(1, 170),
    threads=st.integers(1, 3),
    dask_chunks=st.none() | st.tuples(st.integers(8, 60), st.integers(20, 150)),
)
@example(seed=0, n=60, p=7, n_covariates=2, chunk_width=3, threads=2, dask_chunks=None)
@example(seed=0, n=30, p=29, n_covariates=3, chunk_width=8, threads=3, dask_chunks=(8, 20))
@example(seed=0, n=1100, p=1200, n_covariates=1, chunk_width=500, threads=2, dask_chunks=None)
def test_chunked_analysis_matches_dense_reference(
    seed, n, p, n_covariates, chunk_width, threads, dask_chunks
):
    thickness, phenotype, covariates = dense.simulate_data(seed, n, p, n_covariates, signal=0.3)
    source = da.from_array(thickness, chunks=dask_chunks) if dask_chunks else thickness
    result = run_chunked_analysis(source, phenotype, covariates, chunk_width, threads)
    model, summary = (
        dense.fit_model(thickness, phenotype, covariates),
        build_summary(result, VERTICES),
    )
    phenotypes = dense.normalize_phenotypes(
        model, dense.flip_residuals(model, dense.draw_signs(7, RESAMPLES, n))
    )
    robust = dense.fit_robust(thickness, phenotype, model.design, np.arange(n))

    assert (summary["dof"], summary["n_vertices"]) == (model.m, p)
    assert summary["sigma"] == pytest.approx(model.sigma)
    assert_allclose(result.z, model.z, atol=1e-9)
    assert_allclose(result.p, robust.p, rtol=1e-7)
    assert_allclose(result.q, robust.q, rtol=1e-7)
    assert_allclose(result.se, robust.se, rtol=1e-7)
    assert summary["robust_dof"] == pytest.approx(robust.dof)
    assert_allclose(result.null_examples, phenotypes[1:21] @ model.standardised, atol=2e-5)
    assert_global_test_matches(result, model, phenotypes)
    assert_directions_match(result, model, phenotypes)
    assert_cortex_projections_match(result, model, phenotypes)
    assert_regions_match(result, model, phenotypes)
    indicators = (np.arange(p)[:, None] % 3 == [1, 2]).astype(float)
    assert_beta_matches(result.regions, indicators, model, phenotypes)
    assert_weight_map_matches(result.projections, np.linspace(-1, 3, p), model, phenotypes)
    assert_diagnostics_match(summary["diagnostics"], model)


def assert_global_test_matches(result, model: dense.DenseModel, phenotypes):
    summary = build_summary(result, VERTICES)
    global_null = summary["global_null"]
    components, combined = dense.compute_global_test(model, phenotypes)
    assert_allclose(result.null_max_abs_z, components["vertex"][1:], rtol=1e-5)
    threshold = np.sort(components["vertex"][1:])[189]
    assert summary["levels"]["fwer"] == pytest.approx(threshold, rel=3e-5)
    assert global_null["components"].keys() == components.keys()
    for name, series in components.items():
        assert global_null["components"][name]["statistic"] == pytest.approx(series[0])
        assert global_null["components"][name]["p"] == pytest.approx(
            dense.compute_p_of_first(series), abs=P_TOLERANCE
        )
    assert global_null["p"] == pytest.approx(combined, abs=P_TOLERANCE)
    maps = model.correlation[2]
    assert len(global_null["by_k"]) == min(10, len(maps))
    for k, entry in global_null["by_k"].items():
        assert entry["statistic"] == pytest.approx(np.sum((maps[: int(k)] @ model.z) ** 2))


def assert_directions_match(result, model: dense.DenseModel, phenotypes):
    p = len(model.z)
    expected = {
        "correlation": (model.correlation, model.z / np.sqrt(p), 1),
        "covariance": (model.covariance, model.beta, model.m),
    }
    for basis, ((vectors, singular_values, maps), target, divisor) in expected.items():
        directions = result.directions[basis]
        scores = np.abs(phenotypes @ vectors)
        assert_allclose(directions.eigenvalue, singular_values**2 / divisor, rtol=1e-7)
        assert_allclose(directions.estimate, maps @ target, rtol=1e-6, atol=1e-7)
        assert_allclose(directions.score, phenotypes[0] @ vectors, atol=1e-7)
        assert_allclose(directions.p, dense.compute_p_of_first(scores), atol=P_TOLERANCE)
        adjusted = (1 + (scores[1:].max(axis=1)[:, None] >= scores[0] * (1 - 1e-5)).sum(0)) / 200
        assert_allclose(directions.p_adjusted, adjusted, atol=P_TOLERANCE)
        margin = np.sort(scores[1:], axis=0)[189] * directions.se
        assert_allclose(directions.ci_high - directions.estimate, margin, rtol=3e-5)
        assert_allclose(result.direction_maps[basis, "first"], maps[0], atol=1e-7)
        strongest = maps[scores[0].argmax()]
        assert_allclose(result.direction_maps[basis, "strongest"], strongest, atol=1e-7)


def assert_cortex_projections_match(result, model: dense.DenseModel, phenotypes):
    summary = build_summary(result, VERTICES)
    mean_z = summary["mean_z"]
    assert mean_z["estimate"] == pytest.approx(model.z.mean())
    assert mean_z["se"] == pytest.approx(np.sqrt(np.corrcoef(model.x.T).mean()))
    means = np.abs((phenotypes @ model.standardised).mean(axis=1))
    assert mean_z["p"] == pytest.approx(dense.compute_p_of_first(means), abs=P_TOLERANCE)
    correlations = [np.corrcoef(column, model.y)[0, 1] for column in model.x.T]
    assert summary["mean_correlation"]["estimate"] == pytest.approx(np.mean(correlations))

    sum_beta = summary["sum_beta"]
    fraction = (
        np.mean(model.covariance[2].sum(axis=1) ** 2) * len(model.covariance[1]) / len(model.z)
    )
    assert sum_beta["identifiable_share"] == pytest.approx(fraction)
    if fraction < 0.5:
        assert sum_beta["estimate"] is None
    else:
        weights = np.linalg.pinv(model.x, rtol=1e-5).sum(axis=0)
        assert sum_beta["estimate"] == pytest.approx(model.beta.sum())
        assert sum_beta["se"] == pytest.approx(model.sigma * np.linalg.norm(weights))


def assert_regions_match(result, model: dense.DenseModel, phenotypes):
    maps = phenotypes @ model.standardised
    means = np.column_stack([maps[:, label::3].mean(axis=1) for label in (1, 2)])
    se = [np.linalg.norm(model.standardised[:, label::3].mean(axis=1)) for label in (1, 2)]
    assert_allclose(result.regions.estimate, means[0], atol=1e-9)
    assert_allclose(result.regions.se, se)
    assert_allclose(result.regions.p, dense.compute_p_of_first(np.abs(means)), atol=P_TOLERANCE)


def assert_beta_matches(projections, weights, model: dense.DenseModel, phenotypes):
    inverse = np.linalg.pinv(model.x, rtol=1e-5)
    loadings = inverse.T @ weights
    norms = np.linalg.norm(loadings, axis=0)
    identifiable = inverse @ model.x @ weights
    assert_allclose(projections.identifiable_share, (identifiable**2).sum(0) / (weights**2).sum(0))
    assert_allclose(projections.beta.estimate, model.beta @ weights, rtol=1e-6)
    assert_allclose(projections.beta.se, model.sigma * norms)
    scores = np.abs(phenotypes @ loadings) / norms
    assert_allclose(projections.beta.p, dense.compute_p_of_first(scores), atol=P_TOLERANCE)
    margin = np.sort(scores[1:].max(axis=1))[189] * projections.beta.se
    assert_allclose(
        projections.beta.simultaneous_ci_high - projections.beta.estimate, margin, rtol=3e-5
    )


def assert_weight_map_matches(projections, weights, model: dense.DenseModel, phenotypes):
    assert_beta_matches(projections, weights[:, None], model, phenotypes)
    scaled = weights / weights[weights > 0].sum()
    assert_allclose(projections.estimate, scaled @ model.z, atol=1e-9)
    assert_allclose(
        projections.effect, scaled @ model.x.T @ model.y / (model.y @ model.y), atol=1e-9
    )
    _, singular_values, maps = model.correlation
    variance = scaled @ np.corrcoef(model.x.T) @ scaled
    assert_allclose(projections.se**2, variance)
    assert_allclose(
        projections.variance_shares[0], (maps @ scaled * singular_values) ** 2 / variance, atol=1e-9
    )


def assert_diagnostics_match(diagnostics, model: dense.DenseModel):
    n, p = model.x.shape
    eigenvalues = model.covariance[1] ** 2 / model.m
    assert diagnostics["largest_variance"] == pytest.approx(
        (model.x**2).sum(axis=0).max() / model.m
    )
    assert diagnostics["smallest_eigenvalue"] == pytest.approx(eigenvalues.min())
    order = p / n * np.mean(1 / eigenvalues) / len(eigenvalues)
    assert diagnostics["theta_variance_order"] == pytest.approx(order)
    if diagnostics["theta_variance"]:
        exact = model.sigma**2 * np.linalg.pinv(model.x.T @ model.x, rtol=1e-10).sum() / n
        assert diagnostics["theta_variance"] == pytest.approx(exact, rel=1e-5)
    assert diagnostics["random_vertices"]["estimate"] == pytest.approx(model.z.mean())


def test_region_mean_excludes_medial_wall_vertices():
    thickness, phenotype, _ = dense.simulate_data(5, 30, 100)
    thickness[:, :30] = 0
    result = analyse(thickness, phenotype, atlas=np.repeat([5, 9, 0], [20, 40, 40]))
    assert (result.regions.label.tolist(), result.regions.n_vertices.tolist()) == ([9], [30])
    assert result.regions.estimate[0] == pytest.approx(result.z[30:60].mean())


def test_ols_t_matches_nilearn_permuted_ols():
    thickness, phenotype, covariates = dense.simulate_data(1, 40, 500, 2, signal=0.5)
    reference = permuted_ols(
        phenotype[:, None], thickness.astype(float), covariates, n_perm=0, output_type="dict"
    )
    assert_allclose(analyse(thickness, phenotype, covariates, 99).t, reference["t"][0], atol=1e-8)


def test_ols_maps_of_negative_effect_match_scipy_linregress():
    thickness, phenotype, _ = dense.simulate_data(2, 30, 80, signal=-1.5)
    result = analyse(thickness, phenotype, resamples=99)
    fits = [stats.linregress(phenotype, column) for column in thickness.T.astype(float)]
    p = [fit.pvalue for fit in fits]
    assert result.z.mean() < -1
    assert_allclose(result.slope, [fit.slope for fit in fits])
    assert_allclose(result.p_ols, p)
    assert_allclose(result.q_ols, stats.false_discovery_control(p))


def test_duplicate_scan_lowers_rank_and_sum_beta_matches_dense():
    thickness, phenotype, covariates = dense.simulate_data(3, 30, 400, 1)
    thickness[1], covariates[1] = thickness[0], covariates[0]
    summary = analyse(thickness, phenotype, covariates, 99).summary
    assert summary["rank"] == summary["dof"] - 1
    expected = dense.fit_model(thickness, phenotype, covariates).beta.sum()
    assert summary["sum_beta"]["estimate"] == pytest.approx(expected)


def test_sum_beta_is_withheld_when_mean_thickness_is_a_covariate():
    thickness, phenotype, _ = dense.simulate_data(4, 30, 400)
    sum_beta = analyse(thickness, phenotype, thickness.mean(axis=1), 99).summary["sum_beta"]
    assert sum_beta["estimate"] is None
    assert sum_beta["identifiable_share"] < 1e-6


def test_eigenvectors_of_centred_maps_have_a_positive_largest_entry():
    thickness = dense.simulate_data(0, 30, 200)[0]
    matrix = ChunkedMatrix(thickness - thickness.mean(axis=1, keepdims=True))
    vectors = FittedDesign.fit(matrix, Design(np.empty((30, 0)))).decomposition.covariance.vectors
    assert np.array_equal(vectors.max(axis=0), np.abs(vectors).max(axis=0))
