"""Time the pipeline against peer.py on simulated cohorts, from the input files to the figures."""

import argparse
import os
import statistics
import tempfile
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np
from cohorts import write_cohort
from measuring import measure_clean_run, measure_command, time_call
from peer import read_cohort
from threadpoolctl import threadpool_info

from linproj_pipe import analyse
from linproj_pipe.results.maps import read_map
from linproj_pipe.stats.model.affected import get_counted_draws
from linproj_pipe.utils.limits import DEFAULT_ALPHA, DEFAULT_RESAMPLES

PEER_SCRIPT = Path(__file__).with_name("peer.py").absolute()
SIZES = {
    "small": (139, 81_924),
    "large": (1400, 327_684),
    "wide": (40_000, 2000),
    "biobank": (10_000, 327_684),
}
# Two runs separate the time per permutation from the fixed cost, which is noisy in `large`.
PERMUTATION_COUNTS = {"small": (20, 300), "large": (2, 200)}


def run_peer(directory, n_permutations, n_jobs, *extra_arguments):
    """Return the resource usage of peer.py, and its time in `permuted_ols` in seconds."""
    usage = measure_command(
        directory, "python", PEER_SCRIPT, n_permutations, n_jobs, *extra_arguments
    )
    return usage, float(usage.output)


def measure_seconds_per_permutation(directory, n_short, n_long, n_jobs):
    short_seconds, long_seconds = (
        run_peer(directory, count, n_jobs)[1] for count in (n_short, n_long)
    )
    return (long_seconds - short_seconds) / (n_long - n_short)


def measure_peer(directory, name):
    """Return the peer's total seconds, and those in `permuted_ols` unless they are extrapolated."""
    n_short, n_long = PERMUTATION_COUNTS[name]
    rates = {
        n_jobs: measure_seconds_per_permutation(directory, n_short, n_long, n_jobs)
        for n_jobs in range(1, os.process_cpu_count() + 1)
    }
    n_jobs = min(rates, key=rates.get)
    n_permutations = DEFAULT_RESAMPLES if name == "small" else n_short
    usage, test_seconds = run_peer(directory, n_permutations, n_jobs, "--plots")
    total_seconds = usage.seconds + (DEFAULT_RESAMPLES - n_permutations) * rates[n_jobs]
    is_complete = n_permutations == DEFAULT_RESAMPLES
    note = "" if is_complete else f", extrapolated from {n_long} permutations"
    print(f"  peer, n_jobs={n_jobs}: {total_seconds:,.0f} s, {usage.gigabytes:.2f} GB{note}")
    check_t_maps_agree(directory)
    return total_seconds, test_seconds if is_complete else None


def check_t_maps_agree(directory):
    t = read_map(directory / "results/score/maps", "stat-t_desc-ols", "LR")
    t = np.concatenate(list(t.values()))
    mask = np.isfinite(t)
    assert mask.mean() > 0.9
    np.testing.assert_allclose(t[mask], np.load(directory / "peer_t.npy")[mask], atol=1e-3)


def time_python_call(directory):
    with chdir(directory):
        thickness, phenotype, covariates = read_cohort()
    call = partial(analyse, thickness, phenotype[:, 0], covariates)
    return statistics.median(time_call(call) for _ in range(5))


def compare_with_linear_algebra(n_subjects, n_vertices, pipeline_usage):
    """Time the dense products, in float32, on 4,096 vertices, and extrapolate."""
    chunk = np.random.default_rng(0).standard_normal((n_subjects, 4096), np.float32)
    square = np.ones((n_subjects, n_subjects), np.float32)
    gram, maps = np.empty_like(square), np.empty_like(chunk)
    gram_seconds, product_seconds = (
        min(time_call(call) for _ in range(3)) / chunk.shape[1]
        for call in (
            partial(np.matmul, chunk, chunk.T, out=gram),
            partial(np.matmul, square, chunk, out=maps),
        )
    )
    # Make it full rank, as the cohort's is.
    gram[np.diag_indices(n_subjects)] *= np.linspace(1, 2, n_subjects)
    n_counted_draws = get_counted_draws(DEFAULT_RESAMPLES, DEFAULT_ALPHA)
    seconds_by_operation = {
        "Gram matrices": 2 * n_vertices * gram_seconds,
        "eigendecompositions": 2 * time_call(partial(np.linalg.eigh, gram.astype(float))),
        "counted draws": n_counted_draws / n_subjects * n_vertices * product_seconds,
        "scores": 2 * DEFAULT_RESAMPLES * product_seconds,
    }
    print(
        "  alone:",
        ", ".join(f"{name} {seconds:,.1f} s" for name, seconds in seconds_by_operation.items()),
    )
    ratio = pipeline_usage.seconds / sum(seconds_by_operation.values())
    print(f"  the pipeline takes {ratio:.2f} times their sum")


def compare_cohorts(name):
    """Time a smoothed and an unsmoothed cohort. The peer's time does not depend on smoothness."""
    peer_seconds = test_seconds = None
    for fwhm in {"wide": (0,), "biobank": (10,)}.get(name, (10, 0)):
        with tempfile.TemporaryDirectory() as temporary:
            write_cohort(directory := Path(temporary), *SIZES[name], fwhm=fwhm)
            runs = [measure_clean_run(directory) for _ in range(3 if name == "small" else 1)]
            usage = sorted(runs, key=lambda usage: usage.seconds)[len(runs) // 2]
            print("{:,} × {:,},".format(*SIZES[name]), f"FWHM {fwhm} mm: {usage}", flush=True)
            if fwhm and name in PERMUTATION_COUNTS:
                peer_seconds, test_seconds = measure_peer(directory, name)
            if peer_seconds:
                print(f"  the pipeline is {peer_seconds / usage.seconds:.1f} times faster")
            if test_seconds:
                seconds = time_python_call(directory)
                speedup = test_seconds / seconds
                print(
                    f"  analyse {seconds:.2f} s, permuted_ols {test_seconds:.0f} s: {speedup:.0f}×"
                )
        if fwhm:
            compare_with_linear_algebra(*SIZES[name], usage)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cohorts", nargs="*", choices=SIZES, help="all but biobank, which needs 30 GB in TMPDIR"
    )
    names = parser.parse_args().cohorts or ["small", "large", "wide"]
    kernels = {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    print(f"{os.process_cpu_count()} cores, BLAS kernels: {', '.join(sorted(kernels))}")
    for name in names:
        compare_cohorts(name)


if __name__ == "__main__":
    main()
