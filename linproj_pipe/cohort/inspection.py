"""Inspection of the config, the table and the surface files, collecting all input errors."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from linproj_pipe.cohort import input_files
from linproj_pipe.cohort.anatomy_search import check_anatomy_files, find_anatomy
from linproj_pipe.cohort.matching import Matching, Scan, ScanFiles
from linproj_pipe.cohort.measures import (
    infer_measure,
    is_extensive,
    parse_measure,
    set_default_unit,
)
from linproj_pipe.cohort.native_space import TemplateResampling
from linproj_pipe.cohort.parcels.cohort import ParcelCohort
from linproj_pipe.cohort.parcels.sources import ParcelImages
from linproj_pipe.cohort.plan import Discovery, PendingDiscovery
from linproj_pipe.cohort.scan_reader import ScanProbe, ScanReader
from linproj_pipe.cohort.sphere_search import attach_spheres, check_common_space
from linproj_pipe.cohort.stacks import Stack
from linproj_pipe.cohort.table_join import read_participants
from linproj_pipe.cohort.table_matching import match_table
from linproj_pipe.cohort.weight_maps import build_weight_map
from linproj_pipe.config.schema import THICKNESS, Config, Measure
from linproj_pipe.design.model import Model
from linproj_pipe.design.selection import ScanTable
from linproj_pipe.io.joined_table import JoinedTable
from linproj_pipe.io.maps import resolve_hemispheres
from linproj_pipe.stats.options import SMOOTHING_MASK_ERROR
from linproj_pipe.surface.anatomy import Anatomy
from linproj_pipe.surface.feature_space import FeatureSpace
from linproj_pipe.surface.hemispheres import HEMISPHERE_NAMES, split_by_hemisphere
from linproj_pipe.surface.parcel_space import Parcel
from linproj_pipe.utils.errors import ErrorCollector
from linproj_pipe.utils.limits import check_size
from linproj_pipe.utils.typing import FloatArray


@dataclass
class CohortInspection:
    """The result of `inspect_cohort`. A field is empty if an input error prevented setting it.

    Attributes
    ----------
    matching : Matching
        The assignment of files to rows. Its `scans` omit the excluded rows.
    space : FeatureSpace or None
    models : dict of str to Model
        By analysis name.
    scan_table : ScanTable or None
        The table, with each row's scan key.
    probe : ScanProbe or None
        Summary of the surface scans that were read.
    projections : dict of str to (n_vertices,) or (2, n_vertices) ndarray
        Weight maps by projection name, as returned by `build_weight_map`.
    missing_parcels : dict of str to list of Parcel
        The parcels that each incomplete scan lacks, by scan label.
    template_resampling : TemplateResampling or None
        With `template`, how the scans are resampled.
    discoveries : dict of str to Discovery or PendingDiscovery
        The replicated analyses, by the name of their replication. `inspect_study` sets them.
    notes : list of str
        Shown by `linproj check` and at the top of the report, so free of subject IDs and paths.
    """

    matching: Matching
    models: dict[str, Model]
    space: FeatureSpace | None = None
    scan_table: ScanTable | None = None
    probe: ScanProbe | None = None
    projections: dict[str, FloatArray] = field(default_factory=dict)
    missing_parcels: dict[str, list[Parcel]] = field(default_factory=dict)
    template_resampling: TemplateResampling | None = None
    discoveries: dict[str, Discovery | PendingDiscovery] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def list_analysis_notes(self, name: str) -> list[str]:
        """Return the notes of the analysis `name`: its model's, then its discovery's."""
        discovery = self.discoveries.get(name)
        return self.models[name].description["notes"] + (discovery.notes if discovery else [])


def inspect_cohort(config: Config, errors: ErrorCollector) -> CohortInspection:
    """Inspect the table and the surface files, adding input errors to `errors`.

    An error in one of the two does not prevent the checks of the other.
    """
    inspection = CohortInspection(Matching(), {})
    (_inspect_parcels if config.parcels else _inspect_surfaces)(config, inspection, errors)
    if inspection.scan_table and isinstance(table := inspection.scan_table.table, JoinedTable):
        inspection.notes[:0] = table.notes
    if space := inspection.space:
        for name, projection in config.projections.items():
            with errors.collect_errors(f"Projection {name}: "):
                inspection.projections[name] = build_weight_map(
                    projection, space.anatomy, space.layout
                )
    return inspection


def _inspect_parcels(config: Config, inspection: CohortInspection, errors: ErrorCollector) -> None:
    table = cohort = None
    with errors.collect_errors():
        table = read_participants(config)
    with errors.collect_errors():
        cohort = ParcelCohort(config, table)
    # Without the parcel tables, their columns would be reported as unknown.
    if not (table and cohort):
        return
    files = cohort.source.files if isinstance(cohort.source, ParcelImages) else cohort.source
    with errors.collect_errors():
        inspection.scan_table, inspection.matching, inspection.models = match_table(
            config, table, files, errors, cohort.load_scans
        )
    inspection.space, inspection.missing_parcels = cohort.space, cohort.missing_parcels
    inspection.notes += inspection.matching.notes + cohort.notes


def _inspect_surfaces(config: Config, inspection: CohortInspection, errors: ErrorCollector) -> None:
    files = None
    with errors.collect_errors():
        files = _find_surface_files(config, errors)
    with errors.collect_errors():
        inspection.scan_table, inspection.matching, inspection.models = match_table(
            config, read_participants(config), files, errors
        )
        inspection.notes += inspection.matching.notes
    if files and (scans := list(inspection.matching.scans.values()) or files.list_scans()):
        with errors.collect_errors():
            if config.template:
                scans = attach_spheres(scans, files.pattern, config.sphere, errors)
                _replace_scans(inspection.matching, scans)
            _inspect_scans(config, scans, inspection, errors)
    if not inspection.probe:
        check_anatomy_files(config, errors)


def _find_surface_files(config: Config, errors: ErrorCollector) -> ScanFiles | Stack:
    pattern = input_files.build_surface_pattern(config)
    pattern = resolve_hemispheres(pattern, is_stack=not pattern.fields)
    is_hemisphere_known = (
        pattern.stored_hemispheres or pattern.named_hemispheres or pattern.selected_hemisphere
    )
    if pattern.may_name_hemisphere and not is_hemisphere_known and pattern.find_matches():
        errors.add_error(
            f"The L or R in the name of {pattern.text} could mean one hemisphere, and the file "
            "content does not specify it. Set `hemisphere: left`, `hemisphere: right` or "
            "`hemisphere: both`."
        )
    if not pattern.fields:
        return Stack(pattern, config.stack_subjects)
    if config.stack_subjects:
        errors.add_error(
            "`stack_subjects` is for a stack, but `surfaces` contains {subject}. Remove it."
        )
    return ScanFiles(pattern)


def _replace_scans(matching: Matching, scans: list[Scan]) -> None:
    """Replace each row's scan with the one of `scans` that has its key, or else remove it."""
    scans_by_key = {scan.key: scan for scan in scans}
    for row_key, scan in list(matching.scans.items()):
        if scan.key in scans_by_key:
            matching.scans[row_key] = scans_by_key[scan.key]
        else:
            del matching.scans[row_key]


