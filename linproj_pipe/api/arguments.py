"""Validation and conversion of the arguments of `analyse` and `smooth`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy import pandas as pd

from linproj_pipe.design.cell_checks import SUSPECT_CAUSES
from linproj_pipe.design.columns import is_possibly_categorical
from linproj_pipe.matrix.chunked import ChunkedMatrix, MatrixValues
from linproj_pipe.stats.checks.similarity import find_similar_pairs, select_sample_indices
from linproj_pipe.stats.checks.suspect_values import find_suspect_values
from linproj_pipe.stats.model.groups import factorize_labels
from linproj_pipe.surface.mesh import Mesh
from linproj_pipe.utils.errors import InputError, format_list
from linproj_pipe.utils.limits import MAX_DESIGN_VALUES, check_limit
from linproj_pipe.utils.typing import BoolArray, FloatArray, IntArray


def check_same_index(**arguments: Any) -> None:
    """Check that all pandas objects among `arguments` have the same index.

    Rows are matched by position, whereas pandas users expect alignment by label.

    Raises
    ------
    InputError
        If two indices differ in their labels or order.
    """
    indices = {name: value.index for name, value in arguments.items() if hasattr(value, "iloc")}
    if len({tuple(index) for index in indices.values()}) > 1:
        raise InputError(
            f"The index differs between {format_list(indices)}. Rows are matched by position, so "
            "put the subjects in the same order in each."
        )


def convert_matrix(thickness: Any) -> MatrixValues:
    """Convert `thickness` to an array. A Dask or masked array is returned unchanged.

    Returns
    -------
    (n_subjects, n_vertices) ndarray or dask.array.Array

    Raises
    ------
    InputError
        If it is empty, not two-dimensional or not numeric.
    """
    # Duck typing, because importing dask.array takes half a second.
    is_dask_array = hasattr(thickness, "dask") and hasattr(thickness, "chunksize")
    values = thickness if is_dask_array or np.ma.isMaskedArray(thickness) else np.asarray(thickness)
    if values.ndim != 2 or not values.size > 0 or values.dtype.kind not in "fiu":
        raise InputError(
            "thickness must be a subjects × vertices array of numbers, "
            f"not {values.dtype} of shape {values.shape}."
        )
    return values


def convert_numeric_columns(argument_name: str, values: Any, n_subjects: int) -> FloatArray:
    """Convert `values` to a finite float64 array of shape (n_subjects, n_columns)."""
    try:
        array: FloatArray = np.ma.asarray(values, dtype=np.float64).filled(np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{argument_name} must contain only numbers: {error}") from None
    if array.ndim not in (1, 2) or len(array) != n_subjects:
        raise InputError(
            f"{argument_name} has the shape {array.shape}, "
            f"but thickness has {n_subjects} subjects (rows)."
        )
    columns = np.column_stack([array])
    _check_missing_rows(argument_name, ~np.isfinite(columns).all(axis=1))
    return columns


def convert_vector(argument_name: str, values: Any, n_subjects: int) -> FloatArray:
    """Convert `values` to a float64 vector.

    Returns
    -------
    (n_subjects,) ndarray

    Raises
    ------
    InputError
        If it is not one finite number per subject.
    """
    columns = convert_numeric_columns(argument_name, values, n_subjects)
    if columns.shape[1] != 1:
        raise InputError(f"{argument_name} must be one column, not {columns.shape[1]}.")
    return columns[:, 0]


def convert_covariates(covariates: Any, n_subjects: int) -> FloatArray:
    """Convert `covariates` to a float64 matrix, dummy-coding a data frame's categories.

    Returns
    -------
    (n_subjects, n_columns) ndarray
        It has no columns if `covariates` is None or empty.

    Raises
    ------
    InputError
        For a wrong shape or a missing value. In a data frame, also for dates, numbers as text,
        undeclared category codes or too many levels.
    """
    if covariates is None or (np.size(covariates) == 0):
        return np.empty((n_subjects, 0))
    if hasattr(covariates, "iloc"):
        frame = pd.DataFrame(covariates).infer_objects()
        # Dummy coding would assign a missing value to the reference level.
        _check_missing_rows("covariates", frame.isna().any(axis=1).to_numpy())
        for name, column in frame.select_dtypes(["object", "string"]).items():
            if pd.to_numeric(column, errors="coerce").notna().any():
                raise InputError(
                    f"The covariate {name!r} contains numbers as text. Convert it with "
                    "pandas.to_numeric, or with astype('category') if they are labels."
                )
        _check_column_types(frame)
        categorical = frame.select_dtypes(["object", "string", "category"]).astype("category")
        level_count = sum(len(column.cat.categories) for _, column in categorical.items())
        check_limit("subjects × covariate levels", len(frame) * level_count, MAX_DESIGN_VALUES)
        covariates = pd.get_dummies(frame, drop_first=True)
    return convert_numeric_columns("covariates", covariates, n_subjects)


def _check_column_types(frame: pd.DataFrame) -> None:
    """Reject dates, and numbers that could be category codes, as the workflow does."""
    for name, column in frame.items():
        if column.dtype.kind == "M":
            raise InputError(
                f"The covariate {name!r} contains dates. Convert them to a number, such as the "
                "days since the first scan."
            )
        is_undeclared = column.dtype.kind in "iuf" and not str(name).startswith("I(")
        if is_undeclared and is_possibly_categorical(str(name), column.to_numpy(float)):
            raise InputError(
                f"The numbers in the covariate {name!r} could be category codes or quantities. "
                "For codes, convert it with astype('category'). For quantities, name the "
                f"column 'I({name})', or pass an array."
            )


def describe_similar_rows(
    matrix: ChunkedMatrix, unit_indices: IntArray, rows: IntArray
) -> list[str]:
    """Describe the near-duplicate scans that are in different resampling units.

    Parameters
    ----------
    matrix : (n_subjects, n_vertices) ChunkedMatrix
    unit_indices : (n_subjects,) ndarray of int
        Each row's resampling unit.
    rows : (n_subjects,) ndarray of int
        Each row's position among the caller's maps.

    Returns
    -------
    list of str
        One warning that names the pairs of rows, or an empty list.
    """
    sampled_columns = matrix.read_columns(select_sample_indices(matrix.n_vertices))
    pairs = [
        f"{rows[pair.first]} and {rows[pair.second]}"
        for pair in find_similar_pairs(sampled_columns)
        if pair.is_conclusive and unit_indices[pair.first] != unit_indices[pair.second]
    ]
    warning = (
        f"Rows {format_list(pairs)} are as similar as one person's or twins' scans, which makes "
        "p-values too small. If they are related, give them the same label in `families`."
    )
    return [warning] if pairs else []


def describe_suspect_values(phenotype: FloatArray, covariates: Any) -> list[str]:
    """Describe the missing-value codes and dominant outliers in the numeric columns.

    Parameters
    ----------
    phenotype : (n_subjects,) or (n_subjects, n_columns) ndarray
    covariates : (n_subjects, n_covariates) array_like, pandas.DataFrame or None
        As passed to `analyse`.

    Returns
    -------
    list of str
        One warning per affected column.
    """
    # The columns of a matrix may be a spline basis, in which extreme values are expected.
    columns = [("The phenotype", phenotype)] if phenotype.ndim == 1 else []
    if hasattr(covariates, "iloc"):
        numeric_frame = pd.DataFrame(covariates).infer_objects().select_dtypes("number")
        columns += [
            (f"The covariate {name!r}", column.to_numpy(float))
            for name, column in numeric_frame.items()
        ]
    else:
        matrix = convert_covariates(covariates, len(phenotype))
        columns += [(f"Covariate column {index}", column) for index, column in enumerate(matrix.T)]
    warnings = []
    for label, values in columns:
        if suspects := find_suspect_values(values):
            rows = suspects.indices
            value_list = format_list(f"{value:g}" for value in np.unique(values[rows]))
            warnings.append(
                f"{label} has {value_list} in row{'s' * (len(rows) > 1)} {format_list(rows)}, "
                f"which {SUSPECT_CAUSES[suspects.kind]}. "
                "It was analysed as given, and can invalidate the tests."
            )
    return warnings


def _check_missing_rows(argument_name: str, is_missing: BoolArray) -> None:
    if is_missing.any():
        raise InputError(
            f"{argument_name}: missing or infinite values in rows "
            f"{format_list(np.flatnonzero(is_missing))}. Drop those subjects from every argument."
        )


def convert_groups(argument_name: str, groups: Any, n_subjects: int) -> IntArray | None:
    """Convert family or block labels to indices, counted from 0 in order of first appearance.

    Returns
    -------
    (n_subjects,) ndarray of int or None
        None if `groups` is None.

    Raises
    ------
    InputError
        For a wrong shape or a missing label.
    """
    if groups is None:
        return None
    if np.shape(groups) != (n_subjects,):
        raise InputError(
            f"{argument_name} must contain one label per subject, with the shape "
            f"({n_subjects},), not {np.shape(groups)}."
        )
    labels = np.asarray(groups, dtype=object)
    _check_missing_rows(argument_name, pd.isna(labels))
    return factorize_labels(labels.tolist())


def convert_weight_maps(projections: Any, n_vertices: int) -> dict[str, FloatArray]:
    """Convert `projections` to weight maps. NaN and masked weights become 0.

    Raises
    ------
    InputError
        If it is not a mapping of numeric arrays of shape (n_vertices,) or (2, n_vertices), if a
        weight is infinite, or if the areas of a contrast overlap or have negative weights.
    """
    if not isinstance(projections, Mapping):
        raise InputError(
            "projections must be a dictionary of weight maps by name, "
            f"not {type(projections).__name__}."
        )
    maps = {}
    for name, values in projections.items():
        try:
            weights = np.ma.filled(np.asanyarray(values), 0)
        except ValueError:
            raise InputError(
                f"The two areas of the projection {name!r} differ in length."
            ) from None
        if (
            weights.shape not in ((n_vertices,), (2, n_vertices))
            or weights.dtype.kind not in "fiub"
        ):
            raise InputError(
                f"The projection {name!r} must be numeric, with the shape ({n_vertices},) or "
                f"(2, {n_vertices}), not {weights.dtype} of shape {weights.shape}."
            )
        if np.isinf(weights).any():
            raise InputError(f"The projection {name!r} has infinite weights.")
        maps[name] = weights = np.nan_to_num(weights.astype(float))
        if weights.ndim == 2 and (weights.min() < 0 or weights.all(axis=0).any()):
            raise InputError(
                f"The two areas of the projection {name!r} overlap, or have negative weights."
            )
    return maps


def convert_mesh(mesh: Any, n_vertices: int) -> Mesh:
    """Convert a pair of coordinates, (n_vertices, 3), and triangles, (n_faces, 3), to a Mesh.

    Raises
    ------
    InputError
        For a wrong shape, a non-finite coordinate, or an invalid vertex index.
    """
    try:
        coordinates, faces = map(np.asarray, mesh)
        is_valid = coordinates.shape == (n_vertices, 3) and bool(np.isfinite(coordinates).all())
        is_valid = is_valid and faces.shape[1:] == (3,) and faces.dtype.kind in "iu"
        if is_valid and faces.min() >= 0 and faces.max() < n_vertices:
            return Mesh(coordinates, faces.astype(np.int32))
    except TypeError, ValueError:
        pass
    raise InputError(
        f"mesh must be a pair of finite coordinates, ({n_vertices}, 3), and triangles, "
        f"(n_faces, 3), with integer vertex indices from 0 to {n_vertices - 1}."
    )


def convert_atlas(atlas: ArrayLike, n_vertices: int) -> IntArray:
    """Convert `atlas` to region numbers.

    Returns
    -------
    (n_vertices,) ndarray of int
        0 for a vertex in no region.

    Raises
    ------
    InputError
        If it is not one integer per vertex.
    """
    labels = np.asarray(atlas)
    if labels.shape != (n_vertices,) or labels.dtype.kind not in "iu":
        raise InputError(
            f"atlas must contain one integer per vertex, with the shape ({n_vertices},), "
            f"not {labels.dtype} of shape {labels.shape}."
        )
    return np.maximum(labels, 0)  # nibabel reads unlabelled vertices as -1


def convert_mask(mask: ArrayLike | None, n_vertices: int) -> BoolArray:
    """Convert `mask` to a boolean array.

    Returns
    -------
    (n_vertices,) ndarray of bool
        True everywhere if `mask` is None.

    Raises
    ------
    InputError
        If it is not one boolean, 0 or 1 per vertex.
    """
    values = np.ones(n_vertices) if mask is None else np.asarray(mask)
    if values.shape != (n_vertices,) or not np.isin(values, (0, 1)).all():
        raise InputError(
            f"mask must contain one boolean (or 0 or 1) for each of the {n_vertices} vertices."
        )
    return values.astype(bool)
