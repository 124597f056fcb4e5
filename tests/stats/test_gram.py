"""The decomposition with float32 products, and with compressed chunks, against a dense SVD."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.ndimage import gaussian_filter1d

from linproj_pipe.matrix.chunked import ChunkedMatrix
from linproj_pipe.stats.fitted_design import FittedDesign
from linproj_pipe.stats.model import compression, decomposition
from linproj_pipe.stats.model.design import Design
from linproj_pipe.stats.model.gram import RANK_FLOOR


def simulate_maps(seed, n_rows, n_vertices, sigma):
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(n_rows, n_vertices))
    smoothed = gaussian_filter1d(noise, sigma, truncate=8) if sigma else noise
    return 3 + smoothed / smoothed.std() * np.linspace(0.05, 0.4, n_vertices)


def compute_dense_grams(maps):
    residuals = maps - maps.mean(axis=0)
    return [x @ x.T for x in (residuals / np.linalg.norm(residuals, axis=0), residuals)]


def fit_spectra(maps, threads=1):
    fitted = FittedDesign.fit(ChunkedMatrix(maps, threads), Design(np.empty((len(maps), 0))))
    return fitted.decomposition.correlation, fitted.decomposition.covariance


@settings(max_examples=10)
@given(
    seed=st.integers(0, 1000),
    sigma=st.sampled_from([0, 2, 8, 30]),
    n_vertices=st.sampled_from([300, 2300]),
    has_spike=st.booleans(),
)
def test_compression_keeps_the_gram_matrices(seed, sigma, n_vertices, has_spike):
    maps = simulate_maps(seed, 400, n_vertices, sigma)
    maps[-1, 100] += has_spike  # outside the rows that are sampled for the rank
    with patch.object(compression, "MIN_COMPRESSED_ROWS", 0):
        spectra = fit_spectra(maps, threads=2)
    for spectrum, gram in zip(spectra, compute_dense_grams(maps), strict=True):
        error = spectrum.vectors * spectrum.eigenvalues @ spectrum.vectors.T - gram
        assert np.linalg.norm(error, 2) < 2 * RANK_FLOOR * spectrum.eigenvalues[0]


@pytest.mark.parametrize(("sigma", "min_width", "max_width"), [(0, 1024, 1024), (8, 100, 256)])
def test_only_smooth_chunks_are_compressed(sigma, min_width, max_width):
    maps = simulate_maps(0, compression.MIN_COMPRESSED_ROWS, 1024, sigma) - 3
    assert min_width <= compression.compress_columns(maps).shape[1] <= max_width


@pytest.mark.parametrize(
    ("sigma", "has_duplicate", "dtypes"),
    [
        (0, False, [np.float32]),
        (0, True, [np.float32, np.float64]),
        (60, False, [np.float32, np.float64]),
    ],
)
def test_float32_products_are_kept_only_if_they_resolve_the_spectrum(sigma, has_duplicate, dtypes):
    maps = simulate_maps(0, 500, 20_000, sigma)
    if has_duplicate:
        maps[1] = maps[0]
    with patch.object(decomposition, "_decompose", wraps=decomposition._decompose) as decompose:
        spectra = fit_spectra(maps)
    assert [call.args[-1] for call in decompose.call_args_list] == dtypes
    for spectrum, gram in zip(spectra, compute_dense_grams(maps), strict=True):
        expected = np.linalg.eigvalsh(gram)[::-1]
        assert_allclose(spectrum.eigenvalues, expected[expected > RANK_FLOOR * expected[0]], 1e-5)


def test_float32_products_do_not_depend_on_the_threads():
    maps = simulate_maps(0, 500, 20_000, 0)
    for first, second in zip(fit_spectra(maps, 1), fit_spectra(maps, 3), strict=True):
        assert_allclose(first.vectors, second.vectors, atol=1e-9)
