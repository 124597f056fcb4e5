"""The Python call with nilearn's objects and data frames, and `load_results`."""

import pickle
import zipfile
from pathlib import Path

import matplotlib.pyplot as plt
import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nilearn.datasets import load_fsaverage
from nilearn.surface import PolyMesh, SurfaceImage

from linproj_pipe import InputError, analyse, load_results
from linproj_pipe.io.templates import load_desikan_atlas, load_fsaverage_mesh
from linproj_pipe.io.tsv_json import read_json
from tests.studies import (
    Study,
    assert_maps_close,
    assert_summaries_close,
    make_participants,
    simulate_smooth_thickness,
)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def read_saved_table(name):
    return pd.read_csv(f"out/{name}.tsv", sep="\t")


def assert_frames_close(actual, expected):
    assert list(actual) == list(expected)
    for name, column in expected.items():
        if column.dtype.kind in "if":
            np.testing.assert_allclose(actual[name].astype(float), column, rtol=1e-4, atol=1e-9)
        else:
            assert list(actual[name].fillna("")) == list(column.fillna(""))


def test_surface_image_and_terms_give_the_results_of_the_workflow(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    meshes, table = [load_fsaverage_mesh(side) for side in "LR"], make_participants(30)
    thickness = simulate_smooth_thickness(meshes, 30)
    thickness[:, :10_242] += np.outer(table.group == "yes", meshes[0].coordinates[:, 1] > 80)
    study = Study.write(thickness=thickness)
    study.table.loc[4, "age"] = None
    model = {
        "contrast": ["no", "yes"],
        "covariates": ["C(site)", "bs(age, df=3)"],
        "clusters": ["mass"],
    }
    study.main.update(model, phenotype="group")
    study.save_files()
    study.run_analysis()

    mesh = load_fsaverage()["inflated"]
    image = SurfaceImage(mesh, dict(zip(("left", "right"), np.split(thickness.T, 2), strict=True)))
    result = analyse(image, "group", data=study.table, resamples=99, **model)
    assert result.rows.tolist() == [*range(4), *range(5, 30)]
    assert_summaries_close(result.summary, study.read_summary())
    assert result.model == read_json(Path("out/model.json"))
    for name in ("regions", "clusters", "projections"):
        assert_frames_close(result.to_frame(name), read_saved_table(name))
    effect = result.to_image("effect")
    assert_maps_close(effect.data.parts["right"], study.read_map("stat-effect", "R"))
    assert np.array_equal(effect.mesh.parts["left"].coordinates, mesh.parts["left"].coordinates)
    assert "thicker cortex where group is yes" in result._repr_html_()

    figure = result.plot("z_mass", views="dorsal")
    assert plt.gcf() is figure
    assert [text.get_text() for text in figure.texts] == ["Left dorsal", "Right dorsal"]
    left, right = (axes.images[0].get_array().astype(int) for axes in figure.axes[1:])
    assert (left[..., 0] - left[..., 2]).max() > 40 > (right[..., 0] - right[..., 2]).max()
    group_means = result.plot("peak").axes[0].containers[1].lines[0].get_ydata()
    clusters = result.to_frame("clusters").query("level == 'mass'")
    assert np.diff(group_means) == pytest.approx(clusters.effect[clusters.peak_z.idxmax()])

    pickle.loads(pickle.dumps(result)).save("saved", "group")
    loaded = load_results("saved")["group"]
    assert loaded.summary == result.summary
    assert_frames_close(loaded.to_frame("clusters"), read_saved_table("clusters"))
    assert_maps_close(loaded.to_image().data.parts["left"], result.z[:10_242])
    with pytest.raises(InputError, match="exists"):
        result.save("saved", "group")


@pytest.mark.parametrize(
    "arguments",
    [
        {"phenotype": "site", "contrast": [2, 1, 3]},
        {"phenotype": "age", "interaction": "group", "interaction_contrast": ["no", "yes"]},
        {"phenotype": "log(score)", "subset": {"site": [1, 2]}},
    ],
)
def test_terms_in_data_give_the_summary_of_the_workflow(study, arguments):
    study.main.update(arguments, covariates=["sex"])
    study.save_files()
    study.main.update({k: list(map(str, v)) for k, v in arguments.items() if k == "contrast"})
    study.main["subset"] = {k: list(map(str, v)) for k, v in arguments.get("subset", {}).items()}
    study.run_analysis()
    result = analyse(
        study.thickness, covariates=["sex"], data=study.table, resamples=99, **arguments
    )
    assert_summaries_close(result.summary, study.read_summary())
    assert list(result.pairs) == [(2, 1), (2, 3), (1, 3)][: 3 * ("contrast" in arguments)]
    result.save("saved")
    assert len(load_results("saved")) == 1 + len(result.pairs)


def test_repeated_ids_in_data_are_not_taken_to_be_independent(study):
    table = study.table.assign(participant_id=np.repeat(study.ids[:12], 2), years=[0, 1.5] * 12)
    for data in (table, table.set_index("participant_id")):
        with pytest.raises(InputError, match=r"24 rows are scans of 12 subjects.*as `subjects`"):
            analyse(study.thickness, "score", data=data)
    result = analyse(study.thickness, "years", data=table, subjects="participant_id", time="years")
    expected = analyse(
        study.thickness, table.years, subjects=table.participant_id, time=table.years
    )
    assert_summaries_close(result.summary, expected.summary)


@pytest.mark.parametrize(
    ("column", "pattern"),
    [
        ("participant_id", "sub-{0}_ses-{1}"),
        ("fsid", "s{0}_{1}.long.base{0}"),
        *((name, "{0}") for name in ("ID", "RID", "eid", "subj")),
        (None, "person{0}"),
    ],
)
def test_subjects_are_recognised_in_every_form_of_id(study, column, pattern):
    ids = [pattern.format(row // 2 + 10, row % 2) for row in range(24)]
    data = study.table[["score"]]
    data = data.assign(**{column: ids}) if column else data.set_axis(ids)
    with pytest.raises(InputError, match="24 rows are scans of 12 subjects"):
        analyse(study.thickness, "score", data=data)
    assert analyse(study.thickness, "score", None, 99, data=data, subjects=False).dof == 23


def test_unused_column_of_lists_is_ignored(study):
    data = study.table.assign(notes=[[1, 2]] * 24)
    assert analyse(study.thickness, "score", None, 99, data=data).dof == 23


def test_replication_matches_parcels_by_name():
    rng, names = np.random.default_rng(0), [f"parcel{index}" for index in range(20)]
    effect, phenotypes = rng.normal(0, 0.2, 20), rng.normal(size=(2, 60))
    first, second = (
        pd.DataFrame(rng.normal(3, 0.2, (60, 20)) + np.outer(y, effect), columns=names)
        for y in phenotypes
    )
    discovery = analyse(first, phenotypes[0], resamples=99)
    assert discovery.model["measure"]["name"] == "value"
    result = analyse(second[names[::-1]], phenotypes[1], resamples=99, replicates=discovery)
    expected = np.corrcoef(second @ discovery.weights, phenotypes[1])[0, 1]
    assert result.summary["replication"]["r"] == pytest.approx(expected, rel=1e-5)
    with pytest.raises(InputError, match="Only one analysis has parcel3, other"):
        analyse(second.rename(columns={"parcel3": "other"}), phenotypes[1], replicates=discovery)


def test_saved_analysis_has_no_value_of_a_single_row(study):
    phenotype = study.table.score.to_numpy(copy=True)
    phenotype[5] = -999
    result = analyse(study.thickness, phenotype, resamples=99)
    assert "-999 in row 5" in " ".join(result.summary["warnings"])
    assert not any("-999 " in path.read_text() for path in result.save("saved").glob("*.json"))
    assert "details were not saved" in load_results("saved")._repr_html_()


def test_direction_is_mixed_if_the_mean_effect_and_correlation_differ_in_sign():
    rng, phenotype = np.random.default_rng(0), np.linspace(-2, 2, 80)
    slopes, deviations = np.repeat([[0.02, -0.25], [0.02, 0.3]], [100, 20], axis=1)
    values = 5 + np.outer(phenotype, slopes) + rng.normal(0, deviations, (80, 120))
    result = analyse(values, phenotype, resamples=99)
    assert result.summary["effect"]["ci_high"] < 0 < result.summary["mean_correlation"]["ci_low"]
    assert "Its direction is mixed" in result._repr_html_()


@pytest.mark.parametrize(("tested", "n_lines"), [("group", 0), ("product", 0), ("time", 1)])
def test_peak_has_trajectories_only_if_they_show_the_tested_effect(tested, n_lines):
    subjects, time = np.repeat(np.arange(30), 3), np.tile([0.0, 1, 2], 30)
    columns = {"group": subjects % 2, "time": time, "product": subjects % 2 * time}
    phenotype = columns.pop(tested)
    values = np.random.default_rng(0).normal(3, 0.1, (90, 40)) + 0.3 * phenotype[:, None]
    covariates = np.column_stack([*columns.values()]) if tested == "product" else None
    result = analyse(
        values, phenotype, covariates, 99, subjects=subjects, time=time, atlas=np.ones(40, int)
    )
    assert len(result.peak_area.trajectories) == n_lines


def test_categorical_column_of_numbers_is_not_fitted_as_a_line(study):
    data = study.table.astype({"site": "category"})
    assert analyse(study.thickness, "score", ["site"], 99, data=data).dof == 24 - 3


def test_parcel_frame_keeps_its_column_order_and_is_drawn(tmp_path):
    regions = load_desikan_atlas(("L", "R")).regions[::-1]
    rng, names = np.random.default_rng(0), [f"{x.lower()}h_{name}_area" for x, name in regions]
    phenotype, values = rng.normal(size=40), rng.normal(900, 50, (40, 68))
    values[:, names.index("lh_insula_area")] += 200 * phenotype
    result = analyse(pd.DataFrame(values, columns=names), phenotype, resamples=99)
    assert_maps_close(result.z, analyse(values, phenotype, resamples=99).z)
    assert result.model["measure"] == {"name": "surface area", "unit": "mm²"}
    sides = result.to_frame("projections").set_index("projection").mean_z
    assert sides["left"] == pytest.approx(result.z[34:].mean())
    result.save(tmp_path)
    atlas = load_desikan_atlas(("L",))
    for analysis in (result, load_results(tmp_path)["main"]):
        parcels = analysis.to_frame("parcels")
        assert tuple(parcels.loc[parcels.z.idxmax(), ["hemisphere", "parcel"]]) == ("L", "insula")
        assert atlas.get_region(np.nanargmax(analysis.to_image().data.parts["left"])) == "insula"


@pytest.mark.parametrize(
    ("atlas", "expected"),
    [
        (np.repeat([1035, -1, 1002], 40), ["1002", "1035"]),
        (np.repeat(["front", "unknown", "back"], 40), ["back", "front"]),
        ((np.repeat([2, 0, 1], 40), ["Unknown", "back", "front"]), ["back", "front"]),
        ((np.repeat([2, 0, 1], 40), ["Background", "back", "front"]), ["back", "front"]),
    ],
)
def test_atlas_names_its_regions(study, atlas, expected):
    result = analyse(study.thickness, study.table.score, resamples=99, atlas=atlas)
    regions = result.to_frame("regions")
    assert list(regions.region) == expected
    assert list(regions.mean_z) == pytest.approx([result.z[80:].mean(), np.nanmean(result.z[:40])])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, y: analyse(x, "score"), "which `data` must hold"),
        (lambda x, y: analyse(x, y.score, ["age"]), "which `data` must hold"),
        (lambda x, y: analyse(x, y.score, data=y), "must be the name of a column"),
        (lambda x, y: analyse(x, "scroe", data=y), "Did you mean 'score'"),
        (lambda x, y: analyse(x, "s*e", data=y.drop(columns="site")), "For a screen"),
        (lambda x, y: analyse(x, "score", data=y[:5]), "one row for each of the 24 maps"),
        (lambda x, y: analyse(x, y.score, mesh="fsaverage5"), "and the maps have 120"),
        (lambda x, y: analyse(x, y.score, atlas="desikan"), "60 vertices per hemisphere"),
        (lambda x, y: analyse(x, y.score).plot(), "A brain needs a mesh"),
        (lambda x, y: analyse(x, y.score).to_image("zz"), "A brain needs a mesh"),
        (lambda x, y: analyse(x, y.score).save(".", "../up"), "name must be"),
        (
            lambda x, y: analyse(pd.DataFrame(x[:, 3:5], columns=["a", "eTIV"]), y.score),
            "not parcels",
        ),
        (
            lambda x, y: analyse(pd.DataFrame(x[:, 3:5], columns=["lh_a", "lh_A"]), y.score),
            "name one parcel",
        ),
        (lambda x, y: analyse(x, "score", data=y[["score", "score"]]), "of the same name"),
        (lambda x, y: analyse(x, "score", data=y, subset="sex == 'M'"), "subset must map"),
        (lambda x, y: analyse(x, "sex", data=y.astype({"sex": "category"})), r"^[^(]*contrast"),
        (lambda x, y: analyse(x, y.score, mesh={"left": None}), "Each hemisphere of mesh"),
        (lambda x, y: load_results("surf"), "has no results"),
    ],
)
def test_invalid_call_names_its_cause(study, call, message):
    with pytest.raises(InputError, match=message):
        call(study.thickness, study.table)


