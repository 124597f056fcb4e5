"""The outputs of an analysis, built on demand from its `Result`."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import override

from linproj_pipe.design.description_schema import ModelDescription
from linproj_pipe.design.predictor_schema import PREDICTOR_NAME, PredictorDescription
from linproj_pipe.io.tsv_json import Columns, normalize_columns
from linproj_pipe.results import tables
from linproj_pipe.results.clusters import build_clusters
from linproj_pipe.results.maps import collect_maps
from linproj_pipe.results.outputs import AnalysisOutputs
from linproj_pipe.results.parcel_table import build_parcel_table
from linproj_pipe.results.predictor import build_predictor
from linproj_pipe.results.schema import Summary
from linproj_pipe.stats.result import Result
from linproj_pipe.surface.feature_space import FeatureSpace
from linproj_pipe.surface.parcel_space import ParcelSpace
from linproj_pipe.utils.typing import FloatArray


@dataclass
class ComputedAnalysis(AnalysisOutputs):
    """An analysis in memory.

    Attributes
    ----------
    name : str
    result : Result
    summary : Summary
    model : ModelDescription
    space : FeatureSpace
    discovery : PredictorDescription or None
        The saved model that it replicates.
    extra_maps : dict of str to (n_features,) ndarray
        Maps that are not in `result`, by name.
    """

    name: str
    result: Result
    summary: Summary
    model: ModelDescription
    space: FeatureSpace
    discovery: PredictorDescription | None = None
    extra_maps: dict[str, FloatArray] = field(default_factory=dict)

    @cached_property
    def _maps(self) -> dict[str, FloatArray]:
        return collect_maps(self.result) | self.extra_maps

    @property
    @override
    def map_names(self) -> list[str]:
        return [] if isinstance(self.space, ParcelSpace) else list(self._maps)

    @override
    def load_vertex_map(self, name: str) -> dict[str, FloatArray]:
        return self.space.split_map(self._maps[name])

    @override
    def load_columns(self, name: str) -> Columns:
        result, space = self.result, self.space
        builders = {
            "directions": lambda: tables.build_directions(result),
            "regions": lambda: tables.build_regions(result, space),
            "parcels": lambda: {} if self.map_names else build_parcel_table(self._maps, space),
            "projections": lambda: tables.build_projections(result),
            "fitted": lambda: tables.build_fitted_values(result, space),
            "spectrum": lambda: tables.build_spectrum(result),
            "clusters": lambda: build_clusters(result, space),
        }
        return normalize_columns(builders[name]())

    @override
    def read_predictor(self, file_name: str = PREDICTOR_NAME) -> PredictorDescription | None:
        if file_name != PREDICTOR_NAME:
            return self.discovery
        return build_predictor(self.result, self.summary, self.model, self.space)
