"""The mesh, mask and atlas of a cohort."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

import numpy as np

from linproj_pipe.surface.atlas import Atlas
from linproj_pipe.surface.mesh import CorticalSurfaces, Mesh
from linproj_pipe.surface.spatial_order import compute_spatial_order
from linproj_pipe.utils.typing import BoolArray, IntArray

type Meshes = dict[str, Mesh]


class SourceKind(Enum):
    """The kind of origin of a mesh, mask or atlas."""

    CONFIG = auto()
    DIRECTORY = auto()  # of a FreeSurfer template
    BUILT_IN = auto()
    SURFACE_FILES = auto()  # a mesh that is embedded in the first scan's file


@dataclass(frozen=True)
class Source:
    """The origin of a mesh, mask or atlas."""

    kind: SourceKind
    description: str  # shown in the report, so it must contain no path


@dataclass
class Anatomy:
    """The meshes, mask and atlas of a cohort. Each is None if it is unavailable.

    Attributes
    ----------
    meshes : dict of str to Mesh
        The display mesh per hemisphere.
    cortical_surfaces : dict of str to CorticalSurfaces
        The white and pial surfaces per hemisphere.
    mask : (n_vertices,) ndarray of bool
    atlas : Atlas
    sources : dict of str to Source
        The origin of each of the above, by field name.
    is_cortex : bool
        Whether the files identify a template of the cerebral cortex.
    is_fsaverage : bool
        Whether the vertices are those of fsaverage, fsaverage5 or fsaverage6, which are nested.
    template_name : str or None
        The template that the vertices are known to be on, such as "fsaverage5".
    area_scale : float
        The ratio of a typical brain's area to the template's.
    """

    meshes: Meshes | None = None
    cortical_surfaces: dict[str, CorticalSurfaces] | None = None
    mask: BoolArray | None = None
    atlas: Atlas | None = None
    sources: dict[str, Source] = field(default_factory=dict)
    is_cortex: bool = False
    area_scale: float = 1
    is_fsaverage: bool = False
    template_name: str | None = None

    @property
    def is_other_structure(self) -> bool:
        """Whether there is a mesh, and it is not known to be the cortex."""
        return bool(self.meshes) and not self.is_cortex

    @property
    def source_descriptions(self) -> dict[str, str]:
        return {name: source.description for name, source in self.sources.items()}

    @property
    def has_template(self) -> bool:
        """Whether there is a mesh, and it is not an individual subject's."""
        return bool(self.meshes) and self.sources["meshes"].kind is not SourceKind.SURFACE_FILES

    @property
    def surface(self) -> Mesh | None:
        """All hemispheres as one mesh, for areas and coordinates: mid-thickness if available."""
        if not self.meshes:
            return None
        coordinates = [
            self.cortical_surfaces[hemisphere].midthickness
            if self.cortical_surfaces
            else mesh.coordinates
            for hemisphere, mesh in self.meshes.items()
        ]
        offsets = np.cumsum([0, *map(len, coordinates)])
        faces = [
            mesh.faces + offset for mesh, offset in zip(self.meshes.values(), offsets, strict=False)
        ]
        return Mesh(np.vstack(coordinates), np.vstack(faces), area_scale=self.area_scale)

    def order_vertices(self) -> IntArray:
        """Order the vertices of `meshes` so that consecutive ones form compact patches."""
        assert self.meshes
        return compute_spatial_order(mesh.coordinates for mesh in self.meshes.values())

    def set_defaults(self, source: Source, **parts: Any) -> None:
        """Set each field named in `parts` that is still None, and record its `source`."""
        for name, part in parts.items():
            if part is not None and getattr(self, name) is None:
                setattr(self, name, part)
                self.sources[name] = source
