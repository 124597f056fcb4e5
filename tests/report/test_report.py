"""The report of a study with simulated focal thinning, and names that contain HTML markup."""

import base64
import contextlib
import io
import json
import re
import zipfile
import zlib

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from linproj_pipe.io.templates import load_fsaverage_mesh
from linproj_pipe.report.brain.render import COLOUR_BAR_HEIGHT
from linproj_pipe.report.text.captions import CAPTIONS
from linproj_pipe.results.maps import read_map
from tests.report import pages
from tests.studies import Study, run_command, simulate_smooth_thickness

pytestmark = pytest.mark.slow

MARKUP_PHENOTYPE = "</script><img src=x onerror=alert(1)> $x^$ 年"
MARKUP_REGION = "<b>target</b>"
WHITE, PIAL = (load_fsaverage_mesh("L", shape=shape).coordinates for shape in ("white", "pial"))
# Distances from the most lateral vertex of the left hemisphere, which faces the default camera.
DISTANCES = np.linalg.norm(PIAL - PIAL[load_fsaverage_mesh("L").coordinates[:, 0].argmin()], axis=1)
EFFECT_MASK = DISTANCES < 15


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    directory = tmp_path_factory.mktemp("planted")
    thickness = simulate_smooth_thickness(
        [load_fsaverage_mesh(hemisphere) for hemisphere in "LR"], 60
    )
    phenotype = np.random.default_rng(1).normal(size=60).astype(np.float32)
    thickness[:, :10_242] -= 0.5 * np.outer(phenotype, np.exp(-((DISTANCES / 10) ** 2)))
    with contextlib.chdir(directory):
        study = Study.write(thickness=thickness)
        study.table[MARKUP_PHENOTYPE] = phenotype
        colours = np.array([[1, 1, 1, 0], [9, 9, 9, 0]])
        for hemisphere, region_mask in (("lh", EFFECT_MASK), ("rh", EFFECT_MASK & False)):
            nib.freesurfer.write_annot(
                f"{hemisphere}.annot", region_mask.astype(int), colours, ["rest", MARKUP_REGION]
            )
        study.settings |= {"resamples": 999, "atlas": "{hemi}.annot"}
        study.settings["analyses"] = {
            "planted": {"phenotype": MARKUP_PHENOTYPE, "covariates": ["age"], "clusters": "mass"},
            "null": {"phenotype": "group", "contrast": ["no", "yes"], "covariates": ["sex"]},
        }
        study.save_files()
        run_command("linproj", "run", "study.yaml")
    return directory / "results"


@pytest.fixture
def page(browser, results):
    with pages.open_page(browser, results / "report.html") as page:
        yield page


def capture_viewer(page):
    container = page.locator("#viewer-stage")
    container.scroll_into_view_if_needed()
    page.wait_for_selector("#viewer-stage[aria-busy=false]", timeout=120_000)
    return np.array(Image.open(io.BytesIO(container.screenshot())).convert("RGB")).astype(int)


def is_blue(image):
    return image[..., 2] - image[..., 0] > 40


def test_effect_is_located_in_map_figure_and_cluster_table(results):
    z = read_map(results / "planted/maps", "stat-z", "LR")
    peak = z["L"].argmin()
    assert EFFECT_MASK[peak]
    assert z["L"][peak] < -6 < z["R"].min()

    figure = np.array(Image.open(results / "planted/figures/z_fwer.png")).astype(int)
    image = figure[: -round(300 * COLOUR_BAR_HEIGHT)]
    rows, columns = np.nonzero(is_blue(image))
    # The top left panel is the left lateral view.
    assert 0 < rows.max() < image.shape[0] / 2
    assert columns.max() < image.shape[1] / 2

    clusters = pd.read_csv(results / "planted/clusters.tsv", sep="\t")
    cluster = clusters[clusters.level == "fwer"].iloc[0]
    assert (cluster.hemisphere, cluster.region, cluster.peak_vertex) == ("L", MARKUP_REGION, peak)
    assert cluster.peak_z == pytest.approx(z["L"][peak])
    assert [cluster.x, cluster.y, cluster.z] == pytest.approx((WHITE + PIAL)[peak] / 2, abs=0.06)


