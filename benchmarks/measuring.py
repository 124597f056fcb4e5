"""Measure a command's wall time, and the peak total memory of its process tree."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from matplotlib import get_cachedir

from linproj_pipe.launch.folders import CACHE_DIRECTORY

_POLL_INTERVAL_SECONDS = 0.1


@dataclass(frozen=True)
class ResourceUsage:
    seconds: float
    gigabytes: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:,.1f} s, {self.gigabytes:.2f} GB"


def measure_command(directory: Path, program: str, *arguments) -> ResourceUsage:
    """Run `program` in `directory`. Memory is summed RSS, so shared pages count per process."""
    command = [Path(sys.executable).with_name(program), *map(str, arguments)]
    with (
        tempfile.TemporaryFile("w+") as output,
        tempfile.TemporaryFile("w+") as log,
        tempfile.TemporaryDirectory() as user_cache,
    ):
        # No views of an earlier study. Matplotlib's list of fonts belongs to the installation.
        environment = os.environ | {"XDG_CACHE_HOME": user_cache, "MPLCONFIGDIR": get_cachedir()}
        start, peak_bytes = time.perf_counter(), 0
        process = subprocess.Popen(
            command, cwd=directory, stdout=output, stderr=log, env=environment
        )
        while process.poll() is None:
            peak_bytes = max(peak_bytes, _sum_resident_bytes(process.pid))
            with suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_INTERVAL_SECONDS)
        seconds = time.perf_counter() - start
        output.seek(0)
        log.seek(0)
        if process.returncode:
            sys.exit(f"{command} exited with status {process.returncode}:\n{log.read()}")
        return ResourceUsage(seconds, peak_bytes / 1e9, output.read())


def remove_outputs(directory: Path) -> None:
    for name in (CACHE_DIRECTORY, "results", ".snakemake"):
        shutil.rmtree(directory / name, ignore_errors=True)


def measure_clean_run(directory: Path, *extra_arguments) -> ResourceUsage:
    """Measure `linproj run` with no cache or earlier results."""
    remove_outputs(directory)
    return measure_command(directory, "linproj", "run", "study.yaml", *extra_arguments)


def time_call(function) -> float:
    """Return the wall time of `function()` in seconds."""
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def _sum_resident_bytes(pid: int) -> int:
    total, parent = 0, psutil.Process(pid)
    for process in (parent, *parent.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total
