"""The values of every variable of one analysis, in the rows that have them all."""

from dataclasses import dataclass

from linproj_pipe.config.schema import Analysis, Config
from linproj_pipe.design.analysis_rows import select_rows
from linproj_pipe.design.columns import Column
from linproj_pipe.design.covariates import evaluate_covariates, evaluate_time, parse_covariates
from linproj_pipe.design.descriptions import list_placeholder_notes, list_sum_notes
from linproj_pipe.design.factors import Factor, FactorSetting, evaluate_factor
from linproj_pipe.design.selection import RowSelection, ScanTable
from linproj_pipe.design.term_phrases import describe_term
from linproj_pipe.design.terms import FormulaTerm
from linproj_pipe.design.units import ResamplingUnits
from linproj_pipe.design.visits import check_within_varies, list_between_terms
from linproj_pipe.io.tables import normalize_text
from linproj_pipe.stats.model.groups import factorize_labels
from linproj_pipe.utils.errors import ErrorCollector
from linproj_pipe.utils.typing import FloatArray, IntArray


@dataclass(frozen=True)
class Variables:
    """The valid variables of one analysis.

    Attributes
    ----------
    selection : RowSelection
    columns : dict of str to Column
        Every column that the analysis uses, by name, in the selected rows.
    subjects : (n_rows,) ndarray
    factors : list of Factor
    covariates : dict of str to tuple
        The (n_rows, n_columns) design columns and the coding of each term, by its text.
    phrases : dict of str to str
        Each covariate in words, by its text.
    has_global_mean : bool
    times : (n_rows,) ndarray or None
    adjusted_columns : list of str
        The names of the columns in `covariates`.
    notes : list of str
    """

    selection: RowSelection
    columns: dict[str, Column]
    subjects: IntArray
    factors: list[Factor]
    covariates: dict[str, tuple[FloatArray, str]]
    phrases: dict[str, str]
    has_global_mean: bool
    times: FloatArray | None
    adjusted_columns: list[str]
    notes: list[str]


def read_variables(
    settings: list[FactorSetting],
    analysis: Analysis,
    config: Config,
    scan_table: ScanTable,
    units: ResamplingUnits,
    screen_size: int,
    errors: ErrorCollector,
) -> Variables:
    """Select the rows and evaluate the terms. An invalid term is omitted, and added to `errors`.

    Raises
    ------
    InputError
        With all of `errors`, if no row is selected.
    """
    table, tested_terms = scan_table.table, [setting.term for setting in settings]
    terms, has_global_mean = parse_covariates(analysis, table, errors)
    if analysis.is_repeated:
        terms += list_between_terms(tested_terms, table)
    time_terms = []
    if analysis.time:
        with errors.collect_errors("The setting time: "):
            time_terms.append(FormulaTerm.parse(analysis.time, table))
    all_terms = [*tested_terms, *terms, *time_terms]
    # A detected family column is not required, so a missing value in it excludes no row.
    label_columns = config.family_column, config.block_column, config.variance_groups
    whole_columns = {}
    for name in [*term.columns.values() for term in all_terms] + [
        name for name in label_columns if name
    ]:
        with errors.collect_errors():
            whole_columns[name] = Column.from_table(table, name, config.missing_values)
    contrasts = {setting.term.text: setting.contrast for setting in settings if setting.contrast}
    selection = select_rows(analysis, whole_columns, contrasts, scan_table, units, errors)
    if not (rows := selection.rows):
        errors.raise_errors()

    columns = {name: column.select_rows(rows) for name, column in whole_columns.items()}
    row_numbers = [table.row_numbers[row] for row in rows]
    subjects = factorize_labels(units.subjects[row] for row in rows)
    declared_numeric = {*term.declared_numeric for term in all_terms}
    if analysis.is_repeated:
        time_columns = {*map(normalize_text, term.columns.values()) for term in time_terms}
        for term in all_terms:
            term.bind_visits(subjects, time_columns)
    times, factors = None, []
    for term in time_terms:
        with errors.collect_errors():
            times = evaluate_time(term, columns, declared_numeric, row_numbers)
    covariates = evaluate_covariates(terms, columns, declared_numeric, row_numbers, errors)
    for setting in settings:
        with errors.collect_errors():
            factor = evaluate_factor(
                setting, columns, declared_numeric, row_numbers, subjects, screen_size
            )
            check_within_varies(factor.term, factor.values)
            factors.append(factor)
    notes = []
    if not errors.messages:
        notes += list_placeholder_notes(tested_terms, columns, screen_size)
        notes += list_placeholder_notes(terms, columns) + list_sum_notes(factors)
    return Variables(
        selection=selection,
        columns=columns,
        subjects=subjects,
        factors=factors,
        covariates=covariates,
        phrases={term.text: describe_term(term) for term in terms},
        has_global_mean=has_global_mean,
        times=times,
        adjusted_columns=[*term.columns.values() for term in terms],
        notes=notes,
    )
