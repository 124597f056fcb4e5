"""Every output file, JSON key and TSV column is a stored format, listed in `output_schema.txt`."""

import json
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

from linproj_pipe.io.templates import load_fsaverage_mesh
from tests.studies import Study, flatten_dict, run_command, simulate_smooth_thickness

SNAPSHOT_PATH = Path(__file__).with_name("output_schema.txt")
# Their keys are the user's column names, or file names.
OPEN_MAPPINGS = "covariates", "phrases", "subset", "rows_left_out", "files"


def list_fields(path):
    if path.suffix == ".tsv":
        return [path.read_text().partition("\n")[0].replace("\t", " ")]
    if path.suffix != ".json":
        return []
    fields = {}
    for keys in flatten_dict(json.loads(path.read_text())):
        keys = keys[:1] if keys[0] in OPEN_MAPPINGS else keys
        fields[".".join("*" if str(key).isdecimal() else key for key in keys)] = None
    return list(fields)


def describe_outputs(directory):
    lines = []
    for path in sorted(filter(Path.is_file, directory.rglob("*"))):
        lines += [
            str(path.relative_to(directory)),
            *(f"    {field}" for field in list_fields(path)),
        ]
    return "\n".join(lines) + "\n"


@pytest.mark.slow
def test_outputs_match_snapshot(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mesh = load_fsaverage_mesh("L")
    study = Study.write(thickness=simulate_smooth_thickness([mesh, load_fsaverage_mesh("R")], 40))
    labels, colours = 1 * (mesh.coordinates[:, 1] > 0), np.array([[1, 1, 1, 0], [9, 9, 9, 0]])
    nib.freesurfer.write_annot("lh.annot", labels, colours, ["posterior", "anterior"])
    study.settings |= {"hemisphere": "left", "atlas": "lh.annot"}
    study.settings["thresholds"] = {
        "levels": ["fwer", "fdr", "support", "universal", "polynomial"],
        "polynomial_m": 0.5,
        "polynomial_gamma": 4,
    }
    study.main.update(interaction="group", interaction_contrast=["no", "yes"])
    study.main["clusters"] = ["extent", "mass", "tfce"]
    study.settings["analyses"]["curve"] = {"phenotype": "bs(age, df=3)", "covariates": []}
    study.save_files()
    run_command("linproj", "run", "study.yaml")
    assert describe_outputs(Path("results")) == SNAPSHOT_PATH.read_text()
