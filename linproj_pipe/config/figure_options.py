"""The setting `figures`, validated identically for the workflow and for `plot`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from linproj_pipe.stats.options import parse_choices
from linproj_pipe.utils.errors import InputError, suggest_name

VIEW_NAMES = "lateral", "medial", "dorsal", "ventral", "anterior", "posterior"
MM_PER_INCH = 25.4
_FORMATS = "png", "svg", "pdf", "tiff"
_BRAIN_WIDTH = 100
_WIDTH_RANGE, _DPI_RANGE = (80, 300), (100, 1200)
_MAX_PIXELS = 4800


@dataclass(frozen=True, kw_only=True)
class FigureOptions:
    """The appearance of the figure files.

    Attributes
    ----------
    views : str or sequence of str
        The views of each hemisphere, from `VIEW_NAMES`.
    z_limit : float, "shared" or None
        The end of the colour range of z. None fits each analysis, and "shared" all of them.
    width : float or None
        In millimetres. None gives 100 for a brain, and 127 for a plot.
    dpi : int
    format : str or sequence of str
        The formats that are written besides PNG for a brain and SVG for a plot.

    Raises
    ------
    InputError
        If a value is invalid.
    """

    views: Sequence[str] = VIEW_NAMES[:2]
    z_limit: float | Literal["shared"] | None = None
    width: float | None = None
    dpi: int = 300
    format: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name, choices in (("views", VIEW_NAMES), ("format", _FORMATS)):
            object.__setattr__(self, name, parse_choices(choices, name, getattr(self, name)))
        if not self.views:
            raise InputError(f"views is empty. {suggest_name('', VIEW_NAMES)}")
        limit = self.z_limit
        if limit not in (None, "shared") and not (
            isinstance(limit, int | float) and 0 < limit < 1e6
        ):
            raise InputError(f"z_limit must be a positive number or shared, not {limit!r}.")
        for name, (low, high) in (("width", _WIDTH_RANGE), ("dpi", _DPI_RANGE)):
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                unit = " mm" * (name == "width")
                raise InputError(f"{name} must be between {low} and {high}{unit}, not {value}.")
        if self.brain_pixels > _MAX_PIXELS:
            raise InputError(
                f"width and dpi give {self.brain_pixels:,} pixels, where the limit is "
                f"{_MAX_PIXELS:,}. Reduce one of them."
            )

    @property
    def brain_pixels(self) -> int:
        """The width of a brain figure in pixels."""
        return round((self.width or _BRAIN_WIDTH) / MM_PER_INCH * self.dpi)