def _inspect_scans(
    config: Config, scans: list[Scan], inspection: CohortInspection, errors: ErrorCollector
) -> None:
    # The measure and the mask follow from the probe, which is therefore resampled without them.
    reader = ScanReader(
        config.map, TemplateResampling(config.template) if config.template else None
    )
    probe = reader.probe_scans(scans, errors)
    if not (config.template or config.mesh):
        check_common_space(probe)
    inspection.probe = probe
    with errors.collect_errors():
        check_size(len(scans), sum(probe.layout.values()), config.resamples)
    measure = THICKNESS
    with errors.collect_errors():
        measure = _select_measure(config, scans, reader.read_map_name(probe.scans[0]))
    if len(probe.layout) == 1 and not config.hemisphere:
        hemisphere_name = HEMISPHERE_NAMES[next(iter(probe.layout))]
        inspection.notes.append(
            f"Only the {hemisphere_name} hemisphere is analysed, as the files' names say."
        )
    anatomy, notes = find_anatomy(config, probe, errors)
    inspection.notes += notes
    if anatomy.is_other_structure and measure == THICKNESS and not config.measure:
        measure = Measure(name="thickness", unit=THICKNESS.unit)
    if config.template:
        mask = anatomy.mask
        inspection.template_resampling = TemplateResampling(
            config.template,
            is_extensive(measure, Path(probe.scans[0].files[0][1]).name),
            config.differences,
            None if mask is None else split_by_hemisphere(mask, probe.layout),
        )
    _check_anatomy_requirements(config, anatomy, errors)
    mask = np.ones(sum(probe.layout.values()), bool) if anatomy.mask is None else anatomy.mask
    inspection.space = FeatureSpace(probe.layout, measure.name, measure.unit, mask, anatomy)


def _select_measure(config: Config, scans: list[Scan], map_name: str) -> Measure:
    if config.measure:
        return set_default_unit(config.measure)
    # Remove an ID such as area_01, which would be parsed as a measure.
    file_names = (
        Path(path).name.replace(scan.key[0], "") if parse_measure(scan.key[0]) else Path(path).name
        for scan in scans
        for _, path in scan.files
    )
    return infer_measure(file_names, map_name)


def _check_anatomy_requirements(config: Config, anatomy: Anatomy, errors: ErrorCollector) -> None:
    mesh_settings = ["smoothing"] * bool(config.smoothing)
    mesh_settings += ["clusters"] * any(analysis.clusters for analysis in config.analyses.values())
    if mesh_settings and not (anatomy.has_template or config.mesh):
        errors.add_error(
            f"`{mesh_settings[0]}` needs a mesh, and no template matches the scans. Set `mesh`."
        )
    if config.smoothing and config.differences and anatomy.mask is None and config.mask is None:
        errors.add_error(SMOOTHING_MASK_ERROR)
