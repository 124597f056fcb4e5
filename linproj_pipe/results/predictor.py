"""predictor.json, the saved model of an analysis, and each row's scores in qc/."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from linproj_pipe.design.description_schema import ModelDescription, list_factors
from linproj_pipe.design.predictor_schema import PREDICTOR_FORMAT, PredictorDescription
from linproj_pipe.io.tsv_json import write_columns
from linproj_pipe.results.schema import Summary
from linproj_pipe.stats.result import Result
from linproj_pipe.surface.feature_space import FeatureSpace

_MAX_LISTED_CLUSTERS = 20


def build_predictor(
    result: Result, summary: Summary, model: ModelDescription, space: FeatureSpace
) -> PredictorDescription | None:
    """Describe the weight map, if the analysis has one."""
    if result.weights is None:
        return None
    effect, prediction = summary["effect"], summary["prediction"]
    return {
        "format": PREDICTOR_FORMAT,
        "measure": model["measure"],
        "features": model["features"],
        "layout": space.layout,
        "is_fsaverage": space.anatomy.is_fsaverage,
        "factors": list_factors(model),
        "change": model["change"],
        "n_subjects": summary["n_subjects"],
        "alpha": summary["settings"]["alpha"],
        "effect": {
            "estimate": effect["estimate"],
            "ci_low": effect["ci_low"],
            "ci_high": effect["ci_high"],
        },
        "prediction": {
            "estimate": prediction["r"],
            "ci_low": prediction["ci_low"],
            "ci_high": prediction["ci_high"],
        },
        "weight_norm": float(np.linalg.norm(result.weights[result.mask])),
    }


def write_scores(path: Path, result: Result, row_hashes: Sequence[Sequence[str]]) -> None:
    """Write each row's scores and cluster means. `row_hashes` are those of its scans."""
    prediction, missing = result.prediction, [None] * len(row_hashes)
    columns: dict[str, Any] = {
        "scan": result.design.row_labels,
        "score": missing if result.row_scores is None else result.row_scores,
        "cross_validated_score": prediction.scores if prediction else missing,
        "fold": 1 + prediction.folds if prediction else missing,
        "replication_score": result.replication.scores if result.replication else missing,
        "content_hashes": [" ".join(hashes) for hashes in row_hashes],
    }
    for name, effects in result.effects.clusters.items():
        for index, means in enumerate(effects.row_means.T[:_MAX_LISTED_CLUSTERS]):
            columns[f"{name}_cluster_{index + 1}"] = means
    write_columns(path, columns)
