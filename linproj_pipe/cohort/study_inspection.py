"""Inspection of every measure of a study, which must all have the same rows."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from linproj_pipe.cohort.discovery_model import plan_discovery, read_discovery
from linproj_pipe.cohort.inspection import CohortInspection, inspect_cohort
from linproj_pipe.config.schema import Config
from linproj_pipe.design.description_schema import format_result_name
from linproj_pipe.design.model import Model
from linproj_pipe.design.selection import ScanTable
from linproj_pipe.design.study_models import build_models, set_min_resamples
from linproj_pipe.design.units import assign_units
from linproj_pipe.io.identifiers import ScanKey, normalize_key
from linproj_pipe.utils.errors import ErrorCollector, InputError

_INCOMPLETE_REASON = "another measure is missing"


def inspect_study(
    configs: Mapping[str | None, Config], errors: ErrorCollector
) -> dict[str | None, CohortInspection]:
    """Inspect each config of `split_measures` and its discoveries, adding errors to `errors`.

    A scan that one measure lacks is left out of all.
    """
    inspections, messages_by_measure = {}, {}
    for name, config in configs.items():
        inspections[name] = inspect_cohort(config, measure_errors := ErrorCollector())
        _read_discoveries(config, name, inspections[name], measure_errors)
        messages_by_measure[name] = measure_errors.messages
    for name, messages in messages_by_measure.items():
        for message in messages:
            is_shared = all(message in others for others in messages_by_measure.values())
            errors.add_error(message if is_shared else f"Measure {name}: {message}")
    if None not in configs and not errors.messages:
        _align_rows(configs, inspections, errors)
        _check_result_names(inspections, errors)
    return inspections


def _read_discoveries(
    config: Config, measure_name: str | None, inspection: CohortInspection, errors: ErrorCollector
) -> None:
    for name, analysis in config.analyses.items():
        if not analysis.replicates:
            continue
        with errors.collect_errors(f"Analysis {name}: "):
            model = inspection.models.get(name)
            if any(other.screen == name for other in inspection.models.values()):
                errors.add_error(
                    f"Analysis {name}: `replicates` needs one phenotype, not a screen."
                )
            elif _names_own_analysis(analysis.replicates, config, inspection):
                _plan_own_discovery(name, config, measure_name, inspection)
            elif model and inspection.space:
                inspection.discoveries[name] = read_discovery(
                    analysis.replicates, measure_name, model.description, inspection.space
                )


def _names_own_analysis(setting: str, config: Config, inspection: CohortInspection) -> bool:
    return setting in config.analyses | inspection.models and not Path(setting).is_dir()


def _plan_own_discovery(
    name: str, config: Config, measure_name: str | None, inspection: CohortInspection
) -> None:
    discovery_name, models = str(config.analyses[name].replicates), inspection.models
    is_screened = any(
        discovery_name in (x, model.screen) for x, model in models.items() if model.screen
    )
    analysis = config.analyses.get(discovery_name)
    if is_screened or (analysis and analysis.replicates):
        raise InputError(
            f"`replicates` names {discovery_name}, which is a screen or a replication. Name an "
            "analysis of one phenotype in other subjects."
        )
    if inspection.scan_table and {name, discovery_name} <= models.keys():
        inspection.discoveries[name] = plan_discovery(
            format_result_name(discovery_name, measure_name),
            models[discovery_name],
            models[name],
            assign_units(config, inspection.scan_table),
        )


def _align_rows(
    configs: Mapping[str | None, Config],
    inspections: Mapping[str | None, CohortInspection],
    errors: ErrorCollector,
) -> None:
    tables = {
        name: inspection.scan_table
        for name, inspection in inspections.items()
        if inspection.scan_table
    }
    usable_rows = {name: _list_usable_rows(table) for name, table in tables.items()}
    shared_keys = set.intersection(*(set(rows.values()) for rows in usable_rows.values()))
    for name, table in tables.items():
        inspection = inspections[name]
        if lost_rows := [row for row, key in usable_rows[name].items() if key not in shared_keys]:
            reasons = table.unusable_rows | dict.fromkeys(lost_rows, _INCOMPLETE_REASON)
            inspection.scan_table = replace(table, unusable_rows=reasons)
            inspection.models = build_models(configs[name], inspection.scan_table, errors)
            inspection.notes.append(
                f"Scans that another measure lacks are left out: {len(lost_rows):,}."
            )
        inspection.models = set_min_resamples(
            inspection.models, configs[name], errors, len(configs)
        )
    (first_name, first), *others = inspections.items()
    for name, other in [] if errors.messages else others:
        for analysis_name in first.models | other.models:
            models = first.models.get(analysis_name), other.models.get(analysis_name)
            if not _shares_draws(models, (tables[first_name], tables[name])):
                errors.add_error(
                    f"Analysis {analysis_name}: the measures {first_name} and {name} differ in its "
                    "rows, their order or its variables. Spell the IDs alike in their files, and "
                    "put the tested columns and any family column in `participants`."
                )


def _list_usable_rows(table: ScanTable) -> dict[int, ScanKey]:
    return {
        row: normalize_key(key)
        for row, key in enumerate(table.keys)
        if row not in table.excluded_rows and row not in table.unusable_rows
    }


def _shares_draws(
    models: tuple[Model | None, Model | None], tables: tuple[ScanTable, ScanTable]
) -> bool:
    first, second = models
    if not (first and second):
        return False
    first_keys, second_keys = (
        [normalize_key(table.keys[row]) for row in model.rows]
        for model, table in zip((first, second), tables, strict=True)
    )
    return (
        first_keys == second_keys
        and np.array_equal(first.design.units, second.design.units)
        and np.array_equal(first.term.values, second.term.values)
    )


def _check_result_names(
    inspections: Mapping[str | None, CohortInspection], errors: ErrorCollector
) -> None:
    names = next(iter(inspections.values())).models
    used_names = {name.casefold() for name in names}
    for name in names:
        for measure_name in inspections:
            if (result_name := format_result_name(name, measure_name)).casefold() in used_names:
                errors.add_error(f"Two results would be named {result_name}. Rename an analysis.")
            used_names.add(result_name.casefold())
