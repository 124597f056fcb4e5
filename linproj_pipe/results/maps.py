"""Vertex maps as GIFTI files with BIDS-style names, one per hemisphere."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
lazy from nibabel.freesurfer.mghformat import MGHImage
lazy from nibabel.gifti.gifti import GiftiDataArray, GiftiImage, GiftiMetaData
lazy from nibabel.loadsave import load

from linproj_pipe.surface.hemispheres import HEMISPHERE_NAMES
from linproj_pipe.utils.typing import FloatArray
lazy from linproj_pipe.stats.result import Result


def collect_maps(result: Result) -> dict[str, FloatArray]:
    """Return every map of `result`, of shape (n_features,), by its BIDS-style entities."""
    p_maps = {
        "stat-p": result.p,
        "stat-q": result.q,
        "stat-p_desc-fwer": result.p_fwer,
        **({"stat-p_desc-fwerWithin": result.p_fwer_within} if result.measure else {}),
        "stat-p_desc-ols": result.p_ols,
        "stat-q_desc-ols": result.q_ols,
        **{f"stat-p_desc-{name}": p for name, p in result.p_cluster_maps.items()},
    }
    signed_maps = {
        "stat-effect": result.slope,
        "stat-se": result.se,
        "stat-effect_desc-ciLow": result.slope_interval[0],
        "stat-effect_desc-ciHigh": result.slope_interval[1],
        **(
            {"stat-r": result.z / np.sqrt(result.dof)} if result.d is None else {"stat-d": result.d}
        ),
        **({} if result.weights is None else {"stat-weight": result.weights}),
        "stat-t_desc-ols": result.t,
        "stat-effect_desc-ols": result.slope,
    }
    maps = {
        "stat-z": result.z,
        **({"stat-F_desc-ols": result.f} if result.term.is_joint else signed_maps),
        **({} if result.tfce is None else {"stat-tfce": result.tfce}),
        # Clip p so that it does not underflow to 0 in float32.
        **{name: np.maximum(p, np.finfo(np.float32).tiny) for name, p in p_maps.items()},
        **{format_thresholded_name(*key): z for key, z in result.thresholded.items()},
        **{
            f"stat-cluster_desc-{name}": np.where(result.mask, clusters.labels, np.nan)
            for name, clusters in result.clusters.items()
        },
        **{format_direction_name(*key): values for key, values in result.direction_maps.items()},
    }
    if not result.parametric.n_subjects:
        maps = {name: values for name, values in maps.items() if not name.endswith("desc-ols")}
    return maps


def write_map(directory: Path, name: str, maps: Mapping[str, FloatArray]) -> None:
    """Write one GIFTI file per hemisphere of `maps`, each (n_hemisphere_vertices,)."""
    directory.mkdir(exist_ok=True)
    for hemisphere, values in maps.items():
        image = build_gifti_map(values.astype(np.float32), hemisphere, name)
        image.to_filename(_get_map_path(directory, hemisphere, name))


def write_mgh_map(directory: Path, name: str, maps: Mapping[str, FloatArray]) -> None:
    """Write `maps` as MGH files. FreeSurfer's tools expect no NaN, so it becomes a null value."""
    directory.mkdir(exist_ok=True)
    null_value = 1 if re.match(r"stat-[pq](_|$)", name) else 0
    for hemisphere, values in maps.items():
        volume = np.nan_to_num(values, nan=null_value).astype(np.float32)[:, None, None]
        path = _get_map_path(directory, hemisphere, name, ".mgh")
        MGHImage(volume, np.eye(4)).to_filename(path)


def find_maps(directory: Path) -> tuple[list[str], list[str]]:
    """Return the hemispheres and the names of the maps in `directory`."""
    paths = sorted(directory.glob("hemi-*_statmap.shape.gii"))
    entities = [path.name.removeprefix("hemi-").rpartition("_")[0].partition("_") for path in paths]
    return [*{x[0]: None for x in entities}], [*{x[2]: None for x in entities}]


def read_map(directory: Path, name: str, hemispheres: Iterable[str]) -> dict[str, FloatArray]:
    """Read one vertex map.

    Parameters
    ----------
    directory : Path
        The maps/ directory of an analysis.
    name : str
        The BIDS-style entities that follow `hemi`, such as "stat-z".
    hemispheres : iterable of str

    Returns
    -------
    dict of str to (n_hemisphere_vertices,) ndarray
        The values of each hemisphere.
    """
    images: dict[str, Any] = {
        hemisphere: load(_get_map_path(directory, hemisphere, name)) for hemisphere in hemispheres
    }
    return {hemisphere: image.darrays[0].data for hemisphere, image in images.items()}


def format_thresholded_name(threshold_name: str, operator: str) -> str:
    """Return the name of a thresholded z map, such as "stat-z_desc-fwerHard"."""
    return f"stat-z_desc-{threshold_name}{operator.title()}"


def format_direction_name(basis: str, selection: str) -> str:
    """Return the name of a direction's loading map. `selection` is "first" or "strongest"."""
    return f"stat-loading_desc-{basis}{selection.title()}"


def build_gifti_map(values: FloatArray, hemisphere: str, name: str) -> GiftiImage:
    """Build a GIFTI shape image of one hemisphere.

    Parameters
    ----------
    values : (n_hemisphere_vertices,) ndarray
    hemisphere : {"L", "R", "none"}
    name : str
        Stored in the metadata of the data array.
    """
    array = GiftiDataArray(values, "NIFTI_INTENT_SHAPE", meta=GiftiMetaData(Name=name))
    side = HEMISPHERE_NAMES.get(hemisphere, "").title()
    metadata = GiftiMetaData(AnatomicalStructurePrimary=f"Cortex{side}" if side else "Other")
    return GiftiImage(meta=metadata, darrays=[array])


def _get_map_path(directory: Path, hemisphere: str, name: str, suffix: str = ".shape.gii") -> Path:
    return directory / f"hemi-{hemisphere}_{name}_statmap{suffix}"
