"""Error rates, coverage and power, with a fixed seed. The targets widen with fewer cohorts.

The maps are the real cohort's if LINPROJ_TEST_DATA is set, and `simulate_cohort()`'s otherwise.
"""

import os

import numpy as np
import pytest

from linproj_pipe.cohort.planning import make_plans
from linproj_pipe.cohort.scan_reader import ScanReader
from linproj_pipe.config.schema import parse_config
from linproj_pipe.matrix.chunked import ChunkedMatrix
from linproj_pipe.simulate.demo import write_demo
from linproj_pipe.stats.options import InferenceOptions
from linproj_pipe.validation.calibration.joint_cohorts import JOINT_SIMULATORS
from linproj_pipe.validation.calibration.null_cohorts import SIMULATORS
from linproj_pipe.validation.calibration.repeated_cohorts import REPEATED_SIMULATORS
from linproj_pipe.validation.dataset import ValidationDataset
from linproj_pipe.validation.experiments import run_experiment
from linproj_pipe.validation.registry import CASES
from tests.studies import build_real_config

N_COHORTS = 200
N_REPEATED_COHORTS = 80  # each fits a working covariance to about 240 scans
MISUSE_CASES = "permuted_unequal_groups", "siblings_ignored"


def write_simulated_study(directory):
    """Return settings that mirror the real cohort's analysis: two groups, adjusted for age."""
    write_demo(directory / "participants.tsv", directory)
    analysis = {"phenotype": "sex", "contrast": ["female", "male"], "covariates": ["age"]}
    return {
        "participants": str(directory / "participants.tsv"),
        "surfaces": str(directory / "{subject}_ses-{session}_{hemi}.thickness.fsaverage5.mgh"),
        "analyses": {"group": analysis | {"subset": {"cohort": "first"}}},
    }


@pytest.fixture(scope="module")
def dataset(request, tmp_path_factory):
    if os.environ.get("LINPROJ_TEST_DATA"):
        settings = build_real_config(request.getfixturevalue("real_data"))
    else:
        settings = write_simulated_study(tmp_path_factory.mktemp("cohort"))
    plan = make_plans(parse_config(settings))[0]
    reader, design = ScanReader(None), plan.designs[plan.analyses["group"].design_key]
    maps = [
        reader.read_row(scan, plan.space.layout)
        for batch in plan.batches.values()
        for scan in batch
    ]
    matrix = ChunkedMatrix(np.array(maps)[design.rows])
    return ValidationDataset.from_plan(plan, "group", matrix, max_vertices=400)


def compute_metrics(study, case, dataset, n_cohorts=N_COHORTS):
    metrics = run_experiment(study, case, n_cohorts, InferenceOptions(), dataset)
    return {metric.measure: metric for metric in metrics}


def test_simulators_cover_registry():
    assert SIMULATORS.keys() == CASES["error_rates"].keys()
    assert REPEATED_SIMULATORS.keys() == CASES["repeated_rates"].keys()
    assert JOINT_SIMULATORS.keys() == CASES["joint_rates"].keys()
    all_simulators = SIMULATORS | REPEATED_SIMULATORS | JOINT_SIMULATORS
    assert CASES["cluster_rates"].keys() <= all_simulators.keys()


@pytest.mark.slow
@pytest.mark.parametrize(
    "case", [case for case in CASES["error_rates"] if case not in MISUSE_CASES]
)
def test_type_i_error_rates_are_in_target_range(dataset, case):
    metrics = compute_metrics("error_rates", case, dataset)
    assert metrics["combined"].passes
    assert [metric for metric in metrics.values() if metric.passes is False] == []


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES["repeated_rates"])
def test_repeated_error_rates_are_in_target_range(dataset, case):
    n_cohorts = N_COHORTS if case.startswith("small_") else N_REPEATED_COHORTS
    metrics = compute_metrics("repeated_rates", case, dataset, n_cohorts)
    comparison = metrics.pop("random-intercept FDR")
    assert comparison.passes is None
    assert {"combined", "vertex", "FDR"} <= metrics.keys()
    assert [metric for metric in metrics.values() if not metric.passes] == []
    if case == "unequal_group_by_time":
        assert comparison.value > 0.2


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES["joint_rates"])
def test_joint_error_rates_are_in_target_range(dataset, case):
    metrics = compute_metrics("joint_rates", case, dataset, N_REPEATED_COHORTS)
    assert metrics["combined"].passes and metrics["vertex"].passes and metrics["FDR"].passes
    assert [metric for metric in metrics.values() if metric.passes is False] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("study", "case"),
    [
        ("measure_rates", "two_measures"),
        ("measure_rates", "weighted_groups"),
        ("effect_coverage", "unequal_groups"),
        ("effect_coverage", "families"),
        ("effect_coverage", "repeated"),
        ("affected_rates", "no_effect"),
        ("affected_rates", "strong_part"),
        ("replication_rates", "no_effect"),
        ("replication_rates", "moderate"),
    ],
)
def test_measures_effects_and_replication_meet_targets(dataset, study, case):
    metrics = compute_metrics(study, case, dataset, N_REPEATED_COHORTS)
    assert {metric.passes for metric in metrics.values()} - {None} == {True}


@pytest.mark.slow
def test_repeated_analysis_meets_efficiency_targets(dataset):
    metrics = compute_metrics("efficiency", "group_by_time", dataset, N_REPEATED_COHORTS)
    assert metrics["power ratio"].passes
    assert metrics["power"].value > metrics["power, two visits"].value
    assert metrics["MSE ratio"].passes
    assert metrics["MSE ratio"].value > 0.95


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES["cluster_rates"])
def test_cluster_fwer_is_in_target_range(dataset, case):
    n_cohorts = N_COHORTS if case in SIMULATORS else N_REPEATED_COHORTS
    metrics = compute_metrics("cluster_rates", case, dataset, n_cohorts)
    assert [name for name, metric in metrics.items() if metric.passes] == ["extent", "mass", "TFCE"]


@pytest.mark.slow
@pytest.mark.parametrize("case", MISUSE_CASES)
def test_invalid_resampling_inflates_error_rate(dataset, case):
    assert compute_metrics("error_rates", case, dataset, 60)["combined"].value > 0.2


@pytest.mark.slow
@pytest.mark.parametrize("case", ["none_0", "random_40", "uniform_70"])
def test_interval_coverage_meets_target(dataset, case):
    metrics = compute_metrics("coverage", case, dataset)
    assert [metric for metric in metrics.values() if not metric.passes] == []


@pytest.mark.slow
@pytest.mark.parametrize("case", ["weak_20", "strong_20", "strong_139", "strong_90_siblings"])
def test_mean_correlation_coverage_meets_target(dataset, case):
    metrics = compute_metrics("correlation_coverage", case, dataset)
    assert [metric for metric in metrics.values() if not metric.passes] == []


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES["power"])
def test_combined_power_is_near_best_single_test(dataset, case):
    metrics = compute_metrics("power", case, dataset, 150)
    assert metrics["combined over the best"].passes
    assert metrics["combined"].value > 0.35
