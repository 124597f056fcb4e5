"""The summary, tables and maps of one analysis, whether they are in memory or in files."""

from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import numpy as np

from linproj_pipe.design.predictor_schema import PREDICTOR_NAME, PredictorDescription
from linproj_pipe.io.tsv_json import (
    Columns,
    Row,
    convert_to_rows,
    get_column,
    write_columns,
    write_json,
)
from linproj_pipe.results.maps import format_thresholded_name, write_map
from linproj_pipe.results.parcel_table import format_column_name
from linproj_pipe.results.schema import TEXT_COLUMNS, ClusterTestSummary, Summary
from linproj_pipe.surface.hemispheres import Layout, split_by_hemisphere
from linproj_pipe.utils.typing import FloatArray
lazy from linproj_pipe.design.description_schema import ModelDescription

DISCOVERY_NAME = "discovery.json"


class AnalysisOutputs(ABC):
    """The interface through which the figures, the report and the Python call read an analysis."""

    name: str
    summary: Summary
    model: ModelDescription

    @property
    @abstractmethod
    def map_names(self) -> list[str]:
        """The names of the vertex maps, such as "stat-z". Parcels have a table instead."""

    @abstractmethod
    def load_vertex_map(self, name: str) -> dict[str, FloatArray]:
        """Return one of `map_names`, as an (n_hemisphere_vertices,) array per hemisphere."""

    @abstractmethod
    def load_columns(self, name: str) -> Columns:
        """Return the columns of `name`.tsv, with None for a missing value. Empty without one."""

    @abstractmethod
    def read_predictor(self, file_name: str = PREDICTOR_NAME) -> PredictorDescription | None:
        """Return the analysis's saved model, or its discovery's for `DISCOVERY_NAME`, if any."""

    @property
    def threshold_names(self) -> list[str]:
        """The requested vertex-wise thresholds that z can attain, then the cluster tests."""
        requested = self.summary["settings"]["thresholds"]["levels"]
        attainable = self.summary["levels"].keys() - self.summary["levels_out_of_reach"]
        return [*(name for name in requested if name in attainable), *self.cluster_tests]

    @property
    def cluster_tests(self) -> dict[str, ClusterTestSummary]:
        return dict(self.summary["clusters"]["tests"]) if self.summary["clusters"] else {}

    @cached_property
    def _rows_by_table(self) -> dict[str, list[Row]]:
        return {}

    def read_table(self, name: str, **filters: str) -> list[Row]:
        """Return the rows of `name`.tsv that match every `column=value` pair in `filters`."""
        if name not in self._rows_by_table:
            self._rows_by_table[name] = convert_to_rows(self.load_columns(name))
        return [row for row in self._rows_by_table[name] if filters.items() <= row.items()]

    def rank_regions(self) -> list[Row]:
        """List the rows of regions.tsv by decreasing |score|, the order of every text and figure.

        A parcel's `p_adjusted` is its family-wise p, which holds across any other measures too.
        """
        p_by_parcel = {
            (row["hemisphere"], row["parcel"]): row["p_fwer"] for row in self.read_table("parcels")
        }
        rows = [
            row
            | {"p_adjusted": p_by_parcel.get((row["hemisphere"], row["region"]), row["p_adjusted"])}
            for row in self.read_table("regions")
            if row["score"] is not None
        ]
        return sorted(rows, key=lambda row: -abs(row["score"]))

    def read_map(self, name: str, layout: Layout) -> dict[str, FloatArray]:
        """Return the map `name` of vertices or parcels, as one array per key of `layout`."""
        if rows := self.read_table("parcels"):
            return split_by_hemisphere(get_column(rows, format_column_name(name)), layout)
        return split_by_hemisphere(np.concatenate([*self.load_vertex_map(name).values()]), layout)

    def read_thresholded_z(self, threshold_name: str, layout: Layout) -> dict[str, FloatArray]:
        """Return the hard-thresholded z map, whichever thresholding operators were saved.

        Returns
        -------
        dict of str to (n_hemisphere_vertices,) ndarray
            By hemisphere: z where it passes the threshold, 0 at other analysed vertices, and NaN
            outside the mask.
        """
        operator = self.summary["settings"]["thresholds"]["operators"][0]
        operator = "hard" if threshold_name in self.cluster_tests else operator
        thresholded = self.read_map(format_thresholded_name(threshold_name, operator), layout)
        z = self.read_map("stat-z", layout)
        return {
            hemisphere: z[hemisphere] * (abs(thresholded[hemisphere]) > 0) for hemisphere in layout
        }

    def write_files(self, directory: Path, summary: Summary | None = None) -> None:
        """Write all but the figures to the new `directory`, with any replacement `summary`."""
        directory.mkdir(parents=True)

        def copy_map(name: str) -> None:
            write_map(directory / "maps", name, self.load_vertex_map(name))

        # Compression releases the GIL, so it overlaps the computation of the tables.
        with ThreadPoolExecutor(1) as pool:
            writes = pool.map(copy_map, self.map_names)
            for name in TEXT_COLUMNS:
                if columns := self.load_columns(name):
                    write_columns(directory / f"{name}.tsv", columns)
            list(writes)
        for name in (PREDICTOR_NAME, DISCOVERY_NAME):
            if predictor := self.read_predictor(name):
                write_json(directory / name, predictor)
        write_json(directory / "model.json", self.model)
        write_json(directory / "summary.json", summary or self.summary)
