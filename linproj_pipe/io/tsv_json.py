"""JSON and TSV files. TSV text is escaped, so that a spreadsheet cannot run it as a formula."""

import csv
import json
import math
from collections.abc import Container, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from linproj_pipe.utils.typing import FloatArray

_FORMULA_PREFIXES = "=", "+", "-", "@", "\t", "\r"

type Row = dict[str, Any]
type Columns = dict[str, Any]  # sequences of equal length, by name


def write_json(path: Path, content: Any) -> None:
    """Write `content` as indented UTF-8 JSON. NaN and infinity raise ValueError."""
    text = json.dumps(content, indent=2, allow_nan=False, ensure_ascii=False)
    path.write_text(text + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    """Parse a JSON file."""
    return json.loads(path.read_bytes())


def write_tsv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Write `columns` of `rows`, with 8 significant digits and "n/a" for None and NaN."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerow(columns)
        writer.writerows([_format_cell(row[column]) for column in columns] for row in rows)


def write_columns(path: Path, columns: Columns) -> None:
    """Call `write_tsv` with the rows of `columns`."""
    write_tsv(path, list(columns), convert_to_rows(columns))


def convert_to_rows(columns: Columns) -> list[Row]:
    """Transpose `columns`."""
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def convert_to_columns(names: Iterable[str], rows: Sequence[Mapping[str, Any]]) -> Columns:
    """Transpose `rows`, which may be empty, to the columns `names`."""
    return {name: [row[name] for row in rows] for name in names}


def normalize_columns(columns: Columns) -> Columns:
    """Convert each cell to the type that `read_columns` gives: text, a float, or None for NaN."""

    def normalize_cell(value: Any) -> str | float | None:
        if isinstance(value, str):
            return str(value)
        return None if value is None or math.isnan(value) else float(value)

    return {name: list(map(normalize_cell, values)) for name, values in columns.items()}


def read_columns(path: Path, text_columns: Container[str]) -> Columns:
    """Invert `write_columns`: unescape `text_columns`, and parse the other columns as floats."""
    with path.open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file, delimiter="\t")
    return {
        name: [_parse_cell(row[index], name in text_columns) for row in rows]
        for index, name in enumerate(header)
    }


def read_tsv(path: Path) -> list[dict[str, str]]:
    """Read the rows as raw text, keyed by column name."""
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def read_rows(path: Path, text_columns: Container[str]) -> list[Row]:
    """Return the rows of `read_columns`."""
    return convert_to_rows(read_columns(path, text_columns))


def get_column(rows: Iterable[Row], name: str) -> FloatArray:
    """Return column `name` as a float array of shape (n_rows,), with NaN for None."""
    return np.array([row[name] for row in rows], float)


def _parse_cell(cell: str, is_text: bool) -> Any:
    if cell == "n/a":
        return None
    if not is_text:
        return float(cell)
    return cell[1:] if cell.startswith("'") and _is_escape_required(cell[1:]) else cell


def _is_escape_required(text: str) -> bool:
    """Whether `text` would be read as a formula or as a missing value."""
    return text.startswith(_FORMULA_PREFIXES) or text == "n/a"


def _format_cell(value: Any) -> str:
    if isinstance(value, str):
        return "'" + value if _is_escape_required(value) else value
    if value is None or math.isnan(value):
        return "n/a"
    return f"{value:.8g}"
