"""`analyse` and `smooth`: the workflow's analysis and smoothing as functions on arrays."""

import os
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy import pandas as pd

from linproj_pipe.api import arguments
from linproj_pipe.api.maps import convert_maps
from linproj_pipe.api.models import CallModel, ModelArguments, build_array_model
from linproj_pipe.api.replication import convert_discovery
from linproj_pipe.api.result import SummarisedResult
from linproj_pipe.matrix.chunked import ChunkedMatrix, limit_blas_threads
from linproj_pipe.stats.fitted_design import FittedDesign
from linproj_pipe.stats.model.null_reduction import MIN_PRUNED_DRAWS
from linproj_pipe.stats.options import (
    DEFAULT_CLUSTER_P,
    SMOOTHING_MASK_ERROR,
    ClusterOptions,
    InferenceOptions,
    Thresholds,
)
from linproj_pipe.surface.smoothing import Smoother
from linproj_pipe.utils.errors import InputError
from linproj_pipe.utils.limits import (
    DEFAULT_ALPHA,
    DEFAULT_RESAMPLES,
    DEFAULT_SEED,
    MAX_FWHM,
    MAX_RESAMPLED_VALUES,
    check_limit,
    check_size,
)
from linproj_pipe.utils.typing import FloatArray
lazy from linproj_pipe.api.table_models import build_table_model


