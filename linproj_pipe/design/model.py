"""Construction of one analysis's design and tested term from the table."""

from dataclasses import dataclass, replace

import numpy as np

from linproj_pipe.config.schema import Analysis, Config
from linproj_pipe.design.covariates import GLOBAL_MEAN
from linproj_pipe.design.description_schema import DesignDescription, list_factors
from linproj_pipe.design.descriptions import (
    describe_covariates,
    describe_factors,
    describe_rows,
    format_factor_name,
    list_unit_notes,
)
from linproj_pipe.design.factors import Factor, check_cells_are_filled, parse_factors
from linproj_pipe.design.selection import ScanTable
from linproj_pipe.design.term_phrases import describe_term
from linproj_pipe.design.units import ResamplingUnits
from linproj_pipe.design.variables import read_variables
from linproj_pipe.design.visits import (
    label_tested_groups,
    list_variance_group_notes,
)
from linproj_pipe.io.identifiers import format_key
from linproj_pipe.io.tables import normalize_text
from linproj_pipe.stats.model.design import CovarianceModel, Design, Term, TermKind
from linproj_pipe.stats.model.groups import factorize_labels, has_three_groups, index_tested_groups
from linproj_pipe.stats.model.interaction import build_interaction
from linproj_pipe.stats.model.repeated import check_repeated_design
from linproj_pipe.utils.errors import ErrorCollector, InputError, format_list
from linproj_pipe.utils.typing import FloatArray
from linproj_pipe.utils.vocabulary import PARCELS, VERTICES

_MODEL_SETTINGS = Analysis.model_fields.keys() - {
    "covariates",
    "clusters",
    "cluster_p",
    "pages",
    "replicates",
}


@dataclass(frozen=True)
class Model:
    """The rows, design and tested term of one analysis.

    Attributes
    ----------
    rows
        Table row indices, sorted by scan key. With `change`, each subject's first session.
    second_rows
        With `change`, the second session's row index for each of `rows`. Otherwise None.
    design
        The nuisance covariates and the resampling structure.
    term
        The tested term.
    factors
        The variables whose product is the tested term.
    screen
        The name of the screen that contains the analysis, if any.
    tested_columns, adjusted_columns
        Names of the table columns in the tested term, and in the nuisance covariates. The
        columns of an interaction are in both.
    exclusion_reasons
        The reason for each excluded row, by row index.
    description
        The design's part of model.json.
    min_resamples
        The lower bound on `resamples` that Holm's adjustment requires, or 0.
    """

    rows: list[int]
    second_rows: list[int] | None
    design: Design
    term: Term
    factors: list[Factor]
    screen: str | None
    tested_columns: list[str]
    adjusted_columns: list[str]
    exclusion_reasons: dict[int, str]
    description: DesignDescription
    min_resamples: int = 0


