"""The colours, fonts and layout that all plots use."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# From Okabe and Ito's colour-blind-safe palette.
DATA_COLOUR, HIGHLIGHT_COLOUR, SECONDARY_COLOUR = "#0072b2", "#d55e00", "#009e73"
NULL_COLOUR = "#a8a8a8"
_WIDTH, _BOTTOM_MARGIN, _TOP_MARGIN = 5, 0.5, 0.45  # inches
_MAX_LABEL_LENGTH = 28


def truncate_label(label: str) -> str:
    """Collapse whitespace, and shorten a long label with an ellipsis."""
    label = " ".join(label.split())
    return label if len(label) <= _MAX_LABEL_LENGTH else label[: _MAX_LABEL_LENGTH - 1] + "…"


@contextmanager
def use_text_style() -> Iterator[None]:
    """Set the fonts, disable mathtext parsing, and keep text editable in SVG and PDF output."""
    rc_params: Any = {
        "font.size": 9,
        "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
        "pdf.fonttype": 42,
        "svg.fonttype": "none",
        "svg.hashsalt": "linproj",
        "text.parse_math": False,
    }
    with rc_context(rc_params), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


@contextmanager
def open_plot(
    x_label: str, y_label: str, height: float = 3.4, left_margin: float = 0.75
) -> Iterator[tuple[Figure, Axes]]:
    """Yield a new figure and its axes, and add a legend on exit. Sizes are in inches."""
    with use_text_style():
        figure = Figure(figsize=(_WIDTH, height))
        axes_rectangle = (
            left_margin / _WIDTH,
            _BOTTOM_MARGIN / height,
            0.97 - left_margin / _WIDTH,
            1 - (_BOTTOM_MARGIN + _TOP_MARGIN) / height,
        )
        axes = figure.add_axes(axes_rectangle, xlabel=x_label, ylabel=y_label)
        axes.spines[["top", "right"]].set_visible(False)
        yield figure, axes
        _add_legend(figure)


@use_text_style()
def resize_plot(figure: Figure, width: float) -> None:
    """Set the width of a plot in inches, and keep the size of its text and left margin."""
    (axes,) = figure.axes
    _, bottom, _, height = axes.get_position().bounds
    left = axes.get_position().x0 * figure.get_figwidth() / width
    axes.set_position((left, bottom, 0.97 - left, height))
    figure.set_figwidth(width)
    figure.legends.clear()
    _add_legend(figure)


def _add_legend(figure: Figure) -> None:
    if n_entries := len(figure.axes[0].get_legend_handles_labels()[1]):
        is_narrow = figure.get_figwidth() < _WIDTH
        n_columns = 2 if n_entries == 4 or is_narrow else 3
        figure.legend(loc="upper center", ncols=n_columns, frameon=False, fontsize=8 - is_narrow)
