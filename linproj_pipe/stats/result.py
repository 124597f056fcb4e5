"""The result of testing one term, as properties that are computed on first access."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.special import stdtrit

from linproj_pipe.matrix.chunked import ChunkedMatrix
from linproj_pipe.stats.effects import (
    AffectedFractions,
    Effects,
    bound_affected_fractions,
    estimate_effects,
)
from linproj_pipe.stats.inference.fitted_term import FittedTerm
from linproj_pipe.stats.inference.global_test import GlobalTest, compute_global_test
from linproj_pipe.stats.inference.measures import (
    MeasureStatistics,
    MeasuresTest,
    combine_measure_statistics,
)
from linproj_pipe.stats.inference.p_values import compute_p_values
from linproj_pipe.stats.inference.parametric import ParametricResult, compute_parametric_result
from linproj_pipe.stats.inference.vertex_tests import (
    VertexTest,
    compute_joint_test,
    compute_wald_test,
)
from linproj_pipe.stats.model.affected import AffectedBound
from linproj_pipe.stats.model.decomposition import Decomposition
from linproj_pipe.stats.model.design import Design, Term
from linproj_pipe.stats.model.products import compute_weighted_sums, map_vertices
from linproj_pipe.stats.model.resampling import ResampledTerm, resample_term
from linproj_pipe.stats.model.sandwich import count_informative_units
from linproj_pipe.stats.model.vertex_pass import VertexStatistics, compute_vertex_statistics
from linproj_pipe.stats.options import InferenceOptions
from linproj_pipe.stats.peak_area import PeakArea, find_peak_cluster, list_trajectories
from linproj_pipe.stats.prediction.predictor import Prediction, cross_validate, fit_predictor
from linproj_pipe.stats.prediction.replication import Replication, compute_replication
from linproj_pipe.stats.prediction.sample_size import ReplicationDesign
from linproj_pipe.stats.projection.area_effects import (
    AreaEffects,
    CohenScale,
    estimate_area_effects,
)
from linproj_pipe.stats.projection.diagnostics import Diagnostics, compute_diagnostics
from linproj_pipe.stats.projection.directions import (
    Directions,
    compute_correlation_directions,
    compute_covariance_directions,
    select_mapped_vectors,
)
from linproj_pipe.stats.projection.projections import Projections, Projector
from linproj_pipe.stats.projection.spectrum_models import SpikedSpectrum, simulate_spiked_spectra
from linproj_pipe.stats.projection.weights import WeightMaps
from linproj_pipe.stats.spatial_options import SpatialOptions
from linproj_pipe.stats.thresholding.clusters import Clusters
from linproj_pipe.stats.thresholding.maps import ThresholdedMaps, threshold_maps, unmask
from linproj_pipe.stats.thresholding.thresholds import Threshold, compute_thresholds
from linproj_pipe.stats.trajectories import Trajectory
from linproj_pipe.utils.typing import BoolArray, FloatArray


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """Every statistic of one term, on the same null draws. `FittedDesign.test_term` builds it.

    A map has the shape (n_features,), with NaN where `mask` is false. Some
    properties make a further pass over the matrix.

    For a joint term, z and every score are roots of sums of squares over its columns. Slopes,
    estimates and intervals are NaN, and `f` and `fitted_term` replace them.

    Attributes
    ----------
    matrix : (n_rows, n_features) ChunkedMatrix
    decomposition : Decomposition
    options : InferenceOptions
    spatial : SpatialOptions
    projector : Projector
        The weight maps, restricted to `mask`.
    term : Term
    resampled : ResampledTerm
        σ̂, y/σ̂ and the null draws.
    vertex_statistics : VertexStatistics
        The output of the vertex pass, on the vertices in `mask`.
    is_screen : bool
        Whether the directions, the example draws, `affected_fraction` and `prediction` are omitted.
    measure : tuple of str and MeasuresTest, or None
        With several measures, the name of this one and the test of all. `p_fwer`, `q` and their
        thresholds are then corrected across the measures.
    """

    matrix: ChunkedMatrix
    decomposition: Decomposition
    options: InferenceOptions
    spatial: SpatialOptions
    projector: Projector
    term: Term
    resampled: ResampledTerm
    vertex_statistics: VertexStatistics
    is_screen: bool = False
    measure: tuple[str, MeasuresTest] | None = None

    # The design

    @cached_property
    def mask(self) -> BoolArray:
        """The analysis mask, (n_features,): true for the V analysed vertices."""
        return self.decomposition.vertex_mask.is_analysed

    @cached_property
    def design(self) -> Design:
        return self.decomposition.design

    @cached_property
    def is_mean_adjusted(self) -> bool:
        return self.decomposition.is_mean_adjusted

    @cached_property
    def dof(self) -> int:
        """m = n − rank(C)."""
        return self.design.dof

    @cached_property
    def robust_dof(self) -> float | None:
        """The Wald test's degrees of freedom, or None if one unit determines the slope."""
        sandwich = self.vertex_statistics.sandwich
        return sandwich.dof if sandwich.is_estimable else None

    @cached_property
    def n_informative(self) -> float:
        """Kish's effective number of resampling units, (Σ_f ‖y_f‖²)²/Σ_f ‖y_f‖⁴."""
        return count_informative_units(self.resampled.observed, self.design.units)

    @cached_property
    def phenotype_residuals(self) -> FloatArray:
        """y, the residuals of the term on the nuisance covariates, as in `Term.residuals`."""
        return self.term.residuals

    @cached_property
    def trajectories(self) -> list[Trajectory]:
        """The change in each scan's mean, by tested group. Empty unless the design has times."""
        means = self.decomposition.raw_sum / self.decomposition.n_vertices
        return list_trajectories(means, self.term, self.design)

    @cached_property
    def leading_scores(self) -> FloatArray:
        """√m ũ_1, (n_rows,): the rows' unit-variance scores on the first correlation direction."""
        scores: FloatArray = self.decomposition.correlation.vectors[:, 0] * np.sqrt(self.dof)
        return scores

    # The global test

    @cached_property
    def global_test(self) -> GlobalTest:
        return self._compute_global_test(self._scores, self.vertex_statistics)

    @cached_property
    def p_permutation(self) -> float | None:
        """The global p by permutation, if a group is so small that sign flips have little power.

        None otherwise, and also if the rows are dependent or the draws are already permutations.
        """
        decomposition, options = self.decomposition, self.options
        design = decomposition.design
        is_exchangeable = not (design.has_dependent_rows or design.covariance_model)
        if options.uses_permutation or not is_exchangeable or not self.term.small_group_size:
            return None
        permuted = resample_term(self.term, design, options.resamples, options.seed, permutes=True)
        (statistics,) = compute_vertex_statistics(self.matrix, decomposition, [permuted])
        scores = permuted.compute_scores(decomposition.correlation.vectors)
        return self._compute_global_test(scores, statistics).p

    @cached_property
    def parametric(self) -> ParametricResult:
        """The statistics that assume independent rows."""
        all_row_statistics = self.vertex_statistics, self._scores
        return compute_parametric_result(
            self.matrix, self.decomposition, self.term, all_row_statistics, self.options
        )

    @cached_property
    def null_max_abs_z(self) -> FloatArray:
        """max_j |z_j| of each null draw, (resamples,)."""
        return self.vertex_statistics.null_maxima

    @cached_property
    def measure_statistics(self) -> MeasureStatistics:
        replication = self.replication.statistics if self.replication else None
        return MeasureStatistics(
            self.global_test.combined, self.null_max_abs_z, self.z, self.p, replication
        )

    @cached_property
    def null_examples(self) -> FloatArray:
        """The z maps of the first null draws, (n_examples, n_features)."""
        return unmask(self.vertex_statistics.null_examples, self.mask)

    # Linear projections

    @cached_property
    def directions(self) -> dict[str, Directions]:
        """The estimates along each direction, keyed by basis: "correlation" or "covariance"."""
        if self.is_screen:
            return {}
        decomposition, alpha = self.decomposition, self.options.alpha
        return {
            "correlation": compute_correlation_directions(
                decomposition, self._scores, alpha, self.term.is_joint
            ),
            "covariance": compute_covariance_directions(decomposition, self.resampled, alpha),
        }

    @cached_property
    def direction_maps(self) -> dict[tuple[str, str], FloatArray]:
        """The maps γ̃_j and γ_j, keyed by basis and by "first" or "strongest" (largest |score|)."""
        keys = select_mapped_vectors(self.decomposition, self.resampled)
        statistics = self.vertex_statistics
        return {
            # Each product is D⁻¹Xᵀv, so the covariance maps Xᵀv need the factor D.
            key: unmask(
                product * self.decomposition.norms if key[0] == "covariance" else product, self.mask
            )
            for key, product in zip(keys, statistics.products, strict=True)
        }

    @cached_property
    def cortex(self) -> Projections:
        """Two projections: on all analysed vertices, and on a random subset of up to 2,000."""
        return self._projections_by_set["cortex"]

    @cached_property
    def regions(self) -> Projections:
        """One projection per atlas region that has an analysed vertex. Empty without an atlas."""
        return self._projections_by_set["regions"]

    @cached_property
    def projections(self) -> Projections:
        """One projection per named weight map."""
        return self._projections_by_set["projections"]

    @cached_property
    def fitted_term(self) -> FittedTerm | None:
        """A joint term's fit to the mean over `mask`, then to that of each of `regions`."""
        if not self.term.is_joint:
            return None
        statistics, design = self.vertex_statistics, self.design
        cortex, regions = (
            self.projector.compute_row_means(statistics, name) for name in ("cortex", "regions")
        )
        row_means = np.column_stack([cortex[:, 0], regions])
        return FittedTerm.fit(row_means, self.term, design, statistics.sandwich, self.options.alpha)

    @cached_property
    def diagnostics(self) -> Diagnostics:
        return compute_diagnostics(self.decomposition)

    @cached_property
    def spiked(self) -> dict[int, SpikedSpectrum]:
        """The leading eigenvalues under spiked models, keyed by the number of spikes K."""
        eigenvalues = self.directions["correlation"].eigenvalue
        return simulate_spiked_spectra(eigenvalues, int(self.mask.sum()), self.dof)

    # Vertex-wise maps

    @cached_property
    def z(self) -> FloatArray:
        """z = D⁻¹Xᵀy/σ̂, which is √m times the partial correlation."""
        return unmask(self.vertex_statistics.z, self.mask)

    @cached_property
    def slope(self) -> FloatArray:
        """b_j = yᵀx_j/yᵀy: the change in the measure per unit of the term, from all rows."""
        return unmask(self.vertex_statistics.slope, self.mask)

    @cached_property
    def se(self) -> FloatArray:
        """The sandwich standard error of `slope`. NaN if one unit determines the slope."""
        statistics = self.vertex_statistics
        se = np.where(statistics.sandwich.is_estimable, statistics.slope_se, np.nan)
        return unmask(se, self.mask)

    @cached_property
    def p(self) -> FloatArray:
        """The p of the robust test: of b_j/se_j on `robust_dof` degrees of freedom, or joint."""
        return unmask(self._vertex_test.p, self.mask)

    @cached_property
    def q(self) -> FloatArray:
        """`p` adjusted for the false discovery rate."""
        if self.measure:
            return self.measure[1].q[self.measure[0]]
        return unmask(self._vertex_test.q, self.mask)

    @cached_property
    def p_fwer(self) -> FloatArray:
        """`p_fwer_within`, or with several measures the max-T p across all of them."""
        return self.measure[1].p_fwer[self.measure[0]] if self.measure else self.p_fwer_within

    @cached_property
    def p_fwer_within(self) -> FloatArray:
        """The family-wise p of |z|, by max-T against `null_max_abs_z`."""
        return unmask(
            compute_p_values(np.abs(self.vertex_statistics.z), self.null_max_abs_z), self.mask
        )

    @cached_property
    def t(self) -> FloatArray:
        """The OLS t = z √((m−1)/(m−z²)). With families, it uses one member per family."""
        return self._ols_statistic * (np.nan if self.term.is_joint else 1)

    @cached_property
    def f(self) -> FloatArray:
        """The ordinary, unweighted F, which is t² for one column."""
        return self._ols_statistic ** (1 if self.term.is_joint else 2)

    @cached_property
    def p_ols(self) -> FloatArray:
        """The p of `f`, on q and m − q degrees of freedom."""
        return unmask(self.parametric.ols.p, self.parametric.mask)

    @cached_property
    def q_ols(self) -> FloatArray:
        """`p_ols` adjusted for the false discovery rate."""
        return unmask(self.parametric.ols.q, self.parametric.mask)

    # Thresholds and clusters

    @cached_property
    def thresholds(self) -> dict[str, Threshold]:
        """Every threshold that the options define, keyed by name."""
        return compute_thresholds(
            self.vertex_statistics,
            self._vertex_test,
            self.mask,
            self.dof,
            self.parametric,
            self.options,
            self.measure[1] if self.measure else None,
        )

    @cached_property
    def thresholded_maps(self) -> ThresholdedMaps:
        return threshold_maps(
            self.matrix,
            self.decomposition,
            self.resampled.draws,
            self.vertex_statistics.null_exceedances,
            self.thresholds,
            self.spatial,
            self.options,
        )

    @cached_property
    def thresholded(self) -> dict[tuple[str, str], FloatArray]:
        """The thresholded z maps, keyed by threshold and operator, as in ("fwer", "hard")."""
        return self.thresholded_maps.thresholded

    @cached_property
    def clusters(self) -> dict[str, Clusters]:
        """The clusters, keyed by threshold or cluster method. Empty without a mesh."""
        return self.thresholded_maps.clusters

    @cached_property
    def p_clusters(self) -> dict[str, FloatArray]:
        """The family-wise p of each cluster, (n_clusters,), keyed by cluster method."""
        return {name: test.p_clusters for name, test in self.thresholded_maps.tests.items()}

    @cached_property
    def p_cluster_maps(self) -> dict[str, FloatArray]:
        """The maps of family-wise p, keyed by cluster method: "extent", "mass" or "tfce"."""
        tests = self.thresholded_maps.tests
        return {name: unmask(test.p, self.mask) for name, test in tests.items()}

    @cached_property
    def tfce(self) -> FloatArray | None:
        """The map of signed TFCE scores, or None if "tfce" is not a cluster method."""
        return self.thresholded_maps.tfce

    # Effect sizes

    @cached_property
    def slope_interval(self) -> tuple[FloatArray, FloatArray]:
        """The lower and upper pointwise limits of `slope`."""
        dof = self.vertex_statistics.sandwich.dof
        margin = -stdtrit(dof, self.options.alpha / 2) * self.se
        return self.slope - margin, self.slope + margin

    @cached_property
    def d(self) -> FloatArray | None:
        """The map of Cohen's d. None unless the term is the intercept or has two values."""
        if not (scale := CohenScale.from_term(self.term, self.design)):
            return None
        divisors = map_vertices(self.matrix, self.mask, scale.compute_divisors, "Cohen's d")
        return self.slope / unmask(divisors, self.mask)

    @cached_property
    def cortex_effect(self) -> AreaEffects:
        """The effect on each row's mean over `mask`, as one area."""
        decomposition = self.decomposition
        is_withheld = decomposition.is_mean_adjusted
        means = decomposition.raw_sum / (np.inf if is_withheld else decomposition.n_vertices)
        return self._estimate_from_means(means[:, None])

    @cached_property
    def effects(self) -> Effects:
        return estimate_effects(
            self.matrix,
            self.mask,
            self._region_maps,
            self.spatial.projections,
            self.clusters,
            self._estimate_from_means,
        )

    @cached_property
    def affected_fraction(self) -> AffectedFractions | None:
        if self.is_screen:
            return None
        statistics = self.vertex_statistics
        bound = AffectedBound.from_counts(
            statistics.z, statistics.null_counts, self.term.n_columns, self.options.alpha
        )
        return bound_affected_fractions(bound, self.mask, self._region_maps, self.clusters)

    @cached_property
    def peak_area(self) -> PeakArea | None:
        """The highest significant cluster or, without a mesh, the strongest significant region."""
        design, alpha = self.design, self.options.alpha
        if peak := find_peak_cluster(self.clusters, self.p_clusters, alpha):
            means = self.effects.clusters[peak[0]].row_means
            return PeakArea.from_means(*peak, means, self.term, design)
        if self.clusters or not (self.regions.p_adjusted <= alpha).any():
            return None
        index = int(np.nanargmax(np.abs(self.regions.score)))
        return PeakArea.from_means(None, index, self.effects.region_means, self.term, design)

    # Prediction and replication

    @cached_property
    def weights(self) -> FloatArray | None:
        """The map w, whose score wᵀx best predicts the term. None for a joint term."""
        return self._predictor and unmask(self._predictor[0], self.mask)

    @cached_property
    def row_scores(self) -> FloatArray | None:
        """wᵀx of each row as measured, (n_rows,). The weights were fitted to the same rows."""
        return self._predictor and self._predictor[1]

    @cached_property
    def prediction(self) -> Prediction | None:
        """The cross-validation of `weights`. None without one phenotype, or with too few rows."""
        if self.is_screen or self.term.is_joint or self.design.tests_intercept:
            return None
        fits_variance, options = bool(self.parametric.variance_explained), self.options
        return cross_validate(
            self.decomposition, self.term, fits_variance, options.seed, options.alpha
        )

    @cached_property
    def replication_design(self) -> ReplicationDesign:
        design = self.design
        n_covariates = design.n_rows - design.dof - 1
        return ReplicationDesign(
            n_covariates, design.n_rows / design.n_subjects, self.options.alpha
        )

    @cached_property
    def replication(self) -> Replication | None:
        """The test of `spatial.discovery_weights`, or None without them."""
        if (weights := self.spatial.discovery_weights) is None:
            return None
        design, sandwich = self.design, self.vertex_statistics.sandwich
        scores = compute_weighted_sums(self.matrix, self.mask, csr_array(weights[:, None]))[:, 0]
        return compute_replication(scores, design, self.resampled, sandwich, self.options.alpha)

    @cached_property
    def _predictor(self) -> tuple[FloatArray, FloatArray] | None:
        if self.term.is_joint:
            return None
        variance = self.parametric.variance_explained
        return fit_predictor(
            self.matrix,
            self.decomposition,
            self.resampled.observed,
            variance.estimate if variance else 0,
        )

    @cached_property
    def _region_maps(self) -> WeightMaps:
        return self.spatial.regions.select_nonempty_maps(self.mask)

    @cached_property
    def _scores(self) -> tuple[FloatArray, FloatArray]:
        """W_j = ũ_jᵀy/σ̂: observed, (rank,), and of the null draws, (rank, resamples)."""
        return self.resampled.compute_scores(self.decomposition.correlation.vectors)

    @cached_property
    def _ols_statistic(self) -> FloatArray:
        return unmask(self.parametric.ols.statistic, self.parametric.mask)

    @cached_property
    def _vertex_test(self) -> VertexTest:
        statistics, method = self.vertex_statistics, self.options.thresholds.fdr_method
        if statistics.joint_statistics is not None:
            return compute_joint_test(statistics.joint_statistics, statistics.sandwich, method)
        return compute_wald_test(statistics.z, statistics.variance, statistics.sandwich.dof, method)

    @cached_property
    def _projections_by_set(self) -> dict[str, Projections]:
        return self.projector.compute_projections(
            self.vertex_statistics, self.decomposition, self.resampled, self.options.alpha
        )

    def _estimate_from_means(self, means: FloatArray) -> AreaEffects:
        design, sandwich = self.design, self.vertex_statistics.sandwich
        return estimate_area_effects(means, self.term, design, sandwich, self.options.alpha)

    def _compute_global_test(
        self, scores: tuple[FloatArray, FloatArray], statistics: VertexStatistics
    ) -> GlobalTest:
        max_abs_z = float(np.abs(statistics.z).max()), statistics.null_maxima
        return compute_global_test(self.decomposition.correlation.eigenvalues, scores, max_abs_z)


def link_measures(results: Mapping[str, Result]) -> list[Result]:
    """Return the `results`, by measure and on the same draws, corrected across the measures."""
    statistics = {name: result.measure_statistics for name, result in results.items()}
    test = combine_measure_statistics(
        statistics, next(iter(results.values())).options.thresholds.fdr_method
    )
    return [replace(result, measure=(name, test)) for name, result in results.items()]
