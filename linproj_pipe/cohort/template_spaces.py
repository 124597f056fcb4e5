"""Identification of cortical templates by file name, and scaling of their surface area."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from linproj_pipe.io.maps import FS_LR_SIZE, ICOSAHEDRAL_SIZES
from linproj_pipe.io.templates import FS_LR_NAME, load_fs_lr_labels
from linproj_pipe.surface.mesh import CorticalSurfaces, Mesh

# In mm² per hemisphere. Averaging removes folds, so a template has less area than its subjects.
MEAN_WHITE_AREA = 82_219  # the mean of fsaverage's subjects, which FreeSurfer scales it to
MEAN_MIDTHICKNESS_AREA = 88_870  # the mean of HCP's subjects, without the medial wall


@dataclass(frozen=True)
class TemplateSpace:
    """A cortical template that file names identify.

    Attributes
    ----------
    name : str
        Display name.
    file_name_regex : str
        Searched for in the name of a surface file.
    vertex_counts : tuple of int
        The possible numbers of vertices per hemisphere.
    mask_example : str or None
        A mask to suggest, if the producing software writes values on the medial wall.
    """

    name: str
    file_name_regex: str
    vertex_counts: tuple[int, ...]
    mask_example: str | None = None


_SPACES = (
    TemplateSpace("CIVET", r"_rsl_.*\.txt$", (40_962, 163_842), "CIVET's mask or AAL atlas"),
    TemplateSpace(
        "CAT12",
        r"(mesh|[lr]h)\..+\.resampled\.",
        (163_842,),
        "CAT12's atlases_surfaces/{hemi}.aparc_DK40.freesurfer.annot",
    ),
    TemplateSpace(
        "fs_LR", r"(?i)fs_?LR", (59_292, 163_842), "HCP's {hemi}.atlasroi of the same density"
    ),
    TemplateSpace("fsaverage", r"(?i)fsaverage", ICOSAHEDRAL_SIZES),
)


def find_named_space(path: str, vertex_count: int) -> TemplateSpace | None:
    """Return the first space that matches the file name and the per-hemisphere `vertex_count`."""
    file_name = Path(path).name
    for space in _SPACES:
        if vertex_count in space.vertex_counts and re.search(space.file_name_regex, file_name):
            return space
    return None


def compute_area_scale(meshes: Iterable[Mesh], target_area: float) -> float:
    """Return the factor that scales the mean area of `meshes` to `target_area`."""
    areas = [mesh.area for mesh in meshes]
    return target_area * len(areas) / sum(areas)


def compute_cortex_scale(cortical_surfaces: Mapping[str, CorticalSurfaces]) -> float:
    """Return the ratio of a typical brain's area to that of a FreeSurfer or fs_LR 32k average."""
    white_meshes = [surfaces.white for surfaces in cortical_surfaces.values()]
    if len(white_meshes[0].coordinates) != FS_LR_SIZE:
        return compute_area_scale(white_meshes, MEAN_WHITE_AREA)
    cortex_meshes = []
    for hemisphere, surfaces in cortical_surfaces.items():
        faces = surfaces.white.faces
        is_cortex_face = load_fs_lr_labels((hemisphere,))[0][faces].all(axis=1)
        cortex_meshes.append(Mesh(surfaces.midthickness, faces[is_cortex_face]))
    return compute_area_scale(cortex_meshes, MEAN_MIDTHICKNESS_AREA)


def describe_template(name: str) -> str:
    """Return the description of a built-in template as a source."""
    return f"HCP's {name} template" if name == FS_LR_NAME else f"the {name} template"
