"""The statistics that assume independent rows: OLS tests, `p_normal` and the variance explained."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from linproj_pipe.matrix.chunked import ChunkedMatrix, Chunks
from linproj_pipe.stats.inference.global_test import MAX_K, compute_leading_p_normal
from linproj_pipe.stats.inference.p_values import compute_critical_value
from linproj_pipe.stats.inference.variance_explained import (
    VarianceExplained,
    estimate_variance_explained,
)
from linproj_pipe.stats.inference.vertex_tests import VertexTest, compute_f_test, compute_ols_test
from linproj_pipe.stats.model.decomposition import Decomposition
from linproj_pipe.stats.model.design import Design, Term
from linproj_pipe.stats.model.groups import select_unrelated_rows
from linproj_pipe.stats.model.nuisance import compute_column_norms
from linproj_pipe.stats.model.resampling import resample_term
from linproj_pipe.stats.model.vertex_mask import mask_chunk
from linproj_pipe.stats.model.vertex_pass import VertexStatistics, compute_vertex_statistics
from linproj_pipe.stats.options import InferenceOptions
from linproj_pipe.utils.errors import InputError
from linproj_pipe.utils.typing import BoolArray, FloatArray


@dataclass(frozen=True)
class ParametricResult:
    """The statistics of one row per resampling unit.

    Attributes
    ----------
    n_subjects : int
        The number of those rows, or 0 if the statistics are withheld.
    dof : int
        m, for those rows.
    mask : (n_vertices,) ndarray of bool
        The vertices that `z` and `ols` cover.
    z : (n_analysed,) ndarray
    fwer_threshold : float
        The critical value of max |z_j| for this z map, or 0 if Bao's thresholds don't apply.
    ols : VertexTest
        The t test, or the F test of a joint term.
    leading_eigenvalues, leading_scores : (max_k,) ndarray
        λ̃_j and W_j. Empty for a joint term.
    variance_explained : VarianceExplained or None
        None in a one-sample or joint test, or if withheld.
    """

    n_subjects: int
    dof: int
    mask: BoolArray
    z: FloatArray
    fwer_threshold: float
    ols: VertexTest
    leading_eigenvalues: FloatArray
    leading_scores: FloatArray
    variance_explained: VarianceExplained | None

    @cached_property
    def p_normal(self) -> dict[int, float]:
        """By k, the p-value of Σ_{j≤k} λ̃_j W_j² for normal errors."""
        eigenvalues = self.leading_eigenvalues
        return {
            k: compute_leading_p_normal(float(statistic), eigenvalues[:k], self.dof)
            for k, statistic in enumerate(np.cumsum(eigenvalues * self.leading_scores**2), start=1)
        }


def compute_parametric_result(
    matrix: ChunkedMatrix,
    decomposition: Decomposition,
    term: Term,
    full_sample: tuple[VertexStatistics, tuple[FloatArray, FloatArray]],
    options: InferenceOptions,
) -> ParametricResult:
    """Compute the parametric statistics, from one row per resampling unit.

    Parameters
    ----------
    matrix : (n_rows, n_vertices) ChunkedMatrix
        Read again only if the design has dependent rows.
    decomposition : Decomposition
    term : Term
    full_sample : tuple
        The vertex statistics of all rows, and their scores W: observed, (rank,), and in each draw,
        (rank, resamples). They are reused if the rows are independent.
    options : InferenceOptions

    Returns
    -------
    ParametricResult
        Empty if the rows are whitened, or if the term can't be tested on one row per unit. A joint
        term has only the F test, which is unweighted, and is withheld for whitened repeated scans.
    """
    design = decomposition.design
    is_ordinary = not (design.has_dependent_rows or design.covariance_model)
    empty, empty_mask = np.empty(0), np.zeros(matrix.n_vertices, bool)
    withheld = ParametricResult(
        0, 0, empty_mask, empty, 0.0, VertexTest(*[empty] * 3), empty, empty, None
    )
    if term.is_joint:
        if design.covariance_model and design.n_subjects < design.n_rows:
            return withheld
        try:
            n_rows, dof, mask, z = (
                (design.n_rows, design.dof, decomposition.vertex_mask.is_analysed, full_sample[0].z)
                if is_ordinary
                else _compute_unweighted_z(matrix, decomposition, term)
            )
        except InputError:
            return withheld
        f_test = compute_f_test(z, dof, term.n_columns, options.thresholds.fdr_method)
        return ParametricResult(n_rows, dof, mask, z, 0.0, f_test, empty, empty, None)
    if is_ordinary:
        return _build_result(decomposition, *full_sample, options)
    if decomposition.unrelated is None:
        return withheld
    rows, unrelated = decomposition.unrelated
    try:
        unrelated_term = unrelated.design.make_term(term.values[rows])
    except InputError:
        return withheld
    resampled = resample_term(unrelated_term, unrelated.design, options.resamples, options.seed)
    (vertex_statistics,) = compute_vertex_statistics(
        matrix.select_rows(rows), unrelated, [resampled]
    )
    scores = resampled.compute_scores(unrelated.correlation.vectors)
    return _build_result(unrelated, vertex_statistics, scores, options)


def _compute_unweighted_z(
    matrix: ChunkedMatrix, decomposition: Decomposition, term: Term
) -> tuple[int, int, BoolArray, FloatArray]:
    """Return the row count, m, mask and z of a joint term, from one unweighted row per unit."""
    rows = select_unrelated_rows(decomposition.design.units)
    design = Design(decomposition.design.covariates[rows])
    basis, mask = (
        design.make_term(term.values[rows]).residuals,
        decomposition.vertex_mask.is_analysed,
    )
    if basis.shape[1] < term.n_columns:
        raise InputError("One row per resampling unit does not cover every tested column.")
    zero_is_data = matrix.zero_is_data

    def process_chunks(chunks: Chunks) -> list[tuple[BoolArray, FloatArray]]:
        parts = []
        for vertices, values in chunks:
            chunk_mask, residuals, norms = mask_chunk(values, mask[vertices], design, zero_is_data)
            correlations = compute_column_norms(basis.T @ residuals) / norms
            parts.append((chunk_mask.is_analysed, np.sqrt(design.dof) * correlations))
        return parts

    ranges = matrix.select_rows(rows).map_chunks(process_chunks, "Ordinary F")
    masks, z = zip(*[*parts for parts in ranges], strict=True)
    is_analysed = matrix.restore_order(np.concatenate(masks))
    return len(rows), design.dof, is_analysed, matrix.restore_order(np.concatenate(z), is_analysed)


def _build_result(
    decomposition: Decomposition,
    vertex_statistics: VertexStatistics,
    scores: tuple[FloatArray, FloatArray],
    options: InferenceOptions,
) -> ParametricResult:
    dof, spectrum = decomposition.design.dof, decomposition.correlation
    return ParametricResult(
        n_subjects=decomposition.design.n_rows,
        dof=dof,
        mask=decomposition.vertex_mask.is_analysed,
        z=vertex_statistics.z,
        fwer_threshold=float(compute_critical_value(vertex_statistics.null_maxima, options.alpha)),
        ols=compute_ols_test(vertex_statistics.z, dof, options.thresholds.fdr_method),
        leading_eigenvalues=spectrum.eigenvalues[:MAX_K],
        leading_scores=scores[0][:MAX_K],
        variance_explained=None
        if decomposition.design.tests_intercept
        else estimate_variance_explained(spectrum.eigenvalues, scores, dof, options.alpha),
    )
