"""The null maxima and supra-threshold values by low-rank patches, against the dense product."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.ndimage import gaussian_filter

from linproj_pipe import analyse
from linproj_pipe.matrix.chunked import ChunkedMatrix
from linproj_pipe.stats.fitted_design import FittedDesign
from linproj_pipe.stats.model.design import CovarianceModel, Design
from linproj_pipe.stats.model.null_reduction import MIN_PRUNED_DRAWS, NullReducer
from linproj_pipe.stats.model.patches import PatchInterpolator
from linproj_pipe.stats.model.resampling import resample_term
from linproj_pipe.stats.model.vertex_pass import compute_vertex_statistics
from linproj_pipe.surface.spatial_order import compute_spatial_order

SIDE, N_ROWS, N_COUNTED_DRAWS, THRESHOLD = 48, 120, 99, 2.8
COORDINATES = np.indices((SIDE, SIDE, 1)).reshape(3, -1).T
ORDER = compute_spatial_order([COORDINATES])


def simulate_maps(rng, kind):
    noise = rng.normal(size=(N_ROWS, SIDE, SIDE))
    maps = gaussian_filter(noise, (0, 5, 5))
    maps /= maps.std()
    if kind == "rough":
        maps = noise
    elif kind == "partly rough":
        maps[:, : SIDE // 3] = noise[:, : SIDE // 3]
    elif kind == "heavy-tailed":
        maps *= rng.standard_t(2, (N_ROWS, 1, 1))
        maps[tuple(rng.integers(maps.shape, size=(20, 3)).T)] += rng.standard_cauchy(20)
    return (100 + maps.reshape(N_ROWS, -1)).astype(np.float32)


def compute_null_maps(maps, design, term):
    residuals = design.nuisance.residualize_observed(maps)
    z = term.draws.astype(float) @ (residuals / np.linalg.norm(residuals, axis=0))
    return np.linalg.norm(z, axis=1) if term.is_joint else z


@settings(max_examples=20)
@given(
    seed=st.integers(0, 10_000),
    kind=st.sampled_from(["smooth", "rough", "partly rough", "heavy-tailed"]),
    n_columns=st.sampled_from([1, 1, 3]),
    unit_size=st.sampled_from([1, 3, 20]),  # six units often have equal signs
    is_whitened=st.booleans(),
    chunk_width=st.sampled_from([200, 256, 1024]),
)
def test_pruned_draws_match_the_dense_product(
    seed, kind, n_columns, unit_size, is_whitened, chunk_width
):
    rng = np.random.default_rng(seed)
    maps, mask = simulate_maps(rng, kind), np.linalg.norm(COORDINATES, axis=1) > 15
    design = Design(
        rng.normal(size=(N_ROWS, 2)),
        unit_indices=np.arange(N_ROWS) // unit_size if unit_size > 1 else None,
        covariance_model=CovarianceModel(None, np.arange(N_ROWS) // 60) if is_whitened else None,
    )
    matrix = ChunkedMatrix(maps, 2, chunk_width, vertex_order=ORDER)
    fitted = FittedDesign.fit(matrix, design, mask)
    phenotype = rng.standard_t(2 if kind == "heavy-tailed" else 30, (N_ROWS, n_columns)).squeeze()
    term = resample_term(
        fitted.design.make_term(phenotype), fitted.design, MIN_PRUNED_DRAWS + N_COUNTED_DRAWS, seed
    )
    (statistics,) = compute_vertex_statistics(
        matrix, fitted.decomposition, [term], None, None, [THRESHOLD], N_COUNTED_DRAWS
    )
    z = compute_null_maps(maps[:, mask], fitted.design, term)
    assert_allclose(statistics.null_maxima, np.abs(z).max(axis=1), rtol=3e-6)
    is_decided = np.abs(np.abs(z) - THRESHOLD) > 1e-5
    expected = np.where(np.abs(z) >= THRESHOLD, z, 0)
    assert_allclose(statistics.null_exceedances.toarray()[is_decided], expected[is_decided], 3e-6)


@pytest.mark.parametrize(("kind", "limits"), [("smooth", (0, 0.5)), ("rough", (1, 1))])
def test_only_smooth_maps_are_pruned(monkeypatch, kind, limits):
    sizes, add_values = [], NullReducer._add_values

    def count_values(self, z, *arguments):
        sizes.append(z.size)
        add_values(self, z, *arguments)

    monkeypatch.setattr(NullReducer, "_add_values", count_values)
    maps = simulate_maps(rng := np.random.default_rng(0), kind)
    analyse(maps, rng.normal(size=N_ROWS), mesh=(COORDINATES, np.array([[0, 1, SIDE]])))
    assert limits[0] <= sum(sizes) / (10_000 * SIDE**2) <= limits[1]


@pytest.mark.parametrize("unit_size", [1, 4])
def test_margin_is_seven_standard_deviations_of_the_interpolation_error(unit_size):
    rng = np.random.default_rng(0)
    units = np.arange(N_ROWS) // unit_size if unit_size > 1 else None
    design = Design(rng.normal(size=(N_ROWS, 2)), unit_indices=units)
    term = resample_term(design.make_term(rng.exponential(size=N_ROWS)), design, 20_000, 0)
    columns = design.nuisance.residualize(simulate_maps(rng, "smooth")[:, ORDER[:128]])
    columns = (columns / np.linalg.norm(columns, axis=0)).astype(np.float32)
    form = PatchInterpolator(term.flips).interpolate_patch(columns)
    interpolated = term.draws @ form.skeleton @ form.coefficients.T
    errors = (interpolated - term.draws @ columns[:, form.others]) / term.flips.scales[:, None]
    assert 7 * errors.std(axis=0).max() == pytest.approx(form.margin, rel=0.03)


@given(st.lists(st.integers(1, 3000), min_size=1, max_size=2), st.booleans())
def test_spatial_order_is_a_permutation(sizes, is_degenerate):
    parts = [np.random.default_rng(n).normal(size=(n, 3)) * (not is_degenerate) for n in sizes]
    assert np.array_equal(np.sort(compute_spatial_order(parts)), np.arange(sum(sizes)))
