"""Studies whose maps are in native space."""

import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from nibabel.freesurfer import write_geometry, write_morph_data
from pytest import approx

from linproj_pipe import InputError, resample
from linproj_pipe.cli.check import check_study
from linproj_pipe.cli.main import main
from linproj_pipe.cohort.measures import is_extensive
from linproj_pipe.cohort.planning import make_plans
from linproj_pipe.config.schema import Measure, parse_config
from linproj_pipe.config_files import load_settings
from linproj_pipe.launch.job_cache import JobCache
from linproj_pipe.launch.study import compute_plan_key
from linproj_pipe.steps.jobs.designs import open_matrix
from tests.spheres import make_sphere, sample_template_thickness
from tests.studies import Study, make_participants, run_entry, write_gifti

N_SUBJECTS = 8
PATTERN = "subjects/{subject}/surf/{hemi}.thickness"
SPHERE = Path("subjects/0503/surf/lh.sphere.reg")
HEMISPHERES = {"L": "lh", "R": "rh"}


@cache
def make_scan(index, hemisphere):
    """Return a sphere, and thickness on it. The number of vertices is unique to both arguments."""
    seed = 2 * index + (hemisphere == "R")
    sphere = make_sphere(2000 + seed, seed)
    noise = np.random.default_rng(seed).lognormal(0, 0.1, 2000 + seed)
    return sphere, (sample_template_thickness(sphere, hemisphere) * noise).astype("f4")


def write_subject(name, index):
    directory = Path("subjects", name, "surf")
    directory.mkdir(parents=True, exist_ok=True)
    for hemisphere, prefix in HEMISPHERES.items():
        sphere, thickness = make_scan(index, hemisphere)
        write_geometry(directory / f"{prefix}.sphere.reg", sphere.coordinates, sphere.faces)
        write_morph_data(directory / f"{prefix}.thickness", thickness)
        write_morph_data(directory / f"{prefix}.area", sphere.areas * (1 + thickness))


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = {"participants": "table.csv", "surfaces": PATTERN, "template": "fsaverage5"}
    settings |= {"resamples": 99, "analyses": {"main": {"phenotype": "score", "covariates": []}}}
    study = Study(make_participants(N_SUBJECTS), np.empty(0), settings)
    for index, subject in enumerate(study.ids):
        write_subject(subject, index)
    study.save_files()
    return study


def read_store(study, **changes):
    graph = study.build_job_graph(cache := JobCache(Path("cache")), **changes)
    (entry,), plan = graph.measures[0].ingest_entries.values(), graph.measures[0].plan
    paths = [run_entry(cache, entry) / "0001.f32"]
    matrix = open_matrix(plan, plan.analyses["main"].design_key, paths, 1)
    return matrix.read_columns(np.arange(matrix.n_vertices))


def test_z_matches_dense_fit_of_resampled_maps(study):
    def resample_scan(index, hemisphere, name):
        sphere, thickness = make_scan(index, hemisphere)
        return resample(thickness, (sphere.coordinates, sphere.faces), name)

    rows = [
        [*resample_scan(index, "L", "left"), *resample_scan(index, "R", "right")]
        for index in range(N_SUBJECTS)
    ]
    plan = study.run_analysis()
    study.thickness = np.nan_to_num(rows) * plan.space.mask
    np.testing.assert_allclose(
        study.read_map("stat-z"), study.compute_dense_z(covariates=[]), atol=1e-4
    )
    assert plan.space.anatomy.has_template
    assert len(pd.read_table("out/regions.tsv")) == 68


def test_stored_area_has_each_subject_total(study):
    expected = [
        sum(np.sum(s.areas * (1 + t)) for s, t in (make_scan(index, h) for h in HEMISPHERES))
        for index in range(N_SUBJECTS)
    ]
    store = read_store(study, surfaces=PATTERN.replace("thickness", "area"))
    assert store.sum(axis=1, dtype=float) == approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("measure", "file_name", "expected"),
    [
        ({"name": "GMV"}, "lh.volume", True),
        ({"name": "pial area"}, "lh.custom", True),
        ({"name": "GMV", "unit": "mm^3"}, "lh.custom", True),
        ({"name": "area change", "unit": "%"}, "lh.area", False),
        ({"name": "Gaussian curvature", "unit": "mm⁻²"}, "lh.white.K", False),
        ({"name": "sulcal depth"}, "lh.sulc", False),
    ],
)
def test_only_areas_and_volumes_are_extensive(measure, file_name, expected):
    assert is_extensive(Measure(**measure), file_name) == expected


def test_fmriprep_names_and_sphere_setting_give_same_store(study):
    Path("anat").mkdir()
    for index, subject in enumerate(study.ids):
        for hemisphere in HEMISPHERES:
            sphere, thickness = make_scan(index, hemisphere)
            prefix = f"anat/sub-{subject}_hemi-{hemisphere}_"
            space = "space-fsaverage_" * (index % 2)
            write_gifti(f"{prefix}thickness.shape.gii", thickness)
            geometry = sphere.coordinates, sphere.faces
            write_gifti(f"{prefix}{space}desc-reg_sphere.surf.gii", mesh=geometry)
    expected, surfaces = read_store(study), "anat/{subject}_hemi-{hemi}_thickness.shape.gii"
    np.testing.assert_array_equal(read_store(study, surfaces=surfaces), expected)
    spheres = PATTERN.replace("thickness", "sphere.reg")
    np.testing.assert_array_equal(read_store(study, surfaces=surfaces, sphere=spheres), expected)


