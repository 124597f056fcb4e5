"""QC flags of individual scans, from the scan summaries and each design's subject metrics."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Self

import numpy as np

from linproj_pipe.cohort.plan import Plan
from linproj_pipe.cohort.scan_hashes import hash_scan
from linproj_pipe.matrix.missing import has_data
from linproj_pipe.qc.related_scans import find_similar_scans, sample_vertices
from linproj_pipe.results.schema import serialise_excluded_counts
from linproj_pipe.stats.checks import subject_metrics
from linproj_pipe.stats.checks.similarity import DUPLICATE_CORRELATION
from linproj_pipe.stats.model.vertex_mask import VertexStatus
from linproj_pipe.stats.options import THICKNESS_NAMES
from linproj_pipe.surface.hemispheres import Layout
from linproj_pipe.utils.typing import FloatArray


class FlagKind(StrEnum):
    """The reason for a flag. The values are stored in qc/flags.tsv."""

    DUPLICATE = "duplicate"
    SIMILAR = "similar"
    OUTLIER = "outlier"
    CARRIES_DIRECTION = "carries_direction"
    IMPLAUSIBLE_MEAN = "implausible_mean"


# The text that follows each kind's count in the report's warning.
_FLAG_DESCRIPTIONS = {
    FlagKind.DUPLICATE: "the same as another scan",
    FlagKind.SIMILAR: "unusually similar to another scan",
    FlagKind.OUTLIER: "far from the rest",
    FlagKind.CARRIES_DIRECTION: "alone in carrying a leading direction",
    FlagKind.IMPLAUSIBLE_MEAN: "of implausible mean thickness",
}


@dataclass(frozen=True)
class Flag:
    """A row of qc/flags.tsv. `analyses` is a comma-separated list of names, or "all"."""

    scan: str
    kind: FlagKind
    detail: str
    analyses: str = "all"


@dataclass(frozen=True)
class ScanSummaries:
    """Per-scan statistics, computed at ingest so that QC need not read the store again.

    Attributes
    ----------
    means : dict of str to float
        The mean over the vertices with data, by scan label.
    samples : dict of str to (n_sampled_vertices,) ndarray
        The values at evenly spaced vertices, by scan label.
    hashes : dict of str to list of str
        The output of `hash_scan`, by scan label.
    """

    means: dict[str, float]
    samples: dict[str, FloatArray]
    hashes: dict[str, list[str]]

    @classmethod
    def from_batch(
        cls, batch: FloatArray, labels: list[str], layout: Layout, parcel_columns: dict[str, int]
    ) -> Self:
        """Summarise one batch of the store.

        Parameters
        ----------
        batch : (n_scans, n_vertices) ndarray
        labels : list of str
            The label of each scan.
        layout : dict of str to int
        parcel_columns : dict of str to int
            From `index_hashed_parcels`.
        """
        means, samples, hashes = {}, {}, {}
        for row, label in zip(batch, labels, strict=True):
            means[label] = float(row.mean(where=has_data(row), dtype=np.float64))
            samples[label] = sample_vertices(row)
            hashes[label] = hash_scan(row, layout, parcel_columns)
        return cls(means, samples, hashes)

    @classmethod
    def from_parts(cls, parts: Sequence[Self]) -> Self:
        """Merge the summaries of several batches."""
        return cls(
            {**part.means for part in parts},
            {**part.samples for part in parts},
            {**part.hashes for part in parts},
        )


@dataclass(frozen=True)
class QcResult:
    """The quality control results of a study.

    Attributes
    ----------
    flags : list of Flag
    means : dict of str to float
        The mean of each scan, by scan label.
    distances : dict of str to dict of str to float
        The distance from the model, by the joined names of a design's analyses, then by row label.
    vertex_counts : list of dict
        The subject and vertex counts of each analysis, as rows of qc/vertices.tsv.
    usage : list of (str, str, str)
        The scan label, the analysis name, and the reason for exclusion or "".
    """

    flags: list[Flag]
    means: dict[str, float]
    distances: dict[str, dict[str, float]]
    vertex_counts: list[dict[str, Any]]
    usage: list[tuple[str, str, str]]

    @classmethod
    def from_metrics(
        cls,
        plan: Plan,
        analysis_names: list[str],
        summaries: ScanSummaries,
        metrics_by_design: dict[str, subject_metrics.SubjectQcMetrics],
    ) -> Self:
        """Flag the scans and count the vertices of the analyses in `analysis_names`."""
        flags, distances, count_rows = _list_scan_flags(plan, summaries), {}, []
        for design_key, metrics in metrics_by_design.items():
            row_labels = plan.designs[design_key].design.row_labels
            names = [
                name for name in analysis_names if plan.analyses[name].design_key == design_key
            ]
            flags += _list_design_flags(row_labels, metrics, ", ".join(names))
            distances[", ".join(names)] = dict(
                zip(row_labels, metrics.distances.tolist(), strict=True)
            )
            counts = {
                "subjects": len(row_labels),
                "used": metrics.vertex_counts[VertexStatus.ANALYSED],
                **serialise_excluded_counts(metrics.vertex_counts),
            }
            count_rows += [{"analysis": name, **counts} for name in names]
        return cls(
            flags, summaries.means, distances, count_rows, plan.list_scan_usage(analysis_names)
        )

    def list_warnings(self) -> list[str]:
        """Return the warning for the report, if any. It has counts, and identifies no subject."""
        counts = {
            description: len({flag.scan for flag in self.flags if flag.kind == kind})
            for kind, description in _FLAG_DESCRIPTIONS.items()
        }
        listing = "; ".join(
            f"{count:,} {description}" for description, count in counts.items() if count
        )
        warning = (
            f"Quality control flags scans that are still in use: {listing}. See qc/index.html."
        )
        return [warning] if listing else []


def _list_scan_flags(plan: Plan, summaries: ScanSummaries) -> list[Flag]:
    flags = []
    for pair in find_similar_scans(summaries.samples, plan.scan_units):
        first, second = pair.labels
        if pair.correlation >= DUPLICATE_CORRELATION:
            flags.append(
                Flag(second, FlagKind.DUPLICATE, f"Nearly or exactly the same scan as {first}")
            )
        elif not pair.shares_unit:
            flags.append(
                Flag(second, FlagKind.SIMILAR, f"Correlates at {pair.correlation:.2f} with {first}")
            )
    low, high = subject_metrics.PLAUSIBLE_THICKNESS
    is_thickness = plan.space.measure.casefold() in THICKNESS_NAMES and not plan.differences
    return flags + [
        Flag(
            label,
            FlagKind.IMPLAUSIBLE_MEAN,
            f"Mean thickness {mean:.3g} is outside {low} to {high} mm",
        )
        for label, mean in summaries.means.items()
        if is_thickness and plan.space.anatomy.is_cortex and not low <= mean <= high
    ]


def _list_design_flags(
    labels: Sequence[str], metrics: subject_metrics.SubjectQcMetrics, analyses: str
) -> list[Flag]:
    return [
        Flag(
            label,
            FlagKind.OUTLIER,
            f"{score:.1f} robust SDs further from the model than usual",
            analyses,
        )
        for label, score in zip(labels, metrics.outlier_scores, strict=True)
        if score > subject_metrics.MAX_OUTLIER_SCORE
    ] + [
        Flag(
            label,
            FlagKind.CARRIES_DIRECTION,
            f"Holds {fraction:.0%} of a leading direction",
            analyses,
        )
        for label, fraction in zip(labels, metrics.direction_fractions, strict=True)
        if fraction > subject_metrics.MAX_DIRECTION_FRACTION
    ]