def test_viewer_data_matches_z_map(results):
    text = re.search(r'id="viewer-data">(.*?)</script>', (results / "report.html").read_text())[1]
    quantised = json.loads(text)["analyses"][0]["maps"][0]["values"]
    for hemisphere, z in read_map(results / "planted/maps", "stat-z", "LR").items():
        codes = np.frombuffer(
            zlib.decompress(base64.b64decode(quantised[hemisphere]["data"])), "<i2"
        )
        np.testing.assert_allclose(codes * quantised[hemisphere]["step"], z, atol=2e-4)


def test_each_viewer_control_changes_rendering(page):
    images = [capture_viewer(page)]
    option_indices = {"analysis": 1, "map": 1, "shape": 1, "view": 2, "hemispheres": 2}
    for control, index in option_indices.items():
        page.select_option(f"#viewer-{control}", index=index)
        images.append(capture_viewer(page))
        assert (images[-1] != images[-2]).any(), control


def test_threshold_slider_isolates_effect_and_hover_shows_its_region(page):
    unthresholded = capture_viewer(page)
    page.locator("#viewer-threshold").fill("5.2")
    thresholded = capture_viewer(page)
    assert 0 < is_blue(thresholded).sum() < is_blue(unthresholded).sum()
    assert (thresholded[..., 0] - thresholded[..., 2]).max() < 20

    row, column = np.median(np.nonzero(is_blue(thresholded)), axis=1)
    box = page.locator("#viewer-stage").bounding_box()
    page.mouse.move(box["x"] + column, box["y"] + row, steps=3)
    readout = page.locator("#viewer-readout", has_text="vertex").inner_text()
    vertex, value = re.fullmatch(rf"left {MARKUP_REGION}, vertex (\d+): −(.+)", readout).groups()
    assert EFFECT_MASK[int(vertex)]
    assert float(value) > 5


def locate_stage_centre(page):
    capture_viewer(page)
    box = page.locator("#viewer-stage").bounding_box()
    return {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}


def swipe(page, start, x_step, y_step):
    session = page.context.new_cdp_session(page)
    for index in range(9):
        point = {"x": start["x"] + index * x_step, "y": start["y"] + index * y_step}
        event_type = "touchMove" if index else "touchStart"
        session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": [point]})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


@pytest.mark.parametrize("width", pages.WIDTHS)
def test_viewer_answers_tap_turns_by_swipe_and_lets_page_scroll(browser, results, width):
    with pages.open_page(browser, results / "report.html", width) as page:
        centre = locate_stage_centre(page)
        page.touchscreen.tap(**centre)
        assert re.match(r"left .+, vertex \d+: ", page.inner_text("#viewer-readout"))

        before = capture_viewer(page)
        swipe(page, centre, 12, 0)
        assert (capture_viewer(page) != before).any()
        assert page.input_value("#viewer-view") == "Rotated"
        assert "vertex" not in page.inner_text("#viewer-readout")
        page.select_option("#viewer-view", "Left")
        assert np.abs(capture_viewer(page) - before)[5:-5, 5:-5].max() == 0

        centre, position = locate_stage_centre(page), page.evaluate("scrollY")
        page.mouse.move(**centre)
        page.mouse.wheel(0, 40)
        page.wait_for_function("(y) => scrollY >= y + 40", arg=position)
        swipe(page, centre, 0, 12)
        page.wait_for_function("(y) => scrollY < y", arg=position)
        assert page.input_value("#viewer-view") == "Left"


def test_viewer_labels_stay_true_when_its_map_changes(page, results):
    capture_viewer(page)
    assert f"thinner cortex with higher {MARKUP_PHENOTYPE}" in page.inner_text("#viewer-low")
    page.locator("#viewer-threshold").fill("5.2")
    page.select_option("#viewer-map", label="Size of the effect")
    assert is_blue(capture_viewer(page)).any()
    assert page.inner_text("#viewer-cutoff") == "±0"

    page.select_option("#viewer-map", label="z, past the family-wise threshold")
    page.select_option("#viewer-hemispheres", "Right")
    assert not is_blue(capture_viewer(page)).any()
    threshold = json.loads((results / "planted/summary.json").read_text())["levels"]["fwer"]
    assert pages.parse_number(page.inner_text("#viewer-cutoff")) == round(threshold, 2)
    assert page.inner_text("#viewer-caption") == "Right hemisphere, medial view"
    assert page.inner_text("#viewer-empty").startswith("Nothing passes")


