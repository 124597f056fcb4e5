"""Several measures in one study, from the config to the results."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import yaml
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.stats.multitest import multipletests

from linproj_pipe import InputError, analyse, combine_measures
from linproj_pipe.cli.check import check_study
from linproj_pipe.cli.init import init_study
from linproj_pipe.cohort.planning import make_plans
from linproj_pipe.config.schema import parse_config
from linproj_pipe.io.tsv_json import read_json
from linproj_pipe.results.maps import read_map
from tests.studies import SURFACE_PATTERN, run_command, write_scans

AREA_PATTERN = "surf/{subject}_{hemi}.area.mgh"


@pytest.fixture
def study(study):
    noise = np.random.default_rng(1).normal(0, 0.1, (24, 80))
    effect = 0.01 * (study.table.score.to_numpy()[:, None] - 100) * (np.arange(80) < 30)
    study.area = (study.thickness[:, 2:42].repeat(2, axis=1) / 3 + noise + effect).astype("f4")
    write_scans(AREA_PATTERN, study.ids, study.area)
    del study.settings["surfaces"]
    study.settings["measures"] = {
        "thickness": {"surfaces": SURFACE_PATTERN},
        "area": {"surfaces": AREA_PATTERN},
    }
    study.save_files()
    return study


def read_result_map(name, map_name):
    return np.concatenate([*read_map(Path("results", name, "maps"), map_name, "LR").values()])


@pytest.mark.slow
def test_workflow_matches_the_python_call(study):
    study.settings["analyses"]["age"] = {"phenotype": "age", "covariates": []}
    table = study.run_jobs()
    maps, covariates = (
        {"thickness": study.thickness, "area": study.area},
        study.table[["age", "sex"]],
    )
    results = {name: analyse(maps[name], study.table.score, covariates, 99) for name in maps}
    expected = combine_measures(results)
    assert read_json(Path("results/main/summary.json"))["global_null"]["p"] == expected.p
    for name, result in results.items():
        p_fwer, q = (read_result_map(f"main-{name}", x) for x in ("stat-p_desc-fwer", "stat-q"))
        assert_allclose(p_fwer, expected.p_fwer[name], rtol=1e-6)
        assert_allclose(q, expected.q[name], rtol=1e-5)
        assert_allclose(
            read_result_map(f"main-{name}", "stat-p_desc-fwerWithin"), result.p_fwer, rtol=1e-6
        )
        for level, p in (("fwer", expected.p_fwer[name]), ("fdr", expected.q[name])):
            z = read_result_map(f"main-{name}", f"stat-z_desc-{level}Hard")
            assert_array_equal(np.abs(z) > 0, p <= 0.05)
    assert (expected.q["area"] <= 0.05).any()
    assert list(table.index[:3]) == ["main", "main-thickness", "main-area"]
    assert list(table.unit[1:3]) == ["mm", "mm²"]
    joint_rows = table.loc[["main", "age"]]
    assert_allclose(joint_rows.p_adjusted, multipletests(joint_rows.p, method="holm")[1])
    assert table.p_adjusted["main-area"] == pytest.approx(
        max(expected.p_adjusted["area"], table.p_adjusted["main"])
    )
    assert "across the 2 analyses" in Path("results/methods.txt").read_text()
    assert (
        "joint test of cortical thickness and surface area"
        in Path("results/report.html").read_text()
    )

    del study.settings["measures"]["thickness"], study.settings["analyses"]["age"]
    study.run_jobs()
    assert not Path("results/main-thickness").exists()


def test_scan_that_one_measure_lacks_is_left_out_of_all(study):
    for path in Path("surf").glob("0503_*.area.mgh"):
        path.unlink()
    with pytest.raises(InputError, match=r"Measure area: .*0503"):
        make_plans(parse_config(study.settings))
    for plan in make_plans(parse_config(study.settings | {"exclude": ["without_files"]})):
        (design,) = plan.designs.values()
        assert design.scan_labels == [label for label in study.ids if label != "0503"]


def test_measure_is_named_by_its_files_its_key_or_its_settings(study):
    measures = {
        "first": {"surfaces": AREA_PATTERN},
        "neurite_density": {"surfaces": SURFACE_PATTERN, "unit": "%"},
        "volume": {"surfaces": SURFACE_PATTERN, "hemisphere": "left"},
    }
    plans = make_plans(parse_config(study.settings | {"measures": measures}))
    assert [(plan.space.measure, plan.space.unit) for plan in plans] == [
        ("surface area", "mm²"),
        ("neurite_density", "%"),
        ("volume", "mm³"),
    ]


@pytest.mark.parametrize(
    ("area_settings", "message"),
    [
        ({"surfaces": SURFACE_PATTERN}, "thickness, area name the same data"),
        ({"surface": AREA_PATTERN}, "Did you mean 'surfaces'?"),
        ({"surfaces": AREA_PATTERN, "seed": 1}, "seed is shared by all measures"),
        ({"surfaces": AREA_PATTERN, "smoothing": -1}, "Measure area: The setting smoothing"),
        ({"parcels": "table.csv"}, "all `surfaces` or all `parcels`"),
        ({}, "Measure area: The setting surfaces"),
    ],
)
def test_check_names_an_invalid_measure(study, area_settings, message):
    study.settings["measures"]["area"] = area_settings
    study.save_files()
    with pytest.raises(InputError, match=re.escape(message)):
        check_study(Path("study.yaml"))


def test_result_names_must_not_collide(study):
    study.settings["analyses"]["main-area"] = study.main
    with pytest.raises(InputError, match="Two results would be named main-area"):
        make_plans(parse_config(study.settings))


def test_init_lists_measures_that_work_when_uncommented(study):
    write_scans("surf/{subject}_{hemi}.thickness.mgh", study.ids, study.thickness)
    init_study(Path(), Path("new.yaml"))
    text = re.sub(r"(?m)^surfaces:.*", "", Path("new.yaml").read_text())
    settings = yaml.safe_load(re.sub(r"(?m)^# (measures:|  \w+: \{surfaces)", r"\1", text))
    settings["analyses"]["main"]["phenotype"] = "score"
    assert [plan.space.unit for plan in make_plans(parse_config(settings))] == ["mm", "mm²"]


@pytest.mark.slow
def test_screens_and_pairs_run_in_each_measure(study):
    study.settings["analyses"] = {
        "sites": {"phenotype": "site", "contrast": [1, 2, 3], "covariates": []},
        "screen": {"phenotype": ["score", "age"], "covariates": [], "pages": 1},
    }
    study.save_files()
    run_command("linproj", "run", "study.yaml")
    table = pd.read_csv("results/summary.tsv", sep="\t", index_col=0)
    screen = table[table.screen == "screen"]
    assert screen.index[0] == "screen-score-area"
    assert_allclose(screen.p_adjusted, multipletests(screen.p, method="holm")[1], rtol=1e-6)
    assert len(screen) == 4
    methods = Path("results/methods.txt").read_text()
    assert methods.count("each of 2 phenotypes (age, score)") == 1
    assert "The screen of 4 tests" in methods
    assert (
        table.p_adjusted["sites-3_vs_1-area"]
        >= table.p_adjusted["sites-3_vs_1"]
        >= table.p_adjusted["sites"]
    )


@pytest.mark.slow
def test_init_and_run_on_twins_match_least_squares(real_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    init_study(directory := real_data / "parcels/qtim", Path("study.yaml"))
    settings = yaml.safe_load(Path("study.yaml").read_text())
    settings["analyses"]["main"] = {
        "phenotype": "sex",
        "contrast": ["F", "M"],
        "covariates": ["age"],
    }
    Path("study.yaml").write_text(yaml.safe_dump(settings | {"resamples": 199}))
    run_command("linproj", "run", "study.yaml")
    table = pd.read_csv(directory / "participants.tsv", sep="\t").merge(
        pd.read_csv(directory / "fs5.3_ses-01.tsv", sep="\t")
    )
    scans = pd.read_csv("results/qc/main-area_scores.tsv", sep="\t").scan
    table = table[table.participant_id.isin(scans)]
    for name, suffix in (("thickness", "thickavg"), ("area", "surfarea")):
        parcels = pd.read_csv(f"results/main-{name}/parcels.tsv", sep="\t", index_col=[0, 1])
        expected = smf.ols(f"L_insula_{suffix} ~ sex + age", table).fit().params["sex[T.M]"]
        assert parcels.effect["L", "insula"] == pytest.approx(expected, rel=1e-5)
        assert Path(f"results/main-{name}/figures/z.png").exists()
