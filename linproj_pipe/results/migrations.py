"""The values of the keys that earlier releases of format 1 did not write.

A statistic that was not computed is None, and a setting has its default.
"""

from typing import Any, cast

from linproj_pipe.design.description_schema import AnatomyDescription, ModelDescription
from linproj_pipe.results.schema import SUMMARY_FORMAT, Summary
from linproj_pipe.utils.errors import InputError


def complete_summary(stored: dict[str, Any]) -> Summary:
    """Add the missing keys to a summary.json, or raise InputError if its format is too new."""
    if stored["format"] > SUMMARY_FORMAT:
        raise InputError("The results are from a later version of linproj-pipe. Upgrade this one.")
    interval = dict.fromkeys(("estimate", "se", "ci_low", "ci_high"))
    defaults = {
        "n_scans": stored["n_subjects"],
        "n_tested_columns": 1,
        "uses_score_test": False,
        "mean_is_adjusted": False,
        "effect": interval | {"estimate": stored["mean_effect"]},
        "cohens_d": interval.copy(),
        "partial_r": interval.copy(),
        "affected_fraction": {"lower_bound": None},
        "prediction": dict.fromkeys(("r", "ci_low", "ci_high")),
        "sample_size": dict.fromkeys(("n_subjects", "low", "high", "power")),
    }
    summary = dict.fromkeys(Summary.__annotations__) | defaults | stored
    return cast(Summary, summary | {"vertices": {"mean_square_z": None} | stored["vertices"]})


def complete_model(stored: dict[str, Any], summary: Summary) -> ModelDescription:
    """Add the missing keys to a model.json."""
    defaults: dict[str, Any] = {
        "n_subjects": summary["n_subjects"],
        "n_scans": summary["n_scans"],
        "change_column": "session" if stored["change"] else None,
        "n_tested_columns": 1,
        "primary": True,
        **dict.fromkeys(("is_joint", "repeated", "is_rescaled", "conserves_total"), False),
        "notes": [],
        "phrases": {},
        "features": "vertices",
        "structure": "cortex",
        "anatomy": dict.fromkeys(AnatomyDescription.__annotations__),
    }
    return cast(
        ModelDescription, dict.fromkeys(ModelDescription.__annotations__) | defaults | stored
    )


def complete_map_names(stored: list[str]) -> dict[str, str]:
    """Return the stored name of each map. The slope was at first only `stat-effect_desc-ols`."""
    names = {name: name for name in stored}
    if (slope_name := "stat-effect_desc-ols") in names:
        names.setdefault("stat-effect", slope_name)
    return names