@pytest.mark.parametrize("sphere", [None, PATTERN.replace("thickness", "sphere.reg")])
def test_changed_sphere_invalidates_plan_and_ingest(study, sphere):
    def compute_keys():
        config = parse_config(study.settings | {"sphere": sphere})
        graph = study.build_job_graph(JobCache(Path("cache")), sphere=sphere)
        return compute_plan_key(config, "", Path()), graph.measures[0].ingest_entries["0001"]

    before, mesh = compute_keys(), make_scan(3, "L")[0]
    assert compute_keys() == before
    write_geometry(SPHERE, mesh.coordinates + np.float32(0.1), mesh.faces)
    assert not set(compute_keys()) & set(before)


def transform_sphere(scale=1, face_count=None):
    mesh = make_scan(3, "L")[0]
    write_geometry(SPHERE, mesh.coordinates * scale, mesh.faces[:face_count])


def exchange_hemispheres():
    for suffix in ("thickness", "sphere.reg"):
        shutil.copy(SPHERE.with_name(f"rh.{suffix}"), SPHERE.with_name(f"lh.{suffix}"))


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (SPHERE.unlink, "0503 has no registered left sphere at subjects/0503/surf/lh.sphere.reg"),
        (lambda: shutil.copy(SPHERE.with_name("rh.sphere.reg"), SPHERE), "2,006 .* sphere 2,007"),
        (lambda: SPHERE.write_bytes(SPHERE.read_bytes()[:999]), "truncated"),
        (lambda: transform_sphere([1, 2, 1]), "not a sphere"),
        (lambda: transform_sphere(face_count=-1), "not a closed surface"),
        (lambda: transform_sphere([-1, -1, 1]), "medial wall"),
        (exchange_hemispheres, "opposite hemisphere"),
        (
            lambda: SPHERE.write_bytes(SPHERE.read_bytes() + b"ProgramName: mris_sphere  Prog"),
            "before mris_register",
        ),
    ],
)
def test_check_names_scan_with_invalid_sphere(study, corrupt, message):
    corrupt()
    with pytest.raises(InputError, match=message) as error:
        check_study(Path("study.yaml"))
    assert len(error.value.args) == 1
    assert 'exclude: ["0503"]' in str(error.value)


def test_scan_without_sphere_stops_plan_unless_excluded(study):
    SPHERE.unlink()
    with pytest.raises(InputError, match="0503 has no registered left sphere"):
        study.make_plan()
    assert len(study.make_plan(exclude=["0503"]).batches["0001"]) == N_SUBJECTS - 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"template": None}, "Set `template: fsaverage5`"),
        ({"template": "fsaverage4"}, "'fsaverage5', 'fsaverage6' or 'fsaverage'"),
        ({"template": None, "sphere": "x"}, "needs `template`"),
        ({"sphere": str(SPHERE)}, "must contain {subject}"),
        ({"sphere": "subjects/{subject}/surf/{hemi}.*"}, "Several left spheres match 0500"),
        ({"sphere": "subjects/{subject}/{hemi}.reg"}, "No file matches the setting sphere"),
    ],
)
def test_invalid_setting_is_named(study, changes, message):
    with pytest.raises(InputError, match=message):
        study.make_plan(**changes)


@pytest.mark.parametrize("name", ["sphere", "space-fsLR_desc-reg_sphere"])
def test_sphere_of_other_registration_is_rejected_by_name(study, name):
    for path in list(Path().glob("subjects/*/surf/*.sphere.reg")):
        path.rename(str(path).replace("sphere.reg", name))
    with pytest.raises(InputError, match="not registered to fsaverage: its name"):
        study.make_plan(sphere=PATTERN.replace("thickness", name))


def test_native_maps_of_equal_length_need_template(study):
    for subject in study.ids:
        write_subject(subject, 0)
    with pytest.raises(InputError, match="Set `template: fsaverage5`"):
        study.make_plan(template=None)


def test_init_proposes_template_for_long_directories(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [(f"s{base}_t{visit}", f"s{base}", 1.5 * visit) for base in range(8) for visit in (0, 1)]
    for index, (scan, base, _) in enumerate(rows):
        for name in (scan, base, f"{scan}.long.{base}"):
            write_subject(name, index)
    table = pd.DataFrame(rows, columns=["fsid", "fsid-base", "years"])
    table.to_csv("subjects/long.qdec.table.dat", sep=" ", index=False)
    main(["init", "subjects"])
    config = parse_config(load_settings("study.yaml"))
    assert (config.template, config.smoothing > 0) == ("fsaverage5", True)
    assert [scan.spheres[0] for scan in make_plans(config)[0].batches["0001"]] == [
        f"subjects/{scan}.long.{base}/surf/lh.sphere.reg" for scan, base, _ in rows
    ]
