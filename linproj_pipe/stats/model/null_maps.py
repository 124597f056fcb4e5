"""Complete z maps of the null draws, in batches of bounded size, for the cluster tests."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from linproj_pipe.matrix.chunked import ChunkedMatrix, Chunks, map_in_threads
from linproj_pipe.stats.model.decomposition import Decomposition
from linproj_pipe.stats.model.resampling import project_draws
from linproj_pipe.utils.progress import open_progress_bar
from linproj_pipe.utils.typing import FloatArray

MAX_BATCH_ELEMENTS = 2**27
_ELEMENTS_PER_TASK = 2**21
_MIN_DRAWS_PER_TASK = 32


def reduce_null_maps(
    matrix: ChunkedMatrix,
    decomposition: Decomposition,
    draws: FloatArray,
    reduce_maps: Callable[[FloatArray], FloatArray],
) -> FloatArray:
    """Compute the map z* = D⁻¹Xᵀy* of each draw y*, and reduce the maps in batches.

    Parameters
    ----------
    matrix : (n_rows, n_vertices) ChunkedMatrix
    decomposition : Decomposition
    draws : (resamples, n_rows) or (resamples, q, n_rows) ndarray
        y*, as in `ResampledTerm.draws`.
    reduce_maps : callable
        Takes z maps, (batch_size, n_analysed), and returns (..., batch_size). Several
        threads may call it at once.

    Returns
    -------
    statistics : (..., resamples) ndarray
    """
    n_analysed = decomposition.n_vertices
    draws_per_task = max(_MIN_DRAWS_PER_TASK, _ELEMENTS_PER_TASK // n_analysed)
    draws_per_pass = max(1, MAX_BATCH_ELEMENTS // n_analysed)
    with open_progress_bar("Clusters of the null draws", len(draws), "draw") as progress_bar:

        def reduce_rows(rows: FloatArray, standardised: FloatArray | None) -> list[FloatArray]:
            """`rows` are draws if `standardised` is XD⁻¹, and z maps if it is None."""

            def reduce_batch(start: int) -> FloatArray:
                batch = rows[start : start + draws_per_task]
                if standardised is not None:
                    batch = project_draws(batch, standardised)
                statistics = reduce_maps(batch)
                progress_bar.update(len(batch))
                return statistics

            tasks = [partial(reduce_batch, start) for start in range(0, len(rows), draws_per_task)]
            return map_in_threads(tasks, matrix.threads)

        # Keep XD⁻¹ in memory if it fits in MAX_BATCH_ELEMENTS. Otherwise each batch takes a pass.
        if matrix.n_rows <= draws_per_pass:
            standardised = _multiply_standardised(matrix, decomposition, None)
            return np.hstack(reduce_rows(draws, standardised))
        starts = range(0, len(draws), draws_per_pass)
        batches = (draws[start : start + draws_per_pass] for start in starts)
        return np.hstack(
            [
                *reduce_rows(_multiply_standardised(matrix, decomposition, batch), None)
                for batch in batches
            ]
        )


def _multiply_standardised(
    matrix: ChunkedMatrix, decomposition: Decomposition, draws: FloatArray | None
) -> FloatArray:
    """Compute `draws`·XD⁻¹ in float32, or XD⁻¹ itself if `draws` is None."""
    n_product_rows = matrix.n_rows if draws is None else len(draws)
    product = np.empty((n_product_rows, decomposition.n_vertices), np.float32)
    residualise_chunks = decomposition.make_residualiser()

    def fill_columns(chunks: Chunks) -> None:
        for chunk in residualise_chunks(chunks):
            values = chunk.standardise_columns()
            product[:, chunk.columns] = values if draws is None else project_draws(draws, values)

    # The tasks write to `product`, so they must run in this process.
    replace(matrix, on_workers=False).map_chunks(fill_columns, "Null maps")
    return product
