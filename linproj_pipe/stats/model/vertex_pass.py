"""The pass over the matrix that depends on the tested terms: z, its variance, and max-T draws."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import batched

import numpy as np
from scipy.sparse import csr_array

from linproj_pipe.matrix.chunked import ChunkedMatrix, Chunks
from linproj_pipe.stats.model.decomposition import Decomposition, ResidualChunk
from linproj_pipe.stats.model.null_reduction import NullReducer, SparseEntries, StandardisedChunk
from linproj_pipe.stats.model.products import add_weighted_sums
from linproj_pipe.stats.model.resampling import ResampledTerm, project_draws
from linproj_pipe.stats.model.sandwich import Sandwich
from linproj_pipe.utils.limits import CHUNK_VERTICES
from linproj_pipe.utils.typing import FloatArray, IntArray

# The number of complete null maps that are stored, to be plotted beside the observed map.
N_EXAMPLE_DRAWS = 20
# A block of float32 chunks is held for the null draws.
_VALUES_PER_BLOCK, _MIN_CHUNKS_PER_BLOCK, _MAX_CHUNKS_PER_BLOCK = 2**22, 4, 32


@dataclass(frozen=True)
class VertexStatistics:
    """The statistics of one term at the analysed vertices.

    Attributes
    ----------
    z : (n_analysed,) ndarray
        z = D⁻¹Xᵀy/σ̂, which is √m times the partial correlation r. For a joint term, here and in
        the draws, it is the root of the sum of the columns' squared z.
    variance : (n_analysed,) ndarray
        The sandwich variance of z, with ‖x_j‖ and σ̂ fixed at their observed values. NaN for a
        joint term.
    joint_statistics : (2, n_analysed) ndarray or None
        The Wald and score statistics of a joint term.
    slope : (n_analysed,) ndarray
        b_j = yᵀx_j/yᵀy = z_j‖x_j‖/(mσ̂). NaN for a joint term.
    slope_se : (n_analysed,) ndarray
        se_j, the sandwich standard error of b_j.
    products : (n_vectors, n_analysed) ndarray
        D⁻¹Xᵀv for each v in the term's `vectors`.
    null_examples : (n_examples, n_analysed) ndarray
        The z maps of the first draws.
    null_maxima : (resamples,) ndarray
        max |z_j| of each draw.
    null_counts : (n_counted_draws, 19) ndarray
        N(u) of the first draws, as in `count_exceedances`.
    null_exceedances : (resamples, n_analysed) csr_array or None
        The draws' z where |z| reaches the term's threshold. None without a threshold.
    loadings : (2, n_rows, n_maps) ndarray
        XD⁻¹ã and Xa, for each weight map.
    square_loadings : (n_rows, n_maps) ndarray
        Σ_j ã_j r_j x_ij²/‖x_j‖² for row i, which enters its influence on the mean correlation.
    sandwich : Sandwich
    """

    z: FloatArray
    variance: FloatArray
    joint_statistics: FloatArray | None
    slope: FloatArray
    slope_se: FloatArray
    products: FloatArray
    null_examples: FloatArray
    null_maxima: FloatArray
    null_counts: IntArray
    null_exceedances: csr_array | None
    loadings: FloatArray
    square_loadings: FloatArray
    sandwich: Sandwich


@dataclass
class _PartialResult:
    """One term's statistics over a contiguous range of chunks. The lists are in chunk order."""

    null: NullReducer
    square_loadings: FloatArray
    z: list[FloatArray] = field(default_factory=list)
    products: list[FloatArray] = field(default_factory=list)
    sandwich_outputs: list[FloatArray] = field(default_factory=list)
    null_examples: list[FloatArray] = field(default_factory=list)


