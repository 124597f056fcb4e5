"""A reference implementation of docs/methods.md in dense float64 algebra.

It shares no code with the package.
"""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
from scipy import linalg, stats


@dataclass(frozen=True)
class DenseModel:
    design: np.ndarray  # C, with the intercept
    hat: np.ndarray  # H
    m: int  # n − rank(C)
    x: np.ndarray  # (I − H) times the maps
    y: np.ndarray  # (I − H) times the phenotype
    adjusted_y: np.ndarray  # y/√(1 − h)
    sigma: float  # ‖y‖/√m
    standardised: np.ndarray  # XD⁻¹
    z: np.ndarray  # D⁻¹Xᵀy/σ̂
    beta: np.ndarray  # the minimum-norm estimate, X⁺y
    correlation: tuple  # the SVD of XD⁻¹: Ũ, √λ̃ and Γ̃ᵀ
    covariance: tuple  # the SVD of X: U, s and Γᵀ


def simulate_data(seed, n, p, n_covariates=0, signal=0.0):
    """Return thickness (n, p), a phenotype (n,) and covariates (n, n_covariates)."""
    rng = np.random.default_rng(seed)
    common_factor = rng.normal(size=(n, 1))
    covariates = rng.normal(size=(n, n_covariates))
    thickness = (
        2.5
        + 0.15 * common_factor
        + 0.05 * covariates @ rng.normal(size=(n_covariates, p))
        + rng.uniform(0.1, 0.3, p) * rng.normal(size=(n, p))
    )
    phenotype = signal * common_factor[:, 0] + covariates.sum(axis=1) + rng.normal(size=n)
    return thickness.astype(np.float32), phenotype, covariates


def draw_signs(seed, resamples, n):
    """Return the signs, (resamples, n), that the package draws for `n` resampling units."""
    return np.where(np.random.default_rng(seed).random((resamples, n)) < 0.5, -1.0, 1.0)


def compute_svd(matrix):
    """Truncate the SVD at the numerical rank, and make each map's sum positive."""
    left, singular_values, right = np.linalg.svd(matrix, full_matrices=False)
    is_nonzero = singular_values**2 > 1e-10 * singular_values[0] ** 2
    left, right = left[:, is_nonzero], right[is_nonzero]
    signs = np.sign(right.sum(axis=1))
    return left * signs, singular_values[is_nonzero], right * signs[:, None]


def fit_robust(thickness, phenotype, design, units):
    """Compute CR2 in its textbook form: one inverse root per unit, and Satterthwaite's dof."""
    design = np.column_stack([phenotype, design])
    inverse = np.linalg.pinv(design)
    residual_maker = np.eye(len(design)) - design @ inverse
    weights = np.zeros((units.max() + 1, len(design)))
    for unit, row in enumerate(weights):
        block = residual_maker[units == unit][:, units == unit]
        row[units == unit] = linalg.sqrtm(np.linalg.inv(block)) @ inverse[0, units == unit]
    slope = inverse[0] @ thickness
    se = np.linalg.norm(weights @ residual_maker @ thickness, axis=0)
    eigenvalues = np.linalg.eigvalsh(weights @ residual_maker @ weights.T)
    dof = eigenvalues.sum() ** 2 / (eigenvalues**2).sum()
    p = 2 * stats.t.sf(np.abs(slope / se), dof)
    return SimpleNamespace(slope=slope, se=se, dof=dof, p=p, q=stats.false_discovery_control(p))


def fit_model(thickness, phenotype, covariates) -> DenseModel:
    n = len(phenotype)
    design = np.column_stack([np.ones(n), covariates])
    hat = design @ np.linalg.pinv(design)
    m = n - np.linalg.matrix_rank(design)
    x = thickness - hat @ thickness
    y = phenotype - hat @ phenotype
    sigma = np.sqrt(y @ y / m)
    standardised = x / np.linalg.norm(x, axis=0)
    return DenseModel(
        design=design,
        hat=hat,
        m=m,
        x=x,
        y=y,
        adjusted_y=y / np.sqrt(np.maximum(1 - np.diag(hat), 1e-12)),
        sigma=sigma,
        standardised=standardised,
        z=standardised.T @ y / sigma,
        beta=np.linalg.pinv(x, rtol=1e-5) @ y,
        correlation=compute_svd(standardised),
        covariance=compute_svd(x),
    )


def flip_residuals(model: DenseModel, signs):
    """Apply the wild bootstrap's `signs`, (resamples, n). A row of equal signs gives ±y."""
    return np.where(np.ptp(signs, axis=1, keepdims=True), model.adjusted_y, model.y) * signs


def normalize_phenotypes(model: DenseModel, draws):
    """Stack y and the residualised `draws` as (1 + resamples, n), each scaled to ‖·‖² = m."""
    phenotypes = np.vstack([model.y, draws - draws @ model.hat])
    return phenotypes * np.sqrt(model.m) / np.linalg.norm(phenotypes, axis=1, keepdims=True)


def compute_p_of_first(series):
    """Compute the p-value of `series[0]`, the observed statistic, by its rank in `series`."""
    return np.mean(series >= series[0] - 1e-5 * np.abs(series[0]), axis=0)


def compute_global_test(model: DenseModel, phenotypes):
    """Return each component's statistics, (1 + resamples,), and the combined p-value."""
    vectors, singular_values, _ = model.correlation
    scores = phenotypes @ vectors
    components = {
        "leading": scores[:, :2] ** 2 @ singular_values[:2] ** 2,
        "tempered": scores**2 @ singular_values**0.5,
        "direction": np.abs(scores).max(axis=1),
        "vertex": np.abs(phenotypes @ model.standardised).max(axis=1),
    }
    p = [
        np.mean(series[None, :] >= series[:, None] * (1 - 1e-5), axis=1)
        for series in components.values()
    ]
    return components, compute_p_of_first(
        np.mean(np.tan(np.pi * (0.5 - np.minimum(p, 0.99))), axis=0)
    )
