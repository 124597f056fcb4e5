"""The name of an effect's spatial pattern, where the evidence supports one."""

import math
from enum import StrEnum
from statistics import NormalDist

from linproj_pipe.results.schema import Summary

_MIN_WIDESPREAD_FRACTION = 0.25
_MAX_FOCAL_FRACTION = 0.1


class EffectPattern(StrEnum):
    """The spatial pattern of an effect. Each value is its label in the report."""

    WIDESPREAD = "Widespread"
    FOCAL = "Focal"


def classify_pattern(summary: Summary) -> EffectPattern | None:
    """Return the pattern of an effect that is known to exist, or None if the data don't show it.

    A shifted mean is no evidence of a widespread effect, as a focal one can cause it. A significant
    peak is no evidence of a focal one, unless its lower confidence limit exceeds the upper limit
    of the map's overall level.
    """
    vertices, fraction = summary["vertices"], summary["affected_fraction"]["lower_bound"]
    if fraction is None:
        return None
    if fraction >= _MIN_WIDESPREAD_FRACTION:
        return EffectPattern.WIDESPREAD
    if vertices["mean_square_z"] is None:  # in the results of an earlier release
        return None
    excess_variance = max(0, vertices["mean_square_z"] - summary["n_tested_columns"])
    overall_level = max(abs(summary["mean_z"]["estimate"] or 0), math.sqrt(excess_variance))
    # The standard error of the mean z is at most √(λ̃₁/V).
    max_se = math.sqrt(summary["eigenvalues"][0] / summary["n_vertices"])
    overall_level += max_se * NormalDist().inv_cdf(1 - summary["settings"]["alpha"] / 2)
    has_peak = vertices["max_abs_z"] - summary["levels"]["fwer"] >= overall_level
    n_passing = max(vertices["n_fdr"], vertices["n_fwer"])
    is_confined = n_passing <= _MAX_FOCAL_FRACTION * summary["n_vertices"]
    return EffectPattern.FOCAL if has_peak and is_confined else None
