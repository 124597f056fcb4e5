"""The record of the files that the pipeline wrote to an output directory, and of their config."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from linproj_pipe.launch.format_1 import list_unrecorded_results
from linproj_pipe.utils.atomic_files import write_json_atomically
from linproj_pipe.utils.errors import InputError
from linproj_pipe.utils.hashing import hash_file

MANIFEST_NAME = "linproj-manifest.json"


@dataclass
class Manifest:
    """The content of an output directory's linproj-manifest.json.

    Attributes
    ----------
    directory : Path
        The output directory.
    config_name : str or None
        The config that produced the results, or None if the directory has no manifest yet.
    hashes : dict of str to list of str
        SHA-256 by relative path. A file that is being replaced has its old and its new hash.
    """

    directory: Path
    config_name: str | None
    hashes: dict[str, list[str]]

    @classmethod
    def from_directory(cls, directory: Path, cache_root: Path) -> Self:
        """Read the manifest, or infer one from the format 1 results if there is none.

        Raises
        ------
        InputError
            If the manifest is malformed, or lists a path outside `directory`.
        """
        path = directory / MANIFEST_NAME
        if not path.exists():
            names = list_unrecorded_results(directory, cache_root)
            return cls(directory, None, {name: [hash_file(directory / name)] for name in names})
        try:
            content = json.loads(path.read_bytes())
            hashes = {name: list(values) for name, values in content["files"].items()}
            if any(Path(name).is_absolute() or ".." in Path(name).parts for name in hashes):
                raise ValueError("it lists a path outside its directory")
            return cls(directory, str(content["config"]), hashes)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(
                f"{path} is not a valid manifest ({error}). "
                "Restore it, or set `output_directory` to another directory."
            ) from None

    def write_file(self) -> None:
        """Write the manifest to its directory atomically."""
        files = dict(sorted(self.hashes.items()))
        content = {"format": 1, "config": self.config_name, "files": files}
        write_json_atomically(self.directory / MANIFEST_NAME, content, indent=2)

    def hash_existing_file(self, name: str) -> str | None:
        """Return the SHA-256 of the file at the relative path `name`, or None if there is none."""
        path = self.directory / name
        return hash_file(path) if path.is_file() else None

    def owns_file(self, name: str) -> bool:
        """Return whether the file `name` exists with content that the pipeline wrote."""
        return name in self.hashes and self.hash_existing_file(name) in self.hashes[name]
