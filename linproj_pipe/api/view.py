"""The methods that a result of `analyse` and a loaded analysis share."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
lazy import pandas as pd
lazy from matplotlib import pyplot
lazy from matplotlib.figure import Figure
lazy from nilearn.surface import InMemoryMesh, SurfaceImage

from linproj_pipe.api.anatomy import convert_anatomy, convert_meshes
from linproj_pipe.config.figure_options import VIEW_NAMES, FigureOptions
from linproj_pipe.config.schema import ANALYSIS_NAME_PATTERN
from linproj_pipe.io.templates import TEMPLATE_NAMES
from linproj_pipe.io.tsv_json import Columns, write_json
from linproj_pipe.results.outputs import AnalysisOutputs
from linproj_pipe.results.parcel_table import format_column_name
from linproj_pipe.results.plot_data import PlotData
from linproj_pipe.results.schema import COUNT_COLUMNS, TEXT_COLUMNS
from linproj_pipe.results.summary_rows import SummaryRow
from linproj_pipe.surface.anatomy import Meshes
from linproj_pipe.surface.feature_space import FeatureSpace
from linproj_pipe.surface.hemispheres import HEMISPHERE_NAMES, NO_HEMISPHERE
from linproj_pipe.surface.parcel_space import ParcelSpace
from linproj_pipe.utils.errors import InputError, format_list, suggest_name
from linproj_pipe.utils.typing import FloatArray
lazy from linproj_pipe.report.brain.view_cache import load_views
lazy from linproj_pipe.report.figures import AnalysisFigures
lazy from linproj_pipe.report.html import render_template
lazy from linproj_pipe.report.text.findings import FindingsText

ADJUSTMENT_NAME = "adjustment.json"
_WITHHELD_WARNING = "Some rows have similar scans or suspect values. The details were not saved."


class AnalysisView(ABC):
    """An analysis as data frames, images, figures and files."""

    _row: SummaryRow
    _space: FeatureSpace
    _source_meshes: Meshes | None = None
    _private_warnings: Sequence[str] = ()

    @property
    @abstractmethod
    def _outputs(self) -> AnalysisOutputs: ...

    @property
    def _plot_data(self) -> PlotData | None:
        return None

    @property
    def map_names(self) -> list[str]:
        """The names that `get_map` and `to_image` take, such as "z", "p_fwer" or "z_fwer_hard"."""
        parcel_columns = list(self._outputs.load_columns("parcels"))[2:]
        return parcel_columns or [format_column_name(name) for name in self._outputs.map_names]

    def get_map(self, name: str = "z") -> FloatArray:
        """Return a map, (n_features,), left hemisphere first, with NaN outside the mask."""
        if name not in (names := self.map_names):
            raise InputError(f"There is no map {name!r}. {suggest_name(name, names)}")
        stored_name = (self._outputs.map_names or names)[names.index(name)]
        return np.concatenate([*self._outputs.read_map(stored_name, self._space.layout).values()])

    def to_frame(self, name: str = "regions") -> pd.DataFrame:
        """Return a table with the columns of `name`.tsv, such as "regions" or "clusters"."""
        if name not in TEXT_COLUMNS:
            raise InputError(f"There is no table {name!r}. {suggest_name(name, TEXT_COLUMNS)}")
        return build_frame(self._outputs.load_columns(name), TEXT_COLUMNS[name])

    def to_image(self, name: str = "z", mesh: Any = None) -> SurfaceImage:
        """Return a map as nilearn's SurfaceImage. `mesh` is needed if the analysis had none."""
        space = self._get_display_space(mesh)
        parts = space.expand_map(space.split_map(self.get_map(name)))
        own_meshes = self._source_meshes if mesh is None else convert_meshes(mesh)
        meshes = own_meshes or space.display_space.anatomy.meshes or {}
        return SurfaceImage(
            {HEMISPHERE_NAMES[k]: InMemoryMesh(x.coordinates, x.faces) for k, x in meshes.items()},
            {HEMISPHERE_NAMES[side]: values for side, values in parts.items()},
        )

    def plot(
        self,
        name: str = "z",
        *,
        mesh: Any = None,
        views: str | Sequence[str] = VIEW_NAMES[:2],
        z_limit: float | None = None,
        width: float | None = None,
        dpi: int = 300,
    ) -> Figure:
        """Draw a figure of the report, by its file's name, as a figure of pyplot.

        `views`, `z_limit`, `width` and `dpi` are as in the setting `figures`.

        Raises
        ------
        InputError
            If the analysis has no such figure, or it is a brain and there is no mesh.
        """
        options = FigureOptions(views=views, z_limit=z_limit, width=width, dpi=dpi)
        space, outputs = self._space, self._outputs
        if mesh is not None:
            space = self._get_display_space(mesh)
        elif NO_HEMISPHERE in (space.anatomy.meshes or {}):
            space = replace(space, anatomy=replace(space.anatomy, meshes=None))
        anatomy = space.display_space.anatomy
        figures = AnalysisFigures(
            outputs,
            space,
            options,
            lambda: load_views(anatomy, options.views, options.brain_pixels),
            self._plot_data,
        )
        if name not in figures.names:
            advice = "" if anatomy.meshes else f" {self._describe_missing_mesh()}"
            raise InputError(
                f"There is no figure {name!r}, but {format_list(figures.names, 30)}.{advice}"
            )
        if (figure := figures.draw_figure(name)) is None:
            raise InputError(
                f"The figure {name!r} has nothing to show, or too few subjects to hide each one."
            )
        return pyplot.figure(figure if isinstance(figure, Figure) else figure.embed_panels())

    def save(self, directory: str | Path, name: str | None = None) -> Path:
        """Write the summary, tables and maps to `directory`/`name`, which `load_results` opens.

        `name` defaults to that of the analysis. Returns the new directory.

        Raises
        ------
        InputError
            If `name` is invalid, or that directory exists. Nothing is overwritten.
        """
        path = check_destination(directory, name or self._row.name)
        write_analysis(self._outputs, self._row, path, self._private_warnings)
        return path

    def _repr_html_(self) -> str:
        return render_template("notebook.html.j2", all_findings=self._list_findings())

    def _list_findings(self) -> list[FindingsText]:
        return [FindingsText(self._outputs, self._row)]

    def _get_display_space(self, mesh: Any) -> FeatureSpace:
        space = self._space
        if mesh is not None:
            if isinstance(space, ParcelSpace):
                raise InputError("mesh is for vertices. Parcels are drawn on their own atlas.")
            anatomy, layout = convert_anatomy(mesh, space.layout)
            space = replace(
                space, layout=layout, anatomy=replace(anatomy, atlas=space.anatomy.atlas)
            )
        if not (meshes := space.display_space.anatomy.meshes) or NO_HEMISPHERE in meshes:
            raise InputError(self._describe_missing_mesh())
        return space

    def _describe_missing_mesh(self) -> str:
        if isinstance(self._space, ParcelSpace):
            return "The parcels can't be drawn, as their names are those of no built-in atlas."
        layout = self._space.layout
        size = layout[NO_HEMISPHERE] // 2 if NO_HEMISPHERE in layout else max(layout.values())
        example = (
            f" If the maps are on {x}, pass mesh={x!r}." if (x := TEMPLATE_NAMES.get(size)) else ""
        )
        return f"A brain needs a mesh per hemisphere: nilearn's, or a template's name.{example}"


