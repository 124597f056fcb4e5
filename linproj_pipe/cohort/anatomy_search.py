"""Selection of the mesh, mask and atlas: from the config, else from a matching template."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from linproj_pipe.cohort import input_files, template_spaces
from linproj_pipe.cohort.anatomy_checks import (
    check_label_contiguity,
    check_label_laterality,
    check_label_meshes,
    describe_mesh_mismatch,
)
from linproj_pipe.cohort.laterality import matches_opposite_template
from linproj_pipe.cohort.scan_reader import ScanProbe
from linproj_pipe.io import templates
from linproj_pipe.io.labels import LabelFiles, find_label_files, read_atlas, read_mask
from linproj_pipe.io.maps import FS_LR_SIZE, open_surface
from linproj_pipe.io.meshes import read_meshes
from linproj_pipe.io.path_patterns import PathPattern, is_symmetric_template
from linproj_pipe.surface.anatomy import Anatomy, Meshes, Source, SourceKind
from linproj_pipe.surface.hemispheres import HEMISPHERE_NAMES, Layout, split_by_hemisphere
from linproj_pipe.surface.mesh import CorticalSurfaces
from linproj_pipe.utils.errors import ErrorCollector, InputError
lazy from linproj_pipe.config.schema import Config

_CONFIG_SOURCE = Source(SourceKind.CONFIG, "the config")
_SURFACE_FILES_SOURCE = Source(SourceKind.SURFACE_FILES, "the surface files")
_DESIKAN_SOURCE = Source(SourceKind.BUILT_IN, "the built-in Desikan-Killiany atlas")
# A human hemisphere is about 170 mm long, a hippocampus 40, and a unit sphere 2.
_SMALL_STRUCTURE_LENGTH_RANGE_MM = 5, 100
_MIN_WALL_FRACTION = 0.01

type AnatomyFields = dict[str, Any]  # by the name of the field of Anatomy


def find_anatomy(
    config: Config, probe: ScanProbe, errors: ErrorCollector
) -> tuple[Anatomy, list[str]]:
    """Select and check the scans' mesh, mask and atlas.

    Each comes from the first source that has it: the config, a FreeSurfer template directory, a
    built-in template or, for the mesh, the surface files. Input errors are added to `errors`.

    Returns
    -------
    anatomy : Anatomy
    notes : list of str
        Notes on the anatomy, for the report.
    """
    anatomy, notes = _read_configured_anatomy(config, probe, errors), list[str]()
    configured_labels = {"mask": anatomy.mask, "atlas": anatomy.atlas and anatomy.atlas.labels}
    space = template_spaces.find_named_space(probe.scans[0].files[0][1], max(probe.layout.values()))
    if not _is_small_structure(anatomy.meshes):
        anatomy.is_cortex = space is not None
        # An fsaverage is named only if the data are in its vertex order.
        anatomy.template_name = space.name if space and space.name != "fsaverage" else None
        with errors.collect_errors():
            notes += _set_template_defaults(anatomy, config, probe)
    # An embedded mesh has the lowest priority, as it is one subject's folded surface.
    if anatomy.meshes is None:
        anatomy.set_defaults(_SURFACE_FILES_SOURCE, meshes=_read_embedded_meshes(probe))
    if anatomy.is_cortex and anatomy.meshes and not anatomy.cortical_surfaces:
        anatomy.area_scale = template_spaces.compute_area_scale(
            anatomy.meshes.values(), template_spaces.MEAN_MIDTHICKNESS_AREA
        )

    for setting, labels in configured_labels.items():
        if labels is not None:
            with errors.collect_errors():
                files = find_label_files(getattr(config, setting), setting, probe.layout)
                check_label_meshes(files, anatomy.meshes, probe.layout)
                if anatomy.meshes:
                    check_label_contiguity(setting, labels, anatomy.meshes, probe.layout)
                check_label_laterality(setting, np.asarray(labels, bool), probe)
    if config.mask is False:
        anatomy.mask = None
        anatomy.sources.pop("mask", None)
    elif anatomy.is_cortex and anatomy.mask is None and not config.mask:
        with errors.collect_errors():
            notes += _check_medial_wall(space, probe)
    return anatomy, notes


def check_anatomy_files(config: Config, errors: ErrorCollector) -> None:
    """Check that the configured mesh, mask and atlas files exist, without reading a scan."""
    for setting in ("mesh", "mask", "atlas"):
        if pattern := getattr(config, setting):
            with errors.collect_errors():
                PathPattern(pattern).find_single_files(setting)


def _read_configured_anatomy(config: Config, probe: ScanProbe, errors: ErrorCollector) -> Anatomy:
    anatomy, layout = Anatomy(), probe.layout
    if config.mesh:
        with errors.collect_errors():
            meshes = _read_mesh_files(find_label_files(config.mesh, "mesh", layout), layout)
            if mismatch := describe_mesh_mismatch(meshes, probe):
                raise InputError(f"The scans are not on the mesh {config.mesh}: {mismatch}.")
            anatomy.set_defaults(_CONFIG_SOURCE, meshes=meshes)
    for setting, read_labels in (("mask", read_mask), ("atlas", read_atlas)):
        if pattern := getattr(config, setting):
            with errors.collect_errors():
                files = find_label_files(pattern, setting, layout)
                anatomy.set_defaults(_CONFIG_SOURCE, **{setting: read_labels(files, layout)})
    return anatomy


def _is_small_structure(meshes: Meshes | None) -> bool:
    min_length, max_length = _SMALL_STRUCTURE_LENGTH_RANGE_MM
    lengths = [np.ptp(mesh.coordinates, axis=0).max() for mesh in (meshes or {}).values()]
    return bool(min_length < max(lengths, default=0) < max_length)


def _set_template_defaults(anatomy: Anatomy, config: Config, probe: ScanProbe) -> list[str]:
    """Set the unset fields of `anatomy` from the scans' template. Return notes for the report."""
    directories = input_files.list_template_directories(config)
    if is_symmetric := is_symmetric_template(probe.scans[0].files[0][1]):
        directories = [
            directory
            for directory in directories
            if not input_files.STANDARD_TEMPLATE.fullmatch(directory.name)
        ]
    # All FreeSurfer averages have the same faces, so only a name distinguishes them.
    is_custom = is_symmetric or any(
        not input_files.STANDARD_TEMPLATE.fullmatch(directory.name) for directory in directories
    )
    builtin = None if is_custom else _load_builtin_template(probe)
    n_vertices = max(probe.layout.values())
    is_fsaverage = builtin and n_vertices != FS_LR_SIZE  # fs_LR's hemispheres have one vertex order
    if is_fsaverage and not _check_template_laterality(config, probe, bool(directories)):
        anatomy.is_cortex, anatomy.template_name = True, None
        return [
            "A hemisphere has the vertex order of fsaverage's other side, as on a symmetric "
            "template, so fsaverage's mesh, mask and atlas are not used."
        ]

    candidates = []
    for directory in directories:
        fields = _read_template_directory(directory, probe)
        if is_custom and "mask" in fields:
            try:
                check_label_laterality("mask", fields["mask"], probe)
            except InputError:
                if not is_symmetric:
                    raise
                # xhemi resamples both hemispheres to the template's left one.
                fields = _read_template_directory(directory, probe, mirror_left=True)
        candidates.append((_make_directory_source(directory), fields))
    if builtin:
        # A coarser fsaverage's vertices are a prefix of a finer one's, so the finer labels apply.
        names = templates.FSAVERAGE_NAMES
        finer_names = [names[size] for size in names if n_vertices in names and size >= n_vertices]
        if not any("atlas" in fields or "mask" in fields for _, fields in candidates):
            candidates += [
                (_make_directory_source(directory), _read_template_labels(directory, probe.layout))
                for name in finer_names
                for directory in directories
                if directory.name == name
            ]
        description, fields = builtin
        candidates.append((Source(SourceKind.BUILT_IN, description), fields))
    if is_fsaverage:
        anatomy.is_fsaverage = True
        atlas = templates.load_desikan_atlas(tuple(probe.layout), n_vertices)
        # Files that come resampled define their own medial wall, by their zeros.
        mask = atlas.labels > 0 if config.template else None
        candidates.append((_DESIKAN_SOURCE, {"atlas": atlas, "mask": mask}))
    for source, fields in candidates:
        anatomy.set_defaults(source, **fields)
    anatomy.is_cortex |= is_custom or any(fields for _, fields in candidates)
    if builtin:
        anatomy.template_name = templates.TEMPLATE_NAMES[n_vertices]
    elif is_custom:
        anatomy.template_name = "fsaverage_sym" if is_symmetric else None
    if anatomy.cortical_surfaces:
        anatomy.area_scale = template_spaces.compute_cortex_scale(anatomy.cortical_surfaces)
    return []


