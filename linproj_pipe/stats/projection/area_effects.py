"""The effect on the mean of an area, with robust intervals: as a slope, Cohen's d and partial r."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from linproj_pipe.stats.model.design import Design, Term
from linproj_pipe.stats.model.nuisance import NuisanceModel, compute_column_norms
from linproj_pipe.stats.model.sandwich import Sandwich, build_unit_sum_matrix
from linproj_pipe.stats.projection.mean_correlation import MeanCorrelations, compute_influences
from linproj_pipe.utils.typing import FloatArray

# Relative to an area's values, a smaller residual is rounding error.
_MIN_RELATIVE_RESIDUAL = 1e-9


@dataclass(frozen=True)
class Intervals:
    """Estimates with pointwise intervals. Each field is (n_areas,), and NaN where undefined."""

    estimate: FloatArray
    se: FloatArray
    ci_low: FloatArray
    ci_high: FloatArray


@dataclass(frozen=True)
class AreaEffects:
    """The effect of one tested column on the means of several areas. All NaN for a joint term.

    Attributes
    ----------
    effect : Intervals
        The slope, in the measure's unit.
    d : Intervals
        Cohen's d: the difference of two groups, or the mean of one sample, over the unweighted
        residual standard deviation of the full model. NaN for any other term.
    r : Intervals
        The partial correlation of the area's mean with the term. NaN for one sample.
    """

    effect: Intervals
    d: Intervals
    r: Intervals


@dataclass(frozen=True)
class CohenScale:
    """The divisor that turns a slope into Cohen's d.

    Attributes
    ----------
    step : float
        The difference between the term's two values, or 1 for one sample.
    full_model : NuisanceModel
        The unweighted model of the covariates and the term.
    """

    step: float
    full_model: NuisanceModel

    @classmethod
    def from_term(cls, term: Term, design: Design) -> CohenScale | None:
        """Return the scale, or None unless the term is the intercept or has two values."""
        if term.is_joint or len(np.unique(term.values)) > 2:
            return None
        nuisance = design.unwhitened_nuisance
        residuals = nuisance.residualize(term.values)
        basis = np.column_stack([nuisance.basis, residuals / np.linalg.norm(residuals)])
        return cls(float(np.ptp(term.values)) or 1.0, NuisanceModel(basis))

    def compute_divisors(self, values: FloatArray) -> FloatArray:
        """Compute the residual SD over `step`, (n_columns,), of `values`, (n_rows, n_columns)."""
        norms = compute_column_norms(self.full_model.residualize(values))
        divisors: FloatArray = np.where(norms > 0, norms, np.nan) / np.sqrt(self.full_model.dof)
        return divisors / self.step


def estimate_area_effects(
    means: FloatArray, term: Term, design: Design, sandwich: Sandwich, alpha: float
) -> AreaEffects:
    """Apply the vertex-wise Wald test's interval to each area's means.

    The variance of d adds the influence of each resampling unit on the standard deviation.

    Parameters
    ----------
    means : (n_rows, n_areas) ndarray
        As measured. A column that the covariates explain gives NaN.
    term : Term
    design : Design
    sandwich : Sandwich
    alpha : float
        The error rate of the intervals.

    Returns
    -------
    AreaEffects
    """
    undefined = Intervals(*np.full((4, means.shape[1]), np.nan))
    if term.is_joint:
        return AreaEffects(undefined, undefined, undefined)
    residuals = design.nuisance.residualize_observed(means)
    norms = compute_column_norms(residuals)
    is_defined = norms > _MIN_RELATIVE_RESIDUAL * compute_column_norms(means)
    residuals[:, ~is_defined] = np.nan
    term_norm, direction = np.linalg.norm(term.residuals), sandwich.directions[:, 0]
    slopes = direction @ residuals / term_norm
    influences = sandwich.compute_unit_scores(residuals) / term_norm

    def build_intervals(estimate: FloatArray, influences: FloatArray) -> Intervals:
        se = compute_column_norms(influences) * (1 if sandwich.is_estimable else np.nan)
        margin = -stdtrit(sandwich.dof, alpha / 2) * se
        return Intervals(estimate, se, estimate - margin, estimate + margin)

    d = r = undefined
    if scale := CohenScale.from_term(term, design):
        divisors, squares = scale.compute_divisors(means), scale.full_model.residualize(means) ** 2
        fractions = squares / np.maximum(squares.sum(axis=0), 1e-300) - 1 / design.n_rows
        sd_influences = build_unit_sum_matrix(np.ones(design.n_rows), design.units) @ fractions / 2
        d = build_intervals(slopes / divisors, (influences - slopes * sd_influences) / divisors)
    if not design.tests_intercept:
        r = estimate_correlations(residuals, design, sandwich, alpha)
    return AreaEffects(build_intervals(slopes, influences), d, r)


def estimate_correlations(
    residuals: FloatArray, design: Design, sandwich: Sandwich, alpha: float
) -> Intervals:
    """Estimate the term's correlation with each of `residuals`, (n_rows, n_columns)."""
    standardised = residuals / compute_column_norms(residuals)
    r = sandwich.directions[:, 0] @ standardised
    influences = compute_influences(standardised, r * standardised**2, sandwich, design)
    intervals = MeanCorrelations(r, influences, np.ones(len(r)), sandwich, alpha)
    return Intervals(r, intervals.se, intervals.ci_low, intervals.ci_high)
