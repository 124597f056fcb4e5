"""The parts of summary.json on effect sizes, prediction, replication and several measures."""

import numpy as np

from linproj_pipe.results import schema
from linproj_pipe.stats.prediction.sample_size import TARGET_POWER
from linproj_pipe.stats.projection.area_effects import Intervals
from linproj_pipe.stats.result import Result


def convert_nan(value: float) -> float | None:
    """Return `value` as a JSON number, or None for NaN."""
    return None if np.isnan(value) else float(value)


def summarise_effect(intervals: Intervals) -> schema.EffectSummary:
    """Serialise the first area of `intervals`."""
    return {
        "estimate": convert_nan(intervals.estimate[0]),
        "se": convert_nan(intervals.se[0]),
        "ci_low": convert_nan(intervals.ci_low[0]),
        "ci_high": convert_nan(intervals.ci_high[0]),
    }


def summarise_prediction(result: Result) -> schema.CorrelationSummary:
    """Serialise the cross-validated correlation."""
    if not (prediction := result.prediction):
        return {"r": None, "ci_low": None, "ci_high": None}
    return {"r": prediction.r, "ci_low": prediction.ci_low, "ci_high": prediction.ci_high}


def summarise_sample_size(result: Result) -> schema.SampleSizeSummary:
    """Serialise the size of a replication, which is None if the prediction could be zero."""
    if not (prediction := result.prediction) or prediction.planning_r is None:
        return {"n_subjects": None, "low": None, "high": None, "power": TARGET_POWER}
    correlations = prediction.planning_r, prediction.ci_high, prediction.ci_low
    n_subjects, low, high = map(result.replication_design.compute_sample_size, correlations)
    return {"n_subjects": n_subjects, "low": low, "high": high, "power": TARGET_POWER}


def summarise_replication(result: Result) -> schema.ReplicationSummary | None:
    """Serialise the test of the discovery's weights, if there is one."""
    if not (replication := result.replication):
        return None
    assert result.spatial.discovery_weights is not None
    magnitudes = np.abs(result.spatial.discovery_weights)
    masked_fraction = float(magnitudes[result.mask].sum() / magnitudes.sum())
    return {
        "p": replication.p,
        "r": replication.r,
        "ci_low": convert_nan(replication.ci_low),
        "ci_high": convert_nan(replication.ci_high),
        "weight_fraction": masked_fraction * result.spatial.discovery_fraction,
    }


def summarise_measures(result: Result) -> schema.MeasuresSummary | None:
    """Serialise the test across measures, if there is one."""
    if not result.measure:
        return None
    name, test = result.measure
    return {
        "names": list(test.p_adjusted),
        "p_joint": test.p_replication or test.p,
        "p_adjusted": (test.p_replication_adjusted or test.p_adjusted)[name],
        "p_global": test.p,
    }
