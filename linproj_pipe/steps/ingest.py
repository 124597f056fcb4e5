"""The `ingest` rule."""

from pathlib import Path

import numpy as np

from linproj_pipe.cohort.ingest import read_batch
from linproj_pipe.cohort.plan import Plan
from linproj_pipe.cohort.scan_reader import ScanReader
from linproj_pipe.matrix.store import write_batch
from linproj_pipe.qc.scan_flags import ScanSummaries
from linproj_pipe.steps.jobs.pickles import load_pickle, save_pickle
lazy from linproj_pipe.surface.smoothing import Smoother


def run_step(
    plan_path: Path,
    batch: str,
    parcel_columns: dict[str, int],
    store_path: Path,
    scan_summary_path: Path,
) -> None:
    """Read one batch of scans into the store, and save their ScanSummaries before smoothing."""
    plan: Plan = load_pickle(plan_path)
    reader = ScanReader(plan.map_name, plan.template_resampling)
    values = read_batch(plan.batches[batch], reader, plan.space.layout)
    labels = [scan.label for scan in plan.batches[batch]]
    summaries = ScanSummaries.from_batch(values, labels, plan.space.layout, parcel_columns)
    save_pickle(scan_summary_path, summaries)
    if plan.smoothing and (surface := plan.space.anatomy.surface):
        smoother = Smoother(surface, plan.space.mask, plan.smoothing)
        smoother.smooth_in_place(values, plan.differences)
    if plan.vertex_order is not None:
        order = plan.vertex_order.astype(np.intp)
        for row in values:
            row[:] = row.take(order)
    write_batch(store_path, values)
