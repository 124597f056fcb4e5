"""Matching of the table's rows with per-scan files, and batching of the scans."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from linproj_pipe import InputError
from linproj_pipe.launch.job_cache import JobCache
from linproj_pipe.matrix import chunked
from linproj_pipe.steps.jobs.designs import open_matrix
from tests import dense
from tests.studies import Study, assert_maps_close, make_participants, run_entry, write_scans


def test_id_matching_ignores_prefix_and_leading_zeros(study):
    write_scans(
        pattern := "b/{subject}/{hemi}.mgh", [f"sub-00{i}" for i in study.ids], study.thickness
    )
    assert_maps_close(study.compute_z(surfaces=pattern), study.compute_dense_z())


def test_ids_differing_only_in_leading_zeros_require_exact_match(study):
    study.table.loc[1, "participant_id"] = "500"
    study.save_files()
    with pytest.raises(InputError, match="'500' is ambiguous: the table has 0500, 500"):
        study.make_plan()
    write_scans(study.settings["surfaces"], study.ids, study.thickness)
    assert_maps_close(study.compute_z(), study.compute_dense_z())


def test_id_does_not_match_substring_of_longer_id(study):
    study.table["participant_id"] = [str(number) for number in range(1, 25)]
    study.save_files()
    write_scans("b/x_{subject}_run1_{hemi}.mgh", study.ids, study.thickness)
    assert_maps_close(study.compute_z(surfaces="b/*{subject}*_{hemi}.mgh"), study.compute_dense_z())


def test_id_may_contain_pattern_separator(study):
    study.table["participant_id"] = "002_S_" + study.table.participant_id
    study.save_files()
    write_scans("b/my_study_{subject}_t1_{hemi}.mgh", study.ids, study.thickness)
    assert_maps_close(
        study.compute_z(surfaces="b/*_{subject}_*_{hemi}.mgh"), study.compute_dense_z()
    )


def test_missing_files_error_lists_rows_and_exclude_setting(study):
    for name in ("0501_lh", "0501_rh", "0506_rh"):
        Path(f"surf/{name}.mgh").unlink()
    with pytest.raises(InputError, match=r'(?s)0506 has only.*exclude: \["0501", "0506"\]'):
        study.make_plan()
    is_included = ~np.isin(np.arange(24), [1, 6])
    assert_maps_close(
        study.compute_z(exclude=["0501", "sub-506"]), study.compute_dense_z(rows=is_included)
    )
    assert study.make_plan(exclude=["0501", "0506"]).files_without_row == {}


def test_plan_lists_files_without_row(study):
    study.table[1:].to_csv("table.csv", index=False)
    assert study.make_plan().files_without_row == {
        "surf/0500_lh.mgh": "0500",
        "surf/0500_rh.mgh": "0500",
    }


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("surf/{subject}_{hemi}.mgz", r"surf holds, for instance, 05\d\d_[lr]h.mgh"),
        ("surfs/{subject}/{hemi}.mgh", "holds, for instance, surf,"),
        ("surf/{subject}.mgh", "No row's ID is in a file's path. The table has 0500"),
        ("surf/{subject}_{session}.mgh", "one row per scan"),
    ],
)
def test_unmatched_pattern_error_gives_diagnostics(study, pattern, message):
    with pytest.raises(InputError, match=message):
        study.make_plan(surfaces=pattern)


def test_unknown_excluded_id_raises(study):
    with pytest.raises(InputError, match="exclude has '326', which is in no row"):
        study.make_plan(exclude=["326"])


def test_two_files_matching_one_scan_raise(study):
    shutil.copy("surf/0503_lh.mgh", "surf/0503_lh_old.mgh")
    with pytest.raises(InputError, match=r"Two files match 0503: .*0503_lh.mgh and .*0503_lh_old"):
        study.make_plan(surfaces="surf/{subject}_{hemi}*.mgh")


def test_duplicate_id_error_names_both_rows(study):
    pd.concat([study.table, study.table[2:3].assign(score=None)]).to_csv("table.csv", index=False)
    with pytest.raises(InputError, match=r"0502 \(rows 4, 26\).*`subset`.*`change`"):
        study.make_plan()


@pytest.fixture
def second_session(study):
    second_thickness = dense.simulate_data(1, 24, 120)[0]
    second_thickness[:, [0, 1, 70]] = 0
    second_thickness[4, 9] = study.thickness[4, 9]
    pattern = "b/sub-{subject}/ses-{session}/{hemi}.mgh"
    write_scans(pattern.replace("{session}", "01"), study.ids, study.thickness)
    write_scans(pattern.replace("{session}", "02"), study.ids, second_thickness)
    rows = [study.table.assign(session="ses-2", score=1)[:-1], study.table.assign(session="ses-1")]
    pd.concat(rows).to_csv("table.csv", index=False)
    study.settings["surfaces"] = pattern
    return second_thickness


def test_subset_selects_session(study, second_session):
    with pytest.raises(InputError, match="`subset`"):
        study.make_plan()
    study.main["subset"] = {"session": "ses-1"}
    assert_maps_close(study.compute_z(), study.compute_dense_z())


def test_change_subtracts_first_session_from_second(study, second_session):
    study.main["change"] = ["ses-1", "ses-2"]
    expected = study.compute_dense_z(rows=slice(1, -1), thickness=second_session - study.thickness)
    assert_maps_close(study.compute_z(exclude=["0500/ses-2"]), expected)
    reasons = study.make_plan(exclude=["0500/ses-2"]).analyses["main"].description["rows_left_out"]
    assert reasons == {"excluded in the config": 1, "only one of the two sessions": 2}


def test_batch_count_is_bounded_for_many_small_scans(study):
    study.table = make_participants(10_000)
    study.save_files()
    write_scans(
        "{subject}.txt", study.ids, np.ones((10_000, 2)), lambda path, _: path.write_text("2\n3")
    )
    batches = study.make_plan(surfaces="{subject}.txt").batches
    assert len(batches) <= 16
    assert sum(map(len, batches.values())) == 10_000


@pytest.mark.parametrize(
    ("chunk_width", "expected_widths"), [(1024, (1024, 1024, 52)), (128, (*[128] * 16, 52))]
)
def test_subset_is_read_across_batches_and_chunks(
    tmp_path, monkeypatch, chunk_width, expected_widths
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(chunked, "compute_chunk_width", lambda _: chunk_width)
    study = Study.write(thickness=dense.simulate_data(0, 300, 2100)[0])
    study.table["wave"] = ["b" if 100 < row < 280 else "a" for row in range(300)]
    study.save_files()
    study.main["subset"] = {"wave": "a"}
    assert_maps_close(
        study.compute_z(), study.compute_dense_z(rows=(study.table.wave == "a").to_numpy())
    )
    graph = study.build_job_graph(cache := JobCache(Path("cache")))
    plan = graph.measures[0].plan
    assert len(plan.batches) == 3
    batch_paths = [
        run_entry(cache, entry) / f"{batch}.f32"
        for batch, entry in graph.measures[0].ingest_entries.items()
    ]
    matrix = open_matrix(plan, plan.analyses["main"].design_key, batch_paths, 1)
    widths = matrix.map_chunks(lambda chunks: tuple(values.shape[1] for _, values in chunks), "")
    assert widths == [expected_widths]


def test_ids_match_bids_labels_without_their_separators(study):
    study.table["participant_id"] = "NDAR_INV" + study.table.participant_id
    study.save_files()
    labels = ["sub-" + identifier.replace("_", "") for identifier in study.ids]
    write_scans(pattern := "b/{subject}_{hemi}.mgh", labels, study.thickness)
    assert_maps_close(
        study.compute_z(surfaces=pattern, exclude=labels[:1]),
        study.compute_dense_z(rows=slice(1, None)),
    )


def test_ids_with_separators_at_other_positions_do_not_match(study):
    study.table.loc[0, "participant_id"] = "1_11"
    study.save_files()
    write_scans(study.settings["surfaces"], ["11_1"], study.thickness[:1])
    with pytest.raises(InputError, match=r"lack a file.*: 1_11\."):
        study.make_plan()


def test_id_with_slash_raises_and_suggests_valid_pattern(study):
    for site in (1, 2, 3):
        rows = study.table.site == site
        ids = study.table.participant_id[rows]
        write_scans(f"b/{site}/{{subject}}/{{hemi}}.mgh", ids, study.thickness[rows])
    ids = study.table.site.astype(str) + "/" + study.table.participant_id
    study.table.assign(participant_id=ids).to_csv("table.csv", index=False)
    with pytest.raises(InputError, match=r"can't contain '/'.*\{site\}/\{subject\}"):
        study.make_plan(surfaces="b/{subject}/{hemi}.mgh")
    study.save_files()
    assert_maps_close(
        study.compute_z(surfaces="b/{site}/{subject}/{hemi}.mgh"), study.compute_dense_z()
    )


def test_id_column_is_detected_from_values(study):
    table = study.table.rename(columns={"participant_id": "Scan ID"})
    table.insert(0, "Remark", "")
    table.to_csv("table.csv", index=False)
    assert_maps_close(study.compute_z(), study.compute_dense_z())
    table.assign(participant_id=range(24)).to_csv("table.csv", index=False)
    with pytest.raises(InputError, match='Set `id_column: "Scan ID"`'):
        study.make_plan()
    assert_maps_close(study.compute_z(id_column="Scan ID"), study.compute_dense_z())


def test_coincidentally_matching_numeric_column_requires_id_column(study):
    table = study.table.rename(columns={"participant_id": "weight"})
    table.insert(0, "Remark", "none")
    table.to_csv("table.csv", index=False)
    with pytest.raises(InputError, match=r"Candidate columns: 'weight'\. Set id_column"):
        study.make_plan()


def test_unused_rows_require_no_files(study):
    study.table["scanned"] = (np.arange(24) > 3).astype(int)
    study.table.loc[4, "score"] = None
    study.save_files()
    for path in Path("surf").glob("050[0-4]_*"):
        path.unlink()
    study.main["subset"] = {"scanned": "1"}
    assert_maps_close(study.compute_z(), study.compute_dense_z(rows=slice(5, None)))
    study.main["phenotype"] = "scorre"
    with pytest.raises(InputError, match=r'(?s)scorre.*exclude: \["0504"\]'):
        study.make_plan()


def test_change_requires_the_files_of_both_sessions(study, second_session):
    study.main["change"] = ["ses-1", "ses-2"]
    Path("b").rename("c")
    study.settings["surfaces"] = "c/{subject}/ses-{session}/{hemi}.mgh"
    shutil.rmtree("c/sub-0503/ses-02")
    with pytest.raises(InputError, match=r'exclude: \["0503/ses-2"\]'):
        study.make_plan()
    study.main["phenotype"] = "scorre"
    with pytest.raises(InputError, match=r'(?s)2 problems.*scorre.*exclude: \["0503/ses-2"\]'):
        study.make_plan()


@pytest.mark.parametrize("row_count", [30, 5000])
def test_suggested_exclude_setting_is_short_and_valid(study, row_count):
    make_participants(row_count).to_csv("table.csv", index=False)
    with pytest.raises(InputError) as raised:
        study.make_plan(exclude=["0500"])
    assert len(raised.value.args[0]) < 700
    plan = study.make_plan(**yaml.safe_load(str(raised.value).splitlines()[-1]))
    assert [design.design.row_labels for design in plan.designs.values()] == [study.ids[1:]]


def test_excluding_subject_excludes_all_visits(study):
    study.table["fsid-base"] = [f"P{row // 2}" for row in range(24)]
    study.save_files()
    (design,) = study.make_plan(exclude=["P0"], family_column="participant_id").designs.values()
    assert design.design.row_labels == study.ids[2:]


def test_double_star_matches_any_depth(study):
    for start, subpath in enumerate(["anat/{subject}", "ses-1/anat/{subject}_ses-1_run-1"]):
        pattern = f"b/{{subject}}/{subpath}_{{hemi}}.mgh"
        write_scans(pattern, study.ids[start::2], study.thickness[start::2])
    assert_maps_close(
        study.compute_z(surfaces="b/{subject}/**/{subject}_*{hemi}.mgh"), study.compute_dense_z()
    )
    assert_maps_close(
        study.compute_z(surfaces="b/**/anat/{subject}*_{hemi}.mgh"), study.compute_dense_z()
    )
