"""Passes over a rows × vertices matrix, in chunks of columns, as Dask tasks."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import batched
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController
lazy from dask.array.core import Array
lazy from dask.base import compute
lazy from dask.delayed import delayed
lazy from distributed import Client, get_worker

from linproj_pipe.matrix.store import StoredMatrix
from linproj_pipe.utils.limits import compute_chunk_width
from linproj_pipe.utils.progress import open_progress_bar
from linproj_pipe.utils.typing import BoolArray, FloatArray, IntArray

# Each chunk's vertex indices, (width,), and its values, (n_rows, width).
type Chunks = Iterator[tuple[IntArray, FloatArray]]
# An alias, so that a dataclass doesn't import dask.array for its annotation.
type MatrixValues = FloatArray | Array | StoredMatrix

# Several chunks are read at once, because each read of a Dask array has a fixed cost.
_ELEMENTS_PER_READ = 2**21


@lru_cache(1)
def _get_threadpool_controller(n_modules: int) -> ThreadpoolController:
    """Locating the BLAS libraries is slow, so repeat it only if an import may have loaded one."""
    return ThreadpoolController()


def limit_blas_threads(threads: int) -> AbstractContextManager[Any]:
    """Limit BLAS to `threads` threads until the returned context manager exits."""
    controller = _get_threadpool_controller(len(sys.modules))
    limiter: AbstractContextManager[Any] = controller.limit(limits=threads, user_api="blas")
    return limiter


def map_in_threads[T](tasks: Sequence[Callable[[], T]], threads: int) -> list[T]:
    """Run `tasks` concurrently, and return their results in order.

    The number of Dask threads times the number of BLAS threads never exceeds `threads`.
    """
    n_workers = min(threads, len(tasks))
    with limit_blas_threads(threads // n_workers):
        if n_workers == 1:  # a graph would take longer than a pass over a small matrix
            return [task() for task in tasks]
        calls = [delayed(task)() for task in tasks]
        return list(compute(*calls, scheduler="threads", num_workers=n_workers))


@dataclass(frozen=True)
class ChunkedMatrix:
    """A matrix of maps that is read in chunks of vertices, so that it need not fit in memory.

    Attributes
    ----------
    values : (n_stored_rows, n_vertices) ndarray, dask.array.Array or StoredMatrix
        The masked entries of a masked array are read as NaN.
    threads : int
        The maximum number of threads in a pass, including those of BLAS.
    chunk_vertices : int or None
        The width of a chunk. None derives it from the number of stored rows.
    zero_is_data : bool
        Whether 0 is a measurement, as in a difference. In thickness it marks a missing value.
    rows : (n_rows,) ndarray or None
        The indices of the rows to read. None reads all.
    on_workers : bool
        Whether passes run on the workers of the current dask.distributed client, not in threads.
    vertex_order : (n_vertices,) ndarray or None
        The order in which a pass visits the vertices. A store has its columns in that order, and
        an array in that of the vertices.
    """

    values: MatrixValues
    threads: int = 1
    chunk_vertices: int | None = None
    zero_is_data: bool = False
    rows: IntArray | None = None
    on_workers: bool = False
    vertex_order: IntArray | None = None

    def __post_init__(self) -> None:
        assert self.vertex_order is None or isinstance(self.values, np.ndarray | StoredMatrix)

    @property
    def n_rows(self) -> int:
        return int(self.values.shape[0]) if self.rows is None else len(self.rows)

    @property
    def n_vertices(self) -> int:
        return int(self.values.shape[1])

    @property
    def _chunk_width(self) -> int:
        return self.chunk_vertices or compute_chunk_width(self.values.shape[0])

    def select_rows(self, rows: IntArray) -> Self:
        """Return a view of the rows at the indices `rows`, (n_selected,), without reading them."""
        return replace(self, rows=rows if self.rows is None else self.rows[rows])

    def restore_order[T: NDArray[Any]](self, values: T, mask: BoolArray | None = None) -> T:
        """Sort the last axis of `values` from the order of a pass to that of the vertices.

        With `mask`, (n_vertices,), that axis has only the vertices in it.
        """
        if (order := self.vertex_order) is None:
            return values
        positions = order if mask is None else (np.cumsum(mask) - 1)[order[mask[order]]]
        restored: T = np.empty_like(values)
        restored[..., positions] = values
        return restored

    def read_columns(self, indices: IntArray) -> FloatArray:
        """Read a subset of the vertices in one pass.

        Parameters
        ----------
        indices : (n_selected,) ndarray
            Distinct vertex indices, in ascending order.

        Returns
        -------
        (n_rows, n_selected) ndarray
        """
        is_selected = np.isin(np.arange(self.n_vertices), indices)

        def read_selected(chunks: Chunks) -> FloatArray:
            return np.hstack([values[:, is_selected[vertices]] for vertices, values in chunks])

        columns = np.hstack(self.map_chunks(read_selected, "Sampling vertices"))
        return self.restore_order(columns, is_selected)

    def map_chunks[T](self, task: Callable[[Chunks], T], label: str) -> list[T]:
        """Run one pass, in which each thread or worker processes a contiguous range of chunks.

        Each task reads its chunks itself. If they were inputs in the graph, Dask would load them
        all in advance.

        Parameters
        ----------
        task : callable
            Called once per range, with an iterator over its chunks.
        label : str
            The label of the progress bar.

        Returns
        -------
        list
            The result of `task` for each range, in order.
        """
        starts = np.arange(0, self.n_vertices, self._chunk_width)
        if self.on_workers:
            return self._map_on_workers(task, starts)
        ranges = np.array_split(starts, min(self.threads, len(starts)))
        with open_progress_bar(label, len(starts), "chunk") as progress_bar:
            tasks = [
                partial(task, self._iterate_chunks(range_starts.tolist(), progress_bar.update))
                for range_starts in ranges
            ]
            return map_in_threads(tasks, self.threads)

    def _map_on_workers[T](self, task: Callable[[Chunks], T], starts: IntArray) -> list[T]:
        """Submit one range per worker. The scheduler reassigns the range of a lost worker."""
        client = Client.current()
        ranges = np.array_split(starts, int(np.clip(len(client.nthreads()), 1, len(starts))))
        run_task = partial(self._run_on_worker, task)
        futures = [client.submit(run_task, range_starts, pure=False) for range_starts in ranges]
        return list(client.gather(futures))

    def _run_on_worker[T](self, task: Callable[[Chunks], T], starts: IntArray) -> T:
        with limit_blas_threads(get_worker().state.nthreads):
            return task(self._iterate_chunks(starts.tolist(), lambda: None))

    def _iterate_chunks(
        self, starts: Sequence[int], report_progress: Callable[[], object]
    ) -> Chunks:
        width = self._chunk_width
        chunks_per_read = max(1, _ELEMENTS_PER_READ // (self.n_rows * width))
        for block_starts in batched(starts, chunks_per_read, strict=False):
            first, stop = block_starts[0], min(block_starts[-1] + width, self.n_vertices)
            order = self.vertex_order
            vertices = np.arange(first, stop) if order is None else order[first:stop]
            block = self._read_block(first, stop)
            for start in block_starts:
                columns = slice(start - first, start - first + width)
                yield vertices[columns], block[:, columns]
                report_progress()

    def _read_block(self, start: int, stop: int) -> FloatArray:
        if isinstance(self.values, StoredMatrix):
            block = self.values.read_columns(start, stop)
        elif not isinstance(self.values, np.ndarray):
            block = self.values[:, start:stop].compute(scheduler="synchronous")
        elif self.vertex_order is None:
            block = self.values[:, start:stop]
        else:
            block = self.values[:, self.vertex_order[start:stop]]
        if np.ma.isMaskedArray(block):
            block = np.ma.filled(block.astype(np.float64), np.nan)
        return np.asarray(block if self.rows is None else block[self.rows])
