"""The maps that `analyse` takes, and the feature space that they and its other arguments define."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from linproj_pipe.api import anatomy as anatomy_arguments
from linproj_pipe.api import arguments
from linproj_pipe.api.anatomy import get_parts, is_surface_image, join_image
from linproj_pipe.cohort.measures import parse_measure, set_default_unit
from linproj_pipe.config.schema import THICKNESS, Config, Measure
from linproj_pipe.io.maps import FS_LR_SIZE
from linproj_pipe.io.parcel_names import parse_column_name
from linproj_pipe.io.templates import TEMPLATE_NAMES, load_fs_lr_mesh, load_fsaverage_mesh
from linproj_pipe.matrix.chunked import MatrixValues
from linproj_pipe.stats.options import THICKNESS_NAMES, ClusterOptions
from linproj_pipe.stats.projection.weights import WeightMaps
from linproj_pipe.stats.spatial_options import SpatialOptions
from linproj_pipe.surface.anatomy import Meshes, Source, SourceKind
from linproj_pipe.surface.feature_space import FeatureSpace
from linproj_pipe.surface.hemispheres import HEMISPHERE_NAMES, NO_HEMISPHERE, Layout
from linproj_pipe.surface.parcel_space import Parcel, ParcelSpace
from linproj_pipe.surface.spatial_order import compute_spatial_order
from linproj_pipe.utils.errors import InputError, format_list
from linproj_pipe.utils.typing import BoolArray, IntArray
lazy from linproj_pipe.cohort.parcels.atlases import (
    build_parcel_space,
    find_template,
    restore_letter_case,
)

# A data frame with more columns holds vertices.
_MAX_PARCELS = 2000


@dataclass(frozen=True)
class Maps:
    """The maps of a call.

    Attributes
    ----------
    values : (n_rows, n_features) ndarray or dask.array.Array
    space : FeatureSpace
        Its one hemisphere is `NO_HEMISPHERE` unless an argument says which vertices are left.
    region_numbers : (n_features,) ndarray or None
        The labels of the result's regions, if they differ from those of the space's atlas.
    source_meshes : dict of str to Mesh, or None
        The caller's own meshes, for the images of the result.
    """

    values: MatrixValues
    space: FeatureSpace
    region_numbers: IntArray | None = None
    source_meshes: Meshes | None = None

    @cached_property
    def vertex_order(self) -> IntArray | None:
        """An order that speeds up the null draws. A wrong guess of the mesh changes no result."""
        anatomy, size = self.space.anatomy, self.space.n_features / 2
        if not isinstance(self.values, np.ndarray):  # a Dask array is read in its own order
            return None
        if anatomy.meshes:
            return anatomy.order_vertices()
        return _order_template_vertices(int(size)) if size in TEMPLATE_NAMES else None

    def build_spatial_options(
        self, projections: Any, cluster_tests: ClusterOptions
    ) -> SpatialOptions:
        """Convert `projections`, and check that `cluster_tests` have a mesh."""
        space = self.space
        if cluster_tests.methods and not space.anatomy.meshes:
            raise InputError("clusters needs a mesh, but mesh is None.")
        if isinstance(projections, dict):
            projections = {
                name: join_image(f"The projection {name!r}", weights, space.layout)
                for name, weights in projections.items()
            }
        weights = arguments.convert_weight_maps(
            {} if projections is None else projections, space.n_features
        )
        spatial = SpatialOptions.from_feature_space(space, weights, cluster_tests)
        if self.region_numbers is None:
            return spatial
        return replace(spatial, regions=WeightMaps.from_atlas(self.region_numbers))


def convert_maps(
    maps: Any, mesh: Any, mask: Any, atlas: Any, measure: str | None, unit: str | None
) -> Maps:
    """Convert the arguments of `analyse` that have the same names.

    Raises
    ------
    InputError
        If an argument is invalid, or they differ in their vertices.
    """
    values, layout, image_mesh = convert_images(maps)
    headers = list(maps.columns) if hasattr(maps, "iloc") else []
    has_names = 0 < len(headers) <= _MAX_PARCELS and all(isinstance(x, str) for x in headers)
    if has_names and mesh is None and atlas is None:
        parcels, named_measure = _parse_parcels(headers)
        selected = _select_measure(measure, unit, named_measure or THICKNESS)
        named = find_parcel_space(parcels, selected, arguments.convert_mask(mask, len(parcels)))
        if not (measure or named_measure or named.anatomy.is_cortex):
            unknown = _select_measure(None, unit, Measure(name="value"))
            named = replace(named, measure=unknown.name, unit=unknown.unit)
        return Maps(values, named)

    mesh = image_mesh if mesh is None else mesh
    atlas_template = anatomy_arguments.find_atlas_template(atlas, layout)
    anatomy, layout = anatomy_arguments.convert_anatomy(
        atlas_template if mesh is None else mesh, layout
    )
    numbers = None
    if atlas_template and not anatomy.atlas:
        template, layout = anatomy_arguments.convert_anatomy(atlas_template, layout)
        anatomy.atlas = template.atlas
        if anatomy.meshes and NO_HEMISPHERE in anatomy.meshes:
            anatomy.meshes = anatomy_arguments.convert_anatomy(mesh, layout)[0].meshes
    elif atlas is not None and not atlas_template:
        anatomy.atlas, numbers = anatomy_arguments.convert_atlas(atlas, layout)
    mask_values = arguments.convert_mask(
        anatomy.mask if mask is None else join_image("mask", mask, layout), values.shape[1]
    )
    if mask is not None:
        anatomy.sources["mask"] = Source(SourceKind.CONFIG, "the arguments")
    default = (
        Measure(name="thickness", unit=THICKNESS.unit) if anatomy.is_other_structure else THICKNESS
    )
    selected = _select_measure(measure, unit, default)
    space = FeatureSpace(layout, selected.name, selected.unit, mask_values, anatomy)
    return Maps(values, space, numbers, anatomy_arguments.convert_meshes(mesh))


def convert_images(maps: Any) -> tuple[MatrixValues, Layout, Any]:
    """Convert an array, a SurfaceImage or a list of those to rows, a layout and any mesh."""
    images = maps if isinstance(maps, list | tuple) else [maps]
    if not (images and all(map(is_surface_image, images))):
        values = arguments.convert_matrix(maps)
        return values, {NO_HEMISPHERE: values.shape[1]}, None
    all_parts = [get_parts(image.data.parts) for image in images]
    layouts = [{side: len(part) for side, part in parts.items()} for parts in all_parts]
    if any(layout != layouts[0] for layout in layouts):
        raise InputError("The images differ in their vertices. Resample them to one mesh.")
    rows = [np.concatenate([*parts.values()]).T for parts in all_parts]
    return arguments.convert_matrix(np.vstack(rows)), layouts[0], images[0].mesh


def find_parcel_space(parcels: Sequence[Parcel], measure: Measure, mask: BoolArray) -> ParcelSpace:
    """Build the space of `parcels`, on the built-in atlas that has their names, if there is one."""
    template, _ = find_template(Config.model_construct(), parcels, lambda _: None)
    return build_parcel_space(parcels, measure, mask, template)


@cache
def _order_template_vertices(size: int) -> IntArray:
    load_mesh = (
        load_fs_lr_mesh if size == FS_LR_SIZE else partial(load_fsaverage_mesh, n_vertices=size)
    )
    return compute_spatial_order(load_mesh(side).coordinates for side in HEMISPHERE_NAMES)


def _parse_parcels(headers: list[str]) -> tuple[list[Parcel], Measure | None]:
    columns = list(map(parse_column_name, headers))
    if summaries := [column.header for column in columns if column.is_summary]:
        raise InputError(
            f"These columns of thickness are not parcels: {format_list(summaries)}. Drop them."
        )
    if len(measures := {column.measure for column in columns if column.measure}) > 1:
        raise InputError(
            f"thickness has columns of {format_list(sorted(measures))}. Select one measure."
        )
    parcels = [restore_letter_case(column.parcel) for column in columns]
    counts = Counter(parcel.key for parcel in parcels)
    if duplicates := [x.header for x in columns if counts[x.parcel.key] > 1]:
        raise InputError(f"These columns of thickness name one parcel: {format_list(duplicates)}.")
    name = next(iter(measures), None)
    return parcels, (parse_measure(name) or Measure(name=name)) if name else None


def _select_measure(name: str | None, unit: str | None, default: Measure) -> Measure:
    if name and name.casefold() in THICKNESS_NAMES:
        default = Measure(name=name, unit=THICKNESS.unit)
    elif name:
        default = set_default_unit(Measure(name=name))
    return Measure(name=default.name, unit=unit or default.unit)
