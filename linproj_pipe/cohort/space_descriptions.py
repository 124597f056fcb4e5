"""The keys of model.json that the feature space determines."""

import re
from pathlib import Path

from linproj_pipe.design.description_schema import (
    AnatomyDescription,
    DesignDescription,
    ModelDescription,
)
from linproj_pipe.io.templates import FS_LR_NAME
from linproj_pipe.surface.anatomy import Anatomy, SourceKind
from linproj_pipe.surface.feature_space import FeatureSpace

# FreeSurfer's, CAT12's and CIVET's spellings.
_FILE_SMOOTHING = re.compile(
    r"(?:fwhm-?|^s(?=\d+(?:mm)?\.[a-z])|_native_\w+_(?=[\d.]+mm[_.]))(\d+(?:[.p]\d+)?)"
)


def describe_model(
    design: DesignDescription, space: FeatureSpace, path_pattern: str = ""
) -> ModelDescription:
    """Complete model.json, for one measure that is neither resampled nor a replication."""
    return {
        **design,
        "parent": None,
        "measure_name": None,
        "replicates": None,
        "hemisphere": space.single_hemisphere,
        "measure": {"name": space.measure, "unit": space.unit},
        "features": space.vocabulary.plural,
        "structure": space.structure,
        "is_rescaled": space.anatomy.area_scale != 1,
        "template": None,
        "conserves_total": False,
        "anatomy": _describe_anatomy(space, path_pattern),
    }


def _describe_anatomy(space: FeatureSpace, path_pattern: str) -> AnatomyDescription:
    anatomy, match = space.anatomy, _FILE_SMOOTHING.search(Path(path_pattern).name)
    return {
        "template": space.display_space.anatomy.template_name,
        "mask": _name_mask(anatomy),
        "atlas": anatomy.atlas.identify_name() if anatomy.atlas else None,
        "coordinates": _name_coordinates(anatomy),
        "file_smoothing": float(match[1].replace("p", ".")) if match else None,
    }


def _name_mask(anatomy: Anatomy) -> str | None:
    if not (source := anatomy.sources.get("mask")):
        return None
    if source.kind is SourceKind.BUILT_IN:
        is_hcp = anatomy.template_name == FS_LR_NAME
        return "HCP's cortex mask" if is_hcp else "the union of the Desikan-Killiany regions"
    return "FreeSurfer's cortex label" if source.kind is SourceKind.DIRECTORY else "a custom mask"


def _name_coordinates(anatomy: Anatomy) -> str | None:
    if not anatomy.cortical_surfaces:
        return "the mesh as given, in its own space" if anatomy.meshes else None
    if anatomy.template_name == FS_LR_NAME:
        return "HCP's S1200 average mid-thickness surface, in MNI152 space"
    space_name = "MNI305 space" if anatomy.is_fsaverage else "its own space"
    return (
        f"the mid-thickness surface of {anatomy.template_name or 'the template'}, in {space_name}"
    )
