"""Content hashes that recognise a scan in another study, whatever its ID or file format.

A surface has one hash per hemisphere. Two studies can analyse different parcels, so a scan of
parcels has one hash of the form `name=value,name=value`, and is compared on the shared names.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from linproj_pipe.surface.feature_space import FeatureSpace
from linproj_pipe.surface.hemispheres import Layout, split_by_hemisphere
from linproj_pipe.surface.parcel_space import Parcel, ParcelSpace
from linproj_pipe.utils.errors import InputError, format_list
from linproj_pipe.utils.typing import FloatArray

# Every fsaverage mesh starts with these vertices.
_N_HASHED_VERTICES = 642
_MAX_HASHED_PARCELS = 100
# With fewer, different subjects could have equal values.
_MIN_DISTINCT_VALUES, _MIN_SHARED_PARCELS = 12, 8


def index_hashed_parcels(space: FeatureSpace) -> dict[str, int]:
    """Return the columns of the parcels to hash, by the hash of their name. Empty for vertices."""
    if not isinstance(space, ParcelSpace):
        return {}
    columns = [
        (_hash_bytes(" ".join(Parcel(*region).key).encode(), 6), index)
        for index, region in enumerate(space.regions)
        if space.mask[index]
    ]
    return dict(sorted(columns)[:_MAX_HASHED_PARCELS])


def hash_scan(row: FloatArray, layout: Layout, parcel_columns: Mapping[str, int]) -> list[str]:
    """Hash the `parcel_columns` of `row`, (n_features,), or each hemisphere's first vertices."""

    def normalise(values: FloatArray) -> FloatArray:
        normalised: FloatArray = np.nan_to_num(values.astype("<f4"))
        return normalised

    if parcel_columns:
        items, values = parcel_columns.items(), normalise(row)
        return [",".join(f"{name}={_hash_bytes(values[i].tobytes(), 4)}" for name, i in items)]
    prefixes = [
        normalise(x[:_N_HASHED_VERTICES]) for x in split_by_hemisphere(row, layout).values()
    ]
    parts = [part for part in prefixes if len(np.unique(part)) >= _MIN_DISTINCT_VALUES]
    return [f"h{_hash_bytes(part.tobytes(), 20)}" for part in parts or [normalise(row)]]


def can_compare_scans(discovery_hashes: Sequence[str], space: FeatureSpace) -> bool:
    """Return whether `check_scans_are_new` can recognise the discovery's scans in `space`."""
    names = _get_parcel_hashes(discovery_hashes[0]).keys() & index_hashed_parcels(space).keys()
    return not isinstance(space, ParcelSpace) or len(names) >= _MIN_SHARED_PARCELS


def check_scans_are_new(
    hashes_by_label: Mapping[str, list[str]], discovery_name: str, discovery_hashes: Sequence[str]
) -> None:
    """Raise InputError if a scan of a replication was in its discovery."""
    if not (discovery_hashes and hashes_by_label):
        return
    first_hashes = discovery_hashes[0], next(iter(hashes_by_label.values()))[0]
    earlier, current = map(_get_parcel_hashes, first_hashes)
    names = sorted(earlier.keys() & current.keys())

    def restrict_hashes(hashes: Iterable[str]) -> set[str]:
        if len(names) < _MIN_SHARED_PARCELS:
            return {*hashes}
        return {"".join(map(_get_parcel_hashes(text).__getitem__, names)) for text in hashes}

    known_hashes = restrict_hashes(discovery_hashes)
    if labels := sorted(
        label for label, hashes in hashes_by_label.items() if known_hashes & restrict_hashes(hashes)
    ):
        raise InputError(
            f"The replication of {discovery_name} has {len(labels):,} of its scans: "
            f"{format_list(labels)}. Leave them out with `subset` or `exclude`."
        )


def _get_parcel_hashes(text: str) -> dict[str, str]:
    return dict(item.split("=") for item in text.split(",") if "=" in item)


def _hash_bytes(content: bytes, n_digits: int) -> str:
    return hashlib.sha256(content).hexdigest()[:n_digits]
