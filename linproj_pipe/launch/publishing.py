"""Copying results from the cache to the output directory, leaving all other files unchanged."""

import json
import os
import re
import shutil
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from linproj_pipe.launch.folders import VERDICTS_NAME
from linproj_pipe.launch.format_1 import (
    ANALYSIS_FILES,
    STUDY_FILES,
    TIMESTAMP_NAME,
    VALIDATION_FILES,
    list_documented_paths,
)
from linproj_pipe.launch.manifest import MANIFEST_NAME, Manifest
from linproj_pipe.launch.os_errors import check_writable
from linproj_pipe.utils.atomic_files import TEMPORARY_PATTERN, replace_atomically
from linproj_pipe.utils.errors import ErrorCollector, format_list
from linproj_pipe.utils.hashing import hash_file

# The documented files of an analysis that no directory without a manifest can hold.
_LATER_FILES = (
    r"(?:fitted|parcels)\.tsv|(?:predictor|discovery)\.json"
    r"|figures/\w+\.(?:png|svg|pdf|tiff)"
    r"|maps/hemi-[LR]_stat-\w+(?:_desc-\w+)?_statmap\.(?:shape\.gii|mgh)"
)


def build_result_pattern(analysis_names: Iterable[str]) -> str:
    """Return a regular expression for the documented results of these analyses or screens."""
    names = "|".join(rf"{re.escape(name)}(?:-[\w-]+)?" for name in analysis_names)
    study_files = (
        rf"{VALIDATION_FILES}|{STUDY_FILES}|{re.escape(VERDICTS_NAME)}|qc/distances\.tsv"
        rf"|qc/(?:{names})_scores\.tsv"
    )
    return f"{study_files}|(?:{names})/(?:{ANALYSIS_FILES}|{_LATER_FILES})"


