"""Plots of the global test and of the distribution of z."""

import math

import numpy as np
from matplotlib.figure import Figure

from linproj_pipe.report.plots.style import DATA_COLOUR, HIGHLIGHT_COLOUR, NULL_COLOUR, open_plot
from linproj_pipe.results.schema import Summary
from linproj_pipe.utils.typing import FloatArray


def draw_histogram(z: FloatArray, null_examples: FloatArray, n_joint_columns: int | None) -> Figure:
    """Plot the histogram of z against those of null draws and its theoretical density.

    Parameters
    ----------
    z : (n_vertices,) ndarray
        The observed z within the mask.
    null_examples : (n_examples, n_vertices) ndarray
        The z maps of null draws.
    n_joint_columns : int or None
        For a joint term, q. Its z has the χ distribution, and any other the standard normal.
    """
    q = n_joint_columns or 1
    limit = max(3 + math.sqrt(q), float(np.abs(z).max()))
    edges = np.linspace(0 if n_joint_columns else -limit, limit, 81)
    centres = (edges[1:] + edges[:-1]) / 2
    chi_density = np.abs(centres) ** (q - 1) * np.exp(-(centres**2) / 2)
    chi_density /= 2 ** (q / 2 - 1) * math.gamma(q / 2)
    density, name = (chi_density, f"χ({q})") if n_joint_columns else (chi_density / 2, "N(0, 1)")
    with open_plot("z (standard errors)", "Density (share of vertices per unit of z)") as (
        figure,
        axes,
    ):
        # Normalise by the total vertex count, because a null map may exceed the bin range.
        null_densities = [
            np.histogram(null_z, edges)[0] / len(z) / np.diff(edges) for null_z in null_examples
        ]
        lines = axes.plot(centres, np.transpose(null_densities), color=NULL_COLOUR, lw=0.7)
        lines[0].set_label(f"{len(lines)} null draws")
        axes.plot(centres, density, "k--", lw=1, label=name)
        observed = np.histogram(z, edges, density=True)[0]
        axes.stairs(
            observed, edges, fill=True, color=DATA_COLOUR, alpha=0.6, label="Observed", zorder=3
        )
    return figure


def draw_global_null(statistics: FloatArray) -> Figure:
    """Plot the combined statistic in its null distribution.

    The statistic T is a mean of Cauchy quantiles and is heavy-tailed, so the axis shows −log₁₀ of
    its Cauchy tail probability, arctan2(1, T) / π.

    Parameters
    ----------
    statistics : (1 + n_resamples,) ndarray
        The observed T, then one per null draw.
    """
    observed, *null_values = -np.log10(np.arctan2(1, statistics) / np.pi)
    edges = np.linspace(0, 1.03 * max(observed, *null_values), 50)
    with open_plot("Combined statistic (−log₁₀ of its Cauchy tail)", "Null draws (count)") as (
        figure,
        axes,
    ):
        counts = np.histogram(null_values, edges)[0]
        axes.stairs(
            counts, edges, fill=True, color=NULL_COLOUR, label=f"{len(null_values):,} null draws"
        )
        axes.axvline(observed, color=HIGHLIGHT_COLOUR, lw=1.5, label="Observed")
        axes.set(xlim=(0, edges[-1]), yscale="log", ylim=(0.7, None))
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.tick_params(which="minor", labelleft=False)
    return figure


def draw_p_by_k(summary: Summary) -> Figure:
    """Plot the p-value of the test along the first k directions against k."""
    tests, settings = summary["global_null"]["by_k"], summary["settings"]
    k_values, p = list(map(int, tests)), [test["p"] for test in tests.values()]
    min_p = 1 / (1 + settings["resamples"])
    with open_plot("Leading directions in the test (k)", "p") as (figure, axes):
        axes.semilogy(k_values, p, "o-", color=DATA_COLOUR, ms=4, lw=1, label="From the draws")
        axes.axhline(
            settings["alpha"], color="black", ls="--", lw=0.8, label=f"α = {settings['alpha']}"
        )
        axes.axhline(min_p, color=NULL_COLOUR, ls=":", lw=1, label="Smallest possible p")
        axes.set(xticks=k_values, ylim=(min_p / 2, 1.3))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.tick_params(which="minor", labelleft=False)
    return figure
