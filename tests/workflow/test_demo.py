import json

import numpy as np
import pytest

from linproj_pipe.io.templates import load_fsaverage_mesh
from linproj_pipe.io.tsv_json import read_tsv
from linproj_pipe.results.maps import read_map
from linproj_pipe.simulate.demo import EFFECT_CENTRE
from tests.studies import read_brain_panels, run_command, run_snakemake

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    directory = tmp_path_factory.mktemp("demo")
    run_snakemake(directory=directory)
    return directory / "results"


def read_summary(results, name):
    return json.loads((results / name / "summary.json").read_text())


def test_global_test_detects_effect_that_fdr_misses(results):
    widespread, unrelated = read_summary(results, "widespread"), read_summary(results, "unrelated")
    assert widespread["global_null"]["p"] < 0.03
    assert unrelated["global_null"]["p"] > 0.2
    for summary in (widespread, unrelated):
        assert [summary["vertices"][key] for key in ("n_fdr", "n_fdr_ols", "n_fwer")] == [0, 0, 0]


def test_leading_variance_fractions_match_real_data(results):
    summary = read_summary(results, "unrelated")
    variance_fractions = np.array(summary["eigenvalues"][:2]) / summary["n_vertices"]
    assert variance_fractions == pytest.approx([0.26, 0.10], abs=0.015)


def test_focal_effect_is_at_simulated_location(results):
    thresholded_z = read_map(results / "focal/maps", "stat-z_desc-fwerHard", "LR")
    assert not np.nan_to_num(thresholded_z["R"]).any()
    assert np.nanmax(thresholded_z["L"]) == 0
    peak = load_fsaverage_mesh("L", shape="pial").coordinates[np.nanargmin(thresholded_z["L"])]
    assert np.linalg.norm(peak - EFFECT_CENTRE) < 8
    pixels = read_brain_panels(results / "focal/figures/z_fwer.png")
    rows, columns = np.nonzero(pixels[..., 2] - pixels[..., 0] > 40)
    assert rows.max() < pixels.shape[0] / 2
    assert columns.max() < pixels.shape[1] / 2


def test_demo_replicates_and_finds_faster_thinning(results):
    assert read_summary(results, "replication")["replication"]["p"] < 0.01
    decline = read_summary(results, "decline")
    assert decline["effect"]["ci_low"] < -0.015 < decline["effect"]["ci_high"] < 0
    assert "Warning" not in (results / "verdicts.txt").read_text()


def test_no_simulated_scan_is_flagged(results):
    assert read_tsv(results / "qc/flags.tsv") == []


def test_report_states_that_data_are_simulated(results):
    assert "These data are simulated" in (results / "report.html").read_text()


def test_second_run_executes_no_job(results):
    assert "Nothing to be done" in run_snakemake(directory=results.parent)


def test_demo_refuses_existing_results_directory(tmp_path):
    (tmp_path / "results").mkdir()
    assert "would overwrite" in run_command("linproj", "demo", tmp_path, expect_success=False)
