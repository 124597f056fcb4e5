"""Running a rule's step inside its job, and turning its failure into a message."""

import gc
import inspect
import sys
import traceback
from importlib import import_module
from pathlib import Path
from typing import Any

from linproj_pipe.launch.job_cache import JobCache
from linproj_pipe.launch.os_errors import explain_os_error
from linproj_pipe.steps.jobs.workers import start_dask_workers
from linproj_pipe.utils.errors import InputError, format_list
from linproj_pipe.utils.progress import silence_nibabel_warnings
from linproj_pipe.utils.startup import raise_gc_threshold


def run_job(snakemake: Any) -> None:
    """Create the cache entry that is the rule's output, from a script's `snakemake` object.

    On any error, or if the rule has `params.error`, write a message to the rule's log, and
    exit with status 1.
    """
    raise_gc_threshold()
    log_path = Path(snakemake.log[0])
    silence_nibabel_warnings()
    try:
        log_path.write_text("")
        if message := snakemake.params.get("error"):
            raise InputError(message)
        entry_path = Path(snakemake.output[0])
        step, cache = entry_path.parent.name, JobCache(entry_path.parents[2])
        entry = f"{step}/{entry_path.name}"
        job = snakemake.params.get("job") or cache.read_job(entry)
        call_step(cache, entry, job, snakemake.threads, dict(snakemake.resources.items()))
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        message = f"Error: {_explain_error(error)}\n"
        try:  # the workflow's `onerror` prints the log
            log_path.write_text(message, encoding="utf-8")
        except OSError:  # the disk may be full
            sys.stderr.write(message)
        sys.exit(1)
    # Skip the garbage collection at exit, which would take a tenth of a short job's time.
    gc.freeze()


def call_step(
    cache: JobCache, entry: str, job: dict[str, Any], threads: int, resources: dict[str, Any]
) -> None:
    """Call a step's `run_step` with the arguments that it names, and commit its entry.

    Parameters
    ----------
    cache : JobCache
    entry : str
        The entry to create, as `step/name.key`.
    job : dict
        The job's description, as `JobWriter.add_job` writes it.
    threads : int
    resources : dict
        The rule's resources. They select Dask workers if the step takes `on_workers`.

    Raises
    ------
    InputError
        If the step raises it, or if an input changed while the step ran.
    """
    step = entry.partition("/")[0]
    run_step = import_module(f"linproj_pipe.steps.{step}").run_step
    parameters = inspect.signature(run_step).parameters
    arguments = job["arguments"] | {"cache": cache, "threads": threads}
    if isinstance(plan := job.get("plan"), str):
        arguments["plan_path"] = cache.job_directory / plan
    elif plan:
        arguments["plan_paths"] = [cache.job_directory / name for name in plan]
    for name, value in job.get("inputs", {}).items():
        root = cache.entry_directory
        arguments[name] = root / value if isinstance(value, str) else [root / x for x in value]
    worker_resources = resources if "on_workers" in parameters else {}
    with (
        cache.create_entry(entry) as (directory, state),
        start_dask_workers(worker_resources, threads, cache.root / "logs" / step) as on_workers,
    ):
        for name, path in job["outputs"].items():
            arguments[name] = directory / path
            arguments[name].parent.mkdir(parents=True, exist_ok=True)
        arguments["on_workers"] = on_workers
        if external_state := run_step(**{name: arguments[name] for name in parameters}):
            vars(state).update(vars(external_state))
        _check_inputs_unchanged(cache, job)


def _check_inputs_unchanged(cache: JobCache, job: dict[str, Any]) -> None:
    """Raise InputError for a changed input, whose outputs would be cached under a wrong key."""
    changed_inputs = [entry for entry in job.get("upstream", []) if not cache.is_valid(entry)]
    if expected_hashes := job.get("file_hashes"):
        actual_hashes = cache.hash_files(expected_hashes)
        changed_inputs += [
            path for path in expected_hashes if actual_hashes[path] != expected_hashes[path]
        ]
    if changed_inputs:
        raise InputError(
            f"{format_list(changed_inputs)} changed during the run. Run the same command again."
        )


def _explain_error(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, MemoryError):
        return f"Out of memory. {error} Use fewer cores or resamples, or a larger machine."
    if isinstance(error, OSError):
        return explain_os_error(error)
    return "".join(traceback.format_exception(error))
