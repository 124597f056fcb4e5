from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from PIL import Image

from linproj_pipe import InputError
from linproj_pipe.config.schema import parse_config
from linproj_pipe.io.tsv_json import read_json
from linproj_pipe.results.maps import read_map
from tests.spheres import make_sphere
from tests.studies import Study, simulate_smooth_thickness, write_gifti


def list_statistics_entries():
    steps = "ingest", "decompose", "analyse"
    return {*Path("linproj-work/entries", step).iterdir() for step in steps}


def test_figure_settings_change_files_and_rerun_no_statistic(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mesh = make_sphere(400)
    study = Study.write(
        thickness=np.hstack([simulate_smooth_thickness([mesh], 24, x) for x in (0, 1)])
    )
    for side in ("lh", "rh"):
        write_gifti(f"{side}.surf.gii", mesh=(mesh.coordinates, mesh.faces))
    Path("mask.txt").write_text("\n".join(["0"] + ["1"] * 799))
    study.settings |= {"mesh": "{hemi}.surf.gii", "mask": "mask.txt"}
    study.settings["thresholds"] = {"levels": "fwer"}
    study.settings["analyses"]["other"] = {"phenotype": "age", "covariates": []}
    study.run_jobs()
    entries, default = list_statistics_entries(), Image.open("results/main/figures/z.png").size

    figures = {"views": ["lateral", "dorsal", "ventral"], "width": 127, "dpi": 100}
    study.run_jobs(figures=figures | {"z_limit": "shared", "format": "svg"}, mgh_maps=True)
    assert list_statistics_entries() == entries
    assert (default[0], Image.open("results/main/figures/z.png").width) == (1181, 500)
    pictures = [Path(f"results/{name}/figures/z.svg").read_text() for name in ("main", "other")]
    assert "Right ventral" in pictures[0]
    assert "medial" not in pictures[0]
    threshold = read_json(Path("results/main/summary.json"))["levels"]["fwer"]
    assert f"Family-wise threshold: ±{threshold:.2f}" in pictures[0]
    # With one range, the ticks of the colour bars are at the same positions.
    ticks = [[x for x in picture.splitlines() if "<use" in x] for picture in pictures]
    assert ticks[0] == ticks[1] != []

    for name, null_value in (("stat-z", 0), ("stat-p_desc-fwer", 1)):
        expected = read_map(Path("results/main/maps"), name, "L")["L"]
        values = nib.load(f"results/main/maps/hemi-L_{name}_statmap.mgh").get_fdata().ravel()
        assert np.isnan(expected[0])
        np.testing.assert_array_equal(values, [null_value, *expected[1:]])


@pytest.mark.parametrize(
    ("figures", "message"),
    [
        ({"views": "top"}, "views can't be 'top'"),
        ({"z_limit": "same"}, "figures.z_limit must be a number or shared"),
        ({"z_limit": "-1"}, "positive number"),
        ({"width": "7"}, "width must be between 80 and 300 mm"),
        ({"width": "300", "dpi": "1200"}, "limit is 4,800"),
        ({"fromat": "pdf"}, "Did you mean 'format'"),
    ],
)
def test_invalid_figure_setting_is_named(study, figures, message):
    with pytest.raises(InputError, match=message):
        parse_config(study.settings | {"figures": figures})
