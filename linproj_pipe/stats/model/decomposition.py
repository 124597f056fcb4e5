"""The two eigendecompositions, which depend on the design but not on the tested term.

X is the residuals of the maps on the nuisance covariates C, and D = diag(‖x_j‖).

    correlation basis:  XD⁻²Xᵀ = ŨΛ̃Ũᵀ,  with maps γ̃_j = D⁻¹Xᵀũ_j/√λ̃_j
    covariance basis:   XXᵀ = US²Uᵀ,    with maps γ_j = Xᵀu_j/s_j

Reference: Azriel and Schwartzman (2020).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from linproj_pipe.matrix.chunked import ChunkedMatrix, Chunks
from linproj_pipe.stats.model.compression import MIN_COMPRESSED_ROWS, compress_columns
from linproj_pipe.stats.model.design import Design
from linproj_pipe.stats.model.gram import Spectrum, SubjectGram, VertexGram
from linproj_pipe.stats.model.groups import select_unrelated_rows
from linproj_pipe.stats.model.nuisance import NuisanceModel
from linproj_pipe.stats.model.vertex_mask import VertexMask, mask_chunk, select_columns
from linproj_pipe.utils.errors import InputError
from linproj_pipe.utils.limits import MIN_GROUP_SIZE
from linproj_pipe.utils.typing import BoolArray, FloatArray, IntArray

# A covariate that correlates at 0.9 with the row means leaves this fraction of their variance.
_MIN_MEAN_RESIDUAL_FRACTION = 0.2
_MIN_ONE_SAMPLE_RESIDUAL_FRACTION = 0.05
# Below these fractions of √(λ_1 V), ‖X1‖ is float32 rounding error, and u_jᵀX1 is float64's.
_MIN_RELATIVE_ROW_SUMS, _MIN_RELATIVE_MAP_SUM = 1e-4, 1e-12
# The range of sizes in which float32 products save time and usually resolve the spectrum.
_FLOAT32_ROW_COUNTS, _MIN_FLOAT32_VERTICES_PER_ROW = range(500, MIN_COMPRESSED_ROWS), 40
# Relative to the mean eigenvalue, of which float32 products have errors of about 1e-7.
_MIN_FLOAT32_EIGENVALUE = 1e-3


@dataclass(frozen=True)
class Decomposition:
    """The spectra of one matrix under one design.

    Attributes
    ----------
    design : Design
    vertex_mask : VertexMask
    correlation : Spectrum
        λ̃ and Ũ.
    covariance : Spectrum
        s² and U.
    norms : (n_analysed,) ndarray
        ‖x_j‖, the diagonal of D.
    residual_sum : (n_rows,) ndarray
        X1, each row's sum of residuals over the analysed vertices.
    raw_sum : (n_rows,) ndarray
        The same sum before the nuisance covariates are removed.
    unrelated : tuple of (n_units,) ndarray and Decomposition, or None
        The indices of one row per resampling unit, and the decomposition of those rows. None if
        all rows are independent, if they are whitened, or if the subset can't be decomposed.
    """

    design: Design
    vertex_mask: VertexMask
    correlation: Spectrum
    covariance: Spectrum
    norms: FloatArray
    residual_sum: FloatArray
    raw_sum: FloatArray
    unrelated: tuple[IntArray, Decomposition] | None = None

    @property
    def n_vertices(self) -> int:
        """V, the number of analysed vertices."""
        return int(self.vertex_mask.is_analysed.sum())

    @property
    def is_mean_adjusted(self) -> bool:
        """Whether a covariate is nearly each row's mean, which forces the mean effect to 0.

        The conditions are ‖X1‖²/m < 0.2 var(`raw_sum`) and ‖X1‖²/V < s_1²/2. Site offsets can meet
        the first, but not the second: the uniform map remains the direction of largest variance.
        """
        squared_norm = self.residual_sum @ self.residual_sum
        min_variance = _MIN_MEAN_RESIDUAL_FRACTION * self.raw_sum.var(ddof=1)
        # In the scale of `raw_sum`, which whitening would change.
        raw_residuals = self.design.unwhitened_nuisance.residualize(self.raw_sum)
        return bool(
            not self.design.tests_intercept
            and raw_residuals @ raw_residuals / self.design.dof < min_variance
            and squared_norm / self.n_vertices < self.covariance.eigenvalues[0] / 2
        )

    def make_residualiser(self) -> Callable[[Chunks], Iterator[ResidualChunk]]:
        """Return a function that converts chunks of the matrix to chunks of X.

        It holds no eigenvectors, so it is cheap to send to a worker.
        """
        mask = self.vertex_mask.is_analysed
        return partial(_residualise_chunks, self.design.nuisance, mask, self.norms)


@dataclass(frozen=True)
class ResidualChunk:
    """The analysed columns of one chunk.

    Attributes
    ----------
    is_analysed : (chunk_width,) ndarray of bool
    vertices, columns : (width,) ndarray
        Their indices among all vertices, and among the analysed ones.
    residuals : (n_rows, width) ndarray
        X.
    norms : (width,) ndarray
        The diagonal of D.
    """

    is_analysed: BoolArray
    vertices: IntArray
    columns: IntArray
    residuals: FloatArray
    norms: FloatArray

    def standardise_columns(self) -> FloatArray:
        """Compute XD⁻¹ in float32."""
        standardised = np.empty(self.residuals.shape, np.float32)
        return np.multiply(self.residuals, 1 / self.norms, out=standardised)


def _residualise_chunks(
    nuisance: NuisanceModel, mask: BoolArray, norms: FloatArray, chunks: Chunks
) -> Iterator[ResidualChunk]:
    column_indices = np.cumsum(mask, dtype=np.int32) - 1
    for vertices, values in chunks:
        if (is_analysed := mask[vertices]).any():
            residuals = nuisance.residualize_observed(select_columns(values, is_analysed))
            columns = column_indices[analysed := vertices[is_analysed]]
            yield ResidualChunk(is_analysed, analysed, columns, residuals, norms[columns])


def decompose_matrix(matrix: ChunkedMatrix, design: Design, mask: BoolArray) -> Decomposition:
    """Compute XD⁻²Xᵀ = ŨΛ̃Ũᵀ and XXᵀ = US²Uᵀ.

    One pass accumulates the Gram matrices. With dependent rows, it is repeated on one row per
    resampling unit.

    Parameters
    ----------
    matrix : (n_rows, n_vertices) ChunkedMatrix
    design : Design
    mask : (n_vertices,) ndarray of bool
        The candidate vertices. Those that are incomplete or constant are excluded too.

    Returns
    -------
    Decomposition

    Raises
    ------
    InputError
        If the design has too few rows, a row has too many missing values, no vertex remains, or a
        one-sample test has the row means as a covariate.
    """
    _ = design.nuisance  # raises before the pass, and is cached for every thread and worker
    n_rows = matrix.n_rows
    tries_float32 = (
        n_rows in _FLOAT32_ROW_COUNTS and mask.sum() >= _MIN_FLOAT32_VERTICES_PER_ROW * n_rows
    )
    decomposition = _decompose(matrix, design, mask, np.float32 if tries_float32 else np.float64)
    if tries_float32 and not _is_well_conditioned(decomposition):
        decomposition = _decompose(matrix, design, mask, np.float64)
    if not design.has_dependent_rows or design.covariance_model:
        return decomposition
    rows = select_unrelated_rows(design.units)
    try:
        unrelated = decompose_matrix(
            matrix.select_rows(rows),
            design.select_independent_rows(rows),
            decomposition.vertex_mask.is_analysed,
        )
    except InputError:  # too few units, so the parametric statistics are withheld
        return decomposition
    return replace(decomposition, unrelated=(rows, unrelated))


def _decompose(
    matrix: ChunkedMatrix, design: Design, mask: BoolArray, dtype: type[np.floating]
) -> Decomposition:
    total, *partial_sums = matrix.map_chunks(
        partial(_accumulate_grams, matrix, design, mask, dtype), "Gram matrices"
    )
    while partial_sums:
        total.merge_sums(partial_sums.pop(0))
    vertex_mask = VertexMask.from_parts(total.chunk_masks)
    vertex_mask = replace(vertex_mask, status=matrix.restore_order(vertex_mask.status))
    vertex_mask.check_coverage(design.row_labels)
    if design.tests_intercept:
        _check_mean_is_not_covariate(design, total.raw_sum)
    decomposition = Decomposition(
        design,
        vertex_mask,
        correlation=total.grams.pop(0).compute_spectrum(design.dof),
        covariance=total.grams.pop(0).compute_spectrum(design.dof),
        norms=matrix.restore_order(np.concatenate(total.norms), vertex_mask.is_analysed),
        residual_sum=total.residual_sums[1],
        raw_sum=total.raw_sum,
    )
    spectra = decomposition.correlation, decomposition.covariance
    for spectrum, row_sums in zip(spectra, total.residual_sums, strict=True):
        _orient_eigenvectors(spectrum, row_sums, decomposition.n_vertices)
    return decomposition


def _is_well_conditioned(decomposition: Decomposition) -> bool:
    """A repeated scan, or heavy smoothing, gives eigenvalues that float32 does not resolve."""
    return all(
        spectrum.rank == decomposition.design.dof
        and spectrum.eigenvalues[-1] >= _MIN_FLOAT32_EIGENVALUE * spectrum.eigenvalues.mean()
        for spectrum in (decomposition.correlation, decomposition.covariance)
    )


def _check_mean_is_not_covariate(design: Design, raw_sum: FloatArray) -> None:
    """A centred copy of the row means removes their variance, but leaves their sample mean."""
    residuals = design.unwhitened_nuisance.residualize(raw_sum - raw_sum.mean())
    min_variance = _MIN_ONE_SAMPLE_RESIDUAL_FRACTION * raw_sum.var(ddof=1)
    if design.dof >= MIN_GROUP_SIZE and residuals @ residuals / design.dof < min_variance:
        raise InputError(
            "The covariates nearly determine the mean of each map, which a one-sample analysis "
            "tests, so its p-values would be too small. Remove the covariate that holds that mean."
        )


@dataclass
class _GramAccumulator:
    """Sums over a contiguous range of chunks."""

    chunk_masks: list[VertexMask]
    grams: list[Any]  # of XD⁻¹, then of X
    norms: list[FloatArray]
    residual_sums: FloatArray  # XD⁻¹1 and X1
    raw_sum: FloatArray

    def merge_sums(self, other: Self) -> None:
        """Add the sums of `other`, which must cover the next range of chunks."""
        self.chunk_masks += other.chunk_masks
        self.norms += other.norms
        self.residual_sums += other.residual_sums
        self.raw_sum += other.raw_sum
        for gram, other_gram in zip(self.grams, other.grams, strict=True):
            gram.merge_gram(other_gram)


def _accumulate_grams(
    matrix: ChunkedMatrix, design: Design, mask: BoolArray, dtype: type[np.floating], chunks: Chunks
) -> _GramAccumulator:
    n_rows = matrix.n_rows
    grams = [VertexGram() if n_rows > mask.sum() else SubjectGram(n_rows, dtype) for _ in range(2)]
    sums = _GramAccumulator([], grams, [], np.zeros((2, n_rows)), np.zeros(n_rows))
    for vertices, values in chunks:
        chunk_mask, residuals, norms = mask_chunk(
            values, mask[vertices], design, matrix.zero_is_data
        )
        sums.chunk_masks.append(chunk_mask)
        sums.norms.append(norms)
        grams[0].add_chunk(compress_columns(residuals * (1 / norms)))
        grams[1].add_chunk(compress_columns(residuals))
        sums.residual_sums += [residuals @ (1 / norms), residuals @ np.ones(len(norms))]
        sums.raw_sum += select_columns(values, chunk_mask.is_analysed).sum(axis=1, dtype=np.float64)
    return sums


def _orient_eigenvectors(spectrum: Spectrum, row_sums: FloatArray, n_vertices: int) -> None:
    """Negate eigenvectors in place, so that each map has a positive sum, u_jᵀX1.

    Where that sum is rounding error, the entry of u_j with the largest magnitude is positive.
    """
    vectors = spectrum.vectors
    map_sums, scale = row_sums @ vectors, np.sqrt(spectrum.eigenvalues[0] * n_vertices)
    has_row_sums = np.linalg.norm(row_sums) > _MIN_RELATIVE_ROW_SUMS * scale
    is_defined = has_row_sums & (np.abs(map_sums) > _MIN_RELATIVE_MAP_SUM * scale)
    signs = np.where(is_defined, map_sums, vectors.max(axis=0) + vectors.min(axis=0))
    np.negative(vectors, out=vectors, where=signs < 0)