def analyse(
    thickness: Any,
    phenotype: ArrayLike | str | None,
    covariates: ArrayLike | pd.DataFrame | Sequence[str] | None = None,
    resamples: int = DEFAULT_RESAMPLES,
    seed: int = DEFAULT_SEED,
    *,
    data: pd.DataFrame | None = None,
    contrast: Sequence[Hashable] | None = None,
    interaction: str | None = None,
    interaction_contrast: Sequence[Hashable] | None = None,
    subset: Mapping[str, Any] | None = None,
    alpha: float = DEFAULT_ALPHA,
    mask: Any = None,
    atlas: Any = None,
    projections: Mapping[str, Any] | None = None,
    families: ArrayLike | str | None = None,
    subjects: ArrayLike | str | None = None,
    time: ArrayLike | str | None = None,
    variance_groups: ArrayLike | str | None = None,
    resampling: str = "flip",
    blocks: ArrayLike | str | None = None,
    differences: bool = False,
    thresholds: Thresholds | None = None,
    mesh: Any = None,
    clusters: Sequence[str] = (),
    cluster_p: float = DEFAULT_CLUSTER_P,
    replicates: SummarisedResult | ArrayLike | None = None,
    measure: str | None = None,
    unit: str | None = None,
    threads: int | None = None,
) -> SummarisedResult:
    """Relate a phenotype to every vertex at once (Azriel and Schwartzman 2020).

    Parameters
    ----------
    thickness : (n_subjects, n_vertices) array_like, dask.array.Array or SurfaceImage
        The maps. A vertex is excluded if it is constant, or missing in any subject. Non-finite
        values are missing, and so are zeros unless `differences` is true. nilearn's SurfaceImage,
        or a list of them, brings its mesh. The named columns of a data frame are parcels.
    phenotype : (n_subjects,) or (n_subjects, n_columns) array_like, or None
        The tested variable, in the row order of `thickness`. Code two groups as 0 (reference)
        and 1. None selects the one-sample test of a zero mean, which needs `differences`.
        The columns of a matrix are tested jointly, and the statistics then have no sign.
    covariates : (n_subjects, n_covariates) array_like or pandas.DataFrame, optional
        The nuisance covariates, without the intercept. In a data frame, text and categorical
        columns are dummy-coded, and numeric columns enter linearly. A column of numbers that
        could be category codes, such as sites 1, 2 and 3, must be categorical or named `I(name)`.
    resamples : int
        The number of null draws.
    seed : int
        The seed of the null draws.
    data : pandas.DataFrame, optional
        One row per map. `phenotype`, `covariates`, `time` and the labels are then the names of its
        columns, or terms such as "bs(age, df=4)". As in the workflow, its cells are checked, and
        rows that lack a value are left out.
    interaction, interaction_contrast, subset : optional
        As in the config. They need `data`.
    contrast : sequence, optional
        The groups, with the reference first. `phenotype` then holds each row's label. Three or
        more get an omnibus test, and each pair's result is in `pairs`.
    alpha : float
        The error rate of tests, thresholds and intervals.
    mask : (n_vertices,) array_like of bool or SurfaceImage, optional
        The vertices that may be analysed. By default all, or on fs_LR its cortex.
    atlas : str, (n_vertices,) array_like, SurfaceImage or tuple, optional
        "desikan" or "hcp-mmp"; each vertex's region name, or its number with 0 or less for none;
        or a pair of numbers and their names. The default is the atlas of a built-in template.
    projections : mapping of str to (n_vertices,) or (2, n_vertices) array_like, optional
        Named weight maps, which get the same estimates as regions. A pair of disjoint masks is a
        contrast: the first area minus the second.
    families : (n_subjects,) array_like, optional
        Family labels. Subjects with the same label are resampled as one unit.
    subjects : (n_subjects,) array_like, optional
        Subject labels, for repeated measures. Each row of every argument is then one scan.
    time : (n_subjects,) array_like, optional
        Each scan's time, which gives each subject a random slope. It needs `subjects`.
    variance_groups : (n_subjects,) array_like, optional
        The labels of groups that each get their own variance. The default is the groups of the
        phenotype, if there are three or more, or with `subjects`, two or more.
    resampling : {"flip", "permutation"}
        The wild bootstrap by sign flips, or permutation of the phenotype's residuals.
    blocks : (n_subjects,) array_like, optional
        The labels of the blocks within which subjects are permuted. Only for "permutation".
    differences : bool
        Whether zero is a valid value rather than missing, as in maps of change or asymmetry.
    thresholds : Thresholds, optional
        The thresholds and operators of the thresholded maps.
    mesh : str, nilearn.surface.PolyMesh or tuple, optional
        A template, such as "fsaverage5"; nilearn's mesh; or the coordinates, (n_vertices, 3), and
        triangles, (n_faces, 3), of both hemispheres. With it, clusters are found.
    clusters : str or sequence of str
        The cluster tests: any of "extent", "mass" and "tfce". They need `mesh`.
    cluster_p : float
        The cluster-forming threshold of "extent" and "mass", as a two-sided p of the OLS t.
    replicates : SummarisedResult or (n_vertices,) array_like, optional
        An analysis of other subjects, or its `weights`, to test one-sided in these. The phenotype
        must be one column, coded in the same direction.
    measure, unit : str, optional
        What the maps hold, for figures and sentences. By default, thickness in mm.
    threads : int, optional
        The number of threads. By default, one per core that the process may use.

    Returns
    -------
    SummarisedResult
        The maps, projections and tests, and their `summary`. docs/python.md lists the fields.

    Raises
    ------
    InputError
        A `ValueError` that names the invalid argument.
    """
    if not all(isinstance(value, Integral) for value in (resamples, seed, threads or 1)):
        raise InputError(
            "resamples, seed and threads must be integers, "
            f"not {resamples!r}, {seed!r} and {threads!r}."
        )
    if not all(isinstance(value, Real) for value in (alpha, cluster_p)):
        raise InputError(f"alpha and cluster_p must be numbers, not {alpha!r} and {cluster_p!r}.")
    if not isinstance(thresholds, Thresholds | None):
        raise InputError(
            f"thresholds must be a linproj_pipe.Thresholds, not {type(thresholds).__name__}."
        )
    options = InferenceOptions(
        resamples=resamples,
        seed=seed,
        alpha=alpha,
        resampling=resampling,
        thresholds=thresholds or Thresholds(),
    )
    is_one_sample = phenotype is None
    options.check_design(
        families=families is not None and families is not False,
        blocks=blocks is not None,
        one_sample=is_one_sample,
        whitened=(subjects is not None and subjects is not False) or variance_groups is not None,
    )
    if is_one_sample and not differences:
        raise InputError(
            "phenotype is None. For a one-sample analysis of maps of change or asymmetry, "
            "pass differences=True."
        )
    if threads is None:
        threads = os.process_cpu_count() or 1
    if threads < 1:
        raise InputError(f"threads must be 1 or more, not {threads}.")
    given = ModelArguments(
        *(phenotype, covariates, contrast, interaction, interaction_contrast, subset),
        *(families, subjects, time, variance_groups, blocks, differences),
    )
    arguments.check_same_index(thickness=thickness, data=data, **vars(given))
    maps = convert_maps(thickness, mesh, mask, atlas, measure, unit)
    matrix = ChunkedMatrix(maps.values, threads, zero_is_data=differences)
    check_size(n_rows := matrix.n_rows, matrix.n_vertices, resamples)
    spatial = maps.build_spatial_options(projections, ClusterOptions(clusters, cluster_p))

    def run_test(model: CallModel) -> SummarisedResult:
        fitted = FittedDesign.fit(matrix, model.design, maps.space.mask)
        if options.resamples >= MIN_PRUNED_DRAWS and not options.uses_permutation:
            fitted = replace(fitted, matrix=replace(matrix, vertex_order=maps.vertex_order))
        return SummarisedResult(fitted.test_term(model.term, options, spatial), model, maps)

    with limit_blas_threads(threads):
        model = (
            build_array_model(given, n_rows, options)
            if data is None
            else build_table_model(given, data, n_rows, options)
        )
        n_values = model.term.residuals.size * resamples
        check_limit("subjects × tested columns × resamples", n_values, MAX_RESAMPLED_VALUES)
        weights = convert_discovery(replicates, model.term.values, maps.space)
        spatial = replace(spatial, discovery_weights=weights)
        if len(model.rows) < n_rows:
            matrix = matrix.select_rows(model.rows)
        result = run_test(model)
        warnings = arguments.describe_similar_rows(matrix, model.design.units, model.rows)
        if data is None:
            warnings += arguments.describe_suspect_values(model.term.values, covariates)
        result.add_row_warnings(warnings)
        result.add_pairs({levels: run_test(pair) for levels, pair in model.pairs.items()})
        return result


