"""Gaussian smoothing along the surface, as heat diffusion for the time t = FWHM²/(16 ln 2)."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.sparse import csr_array, diags_array, eye_array
from scipy.special import ive

from linproj_pipe.matrix.missing import has_data
from linproj_pipe.surface.mesh import Mesh
from linproj_pipe.surface.spatial_order import compute_spatial_order
from linproj_pipe.utils.typing import BoolArray, FloatArray

# A few sliver triangles would determine the series length, so diffusion is slowed at the vertices
# whose eigenvalue bound exceeds this quantile.
_SLIVER_QUANTILE = 0.99
_SERIES_TOLERANCE = 1e-6
_BATCH_SIZE = 32
# A block of the recurrence stays in the CPU cache between its steps.
_VERTICES_PER_BLOCK = 4096


class Smoother:
    """The heat kernel exp(−tL) of the cotangent Laplacian L, restricted to a mask.

    The boundary has zero flux, so a constant map is unchanged.

    Parameters
    ----------
    surface : Mesh
    mask : (n_vertices,) ndarray of bool
        Vertices outside the mask keep their values.
    fwhm : float
        The full width at half maximum, in the unit of the coordinates after `area_scale`.
    """

    def __init__(self, surface: Mesh, mask: BoolArray, fwhm: float) -> None:
        # The stiffness is dimensionless, so `area_scale` rescales distances via the areas alone.
        masked_surface = replace(surface, faces=surface.faces[mask[surface.faces].all(axis=1)])
        order = compute_spatial_order([surface.coordinates])
        self._vertices = order[masked_surface.areas[order] > 0]
        stiffness = _build_stiffness_matrix(masked_surface)[self._vertices][:, self._vertices]
        areas, row_norms = masked_surface.areas[self._vertices], abs(stiffness).sum(axis=1)
        # Gershgorin's bound on the Laplacian's eigenvalues.
        max_eigenvalue = np.quantile(row_norms / areas, _SLIVER_QUANTILE) if len(areas) else 1
        laplacian = diags_array(1 / np.maximum(areas, row_norms / max_eigenvalue)) @ stiffness
        # exp(−tL) as a Chebyshev series in I − 2L/max_eigenvalue, with Bessel coefficients.
        recurrence = csr_array(
            2 * eye_array(len(areas)) - 4 / max_eigenvalue * laplacian, dtype="f4"
        )
        blocks = (
            slice(x, x + _VERTICES_PER_BLOCK) for x in range(0, len(areas), _VERTICES_PER_BLOCK)
        )
        self._recurrence_blocks = [(block, recurrence[block]) for block in blocks]
        scaled_time = max_eigenvalue / 2 * fwhm**2 / (16 * np.log(2))
        coefficients = 2 * ive(np.arange(12 + 6 * np.sqrt(scaled_time)), scaled_time)
        coefficients[0] /= 2
        coefficients = coefficients[: max(2, np.count_nonzero(coefficients > _SERIES_TOLERANCE))]
        self._coefficients = (coefficients / coefficients.sum()).astype(np.float32)

    def smooth_maps(
        self, maps: FloatArray, zero_is_data: bool = False, threads: int = 1
    ) -> FloatArray:
        """Smooth each map. A missing value stays missing, and has no weight in its neighbours.

        Parameters
        ----------
        maps : (n_scans, n_vertices) ndarray
        zero_is_data : bool
            If False, zeros are missing values, as non-finite values always are.
        threads : int

        Returns
        -------
        (n_scans, n_vertices) ndarray of float32
        """
        self.smooth_in_place(smoothed := maps.astype(np.float32), zero_is_data, threads)
        return smoothed

    def smooth_in_place(self, maps: FloatArray, zero_is_data: bool, threads: int = 1) -> None:
        """Overwrite float32 `maps` with the result of `smooth_maps`."""
        batches = (maps[x : x + _BATCH_SIZE] for x in range(0, len(maps), _BATCH_SIZE))
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(partial(self._smooth_batch, zero_is_data=zero_is_data), batches))

    def _smooth_batch(self, maps: FloatArray, zero_is_data: bool) -> None:
        """Smooth `maps` in place. Each diffused pattern of missing values gives weights."""
        values = maps.take(self._vertices, axis=1)
        present = has_data(values, zero_is_data)
        keys = [None if row.all() else np.packbits(row).tobytes() for row in present]
        row_by_pattern = {key: row for row, key in enumerate(keys) if key}
        rows = np.empty((len(maps) + len(row_by_pattern), values.shape[1]), np.float32)
        rows[len(maps) :] = present[list(row_by_pattern.values())]
        means = []
        for row, row_values, is_present in zip(rows, values, present, strict=False):
            row[:] = np.where(is_present, row_values, 0)
            # Centre each map, so that float32 rounding does not change its mean.
            means.append(float(row.sum(dtype=np.float64)) / max(1, int(is_present.sum())))
            row -= np.float32(means[-1]) * is_present
        self._diffuse_maps(rows)
        weights = dict(zip(row_by_pattern, rows[len(maps) :], strict=True))
        for index, (key, is_present) in enumerate(zip(keys, present, strict=True)):
            diffused = rows[index] / np.where(is_present, weights[key], 1) if key else rows[index]
            maps[index, self._vertices] = np.where(
                is_present, diffused + means[index], values[index]
            )

    def _diffuse_maps(self, maps: FloatArray) -> None:
        """Diffuse `maps`, (n_maps, n_active), in place, by Chebyshev's recurrence."""
        previous, current, total = np.empty((3, *maps.shape[::-1]), np.float32)
        for block, _ in self._recurrence_blocks:
            current[block] = maps[:, block].T
        np.multiply(current, self._coefficients[0], out=total)
        for step, coefficient in enumerate(self._coefficients[1:]):
            for block, matrix in self._recurrence_blocks:
                product, following = matrix @ current, previous[block]
                if step:
                    np.subtract(product, following, out=following)
                else:
                    np.divide(product, 2, out=following)
                total[block] += np.multiply(following, coefficient, out=product)
            previous, current = current, previous
        for block, _ in self._recurrence_blocks:
            maps[:, block] = total[block].T


def _build_stiffness_matrix(surface: Mesh) -> csr_array:
    """Weight each edge by half the sum of the cotangents of its opposite angles."""
    corners = surface.coordinates.astype(np.float64)[surface.faces]
    next_edges, previous_edges = (np.roll(corners, shift, axis=1) - corners for shift in (-1, 1))
    cross_norms = np.linalg.norm(np.cross(next_edges, previous_edges), axis=2)
    half_cotangents = np.sum(next_edges * previous_edges, axis=2) / np.where(
        cross_norms > 1e-12, 2 * cross_norms, np.inf
    )
    opposite_edges = tuple(np.roll(surface.faces, shift, axis=1).ravel() for shift in (-1, 1))
    directed = csr_array(
        (half_cotangents.ravel(), opposite_edges), shape=(len(surface.coordinates),) * 2
    )
    conductance = directed + directed.T
    return csr_array(diags_array(conductance.sum(axis=1)) - conductance)
