"""The verdict on one test, from its row of the study's summary."""

from dataclasses import dataclass

from linproj_pipe.report.text.formatting import format_count, format_p, join_words
from linproj_pipe.report.text.labels import AnalysisLabels, capitalize_first
from linproj_pipe.results.summary_rows import SummaryRow
from linproj_pipe.utils.limits import can_flips_reach_alpha

_MIN_INFORMATIVE = 3.5


@dataclass(frozen=True)
class Verdict:
    """The p to report and what it shows. Every table and sentence takes them from here.

    Attributes
    ----------
    row : SummaryRow
    is_joint : bool
        Whether it is the test of all measures of the analysis, and not that of the row's measure.
    """

    row: SummaryRow
    is_joint: bool = False

    @property
    def _p_values(self) -> tuple[float, float]:
        """The p before and after adjustment."""
        row = self.row
        return (row.p_joint, row.p_joint_adjusted) if self.is_joint else (row.p, row.p_adjusted)

    @property
    def is_significant(self) -> bool:
        return self._p_values[1] <= self.row.summary["settings"]["alpha"]

    @property
    def is_uninformative(self) -> bool:
        """Whether there are too few informative units for sign flipping to attain p ≤ α."""
        summary = self.row.summary
        settings, n_units = summary["settings"], summary["n_families"] or summary["n_subjects"]
        return settings["resampling"] == "flip" and (
            not can_flips_reach_alpha(n_units, settings["alpha"])
            or (summary["n_informative"] or n_units) < _MIN_INFORMATIVE
        )

    @property
    def p_text(self) -> str:
        """The p to report, after its relation, as in "= 0.012"."""
        p, p_adjusted = self._p_values
        return format_p(p_adjusted, self.row.summary["settings"], p)

    @property
    def headline(self) -> str:
        labels = AnalysisLabels(self.row.model)
        subject, claim = labels.map_name, labels.claim
        if self.row.model["replicates"]:
            subject, claim = "the discovery", "replicates"
        subject = "at least one measure" if self.is_joint else subject
        if self.is_significant:
            return f"{capitalize_first(subject)} {claim}"
        if self._p_values[0] <= self.row.summary["settings"]["alpha"]:
            opening = "After adjustment for the other tests, there is no clear evidence"
            return f"{opening} that {subject} {claim}"
        if self.is_uninformative:
            return f"Too few subjects inform the test of whether {subject} {claim}"
        return f"There is no clear evidence that {subject} {claim}"

    @property
    def evidence(self) -> str:
        """The p to report, with what it is adjusted for."""
        row, text = self.row, f"p {self.p_text}"
        if discovery_name := row.discovery_name:
            text += f", one-sided for the weights of {discovery_name}"
        if adjustments := self._list_adjustments():
            text += f", adjusted for {join_words(adjustments)}"
            if (unadjusted := format_p(self._p_values[0], row.summary["settings"])) != self.p_text:
                text += f" ({unadjusted.removeprefix('= ')} alone)"
        if row.n_tests <= 1 and not row.model["primary"]:
            text += ", as a sensitivity analysis that is not adjusted for the others"
        return text

    def _list_adjustments(self) -> list[str]:
        row, measures = self.row, self.row.summary["measures"]
        adjustments = []
        if measures and not self.is_joint:
            adjustments.append(format_count(len(measures["names"]), "measure"))
        noun = "analyses"
        if row.screen:
            noun = "tests" if row.model["measure_name"] else "phenotypes"
        if omnibus := row.model["omnibus"]:
            noun = f"pairs and the omnibus test {omnibus}"
        if row.n_tests > 1:
            adjustments.append(f"{row.n_tests:,} {noun}")
        elif not row.n_tests and row.p_joint_adjusted > row.p_joint:
            adjustments.append("the study's other tests")
        return adjustments
