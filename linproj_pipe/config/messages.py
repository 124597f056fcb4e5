"""Conversion of pydantic validation errors to messages, and replacement of invalid settings."""

import re
from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from itertools import takewhile
from typing import Any

from linproj_pipe.utils.errors import suggest_name

MISSING_SETTING_ADVICE = {
    "phenotype": "Name the column of the table that is to be tested, or set one_sample: true.",
    "covariates": "List the columns to adjust for, as in [age, sex]; use [] for none.",
    "participants": "Give the path of the table, or a list of tables to join.",
    "surfaces": (
        'Give the files\' path, as in "subjects/{subject}/surf/{hemi}.thickness.mgh", or set '
        "`parcels` for a table of regions."
    ),
    "analyses": "Add at least one, with a name, a phenotype and covariates.",
}
_REQUIRED_SETTING_FALLBACKS: dict[str, Any] = {
    "participants": "unset",
    "surfaces": "unset",
    "analyses": {},
    "phenotype": "unset",
    "covariates": [],
}
_SECTION_LOCATIONS = {"": "at the top level", "analyses": "inside an analysis"}
_UNION_MEMBER = re.compile(r"constrained-str|literal\[|^float$")
_UNKNOWN_SETTING_ERRORS = "extra_forbidden", "unexpected_keyword_argument"


def format_validation_error(error: Mapping[str, Any], sections: Mapping[str, type]) -> str:
    """Format a validation error as a message that names the setting and its correction.

    Parameters
    ----------
    error
        One item of `pydantic.ValidationError.errors()`.
    sections
        The class of each config section, by its key. The top level has the key "".
    """
    # For a union type, pydantic appends the attempted member type to the location.
    location = takewhile(lambda part: not _UNION_MEMBER.search(str(part)), error["loc"])
    *parents, name = (str(part) for part in location if not isinstance(part, int))
    # These are the parsed forms of `change` and of a list in `missing_values`.
    if (parents[-1:], name) in ((["change"], "values"), (["missing_values"], "*")):
        *parents, name = parents
    dotted_path = ".".join([*parents, name])
    if error["type"] in _UNKNOWN_SETTING_ERRORS:
        names_by_section = {
            section: list(section_type.__annotations__)
            for section, section_type in sections.items()
        }
        for section, names in names_by_section.items():
            if name in names:
                section_location = _SECTION_LOCATIONS.get(section, f"under {section}")
                return f"The setting {dotted_path} belongs {section_location}."
        section_names = names_by_section[parents[0] if parents else ""]
        return f"Unknown setting {dotted_path}. {suggest_name(name, section_names)}"
    if error["type"] == "missing" or error["input"] is None:
        advice = MISSING_SETTING_ADVICE.get(name, "Give one, or remove it.")
        return f"The setting {dotted_path} has no value. {advice}"
    if name == "z_limit":
        return f"The setting {dotted_path} must be a number or shared, not {error['input']!r}."
    if error["loc"][0] == "participants":
        return (
            "The setting participants must be a path or a list of paths, as in "
            "[participants.tsv, sessions.tsv]. Quote any path that contains { or *."
        )
    if error["type"] in ("string_type", "list_type") and name == "phenotype":
        return (
            f"The setting {dotted_path} must be a string or a list of strings. "
            "Quote any value that contains { or a colon."
        )
    if error["type"] in ("string_type", "literal_error") and name not in ("hemisphere", "template"):
        return f"The setting {dotted_path} must be a string, not {error['input']!r}. Quote it."
    if error["type"] in ("model_type", "dict_type", "dataclass_type"):
        return f"The setting {dotted_path} must be a mapping of indented `name: value` lines."
    return f"The setting {dotted_path} is invalid: {error['msg'].removeprefix('Value error, ')}"


def copy_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Copy `settings` down to each analysis, so that those sharing a YAML anchor are distinct."""
    return {
        key: {name: copy(entry) for name, entry in section.items()}
        if isinstance(section, Mapping)
        else section
        for key, section in settings.items()
    }


def replace_invalid_setting(settings: dict[str, Any], error: Mapping[str, Any]) -> tuple[str, ...]:
    """Remove the setting that `error` names from `settings`, in place, and return its key path.

    A required setting is replaced with a fallback, so that validation can continue.
    """
    path: tuple[str, ...] = error["loc"]
    if error["type"] not in _UNKNOWN_SETTING_ERRORS:
        path = path[: {"analyses": 3, "projections": 2}.get(path[0], 1)]
    with suppress(KeyError):
        for key in path[:-1]:
            settings = settings[key]
        settings.pop(path[-1], None)
        is_required = (
            path[-1] in _REQUIRED_SETTING_FALLBACKS
            and len(path) != 2
            and error["type"] not in _UNKNOWN_SETTING_ERRORS
        )
        if is_required and "one-sample analysis has none" not in error["msg"]:
            settings[path[-1]] = copy(_REQUIRED_SETTING_FALLBACKS[path[-1]])
    return path
