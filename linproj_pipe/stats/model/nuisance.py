"""Regression on the nuisance covariates C, which include the intercept unless it is tested."""

from dataclasses import dataclass
from typing import Self

import numpy as np
lazy from scipy.sparse import csr_array

from linproj_pipe.matrix.row_blocks import list_row_blocks
from linproj_pipe.utils.errors import InputError
from linproj_pipe.utils.typing import FloatArray, IntArray, SparseArray

# The OLS t has m − 1 degrees of freedom.
MIN_DOF = 2
_MIN_SINGULAR_VALUE = 1e-10
# Above the rounding error of a column that was saved with seven digits.
_MIN_RELATIVE_RESIDUAL_NORM = 1e-6


@dataclass(frozen=True)
class NuisanceModel:
    """The column space of C, whose hat matrix is H = QQᵀ.

    Attributes
    ----------
    basis : (n_rows, rank) ndarray
        Q, with orthonormal columns.
    whitening : (n_rows, n_rows) csr_array or None
        Σ^(−½). If it is set, Q spans Σ^(−½)C.
    """

    basis: FloatArray
    whitening: SparseArray | None = None

    @classmethod
    def from_covariates(cls, covariates: FloatArray, has_intercept: bool = True) -> Self:
        """Build the model by a singular value decomposition of the covariates.

        Parameters
        ----------
        covariates : (n_rows, n_columns) ndarray
            They may be collinear. They are centred, so without an intercept the mean is tested at
            their average.
        has_intercept : bool
            Whether to add a constant column.

        Raises
        ------
        InputError
            If m = n − rank(C) is below `MIN_DOF`.
        """
        n_rows = len(covariates)
        intercept = np.full((n_rows, int(has_intercept)), n_rows**-0.5)
        columns = np.hstack([intercept, _normalise_columns(covariates)])
        vectors, singular_values, _ = np.linalg.svd(columns, full_matrices=False)
        basis = vectors[:, singular_values > _MIN_SINGULAR_VALUE]
        if n_rows - basis.shape[1] < MIN_DOF:
            raise InputError(
                f"Too few subjects: {n_rows}, for a model of rank {basis.shape[1]}. "
                f"At least {MIN_DOF} residual degrees of freedom are required."
            )
        return cls(basis)

    def apply_whitening(self, whitening: csr_array) -> Self:
        """Return the model of Σ^(−½)C, where `whitening` is Σ^(−½), (n_rows, n_rows)."""
        return type(self)(np.linalg.qr(whitening @ self.basis).Q, whitening)

    def select_rows(self, rows: IntArray) -> Self:
        """Return the model of the whitened C in `rows`, (n_selected,). Its rank may be lower."""
        vectors, singular_values, _ = np.linalg.svd(self.basis[rows], full_matrices=False)
        return type(self)(vectors[:, singular_values > _MIN_SINGULAR_VALUE])

    @property
    def dof(self) -> int:
        """m = n − rank(C)."""
        return int(self.basis.shape[0] - self.basis.shape[1])

    @property
    def leverage(self) -> FloatArray:
        """h, the diagonal of H, (n_rows,)."""
        return compute_column_norms(self.basis.T) ** 2

    def residualize(self, values: FloatArray) -> FloatArray:
        """Compute (I − H)·`values`.

        Parameters
        ----------
        values : (n_rows,) or (n_rows, n_columns) ndarray

        Returns
        -------
        residuals : ndarray of float64
            A new array of the same shape.
        """
        residuals = values.astype(np.float64)
        coefficients = self.basis.T @ residuals
        for rows in list_row_blocks(residuals.shape):
            residuals[rows] -= self.basis[rows] @ coefficients
        return residuals

    def residualize_observed(self, values: FloatArray) -> FloatArray:
        """Whiten measured `values`, (n_rows,) or (n_rows, n_columns), then `residualize` them."""
        return self.residualize(values if self.whitening is None else self.whitening @ values)

    def residualize_phenotype(self, phenotype: FloatArray) -> FloatArray:
        """Compute y, the residuals of the centred phenotype on C.

        Parameters
        ----------
        phenotype : (n_rows,) or (n_rows, n_columns) ndarray
            The columns may be collinear with one another, as a full set of indicators is.

        Returns
        -------
        residuals : (n_rows,) or (n_rows, q) ndarray
            For a matrix, an orthonormal basis of the residuals, where q is its centred rank.

        Raises
        ------
        InputError
            If the phenotype is constant, if any combination of its columns lies in the column
            space of C, or if they leave no residual degree of freedom.
        """
        if not np.ptp(phenotype, axis=0).any():
            raise InputError("The phenotype is the same for every subject.")
        if phenotype.ndim == 2:
            return self._residualize_columns(build_centred_basis(phenotype))
        centred = phenotype - phenotype.mean()
        residuals = self.residualize_observed(centred)
        if np.linalg.norm(residuals) <= _MIN_RELATIVE_RESIDUAL_NORM * np.linalg.norm(centred):
            raise InputError("The covariates explain the phenotype fully.")
        return residuals

    def _residualize_columns(self, columns: FloatArray) -> FloatArray:
        if (n_columns := columns.shape[1]) >= self.dof:
            raise InputError(
                f"Too few subjects: {len(columns):,} rows, for {n_columns} tested columns and "
                f"covariates of rank {self.basis.shape[1]}."
            )
        vectors, singular_values, _ = np.linalg.svd(
            self.residualize_observed(columns), full_matrices=False
        )
        if n_explained := np.count_nonzero(singular_values <= _MIN_RELATIVE_RESIDUAL_NORM):
            raise InputError(
                f"The covariates explain {n_explained} of the {n_columns} tested columns fully."
            )
        return vectors


def build_centred_basis(columns: FloatArray) -> FloatArray:
    """Build an orthonormal basis, (n_rows, rank), of the centred `columns`, (n_rows, n_columns)."""
    vectors, singular_values, _ = np.linalg.svd(_normalise_columns(columns), full_matrices=False)
    return vectors[:, singular_values > _MIN_RELATIVE_RESIDUAL_NORM]


def _normalise_columns(columns: FloatArray) -> FloatArray:
    """Centre the varying columns and give them norm 1, so that a rank doesn't depend on units."""
    centred = columns - columns.mean(axis=0)
    norms = np.linalg.norm(centred, axis=0)
    is_varying = norms > 1e-13 * np.linalg.norm(columns, axis=0)
    normalised: FloatArray = centred[:, is_varying] / norms[is_varying]
    return normalised


def compute_column_norms(matrix: FloatArray) -> FloatArray:
    """Compute the Euclidean norm of each column, without a temporary copy.

    Parameters
    ----------
    matrix : (n_rows, n_columns) ndarray

    Returns
    -------
    norms : (n_columns,) ndarray
    """
    norms: FloatArray = np.sqrt(np.einsum("ij,ij->j", matrix, matrix))
    return norms
