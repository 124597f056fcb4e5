"""Permutations of the phenotype's residuals, with and without blocks."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nilearn.mass_univariate import permuted_ols
from numpy.testing import assert_allclose

from linproj_pipe import InputError, analyse
from linproj_pipe.stats.model.design import Design, Term
from linproj_pipe.stats.model.resampling import resample_term
from tests import dense


@given(st.lists(st.integers(0, 3), min_size=4, max_size=20))
def test_rows_are_permuted_only_within_blocks(blocks):
    blocks = np.array(blocks)
    phenotype = np.arange(len(blocks)) ** 1.5
    # The blocks are not among the covariates, so the draws are the permuted residuals themselves.
    term = Term(phenotype, phenotype - phenotype.mean())
    design = Design(np.empty((len(blocks), 0)), block_indices=blocks)
    resampled = resample_term(term, design, 30, 0, permutes=True)
    for block in set(blocks):
        expected = np.tile(resampled.observed[blocks == block], (30, 1))
        assert_allclose(np.sort(resampled.draws[:, blocks == block]), expected, atol=1e-6)


def test_mean_z_p_matches_exhaustive_block_permutation_test():
    thickness, phenotype, covariates = dense.simulate_data(0, 8, 30, 1, signal=1)
    blocks = np.arange(8) % 2
    covariates = np.column_stack([covariates, blocks])
    model = dense.fit_model(thickness, phenotype, covariates)
    block_permutations = (itertools.permutations(model.y[blocks == block]) for block in (0, 1))
    permuted = np.array(
        [np.ravel(pair, order="F") for pair in itertools.product(*block_permutations)]
    )
    means = np.abs(dense.normalize_phenotypes(model, permuted) @ model.standardised.mean(axis=1))
    summary = analyse(
        thickness, phenotype, covariates, 40_000, resampling="permutation", blocks=blocks
    ).summary
    assert summary["mean_z"]["p"] == pytest.approx(np.mean(means[1:] >= means[0] - 1e-9), abs=0.008)


def test_max_t_p_matches_nilearn_permuted_ols():
    thickness, phenotype, _ = dense.simulate_data(1, 30, 60, signal=0.6)
    reference = permuted_ols(phenotype[:, None], thickness, n_perm=10_000, random_state=0)
    p_fwer = analyse(thickness, phenotype, resampling="permutation").p_fwer
    assert_allclose(p_fwer, 10 ** -reference["logp_max_t"][0], atol=0.025)


def test_permutation_p_is_reported_for_group_below_ten():
    thickness, _, _ = dense.simulate_data(2, 60, 80)
    is_case = np.arange(60) < 3
    thickness[is_case] -= 0.8
    summary = analyse(thickness, is_case, resamples=999).summary
    permuted = analyse(thickness, is_case, resamples=999, resampling="permutation").summary
    assert summary["global_null"]["p_permutation"] == permuted["global_null"]["p"] == 0.001
    assert summary["global_null"]["p"] > 0.02
    assert "Permutation gives p = 0.001" in summary["warnings"][0]
    ten_case_summary = analyse(thickness, np.arange(60) < 10, resamples=99).summary
    assert ten_case_summary["global_null"]["p_permutation"] is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"resampling": "permutations"}, "Did you mean 'permutation'"),
        ({"blocks": np.arange(12) % 2}, "sign flips need none"),
        ({"resampling": "permutation", "families": np.arange(12) // 2}, "break families"),
        ({"resampling": "permutation", "blocks": np.arange(12)}, "doesn't vary within any block"),
        ({"resampling": "permutation", "blocks": np.arange(12) % 2}, "among the covariates"),
    ],
)
def test_invalid_resampling_arguments_raise_input_error(arguments, message):
    with pytest.raises(InputError, match=message):
        analyse(*dense.simulate_data(0, 12, 20), **arguments)
