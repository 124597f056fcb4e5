"""The software versions that produced the results."""

import platform
from importlib.metadata import version
from pathlib import Path

from linproj_pipe.io.tsv_json import write_json

_LIBRARIES = "numpy", "scipy", "dask", "nibabel", "nilearn", "formulaic", "matplotlib"


def get_versions() -> dict[str, str]:
    """Return the versions of linproj-pipe, Python and the main libraries, by name."""
    library_versions = {name: version(name) for name in _LIBRARIES}
    return {
        "linproj-pipe": version("linproj-pipe"),
        "Python": platform.python_version(),
    } | library_versions


def write_dataset_description(path: Path, measure: str) -> None:
    """Write the dataset_description.json of a BIDS derivative."""
    generated_by = [
        {"Name": name, "Version": version_string} for name, version_string in get_versions().items()
    ]
    description = {
        "Name": f"Vertex-wise analysis of {measure}",
        "BIDSVersion": "1.10.0",
        "DatasetType": "derivative",
        "GeneratedBy": generated_by,
    }
    write_json(path, description)
