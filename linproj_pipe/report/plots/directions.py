"""Plots of the directions: their eigenvalues, and the estimate along each."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from linproj_pipe.io.tsv_json import Row, get_column
from linproj_pipe.report.plots.style import (
    DATA_COLOUR,
    HIGHLIGHT_COLOUR,
    SECONDARY_COLOUR,
    open_plot,
)
from linproj_pipe.report.text.formatting import format_exact_percent
from linproj_pipe.results.schema import Summary
from linproj_pipe.stats.projection.spectrum_models import SPIKE_COUNTS


def draw_spectrum(
    direction_rows: list[Row], spectrum_rows: list[Row], summary: Summary, features: str
) -> Figure:
    """Plot the eigenvalues against the Marchenko–Pastur range and the spiked models.

    `direction_rows` are the correlation rows of directions.tsv, and `spectrum_rows` are the rows
    of spectrum.tsv. `features` is the plural noun for the legend.
    """
    percent_scale = 100 / summary["n_vertices"]
    percentages = get_column(direction_rows, "eigenvalue") * percent_scale
    null_range = summary["diagnostics"]["marchenko_pastur"]
    low, high = null_range["low"] * percent_scale, null_range["high"] * percent_scale
    with open_plot("Direction (number)", "Eigenvalue (% of the variance)") as (figure, axes):
        numbers = get_column(direction_rows, "direction")
        axes.loglog(
            numbers,
            percentages,
            "o-",
            c=DATA_COLOUR,
            ms=3,
            lw=1,
            markevery=slice(20),
            label="Observed",
        )
        y_min = min(percentages[-1], high) / 2
        axes.axhspan(max(low, y_min), high, color="#d9d9d9", label=f"Independent {features}")
        colours = HIGHLIGHT_COLOUR, SECONDARY_COLOUR
        for k, colour, line_style in zip(SPIKE_COUNTS, colours, ("--", ":"), strict=True):
            mean = get_column(spectrum_rows, f"spiked_{k}_mean") * percent_scale
            sd = get_column(spectrum_rows, f"spiked_{k}_sd") * percent_scale
            if np.isfinite(mean).all():
                x = numbers[: len(mean)]
                axes.plot(x, mean, line_style, color=colour, lw=1.2, label=f"{k} spikes, ± 2 SD")
                band = np.maximum(mean - 2 * sd, y_min), mean + 2 * sd
                axes.fill_between(x, *band, color=colour, alpha=0.15, lw=0)
        y_multiples = (1, 3) if percentages[0] < 1e3 * y_min else (1,)
        x_multiples = (1, 2, 5) if len(percentages) < 500 else (1,)
        axes.yaxis.set_major_locator(LogLocator(subs=y_multiples))
        axes.xaxis.set_major_locator(LogLocator(subs=x_multiples))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.tick_params(which="minor", labelleft=False, labelbottom=False)
    return figure


def draw_directions(rows: list[Row], strongest_number: int, y_label: str, alpha: float) -> Figure:
    """Plot the estimate along each direction, with pointwise and simultaneous null bands.

    `rows` are one basis's rows of directions.tsv. `strongest_number` is the direction to
    highlight, counted from 1.
    """
    numbers, estimates = get_column(rows, "direction"), get_column(rows, "estimate")
    bands = {
        "simultaneous_ci_high": ("all at once", "#e6e6e6"),
        "ci_high": ("each alone", "#c4c4c4"),
    }
    is_rasterized = len(numbers) > 1000
    with open_plot("Direction (number)", y_label) as (figure, axes):
        for column, (band_name, colour) in bands.items():
            margins = get_column(rows, column) - estimates
            axes.stairs(
                margins,
                np.arange(0.5, len(numbers) + 1),
                baseline=-margins,
                fill=True,
                color=colour,
                label=f"{format_exact_percent(1 - alpha)} null band, {band_name}",
                rasterized=is_rasterized,
            )
        axes.plot(
            numbers,
            estimates,
            "o",
            color=DATA_COLOUR,
            ms=2.5,
            label="Estimate",
            rasterized=is_rasterized,
        )
        axes.plot(
            strongest_number,
            estimates[strongest_number - 1],
            "D",
            color=HIGHLIGHT_COLOUR,
            ms=5,
            label=f"Strongest: {strongest_number}",
        )
        axes.locator_params(axis="x", integer=True)
    return figure
