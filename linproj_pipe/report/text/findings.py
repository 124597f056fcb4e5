"""The sentences that summarise an analysis: its direction, effect size and location."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from linproj_pipe.io.tsv_json import Row
from linproj_pipe.report.text.estimates import EstimateText
from linproj_pipe.report.text.formatting import (
    format_coordinates,
    format_correlation,
    format_count,
    format_number,
    format_percent,
    join_words,
)
from linproj_pipe.report.text.labels import AnalysisLabels, format_region_name
from linproj_pipe.report.text.patterns import EffectPattern, classify_pattern
from linproj_pipe.report.text.verdicts import Verdict
from linproj_pipe.results.outputs import AnalysisOutputs
from linproj_pipe.results.summary_rows import SummaryRow
from linproj_pipe.stats.descriptive import convert_z_to_r_squared
from linproj_pipe.surface.hemispheres import HEMISPHERE_NAMES
from linproj_pipe.utils.vocabulary import PARCELS

_MAX_LISTED_REGIONS = 5


@dataclass
class FindingsText:
    """The summary of one analysis, for the report, the terminal and a notebook.

    Attributes
    ----------
    analysis : AnalysisOutputs
    row : SummaryRow
        The same analysis, with its adjusted p-value and its warnings.
    labels : AnalysisLabels
    estimates : EstimateText
    verdict : Verdict
    """

    analysis: AnalysisOutputs
    row: SummaryRow

    def __post_init__(self) -> None:
        self.labels, self._summary = AnalysisLabels(self.analysis.model), self.analysis.summary
        self.estimates, self.verdict = EstimateText(self.analysis), Verdict(self.row)
        self._nouns, self._vertices = self.labels.vocabulary, self._summary["vertices"]
        self._alpha = self._summary["settings"]["alpha"]

    @property
    def evidence(self) -> str:
        cohort = self.labels.describe_cohort(self._summary)
        return f"{self.verdict.evidence}. {cohort}, {self.labels.adjustment}."

    @property
    def direction(self) -> str:
        """A sentence on the sign of a significant effect: of its mean, or else of its peak."""
        labels = self.labels
        if not self.verdict.is_significant or labels.is_joint:
            return ""
        if self._has_mean_shift and self.pattern is not EffectPattern.FOCAL:
            is_positive = (self._summary["mean_correlation"]["estimate"] or 0) > 0
            if is_positive != ((self._summary["effect"]["estimate"] or 0) > 0):
                return "Its direction is mixed: the mean effect and correlation differ in sign."
            return f"On average there is {labels.describe_direction(is_positive)}."
        if self._peak:
            place, z = self._peak
            return f"At the peak{place} there is {labels.describe_direction(z > 0)}."
        return "The data don't show its direction."

    @property
    def pattern(self) -> EffectPattern | None:
        has_effect = (
            self.verdict.is_significant and self._summary["global_null"]["p"] <= self._alpha
        )
        return classify_pattern(self._summary) if has_effect else None

    @property
    def effect_size(self) -> str:
        """Sentences on the mean effect, in its own unit and standardised."""
        mean, labels = self._summary["mean_correlation"], self.labels
        if labels.is_joint:
            return self._describe_fit()
        if self._summary["mean_is_adjusted"]:
            return "The average effect is withheld, because a covariate forces it towards zero."
        value, lower, upper = mean["estimate"], mean["ci_low"], mean["ci_high"]
        if value is None or lower is None or upper is None:
            return f"The mean is undefined, as the {self._nouns.plural} cancel exactly."
        estimate, low, high = map(format_correlation, (value, lower, upper))
        size = f"The {labels.effect_size_name} is {estimate} ({low} to {high})."
        text = f"{self.estimates.effect} {size}"
        if self.verdict.is_uninformative:
            return f"{text} They rest on very few subjects."
        if (lower * upper > 0) != ((mean["p"] or 1) <= self._alpha):
            return f"{text} Its interval and its test disagree on whether it differs from zero."
        if self.pattern is EffectPattern.FOCAL:
            return f"{text} These averages dilute a focal effect."
        return text

    def _describe_fit(self) -> str:
        model, labels = self.analysis.model, self.labels
        n_columns = format_count(model["n_tested_columns"], "degree")
        text = f"The test has {n_columns} of freedom, so it gives no single effect."
        if not (rows := [row for row in self.analysis.read_table("fitted") if not row["region"]]):
            return text
        extremes = [extreme(rows, key=lambda row: row["estimate"]) for extreme in (max, min)]
        highest, lowest = (
            f"in {row['level']}"
            if row["level"]
            else f"at {model['curve_variable']} {row['value']:g}"
            for row in extremes
        )
        difference = format_number(extremes[0]["estimate"] - extremes[1]["estimate"], 2)
        return (
            f"{text} The fitted mean over the {labels.structure_name} is highest {highest}, and "
            f"{difference} {labels.unit} lower {lowest}. Noise inflates such a range."
        )

    @property
    def location(self) -> str:
        """Sentences on the spatial pattern and the significant vertices, clusters and regions."""
        opening = f"{self.pattern}." if self.pattern else ""
        if self.verdict.is_significant and not opening:
            opening = "The data don't show whether it is focal or widespread."
        local_sentences = [self._peak_sentence, self._region_sentence]
        sentences = [
            opening,
            self.estimates.affected_fraction if self.verdict.is_significant else "",
            self._vertex_sentence,
            self._cluster_sentence,
            *local_sentences,
        ]
        if not self.verdict.is_significant and (self._peak or any(local_sentences)):
            sentences.append("As the test of the analysis is not significant, that is tentative.")
        return " ".join(filter(None, sentences))

    @property
    def _cluster_sentence(self) -> str | None:
        counts = [
            f"{test['n_clusters']:,} by {name.replace('tfce', 'TFCE')}"
            for name, test in self.analysis.cluster_tests.items()
        ]
        return f"Significant clusters: {join_words(counts)}." if counts else None

    @property
    def _has_mean_shift(self) -> bool:
        """Whether the test of the mean and its interval both rule out zero."""
        mean = self._summary["mean_correlation"]
        return (mean["p"] or 1) <= self._alpha and (mean["ci_low"] or 0) * (
            mean["ci_high"] or 0
        ) > 0

    @property
    def variance_explained(self) -> str:
        variance = self._summary["variance_explained"]
        if (
            variance["estimate"] is None
            or variance["ci_low"] is None
            or variance["ci_high"] is None
        ):
            return ""
        qualifier = "remaining " if self.analysis.model["covariates"] else ""
        variance_name = f"the {qualifier}variance of {self.labels.tested_phrase}"
        # The random-effects model assumes a dense signal, and underestimates a focal one.
        if self.pattern is EffectPattern.FOCAL:
            r_squared = convert_z_to_r_squared(self._vertices["max_abs_z"], self._summary["dof"])
            return (
                f"The peak {self._nouns.singular} explains {format_percent(r_squared)} of "
                f"{variance_name}, which selection inflates."
            )
        features = self._nouns.plural
        if variance["ci_high"] == 1 and variance["ci_low"] == 0:
            return f"The data can't bound how much of {variance_name} the {features} explain."
        opening = f"If effects are spread over the {features}, together they explain"
        interval = f"{format_percent(variance['ci_low'])} to {format_percent(variance['ci_high'])}"
        if variance["inflated"]:
            return f"{opening} {interval} of {variance_name}."
        return f"{opening} {format_percent(variance['estimate'])} ({interval}) of {variance_name}."

    @property
    def _vertex_sentence(self) -> str:
        n_fwer, n_fdr = self._vertices["n_fwer"], self._vertices["n_fdr"]
        if not (n_fwer or n_fdr):
            return f"No single {self._nouns.singular} survives correction."
        count, correction = (n_fwer, "family-wise") if n_fwer else (n_fdr, "FDR")
        fdr_count = f"{n_fdr:,} ({self._format_vertex_percent(n_fdr)})" if n_fdr else "none"
        comparison = f"FDR keeps {fdr_count}" if n_fwer else "family-wise correction keeps none"
        features = format_count(count, self._nouns.singular, self._nouns.plural)
        whole = f"the {self.labels.structure_name}"
        if self._nouns is PARCELS:  # which differ in size
            whole = f"{self._summary['n_vertices']:,}"
        return (
            f"{features} ({self._format_vertex_percent(count)} of {whole}) "
            f"{'survives' if count == 1 else 'survive'} {correction} correction"
            f"{' across all measures' if self._summary['measures'] else ''}; {comparison}."
        )

    def _format_vertex_percent(self, count: int) -> str:
        return format_percent(count / self._summary["n_vertices"])

    @cached_property
    def _peak_cluster(self) -> Row | None:
        clusters = [
            row
            for row in self.analysis.read_table("clusters")
            if row["level"] in ("fwer", "fdr") or (row["p"] or 1) <= self._alpha
        ]
        return max(clusters, key=lambda row: abs(row["peak_z"]), default=None)

    @cached_property
    def _peak(self) -> tuple[str, float] | None:
        """The location of the significant peak, in brackets if it has a name, and its z."""
        if cluster := self._peak_cluster:
            return f" ({format_region_name(cluster)})" if cluster["region"] else "", cluster[
                "peak_z"
            ]
        if self._nouns is PARCELS and self._significant_regions:
            parcel = self._significant_regions[0]
            return f" ({format_region_name(parcel)})", parcel["score"]
        for name in ("fwer", "fdr"):  # without a mesh, only the counts are tabulated
            counts = dict(self._vertices)
            if counts[f"n_{name}"] and counts[f"n_{name}_positive"] in (0, counts[f"n_{name}"]):
                return "", 1 if counts[f"n_{name}_positive"] else -1
        return None

    @property
    def _peak_sentence(self) -> str | None:
        if not (peak := self._peak_cluster):
            return None
        location = ""
        if peak["region"]:
            location = f" in the {format_region_name(peak)} region"
        elif side := HEMISPHERE_NAMES.get(peak["hemisphere"]):
            location = f" in the {side} hemisphere"
        z, coordinates = format_number(peak["peak_z"], 2), format_coordinates(peak)
        return f"The peak is{location} at {coordinates} mm (z = {z})."

    @cached_property
    def _significant_regions(self) -> list[Row]:
        return [row for row in self.analysis.rank_regions() if row["p_adjusted"] <= self._alpha]

    @property
    def _region_sentence(self) -> str | None:
        if not (rows := self._significant_regions):
            return None
        names = join_words([format_region_name(row) for row in rows[:_MAX_LISTED_REGIONS]])
        verb = "is" if len(rows) == 1 else "are"
        if self._nouns is PARCELS:  # `_vertex_sentence` has the count
            return f"The clearest {verb} {names}."
        separator = ", most clearly" if len(rows) > _MAX_LISTED_REGIONS else ":"
        n_regions = len(self.analysis.read_table("regions"))
        return f"{len(rows):,} of the {n_regions:,} regions {verb} significant{separator} {names}."

    def list_answers(self) -> dict[str, str]:
        """Return the sentences that apply, by their heading."""
        answers = {
            "Evidence": self.evidence,
            "Replication": self.estimates.replication,
            "How large": f"{self.direction} {self.effect_size}".strip(),
            "Where": self.location,
        }
        return {heading: text for heading, text in answers.items() if text}

    def list_passed_levels(self) -> list[str]:
        """List the cluster tests, then the thresholds, that any feature passes."""
        tests, counts = self.analysis.cluster_tests, dict(self._vertices)
        levels = dict.fromkeys([*tests, *self.analysis.threshold_names])
        return [x for x in levels if (tests[x]["n_vertices"] if x in tests else counts[f"n_{x}"])]

    def list_warnings(self) -> list[str]:
        """Return the notes on the model, then the warnings."""
        return self.analysis.model["notes"] + self.row.warnings


def list_new_warnings(all_findings: Sequence[FindingsText]) -> dict[str, list[str]]:
    """Return each analysis's warnings by name, without those of its earlier pairs and measures."""
    earlier, warnings_by_name = set[tuple[str, str]](), {}
    for findings in all_findings:
        row, warnings = findings.row, findings.list_warnings()
        source = row.model["omnibus"] or row.test_name
        warnings_by_name[row.name] = [text for text in warnings if (source, text) not in earlier]
        earlier |= {(source, text) for text in warnings}
    return warnings_by_name
