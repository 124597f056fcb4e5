"""The null draws that all statistics share: a wild bootstrap or permutations of the residuals y."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from linproj_pipe.stats.model.design import Design, Term
from linproj_pipe.stats.model.sandwich import adjust_for_leverage
from linproj_pipe.utils.typing import BoolArray, FloatArray, IntArray

_ELEMENTS_PER_BATCH = 2**17
_VECTORS_PER_PANEL = 512
_ROWS_PER_PRODUCT = 1000
_MIN_EIGENVALUE = 1e-12

# Maps (rng, n_draws) to a new array, (n_draws, q, n_rows), and whether each draw is replaced by ±y.
# It consumes one uniform number per unit and draw, so that no draw depends on the batch size.
type _Sampler = Callable[[np.random.Generator, int], tuple[FloatArray, BoolArray]]


@dataclass(frozen=True)
class SignFlips:
    """The structure of the wild bootstrap: for x ⟂ C, xᵀy* is N Σ_f ±v_fᵀx_f.

    Attributes
    ----------
    adjusted : (q, n_rows) ndarray
        v, the vector whose signs are flipped.
    unit_indices : (n_rows,) ndarray or None
        Each row's unit f. None if each row is a unit.
    scales : (resamples,) ndarray
        The spectral norm of each draw's normalisation N. Infinite where the draw was replaced by y.
    """

    adjusted: FloatArray
    unit_indices: IntArray | None
    scales: FloatArray


@dataclass(frozen=True)
class ResampledTerm:
    """The observed term and its null draws, each orthogonal to C and scaled to ‖·‖² = m.

    The q columns of a joint term are also orthogonal to one another.

    Attributes
    ----------
    sigma : float
        σ̂ = ‖y‖/√m.
    observed : (n_rows,) or (q, n_rows) ndarray
        y/σ̂.
    draws : (resamples, n_rows) or (resamples, q, n_rows) ndarray of float32
        y*, one per row.
    flips : SignFlips or None
        None if the draws are permutations.
    """

    sigma: float
    observed: FloatArray
    draws: FloatArray
    flips: SignFlips | None

    @property
    def is_joint(self) -> bool:
        return self.observed.ndim == 2

    def project_observed(self, columns: FloatArray) -> FloatArray:
        """Apply `project_draws` to `observed` alone, which gives (n_columns,) values."""
        scores: FloatArray = project_draws(self.observed[None], columns)[0]
        return scores

    def compute_scores(self, vectors: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Compute v_jᵀy/σ̂ and v_jᵀy*. These are the scores W_j for Ũ, and T_j for U.

        For a joint term they have no sign: see `project_draws`.

        Parameters
        ----------
        vectors : (n_rows, n_vectors) ndarray
            The v_j, as columns.

        Returns
        -------
        observed_scores : (n_vectors,) ndarray
        null_scores : (n_vectors, resamples) ndarray of float32
        """
        null_scores = np.empty((vectors.shape[1], len(self.draws)), np.float32)
        # Panels avoid a float32 copy of all the eigenvectors.
        for start in range(0, len(null_scores), _VECTORS_PER_PANEL):
            panel = slice(start, start + _VECTORS_PER_PANEL)
            panel_vectors = vectors[:, panel].astype(np.float32)
            project_draws(self.draws, panel_vectors, null_scores[panel].T)
        return self.project_observed(vectors), null_scores


