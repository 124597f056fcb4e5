from pathlib import Path

import numpy as np
import pytest

from linproj_pipe.cohort.space_descriptions import describe_model
from linproj_pipe.design.term_phrases import describe_term
from linproj_pipe.design.terms import FormulaTerm
from linproj_pipe.io.tables import Table
from linproj_pipe.io.templates import load_fs_lr_mesh
from linproj_pipe.report.text.methods import MethodsText
from linproj_pipe.results.provenance import get_versions
from linproj_pipe.results.reader import SavedAnalysis
from linproj_pipe.results.summary_rows import SummaryRow
from linproj_pipe.surface.anatomy import Anatomy
from linproj_pipe.surface.atlas import Atlas
from linproj_pipe.surface.feature_space import FeatureSpace
from tests.studies import Study, simulate_smooth_thickness, write_scans


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("bs(age, df=4)", "a cubic spline of age (4 df)"),
        ("bs(age, 5, degree=2)", "a quadratic spline of age (5 df)"),
        ("cr(log(age), df=3)", "a natural cubic spline of the natural logarithm of age (3 df)"),
        ("poly(`IQ: verbal`, 2)", "a quadratic polynomial of IQ: verbal"),
        ("IQ: verbal", "IQ: verbal"),
        ("C(site):age", "the interaction of site and age"),
        ("site*age", "site and age with their interaction"),
        ("I(age**2)", "age squared"),
        ("I(age * `IQ: verbal`)", "age * IQ: verbal"),
        ("within(age)", "age within subjects"),
    ],
)
def test_term_is_put_into_words(text, expected):
    table = Table(Path("table.csv"), ["age", "site", "IQ: verbal"], [], [])
    assert describe_term(FormulaTerm.parse(text, table)) == expected


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["7Networks_LH_Vis_1"], "Schaefer"),
        (["G&S_frontomargin", "S_calcarine"], "Destrieux"),
        (["isthmuscingulate", *map(str, range(30))], "Desikan-Killiany-Tourville"),
        (["isthmuscingulate", "cuneus"], None),
    ],
)
def test_atlas_is_identified_by_its_regions(names, expected):
    assert Atlas(np.zeros(0, int), [("L", name) for name in names]).identify_name() == expected


def test_analyses_share_their_sentences(study):
    study.table.loc[2, "score"] = None
    study.settings["analyses"] |= {
        "ageing": {"phenotype": "age", "covariates": ["sex"]},
        "groups": {"phenotype": "group", "contrast": ["no", "yes"], "covariates": ["sex"]},
    }
    study.main["covariates"] = ["bs(age, df=4)"]
    study.save_files()
    study.run_jobs(exclude=["0500"], resampling="permutation")
    text = Path("results/methods.txt").read_text()
    assert (
        "We related cortical thickness to score in 22 subjects, adjusted for a cubic spline of age "
        "(4 df); and to age and to group (yes, n = 14, against no, n = 9) in 23 subjects, each "
        "adjusted for sex. We left out 1 scan from every analysis (excluded beforehand) and 1 scan "
        "from the analysis main (no value of score)."
    ) in text
    assert "permuted the residuals of the tested term" in text
    assert "Dekker D, Krackhardt D" in text
    assert "Donoho DL" in text
    assert "Human Connectome Project" not in text


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("lh.thickness.fwhm10.fsaverage.mgh", 10),
        ("lh.thickness.fwhm7.5.fsaverage.mgh", 7.5),
        ("hemi-L_fwhm-2p5_thickness.gii", 2.5),
        ("s15.mesh.thickness.resampled_32k.a.gii", 15),
        ("a_native_rms_rsl_tlink_30mm_left.txt", 30),
        ("a_2mm_left.txt", None),
    ],
)
def test_smoothing_is_read_from_the_file_name(name, expected):
    space = FeatureSpace({"L": 1}, "", "", np.ones(1, bool), Anatomy())
    assert describe_model({}, space, name)["anatomy"]["file_smoothing"] == expected


def test_fs_lr_is_acknowledged_and_its_atlas_cited(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = Study.write(thickness=simulate_smooth_thickness([load_fs_lr_mesh("L")] * 2, 12))
    pattern = "{subject}_hemi-L_fwhm8.mgh"
    write_scans(pattern, study.ids, study.thickness[:, :32_492])
    study.run_analysis(surfaces=pattern, hemisphere="left")
    analysis = SavedAnalysis(Path("out"))
    row = SummaryRow("main", analysis.summary, analysis.model, [])
    text = MethodsText([analysis], [row], get_versions()).text
    assert "on the fs_LR 32k surface. They had been smoothed with a FWHM of 8 mm." in text
    assert "within HCP's cortex mask" in text
    assert "Regions were those of the HCP-MMP atlas (Glasser et al., 2016)" in text
    assert "1U54MH091657" in text
    assert "MNI152" in analysis.model["anatomy"]["coordinates"]