def smooth(
    thickness: ArrayLike,
    mesh: tuple[ArrayLike, ArrayLike],
    fwhm: float,
    *,
    mask: ArrayLike | None = None,
    differences: bool = False,
) -> FloatArray:
    """Smooth maps along a mesh by heat diffusion, for the time FWHM²/(16 ln 2).

    Parameters
    ----------
    thickness : (n_subjects, n_vertices) array_like
        The maps. Missing values stay missing, and don't contribute to their neighbours.
    mesh : tuple of (n_vertices, 3) array_like and (n_faces, 3) array_like of int
        The coordinates and triangles of a folded surface, in millimetres.
    fwhm : float
        The full width at half maximum of the kernel, in millimetres.
    mask : (n_vertices,) array_like of bool, optional
        The vertices within which to smooth. By default, all. Required with `differences`.
    differences : bool
        Whether zero is a valid value rather than missing.

    Returns
    -------
    (n_subjects, n_vertices) ndarray of float32

    Raises
    ------
    InputError
        A `ValueError` that names the invalid argument.
    """
    values = np.ma.filled(np.ma.asarray(arguments.convert_matrix(thickness), np.float32), np.nan)
    if not 0 < fwhm <= MAX_FWHM:
        raise InputError(f"fwhm must be above 0 and at most {MAX_FWHM}, not {fwhm}.")
    if differences and mask is None:
        raise InputError(SMOOTHING_MASK_ERROR)
    smoother = Smoother(
        arguments.convert_mesh(mesh, values.shape[1]),
        arguments.convert_mask(mask, values.shape[1]),
        fwhm,
    )
    return smoother.smooth_maps(values, differences, os.process_cpu_count() or 1)