def project_draws(
    draws: FloatArray, columns: FloatArray, out: FloatArray | None = None
) -> FloatArray:
    """Compute xᵀy* for each draw and column x. For a joint term, compute ‖Y*ᵀx‖.

    That norm is the root of the sum of the q squared scores, and is the same for any coding.

    Parameters
    ----------
    draws : (n_draws, n_rows) or (n_draws, q, n_rows) ndarray
    columns : (n_rows, n_columns) ndarray
    out : (n_draws, n_columns) ndarray, optional

    Returns
    -------
    (n_draws, n_columns) ndarray
    """
    if out is None:
        out = np.empty((len(draws), columns.shape[1]), np.result_type(draws, columns))
    if draws.ndim == 2:
        np.matmul(draws, columns, out=out)
        return out
    batch_size = max(1, _ROWS_PER_PRODUCT // draws.shape[1])
    for start in range(0, len(draws), batch_size):
        batch = draws[start : start + batch_size]
        scores = (batch.reshape(-1, len(columns)) @ columns).reshape(*batch.shape[:2], -1)
        np.sqrt(np.einsum("dqj,dqj->dj", scores, scores), out=out[start : start + batch_size])
    return out


def resample_term(
    term: Term, design: Design, resamples: int, seed: int, permutes: bool = False
) -> ResampledTerm:
    """Draw y* = √m (I − H)v/‖(I − H)v‖, where H is the hat matrix of C.

    In the wild bootstrap, v_f = ±(I − H_ff)^(−½) y_f, with one random sign per resampling unit f.
    With `permutes`, v is a permutation of y within the design's blocks (Dekker et al. 2007).
    The columns of a joint term get the same signs or permutation, and are then orthonormalised.
    """
    target_norm = np.sqrt(design.dof)
    sigma = float(np.linalg.norm(term.residuals) / np.sqrt(term.n_columns) / target_norm)
    observed = np.ascontiguousarray(term.residuals.T) / sigma
    observed_columns = np.atleast_2d(observed)
    adjusted = adjust_for_leverage(observed_columns.T, design.nuisance.basis, design.unit_indices).T
    draw_batch = (
        _make_permutation_sampler(observed_columns, design)
        if permutes
        else _make_sign_flip_sampler(adjusted, observed_columns, design)
    )

    rng, basis = np.random.default_rng(seed), design.nuisance.basis
    draws, scales = np.empty((resamples, *observed_columns.shape), np.float32), np.empty(resamples)
    batch_size = max(1, _ELEMENTS_PER_BATCH // observed.size)
    for start in range(0, resamples, batch_size):
        batch = slice(start, start + batch_size)
        sampled, is_replaced = draw_batch(rng, len(draws[batch]))
        vectors = sampled.reshape(-1, design.n_rows)
        vectors -= vectors @ basis @ basis.T
        draw_scales = _orthonormalise_draws(
            vectors.reshape(sampled.shape), observed_columns, draws[batch]
        )
        scales[batch] = np.where(is_replaced, np.inf, draw_scales)
    flips = None if permutes else SignFlips(adjusted, design.unit_indices, scales)
    return ResampledTerm(sigma, observed, draws.reshape(resamples, *observed.shape), flips)


def _orthonormalise_draws(
    residuals: FloatArray, observed: FloatArray, out: FloatArray
) -> FloatArray:
    """Write √m (YᵀY)^(−½)Yᵀ to `out`, for each Yᵀ in `residuals`, (n_draws, q, n_rows).

    Return the spectral norm of each factor, or infinity for a singular draw.
    """
    dof = observed[0] @ observed[0]
    if len(observed) == 1:
        eigenvalues = np.vecdot(residuals, residuals) / dof
        factors = np.maximum(eigenvalues, _MIN_EIGENVALUE) ** -0.5
        np.multiply(residuals, factors[..., None], out=out)
    else:
        eigenvalues, vectors = np.linalg.eigh(residuals @ residuals.mT / dof)
        factors = np.maximum(eigenvalues, _MIN_EIGENVALUE) ** -0.5
        out[:] = (vectors * factors[:, None]) @ vectors.mT @ residuals
    # A draw of group indicators can lose rank. Substituting y makes it a tie, which is
    # conservative.
    is_singular = eigenvalues[:, 0] < _MIN_EIGENVALUE
    out[is_singular] = observed
    norms: FloatArray = np.where(is_singular, np.inf, factors[:, 0])
    return norms


def _make_sign_flip_sampler(adjusted: FloatArray, observed: FloatArray, design: Design) -> _Sampler:
    """Build the wild bootstrap: one sign per resampling unit, on leverage-adjusted residuals."""
    units, n_units = design.unit_indices, design.units.max() + 1

    def draw_sign_flips(rng: np.random.Generator, n_draws: int) -> tuple[FloatArray, BoolArray]:
        signs = rng.random((n_draws, 1, n_units))
        np.copysign(1.0, np.subtract(signs, 0.5, out=signs), out=signs)
        flipped = (signs if units is None else signs[..., units]) * adjusted
        # Equal signs must reproduce ±y, so that N units give no p below 2^(1−N).
        has_equal_signs = np.abs(signs[:, 0].sum(axis=1)) == n_units
        flipped[has_equal_signs] = signs[has_equal_signs, :, :1] * observed
        return flipped, has_equal_signs

    return draw_sign_flips


def _make_permutation_sampler(observed: FloatArray, design: Design) -> _Sampler:
    """Build Dekker's scheme, which permutes the term's residuals within blocks."""
    blocks = np.zeros(design.n_rows, int) if design.block_indices is None else design.block_indices
    inverse_order = np.argsort(np.argsort(blocks, kind="stable"))

    def draw_permutations(rng: np.random.Generator, n_draws: int) -> tuple[FloatArray, BoolArray]:
        order = np.argsort(blocks + rng.random((n_draws, len(blocks))) / 2, axis=1)
        return observed[:, order[:, inverse_order]].swapaxes(0, 1), np.zeros(n_draws, bool)

    return draw_permutations
