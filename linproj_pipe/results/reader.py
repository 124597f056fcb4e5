"""Reading the files of one analysis."""

from pathlib import Path
from typing import override

from linproj_pipe.design.predictor_schema import PREDICTOR_NAME, PredictorDescription
from linproj_pipe.io.tsv_json import Columns, read_columns, read_json
from linproj_pipe.results.maps import find_maps, read_map
from linproj_pipe.results.migrations import complete_map_names, complete_model, complete_summary
from linproj_pipe.results.outputs import AnalysisOutputs
from linproj_pipe.results.schema import TEXT_COLUMNS
from linproj_pipe.utils.typing import FloatArray


class SavedAnalysis(AnalysisOutputs):
    """The files of one analysis, as any release wrote them.

    Parameters
    ----------
    directory : Path
        Contains summary.json, model.json, the tables and maps/.
    figure_directory : Path, optional
    """

    def __init__(self, directory: Path, figure_directory: Path | None = None) -> None:
        self.name, self.directory = directory.name, directory
        self.figure_directory = figure_directory or directory / "figures"
        self.summary = complete_summary(read_json(directory / "summary.json"))
        self.model = complete_model(read_json(directory / "model.json"), self.summary)
        self._hemispheres, names = find_maps(directory / "maps")
        self._file_name_by_map = complete_map_names(names)

    @property
    @override
    def map_names(self) -> list[str]:
        return list(self._file_name_by_map)

    @override
    def load_vertex_map(self, name: str) -> dict[str, FloatArray]:
        return read_map(self.directory / "maps", self._file_name_by_map[name], self._hemispheres)

    @override
    def load_columns(self, name: str) -> Columns:
        path = self.directory / f"{name}.tsv"
        return read_columns(path, TEXT_COLUMNS[name]) if path.exists() else {}

    @override
    def read_predictor(self, file_name: str = PREDICTOR_NAME) -> PredictorDescription | None:
        path = self.directory / file_name
        predictor: PredictorDescription | None = read_json(path) if path.exists() else None
        return predictor
