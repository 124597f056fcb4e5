"""Each row's mean over the most significant cluster or region, adjusted for the covariates."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from linproj_pipe.stats.model.design import Design, Term
from linproj_pipe.stats.model.groups import is_constant_in_groups
from linproj_pipe.stats.trajectories import Trajectory, compute_trajectories
from linproj_pipe.utils.typing import FloatArray
lazy from linproj_pipe.stats.effects import MAX_ESTIMATED_CLUSTERS
lazy from linproj_pipe.stats.thresholding.clusters import Clusters


@dataclass(frozen=True)
class PeakArea:
    """The rows' values in one area. The adjustment is by unweighted least squares.

    Attributes
    ----------
    level : str or None
        The cluster test or threshold that formed the cluster. None for a region.
    index : int
        The index of the cluster in its level, or of the region among those analysed.
    residuals : (n_rows,) ndarray
        The means' residuals on the covariates, plus their average: an added-variable plot's y.
    term_residuals : (n_rows,) or (n_rows, n_columns) ndarray
        The same of the term: that plot's x.
    adjusted : (n_rows,) ndarray
        The means less the covariates' fit in the full model, so that groups differ by the effect.
    trajectories : list of Trajectory
        Of the means as measured. Empty unless the term is time, or time by group.
    """

    level: str | None
    index: int
    residuals: FloatArray
    term_residuals: FloatArray
    adjusted: FloatArray
    trajectories: list[Trajectory]

    @classmethod
    def from_means(
        cls, level: str | None, index: int, all_means: FloatArray, term: Term, design: Design
    ) -> Self:
        """Adjust the column `index` of `all_means`, (n_rows, n_areas)."""
        nuisance, means = design.unwhitened_nuisance, all_means[:, index]
        residuals, term_residuals = map(nuisance.residualize, (means, term.values))
        columns, column_residuals = (np.column_stack([x]) for x in (term.values, term_residuals))
        slopes = np.linalg.lstsq(column_residuals, residuals)[0]
        return cls(
            level,
            index,
            residuals + means.mean(),
            term_residuals + term.values.mean(axis=0),
            residuals + (columns - columns.mean(axis=0) - column_residuals) @ slopes + means.mean(),
            list_trajectories(means, term, design) if _tests_change(term, design) else [],
        )


def find_peak_cluster(
    clusters: Mapping[str, Clusters], p_clusters: Mapping[str, FloatArray], alpha: float
) -> tuple[str, int] | None:
    """Return the level and index of the significant cluster with the highest peak, if any.

    The level is the first that has one: a cluster test, the family-wise threshold, or the FDR.
    """
    for level in (*p_clusters, "fwer", "fdr"):
        if level in clusters:
            heights = np.abs(clusters[level].peak_z)
            heights = heights * (p_clusters[level] <= alpha) if level in p_clusters else heights
            if (heights := heights[:MAX_ESTIMATED_CLUSTERS]).any():
                return level, int(heights.argmax())
    return None


def _tests_change(term: Term, design: Design) -> bool:
    """Return whether trajectories, which remove each subject's level, show the tested effect."""
    if not design.covariance_model or (times := design.covariance_model.times) is None:
        return False
    groups = np.zeros(len(times), int) if term.group_indices is None else term.group_indices
    indicators = np.eye(groups.max() + 1)[groups]
    lines = np.hstack([indicators, indicators * (times - times.mean())[:, None]])
    values = np.column_stack([term.values])
    residuals = values - lines @ np.linalg.lstsq(lines, values)[0]
    is_linear = np.allclose(residuals, 0, atol=1e-8 * np.abs(values).max())
    return is_linear and not all(is_constant_in_groups(x, design.subjects) for x in values.T)


def list_trajectories(means: FloatArray, term: Term, design: Design) -> list[Trajectory]:
    """List the change in `means`, (n_rows,), by tested group. Empty unless `design` has times."""
    if not design.covariance_model or (times := design.covariance_model.times) is None:
        return []
    return compute_trajectories(means, times, design.subjects, term.group_indices)
