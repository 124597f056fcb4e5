"""The chunked float32 store: one raw file per batch of scans."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from linproj_pipe.matrix.missing import has_data
from linproj_pipe.utils.limits import CHUNK_VERTICES
from linproj_pipe.utils.typing import FloatArray, IntArray


def write_batch(path: Path, scans: FloatArray) -> None:
    """Write `scans`, (n_scans, n_vertices), in chunks, of which the last is padded with zeros."""
    chunk = np.empty((len(scans), CHUNK_VERTICES), np.float32)
    # NumPy's writers raise an OSError without an errno, which would hide that the disk is full.
    with path.open("wb") as file:
        for start in range(0, scans.shape[1], CHUNK_VERTICES):
            width = min(CHUNK_VERTICES, scans.shape[1] - start)
            chunk[:, :width], chunk[:, width:] = scans[:, start : start + width], 0
            file.write(chunk.data)


@dataclass(frozen=True)
class StoredMatrix:
    """The selected scans, or their differences from baseline scans, read on request.

    Attributes
    ----------
    batch_paths : sequence of Path
        The batch files, each of shape (n_chunks, n_batch_scans, `CHUNK_VERTICES`). Their columns
        are in the `vertex_order` of the plan.
    n_vertices : int
        The number of vertices, without the padding of the last chunk.
    rows : (n_rows,) ndarray
        Indices into the scans of the concatenated batches.
    baselines : (n_rows,) ndarray or None
        The index of the scan to subtract from each row. A difference is NaN where either scan has
        no data.
    zero_is_data : bool
        Whether 0 is a measurement in the scans that are subtracted.
    """

    batch_paths: Sequence[Path]
    n_vertices: int
    rows: IntArray
    baselines: IntArray | None
    zero_is_data: bool

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.n_vertices

    @cached_property
    def _batches(self) -> list[tuple[Path, int, IntArray, IntArray]]:
        """Each file, its number of scans, the scans to read from it, and their output rows."""
        scan_bytes = 4 * CHUNK_VERTICES * -(-self.n_vertices // CHUNK_VERTICES)
        scans = self.rows if self.baselines is None else np.append(self.rows, self.baselines)
        batches, first = list[tuple[Path, int, IntArray, IntArray]](), 0
        for path in self.batch_paths:
            n_scans = path.stat().st_size // scan_bytes
            targets = np.flatnonzero((first <= scans) & (scans < first + n_scans))
            batches.append((path, n_scans, scans[targets] - first, targets))
            first += n_scans
        assert scans.max() < first
        return batches

    def read_columns(self, start: int, stop: int) -> FloatArray:
        """Read consecutive columns, (n_rows, width), of which any beyond the last are omitted."""
        stop = min(stop, self.n_vertices)
        first_chunk, stop_chunk = start // CHUNK_VERTICES, -(-stop // CHUNK_VERTICES)
        n_rows = len(self.rows)
        scans = np.empty(
            (n_rows if self.baselines is None else 2 * n_rows, stop - start), np.float32
        )
        for path, n_scans, sources, targets in self._batches:
            # A memory map is slower, as each call must unmap it to keep the resident set small.
            size = n_scans * CHUNK_VERTICES
            values = np.fromfile(
                path, np.float32, (stop_chunk - first_chunk) * size, offset=4 * first_chunk * size
            )
            chunks = values.reshape(-1, n_scans, CHUNK_VERTICES)
            for index, chunk in zip(range(first_chunk, stop_chunk), chunks, strict=True):
                offset = index * CHUNK_VERTICES
                first, last = max(start, offset), min(stop, offset + CHUNK_VERTICES)
                part = chunk[sources, first - offset : last - offset]
                scans[targets, first - start : last - start] = part
        if self.baselines is None:
            return scans
        scans[~has_data(scans, self.zero_is_data)] = np.nan
        differences: FloatArray = scans[:n_rows] - scans[n_rows:]
        return differences
