"""Reading of a batch of scans."""

from collections.abc import Sequence

import numpy as np

from linproj_pipe.cohort.matching import Scan
from linproj_pipe.cohort.scan_reader import ScanReader
from linproj_pipe.surface.hemispheres import Layout
from linproj_pipe.utils.errors import ErrorCollector
from linproj_pipe.utils.progress import open_progress_bar
from linproj_pipe.utils.typing import FloatArray


def read_batch(scans: Sequence[Scan], reader: ScanReader, layout: Layout) -> FloatArray:
    """Read `scans` as float32 rows, (n_scans, n_vertices).

    Raises
    ------
    InputError
        If any scan is invalid, after all have been read.
    """
    batch = np.zeros((len(scans), sum(layout.values())), np.float32)
    errors, indices = ErrorCollector(), {scan: index for index, scan in enumerate(scans)}
    with open_progress_bar("Reading surfaces", len(scans), "scan") as progress_bar:
        for scan, row in reader.read_rows(scans, layout, errors):
            batch[indices[scan]] = row
            progress_bar.update()
    errors.raise_errors()
    return batch
