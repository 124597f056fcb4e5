"""The inputs of the figures that are not stored in results/.

They include per-subject values, so they are kept in the cache directory.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from linproj_pipe.stats.peak_area import PeakArea
from linproj_pipe.stats.trajectories import Trajectory
from linproj_pipe.utils.typing import FloatArray, IntArray
lazy from linproj_pipe.stats.result import Result


@dataclass(frozen=True)
class PlotData:
    """The arrays of one analysis that only the figures use.

    Attributes
    ----------
    null_examples : (n_examples, n_features) ndarray
        The z maps of the first null draws.
    combined_statistics : (1 + n_resamples,) ndarray
        The combined statistic of the global test: the observed value, then one per null draw.
    phenotype : (n_rows,) ndarray
        The tested term, before adjustment for the nuisance covariates.
    residuals : (n_rows,) ndarray
        The tested term after that adjustment, y.
    leading_scores : (n_rows,) ndarray
        The scores on the first direction of the correlation basis.
    trajectories : list of Trajectory
    subjects : (n_rows,) ndarray
        Each row's subject.
    row_labels : sequence of str
    peak_area : PeakArea or None
    power_curves : (4, n_sizes) ndarray or None
        Sample sizes, and a replication's power at the planning r and at each limit of its interval.
    """

    null_examples: FloatArray
    combined_statistics: FloatArray
    phenotype: FloatArray
    residuals: FloatArray
    leading_scores: FloatArray
    trajectories: list[Trajectory]
    subjects: IntArray
    row_labels: Sequence[str]
    peak_area: PeakArea | None
    power_curves: FloatArray | None

    @classmethod
    def from_result(cls, result: Result) -> Self:
        """Extract the arrays from `result`."""
        return cls(
            result.null_examples,
            result.global_test.combined,
            result.term.values,
            result.phenotype_residuals,
            result.leading_scores,
            result.trajectories,
            result.design.subjects,
            result.design.row_labels,
            result.peak_area,
            _compute_power_curves(result),
        )


def _compute_power_curves(result: Result) -> FloatArray | None:
    if not (prediction := result.prediction) or prediction.planning_r is None:
        return None
    design = result.replication_design
    sizes = np.linspace(0, 3 * design.compute_sample_size(prediction.planning_r), 150)
    correlations = prediction.planning_r, prediction.ci_low, prediction.ci_high
    return np.array([sizes, *(design.compute_power(r, sizes) for r in correlations)])
