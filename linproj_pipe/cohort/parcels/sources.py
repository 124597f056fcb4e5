"""The files of `parcels`: their parcels, their scans, and each scan's values."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from linproj_pipe.cohort.matching import (
    Matching,
    Scan,
    ScanFiles,
    check_hemispheres,
    check_unambiguous,
)
from linproj_pipe.cohort.measures import parse_measure, set_default_unit
from linproj_pipe.cohort.parcels.atlases import restore_letter_case
from linproj_pipe.cohort.parcels.columns import match_columns
from linproj_pipe.cohort.parcels.table_files import read_parcel_table
from linproj_pipe.cohort.stacks import Stack
from linproj_pipe.config.schema import THICKNESS, Config, Measure
from linproj_pipe.io.identifiers import SESSION_ENTITY, KeyIndex, ScanKey, format_key
from linproj_pipe.io.maps import find_map_index
from linproj_pipe.io.parcel_cifti import ParcelCiftiFile
from linproj_pipe.io.path_patterns import PathPattern
from linproj_pipe.io.tables import Table
from linproj_pipe.surface.atlas import Atlas
from linproj_pipe.surface.hemispheres import Layout
from linproj_pipe.surface.parcel_space import Parcel
from linproj_pipe.utils.errors import InputError, format_list, wrap_read_errors
from linproj_pipe.utils.typing import FloatArray

UNKNOWN_MEASURE = Measure(name="regional value")
_CIFTI = "parcellated CIFTI"

type _FileRow = tuple[int, int]  # an index into `ParcelTables.files`, and a row of that file


def _index_parcels(
    parcels_by_path: dict[str, list[Parcel]], config: Config
) -> tuple[list[Parcel], dict[str, list[int]]]:
    """Return the sorted parcels of all files, and each file's columns in them (-1 if unused)."""
    by_key: dict[tuple[str, str], Parcel] = {}
    for path, parcels in parcels_by_path.items():
        keys = [parcel.key for parcel in parcels]
        if len(set(keys)) < len(keys):
            repeated = next(parcel for parcel in parcels if keys.count(parcel.key) > 1)
            raise InputError(
                f"{path} has the parcel {repeated} more than once. Select one column of each "
                "parcel with `parcel_columns`."
            )
        by_key = dict(zip(keys, parcels, strict=True)) | by_key
    side = {"left": "L", "right": "R"}.get(config.hemisphere or "")
    keys = sorted(key for key in by_key if side in (None, key[0]))
    if len(keys) < 2:
        raise InputError(
            f"The settings select {len(keys)} of the columns of {config.parcels}, and at least 2 "
            "parcels are needed. Check `parcel_columns` and `hemisphere`."
        )
    indices = {key: index for index, key in enumerate(keys)}
    return [restore_letter_case(by_key[key]) for key in keys], {
        path: [indices.get(parcel.key, -1) for parcel in parcels]
        for path, parcels in parcels_by_path.items()
    }


def _select_measure(config: Config, *name_lists: Iterable[str]) -> Measure:
    """Return the setting `measure`, or else the measure of the first list that names any."""
    if config.measure:
        return set_default_unit(config.measure)
    for names in name_lists:
        measures = {measure for name in names if (measure := parse_measure(name))}
        if len(measures) > 1:
            raise InputError(
                f"The files of {config.parcels} have several measures: "
                f"{format_list(sorted(measure.name for measure in measures))}. Make `parcels` "
                "more specific."
            )
        if measures:
            return measures.pop()
    return UNKNOWN_MEASURE


def _check_globs(config: Config, headers: Collection[str]) -> None:
    for glob in config.parcel_columns:
        if not match_columns(headers, [glob]):
            raise InputError(
                f"`parcel_columns` has {glob!r}, which matches no parcel of {config.parcels}. Its "
                f"columns are {format_list(headers)}."
            )


