"""The plan of a run, computed once so that no later job reads the table or lists the files."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from linproj_pipe.cohort.matching import Scan
from linproj_pipe.cohort.native_space import TemplateResampling
from linproj_pipe.design.auxiliary_columns import AuxiliaryColumn, AuxiliarySelection
from linproj_pipe.design.description_schema import ModelDescription
from linproj_pipe.design.predictor_schema import PredictorDescription
from linproj_pipe.design.units import ScanUnits
from linproj_pipe.stats.model.design import Design, Term
from linproj_pipe.stats.options import ClusterOptions, InferenceOptions
from linproj_pipe.surface.feature_space import FeatureSpace
from linproj_pipe.surface.parcel_space import Parcel
from linproj_pipe.utils.typing import FloatArray, IntArray


@dataclass(frozen=True)
class PlannedDesign:
    """A design, and the location of its rows in the store.

    Attributes
    ----------
    design : Design
    scan_labels : list of str
        The scan of each row. With `change`, the first session's scans, then the second's.
    batches : list of str
        Names of the batches that contain those scans.
    rows : (n_rows,) ndarray of int
        Scan indices into the concatenation of `batches`.
    baselines : (n_rows,) ndarray of int, or None
        With `change`, the indices of the scans to subtract.
    differences : bool
        Whether the scans are difference maps, in which zero is a valid value.
    """

    design: Design
    scan_labels: list[str]
    batches: list[str]
    rows: IntArray
    baselines: IntArray | None
    differences: bool


@dataclass(frozen=True)
class Discovery:
    """An earlier analysis to replicate, on the features of this study.

    Attributes
    ----------
    name : str
        The name of its directory.
    predictor : PredictorDescription
    weights, z : (n_features,) ndarray
        0 and NaN where it analysed no feature.
    weight_fraction : float
        The share of its absolute weights that is on the hemispheres or parcels of this study.
    scan_hashes : list of str
        The content hashes of its scans. Empty if its qc/ directory is absent.
    notes : list of str
    """

    name: str
    predictor: PredictorDescription
    weights: FloatArray
    z: FloatArray
    weight_fraction: float
    scan_hashes: list[str]
    notes: list[str]


@dataclass(frozen=True)
class PendingDiscovery:
    """An analysis to replicate that is in the same config, and so has no results yet.

    Attributes
    ----------
    name : str
        The name of its directory.
    notes : list of str
    """

    name: str
    notes: list[str]


@dataclass(frozen=True)
class PlannedAnalysis:
    """The test of one term under one design.

    Attributes
    ----------
    design_key : str
        Key into `Plan.designs`.
    term : Term
        The tested term.
    screen : str or None
        Name of the screen that the analysis belongs to.
    cluster_tests : ClusterOptions
    min_resamples : int
        Lower bound on `resamples`. Holm's adjustment over many tests needs more than the default.
    description : ModelDescription
        The model's metadata, for the results and the report.
    discovery : Discovery, PendingDiscovery or None
    """

    design_key: str
    term: Term
    screen: str | None
    cluster_tests: ClusterOptions
    min_resamples: int
    description: ModelDescription
    discovery: Discovery | PendingDiscovery | None

    def build_options(self, inference: dict[str, Any]) -> InferenceOptions:
        """Build the options from the `inference` settings, with at least `min_resamples` draws."""
        resamples = max(inference["resamples"], self.min_resamples)
        return InferenceOptions.from_mapping(inference | {"resamples": resamples})


@dataclass(frozen=True)
class Plan:
    """Everything that the jobs of a run need from the config, the table and the file listing.

    Attributes
    ----------
    measure_name : str or None
        The key in `measures`. Each measure has its own plan.
    space : FeatureSpace
    vertex_order : (n_features,) ndarray or None
        The vertex in each column of the store. None without a template's mesh.
    map_name, differences, smoothing
        The settings `map`, `differences` and `smoothing`.
    template_resampling : TemplateResampling or None
        With `template`, how the ingest jobs resample the scans.
    projections : dict of str to (n_vertices,) or (2, n_vertices) ndarray
        Weight maps by projection name.
    batches : dict of str to list of Scan
        The scans of each ingest job.
    designs : dict of str to PlannedDesign
        By content digest, so that analyses with equal designs use one entry.
    analyses : dict of str to PlannedAnalysis
        By analysis name.
    auxiliary_columns : dict of str to AuxiliaryColumn
        The table columns for the covariate checks.
    auxiliary_selections : dict of str to AuxiliarySelection
        By analysis name.
    screen_groups : dict of str to list of str
        The analysis names of each screen job, sorted by design.
    row_labels : list of str
        The scan labels of all rows of the table, sorted.
    scan_units : ScanUnits
    exclusion_reasons : dict of str to dict of int to str
        By analysis name, then by index into `row_labels`.
    files_without_row : dict of str to str
        The scan label of each file that matches `surfaces` and no row.
    missing_parcels : dict of str to list of Parcel
        The parcels that each incomplete scan lacks, by scan label.
    notes : list of str
        Notes on the whole cohort, for the top of the report.
    """

    measure_name: str | None
    space: FeatureSpace
    vertex_order: IntArray | None
    map_name: str | None
    differences: bool
    smoothing: float
    template_resampling: TemplateResampling | None
    projections: dict[str, FloatArray]
    batches: dict[str, list[Scan]]
    designs: dict[str, PlannedDesign]
    analyses: dict[str, PlannedAnalysis]
    auxiliary_columns: dict[str, AuxiliaryColumn]
    auxiliary_selections: dict[str, AuxiliarySelection]
    screen_groups: dict[str, list[str]]
    row_labels: list[str]
    scan_units: ScanUnits
    exclusion_reasons: dict[str, dict[int, str]]
    files_without_row: dict[str, str]
    missing_parcels: dict[str, list[Parcel]]
    notes: list[str]

    def list_scan_usage(self, analysis_names: Iterable[str]) -> list[tuple[str, str, str]]:
        """List (scan label, analysis name, exclusion reason) for every row and named analysis.

        The list is sorted. The reason is empty if the analysis uses the scan.
        """
        return sorted(
            (label, name, self.exclusion_reasons[name].get(index, ""))
            for name in analysis_names
            for index, label in enumerate(self.row_labels)
        )
