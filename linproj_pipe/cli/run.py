"""`linproj run`, `validate` and `demo`: build Snakemake's command line and run it."""

import sys
from contextlib import redirect_stderr
from pathlib import Path

lazy from snakemake.cli import main as run_snakemake
lazy from snakemake.logging import logger

from linproj_pipe.cohort.measure_configs import split_measures
from linproj_pipe.config.schema import parse_config
from linproj_pipe.config_files import load_settings
from linproj_pipe.launch.folders import CACHE_DIRECTORY, DEMO_TABLE, SLURM_PROFILE, SNAKEFILE
from linproj_pipe.launch.os_errors import check_writable
from linproj_pipe.utils.errors import InputError
from linproj_pipe.utils.startup import raise_gc_threshold
lazy from linproj_pipe.cli.progress import ProfileNoticeFilter, ProgressFilter

# With any of these, Snakemake's own output is not suppressed.
_VERBOSE_FLAGS = {"-n", "--dry-run", "--dryrun", "--verbose", "-p", "--logger"}


def run_study(config_path: Path, extra_arguments: list[str], targets: tuple[str, ...] = ()) -> None:
    """Run the workflow in the config's directory, passing `extra_arguments` to Snakemake.

    Raises
    ------
    InputError
        If the config is invalid, or its directory is not writable.
    """
    settings = load_settings(config_path)
    if not {"--config", "-C"} & set(extra_arguments):  # these may supply missing settings
        split_measures(parse_config(settings))
    study_arguments = [*targets, "--configfile", str(config_path.absolute())]
    _launch_snakemake(study_arguments, config_path.absolute().parent, extra_arguments)


def validate_study(config_path: Path, extra_arguments: list[str]) -> None:
    """Call `run_study` with the target `validate`."""
    run_study(config_path, extra_arguments, ("validate",))


def run_demo(directory: Path, extra_arguments: list[str]) -> None:
    """Run the workflow on the simulated cohort, passing `extra_arguments` to Snakemake.

    Raises
    ------
    InputError
        If `directory` contains another study's results, or is not writable.
    """
    if (directory / "results").exists() and not (directory / DEMO_TABLE).exists():
        raise InputError(
            f"{directory} contains results that the demo would overwrite. "
            "Specify another directory."
        )
    _launch_snakemake([], directory.absolute(), extra_arguments)


def _launch_snakemake(
    study_arguments: list[str], directory: Path, extra_arguments: list[str]
) -> None:
    """Run Snakemake in this process, so that signals reach it and `main` handles Ctrl-C."""
    for name in (".snakemake", CACHE_DIRECTORY):
        check_writable(directory / name, "move the study to a writable directory")
    raise_gc_threshold()
    arguments = list(study_arguments)
    if is_quiet := not _VERBOSE_FLAGS & set(extra_arguments):
        logger.addFilter(ProgressFilter())
    arguments += ["--snakefile", str(SNAKEFILE), "--directory", str(directory)]
    if "--slurm" in extra_arguments:
        arguments += ["--profile", str(SLURM_PROFILE)]
    else:
        arguments += ["--cores", "all"]
    arguments += [argument for argument in extra_arguments if argument != "--slurm"]
    with redirect_stderr(ProfileNoticeFilter(sys.stderr) if is_quiet else sys.stderr):
        run_snakemake(arguments)
