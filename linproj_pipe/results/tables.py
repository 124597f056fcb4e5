"""The tables of directions, regions, projections, fitted values and the spectrum."""

from linproj_pipe.io.tsv_json import Columns, convert_to_columns, convert_to_rows
from linproj_pipe.stats.inference.intervals import Estimates
from linproj_pipe.stats.projection.mean_correlation import MeanCorrelations
from linproj_pipe.stats.projection.spectrum_models import N_COMPARED_DIRECTIONS, SPIKE_COUNTS
from linproj_pipe.surface.feature_space import FeatureSpace
lazy from linproj_pipe.stats.projection.area_effects import AreaEffects
lazy from linproj_pipe.stats.projection.projections import Projections
lazy from linproj_pipe.stats.result import Result


def build_directions(result: Result) -> Columns:
    """Build directions.tsv: one row per basis and direction."""
    rows = []
    for basis, directions in result.directions.items():
        n_directions = len(directions.score)
        variance_fractions = (
            result.cortex.variance_shares[0] if basis == "correlation" else [None] * n_directions
        )
        labels = {"family": [basis] * n_directions, "direction": range(1, n_directions + 1)}
        columns = labels | {"eigenvalue": directions.eigenvalue} | _get_estimate_columns(directions)
        rows += convert_to_rows(columns | {"mean_z_variance_share": variance_fractions})
    return convert_to_columns(rows[0], rows)


def build_regions(result: Result, space: FeatureSpace) -> Columns:
    """Build regions.tsv: one row per atlas region that has an analysed vertex."""
    regions = space.list_regions(result.mask)
    labels = {
        "hemisphere": [hemisphere for hemisphere, _ in regions],
        "region": [name for _, name in regions],
    }
    assert result.affected_fraction
    columns = labels | _build_projection_columns(result.regions)
    columns |= build_effect_columns(result.effects.regions)
    return columns | {"affected_fraction": result.affected_fraction.regions}


def build_projections(result: Result) -> Columns:
    """Build projections.tsv: one row per weight map."""
    labels = {"projection": result.projections.label}
    columns = labels | _build_projection_columns(result.projections)
    return columns | build_effect_columns(result.effects.projections)


def build_fitted_values(result: Result, space: FeatureSpace) -> Columns:
    """Build fitted.tsv: one row per area and group or grid point. It is empty without a profile."""
    if not (result.fitted_term and (profile := result.term.profile)):
        return {}
    fitted = result.fitted_term.predict(profile.columns)
    areas = [(None, None), *space.list_regions(result.mask)]
    rows = [
        {
            "hemisphere": hemisphere,
            "region": region,
            "level": point if isinstance(point, str) else None,
            "value": None if isinstance(point, str) else point,
            "estimate": fitted.estimate[point_index, area_index],
            "se": fitted.se[point_index, area_index],
            "ci_low": fitted.ci_low[point_index, area_index],
            "ci_high": fitted.ci_high[point_index, area_index],
        }
        for area_index, (hemisphere, region) in enumerate(areas)
        if region or not result.is_mean_adjusted
        for point_index, point in enumerate(profile.points)
    ]
    return convert_to_columns(rows[0], rows) if rows else {}


def build_spectrum(result: Result) -> Columns:
    """Build spectrum.tsv: the leading eigenvalues, observed and under each spiked model."""
    eigenvalues = result.directions["correlation"].eigenvalue[:N_COMPARED_DIRECTIONS]
    columns: Columns = {"direction": range(1, len(eigenvalues) + 1), "eigenvalue": eigenvalues}
    for k in SPIKE_COUNTS:
        spectrum, missing = result.spiked.get(k), [None] * len(eigenvalues)
        columns[f"spiked_{k}_mean"] = spectrum.mean if spectrum else missing
        columns[f"spiked_{k}_sd"] = spectrum.sd if spectrum else missing
    return columns


def build_effect_columns(effects: AreaEffects, prefix: str = "") -> Columns:
    """Return the columns `effect`, `cohens_d` and `partial_r`, each with its se and interval."""
    intervals_by_name = {"effect": effects.effect, "cohens_d": effects.d, "partial_r": effects.r}
    return {
        **_prefix_columns(
            prefix + name,
            {"estimate": x.estimate, "se": x.se, "ci_low": x.ci_low, "ci_high": x.ci_high},
        )
        for name, x in intervals_by_name.items()
    }


def _build_projection_columns(projections: Projections) -> Columns:
    return {
        "n_vertices": projections.n_vertices,
        **{
            name.replace("estimate", "mean_z"): values
            for name, values in _get_estimate_columns(projections).items()
        },
        **_prefix_columns("mean_correlation", _get_interval_columns(projections.mean_correlation)),
        "mean_effect": projections.effect,
        **_prefix_columns("beta", _get_estimate_columns(projections.beta)),
        "identifiable_share": projections.identifiable_share,
        "leading_variance_share": projections.variance_shares[:, :2].sum(axis=1),
        "negative_weight_fraction": projections.negative_weight_fraction,
    }


def _get_estimate_columns(estimates: Estimates) -> Columns:
    return {
        "estimate": estimates.estimate,
        "se": estimates.se,
        "score": estimates.score,
        "ci_low": estimates.ci_low,
        "ci_high": estimates.ci_high,
        "p": estimates.p,
        "simultaneous_ci_low": estimates.simultaneous_ci_low,
        "simultaneous_ci_high": estimates.simultaneous_ci_high,
        "p_adjusted": estimates.p_adjusted,
    }


def _get_interval_columns(correlations: MeanCorrelations) -> Columns:
    return {
        "estimate": correlations.estimate,
        "ci_low": correlations.ci_low,
        "ci_high": correlations.ci_high,
        "simultaneous_ci_low": correlations.simultaneous_ci_low,
        "simultaneous_ci_high": correlations.simultaneous_ci_high,
    }


def _prefix_columns(prefix: str, columns: Columns) -> Columns:
    """Rename each column to `prefix`_name, and the "estimate" column to `prefix` alone."""
    return {
        f"{prefix}_{name}".removesuffix("_estimate"): values for name, values in columns.items()
    }