class ParcelTables:
    """The tables that match `parcels`, as one row per scan.

    Attributes
    ----------
    files : list of ParcelTable
    parcels : list of Parcel
        Sorted, so that the order of the columns changes no result.
    measure : Measure
    fields : list of str
        The names of a scan key's parts after the subject.
    rows_by_key : dict of ScanKey to list of (int, int)
        The file and row indices of each scan.

    Raises
    ------
    InputError
        If a file is invalid, or the selected columns are not those of one measure.
    """

    def __init__(self, config: Config, pattern: PathPattern, participants: Table | None) -> None:
        self.pattern = pattern
        if not (matches := pattern.find_matches()):
            raise pattern.build_no_match_error("parcels")
        check_hemispheres(pattern, {*match.hemispheres for match in matches})
        names = participants.header if participants else []
        self.files = [read_parcel_table(config, pattern, match, names) for match in matches]
        _check_globs(config, dict.fromkeys([*file.table.header for file in self.files]))
        self.measure = self._find_measure(config)
        self.parcels, self._indices = _index_parcels(
            {file.match.path: [column.parcel for column in file.columns] for file in self.files},
            config,
        )
        self._check_layouts()
        self._values = [file.read_values(config, self.measure == THICKNESS) for file in self.files]
        self.fields = list(self.files[0].keys)[1:]
        self.rows_by_key: dict[ScanKey, list[_FileRow]] = defaultdict(list)
        for index, file in enumerate(self.files):
            for row, key in enumerate(zip(*file.keys.values(), strict=True)):
                self.rows_by_key[key].append((index, row))
        if participants:
            self._split_scan_names(participants)

    def _find_measure(self, config: Config) -> Measure:
        examples = {column.measure: column.header for file in self.files for column in file.columns}
        if len(names := [name for name in examples if name]) > 1:
            raise InputError(
                f"The columns of {config.parcels} have several measures, which can't be analysed "
                f"as one: {format_list(examples[name] for name in names)}. Make `parcel_columns` "
                "or `parcels` more specific."
            )
        is_named = [bool(column.measure) for file in self.files for column in file.columns]
        if 2 * sum(is_named) > len(is_named) and not config.measure:
            return THICKNESS if names == ["thickness"] else set_default_unit(Measure(name=names[0]))
        return _select_measure(
            config,
            [file.id_column or "" for file in self.files],
            [file.table.path.name for file in self.files],
        )

    def _check_layouts(self) -> None:
        """Require the same keys in all files, and mostly the same parcels within a hemisphere."""
        first_by_side = {file.match.hemispheres: file for file in reversed(self.files)}
        for file in self.files:
            first, path = first_by_side[file.match.hemispheres], file.match.path
            if len(file.keys) != len(self.files[0].keys):
                raise InputError(
                    f"Only one of {path} and {self.files[0].match.path} has a session column."
                )
            own, expected = set(self._indices[path]), set(self._indices[first.match.path])
            if 2 * len(own & expected) <= len(own | expected):
                raise InputError(
                    f"{path} has no parcels, or others than {first.match.path}. Check `parcels` "
                    "and `parcel_columns`."
                )

    def _split_scan_names(self, participants: Table) -> None:
        """Read sub-01_ses-2 and P01_t2.long.P01 as `participants` spells them, if it differs."""
        names = [key[0] for key in self.rows_by_key]
        if not any(SESSION_ENTITY.search(name) or ".long." in name for name in names):
            return
        cells = KeyIndex((cell,) for cell in {*row for row in participants.rows})
        if any(cells.find_keys((name,)) for name in names):
            return
        names = [name.partition(".long.")[0] for name in names]
        parts = [re.fullmatch(rf"(.+)_({SESSION_ENTITY.pattern})", name) for name in names]
        keys = [(name, *key[1:]) for name, key in zip(names, self.rows_by_key, strict=True)]
        if all(parts) and not self.fields and not any(cells.find_keys(key) for key in keys):
            self.fields, keys = ["session"], [part.groups() for part in parts if part]
        rows_by_key: dict[ScanKey, list[_FileRow]] = defaultdict(list)
        for key, rows in zip(keys, self.rows_by_key.values(), strict=True):
            rows_by_key[key] += rows
        self.rows_by_key = rows_by_key

    @property
    def other_columns(self) -> list[str]:
        """The columns that are neither keys nor parcels, outside the participants table."""
        return sorted(
            {
                header
                for file in self.files
                if not file.is_participants
                for header in set(file.table.header) - {column.header for column in file.columns}
                if header and header != file.id_column and header.casefold() not in file.keys
            }
        )

    @property
    def subject_ids(self) -> set[str]:
        return {key[0] for key in self.rows_by_key}

    def match_rows(self, keys: Sequence[ScanKey]) -> Matching:
        """Match each key of `participants` with its rows.

        Raises
        ------
        InputError
            If no key matches, or a scan that matches none is in only one hemisphere's table.
        """
        matching, file_index, table_index = Matching(), KeyIndex(self.rows_by_key), KeyIndex(keys)
        unmatched_keys = dict.fromkeys(self.rows_by_key)
        for key in sorted(set(keys)):
            if not (file_keys := file_index.find_keys(key)):
                matching.missing[key] = []
                continue
            try:
                unmatched_keys.pop(file_keys[0], None)
                check_unambiguous(key, file_keys, table_index)
                matching.scans[key] = self._make_scan(file_keys[0])
            except InputError as error:
                matching.errors[key] = str(error)
        if len(unmatched_keys) == len(self.rows_by_key):
            raise InputError(
                f"No ID of `participants` is in {self.pattern.text}. The first has "
                f"{format_list(map(format_key, keys), 3)}, and the second "
                f"{format_list(map(format_key, self.rows_by_key), 3)}. Check `id_column`."
            )
        for key in unmatched_keys:
            self._check_both_hemispheres(key)
            path = self.files[self.rows_by_key[key][0][0]].match.path
            matching.files_without_row[f"{path}: {format_key(key)}"] = format_key(key)
        return matching

    def _check_both_hemispheres(self, key: ScanKey) -> None:
        matches = [self.files[index].match for index, _ in self.rows_by_key[key]]
        if {*match.hemispheres for match in matches} != set(self.pattern.hemispheres):
            raise InputError(
                f"The hemispheres' tables list different subjects: {format_key(key)} is only in "
                f"{matches[0].path}. Correct the tables or, if `participants` has that ID, add "
                "it to `exclude`."
            )

    def _make_scan(self, key: ScanKey) -> Scan:
        self._check_both_hemispheres(key)
        rows = self.rows_by_key[key]
        matches = [self.files[index].match for index, _ in rows]
        if len({match.hemispheres for match in matches}) < len(rows):
            tables = [(self.files[index].table, row) for index, row in rows]
            locations = (f"{table.row_numbers[row]} of {table.path}" for table, row in tables)
            raise InputError(
                f"{format_key(key)} has several rows of parcels: {format_list(locations)}. Delete "
                "the incorrect one or, if they are visits, add a column named `session`."
            )
        return Scan(key, tuple((match.hemispheres, match.path) for match in matches), rows[0][1])

    def read_values(self, scan: Scan) -> FloatArray:
        """Return the (n_parcels,) values of `scan`, with NaN where it has none."""
        values = np.full(len(self.parcels) + 1, np.nan)  # the last collects the unused columns
        for index, row in self.rows_by_key[scan.key]:
            values[self._indices[self.files[index].match.path]] = self._values[index][row]
        return values[:-1]

    def read_atlas(self, layout: Layout) -> Atlas | None:
        """Return None, as a table does not say where its parcels are."""
        return None


