"""A table's content, and the cells that several tables use."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from linproj_pipe.report.text.formatting import format_lower_bound, format_number, format_p
from linproj_pipe.results.schema import InferenceSettings

_MISSING = "–"
_format_short_number = partial(format_number, digits=2)


@dataclass(frozen=True)
class Cell:
    """One cell.

    Attributes
    ----------
    text : str
    interval : str
        Follows `text`, and is not broken across lines.
    detail : str
        A further line, in smaller type.
    sort_value : float or None
        By default, a column is sorted by `text`.
    link : str or None
        The ID of the element that `text` links to.
    is_strong : bool
    """

    text: str
    interval: str = ""
    detail: str = ""
    sort_value: float | None = None
    link: str | None = None
    is_strong: bool = False


@dataclass(frozen=True)
class TableRow:
    """The cells of a row, of which the first is its heading, and any warnings below it."""

    cells: list[Cell]
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class DataTable:
    """A table. On a narrow screen each cell is shown beside the title of its column.

    Attributes
    ----------
    titles : list of str
        With the unit of each column.
    rows : list of TableRow
    caption : str
    is_sortable : bool
    is_long : bool
        Whether only the first ten rows are shown until the reader asks for all.
    """

    titles: list[str]
    rows: list[TableRow]
    caption: str = ""
    is_sortable: bool = False
    is_long: bool = False

    @classmethod
    def from_records(
        cls, records: Sequence[Mapping[str, Cell]], caption: str, **options: bool
    ) -> DataTable:
        """Build a table from rows that map each title to a cell. There must be at least one."""
        return cls(list(records[0]), [TableRow([*x.values()]) for x in records], caption, **options)


def make_number_cell(
    value: float | None, formatter: Callable[[float], str] = format_number
) -> Cell:
    """Format a value that may be missing."""
    return Cell(_MISSING) if value is None else Cell(formatter(value), sort_value=value)


def make_count_cell(count: float) -> Cell:
    """Format a whole number."""
    return make_number_cell(count, "{:,.0f}".format)


def make_estimate_cell(
    row: Mapping[str, Any],
    key: str = "estimate",
    prefix: str = "",
    formatter: Callable[[float], str] = _format_short_number,
) -> Cell:
    """Format `row[key]` with its interval, whose keys are `prefix` and ci_low or ci_high."""
    estimate, low, high = row[key], row[f"{prefix}ci_low"], row[f"{prefix}ci_high"]
    if estimate is None or low is None:
        return make_number_cell(estimate, formatter)
    return Cell(
        formatter(estimate), f"({formatter(low)} to {formatter(high)})", sort_value=estimate
    )


def make_p_cell(p: float | None, settings: InferenceSettings, is_marked: bool = True) -> Cell:
    """Format a resampling p-value. If `is_marked`, it is bold where it is significant."""
    if p is None:
        return Cell(_MISSING)
    text = format_p(p, settings).removeprefix("= ").replace(" ", "\N{NO-BREAK SPACE}")
    return Cell(text, sort_value=p, is_strong=is_marked and p <= settings["alpha"])


def make_bound_cell(fraction: float | None) -> Cell:
    """Format a lower bound on the affected fraction. A bound of zero says nothing."""
    return Cell(format_lower_bound(fraction) if fraction else _MISSING, sort_value=fraction)
