"""The eigendecomposition of XXᵀ, for an X that is read in chunks of columns."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from linproj_pipe.utils.typing import FloatArray

# The rank counts the eigenvalues above this fraction of the largest.
RANK_FLOOR = 1e-10
_ROWS_PER_PANEL = 720
# Narrower products spend much of their time in adding to the sum.
_MIN_PRODUCT_WIDTH = 768


@dataclass(frozen=True)
class Spectrum:
    """The positive eigenvalues of a Gram matrix, and their eigenvectors.

    Attributes
    ----------
    eigenvalues : (rank,) ndarray
        In descending order: λ̃ for the correlation basis, and s² for the covariance basis.
    vectors : (n_rows, rank) ndarray
        Ũ or U, with orthonormal columns.
    """

    eigenvalues: FloatArray
    vectors: FloatArray

    @property
    def rank(self) -> int:
        return len(self.eigenvalues)


class SubjectGram:
    """An accumulator of XXᵀ, (n_rows, n_rows), which sums products of type `dtype` in float64."""

    def __init__(self, n_rows: int, dtype: type[np.floating]) -> None:
        self._lower, self._dtype = np.zeros((n_rows, n_rows)), dtype
        self._pending: list[FloatArray] = []

    def add_chunk(self, chunk: FloatArray) -> None:
        """Add the contribution of `chunk`, (n_rows, width), in place."""
        self._pending.append(chunk.astype(self._dtype, copy=False))
        # The rounding of float32 would depend on which chunks are joined, and so on the threads.
        if self._dtype is np.float32 or (
            sum(part.shape[1] for part in self._pending) >= _MIN_PRODUCT_WIDTH
        ):
            self._add_pending()

    def merge_gram(self, other: Self) -> None:
        """Add the sum of `other` in place."""
        self._lower += other._lower
        self._pending += other._pending

    def compute_spectrum(self, max_rank: int) -> Spectrum:
        """Compute at most `max_rank` leading eigenpairs of XXᵀ."""
        if self._pending:
            self._add_pending()
        return Spectrum(*compute_positive_eigenpairs(self._lower, max_rank))

    def _add_pending(self) -> None:
        chunk = np.hstack(self._pending) if len(self._pending) > 1 else self._pending[0]
        self._pending = []
        # Panels avoid a temporary n × n matrix. Only the lower triangle is valid.
        for start in range(0, len(chunk), _ROWS_PER_PANEL):
            rows = slice(start, start + _ROWS_PER_PANEL)
            panel = chunk[rows]
            self._lower[rows, :start] += panel @ chunk[:start].T
            self._lower[rows, rows] += panel @ panel.T


class VertexGram:
    """An accumulator for n > V, which decomposes XᵀX. It stores X, which is the size of U."""

    def __init__(self) -> None:
        self._chunks: list[FloatArray] = []

    def add_chunk(self, chunk: FloatArray) -> None:
        """Append the columns of `chunk`, (n_rows, width)."""
        self._chunks.append(chunk)

    def merge_gram(self, other: Self) -> None:
        """Append the columns of `other`."""
        self._chunks += other._chunks

    def compute_spectrum(self, max_rank: int) -> Spectrum:
        """Compute at most `max_rank` leading eigenpairs of XXᵀ, and release the chunks.

        With XᵀX = ΓS²Γᵀ, the eigenvectors are U = XΓS⁻¹.
        """
        matrix = np.hstack(self._chunks)
        self._chunks.clear()
        eigenvalues, maps = compute_positive_eigenpairs(matrix.T @ matrix, max_rank)
        return Spectrum(eigenvalues, matrix @ (maps / np.sqrt(eigenvalues)))


def compute_positive_eigenpairs(lower: FloatArray, max_rank: int) -> tuple[FloatArray, FloatArray]:
    """Compute at most `max_rank` eigenpairs above `RANK_FLOOR`, from a lower triangle."""
    eigenvalues, vectors = np.linalg.eigh(lower, UPLO="L")
    rank = min(max_rank, int(np.count_nonzero(eigenvalues > RANK_FLOOR * eigenvalues[-1])))
    return eigenvalues[::-1][:rank].copy(), vectors[:, ::-1][:, :rank].copy()
