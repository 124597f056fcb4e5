"""The best linear unbiased predictor of the term, and its cross-validation.

With K = XD⁻²Xᵀ = ŨΛ̃Ũᵀ and the variance explained R², the weights are w = D⁻²Xᵀa, where
a = Ũ diag(1/(R²·λ̃·m/V + 1 − R²)) Ũᵀy/σ̂. A row's score is wᵀx.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, stdtrit

from linproj_pipe.matrix.chunked import ChunkedMatrix, Chunks
from linproj_pipe.stats.model.decomposition import Decomposition
from linproj_pipe.stats.model.design import Design, Term
from linproj_pipe.stats.model.gram import Spectrum
from linproj_pipe.stats.model.groups import compute_group_means, select_unrelated_rows
from linproj_pipe.stats.model.vertex_mask import select_columns
from linproj_pipe.stats.prediction.subsets import RowSubset, compute_direction_variances
from linproj_pipe.utils.typing import FloatArray, IntArray

N_FOLDS = 5
_MIN_FOLD_DOF = 3
_MIN_USABLE_FOLDS = 3
_MIN_NORM = 1e-8


@dataclass(frozen=True)
class Prediction:
    """The accuracy of the weight map in rows that it was not fitted to.

    Attributes
    ----------
    r, ci_low, ci_high : float
        The mean of the folds' partial correlations of score and term, and its interval.
    planning_r : float or None
        r less the bias from requiring a positive `ci_low`, for the size of a replication. None
        unless `ci_low` is positive.
    scores : (n_rows,) ndarray
        Each row's score from the other folds, adjusted for the covariates and standardised within
        its fold. NaN in a fold that is too small, or in which the term is constant.
    folds : (n_rows,) ndarray
        Each row's fold, counted from 0.
    """

    r: float
    ci_low: float
    ci_high: float
    planning_r: float | None
    scores: FloatArray
    folds: IntArray


def fit_predictor(
    matrix: ChunkedMatrix,
    decomposition: Decomposition,
    observed: FloatArray,
    variance_fraction: float,
) -> tuple[FloatArray, FloatArray]:
    """Compute the weights and the rows' scores, in one pass.

    Parameters
    ----------
    matrix : (n_rows, n_features) ChunkedMatrix
    decomposition : Decomposition
    observed : (n_rows,) ndarray
        y/σ̂.
    variance_fraction : float
        R².

    Returns
    -------
    weights : (n_analysed,) ndarray
    scores : (n_rows,) ndarray
        wᵀx of each row as measured.
    """
    design, mask = decomposition.design, decomposition.vertex_mask.is_analysed
    eigenvalues, vectors = decomposition.correlation.eigenvalues, decomposition.correlation.vectors
    scaled_eigenvalues = eigenvalues * design.dof / eigenvalues.sum()
    variances = compute_direction_variances(scaled_eigenvalues, variance_fraction)
    dual_weights = vectors @ (observed @ vectors / variances)
    # They are orthogonal to the whitened C, so the maps need not be residualised.
    if design.whitening is not None:
        dual_weights = design.whitening @ dual_weights
    column_indices, norms = np.cumsum(mask) - 1, decomposition.norms

    def fit_range(chunks: Chunks) -> tuple[FloatArray, FloatArray]:
        weights, scores = [], np.zeros(len(dual_weights))
        for vertices, values in chunks:
            columns = np.asarray(select_columns(values, mask[vertices]), float)
            chunk_norms = norms[column_indices[vertices][mask[vertices]]]
            weights.append(dual_weights @ columns / chunk_norms**2)
            scores += columns @ weights[-1]
        return np.concatenate(weights), scores

    weights, scores = zip(*matrix.map_chunks(fit_range, "Weights"), strict=True)
    return matrix.restore_order(np.concatenate(weights), mask), np.sum(scores, axis=0)


def assign_folds(term: Term, design: Design, seed: int) -> IntArray:
    """Assign whole resampling units to folds, (n_rows,), stratified by their mean of the term."""
    rng, n_units = np.random.default_rng([seed, N_FOLDS]), design.n_units
    unit_means = compute_group_means(term.values, design.units).astype(np.float32)
    # The orientation makes the folds the same for either order of a contrast.
    orientation = 1 if unit_means[0] <= unit_means[np.argmax(unit_means != unit_means[0])] else -1
    ranks = np.lexsort((rng.random(n_units), orientation * unit_means)).argsort()
    strata = rng.permuted(np.tile(np.arange(N_FOLDS), (n_units // N_FOLDS + 1, 1)), axis=1)
    return strata.ravel()[ranks][design.units]


def cross_validate(
    decomposition: Decomposition, term: Term, fits_variance: bool, seed: int, alpha: float
) -> Prediction | None:
    """Refit the covariates, R² and the weights without each fold, from the Gram matrix alone.

    The folds' correlations are averaged, because the pooled correlation is biased below zero. With
    no effect, each pair of folds enters two correlations, so their mean has twice the variance of
    independent folds. The interval allows for that, and is conservative for a strong effect.

    Parameters
    ----------
    decomposition : Decomposition
    term : Term
        Of one column.
    fits_variance : bool
        Whether to estimate R². Otherwise it is 0, and the weights are z/D.
    seed : int
    alpha : float
        The error rate of the interval.

    Returns
    -------
    Prediction or None
        None if fewer than three folds have enough rows for the covariates.
    """
    design, spectrum = decomposition.design, decomposition.correlation
    folds = assign_folds(term, design, seed)
    scores, correlations = np.full(design.n_rows, np.nan), []
    influences = np.zeros(design.n_rows)
    for fold in range(N_FOLDS):
        test_rows, training_rows = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
        test_model = design.nuisance.select_rows(test_rows)
        if test_model.dof < _MIN_FOLD_DOF:
            continue
        weights = _fit_fold(spectrum, term.residuals, design, training_rows, fits_variance)
        predictions = spectrum.vectors @ (np.sqrt(spectrum.eigenvalues) * weights)
        columns = np.column_stack([predictions, term.residuals])[test_rows]
        residuals = test_model.residualize(columns)
        norms = np.linalg.norm(residuals, axis=0)
        if (norms <= _MIN_NORM * np.linalg.norm(columns, axis=0)).any():
            continue
        score, y = (residuals / norms).T
        correlations.append(r := score @ y)
        scores[test_rows] = score * np.sqrt(test_model.dof)
        inflation = np.sqrt(len(test_rows) / (test_model.dof - 2))
        influences[test_rows] = inflation * (score * y - r * (score**2 + y**2) / 2)
    if len(correlations) < _MIN_USABLE_FOLDS:
        return None
    r = float(np.clip(np.mean(correlations), 1e-12 - 1, 1 - 1e-12))
    se = np.sqrt(2) * np.linalg.norm(np.bincount(design.units, influences)) / len(correlations)
    fisher_r, fisher_se = np.arctanh(r), max(se / (1 - r**2), 1e-12)
    quantile = -stdtrit(max(1, design.n_units - N_FOLDS), alpha / 2)
    low, high = np.tanh(fisher_r + quantile * fisher_se * np.array([-1, 1])).tolist()
    # The mean of a normal error that is truncated at the limit of significance.
    excess = max(0, fisher_r / fisher_se - quantile)
    bias = fisher_se * np.exp(-(excess**2) / 2) / np.sqrt(2 * np.pi) / ndtr(excess)
    planning_r = float(np.tanh(fisher_r - bias)) if low > 0 and fisher_r > bias else None
    return Prediction(r, low, high, planning_r, scores, folds)


def _fit_fold(
    spectrum: Spectrum, y: FloatArray, design: Design, rows: IntArray, fits_variance: bool
) -> FloatArray:
    """Return the weights, (rank,), on the columns of ŨΛ̃^½, fitted to `rows`."""
    training = independent = RowSubset(spectrum, design.nuisance, y, rows)
    if design.has_dependent_rows:
        units = np.unique_inverse(design.units[rows]).inverse_indices
        independent = replace(training, rows=rows[select_unrelated_rows(units)])
    return training.compute_weights(independent.estimate_fraction() if fits_variance else 0)