def test_results_of_the_first_release_open_whole(tmp_path):
    """The archive holds a simulated study as version 0.1.0 wrote it."""
    with zipfile.ZipFile(Path(__file__).with_name("format_1.zip")) as archive:
        archive.extractall(tmp_path)
    directory = tmp_path / "results"
    mesh = PolyMesh(left=tmp_path / "lh.surf.gii", right=tmp_path / "rh.surf.gii")
    results = load_results(directory, mesh)
    assert list(results) == list(results.summary.index) == ["main", "group"]
    assert results.summary.p_adjusted["main"] == 0.002
    assert "is related to score" in results._repr_html_()
    assert "p ≤ 0.002, adjusted for the study" in results._repr_html_()

    results["main"].save(tmp_path / "copy")
    assert load_results(tmp_path / "copy")["main"]._repr_html_() == results["main"]._repr_html_()

    main, stored = results["main"], read_json(directory / "main/summary.json")
    assert all(main.summary[key] == stored[key] for key in stored.keys() - {"vertices"})
    assert main.summary["affected_fraction"]["lower_bound"] is None
    for path in directory.glob("main/*.tsv"):
        assert_frames_close(main.to_frame(path.stem), pd.read_csv(path, sep="\t"))
    for name, file_name in (("z_fwer_hard", "z_desc-fwerHard"), ("effect", "effect_desc-ols")):
        path = directory / f"main/maps/hemi-R_stat-{file_name}_statmap.shape.gii"
        assert np.array_equal(main.to_image(name).data.parts["right"], nib.load(path).agg_data())
    for name in ("z_mass", "regions_forest", "spectrum"):
        assert main.plot(name).axes
