"""`linproj check`: report every input error that is detectable without running the analysis."""

from collections import Counter, defaultdict
from contextlib import chdir
from pathlib import Path

import numpy as np

from linproj_pipe.cohort.inspection import CohortInspection
from linproj_pipe.cohort.measure_configs import split_measures
from linproj_pipe.cohort.plan import Discovery
from linproj_pipe.cohort.scan_hashes import check_scans_are_new, hash_scan, index_hashed_parcels
from linproj_pipe.cohort.scan_reader import ScanReader
from linproj_pipe.cohort.study_inspection import inspect_study
from linproj_pipe.config.schema import Config, parse_partial_config
from linproj_pipe.config_files import load_settings
from linproj_pipe.design.description_schema import format_result_name
from linproj_pipe.design.model import Model
from linproj_pipe.design.selection import ScanTable
from linproj_pipe.design.units import resolve_scan_units
from linproj_pipe.io.identifiers import format_key
from linproj_pipe.launch.study import check_output_directory
from linproj_pipe.matrix.missing import check_missing_fraction, has_data
from linproj_pipe.qc.related_scans import check_similar_scans, sample_vertices
from linproj_pipe.surface.parcel_space import ParcelSpace
from linproj_pipe.utils.errors import ErrorCollector, format_list
from linproj_pipe.utils.progress import open_progress_bar
from linproj_pipe.utils.typing import FloatArray


def check_study(config_path: Path) -> None:
    """Validate the config, the table and every scan, and print a summary of the study.

    Raises
    ------
    InputError
        With all errors that were detected.
    """
    errors, resolved_path = ErrorCollector(), config_path.resolve()
    config = parse_partial_config(load_settings(config_path), errors)
    configs: dict[str | None, Config] = {}
    if config:
        with chdir(config_path.absolute().parent):
            with errors.collect_errors():
                configs = split_measures(config)
            inspections = inspect_study(configs, errors)
            analysis_names = list(config.analyses)
            for name, inspection in inspections.items():
                _check_scans(configs[name], inspection, errors)
                analysis_names += [*(x, format_result_name(x, name)) for x in inspection.models]
            with errors.collect_errors():
                check_output_directory(config, resolved_path, analysis_names)
    errors.raise_errors()
    print(
        *("\n".join(_format_summary(inspection)) for inspection in inspections.values()), sep="\n\n"
    )
    print("No problem found.")


def _check_scans(config: Config, inspection: CohortInspection, errors: ErrorCollector) -> None:
    if not inspection.space:
        return
    cortex_mask, invalid_scans = inspection.space.mask, []
    if probe := inspection.probe:
        cortex_mask, invalid_scans = cortex_mask & np.isfinite(probe.mean_map), probe.invalid_scans
    reader, missing_fractions = ScanReader(config.map, inspection.template_resampling), {}
    sampled_values, hashes, parcel_columns = {}, {}, index_hashed_parcels(inspection.space)
    scans = [scan for scan in inspection.matching.scans.values() if scan not in invalid_scans]
    with open_progress_bar("Reading surfaces", len(scans), "scan") as bar:
        for scan, row in reader.read_rows(scans, inspection.space.layout, errors):
            is_missing = cortex_mask & ~has_data(row, config.differences)
            missing_fractions[scan.label] = int(is_missing.sum()) / max(1, int(cortex_mask.sum()))
            sampled_values[scan.label] = sample_vertices(row)
            hashes[scan.label] = hash_scan(row, inspection.space.layout, parcel_columns)
            bar.update()
    with errors.collect_errors():
        check_missing_fraction(missing_fractions)
    if inspection.scan_table:
        _check_related_scans(
            config, inspection.scan_table, inspection.models, sampled_values, errors
        )
        for name, discovery in inspection.discoveries.items():
            if not isinstance(discovery, Discovery):
                continue
            labels = (
                _list_scan_labels(inspection.models[name], inspection.scan_table) & hashes.keys()
            )
            with errors.collect_errors():
                check_scans_are_new(
                    {x: hashes[x] for x in labels}, discovery.name, discovery.scan_hashes
                )


def _list_scan_labels(model: Model, scan_table: ScanTable) -> set[str]:
    return {format_key(scan_table.keys[row]) for row in (*model.rows, *(model.second_rows or []))}


def _check_related_scans(
    config: Config,
    scan_table: ScanTable,
    models: dict[str, Model],
    sampled_values: dict[str, FloatArray],
    errors: ErrorCollector,
) -> None:
    """Check for similar scans within each analysis or whole screen, as the workflow does."""
    labels_by_analysis: dict[str, set[str]] = defaultdict(set)
    for name, model in models.items():
        labels_by_analysis[model.screen or name] |= _list_scan_labels(model, scan_table)
    for labels in dict.fromkeys(map(frozenset, labels_by_analysis.values())):
        readable_values = {label: sampled_values[label] for label in labels & sampled_values.keys()}
        if readable_values:
            with errors.collect_errors():
                check_similar_scans(readable_values, resolve_scan_units(config, scan_table))


def _format_summary(inspection: CohortInspection) -> list[str]:
    space = inspection.space
    assert space
    sources, features = space.display_space.anatomy.source_descriptions, space.vocabulary.plural
    lines = [
        f"Scans: {len(inspection.matching.scans):,}, of {space.n_features:,} {features}",
        f"Measure: {space.measure} ({space.unit})",
    ]
    n_unmatched = len(inspection.matching.files_without_row)
    if isinstance(space, ParcelSpace):
        lines += [
            f"Parcels: {format_list(space.regions, 4)}",
            f"Scans without a row: {n_unmatched:,}",
            f"Atlas: {sources.get('atlas', 'none fits; set `atlas` to have brains drawn')}",
        ]
    else:
        lines += [
            f"Files without a row: {n_unmatched:,}",
            f"Mesh: {sources.get('meshes', 'none fits; set `mesh` to have brains drawn')}",
            f"Mask: {sources.get('mask', 'the data alone')}",
            f"Atlas: {sources.get('atlas', 'none')}",
        ]
    if resampling := inspection.template_resampling:
        method = "conserving each total" if resampling.conserves_total else "by averaging"
        lines.append(f"Resampled: to {resampling.template}, {method}")
    lines += [
        f"Projection {name}: {np.count_nonzero(weights):,} {features}"
        for name, weights in inspection.projections.items()
    ]
    phenotype_counts = Counter(model.screen for model in inspection.models.values())
    lines += [
        f"Screen {name}: {count:,} phenotypes" for name, count in phenotype_counts.items() if name
    ]
    for name, model in inspection.models.items():
        exclusions = [
            f"; rows left out, {reason}: {count:,}"
            for reason, count in model.description["rows_left_out"].items()
        ]
        n_subjects = model.description["n_subjects"]
        scans = f", {len(model.rows):,} scans" if len(model.rows) > n_subjects else ""
        lines.append(f"Analysis {name}: {n_subjects:,} subjects{scans}{''.join(exclusions)}")
        if discovery := inspection.discoveries.get(name):
            size = ""
            if isinstance(discovery, Discovery):
                size = f", of {discovery.predictor['n_subjects']:,} subjects"
            lines.append(f"  Replicates: {discovery.name}{size}")
        lines += [f"  Note: {note}" for note in inspection.list_analysis_notes(name)]
    return lines + [f"Note: {note}" for note in inspection.notes]
