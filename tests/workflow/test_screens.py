from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from linproj_pipe import InputError, analyse
from tests.studies import Study, run_command


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = Study.write(n_subjects=40)
    noise = np.random.default_rng(5).normal(size=(14, 40))
    study.table = study.table.assign(
        **{f"cog {index}": values for index, values in enumerate(noise)}
    )
    study.table["cog 7"] += 30 * study.thickness.mean(axis=1)
    study.table.loc[:2, "cog 3"] = np.nan
    study.table["cog/7"] = np.resize([1, 2, 3, 4], 40)
    study.settings["analyses"]["all"] = {"phenotype": "Cog *", "covariates": ["age"], "pages": 2}
    study.settings["measure"] = {"name": "myelin", "unit": "T1w/T2w"}
    study.save_files()
    return study


def test_costly_designs_get_separate_jobs(study, monkeypatch):
    def list_job_sizes():
        return sorted(map(len, study.make_plan().screen_groups.values()))

    assert list_job_sizes() == [14]
    monkeypatch.setattr("linproj_pipe.cohort.planning._DECOMPOSITION_FLOPS_PER_JOB", 1)
    assert list_job_sizes() == [1, 13]  # one phenotype has missing values


@pytest.mark.slow
def test_screen_ranks_phenotypes_and_reports_top_ones(study):
    assert "Screen all: 14 phenotypes" in run_command("linproj", "check", "study.yaml")
    run_command("linproj", "run", "study.yaml")
    summary_table = pd.read_csv("results/summary.tsv", sep="\t")
    main, screen = summary_table.iloc[0], summary_table.iloc[1:].set_index("phenotype")
    assert (main.analysis, main.p_adjusted) == ("main", main.p)
    assert screen.p.is_monotonic_increasing
    assert screen.index[0] == "cog 7"
    assert screen.p_adjusted.iloc[0] == pytest.approx(14 * screen.p.iloc[0])
    assert screen.p_adjusted.iloc[0] <= 0.05 < screen.p_adjusted.iloc[1]
    assert set(screen.resamples) >= {199, 1399}

    row, table = screen.loc["cog 3"], study.table[3:]
    single_summary = analyse(
        study.thickness[3:], table["cog 3"], table.age, int(row.resamples)
    ).summary
    assert (row.n_subjects, row.p) == pytest.approx((37, single_summary["global_null"]["p"]))

    directories = {path.name for path in Path("results").iterdir() if path.is_dir()}
    assert directories == {"qc", "main", *screen.analysis[:2]}
    page = Path("results/report.html").read_text()
    assert "adjusted for 14 phenotypes" in page
    assert "higher myelin with higher cog 7" in page
    assert "T1w/T2w per unit of cog 7" in page
    assert "thick" not in page.partition("<body>")[2].replace("mid-thickness", "")
    assert "Screening" not in run_command("linproj", "run", "study.yaml")

    study.table["cog 1"], study.table["cog 7"] = study.table["cog 7"], study.table["cog 1"]
    study.save_files()
    run_command("linproj", "run", "study.yaml")
    assert pd.read_csv("results/summary.tsv", sep="\t").phenotype[1] == "cog 1"
    assert 'id="answer-all-cog_1"' in Path("results/report.html").read_text()
    top_names = pd.read_csv("results/summary.tsv", sep="\t").analysis[1:3]
    assert {path.name for path in Path("results").glob("all-*")} == set(top_names)


def test_phenotype_patterns_select_each_column_once(study):
    study.settings["analyses"]["all"]["phenotype"] = ["cog 7", "I(cog/*)", "COG 7", "a?e*", "s*e"]
    with pytest.raises(InputError, match=r"No column fits 'a\?e\*'"):
        study.make_plan()
    del study.settings["analyses"]["all"]["phenotype"][3:]
    names = {
        name: analysis.description["phenotype"]
        for name, analysis in study.make_plan().analyses.items()
    }
    assert names == {"main": "score", "all-cog_7": "cog 7", "all-cog_7-2": "cog/7"}


@pytest.mark.parametrize(
    ("phenotype", "expected"),
    [
        ("`Smoker?`", ["`Smoker?`"]),
        ("I(age*score)", ["I(age*score)"]),
        ("I(cog?7)", ["cog 7", "cog/7"]),
        ("I(q_*_t)", ["q_1_t"]),
        (["q*", "I(q*)"], ["q_1_t"]),
    ],
)
def test_patterns_are_distinguished_from_terms(study, phenotype, expected):
    study.table = study.table.assign(**dict.fromkeys(("Smoker?", "q_1_t"), study.table["cog 1"]))
    study.save_files()
    plan = study.make_plan(analyses={"a": {"phenotype": phenotype, "covariates": []}})
    assert [analysis.description["phenotype"] for analysis in plan.analyses.values()] == expected


def test_product_of_columns_is_not_a_pattern(study):
    study.table["age_by_score"] = study.table["cog 1"]
    study.save_files()
    with pytest.raises(InputError, match="`interaction`"):
        study.make_plan(analyses={"a": {"phenotype": "age*score", "covariates": []}})
