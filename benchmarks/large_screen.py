"""Time the search for close pairs, and a large screen whose phenotypes have their own subjects.

The screen is interrupted after its first job, which tests one phenotype on up to 16 cores.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from cohorts import ANALYSIS, write_cohort, write_config
from measuring import time_call

from linproj_pipe.launch.folders import CACHE_DIRECTORY
from linproj_pipe.stats.checks.similarity import find_similar_pairs

N_SUBJECTS, N_VERTICES, N_PHENOTYPES, MISSING_FRACTION = 10_000, 20_484, 200, 0.05
N_COMPARED_SCANS = 40_000


def write_screen(directory):
    write_cohort(directory, N_SUBJECTS, N_VERTICES)
    table, rng = pd.read_csv(directory / "table.tsv", sep="\t"), np.random.default_rng(1)
    values = rng.normal(size=(N_SUBJECTS, N_PHENOTYPES))
    values[rng.random(values.shape) < MISSING_FRACTION] = np.nan
    table = table.join(pd.DataFrame(values).add_prefix("screened_"))
    table.to_csv(directory / "table.tsv", sep="\t", index=False)
    write_config(directory, analyses={"screen": ANALYSIS | {"phenotype": "screened_*"}})


def time_first_job(directory):
    """Return the seconds before the first screen job, and those of that job."""
    command = [Path(sys.executable).with_name("linproj"), "run", "study.yaml"]
    start, cache = time.perf_counter(), directory / CACHE_DIRECTORY
    process = subprocess.Popen(command, cwd=directory)

    def wait_for_file(pattern):
        while not any(cache.glob(pattern)):
            assert process.poll() is None
            time.sleep(1)
        return time.perf_counter() - start

    try:
        setup_seconds = wait_for_file("logs/screen/*")
        return setup_seconds, wait_for_file("entries/screen/*") - setup_seconds
    finally:
        for running in (process, *psutil.Process(process.pid).children(recursive=True)):
            running.kill()
        process.wait()


def main():
    samples = 2 + np.random.default_rng(0).random((N_COMPARED_SCANS, 1024), np.float32)
    seconds = time_call(lambda: find_similar_pairs(samples))
    print(f"Close pairs among {N_COMPARED_SCANS:,} scans: {seconds:.0f} s", flush=True)
    with tempfile.TemporaryDirectory() as temporary:
        write_screen(Path(temporary))
        setup_seconds, job_seconds = time_first_job(Path(temporary))
    hours = (setup_seconds + N_PHENOTYPES * job_seconds) / 3600
    print(f"Setup {setup_seconds:.0f} s, {job_seconds:.0f} s per phenotype: {hours:.0f} h in all")


if __name__ == "__main__":
    main()
