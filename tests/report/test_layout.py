"""Reports with a screen, warnings, an interaction, repeated measures, parcels and no mesh."""

import contextlib
import re

import numpy as np
import pandas as pd
import pytest

from linproj_pipe.io.templates import load_desikan_atlas
from tests.report import pages
from tests.studies import SURFACE_PATTERN, Study, make_participants, run_command, write_scans

pytestmark = pytest.mark.slow

LONG_NAME = "total_score_on_the_revised_questionnaire"


@pytest.fixture(scope="module")
def designs_directory(tmp_path_factory):
    """Run a study of 40 subjects with three visits, on no mesh. One more has no row."""
    directory, rng = tmp_path_factory.mktemp("designs"), np.random.default_rng(0)
    with contextlib.chdir(directory):
        study = Study.write(41)
        table = study.table.assign(**{f"test_{x}": rng.normal(size=41) for x in range(3)})
        table[LONG_NAME] = table.test_0 + rng.normal(size=41)
        table["rare"] = np.where(table.index < 6, "case", "control")
        for visit in range(3):
            shift = 0.3 * table.test_0 - 0.2 * visit * (table.group == "yes")
            values = study.thickness + shift.to_numpy()[:, None] + rng.normal(0, 0.1, (41, 120))
            write_scans(f"{visit}/{SURFACE_PATTERN}", study.ids, values.astype("f4") + 3)
        study.table = pd.concat([table[:40].assign(visit=x, years=x * 1.5) for x in range(3)])
        baseline = {"covariates": ["sex"], "subset": {"visit": 0}}
        study.settings |= {"surfaces": "{visit}/" + SURFACE_PATTERN, "resamples": 499}
        study.settings["analyses"] = {
            "decline": {"phenotype": "years", "time": "years", "covariates": ["age"]}
            | {"interaction": "group", "interaction_contrast": ["no", "yes"]},
            "small": baseline | {"phenotype": "rare", "contrast": ["control", "case"]},
            LONG_NAME: baseline | {"phenotype": LONG_NAME, "primary": False},
            "tests": baseline | {"phenotype": "test_*", "pages": 1},
        }
        study.save_files()
        directory.joinpath("terminal.txt").write_text(run_command("linproj", "run", "study.yaml"))
    return directory


@pytest.fixture(scope="module")
def parcels_directory(tmp_path_factory):
    directory, table = tmp_path_factory.mktemp("parcels"), make_participants(50)
    names = [f"{x.lower()}h_{name}_thickness" for x, name in load_desikan_atlas(("L", "R")).regions]
    values = np.random.default_rng(0).normal(2.5, 0.1, (50, 68))
    values[:, :12] -= np.outer(table.group == "yes", np.linspace(0.1, 0.4, 12))
    with contextlib.chdir(directory):
        pd.DataFrame(values, table.participant_id, names).to_csv("parcels.csv")
        analyses = {
            "main": {"phenotype": "group", "contrast": ["no", "yes"], "covariates": ["age"]}
        }
        settings = {"participants": "table.csv", "parcels": "parcels.csv", "resamples": 499}
        study = Study(table, values, settings | {"analyses": analyses})
        study.save_files()
        study.run_jobs()
    return directory


@pytest.fixture(params=["designs", "parcels"])
def report_path(request):
    return request.getfixturevalue(f"{request.param}_directory") / "results/report.html"


@pytest.mark.parametrize("width", pages.WIDTHS)
def test_layout(browser, report_path, width):
    with pages.open_page(browser, report_path, width) as page:
        pages.check_layout(page)


def test_one_p_is_reported_and_print_is_complete(browser, report_path):
    with pages.open_page(browser, report_path) as page:
        pages.check_one_p_is_reported(page)
        pages.check_print(page)


def test_overview_has_verdicts_units_and_warnings(browser, designs_directory):
    with pages.open_page(browser, designs_directory / "results/report.html") as page:
        overview = page.inner_text(".overview")
        assert "is related to the interaction of years and group" in overview
        assert "a more negative slope on years where group is yes" in overview
        assert "mm per year, yes − no" in overview
        assert "The smaller group has only 6 of the 40 subjects" in overview
        assert "variance" not in overview
        assert "1 of 3 phenotypes significant" in page.inner_text(".table:has(.screen)")
        assert "No brains are drawn" in page.inner_text("body")


@pytest.mark.parametrize("width", pages.WIDTHS)
def test_parcel_table_sorts_by_tap_and_starts_in_order_of_sentence(
    browser, parcels_directory, width
):
    results = parcels_directory / "results"
    with pages.open_page(browser, results / "report.html", width) as page:
        table = page.locator("table.regions")
        names = pages.list_column(table, 0)
        assert f"The clearest are {', '.join(names[:4])} and {names[4]}." in page.inner_text("dl")
        plot = (results / "main/figures/regions_forest.svg").read_text()
        assert re.findall(r">((?:left|right) [a-z]{4})", plot) == [
            re.match(r"\w+ .{4}", name)[0] for name in names[:20]
        ]
        assert table.locator("tbody tr:visible").count() == 10
        for is_descending in (False, True):
            table.get_by_role("button", name="Difference (mm)").tap()
            effects = list(map(pages.parse_number, pages.list_column(table, 1)))
            assert effects == sorted(effects, reverse=is_descending)
        table.get_by_role("button", name="Parcel").tap()
        assert pages.list_column(table, 0) == sorted(names)
        page.get_by_role("button", name="Show all 68 rows").tap()
        assert table.locator("tbody tr:visible").count() == 68


@pytest.mark.parametrize("width", pages.WIDTHS)
def test_quality_page_identifies_points_and_unlisted_scans(browser, designs_directory, width):
    scans = pd.read_csv(designs_directory / "results/qc/scans.tsv", sep="\t")
    with pages.open_page(browser, designs_directory / "results/qc/index.html", width) as page:
        assert page.inner_text("#scans-without-row") == "0540/0, 0540/1, 0540/2."
        assert page.evaluate(pages.FIND_LOST_CELLS) == []
        # Locate the highest marker from the picture itself, as a reader would.
        svg = (designs_directory / "results/qc/mean_thickness.svg").read_text()
        markers = re.findall(r'<use [^>]*x="([\d.]+)" y="([\d.]+)" style="fill: #0072b2', svg)
        x, y = min(np.array(markers, float), key=lambda point: point[1])
        image = page.locator("figure img").first
        scale = image.bounding_box()["width"] / float(re.search(r'width="([\d.]+)pt', svg)[1])
        image.tap(position={"x": x * scale, "y": y * scale})
        highest = scans.loc[scans.mean_thickness.idxmax()]
        expected = f"{highest.scan}: {highest.mean_thickness:.4g}"
        assert page.locator(".readout").first.inner_text() == expected


def test_terminal_has_numbered_steps_then_verdicts(designs_directory):
    steps, verdicts, paths = (designs_directory / "terminal.txt").read_text().split("\n\n")
    numbers = [re.fullmatch(r"\[(\d+)(/\d+)?\] [A-Z].+", line)[1] for line in steps.splitlines()]
    assert numbers == [str(1 + index) for index in range(len(numbers))]
    assert steps.endswith(f"[{len(numbers)}/{len(numbers)}] Publishing the results")
    assert verdicts.startswith("decline: Cortical thickness is related to the interaction")
    assert "Warning: The smaller group has only 6" in verdicts
    assert "tests: 1 of 3 phenotypes significant" in verdicts
    assert re.fullmatch(r"Report: .*report\.html\n", paths)
