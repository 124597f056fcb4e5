"""The atlas and mesh on which parcels are drawn. Neither affects a statistic."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache

import numpy as np

from linproj_pipe.cohort.anatomy_checks import check_label_contiguity
from linproj_pipe.cohort.template_spaces import describe_template
from linproj_pipe.config.schema import Config, Measure
from linproj_pipe.io import templates
from linproj_pipe.io.labels import find_label_files, read_atlas
from linproj_pipe.io.maps import FS_LR_SIZE
from linproj_pipe.io.meshes import read_meshes
from linproj_pipe.io.parcel_names import compact_name, parse_column_name
from linproj_pipe.surface.anatomy import Anatomy, Meshes, Source, SourceKind
from linproj_pipe.surface.atlas import Atlas
from linproj_pipe.surface.feature_space import FeatureSpace
from linproj_pipe.surface.hemispheres import HEMISPHERE_NAMES, Hemispheres, Layout
from linproj_pipe.surface.parcel_space import Parcel, ParcelSpace
from linproj_pipe.utils.errors import InputError, format_list
from linproj_pipe.utils.typing import BoolArray

_FSAVERAGE5_SIZE = templates.FSAVERAGE_SIZES["fsaverage5"]
_DESIKAN = "the built-in Desikan-Killiany atlas"
_ALIASES = {
    "banksofthesuperiortemporalsulcus": "bankssts",
    "banksofsuperiortemporalsulcus": "bankssts",
    "bankssuperiortemporalsulcus": "bankssts",
    "isthmusofcingulate": "isthmuscingulate",
    "insular": "insula",
    # In ENIGMA's tables from which "NA" was deleted.
    "entorhil": "entorhinal",
    "supramargil": "supramarginal",
}
_ABSENT_FROM_DKT = {"bankssts", "frontalpole", "temporalpole"}
# A few names, such as 1, 2 and 4, can match a built-in atlas by chance.
_MIN_MATCHED_PARCELS = 5

type AtlasReader = Callable[[Layout], Atlas | None]


def _normalize_name(name: str) -> str:
    name = re.sub(r"(?<=.)(roi|cortex|gyrus|lobule)$", "", compact_name(name))
    return _ALIASES.get(name, name)


@cache
def _list_desikan_names() -> frozenset[str]:
    return frozenset(name for _, name in templates.load_desikan_atlas(("L",)).regions)


def is_desikan_name(name: str) -> bool:
    """Return whether `name` is a spelling of a region of the Desikan-Killiany atlas."""
    return _normalize_name(name) in _list_desikan_names()


def restore_letter_case(parcel: Parcel) -> Parcel:
    """Return `parcel` in FreeSurfer's letter case, if it has a Desikan-Killiany name."""
    name = parcel.name.casefold()
    return parcel._replace(name=name) if name in _list_desikan_names() else parcel


def find_template(
    config: Config, parcels: Sequence[Parcel], read_own_atlas: AtlasReader
) -> tuple[FeatureSpace | None, list[str]]:
    """Find the vertices of `parcels`, from the config, the files, or a built-in atlas.

    Returns
    -------
    template : FeatureSpace or None
        As in `ParcelSpace`. None if no atlas has most of the parcels.
    notes : list of str

    Raises
    ------
    InputError
        If the setting `atlas` is not on the mesh, or names none of the parcels.
    """
    hemispheres = tuple(side for side in HEMISPHERE_NAMES if side in dict(parcels))
    for description, atlas, size in _generate_atlases(config, hemispheres, read_own_atlas):
        indices = {(side, _normalize_name(name)): i for i, (side, name) in enumerate(parcels, 1)}
        columns = [
            indices.get((side, _normalize_name(parse_column_name(name).parcel.name)), 0)
            for side, name in atlas.regions
        ]
        labels = np.array([0, *columns])[atlas.labels]
        drawn_columns = set(np.unique(labels).tolist())
        undrawn = [parcel for i, parcel in enumerate(parcels, 1) if i not in drawn_columns]
        n_drawn = len(parcels) - len(undrawn)
        if config.atlas and not n_drawn:
            raise InputError(
                f"The atlas {config.atlas} has none of the parcels' names. It has "
                f"{format_list((name for _, name in atlas.regions), 3)}, and the parcels are "
                f"{format_list(parcels, 3)}."
            )
        if not config.atlas and n_drawn < max(_MIN_MATCHED_PARCELS, len(undrawn)):
            continue
        meshes, mesh_source = _load_meshes(config, hemispheres, size)
        layout = {side: len(mesh.coordinates) for side, mesh in meshes.items()}
        if config.atlas:
            check_label_contiguity("atlas", atlas.labels, meshes, layout)
        template_name = None if config.mesh else templates.TEMPLATE_NAMES[size]
        anatomy = Anatomy(is_cortex=not config.mesh, template_name=template_name)
        anatomy.set_defaults(mesh_source, meshes=meshes)
        kind = SourceKind.CONFIG if config.atlas else SourceKind.BUILT_IN
        anatomy.set_defaults(Source(kind, description), atlas=Atlas(labels, [*parcels]))
        notes = []
        if undrawn:
            notes.append(
                f"Analysed, but not drawn, as the atlas lacks them: {format_list(undrawn)}."
            )
        absent = _list_desikan_names() - {_normalize_name(name) for _, name in parcels}
        if description == _DESIKAN and absent == _ABSENT_FROM_DKT:
            notes.append(
                "The parcels are those of the DKT atlas. They are drawn with the Desikan-Killiany "
                "boundaries, which differ slightly."
            )
        return FeatureSpace(layout, "", "", labels > 0, anatomy), notes
    return None, []


