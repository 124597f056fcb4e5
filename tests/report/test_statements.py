"""The report's text and plots for designs that need special wording or disclosure control."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from linproj_pipe.config.figure_options import FigureOptions
from linproj_pipe.report.figure_files import save_figures
from linproj_pipe.report.plots.scores import RowPlot
from linproj_pipe.report.text.findings import FindingsText
from linproj_pipe.report.text.labels import AnalysisLabels
from linproj_pipe.report.text.methods import MethodsText
from linproj_pipe.results.plot_data import PlotData
from linproj_pipe.results.provenance import get_versions
from linproj_pipe.results.reader import SavedAnalysis
from linproj_pipe.results.summary_rows import SummaryRow, adjust_p_values
from tests.studies import SURFACE_PATTERN, write_scans


def compute_findings(study):
    study.save_files()
    study.run_analysis()
    analysis = SavedAnalysis(Path("out"))
    row = SummaryRow("main", analysis.summary, analysis.model, analysis.summary["warnings"])
    return FindingsText(analysis, *adjust_p_values([row]))


def shift_thickness(study, shifts):
    shifted = study.thickness + np.asarray(shifts, np.float32)[:, None]
    return np.where(study.thickness != 0, shifted, 0)


def write_two_sessions(study):
    """Write two sessions, with the cortex 0.3 mm thinner at session 10 than at session 2."""
    noise = np.random.default_rng(0).normal(0, 0.05, study.thickness.shape).astype(np.float32)
    later_thickness = shift_thickness(study, [-0.3] * 24) + noise * (study.thickness != 0)
    for session, thickness in (("2", study.thickness), ("10", later_thickness)):
        write_scans(f"{session}/{SURFACE_PATTERN}", study.ids, thickness)
    study.table = pd.concat([study.table.assign(session=session) for session in (2, 10)])
    study.settings["surfaces"] = "{session}/" + SURFACE_PATTERN


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (["2", "10"], "thinner cortex at session 10 than at session 2"),
        (["10", "2"], "thicker cortex at session 2 than at session 10"),
    ],
)
def test_direction_of_change_is_correct_for_either_session_order(study, change, expected):
    write_two_sessions(study)
    study.settings["analyses"]["main"] = {"one_sample": True, "covariates": [], "change": change}
    assert expected in compute_findings(study).direction


def test_methods_distinguish_scans_from_subjects(study):
    write_two_sessions(study)
    study.settings["family_column"] = "participant_id"
    findings = compute_findings(study)
    text = MethodsText([findings.analysis], [findings.row], get_versions()).text
    assert "In 48 scans of 24 subjects, we related" in text


def test_direction_of_effect_is_correct_for_negative_weights(study):
    write_scans(
        SURFACE_PATTERN, study.ids, shift_thickness(study, -0.5 * (study.table.group == "yes"))
    )
    write_scans("weights_{hemi}.mgh", [""], -np.ones((1, 120), np.float32))
    study.settings["projections"] = {"negative": {"weights": "weights_{hemi}.mgh"}}
    study.main.update(phenotype="group", contrast=["no", "yes"])
    analysis = compute_findings(study).analysis
    (negative,), (left,) = (
        analysis.read_table("projections", projection=name) for name in ("negative", "left")
    )
    assert negative["mean_effect"] > 0 > left["mean_effect"]
    labels = AnalysisLabels(analysis.model)
    assert "thinner cortex where group is yes than" in labels.describe_signed_weights(negative)
    assert labels.describe_signed_weights(left) is None


def test_aliased_phenotype_is_not_reported_as_no_evidence(study):
    study.table["site"] = ["A"] * 11 + ["B"] * 11 + ["C"] * 2
    study.table["group"] = ["no"] * 11 + ["yes"] * 11 + ["no", "yes"]
    write_scans(
        SURFACE_PATTERN, study.ids, shift_thickness(study, -0.8 * (study.table.group == "yes"))
    )
    study.main.update(phenotype="group", contrast=["no", "yes"], covariates=["site"])
    findings = compute_findings(study)
    assert findings.verdict.headline.startswith("Too few subjects inform the test")
    assert "They rest on very few subjects" in findings.effect_size
    assert any("only 2 of the 24 subjects" in warning for warning in findings.row.warnings)


def test_mean_effect_is_withheld_with_mean_thickness_covariate(study):
    study.table["mean_thickness"] = study.thickness.mean(axis=1).round(2)
    study.main["covariates"] = ["mean_thickness"]
    assert compute_findings(study).effect_size.startswith("The average effect is withheld")


def render_score_plot(path, phenotype, scores, contrast=None, subjects=None):
    subjects = np.arange(len(scores)) if subjects is None else subjects
    residuals = phenotype - phenotype.mean()
    plot_data = PlotData(None, None, phenotype, residuals, scores, [], subjects, [], None, None)
    model = {"phenotype": "x", "contrast": contrast, "covariates": {}}
    if not (figure := RowPlot.from_leading_scores(plot_data, model).draw_bins()):
        return None
    save_figures(path.parent, [(path.stem, figure)], FigureOptions())
    return path.read_text()


def test_score_plot_reveals_no_individual_values(tmp_path):
    """Two cohorts that differ in every age and in their order give the same file."""
    rng, path = np.random.default_rng(0), tmp_path / "plot.svg"
    ages, scores = np.repeat([20.0, 40, 60], 12), rng.integers(-8, 8, 36) / 4
    order = rng.permutation(36)
    other_ages = (ages + np.resize([-3, 3], 36))[order]
    assert render_score_plot(path, ages, scores) == render_score_plot(
        path, other_ages, scores[order]
    )
    assert len(re.findall("<use", path.read_text())) < 36


def test_score_plot_is_omitted_below_minimum_group_size(tmp_path):
    groups = 1.0 * (np.arange(30) < 2)
    assert render_score_plot(tmp_path / "plot.svg", groups, np.arange(30.0), ["a", "b"]) is None


def test_score_plot_counts_subjects_and_not_their_scans(tmp_path):
    values, subjects = np.arange(30.0), np.arange(30) // 5
    assert render_score_plot(tmp_path / "plot.svg", values, values, subjects=subjects) is None
