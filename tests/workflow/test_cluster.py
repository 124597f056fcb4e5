"""Runs on Slurm and on Dask workers, recovery from lost jobs, and resource requests."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, chdir
from pathlib import Path

import numpy as np
import pytest
import yaml
from distributed import Client, LocalCluster

from linproj_pipe.launch.folders import DEMO_CONFIG
from linproj_pipe.launch.job_cache import JobCache
from linproj_pipe.launch.resources import JobSize, estimate_memory_mb, estimate_minutes
from linproj_pipe.matrix.chunked import ChunkedMatrix
from linproj_pipe.results.maps import read_map
from linproj_pipe.steps.jobs.workers import start_dask_workers
from linproj_pipe.utils.errors import InputError
from tests.slurm import query_slurm, run_in_background, start_slurm, wait_until
from tests.studies import BIN_DIRECTORY, Study, assert_summaries_close, run_command, run_entry

NO_ACCOUNTING_OPTIONS = (
    *("--slurm-no-account", "--slurm-status-command", "squeue"),
    *("--slurm-init-seconds-before-status-checks", 1, "--seconds-between-status-checks", 1),
)
SUMMARY_PATH = "results/focal/summary.json"
WORKER_COUNT = 2
DASK_STEPS = "decompose", "analyse"
# Runs one job on one thread, and prints its peak resident memory in kB. `ru_maxrss` would include
# the memory of the parent process.
MEASURE_JOB_SCRIPT = """
import sys
from pathlib import Path
from linproj_pipe.launch.job_cache import JobCache
from linproj_pipe.steps.jobs.runner import call_step

