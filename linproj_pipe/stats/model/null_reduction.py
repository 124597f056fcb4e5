"""The maxima, counts and supra-threshold values of the null maps, without storing the maps."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched, pairwise

import numpy as np

from linproj_pipe.stats.model.affected import N_THRESHOLDS, count_exceedances
from linproj_pipe.stats.model.patches import Interpolation, PatchInterpolator
from linproj_pipe.stats.model.resampling import ResampledTerm, project_draws
from linproj_pipe.utils.typing import BoolArray, FloatArray, IntArray

# A small tile is reduced while it is still in the CPU cache. With many rows the matrix product
# dominates, and it is faster on a large tile.
_MIN_DRAWS_PER_TILE, _MAX_DRAWS_PER_TILE = 250, 1000
_INTERPOLATED_VALUES_PER_TILE = 2**19
_PRUNED_DRAWS_PER_BATCH = 20_000
_PATCHES_PER_PRODUCT = 16
# With fewer draws, factorising the patches costs more than it saves.
MIN_PRUNED_DRAWS = 1500

type SparseEntries = tuple[IntArray, IntArray, FloatArray]  # rows, columns and values


@dataclass(frozen=True)
class StandardisedChunk:
    """Columns of XD⁻¹.

    Attributes
    ----------
    values : (n_rows, width) ndarray of float32
    columns : (width,) ndarray
        Their indices among the analysed vertices.
    is_analysed : (chunk_width,) ndarray of bool
        Their positions in the chunk, whose aligned runs are compact on the surface.
    """

    values: FloatArray
    columns: IntArray
    is_analysed: BoolArray

    def split_patches(self, width: int) -> list[StandardisedChunk]:
        """Split into runs of `width` positions, and omit those without an analysed vertex."""
        masks = np.split(self.is_analysed, range(width, len(self.is_analysed), width))
        edges = pairwise(np.cumsum([0, *map(np.count_nonzero, masks)]))
        return [
            StandardisedChunk(self.values[:, start:stop], self.columns[start:stop], mask)
            for mask, (start, stop) in zip(masks, edges, strict=True)
            if stop > start
        ]


class NullReducer:
    """An accumulator of one term's null statistics over blocks of chunks.

    Where a patch has low rank, a sign-flipped draw is computed exactly only if its interpolated
    values come within the error bound of its maximum or of `threshold`.

    Parameters
    ----------
    term : ResampledTerm
    threshold : float or None
        The smallest |z| to store in `exceedances`.
    n_counted_draws : int

    Attributes
    ----------
    maxima : (resamples,) ndarray
    counts : (n_counted_draws, 19) ndarray
        N(u) of the first draws, as in `count_exceedances`.
    exceedances : list of tuple of ndarray
        The draw indices, columns and z of the entries with |z| ≥ `threshold`.
    """

    def __init__(self, term: ResampledTerm, threshold: float | None, n_counted_draws: int) -> None:
        self.maxima = np.zeros(len(term.draws), np.float32)
        self.counts = np.zeros((n_counted_draws, N_THRESHOLDS), int)
        self.exceedances = list[SparseEntries]()
        self._term, self._threshold = term, threshold
        has_enough_draws = len(term.draws) - n_counted_draws >= MIN_PRUNED_DRAWS
        self._interpolator = (
            PatchInterpolator(term.flips) if term.flips and has_enough_draws else None
        )
        self._n_failures = self._n_blocks_to_skip = 0

    def __getstate__(self) -> dict[str, object]:
        """Omit the draws, so that a worker returns only the statistics."""
        return {name: getattr(self, name) for name in ("maxima", "counts", "exceedances")}

    def add_block(self, chunks: Sequence[StandardisedChunk]) -> None:
        """Add several chunks. The more there are, the fewer patches are computed exactly."""
        n_counted, n_draws = len(self.counts), len(self.maxima)
        dense, interpolated = self._factorise_block(chunks)
        for chunk in chunks:
            self._reduce_range(chunk, 0, n_counted)
        for chunk in dense:
            self._reduce_range(chunk, n_counted, n_draws)
        for start in range(n_counted, n_draws, _PRUNED_DRAWS_PER_BATCH) if interpolated else ():
            self._prune_draws(interpolated, slice(start, start + _PRUNED_DRAWS_PER_BATCH))

    def _factorise_block(
        self, chunks: Sequence[StandardisedChunk]
    ) -> tuple[Sequence[StandardisedChunk], list[tuple[StandardisedChunk, Interpolation]]]:
        """Return the parts for the dense product, and the patches of low rank."""
        self._n_blocks_to_skip -= 1
        if not self._interpolator or self._n_blocks_to_skip >= 0:
            return chunks, []
        dense, interpolated = list[StandardisedChunk](), []
        for chunk in chunks:
            patches = chunk.split_patches(self._interpolator.patch_width)
            forms = [(x, self._interpolator.interpolate_patch(x.values)) for x in patches]
            interpolated += [(patch, form) for patch, form in forms if form]
            full_rank = [patch for patch, form in forms if not form]
            dense += [chunk] if len(full_rank) == len(patches) else full_rank
        # Rough maps are rough everywhere, so try again at growing intervals.
        self._n_failures = 0 if interpolated else self._n_failures + 1
        self._n_blocks_to_skip = 2**self._n_failures - 1
        return dense, interpolated

    def _reduce_range(self, chunk: StandardisedChunk, start: int, stop: int) -> None:
        """Compute the draws from `start` to `stop` exactly."""
        draws, (n_rows, width) = self._term.draws, chunk.values.shape
        tile_size = int(np.clip(n_rows, _MIN_DRAWS_PER_TILE, _MAX_DRAWS_PER_TILE))
        buffer = np.empty((tile_size, width), np.float32)
        for first in range(start, stop, tile_size):
            tile = slice(first, last := min(first + tile_size, stop))
            z = project_draws(draws[tile], chunk.values, buffer[: last - first])
            self._add_values(z, np.arange(first, last), chunk.columns)
            if len(counts := self.counts[tile]):
                counts += count_exceedances(z, len(np.atleast_2d(draws[0])))

    def _prune_draws(
        self, patches: list[tuple[StandardisedChunk, Interpolation]], batch: slice
    ) -> None:
        assert self._term.flips
        draws, scales = self._term.draws[batch], self._term.flips.scales[batch].astype(np.float32)
        estimates = np.vstack(
            [
                _estimate_maxima([form for _, form in group], draws)
                for group in batched(patches, _PATCHES_PER_PRODUCT, strict=False)
            ]
        )
        limits = np.array([[form.margin] for _, form in patches], np.float32) * scales + estimates
        # Each draw's most promising patch comes first, as its exact maximum rules out most others.
        is_best = np.arange(len(patches))[:, None] == estimates.argmax(axis=0)
        for is_eligible in (is_best, ~is_best):
            floors = np.minimum(self.maxima[batch], self._threshold or np.inf)
            for (patch, _), row in zip(patches, is_eligible & (limits >= floors), strict=True):
                needed = np.flatnonzero(row)
                for start in range(0, len(needed), _MAX_DRAWS_PER_TILE):
                    indices = needed[start : start + _MAX_DRAWS_PER_TILE]
                    z = project_draws(draws[indices], patch.values)
                    self._add_values(z, batch.start + indices, patch.columns)

    def _add_values(self, z: FloatArray, draw_indices: IntArray, columns: IntArray) -> None:
        maxima = np.maximum(z.max(axis=1), -z.min(axis=1))
        self.maxima[draw_indices] = np.maximum(self.maxima[draw_indices], maxima)
        if self._threshold and len(candidates := np.flatnonzero(maxima >= self._threshold)):
            flat_indices = np.flatnonzero(np.abs(z[candidates]) >= self._threshold)
            candidate_indices, positions = np.divmod(flat_indices, z.shape[1])
            rows = candidates[candidate_indices]
            entries = draw_indices[rows].astype(np.int32), columns[positions], z[rows, positions]
            self.exceedances.append(entries)


def _estimate_maxima(forms: list[Interpolation], draws: FloatArray) -> FloatArray:
    """Compute the interpolated max |z| of each patch in each draw, (n_patches, n_draws)."""
    skeleton, n_columns = np.hstack([form.skeleton for form in forms]), len(np.atleast_2d(draws[0]))
    edges = np.cumsum([form.skeleton.shape[1] for form in forms])[:-1]
    width = max(len(form.coefficients) + form.skeleton.shape[1] for form in forms)
    tile_size = max(1, _INTERPOLATED_VALUES_PER_TILE // (width * n_columns))
    maxima = np.empty((len(forms), len(draws)), np.float32)

    def reduce_scores(z: FloatArray) -> FloatArray:
        if n_columns > 1:
            z = np.linalg.norm([z[:, column::n_columns] for column in range(n_columns)], axis=0)
        return np.maximum(z.max(axis=0, initial=0), -z.min(axis=0, initial=0))

    for start in range(0, len(draws), tile_size):
        tile = slice(start, start + tile_size)
        all_scores = skeleton.T @ draws[tile].reshape(-1, len(skeleton)).T
        for row, form, scores in zip(maxima, forms, np.split(all_scores, edges), strict=True):
            row[tile] = np.maximum(reduce_scores(scores), reduce_scores(form.coefficients @ scores))
    return maxima
