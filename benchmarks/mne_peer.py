# /// script
# requires-python = ">=3.14"
# dependencies = ["mne>=1.13.2", "numba", "joblib"]
# ///
"""Run MNE's one-sample cluster test with Numba, in an environment that uv makes for this script.

Its last line is JSON: the versions, the seconds by `n_jobs`, and the sizes of the clusters.
"""

import argparse
import json
import os
import time
from functools import partial
from pathlib import Path

import mne
import numba
import numpy as np
from scipy import stats


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arrays", type=Path, help="an .npz file of maps, faces and mask")
    parser.add_argument("method", choices=["mass", "tfce"])
    parser.add_argument("draws", type=int)
    arguments = parser.parse_args()
    maps, faces, mask = map(np.load(arguments.arrays).get, ("maps", "faces", "mask"))
    thresholds = {
        "mass": stats.t.isf(0.0005, len(maps) - 1),
        "tfce": {"start": 0, "step": 0.2, "e_power": 1},
    }
    run_test = partial(
        mne.stats.permutation_cluster_1samp_test,
        maps[:, mask],
        thresholds[arguments.method],
        adjacency=mne.spatial_tris_adjacency(faces, verbose=False).tocsr()[mask][:, mask].tocoo(),
        verbose=False,
    )
    seconds = {}
    for n_jobs in sorted({1, os.process_cpu_count()}):
        run_test(20, n_jobs=n_jobs)  # compilation and the workers' start are not timed
        start = time.perf_counter()
        clusters = run_test(arguments.draws, n_jobs=n_jobs)[1]
        seconds[n_jobs] = round(time.perf_counter() - start, 1)
    versions = f"MNE {mne.__version__}, Numba {numba.__version__}"
    sizes = sorted(len(cluster[0]) for cluster in clusters) if arguments.method == "mass" else []
    print(json.dumps({"versions": versions, "seconds": seconds, "sizes": sizes}))


if __name__ == "__main__":
    main()
