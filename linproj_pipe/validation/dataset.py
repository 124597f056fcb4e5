"""A subset of a cohort's rows and vertices, small enough to analyse thousands of times."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse.csgraph import breadth_first_order

from linproj_pipe.cohort.plan import Plan
from linproj_pipe.matrix.chunked import ChunkedMatrix
from linproj_pipe.stats.model.design import CovarianceModel, Design
from linproj_pipe.stats.model.groups import factorize_labels, select_unrelated_rows
from linproj_pipe.stats.model.nuisance import compute_column_norms
from linproj_pipe.stats.model.vertex_mask import mask_chunk
from linproj_pipe.surface.mesh import Mesh
from linproj_pipe.utils.typing import BoolArray, FloatArray, IntArray

MAX_VALIDATION_SUBJECTS = 300
_N_REGIONS = 68


@dataclass(frozen=True)
class ValidationDataset:
    """The data and design on which the calibration experiments run.

    Attributes
    ----------
    thickness : (n_rows, n_vertices) ndarray
        Only vertices inside the analysis mask. There is one row per subject, except in `scans`.
    atlas : (n_vertices,) ndarray
        Region labels, from the study's atlas or else from `cluster_by_correlation`.
    phenotype : (n_rows,) or (n_rows, n_columns) ndarray
        The tested term of the analysis.
    covariates : (n_rows, n_covariates) ndarray
        The nuisance covariates.
    families, blocks : (n_rows,) ndarray or None
        Each row's resampling unit and permutation block.
    one_sample : bool
        Whether the analysis tests the intercept.
    adjusts_global_mean : bool
        Whether the analysis has the built-in covariate `global_mean`.
    covariance_model : CovarianceModel or None
        That of the analysis, for these rows.
    subjects : (n_rows,) ndarray or None
        Each row's subject.
    scans : ValidationDataset or None
        If the analysis has repeated scans, a sample that keeps them, at the same vertices.
    mesh : Mesh or None
        Set only in a patch.
    patch : ValidationDataset or None
        The same rows at connected vertices, for the cluster tests. None if the study has no mesh.
    """

    thickness: FloatArray
    atlas: IntArray
    phenotype: FloatArray
    covariates: FloatArray
    families: IntArray | None
    blocks: IntArray | None
    one_sample: bool
    adjusts_global_mean: bool = False
    covariance_model: CovarianceModel | None = None
    subjects: IntArray | None = None
    scans: ValidationDataset | None = None
    mesh: Mesh | None = None
    patch: ValidationDataset | None = None

    @cached_property
    def centred_thickness(self) -> FloatArray:
        """`thickness` minus each vertex's mean, (n_rows, n_vertices), in float64."""
        centred: FloatArray = self.thickness - self.thickness.mean(axis=0, dtype=np.float64)
        return centred

    @classmethod
    def from_plan(
        cls, plan: Plan, analysis_name: str, matrix: ChunkedMatrix, max_vertices: int
    ) -> ValidationDataset:
        """Select evenly spaced vertices, and at most `MAX_VALIDATION_SUBJECTS` rows.

        Parameters
        ----------
        plan : Plan
        analysis_name : str
            A key of `plan.analyses`.
        matrix : (n_design_rows, n_mesh_vertices) ChunkedMatrix
            The maps of that analysis's design.
        max_vertices : int
            The limit for the dataset, and separately for its patch.

        Raises
        ------
        InputError
            If none of the selected vertices has valid data.
        """
        mask_indices = np.flatnonzero(plan.space.mask)
        n_vertices = min(max_vertices, len(mask_indices))
        spaced_indices = np.linspace(0, len(mask_indices) - 1, n_vertices).astype(int)
        dataset, _ = cls._from_vertices(mask_indices[spaced_indices], plan, analysis_name, matrix)
        if not (mesh := plan.space.anatomy.surface):
            return dataset
        # Grow the patch from the most lateral vertex, which is far from the medial wall.
        start_index = np.abs(mesh.coordinates[mask_indices, 0]).argmax()
        search_order, _ = breadth_first_order(mesh.build_adjacency(plan.space.mask), start_index)
        patch_indices = mask_indices[search_order[:max_vertices]]
        patch, patch_mask = cls._from_vertices(patch_indices, plan, analysis_name, matrix)
        return replace(dataset, patch=replace(patch, mesh=mesh.select_vertices(patch_mask)))

    @classmethod
    def _from_vertices(
        cls, vertex_indices: IntArray, plan: Plan, analysis_name: str, matrix: ChunkedMatrix
    ) -> tuple[ValidationDataset, BoolArray]:
        """Return the dataset at the valid `vertex_indices`, and their mask over the full mesh."""
        analysis = plan.analyses[analysis_name]
        design = plan.designs[analysis.design_key].design
        # The other cases need independent maps, so they get one scan per subject.
        subject_rows = select_unrelated_rows(design.subjects)
        subject_rows = subject_rows[_sample_rows(design.units[subject_rows])]
        scan_rows = _sample_rows(design.units)
        rows = np.union1d(subject_rows, scan_rows)
        is_selected = np.isin(np.arange(len(plan.space.mask)), vertex_indices)
        values = matrix.select_rows(rows).read_columns(np.flatnonzero(is_selected))
        intercept_design = Design(np.empty((len(rows), 0)))
        vertex_mask, centred, _ = mask_chunk(
            values, is_selected[is_selected], intercept_design, matrix.zero_is_data
        )
        vertex_mask.check_coverage([])
        analysis_mask, atlas = is_selected.copy(), plan.space.anatomy.atlas
        analysis_mask[is_selected] = vertex_mask.is_analysed
        labels = atlas.labels[analysis_mask] if atlas else cluster_by_correlation(centred)

        def build_dataset(selected_rows: IntArray) -> ValidationDataset:
            return cls(
                thickness=values[np.ix_(np.isin(rows, selected_rows), vertex_mask.is_analysed)],
                atlas=labels,
                phenotype=analysis.term.values[selected_rows],
                covariates=design.covariates[selected_rows],
                families=_select_groups(design.unit_indices, selected_rows),
                blocks=_select_groups(design.block_indices, selected_rows),
                one_sample=design.tests_intercept,
                adjusts_global_mean=design.adjusts_global_mean,
                covariance_model=_select_covariance_model(design.covariance_model, selected_rows),
                subjects=_select_groups(design.subject_indices, selected_rows),
            )

        dataset = build_dataset(subject_rows)
        if design.n_subjects < design.n_rows:
            dataset = replace(dataset, scans=build_dataset(scan_rows))
        return dataset, analysis_mask


