"""The target `validate`, from the config to its table and page."""

from pathlib import Path

import pandas as pd
import pytest

from linproj_pipe.launch.folders import CACHE_DIRECTORY
from linproj_pipe.launch.job_cache import INDEX_NAME, JobCache
from linproj_pipe.steps.jobs.runner import call_step
from linproj_pipe.validation.registry import CASES
from tests.studies import run_snakemake

pytestmark = pytest.mark.slow

CACHE = JobCache(Path(CACHE_DIRECTORY))
# One that reads the dataset, one that reads nothing, and one that raises InputError.
SNAKEMAKE_EXPERIMENTS = "error_rates-normal", "table_2-constant", "error_rates-twenty_covariates"


def plan_experiments(settings):
    """Write the job files, and return the cache entry of each experiment by name."""
    plan_entry = "plan/all.0"
    destination = {"output_directory": "results", "config_name": "", "plan_entry": plan_entry}
    arguments = {"settings": settings, "destination": destination}
    call_step(
        CACHE, plan_entry, {"arguments": arguments, "outputs": {"index_path": INDEX_NAME}}, 1, {}
    )
    entries = CACHE.read_index(plan_entry)["entries"]
    return {Path(entry).stem: entry for entry in entries if entry.startswith("experiment/")}


def test_validate_reports_every_case_on_small_study(study):
    study.settings |= {"validation": {"cohorts": 20, "vertices": 100}}
    study.settings["analyses"]["main"]["covariates"] = []
    study.settings["exclude"] = study.ids[:4]
    study.save_files()
    config_arguments = "--configfile", Path("study.yaml").absolute()

    # Snakemake runs every rule, but most experiments run here, which saves a process for each.
    entries = plan_experiments(study.settings)
    targets = [CACHE.entry_directory / entries.pop(name) for name in SNAKEMAKE_EXPERIMENTS]
    assert run_snakemake(*targets, *config_arguments).count("rule experiment:") == 3
    for entry in entries.values():
        call_step(CACHE, entry, CACHE.read_job(entry), 1, {})
    output = run_snakemake("validate", *config_arguments)
    assert "rule experiment:" not in output
    assert "validation.html" in output

    table = pd.read_csv("results/validation.tsv", sep="\t")
    expected = {(name, case) for name, cases in CASES.items() for case in cases}
    missing = expected - set(zip(table.study, table.case, strict=True))
    cases_needing_more_subjects = "twenty_covariates", "sites_of_two", "sites_of_three"
    assert missing == {
        *(("error_rates", case) for case in cases_needing_more_subjects),
        *(("joint_rates", case) for case in ("three_small_groups", "rare_third_group")),
        *(("cluster_rates", case) for case in CASES["cluster_rates"]),
    }
    page = Path("results/validation.html").read_text()
    assert "Not run on this cohort. Too few subjects: 20" in page
    assert "(0.421)" in page
    assert "<th>random-intercept FDR</th>" in page
    assert "<th>MSE ratio</th>" in page
