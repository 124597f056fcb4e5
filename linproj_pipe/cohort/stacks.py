"""Matching of the table's rows with the maps of a stack: by name, else by position."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from linproj_pipe.cohort.matching import Matching, Scan, check_hemispheres
from linproj_pipe.io.identifiers import (
    SESSION_COLUMNS,
    SESSION_ENTITY,
    KeyIndex,
    ScanKey,
    list_id_candidates,
    normalize_id,
)
from linproj_pipe.io.joined_table import JoinedTable
from linproj_pipe.io.maps import open_surface
from linproj_pipe.io.path_patterns import PathPattern
from linproj_pipe.io.tables import Table
from linproj_pipe.surface.hemispheres import Hemispheres
from linproj_pipe.utils.errors import InputError, format_list, wrap_read_errors
from linproj_pipe.utils.limits import check_file_size

_POSITION_NOTE = (
    "The stack's maps were matched with the table's rows by position, which nothing verifies. "
    "To match them by ID, set `stack_subjects`."
)
_REPEAT_NOTE = (
    "The stack's maps were matched by ID, and each subject's several maps with that subject's rows "
    "by position."
)
_NON_SUBJECT_ENTITY = re.compile(r"(?<![A-Za-z0-9])(ses|run)-[A-Za-z0-9]+")
_DEFAULT_MAP_NAME = re.compile(r"(?i).*(#|map|col(umn)?|frame|vol(ume)?|index)[\W_]*\d+.*")
_NUMBER_WORD = re.compile(r"(?<![^\W_])(?<!sub-)\d+(?![^\W_])")
_SESSION_SUFFIX = re.compile(rf"[_/\s]+{SESSION_ENTITY.pattern}$")

type FrameSubjects = list[str | None]  # per frame: the table's ID, or None if it has no row


def _read_map_names(path: str, hemispheres: Hemispheres) -> list[str]:
    return open_surface(path, hemispheres, is_stack=True).names


class Stack:
    """Surface data with one map (frame) per scan, in one file per hemisphere or one for both.

    Parameters
    ----------
    pattern : PathPattern
        The setting `surfaces`, without fields.
    subject_list : str or None
        The setting `stack_subjects`: the path of a text file with one ID per frame.
    setting : str
        The name of the setting that `pattern` is, for error messages.
    read_names : callable
        Returns the name of each map, from a file's path and hemispheres.

    Raises
    ------
    InputError
        If a file is missing or unreadable, or the files differ in their number of entries.
    """

    def __init__(
        self,
        pattern: PathPattern,
        subject_list: str | None,
        setting: str = "surfaces",
        read_names: Callable[[str, Hemispheres], list[str]] = _read_map_names,
    ) -> None:
        self.pattern, self._files = pattern, tuple(pattern.find_single_files(setting).items())
        self._setting = setting
        check_hemispheres(pattern, {*hemispheres for hemispheres, _ in self._files})
        self._map_names = {path: read_names(path, hemispheres) for hemispheres, path in self._files}
        self._listed_names: dict[str, list[str]] = {}
        if subject_list:
            path, *_ = PathPattern(subject_list).find_single_files("stack_subjects").values()
            self._listed_names[path] = _read_subject_list(path)
        counts = {
            path: len(names) for path, names in (self._map_names | self._listed_names).items()
        }
        if len(set(counts.values())) > 1:
            sizes = (f"{path} has {count:,}" for path, count in counts.items())
            raise InputError(
                f"The stack's files must have one entry per scan: {format_list(sizes)}."
            )
        self.frame_count = max(counts.values())

    @property
    def subject_ids(self) -> set[str]:
        """The IDs in the subject list, without session suffixes. Empty if there is no list."""
        listed_names = [*names for names in self._listed_names.values()]
        return {_SESSION_SUFFIX.sub("", name) for name in listed_names}

    def list_scans(self) -> list[Scan]:
        """List the scans without reference to a table."""
        return [Scan((f"map {i + 1}",), self._files, i) for i in range(self.frame_count)]

    def match_rows(self, keys: Sequence[ScanKey], table: Table) -> Matching:
        """Match rows with frames by the subject list or the map names, else by position.

        Parameters
        ----------
        keys : sequence of Key
            One distinct key per row of `table`.
        table : Table
            Searched for a session column if the names contain sessions.

        Raises
        ------
        InputError
            If the names are ambiguous or disagree between files, the subject list matches no row,
            or matching is by position and the numbers of frames and rows differ.
        """
        index = KeyIndex(key[:1] for key in keys)
        subjects_by_path = {
            path: _resolve_listed_names(path, names, index)
            for path, names in self._listed_names.items()
        }
        for path, names in self._map_names.items():
            if not (subjects := _resolve_map_names(names, index)):
                continue
            has_numeric_ids = all(
                normalize_id(subject).isdecimal() for subject in filter(None, subjects)
            )
            if not (has_numeric_ids and _has_frame_numbers(names)):
                subjects_by_path[path] = subjects
            elif not (
                self._listed_names
                or all(map(_DEFAULT_MAP_NAME.fullmatch, names))
                or subjects == [key[0] for key in keys]
            ):
                raise InputError(
                    f"The maps of {path} are named {format_list(names, 3)}, which could be their "
                    "IDs or only their positions. Set `stack_subjects` to a text file with each "
                    "map's ID, one per line."
                )
        if not subjects_by_path:
            _check_row_order(table)
            return self._match_by_position(keys)
        (path, subjects), *other_sources = subjects_by_path.items()
        for other_path, other_subjects in other_sources:
            for number, pair in enumerate(zip(subjects, other_subjects, strict=True), 1):
                if all(pair) and pair[0] != pair[1]:
                    raise InputError(
                        f"Map {number} is {pair[0]} according to {path}, but {pair[1]} according "
                        f"to {other_path}. They must list the scans in the same order."
                    )
        return self._match_by_name(keys, table, path, subjects)

    def _match_by_position(self, keys: Sequence[ScanKey]) -> Matching:
        if self.frame_count != len(keys):
            raise InputError(
                f"{self._files[0][1]} holds {self.frame_count} maps, but the table has {len(keys)} "
                f"rows. Without {{subject}}, `{self._setting}` is a stack with one map for each "
                "row, in order. Or set `stack_subjects` to a text file with each map's ID, one "
                "per line."
            )
        scans = {key: Scan(key, self._files, frame) for frame, key in enumerate(keys)}
        return Matching(scans, notes=[_POSITION_NOTE])

    def _match_by_name(
        self, keys: Sequence[ScanKey], table: Table, path: str, subjects: FrameSubjects
    ) -> Matching:
        names = (self._map_names | self._listed_names)[path]
        frame_sessions = [match[0] for name in names if (match := SESSION_ENTITY.search(name))]
        has_sessions = len(frame_sessions) == len(names)
        sessions = has_sessions and _find_session_cells(table, {*map(normalize_id, frame_sessions)})
        if not sessions:
            sessions, frame_sessions = [""] * len(keys), [""] * len(names)
        frames_by_scan, keys_by_scan = defaultdict(list), defaultdict(list)
        for frame, (subject, session) in enumerate(zip(subjects, frame_sessions, strict=True)):
            frames_by_scan[subject, normalize_id(session)].append(frame)
        for key, session in zip(keys, sessions, strict=True):
            keys_by_scan[key[0], normalize_id(session)].append(key)

        matching = Matching()
        for (subject, session), row_keys in keys_by_scan.items():
            frames = frames_by_scan.pop((subject, session), [])
            for position, key in enumerate(row_keys):
                if not frames:
                    matching.missing[key] = []
                elif len(frames) == len(row_keys):
                    matching.scans[key] = Scan(key, self._files, frames[position])
                else:
                    matching.errors[key] = (
                        f"{subject} has {len(frames)} entries in {path}, and {len(row_keys)} in "
                        "the table. Give the table one row per map."
                    )
            if len(frames) > 1:
                if len(frames) == len(row_keys):
                    _check_row_order(table)
                matching.notes[:] = [_REPEAT_NOTE]
        unmatched_frames = sorted([*frames for frames in frames_by_scan.values()])
        matching.files_without_row.update(
            {f"{path}: {names[i]}": names[i] for i in unmatched_frames}
        )
        return matching


def _check_row_order(table: Table) -> None:
    if isinstance(table, JoinedTable) and not table.has_row_order:
        raise InputError(
            f"The stack's maps would be matched by position, but {table.path} has no single row "
            "order: no file lists every scan, or two list them in different orders. Set "
            "`stack_subjects` to a text file with one line per map, such as sub-01, or "
            "sub-01_ses-2 with sessions."
        )


def _read_subject_list(path: str) -> list[str]:
    with wrap_read_errors(path, "a list of IDs"):
        check_file_size(Path(path))
        lines = Path(path).read_text("utf-8-sig").splitlines()
    return list(filter(None, map(str.strip, lines)))


def _resolve_listed_names(path: str, names: list[str], index: KeyIndex) -> FrameSubjects:
    subjects: FrameSubjects = []
    for name in names:
        keys = index.find_keys((name,)) or index.find_keys((_SESSION_SUFFIX.sub("", name),))
        if len(keys) > 1:
            raise InputError(
                f"{name!r} in {path} could be any of {format_list(key[0] for key in keys)}. "
                "Spell it as the table does."
            )
        subjects.append(keys[0][0] if keys else None)
    if not any(subjects):
        raise InputError(
            f"No line of {path} is an ID of the table: it has {format_list(names, 3)}. "
            "Give it one ID per line, and check `id_column`."
        )
    return subjects


def _resolve_map_names(names: list[str], index: KeyIndex) -> FrameSubjects | None:
    """Return each frame's subject, or None unless the map names contain the table's IDs."""
    runs = [list_id_candidates(_NON_SUBJECT_ENTITY.sub("", name)) for name in names]
    common_runs = set.intersection(*runs)  # such as the 10 of fwhm_10
    subjects: FrameSubjects = []
    for name_runs in runs:
        keys_by_run = {
            run: keys for run in name_runs - common_runs if (keys := index.find_keys((run,)))
        }
        longest_run = max(keys_by_run, key=len, default="")
        matches = {
            *keys_by_run[run] for run in keys_by_run if run == longest_run or run not in longest_run
        }
        subjects.append(matches.pop()[0] if len(matches) == 1 else None)
    matched_count = len(set(subjects) - {None})
    return subjects if 2 * matched_count > min(len(set(names)), len(index)) else None


def _has_frame_numbers(names: list[str]) -> bool:
    """Return whether a numeric field of `names` equals the frame index, counted from 0 or 1."""
    numbers = [list(map(int, _NUMBER_WORD.findall(name))) for name in names]
    frame_ranges = [tuple(range(start, start + len(names))) for start in (0, 1)]
    return any(column in frame_ranges for column in zip(*numbers, strict=False))


def _find_session_cells(table: Table, frame_sessions: set[str]) -> list[str] | None:
    """Return the cells of the column that contains `frame_sessions`, or None."""
    for name in SESSION_COLUMNS:
        if table.find_column(name) is not None and frame_sessions & {
            *map(normalize_id, table.get_cells(name))
        }:
            return table.get_cells(name)
    names = [
        name
        for name in table.unique_names
        if {*map(normalize_id, table.get_cells(name))} == frame_sessions
    ]
    if len({tuple(map(normalize_id, table.get_cells(name))) for name in names}) > 1:
        raise InputError(
            f"The sessions in the stack's names could be those in any of {format_list(names)}. "
            f"Name the correct column of {table.path} `session`."
        )
    return table.get_cells(names[0]) if names else None