def cluster_by_correlation(centred: FloatArray) -> IntArray:
    """Assign each vertex to the most correlated of up to 68 evenly spaced seed vertices.

    Parameters
    ----------
    centred : (n_rows, n_vertices) ndarray
        Maps with a mean of zero per vertex.

    Returns
    -------
    labels : (n_vertices,) ndarray
        Region labels, counted from 1.
    """
    seeds = centred[:, :: max(1, centred.shape[1] // _N_REGIONS)][:, :_N_REGIONS]
    labels: IntArray = 1 + (centred.T @ (seeds / compute_column_norms(seeds))).argmax(axis=1)
    return labels


def _select_groups(groups: IntArray | None, rows: IntArray) -> IntArray | None:
    """Return the `groups` of `rows`, recoded from 0."""
    return None if groups is None else factorize_labels(groups[rows].tolist())


def _select_covariance_model(
    model: CovarianceModel | None, rows: IntArray
) -> CovarianceModel | None:
    if model is None:
        return None
    times = None if model.times is None else model.times[rows]
    return replace(model, times=times, group_indices=_select_groups(model.group_indices, rows))


def _sample_rows(units: IntArray) -> IntArray:
    """Take resampling units in random order, up to `MAX_VALIDATION_SUBJECTS` rows."""
    ranks = np.random.default_rng(0).permutation(max(len(units), units.max() + 1))[units]
    return np.sort(np.argsort(ranks, kind="stable")[:MAX_VALIDATION_SUBJECTS])
