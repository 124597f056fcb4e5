"""The sentences on the effect in its own unit, its extent, prediction and replication."""

import math
from dataclasses import dataclass

from linproj_pipe.report.text.formatting import (
    format_correlation,
    format_exact_percent,
    format_lower_bound,
    format_number,
    format_p,
    format_percent,
)
from linproj_pipe.report.text.labels import AnalysisLabels
from linproj_pipe.results.outputs import AnalysisOutputs
from linproj_pipe.results.schema import CorrelationSummary, Interval

_MIN_WEIGHT_FRACTION = 0.9


@dataclass
class EstimateText:
    """Sentences about one analysis. Each is empty if it does not apply."""

    analysis: AnalysisOutputs

    def __post_init__(self) -> None:
        self._labels, self._summary = AnalysisLabels(self.analysis.model), self.analysis.summary
        self._confidence = format_exact_percent(1 - self._summary["settings"]["alpha"])

    @property
    def effect(self) -> str:
        """The effect on the mean of all features, with Cohen's d if there is one."""
        labels, effect, d = self._labels, self._summary["effect"], self._summary["cohens_d"]
        if effect["estimate"] is None:
            return ""
        text = (
            f"The {labels.effect_name} over the {labels.structure_name} is "
            f"{_format_interval(effect, f' {labels.effect_unit}', f'{self._confidence} interval ')}"
        )
        return (
            f"{text}." if d["estimate"] is None else f"{text}, and Cohen's d {_format_interval(d)}."
        )

    @property
    def affected_fraction(self) -> str:
        if not (fraction := self._summary["affected_fraction"]["lower_bound"]):
            return ""
        percent = format_lower_bound(fraction)
        has_parcels = self.analysis.model["features"] == "parcels"
        whole = "parcels" if has_parcels else self._labels.structure_name
        verb = "are" if has_parcels else "is"
        confidence = f"{self._confidence} confidence"
        return f"At least {percent} of the {whole} {verb} affected, with {confidence}."

    @property
    def prediction(self) -> str:
        prediction, size = self._summary["prediction"], self._summary["sample_size"]
        if prediction["r"] is None:
            has_phenotype = not (self._labels.is_one_sample or self._labels.is_joint)
            return "The subjects are too few to cross-validate this model." * has_phenotype
        text = f"In held-out subjects, the weight map predicts at r = {_format_r(prediction)}."
        if size["n_subjects"] is None:
            return f"{text} That is not clearly positive, so no replication size can be given."
        has_relatives = (self._summary["n_families"] or math.inf) < self._summary["n_subjects"]
        subjects = (
            "unrelated subjects" if has_relatives and not self._labels.is_whitened else "subjects"
        )
        return (
            f"{text} A replication needs about {size['n_subjects']:,} {subjects} "
            f"({size['low']:,} to {size['high']:,}) for {format_percent(size['power'])} power."
        )

    @property
    def replication(self) -> str:
        if not (replication := self._summary["replication"]):
            return ""
        text = f"The discovery's weights predict at r = {_format_r(replication)} in these subjects."
        if self._labels.is_one_sample:
            text = (
                f"The discovery's score has a mean of {_format_r(replication)}, in units of its "
                "root mean square."
            )
        if (fraction := replication["weight_fraction"]) < _MIN_WEIGHT_FRACTION:
            text += f" Only {format_percent(fraction)} of the weights lie in this study's mask."
        settings, global_p = self._summary["settings"], self._summary["global_null"]["p"]
        if (replication["ci_high"] or 0) < 0:
            text += " That is opposite to the discovery: check that both are coded alike."
        elif global_p <= settings["alpha"] < replication["p"]:
            text += (
                " The global test, which ignores the discovery, gives "
                f"p {format_p(global_p, settings)}. The weights can miss a focal effect."
            )
        return text


def _format_interval(interval: Interval, unit: str = "", name: str = "") -> str:
    estimate, low, high = interval["estimate"], interval["ci_low"], interval["ci_high"]
    assert estimate is not None
    if low is None or high is None:
        return format_number(estimate, 2) + unit
    limits = f"{format_number(low, 2)} to {format_number(high, 2)}"
    return f"{format_number(estimate, 2)}{unit} ({name}{limits})"


def _format_r(correlation: CorrelationSummary) -> str:
    values = correlation["r"], correlation["ci_low"], correlation["ci_high"]
    r, *limits = (format_correlation(value) for value in values if value is not None)
    return f"{r} ({' to '.join(limits)})" if limits else r
