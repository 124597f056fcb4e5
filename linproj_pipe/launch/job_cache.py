"""The cache in linproj-work/: one JSON file per job, and one directory (entry) for its outputs.

An entry is named `step/name.key`, where `key` is the digest of the job's description.
"""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from linproj_pipe.utils.atomic_files import make_temporary_path, write_json_atomically
from linproj_pipe.utils.hashing import Stamp, get_stamp, hash_file

RECORD_NAME = "entry.json"
INDEX_NAME = "index.json"
# The files under this directory of an entry are published, at the same relative paths.
RESULTS_NAME = "results"


@dataclass
class ExternalState:
    """Conditions on files outside an entry that keep it valid. A step may return one.

    Attributes
    ----------
    required_paths : list of str
        Paths that must exist.
    stamps : dict of str to Stamp
        The expected `get_stamp` of each path.
    hashes : dict of str to str
        Content hashes by path. A file whose stamp has changed is still valid if its hash matches.
    """

    required_paths: list[str] = field(default_factory=list)
    stamps: dict[str, Stamp] = field(default_factory=dict)
    hashes: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class JobCache:
    """The job files and entries under the directory `root`."""

    root: Path

    @property
    def entry_directory(self) -> Path:
        return self.root / "entries"

    @property
    def job_directory(self) -> Path:
        return self.root / "jobs"

    @property
    def temporary_directory(self) -> Path:
        return self.root / "partial"

    def get_job_path(self, entry: str) -> Path:
        """Return the path of the job file for `entry`, which may be the key alone."""
        return self.job_directory / f"{entry.rpartition('.')[2]}.json"

    def read_job(self, entry: str) -> Any:
        """Read the job file for `entry`, which may be the key alone."""
        return json.loads(self.get_job_path(entry).read_bytes())

    def read_index(self, entry: str) -> Any:
        """Read the index of jobs that the checkpoint `entry` wrote."""
        return json.loads((self.entry_directory / entry / INDEX_NAME).read_bytes())

    def is_valid(self, entry: str) -> bool:
        """Return whether the entry has all its files and its external state still holds."""
        directory = self.entry_directory / entry
        try:
            record = json.loads((directory / RECORD_NAME).read_bytes())
            sizes = {name: (directory / name).stat().st_size for name in record["sizes"]}
            hashes = record["hashes"]
        except OSError, ValueError, KeyError:
            return False
        return (
            sizes == record["sizes"]
            and all(Path(path).exists() for path in record["required_paths"])
            and all(
                get_stamp(path) == stamp
                or (path in hashes and _try_hash_file(path) == hashes[path])
                for path, stamp in record["stamps"].items()
            )
        )

    def list_results(self, entry: str) -> dict[str, Path]:
        """Map each result's path relative to the output directory to its path in the entry."""
        directory = self.entry_directory / entry
        names = json.loads((directory / RECORD_NAME).read_bytes())["sizes"]
        prefix = f"{RESULTS_NAME}/"
        return {
            name.removeprefix(prefix): directory / name for name in names if name.startswith(prefix)
        }

    @contextmanager
    def create_entry(self, entry: str) -> Iterator[tuple[Path, ExternalState]]:
        """Yield a temporary directory, and rename it to `entry` if the block succeeds.

        The yielded ExternalState, which the block may fill in, is saved in the entry's record.
        """
        directory, state = make_temporary_path(self.temporary_directory), ExternalState()
        directory.mkdir()
        (record_path := directory / RECORD_NAME).touch()
        try:
            yield directory, state
            sizes = {
                str(path.relative_to(directory)): path.stat().st_size
                for path in sorted(directory.rglob("*"))
                if path.is_file() and path != record_path
            }
            # "r+" fails if a later run has removed the directory, and the step has recreated it.
            with record_path.open("r+") as file:
                json.dump({"sizes": sizes, **vars(state)}, file)
            self._commit_entry(directory, entry)
        finally:
            shutil.rmtree(directory, ignore_errors=True)

    def remove_path(self, path: Path) -> None:
        """Delete a file or directory, if it exists.

        It is renamed first, so that no process sees a partly deleted directory.
        """
        with suppress(FileNotFoundError):
            renamed_path = path.rename(make_temporary_path(self.temporary_directory))
            if renamed_path.is_dir() and not renamed_path.is_symlink():
                shutil.rmtree(renamed_path, ignore_errors=True)
            else:
                renamed_path.unlink()

    def remove_temporary_files(self) -> None:
        """Delete the uncommitted entries of earlier runs."""
        for path in list(self.temporary_directory.glob("*")):
            self.remove_path(path)

    def hash_files(self, paths: Iterable[str]) -> dict[str, str | None]:
        """Return the content hash of each path, or None if the file is unreadable.

        Hashes are memoised in hashes.json, so only files whose stamp has changed are read.
        """
        memo_path, memo = self.root / "hashes.json", {}
        with suppress(OSError, ValueError):
            memo = json.loads(memo_path.read_bytes())
        stamps = {path: get_stamp(path) for path in paths}
        changed_paths = [
            path for path, stamp in stamps.items() if path not in memo or memo[path][0] != stamp
        ]
        if changed_paths:
            # One task per file would cost more than the hashing of small files.
            n_threads = os.process_cpu_count() or 1
            parts = [changed_paths[start::n_threads] for start in range(n_threads)]
            with ThreadPoolExecutor(n_threads) as pool:
                for hashes in pool.map(lambda part: {x: _try_hash_file(x) for x in part}, parts):
                    memo |= {path: (stamps[path], digest) for path, digest in hashes.items()}
            write_json_atomically(memo_path, {path: pair for path, pair in memo.items() if pair[1]})
        return {path: memo[path][1] for path in stamps}

    def _commit_entry(self, directory: Path, entry: str) -> None:
        destination = self.entry_directory / entry
        destination.parent.mkdir(parents=True, exist_ok=True)
        try:
            directory.rename(destination)
        except OSError:
            # An orphaned job of a killed run may have committed the same entry first.
            if not self.is_valid(entry):
                raise


def _try_hash_file(path: str) -> str | None:
    with suppress(OSError):  # the job that reads the file reports the cause
        return hash_file(path)
    return None
