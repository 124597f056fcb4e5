"""A design that is decomposed once, and against which any number of terms are tested."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from linproj_pipe.matrix.chunked import ChunkedMatrix
from linproj_pipe.stats.model.decomposition import Decomposition, decompose_matrix
from linproj_pipe.stats.model.design import Design, Term
from linproj_pipe.stats.model.design_completion import complete_design
from linproj_pipe.stats.options import InferenceOptions
from linproj_pipe.utils.typing import BoolArray

# Lazy, because a job that only decomposes needs neither these modules nor SciPy.
lazy from linproj_pipe.stats.model.affected import get_counted_draws
lazy from linproj_pipe.stats.model.resampling import resample_term
lazy from linproj_pipe.stats.model.vertex_pass import N_EXAMPLE_DRAWS, compute_vertex_statistics
lazy from linproj_pipe.stats.projection.diagnostics import select_random_vertices
lazy from linproj_pipe.stats.projection.directions import select_mapped_vectors
lazy from linproj_pipe.stats.projection.projections import Projector
lazy from linproj_pipe.stats.projection.weights import WeightMaps
lazy from linproj_pipe.stats.result import Result
lazy from linproj_pipe.stats.spatial_options import SpatialOptions
lazy from linproj_pipe.stats.thresholding.cluster_tests import get_sparse_cache_threshold


@dataclass(frozen=True)
class FittedDesign:
    """A data matrix with its decomposition under one design.

    The workflow, `analyse`, screens and validation all use this interface::

        fitted = FittedDesign.fit(matrix, design, mask)
        result = fitted.test_term(design.make_term(phenotype), options, spatial)

    Attributes
    ----------
    matrix : (n_rows, n_features) ChunkedMatrix
    decomposition : Decomposition
        The design, the analysis mask, and the eigenpairs of both bases.
    """

    matrix: ChunkedMatrix
    decomposition: Decomposition

    @classmethod
    def fit(cls, matrix: ChunkedMatrix, design: Design, mask: BoolArray | None = None) -> Self:
        """Residualise `matrix` on the nuisance covariates and decompose it.

        The global mean and the whitening are estimated first, if `design` has them.

        Parameters
        ----------
        matrix : (n_rows, n_features) ChunkedMatrix
        design : Design
        mask : (n_features,) ndarray of bool, optional
            The features that may be analysed. By default, all.

        Returns
        -------
        FittedDesign

        Raises
        ------
        InputError
            If there are too few rows, no vertex can be analysed, or a row has too many missing
            values.
        """
        mask = np.ones(matrix.n_vertices, bool) if mask is None else mask
        return cls(matrix, decompose_matrix(matrix, complete_design(matrix, design, mask), mask))

    @property
    def design(self) -> Design:
        return self.decomposition.design

    def test_term(
        self, term: Term, options: InferenceOptions, spatial: SpatialOptions | None = None
    ) -> Result:
        """Test one term. Without `spatial`, there are no regions, projections or clusters."""
        (result,) = self.test_terms([term], options, spatial)
        return result

    def test_terms(
        self,
        terms: Sequence[Term],
        options: InferenceOptions,
        spatial: SpatialOptions | None = None,
        is_screen: bool = False,
    ) -> list[Result]:
        """Test the terms in one shared pass over the matrix, and return one result per term.

        With `is_screen`, the results have only what a screen's row shows.
        """
        decomposition, design = self.decomposition, self.design
        terms = [design.refit_term(term) for term in terms]
        spatial = spatial or SpatialOptions.from_feature_count(self.matrix.n_vertices)
        mask = decomposition.vertex_mask.is_analysed
        cortex_maps = {"all": mask, "random": select_random_vertices(mask, options.seed)}
        weight_sets = {
            "cortex": WeightMaps.from_mapping(cortex_maps, len(mask)),
            "regions": spatial.regions.select_nonempty_maps(mask),
            "projections": spatial.projections,
        }
        projector = Projector(weight_sets, mask)
        resampled_terms = [
            resample_term(term, design, options.resamples, options.seed, options.uses_permutation)
            for term in terms
        ]
        mapped_vectors = [
            np.array([*select_mapped_vectors(decomposition, resampled).values()])
            for resampled in ([] if is_screen else resampled_terms)
        ]
        n_null_values = decomposition.n_vertices * options.resamples
        cache_thresholds = [
            get_sparse_cache_threshold(
                spatial.cluster_tests, design.dof, term.n_columns, n_null_values
            )
            for term in terms
        ]
        statistics = compute_vertex_statistics(
            self.matrix,
            decomposition,
            resampled_terms,
            mapped_vectors,
            projector.weights,
            cache_thresholds,
            0 if is_screen else get_counted_draws(options.resamples, options.alpha),
            0 if is_screen else N_EXAMPLE_DRAWS,
        )
        return [
            Result(
                self.matrix,
                decomposition,
                options,
                spatial,
                projector,
                *term_fields,
                is_screen=is_screen,
            )
            for term_fields in zip(terms, resampled_terms, statistics, strict=True)
        ]
