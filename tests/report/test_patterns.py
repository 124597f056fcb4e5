import numpy as np
import pytest

from linproj_pipe import analyse
from linproj_pipe.report.text.patterns import classify_pattern
from linproj_pipe.simulate.demo import simulate_cohort

N_COHORTS = 20


@pytest.fixture(scope="module")
def thickness():
    values = simulate_cohort().thickness[:, :642]
    return values[:, values.all(axis=0)]


def list_patterns(thickness, effect):
    """Classify the significant results of cohorts with the slope `effect`, in mm per SD."""
    patterns = []
    for seed in range(N_COHORTS):
        phenotype = np.random.default_rng(seed).normal(size=len(thickness))
        summary = analyse(thickness + np.outer(phenotype, effect), phenotype, resamples=999).summary
        if summary["global_null"]["p"] <= 0.05:
            patterns.append(classify_pattern(summary))
    return patterns


@pytest.mark.parametrize(("slope", "min_named"), [(0.04, 0), (0.12, N_COHORTS)])
@pytest.mark.parametrize("has_gradient", [False, True])
def test_brain_wide_effect_is_never_called_focal(thickness, slope, min_named, has_gradient):
    profile = np.linspace(1 - has_gradient, 1 + has_gradient, thickness.shape[1])
    patterns = list_patterns(thickness, slope * profile)
    assert len(patterns) >= N_COHORTS / 3
    assert "Focal" not in patterns
    assert patterns.count("Widespread") >= min_named


def test_focal_effect_that_moves_the_mean_is_called_focal(thickness):
    patterns = list_patterns(thickness, 0.6 * (np.arange(thickness.shape[1]) < 40))
    assert "Widespread" not in patterns
    assert patterns.count("Focal") >= 0.7 * N_COHORTS