def compute_vertex_statistics(
    matrix: ChunkedMatrix,
    decomposition: Decomposition,
    terms: Sequence[ResampledTerm],
    vectors: Sequence[FloatArray] | None = None,
    weights: tuple[csr_array, csr_array] | None = None,
    thresholds: Sequence[float | None] | None = None,
    n_counted_draws: int = 0,
    n_examples: int = 0,
) -> list[VertexStatistics]:
    """Compute the vertex statistics of several terms in one pass over the matrix.

    Parameters
    ----------
    matrix : (n_rows, n_vertices) ChunkedMatrix
    decomposition : Decomposition
    terms : sequence of ResampledTerm
    vectors : sequence of (n_vectors, n_rows) ndarray, optional
        One array per term, whose rows v give `products`.
    weights : pair of (n_vertices, n_maps) csr_array, optional
        ã and a, the scaled and the original weight maps, which give `loadings`.
    thresholds : sequence of float or None, optional
        Per term, the smallest |z| of a draw to store in `null_exceedances`.
    n_counted_draws, n_examples : int
        The number of draws in `null_counts`, and in `null_examples`.

    Returns
    -------
    list of VertexStatistics
        One per term.
    """
    design, residualise_chunks = decomposition.design, decomposition.make_residualiser()
    vectors = vectors or [np.empty((0, matrix.n_rows))] * len(terms)
    thresholds = thresholds or [None] * len(terms)
    sandwiches = [Sandwich.from_phenotype(term.observed, design) for term in terms]
    loadings_shape = weights[0].shape[1] if weights else 0, matrix.n_rows
    n_chunks = _VALUES_PER_BLOCK // (matrix.n_rows * CHUNK_VERTICES)
    chunks_per_block = int(np.clip(n_chunks, _MIN_CHUNKS_PER_BLOCK, _MAX_CHUNKS_PER_BLOCK))

    def process_chunks(chunks: Chunks) -> tuple[list[_PartialResult], FloatArray]:
        partials = [
            _PartialResult(NullReducer(term, threshold, n_counted_draws), np.zeros(loadings_shape))
            for term, threshold in zip(terms, thresholds, strict=True)
        ]
        loadings = np.zeros((2, *loadings_shape))

        def add_observed(chunk: ResidualChunk) -> StandardisedChunk:
            standardised, squares = chunk.standardise_columns(), np.square(chunk.residuals)
            for index, (partial, term) in enumerate(zip(partials, terms, strict=True)):
                partial.null_examples.append(project_draws(term.draws[:n_examples], standardised))
                _add_term(partial, term, sandwiches[index], vectors[index], chunk, squares)
            if weights:
                _add_loadings(loadings, partials, weights, chunk, squares)
            return StandardisedChunk(standardised, chunk.columns, chunk.is_analysed)

        standardised_chunks = map(add_observed, residualise_chunks(chunks))
        for block in batched(standardised_chunks, chunks_per_block, strict=False):
            for partial in partials:
                partial.null.add_block(block)
        return partials, loadings

    range_partials, range_loadings = zip(
        *matrix.map_chunks(process_chunks, "z-scores and null draws"), strict=True
    )
    norms, loadings = decomposition.norms, np.sum(range_loadings, axis=0).mT
    order = matrix.restore_order(np.arange(len(norms)), decomposition.vertex_mask.is_analysed)

    def join_chunks(parts: list[FloatArray]) -> FloatArray:
        return np.hstack(parts).take(order, axis=-1)

    statistics = []
    for term, sandwich, threshold in zip(terms, sandwiches, thresholds, strict=True):
        partials = [pending.pop(0) for pending in range_partials]
        z = join_chunks([*partial.z for partial in partials])
        exceedances = [*partial.null.exceedances for partial in partials]
        sandwich_output = join_chunks([*partial.sandwich_outputs for partial in partials])
        variance = np.full(len(z), np.nan) if term.is_joint else design.dof * sandwich_output
        slope_per_z = norms / (np.nan if term.is_joint else design.dof * term.sigma)
        square_loadings = np.sum([partial.square_loadings for partial in partials], axis=0).T
        null_shape = len(term.draws), len(norms)
        statistics.append(
            VertexStatistics(
                z=z,
                variance=variance,
                joint_statistics=sandwich_output if term.is_joint else None,
                slope=z * slope_per_z,
                slope_se=np.sqrt(variance) * slope_per_z,
                products=join_chunks([*partial.products for partial in partials]),
                null_examples=join_chunks([*partial.null_examples for partial in partials]),
                null_maxima=np.max([partial.null.maxima for partial in partials], axis=0),
                null_counts=np.sum([partial.null.counts for partial in partials], axis=0),
                null_exceedances=_build_sparse_matrix(exceedances, null_shape)
                if threshold
                else None,
                loadings=loadings,
                square_loadings=square_loadings / np.sqrt(design.dof),
                sandwich=sandwich,
            )
        )
    return statistics


def _add_term(
    partial: _PartialResult,
    term: ResampledTerm,
    sandwich: Sandwich,
    vectors: FloatArray,
    chunk: ResidualChunk,
    squares: FloatArray,
) -> None:
    """Append one chunk's observed statistics. `squares` is X²."""
    residuals, norms = chunk.residuals, chunk.norms
    partial.z.append(term.project_observed(residuals) / norms)
    partial.products.append(vectors @ residuals / norms)
    partial.sandwich_outputs.append(
        sandwich.compute_joint_statistics(residuals / norms)
        if term.is_joint
        else sandwich.compute_variances(residuals, squares) / norms**2
    )


def _add_loadings(
    loadings: FloatArray,
    partials: list[_PartialResult],
    weights: tuple[csr_array, csr_array],
    chunk: ResidualChunk,
    squares: FloatArray,
) -> None:
    """Add one chunk to XD⁻¹ã, Xa and each term's Σ_j ã_j z_j x_ij²/‖x_j‖², in place."""
    scaled_weights, raw_weights = (maps[chunk.vertices] for maps in weights)
    add_weighted_sums(loadings[0], scaled_weights, chunk.residuals, 1 / chunk.norms)
    add_weighted_sums(loadings[1], raw_weights, chunk.residuals)
    for partial in partials:
        factors = partial.z[-1] / chunk.norms**2
        add_weighted_sums(partial.square_loadings, scaled_weights, squares, factors)


def _build_sparse_matrix(entries: list[SparseEntries], shape: tuple[int, int]) -> csr_array:
    if not entries:
        return csr_array(shape)
    rows, columns, values = map(np.concatenate, zip(*entries, strict=True))
    return csr_array((values, (rows, columns)), shape)
