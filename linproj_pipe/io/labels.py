"""Reading masks, atlases and weight maps as one value per vertex."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.loadsave import load

from linproj_pipe.io.annotations import read_annotation
from linproj_pipe.io.cifti import CiftiFile
from linproj_pipe.io.maps import (
    ICOSAHEDRAL_SIZES,
    open_surface,
    resolve_hemispheres,
    split_hemispheres,
)
from linproj_pipe.io.path_patterns import PathPattern
from linproj_pipe.surface.atlas import Atlas
from linproj_pipe.surface.hemispheres import HEMISPHERE_NAMES, Hemispheres
from linproj_pipe.utils.errors import InputError, wrap_read_errors
from linproj_pipe.utils.limits import check_file_size
from linproj_pipe.utils.typing import BoolArray, FloatArray, IntArray
lazy from linproj_pipe.surface.hemispheres import Layout

_NO_REGION = re.compile(r"(?i)^(\?+|background)$|unknown|medial.?wall|corpus.?callosum")

type LabelFiles = dict[Hemispheres, str]


def find_label_files(pattern: str, setting: str, layout: Layout) -> LabelFiles:
    """Return the paths that match `pattern`, by the hemispheres that each file holds.

    `setting` is the config key to name in errors.

    Raises
    ------
    InputError
        If no file or several files match for a hemisphere.
    """
    files = resolve_hemispheres(PathPattern(pattern)).find_single_files(setting)
    if len(layout) == 1 and set(files) == {("L", "R")} and not pattern.endswith(".nii"):
        return {tuple(layout): files["L", "R"]}
    if "{hemi}" in pattern and (missing := layout.keys() - {hemisphere for (hemisphere,) in files}):
        raise InputError(
            f"No file of the {HEMISPHERE_NAMES[missing.pop()]} hemisphere matches {pattern}."
        )
    return {
        hemispheres: path for hemispheres, path in files.items() if layout.keys() & hemispheres
    } or files


def read_mask(files: LabelFiles, layout: Layout) -> BoolArray:
    """Read a mask from a FreeSurfer .label, the regions of an .annot, or a map's non-zero values.

    Returns
    -------
    (n_vertices,) ndarray of bool

    Raises
    ------
    InputError
        If a file is unreadable or does not match `layout`.
    """
    if all(path.endswith(".annot") for path in files.values()):
        return read_atlas(files, layout).labels > 0
    parts = {}
    for hemispheres, path in files.items():
        if path.endswith(".label"):
            parts[hemispheres[0]] = _read_label_mask(path, layout.get(hemispheres[0], 0))
        else:
            parts |= {
                hemisphere: values != 0
                for hemisphere, values in _read_first_map(path, hemispheres).items()
            }
    return np.concatenate(list(_match_layout(parts, files, layout).values()))


def read_weights(files: LabelFiles, layout: Layout) -> FloatArray:
    """Read a weight map from a FreeSurfer .label or any map format.

    Returns
    -------
    (n_vertices,) ndarray of float32
        Zero in a hemisphere that `files` do not cover.

    Raises
    ------
    InputError
        If a file is unreadable, has several maps or does not match `layout`, if a .label's name
        has no hemisphere, or if the weights are all zero or any is infinite.
    """
    parts: dict[str, Any] = {hemisphere: np.zeros(size) for hemisphere, size in layout.items()}
    for hemispheres, path in files.items():
        if path.endswith(".label"):
            if len(hemispheres) > 1:
                raise InputError(
                    f"The name of {path} doesn't say its hemisphere. Add lh or rh to it."
                )
            parts[hemispheres[0]] = _read_label_mask(
                path, layout.get(hemispheres[0], 0), allow_finer=False
            )
            continue
        if len(open_surface(path, hemispheres).names) > 1:
            raise InputError(f"{path} holds several maps. Save the weights in a separate file.")
        has_both = len(files) == 1 and _has_both_hemispheres(path, layout)
        parts |= _read_first_map(path, tuple(layout) if has_both else hemispheres)
    weights = np.concatenate(list(_match_layout(parts, files, layout, allow_finer=False).values()))
    if not weights.any() or np.abs(weights).max() > 1e30:
        raise InputError(f"The weights in {next(iter(files.values()))} are all zero, or infinite.")
    return weights.astype(np.float32)


def _has_both_hemispheres(path: str, layout: Layout) -> bool:
    """Test the content, because a name such as left_hand or R2 need not denote a hemisphere."""
    with suppress(InputError):
        sizes = {
            hemisphere: len(values)
            for hemisphere, values in _read_first_map(path, ("L", "R")).items()
        }
        return layout.items() <= sizes.items()
    return False


def read_atlas(files: LabelFiles, layout: Layout) -> Atlas:
    """Read an .annot, .label.gii, .dlabel.nii, or any map of integers with 0 for no region.

    Raises
    ------
    InputError
        If a file is unreadable, has non-integer values or does not match `layout`.
    """
    codes: dict[str, Any] = {}
    names: dict[str, dict[int, str]] = {}
    for hemispheres, path in files.items():
        with wrap_read_errors(path, "an atlas"):
            if path.endswith(".annot"):
                entries, label_names = read_annotation(path)
                codes |= split_hemispheres(path, entries, hemispheres)
            else:
                codes |= _read_first_map(path, hemispheres)
                label_names = _read_label_table(path)
        if any((codes[hemisphere] % 1).any() for hemisphere in hemispheres):
            raise InputError(f"{path} is not an atlas: its values are not whole numbers.")
        names |= dict.fromkeys(hemispheres, label_names)
    return build_atlas(_match_layout(codes, files, layout), names)


def build_atlas(codes: dict[str, Any], names: dict[str, dict[int, str]]) -> Atlas:
    """Number the regions consecutively across hemispheres, so that none spans both.

    Parameters
    ----------
    codes : dict of str to (n_vertices,) ndarray
        The label code of each vertex, per hemisphere.
    names : dict of str to dict of int to str
        The name of each code, per hemisphere. An unnamed positive code is named by its number.
        Names such as "unknown" and "medial wall" give no region.
    """
    parts, regions = [], list[tuple[str, str]]()
    for hemisphere, values in codes.items():
        unique_codes, inverse = np.unique(values.astype(int), return_inverse=True)
        region_numbers = np.zeros(len(unique_codes), np.int32)
        for index, code in enumerate(unique_codes.tolist()):
            name = names[hemisphere].get(code, str(code) if code > 0 else "unknown")
            if name and not _NO_REGION.search(name):
                regions.append((hemisphere, name))
                region_numbers[index] = len(regions)
        parts.append(region_numbers[inverse])
    return Atlas(np.concatenate(parts), regions)


def _read_first_map(path: str, hemispheres: Hemispheres) -> dict[str, Any]:
    maps = open_surface(path, hemispheres).read_map(0)
    return {hemisphere: np.nan_to_num(values) for hemisphere, values in maps.items()}


def _read_label_table(path: str) -> dict[int, str]:
    if path.endswith(".dlabel.nii"):
        return CiftiFile(path).label_names
    if path.endswith((".gii", ".gii.gz")):
        image: Any = load(path)
        return dict(image.labeltable.get_labels_as_dict())
    return {}


def read_label_points(path: str) -> tuple[IntArray, FloatArray]:
    """Read a FreeSurfer .label file.

    Returns
    -------
    vertices : (n_points,) ndarray of int
    coordinates : (n_points, 3) ndarray

    Raises
    ------
    InputError
        If the file is unreadable or truncated.
    """
    with wrap_read_errors(path, "a FreeSurfer label"):
        check_file_size(Path(path))
        _, declared_count, *lines = Path(path).read_text("latin-1").rstrip().splitlines()
        if not 0 < int(declared_count) <= len(lines):
            raise ValueError(f"it declares {int(declared_count):,} vertices and has {len(lines):,}")
        rows = np.loadtxt(lines, usecols=range(4), ndmin=2)
    return rows[:, 0].astype(int), rows[:, 1:]


def _read_label_mask(path: str, size: int, allow_finer: bool = True) -> BoolArray:
    """Return a mask of shape (size,). A .label does not record its mesh's vertex count."""
    vertices = read_label_points(path)[0]
    limit = ICOSAHEDRAL_SIZES[-1] if allow_finer and size in ICOSAHEDRAL_SIZES else size
    if vertices.max() >= limit:
        raise InputError(
            f"{path} lists vertex {vertices.max():,}, but the scans have only "
            f"{size:,} vertices per hemisphere."
        )
    return np.isin(np.arange(size), vertices)


def _match_layout(
    parts: dict[str, Any], files: LabelFiles, layout: Layout, allow_finer: bool = True
) -> dict[str, Any]:
    """Return each hemisphere's values at the vertex count in `layout`.

    With `allow_finer`, a map on a finer icosahedral mesh is truncated, because the vertices of a
    coarser mesh are a prefix of it.
    """
    path = next(iter(files.values()))
    for hemisphere, size in layout.items():
        if hemisphere not in parts:
            raise InputError(f"{path} covers one hemisphere only. Put {{hemi}} in its path.")
        actual_size = len(parts[hemisphere])
        is_finer = actual_size > size and {actual_size, size} <= set(ICOSAHEDRAL_SIZES)
        if actual_size != size and not (allow_finer and is_finer):
            raise InputError(
                f"{path} has {actual_size:,} vertices per hemisphere, and the scans {size:,}."
            )
    return {hemisphere: parts[hemisphere][:size] for hemisphere, size in layout.items()}