def build_frame(columns: Columns, text_columns: set[str]) -> pd.DataFrame:
    """Convert `columns` to a data frame, in which counts are integers and None is missing."""

    def select_dtype(name: str) -> str:
        return "str" if name in text_columns else "Int64" if name in COUNT_COLUMNS else "float64"

    return pd.DataFrame(
        {x: pd.Series(cells, dtype=select_dtype(x)) for x, cells in columns.items()}
    )


def write_analysis(
    outputs: AnalysisOutputs, row: SummaryRow, path: Path, private_warnings: Sequence[str] = ()
) -> None:
    """Write `outputs` to `path`, with the fields of `row` that depend on the rest of its study."""

    def redact(warnings: list[str]) -> list[str]:
        return [*dict.fromkeys(_WITHHELD_WARNING if x in private_warnings else x for x in warnings)]

    summary = outputs.summary
    outputs.write_files(path, {**summary, "warnings": redact(summary["warnings"])})
    fields = {name: getattr(row, name) for name in ("p_adjusted", "p_joint_adjusted", "n_tests")}
    write_json(path / ADJUSTMENT_NAME, fields | {"warnings": redact(row.warnings)})


def check_destination(directory: str | Path, name: str) -> Path:
    """Return `directory`/`name`, or raise InputError if the name is invalid or the path exists."""
    if not re.fullmatch(rf"{ANALYSIS_NAME_PATTERN}(-[\w-]+)?", name):
        raise InputError(f"name must be up to 60 letters, digits, _ and -, not {name!r}.")
    if (path := Path(directory).expanduser() / name).exists():
        raise InputError(f"{path} exists. Delete it, or choose another name.")
    return path