class ParcelImages:
    """The parcellated CIFTI files that match `parcels`: a stack, or one file per scan.

    Attributes
    ----------
    files : ScanFiles or Stack
    parcels : list of Parcel
    measure : Measure
    """

    def __init__(self, config: Config, pattern: PathPattern) -> None:
        self._config = config
        self._stacks: dict[str, tuple[ParcelCiftiFile, list[int]]] = {}
        self.files: ScanFiles | Stack = (
            ScanFiles(pattern, "parcels")
            if pattern.fields
            else Stack(pattern, config.stack_subjects, "parcels", _read_map_names)
        )
        first_scan = self.files.list_scans()[0]
        self._first_paths = [path for _, path in first_scan.files]
        parcels = {path: _open_image(path)[1] for path in self._first_paths}
        names = [*by_name for by_name in parcels.values()]
        _check_globs(config, names)
        selected = {
            column.header for column in match_columns(names, config.parcel_columns or ["*"])
        }
        self._keys = {parcel.key for by_name in parcels.values() for parcel in by_name.values()}
        self.parcels, _ = _index_parcels(
            {
                path: [parcel for name, parcel in by_name.items() if name in selected]
                for path, by_name in parcels.items()
            },
            config,
        )
        map_names = []
        if pattern.fields:
            with suppress(InputError):  # reported with the scan
                names = _read_map_names(self._first_paths[0])
                map_names = [names[find_map_index(self._first_paths[0], names, config.map)]]
        self.measure = _select_measure(config, map_names, [Path(pattern.text).name])

    def read_values(self, scan: Scan) -> FloatArray:
        """Return the (n_parcels,) values of `scan`.

        Raises
        ------
        InputError
            If a file is unreadable, or its parcels are not those of the first scan.
        """
        values = np.full(len(self.parcels) + 1, np.nan)  # the last collects the unused columns
        for _, path in scan.files:
            image, indices = self._stacks.get(path) or self._open_indexed_image(path)
            if (frame := scan.frame) is None:
                frame = find_map_index(path, image.names, self._config.map)
            else:
                self._stacks[path] = image, indices
            with wrap_read_errors(path, _CIFTI):
                values[indices] = image.read_values(frame)
        return values[:-1]

    def _open_indexed_image(self, path: str) -> tuple[ParcelCiftiFile, list[int]]:
        image, parcels = _open_image(path)
        if unknown := [parcel for parcel in parcels.values() if parcel.key not in self._keys]:
            raise InputError(
                f"{path} has parcels that {format_list(self._first_paths)} lacks: "
                f"{format_list(unknown, 3)}. Use one parcellation for all scans."
            )
        indices = {parcel.key: index for index, parcel in enumerate(self.parcels)}
        return image, [indices.get(parcel.key, -1) for parcel in parcels.values()]

    def read_atlas(self, layout: Layout) -> Atlas | None:
        """Return the parcels' vertices from the header, if it has the surfaces of `layout`."""
        with wrap_read_errors(path := self._first_paths[0], _CIFTI):
            return ParcelCiftiFile(path).build_atlas(layout)


def _open_image(path: str) -> tuple[ParcelCiftiFile, dict[str, Parcel]]:
    with wrap_read_errors(path, _CIFTI):
        image = ParcelCiftiFile(path)
        return image, image.parcels


def _read_map_names(path: str, hemispheres: object = ()) -> list[str]:
    return _open_image(path)[0].names