@dataclass(frozen=True)
class Publication:
    """The part of an output directory that one target writes.

    Attributes
    ----------
    directory : Path
        The output directory.
    cache_root : Path
        The cache directory, whose logs identify format 1 results that have no manifest.
    config_name : str
        The config's identifier, from `make_config_name`.
    target : {"all", "validate"}
    analysis_names : collection of str
        The analyses, including each screen and each of its phenotypes.
    """

    directory: Path
    cache_root: Path
    config_name: str
    target: str
    analysis_names: Collection[str]

    def check_destination(self) -> None:
        """Check for the collisions that can be detected before the results exist.

        Raises
        ------
        InputError
            If the directory holds another config's results or is not writable, or if a result
            would replace a file that the pipeline did not write or that was edited.
        """
        manifest = Manifest.from_directory(self.directory, self.cache_root)
        candidates = sorted({*list_documented_paths(self.directory), *manifest.hashes})
        unowned_names = [
            name
            for name in candidates
            if self._is_in_target(name)
            and not manifest.owns_file(name)
            and not name.endswith(TIMESTAMP_NAME)
        ]
        parents = ["qc"] + [
            f"{name}/{child}" for name in self.analysis_names for child in ("maps", "figures")
        ]
        self._raise_for_collisions(manifest, unowned_names, parents if self.target == "all" else [])

    def publish_results(self, sources: Mapping[str, Path]) -> dict[str, str]:
        """Copy this target's results to the output directory, and delete its stale ones.

        The operation is idempotent, so it can be repeated after a kill.

        Parameters
        ----------
        sources : mapping of str to Path
            The file to copy, by its path relative to the output directory.

        Returns
        -------
        dict of str to str
            The SHA-256 of each result, by the same relative path.

        Raises
        ------
        InputError
            For the same collisions as `check_destination`, before any file is changed.
        """
        manifest = Manifest.from_directory(self.directory, self.cache_root)
        new_hashes = {name: hash_file(source) for name, source in sources.items()}
        old_hashes = {name: manifest.hash_existing_file(name) for name in new_hashes}
        changed_names = [name for name in new_hashes if old_hashes[name] != new_hashes[name]]
        unowned_names = [
            name for name in changed_names if old_hashes[name] not in manifest.hashes.get(name, [])
        ]
        self._raise_for_collisions(
            manifest, unowned_names, {str(Path(name).parent) for name in changed_names}
        )
        stale_names = [
            name for name in manifest.hashes if self._is_in_target(name) and name not in new_hashes
        ]

        manifest.config_name = self.config_name
        for name in changed_names:
            manifest.hashes[name] = [*filter(None, [old_hashes[name], new_hashes[name]])]
        manifest.write_file()
        for parent in {Path(name).parent for name in (MANIFEST_NAME, *manifest.hashes)}:
            for temporary_path in (self.directory / parent).glob(TEMPORARY_PATTERN):
                temporary_path.unlink()
        for name in changed_names:
            with replace_atomically(self.directory / name) as temporary_path:
                shutil.copyfile(sources[name], temporary_path)
        # Delete model.json last: after a kill, `_derived_names` needs it to find the directory.
        for name in sorted(stale_names, key=lambda name: name.endswith("/model.json")):
            self._remove_stale_file(manifest, name)
        manifest.hashes |= {name: [new_hash] for name, new_hash in new_hashes.items()}
        manifest.write_file()
        return new_hashes

    def _is_in_target(self, name: str) -> bool:
        """Return whether this target manages the relative path `name`.

        Neither target manages the directory of an analysis that was removed from the config, or
        its scores, which `replicates` needs to find shared scans.
        """
        if (match := re.fullmatch(r"qc/(.+)_scores\.tsv", name)) and (
            self.directory / match[1]
        ).is_dir():
            name = f"{match[1]}/model.json"
        if re.fullmatch(VALIDATION_FILES, name):
            return self.target == "validate"
        parent, is_nested, _ = name.partition("/")
        is_planned = (
            parent == "qc" or parent in self.analysis_names or parent in self._derived_names
        )
        return self.target == "all" and (is_planned or not is_nested)

    @cached_property
    def _derived_names(self) -> set[str]:
        """The directories of this config's phenotypes, pairs and measures, former ones included."""
        names = set()
        for path in self.directory.glob("*/model.json"):
            with suppress(OSError, ValueError, LookupError, TypeError):  # a user's file
                model = json.loads(path.read_bytes())
                sources = model["screen"], model.get("omnibus"), model.get("parent")
                if any(source in self.analysis_names for source in sources):
                    names.add(path.parent.name)
        return names

    def _remove_stale_file(self, manifest: Manifest, name: str) -> None:
        if manifest.owns_file(name):
            (self.directory / name).unlink()
        del manifest.hashes[name]
        with suppress(OSError):  # the directory is not empty
            for parent in Path(name).parents[:-1]:
                (self.directory / parent).rmdir()

    def _raise_for_collisions(
        self, manifest: Manifest, unowned_names: Iterable[str], parents: Iterable[str]
    ) -> None:
        """Require `unowned_names` to be absent, and `parents` writable directories or absent."""
        errors = ErrorCollector()
        if manifest.config_name not in (None, self.config_name):
            errors.add_error(
                f"{self.directory} holds the results of another config, {manifest.config_name}. "
                "Set `output_directory` to another directory. If the config was only renamed or "
                f'moved, set "config" to "{self.config_name}" in {self.directory / MANIFEST_NAME}.'
            )
            errors.raise_errors()
        colliding_names = [name for name in unowned_names if os.path.lexists(self.directory / name)]
        for is_edited, cause in ((False, "did not write"), (True, "wrote, and that were edited")):
            if names := [
                name for name in colliding_names if (name in manifest.hashes) == is_edited
            ]:
                paths = format_list([self.directory / name for name in names])
                errors.add_error(
                    f"The results would replace files that the pipeline {cause}: {paths}. "
                    "Rename, move or delete them or their whole directory, or set "
                    "`output_directory` to another directory."
                )
        with errors.collect_errors():
            for parent in (".", *parents):
                check_writable(self.directory / parent, "set `output_directory` to another one")
        errors.raise_errors()