cache, entry = JobCache(Path("linproj-work")), sys.argv[1]
call_step(cache, entry, cache.read_job(entry), 1, {})
print(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
"""


@pytest.fixture(scope="module")
def slurm_environment(tmp_path_factory):
    if os.geteuid() or not shutil.which("slurmctld"):
        pytest.skip("Slurm is not installed, or this is not root")
    with start_slurm(tmp_path_factory.mktemp("slurm")) as environment:
        yield environment


def write_focal_config(directory):
    """Write the demo's config with one analysis, and return its path."""
    settings = yaml.safe_load(DEMO_CONFIG.read_text())
    settings["analyses"] = {"focal": settings["analyses"]["focal"]}
    (path := directory / "study.yaml").write_text(yaml.safe_dump(settings))
    return path


@pytest.fixture(scope="module")
def local_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("local")
    run_command("linproj", "run", write_focal_config(directory), "--", SUMMARY_PATH)
    return directory


def count_entries(directory, *steps):
    return sum(len(list(directory.glob(f"linproj-work/entries/{step}/*"))) for step in steps)


def assert_same_results(directory, local_directory):
    assert_summaries_close(
        *(json.loads((path / SUMMARY_PATH).read_text()) for path in (directory, local_directory))
    )
    maps = (
        read_map(path / "results/focal/maps", "stat-z", "L")["L"]
        for path in (directory, local_directory)
    )
    np.testing.assert_allclose(*maps, atol=1e-6)


@pytest.mark.slow
def test_slurm_run_retries_cancelled_job_and_matches_local_run(
    slurm_environment, local_directory, tmp_path
):
    command = (
        BIN_DIRECTORY / "linproj",
        "run",
        write_focal_config(tmp_path),
        "--slurm",
        *NO_ACCOUNTING_OPTIONS,
    )
    log_path = tmp_path / "log"
    with run_in_background(
        *command, env=slurm_environment, stdout=log_path.open("w"), stderr=subprocess.STDOUT
    ) as process:
        queued_jobs = wait_until(
            lambda: query_slurm("squeue", "-h", "-o", "%i %k", env=slurm_environment).splitlines()
        )
        query_slurm("scancel", queued_jobs[0].split()[0], env=slurm_environment)
        assert process.wait(600) == 0, log_path.read_text()
    assert_same_results(tmp_path, local_directory)
    assert (tmp_path / "results/report.html").exists()

    jobs = query_slurm(
        "squeue", "-h", "-t", "all", "-o", "%T %k %l", env=slurm_environment
    ).splitlines()
    # One Slurm job per entry of a non-local rule, plus the retry, with twice the time limit.
    assert len(jobs) == count_entries(tmp_path, "ingest", "views", *DASK_STEPS) + 1
    (cancelled,) = (job.split() for job in jobs if job.startswith("CANCELLED"))
    (retry,) = (job.split() for job in jobs if job.startswith(f"COMPLETED {cancelled[1]} "))
    assert int(retry[2].split(":")[0]) == 2 * int(cancelled[2].split(":")[0])
    assert "Nothing to be done" in run_command("linproj", "run", write_focal_config(tmp_path))


@pytest.mark.slow
def test_slurm_dask_workers_use_tls_and_match_local_run(
    slurm_environment, local_directory, tmp_path
):
    run_command(
        "linproj",
        "run",
        write_focal_config(tmp_path),
        "--default-resources",
        f"dask_workers={WORKER_COUNT}",
        "--",
        SUMMARY_PATH,
        env=slurm_environment,
    )
    assert_same_results(tmp_path, local_directory)
    expected_count = WORKER_COUNT * count_entries(tmp_path, *DASK_STEPS)
    worker_jobs = query_slurm(
        "squeue", "-h", "-t", "all", "-n", "dask-worker", env=slurm_environment
    )
    assert len(worker_jobs.splitlines()) == expected_count > 0
    logs = "".join(path.read_text() for path in tmp_path.rglob("dask-worker*.err"))
    assert logs.count("Listening to:") == expected_count
    assert logs.count("Listening to:      tls://127.0.0.1") == expected_count


@pytest.fixture
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with ExitStack() as stack:
        workers = stack.enter_context(LocalCluster(n_workers=WORKER_COUNT, **options))
        yield stack.enter_context(Client(workers))


@pytest.mark.slow
def test_existing_dask_scheduler_matches_local_run(client, local_directory, tmp_path):
    address = f"dask_scheduler='{client.scheduler.address}'"
    run_command(
        "linproj",
        "run",
        write_focal_config(tmp_path),
        "--default-resources",
        address,
        "--",
        SUMMARY_PATH,
    )
    assert_same_results(tmp_path, local_directory)
    # A pass is one task per worker, not one per chunk, and each job makes up to three passes.
    task_count = sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    pass_count, remainder = divmod(task_count, WORKER_COUNT)
    job_count = count_entries(tmp_path, *DASK_STEPS)
    assert remainder == 0
    assert 0 < job_count <= pass_count <= 3 * job_count


def test_waiting_for_workers_times_out(tmp_path):
    with LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as empty_cluster:
        resources = {"dask_scheduler": empty_cluster.scheduler_address, "dask_timeout": "0.005"}
        with (
            pytest.raises(InputError, match="dask_timeout"),
            start_dask_workers(resources, 1, tmp_path),
        ):
            pass


@pytest.mark.slow
def test_task_of_lost_worker_is_retried(client, tmp_path):
    def sum_chunks(chunks):
        try:
            (tmp_path / "exited").touch(exist_ok=False)
        except FileExistsError:
            return sum(values.sum() for _, values in chunks)
        os._exit(1)

    matrix = ChunkedMatrix(np.arange(40.0).reshape(4, 10), chunk_vertices=2, on_workers=True)
    assert sum(matrix.map_chunks(sum_chunks, "")) == 780
    assert (tmp_path / "exited").exists()


@pytest.mark.parametrize("step", ["decompose", "analyse", "screen"])
def test_resource_requests_grow_with_cohort_size(step):
    small, large = (JobSize(n, 327_684, 10_000, 1) for n in (100, 10_000))
    for estimate in (estimate_memory_mb, estimate_minutes):
        assert estimate(step, large, 2, 1) > 2 * estimate(step, small, 2, 1)


def measure_job_memory(directory, n_subjects, n_vertices):
    """Return the measured and the requested memory in MB of one job per step, by step."""
    directory.mkdir()
    rng = np.random.default_rng(0)
    with chdir(directory):
        study = Study.write(thickness=rng.normal(2.5, 0.2, (n_subjects, n_vertices)).astype("f4"))
        study.settings["analyses"]["screen"] = {"phenotype": ["score", "age"], "covariates": []}
        graph = study.build_job_graph(cache := JobCache(Path("linproj-work")), resamples=1000)
        first_entry, *other_entries = graph.measures[0].ingest_entries.values()
        for entry in other_entries:
            run_entry(cache, entry)
        entries = {
            "ingest": first_entry,
            "decompose": graph.measures[0].add_decompose(
                graph.measures[0].plan.analyses["main"].design_key
            ),
            "analyse": graph.add_analyse("main"),
            "screen": graph.measures[0].add_screen(*graph.measures[0].plan.screen_groups),
        }
        measured_mb, requested_mb = {}, {}
        for step, entry in entries.items():
            output = subprocess.check_output([sys.executable, "-c", MEASURE_JOB_SCRIPT, entry])
            measured_mb[step] = int(output) * 1024 / 1e6
            size = JobSize(**cache.read_job(entry)["size"])
            requested_mb[step] = estimate_memory_mb(step, size, threads=1, attempt=1)
    return measured_mb, requested_mb


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="Peak memory is read from /proc")
def test_memory_requests_cover_measured_peaks(tmp_path):
    small_measured, small_requested = measure_job_memory(tmp_path / "small", 30, 2048)
    large_measured, large_requested = measure_job_memory(tmp_path / "large", 1000, 2048)
    for step in large_measured:
        assert small_measured[step] < small_requested[step], step
        assert large_measured[step] < large_requested[step], step
    # The constant term would hide a growth rate that is too low. Batch size is bounded.
    for step in ("decompose", "analyse", "screen"):
        measured_growth = large_measured[step] - small_measured[step]
        assert 0 < measured_growth < large_requested[step] - small_requested[step], step
