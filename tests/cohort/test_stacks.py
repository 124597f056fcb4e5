"""A stack's maps are matched with the table's rows by name, by a list, or by position."""

from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from linproj_pipe import InputError
from linproj_pipe.cohort.input_files import list_input_files
from linproj_pipe.config.schema import parse_config
from tests.studies import assert_maps_close, run_command, write_cifti, write_mgh

ROW_PERMUTATION = np.random.default_rng(0).permutation(24)


def write_named_gifti(path, maps):
    arrays = [
        nib.gifti.GiftiDataArray(values, meta={"Name": name}) for name, values in maps.items()
    ]
    nib.gifti.GiftiImage(darrays=arrays).to_filename(path)


def get_frames(plan):
    return {scan.label: scan.frame for batch in plan.batches.values() for scan in batch}


@pytest.mark.parametrize(
    ("path", "write_file", "name"),
    [
        ("all.dscalar.nii", write_cifti, "sub-{}_Thickness"),
        ("all.func.gii", write_named_gifti, "/data/0500/{}/surf/thickness"),
    ],
)
def test_map_names_override_table_order(study, path, write_file, name):
    write_file(
        path,
        {
            name.format(study.ids[row]): study.thickness[row]
            for row in ROW_PERMUTATION[ROW_PERMUTATION > 0]
        },
    )
    assert_maps_close(
        study.compute_z(surfaces=path, exclude=["0500"]), study.compute_dense_z(rows=slice(1, None))
    )
    assert study.make_plan(surfaces=path, exclude=["0500"]).notes == []
    with pytest.raises(InputError, match=r'(?s)lack a map.*exclude: \["0500"\]'):
        study.make_plan(surfaces=path)


@pytest.mark.parametrize("name", ["#{}", "map {}", "map_{:03}", "map {} thickness"])
def test_default_map_numbers_are_not_parsed_as_ids(study, name):
    study.table["participant_id"] = ROW_PERMUTATION + 1
    study.save_files()
    maps = {name.format(number): values for number, values in enumerate(study.thickness, 1)}
    write_cifti("all.dscalar.nii", maps)
    plan = study.make_plan(surfaces="all.dscalar.nii")
    assert get_frames(plan) == {
        str(number): frame for frame, number in enumerate(ROW_PERMUTATION + 1)
    }
    assert ["by position" in note for note in plan.notes] == [True]


@pytest.mark.parametrize("name", ["{}", "{} seconds"])
def test_ambiguous_numeric_map_names_require_subject_list(study, name):
    study.table["participant_id"] = ROW_PERMUTATION + 1
    study.save_files()
    maps = {name.format(number): values for number, values in enumerate(study.thickness, 1)}
    write_cifti("all.dscalar.nii", maps)
    with pytest.raises(InputError, match=r"IDs or only their positions. Set `stack_subjects`"):
        study.make_plan(surfaces="all.dscalar.nii")
    np.savetxt("order.txt", ROW_PERMUTATION + 1, "%d")
    plan = study.make_plan(surfaces="all.dscalar.nii", stack_subjects="order.txt")
    assert get_frames(plan) == {
        str(number): frame for frame, number in enumerate(ROW_PERMUTATION + 1)
    }


def test_subject_list_sets_order_and_may_contain_extra_ids(study):
    write_mgh("all.mgz", study.thickness[ROW_PERMUTATION].T)
    Path("order.txt").write_text("".join(f"sub-{study.ids[row]}\r\n" for row in ROW_PERMUTATION))
    study.table[1:].to_csv("table.csv", index=False)
    study.settings["surfaces"] = "all.mgz"
    with pytest.raises(InputError, match="set `stack_subjects`"):
        study.make_plan()
    study.settings["stack_subjects"] = "order.txt"
    assert_maps_close(study.compute_z(), study.compute_dense_z(rows=slice(1, None)))
    plan = study.make_plan()
    assert (plan.notes, plan.files_without_row) == ([], {"order.txt: sub-0500": "sub-0500"})


@pytest.mark.parametrize("column", ["session", "visit"])
def test_session_entities_are_matched_with_session_column(study, column):
    write_mgh("all.mgh", np.vstack([study.thickness[::-1], study.thickness]).T)
    names = [f"sub-{subject}_ses-{session}" for session in ("02", "01") for subject in study.ids]
    Path("order.txt").write_text("\n".join(names))
    tables = [study.table.assign(**{column: session}) for session in (1, 2)]
    pd.concat(tables).to_csv("table.csv", index=False)
    study.main["subset"] = {column: "1"}
    study.settings |= {"surfaces": "all.mgh", "stack_subjects": "order.txt"}
    assert_maps_close(study.compute_z(), study.compute_dense_z())
    Path("order.txt").write_text("\n".join(study.ids * 2))
    assert "by position" in study.make_plan().notes[0]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (
            ROW_PERMUTATION,
            "Map 1 is 0518 according to order.txt, but 0500 according to all.dscalar.nii",
        ),
        (range(23), "all.dscalar.nii has 24, order.txt has 23"),
    ],
)
def test_subject_list_must_agree_with_the_stack(study, rows, message):
    write_cifti("all.dscalar.nii", dict(zip(study.ids, study.thickness, strict=True)))
    Path("order.txt").write_text("\n".join(study.ids[row] for row in rows))
    with pytest.raises(InputError, match=message):
        study.make_plan(surfaces="all.dscalar.nii", stack_subjects="order.txt")


def test_unmatched_session_labels_are_ignored_with_one_map_per_subject(study):
    study.table.assign(session="baseline").to_csv("table.csv", index=False)
    maps = {f"sub-{study.ids[row]}_ses-01": study.thickness[row] for row in ROW_PERMUTATION}
    write_cifti("all.dscalar.nii", maps)
    assert_maps_close(study.compute_z(surfaces="all.dscalar.nii"), study.compute_dense_z())


@pytest.mark.slow
def test_check_and_report_note_positional_matching(study):
    write_mgh("all.mgh", study.thickness.T)
    study.settings["surfaces"] = "all.mgh"
    study.table["family_id"] = np.arange(24) // 2
    study.save_files()
    run_command("linproj", "run", "study.yaml")
    for text in (
        run_command("linproj", "check", "study.yaml"),
        Path("results/report.html").read_text(),
    ):
        assert "rows by position" in text
        assert "family_id was recognised as family IDs" in text


def test_input_files_include_the_subject_list_and_minus_files(study):
    for name in ("order.txt", "plus.txt", "minus.txt"):
        Path(name).touch()
    projections = {"a": {"weights": "plus.txt", "minus": "minus.txt"}}
    settings = study.settings | {"stack_subjects": "order.txt", "projections": projections}
    assert {"order.txt", "plus.txt", "minus.txt"} < set(list_input_files(parse_config(settings)))
