"""The global tests of a study, adjusted within each screen and across the other analyses."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from linproj_pipe.design.description_schema import ModelDescription, get_test_set
from linproj_pipe.stats.inference.multiple_testing import adjust_p_holm
lazy from linproj_pipe.results.schema import Summary


@dataclass(frozen=True)
class SummaryRow:
    """One analysis, as listed in summary.tsv and in the report's overview.

    Attributes
    ----------
    name : str
    summary : Summary
    model : ModelDescription
    warnings : list of str
        The warnings of the covariate checks, then those of `summary`.
    p_adjusted : float
        The p to report: `p` after every adjustment, set by `adjust_p_values`.
    p_joint_adjusted : float
        `p_joint`, adjusted across the analyses.
    n_tests : int
        The number of tests in that adjustment, or 0 if it is unknown.
    """

    name: str
    summary: Summary
    model: ModelDescription
    warnings: list[str]
    p_adjusted: float = 1
    p_joint_adjusted: float = 1
    n_tests: int = 1

    @property
    def screen(self) -> str | None:
        return self.model["screen"]

    @property
    def p(self) -> float:
        """The p before adjustment: the replication's if there is one, and else the global p."""
        return (self.summary["replication"] or self.summary["global_null"])["p"]

    @property
    def p_joint(self) -> float:
        """The joint p of all measures, or `p` if there is only one."""
        return measures["p_joint"] if (measures := self.summary["measures"]) else self.p

    @property
    def test_name(self) -> str:
        """The name of the analysis, without that of its measure."""
        return self.model["parent"] or self.name

    @property
    def starts_measures(self) -> bool:
        """Whether it is the first of several measures, before which their joint test is listed."""
        measures = self.summary["measures"]
        return bool(measures and measures["names"][0] == self.model["measure_name"])

    @property
    def discovery_name(self) -> str | None:
        """The analysis that this one replicates, without the name of its measure."""
        name, measure_name = self.model["replicates"], self.model["measure_name"]
        return name.removesuffix(f"-{measure_name}") if name and measure_name else name

    @property
    def sort_key(self) -> tuple[float, float, str]:
        """The global p, with ties (common at the smallest attainable p) broken by max |z|."""
        return self.summary["global_null"]["p"], -self.summary["vertices"]["max_abs_z"], self.name


def sort_rows(rows: Iterable[SummaryRow]) -> list[SummaryRow]:
    """Keep the single analyses in their order, then list each screen by increasing p."""
    return sorted(rows, key=lambda row: (row.screen, row.sort_key) if row.screen else ())


def adjust_p_values(rows: Iterable[SummaryRow]) -> list[SummaryRow]:
    """Apply Holm's method within each screen, and across the primary single analyses.

    Pairwise contrasts are adjusted among themselves, and never fall below their omnibus test. The
    measures of an analysis count as one test, and none falls below their joint p.
    """
    rows = list(rows)
    p_by_set: dict[str | None, dict[str, float]] = defaultdict(dict)
    for row in rows:
        p_by_set[get_test_set(row.test_name, row.model)][row.test_name] = row.p_joint
    holm_p = {
        **dict(zip(p_by_name, adjust_p_holm(np.array([*p_by_name.values()])).tolist(), strict=True))
        for p_by_name in p_by_set.values()
    }

    def adjust_row(row: SummaryRow) -> SummaryRow:
        p_joint = max(holm_p[row.test_name], holm_p.get(row.model["omnibus"] or "", 0))
        p_measure = measures["p_adjusted"] if (measures := row.summary["measures"]) else 0
        n_tests = len(p_by_set[get_test_set(row.test_name, row.model)])
        return replace(
            row, p_adjusted=max(p_joint, p_measure), p_joint_adjusted=p_joint, n_tests=n_tests
        )

    return list(map(adjust_row, rows))
