"""`load_results`: a directory of results, as objects like those that `analyse` returns."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, override

import numpy as np
lazy import pandas as pd

from linproj_pipe.api.anatomy import convert_anatomy, convert_meshes
from linproj_pipe.api.view import ADJUSTMENT_NAME, AnalysisView, build_frame
from linproj_pipe.config.schema import Measure
from linproj_pipe.io.templates import TEMPLATE_SIZES
from linproj_pipe.io.tsv_json import (
    Row,
    convert_to_rows,
    normalize_columns,
    read_columns,
    read_json,
)
from linproj_pipe.results.outputs import AnalysisOutputs
from linproj_pipe.results.reader import SavedAnalysis
from linproj_pipe.results.schema import SUMMARY_TEXT_COLUMNS
from linproj_pipe.results.summary_rows import SummaryRow, adjust_p_values
from linproj_pipe.results.summary_table import build_summary_table
from linproj_pipe.surface.feature_space import FeatureSpace
from linproj_pipe.surface.parcel_space import Parcel
from linproj_pipe.utils.errors import InputError, suggest_name, wrap_read_errors
lazy from linproj_pipe.api.maps import find_parcel_space
lazy from linproj_pipe.report.html import render_template


class LoadedAnalysis(AnalysisView):
    """One analysis of a directory. Its tables and maps are read on request.

    Attributes
    ----------
    summary, model : dict
        The contents of summary.json and model.json. A key that the files predate is None.
    """

    def __init__(self, analysis: SavedAnalysis, row: SummaryRow, mesh: Any) -> None:
        self.summary, self.model = analysis.summary, analysis.model
        self._analysis, self._row, self._mesh = analysis, row, mesh
        self._source_meshes = convert_meshes(mesh)

    @property
    @override
    def _outputs(self) -> AnalysisOutputs:
        return self._analysis

    @cached_property
    def _space(self) -> FeatureSpace:  # type: ignore[override]
        measure = Measure(**self.model["measure"])
        if rows := self._analysis.read_table("parcels"):
            parcels = [Parcel(row["hemisphere"], row["parcel"]) for row in rows]
            return find_parcel_space(parcels, measure, np.ones(len(rows), bool))
        z, template = self._analysis.load_vertex_map("stat-z"), self.model["anatomy"]["template"]
        mesh = template if self._mesh is None and template in TEMPLATE_SIZES else self._mesh
        anatomy, layout = convert_anatomy(mesh, {side: len(values) for side, values in z.items()})
        anatomy.atlas = None  # the analysis may have used another
        mask = np.isfinite(np.concatenate([*z.values()]))
        return FeatureSpace(layout, measure.name, measure.unit, mask, anatomy)

    def __repr__(self) -> str:
        return f"LoadedAnalysis({self._row.name!r}, adjusted p = {self._row.p_adjusted:.3g})"


class StudyResults(Mapping[str, LoadedAnalysis]):
    """The analyses of a directory, by name.

    Attributes
    ----------
    summary : pandas.DataFrame
        summary.tsv, indexed by analysis. Without that file, one row per analysis.
    """

    def __init__(self, analyses: dict[str, LoadedAnalysis], summary: pd.DataFrame) -> None:
        self._analyses, self.summary = analyses, summary

    def __getitem__(self, name: str) -> LoadedAnalysis:
        if name not in self._analyses:
            raise KeyError(f"There is no analysis {name!r}. {suggest_name(str(name), self)}")
        return self._analyses[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._analyses)

    def __len__(self) -> int:
        return len(self._analyses)

    def __repr__(self) -> str:
        return f"StudyResults({list(self)})"

    def _repr_html_(self) -> str:
        all_findings = [*analysis._list_findings() for analysis in self.values()]
        return render_template("notebook.html.j2", all_findings=all_findings)


def load_results(directory: str | Path = "results", mesh: Any = None) -> StudyResults:
    """Open an output directory of any release, or a directory that `save` wrote to.

    Parameters
    ----------
    directory : str or Path
    mesh : str or nilearn.surface.PolyMesh, optional
        The mesh of images and figures. The default is the built-in template that the results name.

    Returns
    -------
    StudyResults
        A mapping from the name of each analysis to an object with `summary`, `to_frame`,
        `get_map`, `to_image`, `plot` and `save`.

    Raises
    ------
    InputError
        If the directory has no results, or they are unreadable or from a later release.
    """
    root = Path(directory).expanduser()
    if (root / "model.json").is_file():
        study = root.absolute()
        raise InputError(
            f"{root} is one analysis. Use load_results({str(study.parent)!r})[{study.name!r}]."
        )
    saved, table_path = {}, root / "summary.tsv"
    with wrap_read_errors(root, "a directory of results"):
        for path in sorted(root.glob("*/model.json")):
            if path.with_name("summary.json").is_file():
                saved[path.parent.name] = SavedAnalysis(path.parent)
        columns = read_columns(table_path, SUMMARY_TEXT_COLUMNS) if table_path.is_file() else {}
        records = {record["analysis"]: record for record in convert_to_rows(columns)}
        rows = {name: _build_row(analysis, records) for name, analysis in saved.items()}
    if not saved:
        raise InputError(f"{root} has no results. Give the directory that holds summary.tsv.")
    columns = columns or normalize_columns(build_summary_table([*rows.values()]))
    names = [name for name in records | saved if name in saved]
    return StudyResults(
        {name: LoadedAnalysis(saved[name], rows[name], mesh) for name in names},
        build_frame(columns, SUMMARY_TEXT_COLUMNS).set_index("analysis"),
    )


def _build_row(analysis: SavedAnalysis, records: dict[str, Row]) -> SummaryRow:
    """Take the adjusted p and the warnings from summary.tsv, or as `save` wrote them."""
    row = SummaryRow(analysis.name, analysis.summary, analysis.model, analysis.summary["warnings"])
    if (path := analysis.directory / ADJUSTMENT_NAME).exists():
        return replace(row, **read_json(path))
    if not (record := records.get(row.name)):
        return adjust_p_values([row])[0]

    def get_adjusted_p(record: Row, p: float) -> float:
        # The table rounds p, so an unadjusted one could seem adjusted.
        return p if record["p_adjusted"] == record["p"] else float(record["p_adjusted"])

    return replace(
        row,
        warnings=[record["warnings"]] if record["warnings"] else [],
        p_adjusted=get_adjusted_p(record, row.p),
        p_joint_adjusted=get_adjusted_p(records.get(row.test_name, record), row.p_joint),
        n_tests=0,
    )
