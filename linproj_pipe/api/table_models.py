"""The model of a call of `analyse` whose variables are the config's terms in a data frame."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from linproj_pipe.api.models import ANALYSIS_NAME, CallModel, ModelArguments
from linproj_pipe.config.schema import Config, parse_config
from linproj_pipe.design.columns import quote_name
from linproj_pipe.design.selection import ScanTable
from linproj_pipe.design.study_models import build_models
from linproj_pipe.design.subjects import BASE_COLUMN, SUBJECT_COLUMN, identify_subjects
from linproj_pipe.io.tables import Table, normalize_text
from linproj_pipe.stats.options import InferenceOptions
from linproj_pipe.utils.errors import ErrorCollector, InputError, format_list

_POSITION_COLUMN, _INDEX_COLUMN, _SUBJECT_COLUMN = "(position)", "(index)", "(subject)"
_ID_COLUMN = re.compile(r"(fs|scan|[eir])?[\W_]*id|subj?|\(index\)")
_SETTINGS_BY_ARGUMENT = {
    "families": "family_column",
    "blocks": "block_column",
    "variance_groups": "variance_groups",
    "subjects": "subject_column",
}
# The workflow's advice, in the terms of the call.
_ADVICE_REPLACEMENTS = {
    "set `repeated: true` in the analysis": "pass the column of IDs as `subjects`",
    "set `subject_column: false`": "pass subjects=False",
    "`family_column: false`": "families=False",
}


def build_table_model(
    given: ModelArguments, data: Any, n_rows: int, options: InferenceOptions
) -> CallModel:
    """Select the rows and build the model as the workflow does, from `data` as its table.

    Raises
    ------
    InputError
        With every error in the terms and the cells that they use.
    """
    if not isinstance(data, pd.DataFrame) or len(data) != n_rows:
        raise InputError(f"data must be a data frame with one row for each of the {n_rows:,} maps.")
    frame = _restore_index(data)
    config, errors = parse_config(_build_settings(given, frame, options)), ErrorCollector()
    # Padded, because rows are sorted by their key as text.
    keys = [f"row {row:0{len(str(n_rows))}}" for row in range(n_rows)]
    columns = [keys, *(map(_format_cell, column) for _, column in frame.items())]
    header = [_POSITION_COLUMN, *map(str, frame.columns)]
    table = Table(Path("data"), header, [*map(list, zip(*columns, strict=True))], [*range(n_rows)])
    if given.subjects is None and (subjects := _find_repeated_subjects(config, table)):
        rows = [[*row, subject] for row, subject in zip(table.rows, subjects, strict=True)]
        table = replace(table, header=[*header, _SUBJECT_COLUMN], rows=rows)
        config = config.model_copy(update={"subject_column": _SUBJECT_COLUMN})
    scan_table = ScanTable(table, header[:1], [(key,) for key in keys], set(), [None] * n_rows)
    models = build_models(config, scan_table, errors)
    if errors.messages:
        raise InputError(*map(_reword_message, errors.messages))
    if ANALYSIS_NAME not in models:
        raise InputError("phenotype must be one column or term. For a screen, use the workflow.")
    main, *pairs = (
        CallModel(name, model.design, model.term, model.description, np.array(model.rows))
        for name, model in models.items()
    )
    if pairs:
        has_levels = given.contrast is not None and len(given.contrast) > 2
        levels = given.contrast if has_levels else given.interaction_contrast
        main.pairs.update(zip(combinations(levels, 2), pairs, strict=True))
    return main


def _restore_index(data: pd.DataFrame) -> pd.DataFrame:
    """Make a column of each level of the index that may hold the subjects' IDs."""
    if data.columns.has_duplicates:
        names = format_list(data.columns[data.columns.duplicated()].unique())
        raise InputError(f"data has several columns of the same name: {names}.")
    # Unnamed integers are positions, which pandas.concat repeats.
    if data.index.names == [None] and data.index.inferred_type == "string":
        data = data.rename_axis(index=_INDEX_COLUMN)
    levels = [name for name in data.index.names if name is not None and name not in data.columns]
    return data.reset_index(levels) if levels else data


def _build_settings(
    given: ModelArguments, frame: pd.DataFrame, options: InferenceOptions
) -> dict[str, Any]:
    for name in ("phenotype", "interaction", "time", *_SETTINGS_BY_ARGUMENT):
        if not isinstance(value := getattr(given, name), str | None) and value is not False:
            raise InputError(f"With `data`, {name} must be the name of a column, or a term.")
    covariates = [] if given.covariates is None else given.covariates
    covariates = [covariates] if isinstance(covariates, str) else covariates
    if not (isinstance(covariates, list | tuple) and all(isinstance(x, str) for x in covariates)):
        raise InputError("With `data`, covariates must be a list of column names and terms.")
    if not isinstance(given.subset, Mapping | None):
        raise InputError('subset must map columns to their values, as in {"sex": "F"}.')

    def declare_categories(term: str | None, levels: Any = None) -> str | None:
        """The cells of a categorical column can be numbers."""
        is_categorical = term in frame.columns and frame.dtypes[str(term)] == "category"
        if not (term and is_categorical and levels is None):
            return term
        is_numeric = pd.to_numeric(frame[term].astype(object), errors="coerce").notna().any()
        return f"C({quote_name(term)})" if is_numeric else term

    def format_cells(values: Any) -> list[str] | None:
        return (
            None
            if values is None
            else [*map(_format_cell, [values] if np.isscalar(values) else values)]
        )

    analysis = {
        "one_sample": given.phenotype is None,
        "phenotype": declare_categories(given.phenotype, given.contrast),
        "covariates": list(map(declare_categories, covariates)),
        "contrast": format_cells(given.contrast),
        "interaction": declare_categories(given.interaction, given.interaction_contrast),
        "interaction_contrast": format_cells(given.interaction_contrast),
        "subset": {name: format_cells(values) for name, values in dict(given.subset or {}).items()},
        "time": given.time,
        "repeated": True if given.subjects else None,
    }
    settings = {key: getattr(given, name) for name, key in _SETTINGS_BY_ARGUMENT.items()}
    return settings | {
        "participants": "data",
        "surfaces": "{subject}",
        "differences": given.differences,
        "resampling": options.resampling,
        "resamples": options.resamples,
        "alpha": options.alpha,
        "analyses": {ANALYSIS_NAME: analysis},
    }


def _find_repeated_subjects(config: Config, table: Table) -> list[str] | None:
    """Return each row's subject, if a column of IDs shows that the rows are not independent."""
    for name in table.header:
        patterns = BASE_COLUMN, SUBJECT_COLUMN, _ID_COLUMN
        if any(pattern.fullmatch(normalize_text(name)) for pattern in patterns):
            ids = [
                cell or row[0] for cell, row in zip(table.get_cells(name), table.rows, strict=True)
            ]
            subjects = identify_subjects(config, table, ids, [None] * len(ids))
            if len(set(subjects)) < len(subjects):
                return subjects
    return None


def _format_cell(value: Any) -> str:
    if pd.isna(value) is True:
        return ""
    return (
        str(value).removesuffix(".0")
        if isinstance(value, float | np.floating)
        else str(value).strip()
    )


def _reword_message(message: str) -> str:
    for advice, replacement in _ADVICE_REPLACEMENTS.items():
        message = message.replace(advice, replacement)
    return message.removeprefix(f"Analysis {ANALYSIS_NAME}: ")