def test_saved_picture_shows_left_effect_on_side_that_is_labelled_left(page):
    capture_viewer(page)
    page.select_option("#viewer-map", index=1)
    page.select_option("#viewer-view", "Above")
    capture_viewer(page)
    page.evaluate(
        """() => { window.labels = {}; const { fillText } = CanvasRenderingContext2D.prototype;
        CanvasRenderingContext2D.prototype.fillText = function (...values) {
          labels[values[0]] = values.slice(1); fillText.apply(this, values); }; }"""
    )
    with page.expect_download() as download:
        page.tap("#viewer-save")
    picture = np.array(Image.open(download.value.path()).convert("RGB")).astype(int)
    columns, labels = np.nonzero(is_blue(picture[:1200]))[1], page.evaluate("labels")
    assert 0 < columns.max() < picture.shape[1] / 2
    assert labels["Left"][0] < labels["Right"][0]
    assert labels["Anterior"][1] < labels["Posterior"][1]


def test_summary_states_findings_and_escapes_markup(page):
    planted, null = (page.inner_text(f"#answer-{name}") for name in ("planted", "null"))
    assert f"is related to {MARKUP_PHENOTYPE}" in planted
    assert re.search(r"p . 0.00\d+, adjusted for 2 analyses", planted)
    assert f"The peak is in the left {MARKUP_REGION} region" in planted
    assert "no clear evidence" in null
    planted_row, null_row = page.locator(".overview tr:has(a)").all()
    assert f"thinner cortex with higher {MARKUP_PHENOTYPE}" in planted_row.inner_text()
    assert "Focal" in planted_row.inner_text()
    assert null_row.locator("td").last.inner_text() == "–"
    assert null_row.bounding_box()["y"] < pages.HEIGHT
    assert page.locator("img[src=x]").count() == 0
    pages.check_one_p_is_reported(page)


def test_one_cluster_table_lists_requested_test_first(page):
    table = page.locator("#answer-planted .clusters")
    assert pages.list_column(table, 0)[0] == "mass 1"
    assert pages.list_column(table, 1)[0].startswith("Yes (p")
    assert "family-wise 1" in pages.list_column(table, 0)
    assert "fsaverage5, in MNI305 space" in table.locator("..").inner_text()


@pytest.mark.parametrize("width", pages.WIDTHS)
def test_layout(browser, results, width):
    with pages.open_page(browser, results / "report.html", width) as page:
        pages.check_layout(page)


def test_print_is_complete(page):
    pages.check_print(page)


def test_only_the_peak_plot_in_qc_has_a_point_per_subject(results):
    shared, private = (results / x for x in ("planted/figures/peak.svg", "qc/planted_peak.svg"))
    assert shared.read_text().count("<use") < 30 < 60 < private.read_text().count("<use")
    assert "0559" in (results / "qc/planted_peak.html").read_text()


def test_report_contains_no_subject_id_or_absolute_path(page, results):
    text = (results / "report.html").read_text()
    assert str(results.parent) not in text
    visible_text = page.inner_text("body") + (results / "methods.txt").read_text()
    for plot in results.glob("*/figures/*.svg"):
        visible_text += " ".join(re.findall(r">([^<]+)</text>", plot.read_text()))
    assert not re.search(r"(?<![\d.])05\d\d\b", visible_text)


def test_figures_have_captions_and_300_dpi(results):
    figures = list(results.glob("planted/figures/*.??g"))
    assert len(figures) >= 15
    assert {path.stem for path in figures} <= CAPTIONS.keys()
    for path in figures:
        if path.suffix == ".png":
            assert Image.open(path).info["dpi"] == pytest.approx((300, 300), abs=0.01)


def test_methods_text_matches_configuration(results):
    methods = (results / "methods.txt").read_text()
    assert "to group (yes, n = 36, against no, n = 24), adjusted for sex" in methods
    assert "on the fsaverage5 surface" in methods
    assert "999 null draws (seed 0). Each draw multiplied the residuals" in methods
    assert "Holm S (1979)" in methods
    assert "Yekutieli" not in methods
    assert json.loads((results / "dataset_description.json").read_text())["DatasetType"]


def test_snakemake_report_includes_figures_and_captions(results):
    run_command(
        "linproj", "run", results.parent / "study.yaml", "--report", results.parent / "archive.zip"
    )
    with zipfile.ZipFile(results.parent / "archive.zip") as archive:
        page = archive.read("archive/report.html").decode()
        assert any(name.endswith("z_fwer.png") for name in archive.namelist())
    assert "Chance alone makes broad patches" in page
