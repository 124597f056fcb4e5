"""The model of a call of `analyse` whose variables are arrays."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from linproj_pipe.api import arguments
from linproj_pipe.api.phenotype import convert_phenotype
from linproj_pipe.api.repeated import add_covariance_model
from linproj_pipe.design.description_schema import DesignDescription
from linproj_pipe.stats.model.design import Design, Term, TermKind
from linproj_pipe.stats.model.groups import count_subjects_by_value, index_levels
from linproj_pipe.stats.model.pairwise import build_pairwise_tests
from linproj_pipe.stats.model.repeated import check_repeated_design
from linproj_pipe.stats.options import InferenceOptions
from linproj_pipe.utils.errors import InputError
from linproj_pipe.utils.typing import IntArray

ANALYSIS_NAME = "main"


@dataclass(frozen=True)
class ModelArguments:
    """The arguments of `analyse` that define the model, as it documents them."""

    phenotype: Any
    covariates: Any
    contrast: Any
    interaction: Any
    interaction_contrast: Any
    subset: Any
    families: Any
    subjects: Any
    time: Any
    variance_groups: Any
    blocks: Any
    differences: bool


@dataclass(frozen=True)
class CallModel:
    """The test of a call.

    Attributes
    ----------
    name : str
    design : Design
    term : Term
    description : DesignDescription
    rows : (n_rows,) ndarray
        The rows of the maps that it uses.
    pairs : dict of tuple to CallModel
        The pairwise contrasts, by their reference level and other level.
    """

    name: str
    design: Design
    term: Term
    description: DesignDescription
    rows: IntArray
    pairs: dict[tuple[Hashable, Hashable], CallModel] = field(default_factory=dict)


def build_array_model(given: ModelArguments, n_rows: int, options: InferenceOptions) -> CallModel:
    """Build the model of all `n_rows` rows, or raise InputError for an invalid argument."""
    for name, value in vars(given).items():
        needs_table = (
            name in ("interaction", "interaction_contrast", "subset") and value is not None
        )
        is_term_list = name == "covariates" and isinstance(value, list) and str in map(type, value)
        if needs_table or is_term_list or isinstance(value, str):
            raise InputError(f"{name} refers to the columns of a table, which `data` must hold.")
    levels = None if given.contrast is None else list(given.contrast)
    values = convert_phenotype(given.phenotype, levels, n_rows)
    design = Design(
        arguments.convert_covariates(given.covariates, n_rows),
        unit_indices=arguments.convert_groups("families", given.families, n_rows),
        block_indices=arguments.convert_groups("blocks", given.blocks, n_rows),
        term_kind=TermKind.INTERCEPT if given.phenotype is None else TermKind.PHENOTYPE,
        row_labels=[f"row {row}" for row in range(n_rows)],
    )
    design = add_covariance_model(
        design, values, given.subjects, given.time, given.variance_groups, options.uses_permutation
    )
    if given.subjects is not None:
        check_repeated_design(design, options.alpha)
    term = design.make_term(values)
    description = _describe_design(given, design, term)
    model = CallModel(ANALYSIS_NAME, design, term, description, np.arange(n_rows))
    if levels and term.is_joint:
        names, sizes = description["contrast"] or [], description["group_sizes"] or []
        for pair, pair_design, pair_term in build_pairwise_tests(design, [values]):
            pair_description: DesignDescription = {
                **description,
                "contrast": [names[index] for index in pair],
                "group_sizes": [sizes[index] for index in pair],
                "omnibus": ANALYSIS_NAME,
                "n_tested_columns": 1,
                "is_joint": False,
            }
            name = f"{ANALYSIS_NAME}-{pair[1] + 1}_vs_{pair[0] + 1}"
            model.pairs[levels[pair[0]], levels[pair[1]]] = CallModel(
                name, pair_design, pair_term, pair_description, model.rows
            )
    return model


def _describe_design(given: ModelArguments, design: Design, term: Term) -> DesignDescription:
    def get_name(argument_name: str) -> str | None:
        value = getattr(given, argument_name)
        return None if value is None else str(getattr(value, "name", None) or argument_name)

    contrast = None if given.contrast is None else list(map(str, given.contrast))
    if not contrast and given.phenotype is not None and np.unique(term.values).tolist() == [0, 1]:
        contrast = None if term.is_joint else ["0", "1"]
    levels = index_levels(term.values) if contrast else None
    n_covariates = design.covariates.shape[1]
    covariates = getattr(
        given.covariates, "columns", [f"{n_covariates} covariate{'s' * (n_covariates > 1)}"]
    )
    model = design.covariance_model
    has_groups = model and model.group_indices is not None and given.variance_groups is None
    return {
        "phenotype": get_name("phenotype"),
        "contrast": contrast,
        "group_sizes": None
        if levels is None
        else count_subjects_by_value(levels, design.subjects).tolist(),
        "interaction": None,
        "smallest_group": None,
        "n_subjects": design.n_subjects,
        "n_scans": design.n_rows,
        "subset": {},
        "change": None,
        "change_column": None,
        "family_column": get_name("families"),
        "rows_left_out": {},
        "n_tested_columns": term.n_columns,
        "is_joint": term.is_joint,
        "curve_variable": None,
        "omnibus": None,
        "screen": None,
        "covariates": dict.fromkeys(map(str, covariates), "as given") if n_covariates else {},
        "phrases": {},
        "smoothing": 0,
        "differences": given.differences,
        "block_column": get_name("blocks"),
        "primary": True,
        "repeated": given.subjects is not None,
        "time": get_name("time"),
        "variance_groups": get_name("variance_groups"),
        "tested_groups": contrast if has_groups else None,
        "notes": [],
    }
