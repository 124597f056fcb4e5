"""Number formatting for the report."""

import math
from collections.abc import Mapping
from decimal import ROUND_CEILING, Context

from linproj_pipe.results.schema import InferenceSettings


def format_number(value: float, digits: int = 3) -> str:
    """Format to at least `digits` significant digits, with a Unicode minus sign.

    An exponent is used only if |value| is below 1e-4 or at least 1e9.
    """
    is_fixed_point = 1e-4 <= abs(value) < 1e9
    rounded = float(f"{value:.{digits}g}")
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(rounded)))) if is_fixed_point else 0
    text = f"{value:,.{decimals}f}" if is_fixed_point else f"{value:.{digits}g}"
    return text.replace("-", "−")


def format_correlation(value: float) -> str:
    """Format to two decimals, or to one significant digit if |value| < 0.0095."""
    return f"{value:.2f}".replace("-", "−") if abs(value) >= 0.0095 else format_number(value, 1)


def format_percent(fraction: float) -> str:
    """Format as a rounded percentage, which is 0% or 100% only if that is exact."""
    if 0 < fraction < 0.0095:
        return f"{format_number(100 * fraction, 1)}%"
    return "over 99%" if 0.995 <= fraction < 1 else f"{100 * fraction:.0f}%"


def format_exact_percent(fraction: float) -> str:
    """Format as a percentage without rounding to an integer, as in "97.5%"."""
    return f"{100 * fraction:g}%"


def format_lower_bound(fraction: float) -> str:
    """Format as a percentage that is rounded down, to an integer or to one significant digit."""
    scale = 10 ** max(2, -math.floor(math.log10(fraction or 1)))
    return format_exact_percent(math.floor(fraction * scale + 1e-9) / scale)


def format_count(count: float, singular: str, plural: str | None = None) -> str:
    """Format a count with its noun. `plural` defaults to `singular` + "s"."""
    return f"{count:,.0f} {singular if count == 1 else plural or singular + 's'}"


def join_words(items: list[str]) -> str:
    """Join `items` as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def is_minimum_p(p: float, settings: InferenceSettings) -> bool:
    """Return whether `p` is the smallest attainable p-value, 1 / (1 + resamples)."""
    return bool(p * (1 + settings["resamples"]) < 1.5)


def format_p(p: float, settings: InferenceSettings, p_unadjusted: float | None = None) -> str:
    """Format a resampling p-value with its relation, as in "= 0.012" or "≤ 0.0001".

    Digits are added until rounding does not move `p` across α. The relation is "≤" at the smallest
    attainable p-value. For an adjusted `p`, that is determined from `p_unadjusted`.
    """
    alpha = settings["alpha"]
    digits = next(n for n in range(2, 18) if (float(f"{p:.{n}g}") <= alpha) == (p <= alpha))
    if is_minimum_p(p_unadjusted or p, settings) and p < 1:
        bound = Context(digits, ROUND_CEILING).create_decimal(f"{p:.12g}")
        return f"≤ {bound.normalize():f}"
    return f"= {format_number(p, digits)}"


def format_coordinates(row: Mapping[str, float]) -> str:
    """Format the x, y and z of a row of clusters.tsv, in whole millimetres."""
    return ", ".join(str(round(row[axis])) for axis in "xyz").replace("-", "−")