def _make_directory_source(directory: Path) -> Source:
    return Source(SourceKind.DIRECTORY, f"the folder {directory.name}")


def _check_template_laterality(config: Config, probe: ScanProbe, has_directory: bool) -> bool:
    """Return whether no hemisphere of the scans matches the opposite one of fsaverage.

    False means that one does, which may be intended. Raise InputError if both do, or if one does
    although fsaverage is implied and `mesh` is unset.
    """
    maps = split_by_hemisphere(probe.mean_map, probe.layout)
    mismatched = [name for name, values in maps.items() if matches_opposite_template(values, name)]
    if not mismatched:
        return True
    hemisphere, is_exchanged = mismatched[0], len(mismatched) == 2
    path = next(path for hemispheres, path in probe.scans[0].files if hemisphere in hemispheres)
    implies_fsaverage = has_directory or len(maps) == 1 or "fsaverage" in Path(path).name
    if is_exchanged or (implies_fsaverage and not config.mesh):
        raise InputError(
            f"The files read as the {HEMISPHERE_NAMES[hemisphere]} hemisphere, such as {path}, "
            "match the template's opposite hemisphere: left and right are exchanged, or one is a "
            "copy. Correct the files."
            + ("" if is_exchanged else " If they are on a symmetric template, set `mesh`.")
        )
    return False