def build_parcel_space(
    parcels: Sequence[Parcel], measure: Measure, mask: BoolArray, template: FeatureSpace | None
) -> ParcelSpace:
    """Build the space in which each of `parcels` is a column and a region."""
    anatomy = Anatomy(
        atlas=Atlas(np.arange(1, len(parcels) + 1), [*parcels]),
        is_cortex=bool(template and template.anatomy.is_cortex),
    )
    layout = dict(Counter(parcel.hemisphere for parcel in parcels))
    return ParcelSpace(layout, measure.name, measure.unit, mask, anatomy, template)


def _generate_atlases(
    config: Config, hemispheres: Hemispheres, read_own_atlas: AtlasReader
) -> Iterator[tuple[str, Atlas, int]]:
    """Yield the description, the atlas and the vertex count of its template, by priority."""
    if config.atlas:
        if not hemispheres:
            raise InputError("`atlas` needs parcels with a hemisphere, as in lh_insula.")
        yield "the config", *_read_configured_atlas(config, config.atlas, hemispheres)
    elif hemispheres:
        if atlas := read_own_atlas(dict.fromkeys(hemispheres, FS_LR_SIZE)):
            yield "the CIFTI header", atlas, FS_LR_SIZE
        yield _DESIKAN, templates.load_desikan_atlas(hemispheres), _FSAVERAGE5_SIZE
        yield "the built-in HCP-MMP atlas", templates.load_fs_lr_labels(hemispheres)[1], FS_LR_SIZE


def _read_configured_atlas(
    config: Config, pattern: str, hemispheres: Hemispheres
) -> tuple[Atlas, int]:
    files = find_label_files(pattern, "atlas", dict.fromkeys(hemispheres, 0))
    if config.mesh:
        meshes = _load_meshes(config, hemispheres, 0)[0]
        return read_atlas(files, {side: len(meshes[side].coordinates) for side in meshes}), 0
    with suppress(InputError):  # an unreadable file fails again below
        return read_atlas(files, dict.fromkeys(hemispheres, FS_LR_SIZE)), FS_LR_SIZE
    try:
        return read_atlas(files, dict.fromkeys(hemispheres, _FSAVERAGE5_SIZE)), _FSAVERAGE5_SIZE
    except InputError as error:
        raise InputError(f"{error} An atlas on neither fsaverage nor fs_LR needs `mesh`.") from None


def _load_meshes(config: Config, hemispheres: Hemispheres, size: int) -> tuple[Meshes, Source]:
    if config.mesh:
        files = find_label_files(config.mesh, "mesh", dict.fromkeys(hemispheres, 0))
        meshes = {**read_meshes(path, sides) for sides, path in files.items()}
        if not meshes.keys() >= set(hemispheres):
            raise InputError(f"The mesh {config.mesh} lacks a hemisphere of the parcels.")
        return {side: meshes[side] for side in hemispheres}, Source(SourceKind.CONFIG, "the config")
    load_mesh = templates.load_fs_lr_mesh if size == FS_LR_SIZE else templates.load_fsaverage_mesh
    source = Source(SourceKind.BUILT_IN, describe_template(templates.TEMPLATE_NAMES[size]))
    return {side: load_mesh(side) for side in hemispheres}, source
