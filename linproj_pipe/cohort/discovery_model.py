"""Reading an earlier analysis for `replicates`, and checking that this one can replicate it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
lazy from scipy.spatial import KDTree

from linproj_pipe.cohort.plan import Discovery, PendingDiscovery
from linproj_pipe.cohort.scan_hashes import can_compare_scans
from linproj_pipe.design.columns import normalize_level
from linproj_pipe.design.description_schema import (
    DesignDescription,
    FactorDescription,
    format_result_name,
    list_factors,
)
from linproj_pipe.design.model import Model
from linproj_pipe.design.predictor_schema import (
    PREDICTOR_FORMAT,
    PREDICTOR_NAME,
    PredictorDescription,
)
from linproj_pipe.design.units import ResamplingUnits
from linproj_pipe.io.maps import open_surface
from linproj_pipe.io.templates import load_fsaverage_sphere
from linproj_pipe.io.tsv_json import get_column, read_json, read_rows, read_tsv
from linproj_pipe.stats.options import THICKNESS_NAMES
from linproj_pipe.surface.feature_space import FeatureSpace
from linproj_pipe.surface.parcel_space import Parcel, ParcelSpace
from linproj_pipe.utils.errors import InputError, format_list, wrap_read_errors
from linproj_pipe.utils.typing import FloatArray

_BOOLEAN_CODES = dict.fromkeys(("no", "n", "false"), "0") | dict.fromkeys(("yes", "y", "true"), "1")


def read_discovery(
    setting: str, measure_name: str | None, model: DesignDescription, space: FeatureSpace
) -> Discovery:
    """Read the analysis at the path `setting`, and carry its maps to `space`.

    With several measures, each reads the discovery's directory of the same measure name.

    Raises
    ------
    InputError
        If it has no saved model, or its measure, features or tested term differ from `model`'s.
    """
    _check_single_column(model)
    path = os.path.expanduser(setting)  # noqa: PTH111 (Path.expanduser raises for ~x)
    directory = Path(format_result_name(str(Path(path)), measure_name))
    predictor = _read_predictor(directory)
    names = {name.casefold() for name in (predictor["measure"]["name"], space.measure)}
    if len(names) > 1 and not names <= set(THICKNESS_NAMES):
        raise InputError(
            f"{directory} analysed {predictor['measure']['name']}, and this study analyses "
            f"{space.measure}. If they are the same measure, set `measure` to the first."
        )
    if predictor["features"] != space.vocabulary.plural:
        raise InputError(
            f"{directory} analysed {predictor['features']}, and this study has "
            f"{space.vocabulary.plural}."
        )
    notes = list(_compare_terms(predictor["factors"], predictor["change"], model))
    with wrap_read_errors(directory, "the results of an analysis"):
        read_maps = _read_parcels if isinstance(space, ParcelSpace) else _read_vertices
        weights, z, weight_fraction = read_maps(directory, predictor, space)
        hashes = _read_scan_hashes(directory)
    if not np.any(weights[space.mask]):
        raise InputError(
            f"{directory} and this study share no analysed {space.vocabulary.singular}."
        )
    if not hashes or not can_compare_scans(hashes, space):
        cause = (
            "The two studies share too few parcels"
            if hashes
            else f"The discovery's qc/{directory.resolve().name}_scores.tsv is absent"
        )
        notes.append(
            f"{cause}, so scans that are in both cohorts could not be looked for. They would "
            "invalidate the replication."
        )
    return Discovery(directory.name, predictor, weights, z, weight_fraction, hashes, notes)


def plan_discovery(
    name: str, discovery: Model, replication: Model, units: ResamplingUnits
) -> PendingDiscovery:
    """Check that `replication` can replicate `discovery`, the analysis `name` of the same config.

    Raises
    ------
    InputError
        If they test different kinds of term, or share a subject or family.
    """
    earlier, model = discovery.description, replication.description
    _check_single_column(earlier)
    _check_single_column(model)
    notes = list(_compare_terms(list_factors(earlier), earlier["change"], model))
    earlier_units = {units.labels[row] for row in discovery.rows}
    if shared := {units.subjects[x] for x in replication.rows if units.labels[x] in earlier_units}:
        raise InputError(
            f"A replication needs new subjects, but {name} has these or their relatives: "
            f"{format_list(sorted(shared))}. Give each analysis its own `subset`."
        )
    return PendingDiscovery(name, notes)


def _check_single_column(model: DesignDescription) -> None:
    if model["is_joint"]:
        raise InputError("`replicates` needs one tested column. Name two groups in `contrast`.")


def _read_predictor(directory: Path) -> PredictorDescription:
    if not (path := directory / PREDICTOR_NAME).is_file():
        others = sorted(other.parent.name for other in directory.parent.glob(f"*/{PREDICTOR_NAME}"))
        raise InputError(
            f"`replicates` needs the results of an analysis of one tested column, but {path} does "
            "not exist. Run the discovery first, with this version."
            + f" These analyses can be replicated: {format_list(others)}."
            * bool(others)
        )
    with wrap_read_errors(path, "a saved model"):
        predictor: PredictorDescription = read_json(path)
        if predictor["format"] > PREDICTOR_FORMAT:
            raise InputError(f"{path} is from a later version of linproj-pipe. Upgrade this one.")
        if missing_keys := PredictorDescription.__required_keys__ - predictor.keys():
            raise InputError(f"{path} lacks {format_list(sorted(missing_keys))}. Restore it.")
    return predictor


def _compare_terms(
    earlier_factors: list[FactorDescription],
    earlier_change: list[str] | None,
    model: DesignDescription,
) -> Iterator[str]:
    """Yield a note per name that differs, and raise InputError if the direction could differ."""
    factors = list_factors(model)
    earlier_names = [factor["phenotype"] for factor in earlier_factors]
    if len(factors) != len(earlier_factors) or bool(earlier_change) != bool(model["change"]):
        tested = " × ".join(earlier_names) or "one sample"
        raise InputError(
            f"The discovery tested {tested}, {'with' if earlier_change else 'without'} "
            "`change`. Test the same kind of term."
        )

    def score_order(ordered: list[FactorDescription]) -> tuple[int, int, int]:
        """Count the matches of kind, of name and of levels."""
        pairs = list(zip(earlier_factors, ordered, strict=True))
        return (
            sum(bool(x["contrast"]) == bool(y["contrast"]) for x, y in pairs),
            sum(x["phenotype"].casefold() == y["phenotype"].casefold() for x, y in pairs),
            sum(len({*(x["contrast"] or ())} & {*(y["contrast"] or ())}) for x, y in pairs),
        )

    factors = max(factors, factors[::-1], key=score_order)  # a product is the same in either order
    for earlier, factor in zip(earlier_factors, factors, strict=True):
        if bool(earlier["contrast"]) != bool(factor["contrast"]):
            kind = "two groups" if earlier["contrast"] else "a number"
            raise InputError(f"The discovery tested {earlier['phenotype']} as {kind}. Do the same.")
        if earlier["phenotype"].casefold() != factor["phenotype"].casefold():
            yield f"{factor['phenotype']} is taken to be the discovery's {earlier['phenotype']}."
        yield from _compare_levels(earlier["contrast"] or [], factor["contrast"] or [], "contrast")
    yield from _compare_levels(earlier_change or [], model["change"] or [], "change")


def _compare_levels(earlier: Sequence[str], levels: Sequence[str], setting: str) -> Iterator[str]:
    before, now = ([normalize_level(level) for level in pair] for pair in (earlier, levels))
    if before == now:
        return
    codes = [_BOOLEAN_CODES.get(level.casefold(), level) for level in before + now]
    if all(code.isdigit() for code in codes):
        before, now = codes[:2], codes[2:]

    def count_matches(others: Sequence[str]) -> int:
        """F matches female. Codes match only as a pair, as 1 is second in 0/1 and first in 1/2."""
        if all(level.isdigit() for level in before + now):
            return int((int(before[0]) < int(before[1])) == (int(others[0]) < int(others[1])))
        return sum(x.startswith(y) or y.startswith(x) for x, y in zip(before, others, strict=True))

    if count_matches(now[::-1]) > count_matches(now):
        raise InputError(
            f"`{setting}` is [{', '.join(levels)}], but the discovery's was "
            f"[{', '.join(earlier)}]. A replication must test the same direction. Reverse it."
        )
    yield f"{levels[1]} − {levels[0]} is taken to be the discovery's {earlier[1]} − {earlier[0]}."


def _read_parcels(
    directory: Path, _: PredictorDescription, space: FeatureSpace
) -> tuple[FloatArray, FloatArray, float]:
    rows = read_rows(directory / "parcels.tsv", {"hemisphere", "parcel"})
    row_by_key = {Parcel(row["hemisphere"], row["parcel"]).key: row for row in rows}
    matches = [row_by_key.get(Parcel(*region).key, {}) for region in space.regions]
    weights, z = (np.array([row.get(name) for row in matches], float) for name in ("weight", "z"))
    total = np.nansum(np.abs(get_column(rows, "weight")))
    return np.nan_to_num(weights), z, float(np.nansum(np.abs(weights)) / total)


def _read_vertices(
    directory: Path, predictor: PredictorDescription, space: FeatureSpace
) -> tuple[FloatArray, FloatArray, float]:
    def read_map(hemisphere: str, name: str) -> FloatArray:
        path = directory / "maps" / f"hemi-{hemisphere}_stat-{name}_statmap.shape.gii"
        return open_surface(str(path), (hemisphere,)).read_map(0)[hemisphere].astype(float)

    weights = {x: np.nan_to_num(read_map(x, "weight")) for x in predictor["layout"]}
    totals = {hemisphere: float(np.abs(values).sum()) for hemisphere, values in weights.items()}
    parts: list[tuple[FloatArray, FloatArray]] = []
    for hemisphere, size in space.layout.items():
        if not (earlier_size := predictor["layout"].get(hemisphere)):
            parts.append((np.zeros(size), np.full(size, np.nan)))
            continue
        is_nested = predictor["is_fsaverage"] and space.anatomy.is_fsaverage
        if not is_nested and (
            earlier_size != size or predictor["is_fsaverage"] != space.anatomy.is_fsaverage
        ):
            raise InputError(
                f"{directory} is on another mesh: {earlier_size:,} vertices per hemisphere"
                f"{' of fsaverage' * predictor['is_fsaverage']}, against {size:,}"
                f"{' of fsaverage' * space.anatomy.is_fsaverage}. Only fsaverage's meshes are "
                "nested."
            )
        z = read_map(hemisphere, "z")
        parts.append(_change_resolution(weights[hemisphere], z, hemisphere, size))
    all_weights, all_z = zip(*parts, strict=True)
    fraction = sum(totals.get(hemisphere, 0) for hemisphere in space.layout) / sum(totals.values())
    return np.concatenate(all_weights), np.concatenate(all_z), fraction


def _change_resolution(
    weights: FloatArray, z: FloatArray, hemisphere: str, size: int
) -> tuple[FloatArray, FloatArray]:
    """Divide each coarse vertex's weight among its nearest fine ones, or sum theirs into it."""
    if len(weights) == size:
        return weights, z
    coarse_size, fine_size = sorted((len(weights), size))
    coordinates = load_fsaverage_sphere(hemisphere, fine_size).coordinates
    # A midpoint is equally near two coarse vertices, so it belongs to both by halves.
    distances, neighbours = KDTree(coordinates[:coarse_size]).query(coordinates, 2)
    second_fractions = 0.5 * (distances[:, 1] < 1.01 * distances[:, 0])
    fractions = np.column_stack([1 - second_fractions, second_fractions])
    if size == coarse_size:
        return np.bincount(neighbours.ravel(), (fractions * weights[:, None]).ravel(), size), z[
            :size
        ]
    densities = weights / np.bincount(neighbours.ravel(), fractions.ravel())
    return (fractions * densities[neighbours]).sum(axis=1), z[neighbours[:, 0]]


def _read_scan_hashes(directory: Path) -> list[str]:
    path = directory.resolve().parent / "qc" / f"{directory.resolve().name}_scores.tsv"
    with suppress(FileNotFoundError):  # the attempt stamps the plan with the file's absence
        return [*row["content_hashes"].split() for row in read_tsv(path)]
    return []
