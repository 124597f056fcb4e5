"""The result that `analyse` returns."""

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import override

from linproj_pipe.api.maps import Maps
from linproj_pipe.api.models import CallModel
from linproj_pipe.api.view import AnalysisView, check_destination, write_analysis
from linproj_pipe.cohort.space_descriptions import describe_model
from linproj_pipe.design.description_schema import ModelDescription
from linproj_pipe.results.computed import ComputedAnalysis
from linproj_pipe.results.plot_data import PlotData
from linproj_pipe.results.schema import Summary
from linproj_pipe.results.summary import build_summary
from linproj_pipe.results.summary_rows import SummaryRow, adjust_p_values
from linproj_pipe.stats.result import Result
from linproj_pipe.utils.hashing import compute_digest
from linproj_pipe.utils.typing import IntArray
lazy from linproj_pipe.report.text.findings import FindingsText

# These read the matrix, so they come before the maps that would add to their peak memory.
_PASS_PROPERTIES = "weights", "d", "effects"
_PRECOMPUTED_PROPERTIES = [
    name
    for name, member in vars(Result).items()
    if isinstance(member, cached_property) and not name.startswith("_") and name != "spiked"
]


class SummarisedResult(Result, AnalysisView):
    """A `Result` with its public properties precomputed, and with its summary.

    It references neither the caller's array nor the null draws, so it is small to pickle and a
    later change to the array can't alter it. Of the dataclass fields of `Result`, only `term` is
    set. `spiked` needs none of the others, and is simulated on first access.

    Attributes
    ----------
    summary, model : dict
        The contents of the workflow's `summary.json` and `model.json`.
    rows : (n_rows,) ndarray
        The positions of the analysed rows among the maps.
    pairs : dict of tuple to SummarisedResult
        With a `contrast` of three or more groups, the result of each (reference, other) pair.
    draw_digest : str
        Equal for results whose draws have the same signs or permutations of the same term.
    """

    summary: Summary
    model: ModelDescription
    rows: IntArray
    draw_digest: str
    pairs: dict[tuple[Hashable, Hashable], SummarisedResult]

    def __init__(self, result: Result, model: CallModel, maps: Maps) -> None:
        names = *_PASS_PROPERTIES, *_PRECOMPUTED_PROPERTIES
        properties = {name: getattr(result, name) for name in names}
        design, options = result.design, result.options
        draw_digest = compute_digest(
            [
                *(design.units, design.block_indices, result.term.values, design.covariates.shape),
                *(options.seed, options.resamples, options.resampling),
            ]
        )
        summary = build_summary(result, maps.space.vocabulary)
        description = describe_model(model.description, maps.space)
        description["replicates"] = "the discovery" if result.replication else None
        vars(self).update(
            properties,
            term=result.term,
            summary=summary,
            model=description,
            rows=model.rows,
            pairs={},
            draw_digest=draw_digest,
            _space=maps.space,
            _source_meshes=maps.source_meshes,
            _row=adjust_p_values(
                [SummaryRow(model.name, summary, description, summary["warnings"])]
            )[0],
        )

    def add_row_warnings(self, warnings: list[str]) -> None:
        """Add warnings that name single rows or their values, which `save` withholds."""
        self.summary["warnings"] += warnings
        self._private_warnings = tuple(warnings)

    def add_pairs(self, pairs: dict[tuple[Hashable, Hashable], SummarisedResult]) -> None:
        """Set `pairs`, and adjust the p of their verdicts as the workflow does."""
        self.pairs.update(pairs)
        _, *rows = adjust_p_values(result._row for result in (self, *pairs.values()))
        for pair, row in zip(pairs.values(), rows, strict=True):
            vars(pair)["_row"] = row

    @property
    @override
    def _outputs(self) -> ComputedAnalysis:
        return ComputedAnalysis(self._row.name, self, self.summary, self.model, self._space)

    @property
    @override
    def _plot_data(self) -> PlotData:
        return PlotData.from_result(self)

    @override
    def save(self, directory: str | Path, name: str | None = None) -> Path:
        """Save as `AnalysisView.save` does, with each of `pairs` in a directory beside it."""
        name = name or self._row.name
        pairs = {name + x._row.name.removeprefix(self._row.name): x for x in self.pairs.values()}
        paths = {pair_name: check_destination(directory, pair_name) for pair_name in pairs}
        path = super().save(directory, name)
        for pair_name, pair in pairs.items():
            outputs = replace(pair._outputs, model={**pair.model, "omnibus": name})
            write_analysis(outputs, pair._row, paths[pair_name])
        return path

    @override
    def _list_findings(self) -> list[FindingsText]:
        return [FindingsText(x._outputs, x._row) for x in (self, *self.pairs.values())]

    def __repr__(self) -> str:
        summary = self.summary
        return (
            f"Result({summary['n_subjects']} subjects × {summary['n_vertices']} "
            f"{self.model['features']}, global p = {summary['global_null']['p']:.3g})"
        )
