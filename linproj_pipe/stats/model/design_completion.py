"""The parts of a design that are estimated from the maps: the global mean and the whitening."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from linproj_pipe.matrix.chunked import ChunkedMatrix, Chunks
from linproj_pipe.stats.model.design import Design
from linproj_pipe.stats.model.vertex_mask import VertexMask, mask_chunk, select_columns
from linproj_pipe.stats.model.working_covariance import UnitPairs, fit_working_covariance
from linproj_pipe.utils.typing import BoolArray, FloatArray, SparseArray

_N_COVARIANCE_PASSES = 2


def complete_design(matrix: ChunkedMatrix, design: Design, mask: BoolArray) -> Design:
    """Add the global mean to the covariates, and set `whitening`, if `design` asks for them.

    They take one pass and two over `matrix`, (n_rows, n_vertices), within `mask`, (n_vertices,).
    """
    if design.adjusts_global_mean:
        row_sums = _sum_over_chunks(
            matrix, design, mask, lambda values, _: values.sum(axis=1, dtype=float), "Global means"
        )
        covariates = np.column_stack([design.covariates, row_sums])
        design = replace(design, covariates=covariates, adjusts_global_mean=False)
    if design.covariance_model:
        design = replace(design, whitening=_estimate_whitening(matrix, design, mask))
    return design


def _estimate_whitening(matrix: ChunkedMatrix, design: Design, mask: BoolArray) -> SparseArray:
    """Fit Σ to ordinary residuals, and then to generalised ones, as in restricted likelihood."""
    assert design.covariance_model
    covariates = design.covariates[:, design.covariance_model.n_omitted_covariates :]
    design, pairs = replace(design, covariates=covariates), UnitPairs.from_units(design.units)
    is_diagonal = np.equal(*pairs.indices)

    def sum_products(_: FloatArray, standardised: FloatArray) -> FloatArray:
        return pairs.sum_products(standardised)

    entries = 1.0 * is_diagonal
    for _ in range(_N_COVARIANCE_PASSES):
        products = _sum_over_chunks(matrix, design, mask, sum_products, "Working covariance")
        products *= design.dof / products[is_diagonal].sum()
        # Whitened residuals have the covariance I − H. Without H, a small group's variances are
        # too small, and the global test is liberal.
        products += pairs.sum_products(design.nuisance.basis)
        (products,) = pairs.transform_matrices(entries, products[None], 0.5)
        entries = fit_working_covariance(design, pairs, products)
        design = replace(design, whitening=(whitening := pairs.build_inverse_root(entries)))
    return whitening


def _sum_over_chunks(
    matrix: ChunkedMatrix,
    design: Design,
    mask: BoolArray,
    reduce_chunk: Callable[[FloatArray, FloatArray], FloatArray],
    label: str,
) -> FloatArray:
    """Sum `reduce_chunk` of the analysed vertices' values and XD⁻¹ over all chunks."""
    _ = design.nuisance  # raises before the pass, and is cached for every thread and worker

    def sum_range(chunks: Chunks) -> tuple[list[VertexMask], FloatArray]:
        chunk_masks, total = [], np.zeros(1)
        for vertices, values in chunks:
            chunk_mask, residuals, norms = mask_chunk(
                values, mask[vertices], design, matrix.zero_is_data
            )
            chunk_masks.append(chunk_mask)
            total = total + reduce_chunk(
                select_columns(values, chunk_mask.is_analysed), residuals / norms
            )
        return chunk_masks, total

    range_masks, totals = zip(*matrix.map_chunks(sum_range, label), strict=True)
    VertexMask.from_parts([*masks for masks in range_masks]).check_coverage(design.row_labels)
    total: FloatArray = np.sum(totals, axis=0)
    return total
