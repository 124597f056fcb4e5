"""Time cluster inference and TFCE against MNE-Python, with equal maps, mesh, resamples and cores.

Both run the one-sample test by sign flips, on a cohort's maps minus their mean. The demo's
simulated maps are always included. It needs uv, which gives MNE an environment with Numba.
"""

import argparse
import json
import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np
from measuring import time_call

from linproj_pipe import analyse
from linproj_pipe.io.templates import load_fsaverage_mesh
from linproj_pipe.simulate.demo import simulate_cohort

PEER_SCRIPT = Path(__file__).with_name("mne_peer.py")
N_VERTICES = 10_242


def read_thickness(directory):
    """Read the MGH or MGZ files of a directory, each of one subject or a stack of them."""

    def read_maps(path):
        return np.asarray(nib.load(path).dataobj).reshape(N_VERTICES, -1).T

    return np.hstack(
        [
            np.vstack([read_maps(path) for path in sorted(directory.glob(f"*{side}*.mg[hz]"))])
            for side in ("lh", "rh")
        ]
    )


def run_peer(arrays, method, n_resamples):
    with tempfile.TemporaryDirectory() as directory:
        np.savez(path := Path(directory, "arrays.npz"), **arrays)
        command = ["uv", "run", "--script", PEER_SCRIPT, path, method, str(n_resamples)]
        return json.loads(subprocess.check_output(command).splitlines()[-1])


def compare_with_peer(thickness, resamples_by_method):
    mask, maps = thickness.all(axis=0), thickness - thickness.mean(axis=0)
    maps *= np.random.default_rng(0).choice([-1, 1], (len(maps), 1))
    # Add a weak effect, as MNE skips resampling if the observed map has no cluster.
    maps += 0.2 * maps.std(axis=0) - maps.mean()
    left, right = (load_fsaverage_mesh(hemisphere, shape="white") for hemisphere in "LR")
    faces = np.vstack([left.faces, right.faces + len(left.coordinates)])
    mesh = np.vstack([left.coordinates, right.coordinates]), faces
    print(f"{len(maps)} subjects × {mask.sum():,} vertices, {os.process_cpu_count()} cores")
    for method, n_resamples in resamples_by_method.items():
        peer = run_peer({"maps": maps, "faces": faces, "mask": mask}, method, n_resamples)
        run_analyse = partial(
            analyse,
            maps,
            None,
            None,
            n_resamples,
            differences=True,
            mesh=mesh,
            mask=mask,
            clusters=method,
        )
        result = run_analyse()
        seconds = np.median([time_call(run_analyse) for _ in range(3)])
        if method == "mass":
            assert peer["sizes"]
            assert sorted(result.clusters[method].n_vertices) == peer["sizes"]
        print(f"  {method}, {n_resamples:,} draws: {peer['versions']}, by n_jobs {peer['seconds']}")
        speedup = min(peer["seconds"].values()) / seconds
        print(f"    analyse {seconds:.2f} s, {speedup:.1f} times faster", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cluster-draws", type=int, default=10_000)
    parser.add_argument("--tfce-draws", type=int, default=1000)
    parser.add_argument(
        "cohorts", type=Path, nargs="*", help="directories of lh and rh files on fsaverage5"
    )
    arguments = parser.parse_args()
    resamples_by_method = {"mass": arguments.cluster_draws, "tfce": arguments.tfce_draws}
    for thickness in (*map(read_thickness, arguments.cohorts), simulate_cohort().thickness):
        compare_with_peer(thickness, resamples_by_method)


if __name__ == "__main__":
    main()
