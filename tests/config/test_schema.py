import re
import tomllib

import pytest
import yaml

from linproj_pipe import InputError, Thresholds
from linproj_pipe.config.figure_options import FigureOptions
from linproj_pipe.config.schema import (
    Analysis,
    Config,
    Measure,
    Projection,
    Validation,
    parse_config,
)
from linproj_pipe.config_files import load_settings
from linproj_pipe.launch.folders import DEMO_CONFIG
from linproj_pipe.launch.study import load_study_config
from tests.studies import REPOSITORY_ROOT

BASE_YAML = """
participants: table.csv
surfaces: "{subject}_{hemi}.mgh"
analyses:
  main: &main {phenotype: group, covariates: []}
"""


@pytest.fixture
def config_path(tmp_path):
    return tmp_path / "study.yaml"


def test_yaml_scalars_are_loaded_as_strings(config_path):
    config_path.write_text(
        BASE_YAML + "  010: {<<: *main, contrast: [no, yes]}\nexclude: [0506, 1e3]\nseed: 010"
    )
    config = parse_config(load_settings(config_path))
    assert (config.exclude, config.seed) == (["0506", "1e3"], 10)
    assert config.analyses["010"] == Analysis(
        phenotype="group", covariates=[], contrast=["no", "yes"]
    )


def test_user_config_does_not_inherit_demo_settings(config_path):
    config_path.write_text(BASE_YAML)
    config = load_study_config([config_path], {"seed": 3}, DEMO_CONFIG)
    assert (list(config.analyses), config.seed) == (["main"], 3)
    with pytest.raises(InputError, match="surfaces has no value"):
        load_study_config([], {"participants": "mine.csv"}, DEMO_CONFIG)
    assert len(load_study_config([], {"seed": 3}, DEMO_CONFIG).analyses) == 5


@pytest.mark.parametrize(
    ("extra_yaml", "message"),
    [
        ("resample: 99", "Unknown setting resample. Did you mean 'resamples'?"),
        ("covariates: [age]", "belongs inside an analysis"),
        ("  b: {phenotype: x, covariate: []}", "Did you mean 'covariates'?"),
        ("  b: {phenotype: x}", "use [] for none"),
        ("  b:\n    phenotype:\n    covariates: []", "analyses.b.phenotype has no value"),
        ("  b: {<<: *main, contrast: [a]}", "two different values"),
        ("  main: {phenotype: x, covariates: []}", "'main' is set a second time on line 6"),
        ("  MAIN: *main", "is taken"),
        ("  qc: *main", "is taken"),
        ("  ../up: *main", "is not a valid directory name"),
        ("  a; rm b: *main", "is not a valid directory name"),
        ("mask: {hemi}.label", "quote any value"),
        ("thresholds: {levels: [fwe]}", "Did you mean 'fwer'?"),
        ("thresholds: {level: fwer}", "Unknown setting thresholds.level. Did you mean 'levels'?"),
        ("thresholds: {levels: polynomial}", "needs polynomial_m and polynomial_gamma"),
        ("thresholds: {levels: universal, universal_c: 1.4}", "between √2"),
        ("thresholds: {universal_c: 2}", "needs universal among the levels"),
        ("thresholds: fwer", "must be a mapping of indented"),
        ("levels: [fwer]", "belongs under thresholds"),
        ("block_column: site", "Set `resampling` to permutation"),
        ("family_column: f\nresampling: permutation", "break families apart"),
        ("projections: {Left: {regions: a}}", "name 'Left' is reserved"),
        ("validation: {analysis: mian}", "Did you mean 'main'?"),
        ("family_column: [a]", "family_column must be a string"),
        ("unrelated: [a, b]", "give pairs of different IDs"),
        (
            "  b: {<<: *main, change: {a: [1, 2], b: [1, 2]}}",
            "b.change is invalid: name one column",
        ),
        ("alpha: 5", "alpha must be"),
        ("alpha: nan", "alpha is invalid"),
        ("resamples: many", "resamples is invalid"),
        ("resamples: 10000000000", "Too many resamples"),
    ],
)
def test_invalid_setting_error_message(config_path, extra_yaml, message):
    config_path.write_text(BASE_YAML + extra_yaml)
    with pytest.raises(InputError, match=re.escape(message)):
        parse_config(load_settings(config_path))


def test_every_setting_is_documented():
    readme = (REPOSITORY_ROOT / "config/README.md").read_text().partition("## Terms")[0]
    documented = {*re.findall(r"\w+", cell) for cell in re.findall(r"(?m)^\| (`.+?) \|", readme)}
    sections = Config, Analysis, Measure, Projection, Thresholds, FigureOptions, Validation
    assert documented == {*section.__annotations__ for section in sections}


def test_conda_environment_matches_package_dependencies():
    dependencies = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())["project"][
        "dependencies"
    ]
    conda_dependencies = yaml.safe_load((REPOSITORY_ROOT / "envs/linproj.yaml").read_text())[
        "dependencies"
    ][-1]["pip"]
    assert conda_dependencies == [
        dependency for dependency in dependencies if not dependency.startswith("snakemake")
    ]
