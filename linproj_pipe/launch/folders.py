"""Paths of the bundled workflow files, and of a run's cache."""

from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# workflow/, config/ and envs/ are inside the package in a wheel, and next to it in a clone.
_BUNDLE_DIRECTORY = (
    _PACKAGE_DIRECTORY / "bundle"
    if (_PACKAGE_DIRECTORY / "bundle").is_dir()
    else _PACKAGE_DIRECTORY.parent
)

SNAKEFILE = _BUNDLE_DIRECTORY / "workflow" / "Snakefile"
SLURM_PROFILE = _BUNDLE_DIRECTORY / "workflow" / "profiles" / "slurm"
DEMO_CONFIG = _BUNDLE_DIRECTORY / "config" / "config.yaml"

VERDICTS_NAME = "verdicts.txt"

CACHE_DIRECTORY = "linproj-work"
LOG_DIRECTORY = f"{CACHE_DIRECTORY}/logs"
DEMO_DIRECTORY = f"{CACHE_DIRECTORY}/demo"
DEMO_TABLE = f"{DEMO_DIRECTORY}/participants.tsv"