def _check_medial_wall(space: template_spaces.TemplateSpace | None, probe: ScanProbe) -> list[str]:
    """If an unmasked cortex has values on the medial wall, raise InputError or return a note."""
    if np.isnan(probe.mean_map).mean() >= _MIN_WALL_FRACTION:
        return []
    if space and space.mask_example:
        raise InputError(
            f"These {space.name} files have values on the medial wall, which is not cortex. Set "
            f"`mask` to a map that is non-zero on the cortex, such as {space.mask_example}. "
            "To analyse every vertex, set `mask: false`."
        )
    return ["The medial wall has values and is analysed. To leave it out, set `mask`."]


def _read_mesh_files(files: LabelFiles, layout: Layout) -> Meshes:
    meshes = {**read_meshes(path, hemispheres) for hemispheres, path in files.items()}
    return {hemisphere: meshes[hemisphere] for hemisphere in layout if hemisphere in meshes}


def _read_template_directory(
    directory: Path, probe: ScanProbe, mirror_left: bool = False
) -> AnatomyFields:
    """Read a FreeSurfer template directory. Return no fields unless the scans are on its mesh.

    With `mirror_left`, the left hemisphere's files are used for the right one too.
    """
    layout, fields = probe.layout, dict[str, Any]()

    def read_geometry(files: LabelFiles) -> Meshes:
        meshes = _read_mesh_files(files, layout)
        return meshes | {"R": meshes["R"].reflect_x()} if mirror_left else meshes

    depth_files, inflated_files, *white_and_pial_files = (
        _list_template_files(directory, pattern, layout, mirror_left)
        for pattern in (input_files.TEMPLATE_DEPTH, *input_files.TEMPLATE_MESHES)
    )
    if not (mesh_files := next(filter(None, (inflated_files, *white_and_pial_files)), None)):
        return fields
    if describe_mesh_mismatch(meshes := read_geometry(mesh_files), probe, is_template=True):
        return fields
    # A folded mesh occludes the sulci, so fsaverage's built-in inflated mesh is preferred to it.
    if inflated_files or not input_files.STANDARD_TEMPLATE.fullmatch(directory.name):
        for (hemisphere,), path in depth_files.items():
            depth = open_surface(path, (hemisphere,)).read_map(0)[hemisphere]
            meshes[hemisphere] = replace(meshes[hemisphere], depth=depth)
        fields["meshes"] = meshes
    if all(white_and_pial_files):
        white, pial = map(read_geometry, white_and_pial_files)
        fields["cortical_surfaces"] = {
            hemisphere: CorticalSurfaces(white[hemisphere], pial[hemisphere])
            for hemisphere in layout
        }
    return fields | _read_template_labels(directory, layout, mirror_left)


def _read_template_labels(
    directory: Path, layout: Layout, mirror_left: bool = False
) -> AnatomyFields:
    fields: AnatomyFields = {}
    if files := _list_template_files(directory, input_files.TEMPLATE_MASK, layout, mirror_left):
        fields["mask"] = read_mask(files, layout)
    if files := _list_template_files(directory, input_files.TEMPLATE_ATLAS, layout, mirror_left):
        fields["atlas"] = read_atlas(files, layout)
    return fields


def _list_template_files(
    directory: Path, pattern: str, layout: Layout, mirror_left: bool
) -> LabelFiles:
    """List each hemisphere's file of `pattern` in `directory`, or none if any is missing."""
    files: LabelFiles = {}
    for hemisphere in layout:
        path = directory / pattern.format(hemi="lh" if mirror_left else f"{hemisphere.lower()}h")
        if not path.is_file():
            return {}
        files[(hemisphere,)] = str(path)
    return files


def _load_builtin_template(probe: ScanProbe) -> tuple[str, AnatomyFields] | None:
    """Return the description and fields of the built-in template that the scans are on."""
    n_vertices, hemispheres = max(probe.layout.values()), tuple(probe.layout)
    if not (name := templates.TEMPLATE_NAMES.get(n_vertices)):
        return None
    meshes, surfaces = templates.load_template_surfaces(name, hemispheres)
    if describe_mesh_mismatch(meshes, probe, is_template=name != templates.FS_LR_NAME):
        return None
    fields: AnatomyFields = {"meshes": meshes, "cortical_surfaces": surfaces}
    if name == templates.FS_LR_NAME:
        fields["mask"], fields["atlas"] = templates.load_fs_lr_labels(hemispheres)
    return template_spaces.describe_template(name), fields


def _read_embedded_meshes(probe: ScanProbe) -> Meshes | None:
    files = {
        hemispheres: path
        for hemispheres, path in probe.scans[0].files
        if ".gii" in Path(path).suffixes
    }
    with suppress(InputError):  # most GIFTI maps contain no mesh
        if not describe_mesh_mismatch(meshes := _read_mesh_files(files, probe.layout), probe):
            return meshes
    return None
