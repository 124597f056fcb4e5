"""The verdicts that the terminal shows at the end of a run."""

import textwrap
from collections.abc import Iterator, Sequence
from itertools import groupby

from linproj_pipe.report.text.findings import FindingsText, list_new_warnings
from linproj_pipe.report.text.verdicts import Verdict
from linproj_pipe.results.summary_rows import SummaryRow

_LINE_WIDTH = 100


def format_verdicts(
    rows: Sequence[SummaryRow], all_findings: Sequence[FindingsText], warnings: list[str]
) -> str:
    """Format the verdict and warnings of each analysis, and the cohort's `warnings`."""
    paragraphs = [*_list_paragraphs(rows, all_findings), *(f"Warning: {x}" for x in warnings)]
    lines = (
        textwrap.fill(
            # A control character in a user's name could be an escape sequence.
            "".join(character if character.isprintable() else " " for character in paragraph),
            _LINE_WIDTH,
            subsequent_indent=" " * 4,
            break_on_hyphens=False,
        )
        for paragraph in paragraphs
    )
    return "\n".join(lines) + "\n"


def describe_screen(rows: Sequence[SummaryRow]) -> str:
    """Count the significant tests of one screen."""
    n_significant = sum(Verdict(row).is_significant for row in rows)
    noun = "tests" if rows[0].model["measure_name"] else "phenotypes"
    return f"{n_significant:,} of {len(rows):,} {noun} significant after adjustment."


def _list_paragraphs(
    rows: Sequence[SummaryRow], all_findings: Sequence[FindingsText]
) -> Iterator[str]:
    findings_by_name = {findings.row.name: findings for findings in all_findings}
    warnings_by_name = list_new_warnings(all_findings)
    for screen, group in groupby(rows, lambda row: row.screen):
        group_rows = list(group)
        if screen:
            yield f"{screen}: {describe_screen(group_rows)}"
        for findings in filter(None, (findings_by_name.get(row.name) for row in group_rows)):
            row, verdict = findings.row, findings.verdict
            if row.starts_measures:
                joint = Verdict(row, is_joint=True)
                yield f"{row.test_name}: {joint.headline} (p {joint.p_text})."
            yield f"{row.name}: {verdict.headline} (p {verdict.p_text})."
            if verdict.is_significant:
                estimates = findings.estimates
                sentences = findings.direction, estimates.effect, estimates.affected_fraction
                if text := " ".join(filter(None, sentences)):
                    yield f"    {text}"
            yield from (f"    Warning: {warning}" for warning in warnings_by_name[row.name])
