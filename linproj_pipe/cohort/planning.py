"""Construction of the plan from a valid cohort: scan batches, designs and screen groups."""

from itertools import batched

import numpy as np

from linproj_pipe.cohort.inspection import CohortInspection
from linproj_pipe.cohort.matching import Scan
from linproj_pipe.cohort.measure_configs import split_measures
from linproj_pipe.cohort.plan import Plan, PlannedAnalysis, PlannedDesign
from linproj_pipe.cohort.space_descriptions import describe_model
from linproj_pipe.cohort.study_inspection import inspect_study
from linproj_pipe.config.schema import Config
from linproj_pipe.design.auxiliary_columns import read_auxiliary_columns
from linproj_pipe.design.description_schema import ModelDescription, format_result_name
from linproj_pipe.design.model import Model
from linproj_pipe.design.selection import ScanTable
from linproj_pipe.design.units import resolve_scan_units
from linproj_pipe.io.identifiers import format_key, normalize_key
from linproj_pipe.utils.errors import ErrorCollector
from linproj_pipe.utils.hashing import compute_digest
from linproj_pipe.utils.limits import CHUNK_VERTICES

_PHENOTYPES_PER_JOB = 50
_DECOMPOSITION_FLOPS_PER_JOB = 2e13  # several minutes
_MIN_SCANS_PER_BATCH = 128
_MIN_NATIVE_SCANS_PER_BATCH = 16  # resampling takes far longer than starting a job
_TARGET_BATCH_COUNT = 16
_MAX_VALUES_PER_BATCH = 2**24


def make_plans(config: Config) -> list[Plan]:
    """Inspect the cohort and build one plan per measure.

    Raises
    ------
    InputError
        With every error that `inspect_study` collects.
    """
    errors, configs = ErrorCollector(), split_measures(config)
    inspections = inspect_study(configs, errors)
    errors.raise_errors()
    return [_build_plan(name, configs[name], inspections[name]) for name in configs]


def _build_plan(measure_name: str | None, config: Config, inspection: CohortInspection) -> Plan:
    assert inspection.scan_table and inspection.space
    scan_table, space = inspection.scan_table, inspection.space
    scans = list(inspection.matching.scans.values())
    batches = _split_into_batches(scan_table, scans, space.n_features)
    designs, analyses = {}, {}
    models = {
        format_result_name(name, measure_name): model for name, model in inspection.models.items()
    }
    for name, model in inspection.models.items():
        design = _plan_design(model, scan_table, batches, config.differences)
        designs[key := compute_digest(design)] = design
        analyses[format_result_name(name, measure_name)] = PlannedAnalysis(
            key,
            model.term,
            model.screen,
            config.analyses[model.screen or model.description["omnibus"] or name].cluster_options,
            model.min_resamples,
            _describe_model(name, measure_name, config, inspection),
            inspection.discoveries.get(name),
        )
    auxiliary_columns, auxiliary_selections = read_auxiliary_columns(config, scan_table, models)
    row_order = sorted(
        range(len(scan_table.keys)), key=lambda row: format_key(scan_table.keys[row])
    )
    return Plan(
        measure_name=measure_name,
        space=space,
        vertex_order=space.anatomy.order_vertices() if space.anatomy.has_template else None,
        map_name=config.map,
        differences=config.differences,
        smoothing=config.smoothing,
        template_resampling=inspection.template_resampling,
        projections=inspection.projections,
        batches=batches,
        designs=designs,
        analyses=analyses,
        auxiliary_columns=auxiliary_columns,
        auxiliary_selections=auxiliary_selections,
        screen_groups=_group_screened_analyses(analyses, designs, space.n_features),
        row_labels=[format_key(scan_table.keys[row]) for row in row_order],
        scan_units=resolve_scan_units(config, scan_table),
        exclusion_reasons={
            name: {
                i: model.exclusion_reasons[row]
                for i, row in enumerate(row_order)
                if row in model.exclusion_reasons
            }
            for name, model in models.items()
        },
        files_without_row=inspection.matching.files_without_row,
        missing_parcels=inspection.missing_parcels,
        notes=inspection.notes,
    )


