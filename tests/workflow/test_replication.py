"""`replicates`, the saved model, and the effect sizes in the results."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from linproj_pipe import InputError, analyse
from linproj_pipe.cli.check import check_study
from linproj_pipe.io.templates import load_fsaverage_mesh, load_fsaverage_sphere
from linproj_pipe.io.tsv_json import read_json, write_json
from linproj_pipe.results.maps import read_map
from linproj_pipe.steps.jobs.opened_files import record_opened_files
from tests.studies import SURFACE_PATTERN, Study, build_real_config, write_scans

SECOND_HALF = {"subset": {"half": "second"}, "replicates": "discovery/main"}


def add_halves(study):
    study.table["half"] = np.repeat(["first", "second"], len(study.table) // 2)
    study.settings["analyses"]["main"] = {
        "phenotype": "group",
        "contrast": ["no", "yes"],
        "covariates": ["age"],
        "subset": {"half": "first"},
    }
    study.save_files()


def save_discovery(study):
    """Save the analysis `main` of the first half in discovery/, and make `main` replicate it."""
    study.run_analysis()
    Path("discovery").mkdir()
    shutil.move("out", Path("discovery/main"))
    shutil.move("qc", "discovery")
    study.main.update(SECOND_HALF)


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = Study.write(n_subjects=60)
    study.thickness[study.table.group == "yes", 10:50] += 0.25
    write_scans(SURFACE_PATTERN, study.ids, study.thickness)
    add_halves(study)
    return study


def test_workflow_matches_the_python_call(study):
    save_discovery(study)
    study.run_analysis()
    groups, ages = study.table.group.eq("yes").to_numpy(), study.table.age.to_numpy()
    discovery = analyse(study.thickness[:30], groups[:30], ages[:30], 99)
    expected = analyse(study.thickness[30:], groups[30:], ages[30:], 99, replicates=discovery)
    replication = study.read_summary()["replication"]
    assert replication["p"] == expected.replication.p == 0.01
    assert replication["r"] == pytest.approx(expected.replication.r, rel=1e-5)
    assert_allclose(study.read_map("stat-z_desc-discovery"), discovery.z, atol=1e-5)
    assert_allclose(study.read_map("stat-d"), expected.d, atol=1e-5)
    scores = pd.read_csv("qc/main_scores.tsv", sep="\t", dtype={"scan": str})
    assert list(scores.scan) == study.ids[30:]
    assert_allclose(
        scores.replication_score, study.thickness[30:] @ np.nan_to_num(discovery.weights), rtol=1e-5
    )
    assert_allclose(scores.score, study.thickness[30:] @ np.nan_to_num(expected.weights), rtol=1e-5)


@pytest.mark.slow
def test_report_explains_a_failed_replication_with_a_significant_global_test(study):
    save_discovery(study)
    write_scans(SURFACE_PATTERN, study.ids[30:], 6 - study.thickness[30:])
    assert study.run_jobs().p["main"] > 0.9
    page = Path("results/report.html").read_text()
    assert "no clear evidence that the discovery replicates" in page
    assert "opposite to the discovery" in page

    # The only effect is now at a vertex that the discovery gives almost no weight.
    weights = np.concatenate([*read_map(Path("discovery/main/maps"), "stat-weight", "LR").values()])
    is_case = (study.table.group == "yes").to_numpy()[30:]
    maps = study.thickness[30:].copy()
    for rows in (is_case, ~is_case):
        maps[rows] += study.thickness.mean(axis=0) - maps[rows].mean(axis=0)
    maps[is_case, np.nanargmin(np.abs(weights))] += 1
    write_scans(SURFACE_PATTERN, study.ids[30:], maps * (study.thickness[30:] != 0))
    assert study.run_jobs(resamples=999).p["main"] > 0.05
    assert "ignores the discovery, gives p" in Path("results/report.html").read_text()


def test_weight_fraction_counts_an_omitted_hemisphere(study):
    save_discovery(study)
    study.run_analysis(hemisphere="right")
    weights = read_map(Path("discovery/main/maps"), "stat-weight", "LR")
    left, right = (np.nansum(np.abs(values)) for values in weights.values())
    fraction = study.read_summary()["replication"]["weight_fraction"]
    assert fraction == pytest.approx(right / (left + right), rel=1e-5)


def test_other_parcels_change_the_weight_fraction_and_hide_no_shared_scan(study):
    names = [f"{side}_region{index}_thickavg" for side in "LR" for index in range(15)]
    parcels = pd.DataFrame(study.thickness[:, 5:35].round(3), columns=names)
    parcels.assign(SubjID=study.ids).to_csv("parcels.csv", index=False)
    del study.settings["surfaces"]
    study.settings["parcels"] = "parcels.csv"
    save_discovery(study)
    study.run_analysis(parcel_columns=names[::3])
    weights = pd.read_csv("discovery/main/parcels.tsv", sep="\t")
    is_shared = (weights.hemisphere + "_" + weights.parcel + "_thickavg").isin(names[::3])
    expected = weights.weight[is_shared].abs().sum() / weights.weight.abs().sum()
    assert study.read_summary()["replication"]["weight_fraction"] == pytest.approx(expected, 1e-5)
    study.main["subset"] = {"half": "first"}
    with pytest.raises(InputError, match="has 30 of its scans"):
        study.run_analysis(parcel_columns=names[::3])
    notes = study.make_plan(parcel_columns=names[::5]).analyses["main"].description["notes"]
    assert "share too few parcels" in notes[0]


@pytest.mark.slow
def test_discovery_that_left_the_config_keeps_its_scan_hashes(study):
    study.run_jobs()
    analysis = study.main | SECOND_HALF | {"replicates": "results/main"}
    study.run_jobs(analyses={"confirmation": analysis})
    with pytest.raises(InputError, match="has 30 of its scans"):
        study.run_jobs(analyses={"confirmation": analysis | {"subset": {}}})


def test_plan_records_that_the_scan_hashes_are_absent(study):
    save_discovery(study)
    shutil.rmtree("discovery/qc")
    with record_opened_files() as stamps:
        study.make_plan()
    assert stamps[str(Path("discovery/qc/main_scores.tsv").resolve())] is None


def test_reversed_contrast_stops_an_interaction_with_swapped_and_renamed_factors(study):
    study.table["dx"] = study.table.group
    study.save_files()
    study.main.update(interaction="sex", interaction_contrast=["Female", "Male"])
    save_discovery(study)
    study.main.update(phenotype="sex", contrast=["Male", "Female"])
    study.main.update(interaction="dx", interaction_contrast=["no", "yes"])
    with pytest.raises(InputError, match="must test the same direction"):
        study.make_plan()


@pytest.mark.slow
def test_opposite_effect_in_one_measure_does_not_cancel_the_other(study):
    write_scans(area_pattern := "surf/{subject}_{hemi}.area.mgh", study.ids, study.thickness**2)
    study.settings["measures"] = {
        "thickness": {"surfaces": study.settings.pop("surfaces")},
        "area": {"surfaces": area_pattern},
    }
    study.run_jobs("discovery")
    write_scans(area_pattern, study.ids[30:], 20 - study.thickness[30:] ** 2)
    study.main.update(SECOND_HALF)
    row = study.run_jobs().loc["main"]
    summary = read_json(Path("results/main/summary.json"))
    assert row.p == summary["replication"]["p_adjusted"]["thickness"] <= 0.02
    assert summary["replication"]["p_adjusted"]["area"] == 1
    assert (row.replicates, row.p_global) == ("main", summary["global_null"]["p"])


def test_saved_model_holds_no_subject(study):
    save_discovery(study)
    text = Path("discovery/main/predictor.json").read_text()
    assert read_json(Path("discovery/main/predictor.json"))["format"] == 1
    assert not any(f'"{label}"' in text for label in study.ids)
    shutil.rmtree("discovery/qc")
    assert "could not be looked for" in study.make_plan().analyses["main"].description["notes"][0]


def test_shared_scan_stops_the_run_whatever_its_id(study):
    save_discovery(study)
    write_scans(SURFACE_PATTERN, study.ids[40:41], study.thickness[3:4])
    study.save_files()
    for run in (study.run_analysis, lambda: check_study(Path("study.yaml"))):
        with pytest.raises(InputError, match="has 1 of its scans: 0540"):
            run()


@pytest.mark.parametrize(
    ("analysis_settings", "settings", "message"),
    [
        ({"contrast": ["yes", "no"]}, {}, "must test the same direction"),
        ({"phenotype": "initial", "contrast": ["Y", "N"]}, {}, "must test the same direction"),
        ({"phenotype": "code", "contrast": ["1", "0"]}, {}, "must test the same direction"),
        ({"phenotype": "score", "contrast": None}, {}, "tested group as two groups"),
        ({"interaction": "score"}, {}, "Test the same kind of term"),
        ({"phenotype": "site", "contrast": ["1", "2", "3"]}, {}, "needs one tested column"),
        ({"phenotype": ["score", "age"], "contrast": None, "covariates": []}, {}, "not a screen"),
        ({"replicates": "discovery/mian"}, {}, "These analyses can be replicated: main"),
        ({}, {"measure": "area"}, "this study analyses area"),
        ({}, {"surfaces": "short/{subject}_{hemi}.mgh"}, "on another mesh: 60 vertices"),
    ],
)
def test_incompatible_replication_stops_with_its_cause(study, analysis_settings, settings, message):
    save_discovery(study)
    write_scans("short/{subject}_{hemi}.mgh", study.ids, study.thickness[:, :100])
    study.table["code"] = 1 * study.table.group.eq("yes")
    study.table["initial"] = study.table.group.str[0].str.upper()
    study.save_files()
    study.main.update(analysis_settings)
    with pytest.raises(InputError, match=re.escape(message)):
        study.make_plan(**settings)


def test_model_of_a_later_format_is_refused(study):
    save_discovery(study)
    write_json(Path("discovery/main/predictor.json"), {"format": 2})
    with pytest.raises(InputError, match="from a later version"):
        study.make_plan()


@pytest.mark.slow
def test_discovery_in_the_same_study_must_not_change_unnoticed(study):
    study.run_jobs()
    study.settings["analyses"]["confirmation"] = (
        study.main | SECOND_HALF | {"replicates": "results/main"}
    )
    table = study.run_jobs()
    assert (
        table.p["confirmation"]
        == read_json(Path("results/confirmation/summary.json"))["replication"]["p"]
    )
    page = Path("results/report.html").read_text()
    assert "The discovery replicates" in page
    assert "A replication needs about" in page
    study.main["covariates"] = []
    with pytest.raises(InputError, match="which this run would change"):
        study.run_jobs()


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [(10_242, 40_962), (40_962, 10_242)])
def test_nested_meshes_give_the_same_scores(tmp_path, monkeypatch, sizes):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    waves = np.sin(load_fsaverage_sphere("L", 40_962).coordinates @ rng.normal(0, 3, (3, 40)))
    maps = (2.5 + 0.03 * rng.normal(size=(32, 40)) @ waves.T).astype("f4")
    study = Study.write(n_subjects=32)
    add_halves(study)
    patterns = [f"{size}/{{subject}}_lh.fsaverage.mgh" for size in sizes]
    for pattern, size in zip(patterns, sizes, strict=True):
        write_scans(pattern, study.ids, maps[:, :size])
    study.settings["surfaces"] = patterns[0]
    save_discovery(study)
    study.run_analysis(surfaces=patterns[1])
    weights = read_map(Path("discovery/main/maps"), "stat-weight", "L")["L"]
    expected = maps[16:, : sizes[0]].astype(float) @ np.nan_to_num(weights)
    scores = pd.read_csv("qc/main_scores.tsv", sep="\t").replication_score
    assert_allclose(scores, expected, atol=0.05 * expected.std())
    with pytest.raises(InputError, match="has 16 of its scans"):
        study.main["subset"] = {"half": "first"}
        study.run_analysis(surfaces=patterns[1])


@pytest.mark.slow
def test_cluster_table_map_and_means_agree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    coordinates = load_fsaverage_mesh("L").coordinates
    is_planted = np.linalg.norm(coordinates - coordinates[1642], axis=1) < 25
    study = Study.write(n_subjects=30)
    maps = np.random.default_rng(0).normal(2.5, 0.1, (30, 10_242)).astype("f4")
    maps[np.ix_(study.table.group == "yes", is_planted)] += 0.5
    write_scans(pattern := "{subject}_lh.fsaverage5.mgh", study.ids, maps)
    study.main.update(phenotype="group", contrast=["no", "yes"])
    atlas = study.run_analysis(surfaces=pattern, resamples=999).space.anatomy.atlas
    cluster = pd.read_csv("out/clusters.tsv", sep="\t").iloc[0]
    in_cluster = study.read_map("stat-cluster_desc-fwer", "L") == 1
    assert_array_equal(in_cluster, is_planted)
    expected_regions = {atlas.get_region(vertex) for vertex in np.flatnonzero(is_planted)} - {None}
    assert set(re.findall(r"(\w+) \(", cluster.regions)) == expected_regions
    assert cluster.effect_ci_low < 0.5 < cluster.effect_ci_high
    assert cluster.affected_fraction > 0.95
    assert "biased" in cluster.estimates
    means = pd.read_csv("qc/main_scores.tsv", sep="\t").fwer_cluster_1
    assert_allclose(means, maps[:, is_planted].mean(axis=1), rtol=1e-6)


@pytest.mark.slow
def test_age_replicates_in_the_second_cohort(study, real_data):
    study.settings = build_real_config(real_data) | {"resamples": 199}
    study.settings["analyses"] = {"main": study.settings["analyses"]["age"]}
    save_discovery(study)
    table = pd.read_csv(real_data / "second_cohort/participants.tsv", sep="\t")
    table.assign(shuffled=np.random.default_rng(0).permutation(table.age)).to_csv(
        "second.csv", index=False
    )
    study.settings = {
        "participants": "second.csv",
        "surfaces": str(real_data / "second_cohort/{hemi}.thickness.fsaverage5.stack.mgz"),
        "exclude": ["sub-075", "sub-161"],
        "resamples": 199,
    }
    replications = {}
    for phenotype in ("age", "shuffled"):
        analysis = {
            "phenotype": phenotype,
            "covariates": ["sex", "C(site)"],
            "replicates": "discovery/main",
        }
        study.run_analysis(analyses={"main": analysis})
        replications[phenotype] = study.read_summary()["replication"]
    assert replications["age"]["r"] > 0.7
    assert replications["age"]["p"] == 0.005
    assert replications["shuffled"]["p"] > 0.05


def test_discovery_in_same_config_equals_discovery_of_earlier_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = Study.write(60)
    first = {"phenotype": "score", "covariates": ["age"], "subset": {"sex": "Male"}}
    second = first | {"subset": {"sex": "Female"}, "replicates": "first"}
    study.run_jobs("both", analyses={"second": second, "first": first})
    study.run_jobs("later", analyses={"second": second | {"replicates": "both/first"}})
    together, later = (Path(x, "second/summary.json").read_text() for x in ("both", "later"))
    assert together == later
    assert '"weight_fraction": 1' in together

    with pytest.raises(InputError, match="new subjects, but first has these or their relatives"):
        study.make_plan(analyses={"first": first, "second": second | {"subset": {"site": "1"}}})
    with pytest.raises(InputError, match="a screen or a replication"):
        study.make_plan(analyses={"first": second})
