"""Matching of the table's rows with the surface files, by ID."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from linproj_pipe.io.identifiers import WITHOUT_FILES, KeyIndex, ScanKey, format_key
from linproj_pipe.io.path_patterns import PathMatch, PathPattern
from linproj_pipe.surface.hemispheres import HEMISPHERE_NAMES, Hemispheres
from linproj_pipe.utils.errors import InputError, format_list

_MAX_EXCLUDE_LENGTH = 400


@dataclass(frozen=True)
class Scan:
    """The location of one scan's data.

    Attributes
    ----------
    key : Key
        Spelt as in the file paths, so that it is independent of the table's ID format.
    files : tuple of (Hemispheres, str)
        The hemispheres and path of each file.
    frame : int or None
        The scan's index in a stack.
    spheres : tuple of str
        With `template`, the path of the registered sphere of each of `files`.
    values : bytes or None
        For parcels, the float32 row, as the plan has to read it to find the missing cells.
    """

    key: ScanKey
    files: tuple[tuple[Hemispheres, str], ...]
    frame: int | None = None
    spheres: tuple[str, ...] = ()
    values: bytes | None = None

    @property
    def paths(self) -> list[str]:
        """Every file that the scan's values depend on."""
        return [*(path for _, path in self.files), *self.spheres]

    @property
    def label(self) -> str:
        return format_key(self.key)