def _group_screened_analyses(
    analyses: dict[str, PlannedAnalysis], designs: dict[str, PlannedDesign], n_vertices: int
) -> dict[str, list[str]]:
    """Split each screen into jobs. Those of a large cohort have few designs to decompose."""
    n_rows = max((planned.design.n_rows for planned in designs.values()), default=1)
    rank = min(n_rows, n_vertices)
    max_designs = _DECOMPOSITION_FLOPS_PER_JOB / (2 * n_rows * rank * n_vertices + 20 * rank**3)
    groups_by_screen: dict[str, list[list[str]]] = {}
    for name in sorted(analyses, key=lambda name: analyses[name].design_key):
        if screen := analyses[name].screen:
            groups = groups_by_screen.setdefault(screen, [[]])
            keys = {analyses[member].design_key for member in [*groups[-1], name]}
            if len(groups[-1]) == _PHENOTYPES_PER_JOB or len(keys) > max(1, max_designs):
                groups.append([])
            groups[-1].append(name)
    return {
        compute_digest(group): group for groups in groups_by_screen.values() for group in groups
    }


def _describe_model(
    name: str, measure_name: str | None, config: Config, inspection: CohortInspection
) -> ModelDescription:
    model, resampling = inspection.models[name], inspection.template_resampling
    assert inspection.space
    discovery = inspection.discoveries.get(name)
    return {
        **describe_model(model.description, inspection.space, config.path_pattern),
        "notes": inspection.list_analysis_notes(name),
        "parent": name if measure_name and not model.screen else None,
        "measure_name": measure_name,
        "replicates": discovery.name if discovery else None,
        "template": resampling.template if resampling else None,
        "conserves_total": bool(resampling and resampling.conserves_total),
    }


def _split_into_batches(
    scan_table: ScanTable, scans: list[Scan], n_vertices: int
) -> dict[str, list[Scan]]:
    """Batch the scans before dropping the excluded ones, so that an exclusion changes one batch."""
    scans_by_key = {scan.key: scan for scan in scans}
    is_stack = scans[0].frame is not None
    unique_keys = list(dict.fromkeys(scan_table.keys))
    ordered_keys = (
        unique_keys if is_stack else sorted(unique_keys, key=lambda key: (normalize_key(key), key))
    )
    batch_size = _compute_batch_size(len(ordered_keys), n_vertices, bool(scans[0].spheres))
    if scans[0].values is not None:  # already read, so a further job would only add its start-up
        batch_size = _MAX_VALUES_PER_BATCH // max(n_vertices, CHUNK_VERTICES) + 1
    groups = batched(ordered_keys, batch_size, strict=False)
    batches = ([scans_by_key[key] for key in group if key in scans_by_key] for group in groups)
    return {f"{number:04}": batch for number, batch in enumerate(batches, 1) if batch}


def _compute_batch_size(n_scans: int, n_vertices: int, is_native: bool) -> int:
    """Enlarge the batches of small scans, for which job start-up takes longer than reading."""
    size = _MIN_NATIVE_SCANS_PER_BATCH if is_native else _MIN_SCANS_PER_BATCH
    max_size = max(_MIN_SCANS_PER_BATCH, _MAX_VALUES_PER_BATCH // n_vertices)
    while n_scans > _TARGET_BATCH_COUNT * size and 2 * size <= max_size:
        size *= 2
    return size


def _plan_design(
    model: Model, scan_table: ScanTable, batches: dict[str, list[Scan]], differences: bool
) -> PlannedDesign:
    first_keys = [scan_table.keys[row] for row in model.rows]
    second_keys = [scan_table.keys[row] for row in model.second_rows or []]
    required_keys = {*first_keys, *second_keys}
    batch_names = [
        name for name, scans in batches.items() if any(scan.key in required_keys for scan in scans)
    ]
    concatenated_scans = [*batches[name] for name in batch_names]
    indices = {scan.key: index for index, scan in enumerate(concatenated_scans)}
    return PlannedDesign(
        design=model.design,
        scan_labels=[format_key(key) for key in (*first_keys, *second_keys)],
        batches=batch_names,
        rows=np.array([indices[key] for key in second_keys or first_keys]),
        baselines=np.array([indices[key] for key in first_keys]) if second_keys else None,
        differences=differences,
    )
