"""Writing one file per job. Its digest is the job's key, so a job reads only hashed inputs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import MISSING, asdict, fields
from enum import Enum, auto
from pathlib import Path
from typing import Any, cast

from linproj_pipe.cohort.plan import Plan
from linproj_pipe.launch.code_digests import digest_import_closure
from linproj_pipe.launch.job_cache import ExternalState, JobCache
from linproj_pipe.launch.resources import JobSize
from linproj_pipe.results.provenance import get_versions
from linproj_pipe.steps.jobs.pickles import PickleReference, save_pickle
from linproj_pipe.utils.atomic_files import replace_atomically, write_json_atomically
from linproj_pipe.utils.hashing import compute_digest

ALL_PLAN_FIELDS = tuple(field.name for field in fields(Plan))


class _Omitted(Enum):
    """A sentinel that shadows an omitted field's default, which would be read as its value."""

    FIELD = auto()

    def __bool__(self) -> bool:
        raise AttributeError("The job read a field that select_fields omitted.")


def select_fields[T](instance: T, *names: str, **replacements: Any) -> T:
    """Copy the fields `names` of a dataclass instance, and set those in `replacements`.

    Reading an omitted field raises AttributeError. If it has a default, it holds a sentinel
    instead, which raises AttributeError when it is tested for truth.
    """
    cls = type(instance)
    selection = object.__new__(cls)
    vars(selection).update(
        {x.name: _Omitted.FIELD for x in fields(cast(Any, cls)) if x.default is not MISSING}
        | {name: getattr(instance, name) for name in names}
        | replacements
    )
    return selection


class JobWriter:
    """A writer of job files and of the parts of a plan that they read, into `cache`."""

    def __init__(self, cache: JobCache) -> None:
        self.cache = cache
        self.entries: set[str] = set()  # listed in the index, so that pruning keeps them
        self._job_files: set[str] = set()
        self._shared_values: dict[int, tuple[Any, Path]] = {}
        self._versions = get_versions()

    def add_job(
        self,
        step: str,
        name: str = "all",
        *,
        plan: str | Sequence[str] | None = None,
        arguments: Mapping[str, Any] = {},
        inputs: Mapping[str, str | Sequence[str]] = {},
        outputs: Mapping[str, str] = {},
        after: Iterable[str] = (),
        file_hashes: Mapping[str, str | None] = {},
        size: JobSize = JobSize(),  # noqa: B008 (frozen)
    ) -> str:
        """Write a job's file, and return its entry, `step/name.key`.

        The keys of `arguments`, `inputs` and `outputs` are parameter names of `run_step`.

        Parameters
        ----------
        step : str
            The name of the rule and of its module in `steps`.
        name : str
            The label of this job among those of the step.
        plan : str or sequence of str, optional
            File names from `select_plan`, passed to the step as `plan_path` or `plan_paths`.
        arguments : mapping
            JSON-compatible values.
        inputs : mapping of str to str or sequence of str
            Paths in other entries, as `entry/file`.
        outputs : mapping of str to str
            Paths relative to the job's entry.
        after : iterable of str
            Further entries that must exist before the job starts.
        file_hashes : mapping of str to str or None
            The content hash of each user file that the job reads, by path.
        size : JobSize
            The dimensions that determine the job's threads, memory and run time.
        """
        paths = [*([value] if isinstance(value, str) else value) for value in inputs.values()]
        upstream = ["/".join(path.split("/")[:2]) for path in (*paths, *after)]
        job = {
            "code": compute_digest(digest_import_closure(f"steps.{step}"), self._versions),
            "plan": plan,
            "arguments": arguments,
            "inputs": inputs,
            "outputs": outputs,
            "upstream": list(dict.fromkeys(upstream)),
            "file_hashes": file_hashes,
            "size": asdict(size),
        }
        entry = f"{step}/{name}.{compute_digest(step, name, job)}"
        if not (path := self.cache.get_job_path(entry)).exists():
            write_json_atomically(path, job)
        self.entries.add(entry)
        self._job_files.add(path.name)
        return entry

    def select_plan(self, plan: Plan, /, *field_names: str, **replacements: Any) -> str:
        """Save a partial Plan, as `select_fields` makes it, and return its file name."""
        values = {name: getattr(plan, name) for name in field_names} | replacements
        paths = {name: self._save_shared_value(value) for name, value in values.items()}
        references = {name: PickleReference(path) for name, path in paths.items()}
        selection = select_fields(plan, **references)
        return self._save_pickle(compute_digest(paths), selection).name

    def write_index(self, path: Path, **content: Any) -> ExternalState:
        """Write a checkpoint's index of jobs to `path`, and return the job files it requires."""
        job_files = sorted(self._job_files)
        write_json_atomically(
            path, {"entries": sorted(self.entries), "job_files": job_files, **content}
        )
        return ExternalState([str(self.cache.job_directory / name) for name in job_files])

    def _save_shared_value(self, value: Any) -> Path:
        if id(value) not in self._shared_values:
            # The pickle holds instances of the classes that Plan imports.
            key = compute_digest(value, digest_import_closure("cohort.plan"), self._versions)
            self._shared_values[id(value)] = value, self._save_pickle(key, value)
        return self._shared_values[id(value)][1]

    def _save_pickle(self, key: str, value: Any) -> Path:
        if not (path := self.cache.job_directory / f"{key}.pickle").exists():
            with replace_atomically(path) as temporary_path:
                save_pickle(temporary_path, value)
        self._job_files.add(path.name)
        return path
