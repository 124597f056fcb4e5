"""Access to the scans of a planned design, from the outputs of the `ingest` jobs."""

from collections.abc import Iterable
from pathlib import Path

from linproj_pipe.cohort.plan import Plan
from linproj_pipe.matrix.chunked import ChunkedMatrix
from linproj_pipe.matrix.store import StoredMatrix
from linproj_pipe.qc.related_scans import check_similar_scans
from linproj_pipe.qc.scan_flags import ScanSummaries
from linproj_pipe.steps.jobs.pickles import load_pickle


def open_matrix(
    plan: Plan, design_key: str, store_paths: list[Path], threads: int, on_workers: bool = False
) -> ChunkedMatrix:
    """Open a design's data matrix lazily.

    Parameters
    ----------
    plan : Plan
    design_key : str
        A key of `plan.designs`.
    store_paths : list of Path
        Files named `{batch}.f32`, including one for each of the design's batches.
    threads : int
    on_workers : bool
        Whether passes over the matrix run on Dask workers.

    Returns
    -------
    (n_rows, n_vertices) ChunkedMatrix
        The design's scans, minus their baseline scans if it has any.
    """
    design = plan.designs[design_key]
    path_by_batch = {path.stem: path.absolute() for path in store_paths}
    batch_paths = [path_by_batch[batch] for batch in design.batches]
    values = StoredMatrix(
        batch_paths, plan.space.n_features, design.rows, design.baselines, design.differences
    )
    zero_is_data = design.differences or design.baselines is not None
    return ChunkedMatrix(
        values,
        threads,
        zero_is_data=zero_is_data,
        on_workers=on_workers,
        vertex_order=plan.vertex_order,
    )


def check_design_scans(
    plan: Plan, design_keys: Iterable[str], scan_summary_paths: list[Path]
) -> None:
    """Check the scans of these designs for near-duplicates.

    Raises
    ------
    InputError
        If two scans are very similar, and are declared neither related nor `unrelated`.
    """
    summaries = ScanSummaries.from_parts([load_pickle(path) for path in scan_summary_paths])
    labels = {*plan.designs[key].scan_labels for key in design_keys}
    check_similar_scans({label: summaries.samples[label] for label in labels}, plan.scan_units)