def build_model(
    phenotype: str | None,
    analysis: Analysis,
    config: Config,
    scan_table: ScanTable,
    units: ResamplingUnits,
    screen: str | None = None,
    screen_size: int = 1,
) -> Model:
    """Select the rows of one analysis, and build its design and tested term.

    Parameters
    ----------
    phenotype
        The column name or term to test. None for a one-sample test, or to only validate the
        covariates.
    analysis, config
        The analysis, and the config that contains it.
    scan_table
        The table and its scan keys.
    units
        The subject and resampling unit of each table row.
    screen, screen_size
        The name and phenotype count of the screen that contains `phenotype`, if any.

    Raises
    ------
    InputError
        With one message per error in the terms, cells or rows. It has no message if the only
        cause was reported earlier, such as an invalid setting.
    """
    errors = ErrorCollector()
    # The tested term is the product of the factors. An interaction adjusts for both main effects.
    settings = parse_factors(phenotype, analysis, scan_table, errors)
    variables = read_variables(settings, analysis, config, scan_table, units, screen_size, errors)
    rows, factors, subjects = variables.selection.rows, variables.factors, variables.subjects
    unit_indices = units.index_rows(rows)
    is_permuted = config.resampling.lower() == "permutation"
    if unit_indices is not None and units.is_detected and is_permuted:
        errors.add_error(
            f"The column {units.family_column!r} shows that some subjects are related, and "
            "permutation is not valid for relatives. Remove `resampling`"
            + " and `block_column`" * bool(config.block_column)
            + ", or if they are not related, set `family_column: false`."
        )
    # An invalid setting, or a pattern that matches no column, has been reported already.
    has_phenotype = bool(phenotype) or analysis.one_sample
    if errors.messages or not has_phenotype or analysis.has_invalid(*_MODEL_SETTINGS):
        raise InputError(*errors.messages)

    values = [factor.values for factor in factors]
    tested_values, main_effects = values[0] if values else np.ones(len(rows)), list[FloatArray]()
    if analysis.interaction:
        check_cells_are_filled(*factors)
        tested_values, main_effects = build_interaction(*values)
    matrices = [*main_effects, *(matrix for matrix, _ in variables.covariates.values())]
    weights_groups = analysis.is_repeated or (
        has_three_groups(values, subjects) and not is_permuted
    )
    tested_groups = index_tested_groups(values, subjects) if weights_groups else None
    variance_groups = (
        factorize_labels(variables.columns[config.variance_groups].levels)
        if config.variance_groups
        else tested_groups
    )
    design = Design(
        np.column_stack([np.empty((len(rows), 0)), *matrices]),
        unit_indices=unit_indices,
        subject_indices=subjects,
        block_indices=factorize_labels(map(normalize_text, variables.columns[name].cells))
        if (name := config.block_column)
        else None,
        term_kind=TermKind.INTERCEPT if analysis.one_sample else TermKind.PHENOTYPE,
        row_labels=[
            scan_table.keys[row][0] if analysis.change else format_key(scan_table.keys[row])
            for row in rows
        ],
        scans_per_row=2 if analysis.change else 1,
        adjusts_global_mean=variables.has_global_mean,
        covariance_model=CovarianceModel(variables.times, variance_groups)
        if weights_groups or config.variance_groups
        else None,
    )
    tested_name = " × ".join(format_factor_name(factor.term) for factor in factors) or None
    term = _make_term(design, tested_values, analysis, tested_name, config.alpha)
    tested_columns = [*factor.term.columns.values() for factor in factors]
    profile = factors[0].profile if len(factors) == 1 else None

    term_description = describe_factors(factors, subjects)
    coding_by_term, notes = describe_covariates(factors, main_effects, variables.covariates)
    phrases = variables.phrases | {
        format_factor_name(x.term): describe_term(x.term) for x in factors
    }
    if variables.has_global_mean:
        features = (PARCELS if config.parcels else VERTICES).plural
        coding_by_term[GLOBAL_MEAN] = phrases[GLOBAL_MEAN] = (
            f"each map's mean over the analysed {features}"
        )
    if config.variance_groups:
        notes += list_variance_group_notes(variables.columns[config.variance_groups], design)
    selection = variables.selection
    description: DesignDescription = {
        **term_description,
        **describe_rows(design, analysis, selection, scan_table, units),
        "phenotype": tested_name,
        "n_tested_columns": term.n_columns,
        "is_joint": term.is_joint,
        "curve_variable": tested_columns[0] if profile and not factors[0].levels else None,
        "omnibus": None,
        "screen": screen,
        "covariates": coding_by_term,
        "phrases": phrases,
        "smoothing": config.smoothing,
        "differences": config.differences,
        "block_column": config.block_column,
        "primary": analysis.primary,
        "repeated": analysis.is_repeated,
        "time": analysis.time,
        "variance_groups": config.variance_groups,
        "tested_groups": None,
        "notes": [
            *list_unit_notes(rows, units, analysis.is_repeated),
            *selection.notes,
            *notes,
            *variables.notes,
        ],
    }
    if tested_groups is not None:
        description["tested_groups"] = label_tested_groups(
            tested_groups, list_factors(description), values, subjects
        )
    return Model(
        rows=rows,
        second_rows=[selection.second_row_by_first[row] for row in rows]
        if analysis.change
        else None,
        design=design,
        term=replace(term, group_indices=tested_groups, profile=profile),
        factors=factors,
        screen=screen,
        tested_columns=tested_columns,
        adjusted_columns=variables.adjusted_columns + (tested_columns if main_effects else []),
        exclusion_reasons=selection.exclusion_reasons,
        description=description,
    )


def _make_term(
    design: Design,
    tested_values: FloatArray,
    analysis: Analysis,
    tested_name: str | None,
    alpha: float,
) -> Term:
    try:
        if analysis.is_repeated:
            check_repeated_design(design, alpha)
        return design.make_term(tested_values)
    except InputError as error:
        prefix = f"The phenotype is {tested_name!r}, the" if tested_name else "The"
        raise InputError(
            f"{error} {prefix} covariates are [{format_list(analysis.covariates)}], and "
            f"{len(tested_values):,} rows are complete."
        ) from None