@dataclass(frozen=True)
class Matching:
    """The assignment of files to the table's rows.

    Each row's key, spelt as in the table, is in one of `scans`, `missing` and `errors`.

    Attributes
    ----------
    scans : dict of Key to Scan
        The rows that have all their files.
    files_without_row : dict of str to str
        The scan label of each file, or map of a stack, that matches no row.
    missing : dict of Key to list of str
        The rows that lack a file, each with the paths of the files that it does have.
    errors : dict of Key to str
        The error message of each row whose match is ambiguous.
    notes : list of str
        Notes on the matching method, for the report.
    """

    scans: dict[ScanKey, Scan] = field(default_factory=dict)
    files_without_row: dict[str, str] = field(default_factory=dict)
    missing: dict[ScanKey, list[str]] = field(default_factory=dict)
    errors: dict[ScanKey, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class ScanFiles:
    """The surface files that match a path pattern with a {subject} field.

    Raises
    ------
    InputError
        If `pattern` lacks {subject}, or matches no file of one of its hemispheres.
    """

    def __init__(self, pattern: PathPattern, setting: str = "surfaces") -> None:
        if pattern.fields[0] != "subject":
            raise InputError(f"The setting {setting} must contain {{subject}}: {pattern.text}")
        self.pattern, self._matches = pattern, pattern.find_matches()
        self._matches_by_key: dict[ScanKey, list[PathMatch]] = defaultdict(list)
        for match in self._matches:
            for key in pattern.parse_fields(match):
                self._matches_by_key[key].append(match)
        if not self._matches_by_key:
            raise pattern.build_no_match_error(setting)
        check_hemispheres(pattern, {*match.hemispheres for match in self._matches})

    @property
    def subject_ids(self) -> set[str]:
        return {key[0] for key in self._matches_by_key}

    def list_scans(self) -> list[Scan]:
        """List the scans without reference to a table."""
        return list(self.match_rows(list(self._matches_by_key)).scans.values())

    def match_rows(self, keys: Sequence[ScanKey]) -> Matching:
        """Match each row's key with its files.

        Raises
        ------
        InputError
            If no key matches a file.
        """
        matching, matched_paths = Matching(), set[str]()
        file_index, table_index = KeyIndex(self._matches_by_key), KeyIndex(keys)
        for key in sorted(set(keys)):
            file_keys = file_index.find_keys(key)
            matches = [match for file_key in file_keys for match in self._matches_by_key[file_key]]
            matched_paths |= {match.path for match in matches}
            try:
                check_unambiguous(key, file_keys, table_index)
                if {*match.hemispheres for match in matches} == set(self.pattern.hemispheres):
                    matching.scans[key] = _make_scan(file_keys[0], matches)
                else:
                    matching.missing[key] = [match.path for match in matches]
            except InputError as error:
                matching.errors[key] = str(error)
        if not matched_paths:
            raise InputError(self._describe_no_match(keys))
        for match in self._matches:
            if match.path not in matched_paths:
                labels = sorted(map(format_key, self.pattern.parse_fields(match)))
                matching.files_without_row[match.path] = " or ".join(labels)
        return matching

    def _describe_no_match(self, keys: Sequence[ScanKey]) -> str:
        ids = format_list(map(format_key, keys), 3)
        paths = format_list((match.path for match in self._matches), 3)
        return (
            f"No row's ID is in a file's path. The table has {ids}; the files that match "
            f"{self.pattern.text} are {paths}. Check `id_column`, and that {{subject}} matches "
            "exactly the ID."
        )


def check_hemispheres(pattern: PathPattern, matched_hemispheres: set[str]) -> None:
    """Raise InputError unless `matched_hemispheres` are all that `pattern` requires."""
    if matched_hemispheres != set(pattern.hemispheres):
        name = HEMISPHERE_NAMES[matched_hemispheres.pop()]
        raise InputError(
            f"Only {name} files match {pattern.text}. To use them alone, set `hemisphere: {name}`."
        )


def check_unambiguous(key: ScanKey, file_keys: list[ScanKey], table_index: KeyIndex) -> None:
    """Raise InputError if `key` and its matches `file_keys` do not correspond one to one."""
    if file_keys in ([], [key]):
        return
    table_keys = {*table_index.find_similar_keys(file_key) for file_key in file_keys}
    if len(file_keys) > 1 or len(table_keys) > 1:
        raise InputError(
            f"The ID {format_key(key)!r} is ambiguous: the table has "
            f"{format_list(sorted(map(format_key, table_keys)))}, and the files have "
            f"{format_list(map(format_key, file_keys))}. Spell each row's ID as its files do."
        )


def _make_scan(key: ScanKey, matches: list[PathMatch]) -> Scan:
    files: dict[Hemispheres, str] = {}
    for match in matches:
        if files.setdefault(match.hemispheres, match.path) != match.path:
            raise InputError(
                f"Two files match {format_key(key)}: {files[match.hemispheres]} and {match.path}. "
                "Make `surfaces` more specific, or replace * with a column such as {session}."
            )
    return Scan(key, tuple(sorted(files.items())))


def check_files_unique(scans: Iterable[Scan]) -> None:
    """Raise InputError if a file, or a frame of a stack, is assigned to two scans."""
    owners: dict[tuple[str, int | None], Scan] = {}
    for scan in scans:
        for _, path in scan.files:
            if (owner := owners.setdefault((path, scan.frame), scan)) != scan:
                raise InputError(
                    f"{path} matches both {owner.label} and {scan.label}. Make `surfaces` more "
                    "specific."
                )


def describe_missing_rows(
    pattern: PathPattern, missing: Mapping[ScanKey, list[str]], exclude: list[str]
) -> str:
    """Build the error message that lists the `missing` rows and a value of `exclude` for them."""
    labels = list(map(format_key, missing))
    incomplete = [
        f"{format_key(key)} has only {paths[0]}" for key, paths in missing.items() if paths
    ]
    source = "file that matches" if "subject" in pattern.fields else "map in"
    advice = f"add {WITHOUT_FILES} to `exclude`."
    for additions in ([WITHOUT_FILES], labels):
        if len(line := json.dumps(exclude + additions, ensure_ascii=False)) <= _MAX_EXCLUDE_LENGTH:
            advice = f"set:\n  exclude: {line}"
    return (
        f"These rows lack a {source} {pattern.text}: "
        + format_list(labels)
        + (f" ({format_list(incomplete, 3)})" if incomplete else "")
        + f". Add their data or, to exclude them, {advice}"
    )
