"""The jobs of one measure, with the arguments, inputs and outputs of each."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property, partial
from typing import Any

from linproj_pipe.cohort.plan import Plan
from linproj_pipe.cohort.scan_hashes import index_hashed_parcels
from linproj_pipe.config.schema import INFERENCE_KEYS, Config
from linproj_pipe.launch.job_cache import RESULTS_NAME
from linproj_pipe.launch.resources import JobSize
from linproj_pipe.steps.jobs.writer import JobWriter, select_fields
from linproj_pipe.surface.feature_space import FeatureSpace
from linproj_pipe.utils.hashing import add_external_data

# A design with fewer phenotypes is decomposed in the screen's job, which saves starting another.
_MIN_PHENOTYPES_PER_DECOMPOSE_JOB = 10
_QUALITY_PLAN_FIELDS = (
    "measure_name",
    "space",
    "differences",
    "scan_units",
    "auxiliary_columns",
    "row_labels",
    "files_without_row",
    "missing_parcels",
    "notes",
)


class MeasureJobs:
    """A builder of the jobs that concern one measure alone.

    Each `add_…` method writes a job and the upstream jobs that it needs, and returns its cache
    entry. Adding the same job twice has no further effect.
    """

    def __init__(self, writer: JobWriter, plan: Plan, config: Config) -> None:
        self.plan, self.config, self.cache = plan, config, writer.cache
        self.add_job, self.select_plan = writer.add_job, partial(writer.select_plan, plan)
        self.inference_settings = config.model_dump(mode="json", include=INFERENCE_KEYS)
        self.n_vertices = plan.space.n_features

    @cached_property
    def scan_hashes(self) -> dict[str, dict[str, str | None]]:
        """The content hash of each map and sphere, by batch and path."""
        paths = {
            batch: add_external_data(path for scan in scans for path in scan.paths)
            for batch, scans in self.plan.batches.items()
        }
        hashes = self.cache.hash_files([*batch_paths for batch_paths in paths.values()])
        return {batch: {path: hashes[path] for path in paths[batch]} for batch in paths}

    @cached_property
    def ingest_entries(self) -> dict[str, str]:
        """The entry of each batch's `ingest` job, by batch."""
        plan = self.plan
        fields: dict[str, Any] = {"space": select_fields(plan.space, "layout")}
        if plan.smoothing:
            anatomy = select_fields(plan.space.anatomy, "meshes", "cortical_surfaces", "area_scale")
            fields["space"] = select_fields(plan.space, "layout", "mask", anatomy=anatomy)
            fields["differences"] = plan.differences
        return {
            batch: self.add_job(
                "ingest",
                batch,
                plan=self.select_plan(
                    *("map_name", "smoothing", "template_resampling", "vertex_order"),
                    batches={batch: scans},
                    **fields,
                ),
                arguments={"batch": batch, "parcel_columns": index_hashed_parcels(plan.space)},
                outputs={
                    "store_path": f"{batch}.f32",
                    "scan_summary_path": "scan_summaries.pickle",
                },
                file_hashes=self.scan_hashes[batch],
                size=JobSize(
                    len(scans),
                    self.n_vertices,
                    has_smoothing=bool(plan.smoothing),
                    n_spheres=sum(len(scan.spheres) for scan in scans),
                ),
            )
            for batch, scans in plan.batches.items()
        }

    @property
    def scan_summary_paths(self) -> list[str]:
        return [f"{entry}/scan_summaries.pickle" for entry in self.ingest_entries.values()]

    @cached_property
    def summary_row_paths(self) -> list[str]:
        """The output of each `screen` job."""
        return [
            f"{self.add_screen(group)}/summary_rows.pickle" for group in self.plan.screen_groups
        ]

    @cached_property
    def views_entry(self) -> str:
        space = self.plan.space.display_space
        return self.add_job(
            "views",
            plan=self.select_plan(
                space=select_fields(
                    space, anatomy=select_fields(space.anatomy, "meshes", "sources")
                )
            ),
            arguments={
                "view_names": self.config.figures.views,
                "width_pixels": self.config.figures.brain_pixels,
            },
            outputs={"views_path": "views.pickle"},
            size=JobSize(n_vertices=space.n_features),
        )

    @cached_property
    def masked_space(self) -> FeatureSpace:
        """The part of the feature space that a decomposition depends on."""
        return select_fields(self.plan.space, "layout", "mask")

    def add_decompose(self, design_key: str) -> str:
        """Add the job that decomposes one design."""
        return self.add_job(
            "decompose",
            design_key,
            plan=self.select_plan(
                "scan_units",
                "vertex_order",
                space=self.masked_space,
                designs={design_key: self.plan.designs[design_key]},
            ),
            arguments={"design_key": design_key},
            inputs={
                "store_paths": self.list_store_paths([design_key]),
                "scan_summary_paths": self.list_scan_summary_paths([design_key]),
            },
            outputs={
                "decomposition_path": f"{design_key}.pickle",
                "subject_metric_path": f"{design_key}.metrics.pickle",
            },
            size=JobSize(len(self.plan.designs[design_key].rows), self.n_vertices),
        )

    def add_screen(self, group: str) -> str:
        """Add the job that tests one group of a screen's phenotypes."""
        names = self.plan.screen_groups[group]
        design_keys = self.list_design_keys(names)
        analysis_counts = Counter(analysis.design_key for analysis in self.plan.analyses.values())
        shared_keys = [
            key for key in design_keys if analysis_counts[key] >= _MIN_PHENOTYPES_PER_DECOMPOSE_JOB
        ]
        return self.add_job(
            "screen",
            group,
            plan=self.select_analyses(
                names,
                "scan_units",
                "auxiliary_columns",
                "vertex_order",
                space=self.masked_space,
                screen_groups={group: names},
            ),
            arguments={"group": group, "inference_settings": self.inference_settings},
            inputs={
                "store_paths": self.list_store_paths(design_keys),
                "scan_summary_paths": self.list_scan_summary_paths(design_keys),
                "decomposition_paths": [
                    f"{self.add_decompose(key)}/{key}.pickle" for key in shared_keys
                ],
            },
            outputs={"summary_row_path": "summary_rows.pickle"},
            size=self.compute_job_size(names),
        )

    def add_figures(self, name: str, analysis_entry: str, shared_paths: list[str]) -> str:
        """Add the job that renders the figures of the analysis `name`.

        `shared_paths` are the summaries of the analyses that share its colour range.
        """
        return self.add_job(
            "figures",
            name,
            plan=self.select_plan("space"),
            arguments={"settings": asdict(self.config.figures), "mgh_maps": self.config.mgh_maps},
            inputs={
                "summary_path": f"{analysis_entry}/{RESULTS_NAME}/{name}/summary.json",
                "plot_data_path": f"{analysis_entry}/{name}.plot_data.pickle",
                "views_path": f"{self.views_entry}/views.pickle",
                "shared_summary_paths": shared_paths,
            },
            outputs={"result_directory": RESULTS_NAME},
        )

    def add_quality(self, names: list[str]) -> str:
        """Add the quality control job for the analyses `names`."""
        design_keys = self.list_design_keys(names)
        return self.add_job(
            "quality",
            plan=self.select_analyses(names, *_QUALITY_PLAN_FIELDS),
            arguments={"analysis_names": names},
            inputs={
                "scan_summary_paths": self.scan_summary_paths,
                "subject_metric_paths": [
                    f"{self.add_decompose(key)}/{key}.metrics.pickle" for key in design_keys
                ],
            },
            outputs={
                "qc_directory": f"{RESULTS_NAME}/qc/{self.plan.measure_name or ''}",
                "warnings_path": "warnings.json",
            },
        )

    def list_design_keys(self, names: Sequence[str]) -> list[str]:
        """List the distinct designs of the analyses `names`."""
        return list(dict.fromkeys(self.plan.analyses[name].design_key for name in names))

    def _list_batches(self, design_keys: Sequence[str]) -> list[str]:
        return sorted({*self.plan.designs[key].batches for key in design_keys})

    def list_store_paths(self, design_keys: Sequence[str]) -> list[str]:
        """List the store files that hold the scans of these designs."""
        batches = self._list_batches(design_keys)
        return [f"{self.ingest_entries[batch]}/{batch}.f32" for batch in batches]

    def list_scan_summary_paths(self, design_keys: Sequence[str]) -> list[str]:
        """List the scan summaries of the batches of these designs."""
        batches = self._list_batches(design_keys)
        return [f"{self.ingest_entries[batch]}/scan_summaries.pickle" for batch in batches]

    def select_analyses(self, names: Sequence[str], *fields: str, **replacements: Any) -> str:
        """Select `fields`, and the parts of the plan that belong to these analyses."""
        for field in ("analyses", "auxiliary_selections", "exclusion_reasons"):
            by_name = getattr(self.plan, field)
            replacements[field] = {name: by_name[name] for name in names if name in by_name}
        replacements["designs"] = {
            key: self.plan.designs[key] for key in self.list_design_keys(names)
        }
        return self.select_plan(*fields, **replacements)

    def compute_job_size(self, names: Sequence[str], has_clusters: bool = False) -> JobSize:
        """Return the dimensions of a job that tests the analyses `names`."""
        min_resamples = [self.plan.analyses[name].min_resamples for name in names]
        n_columns = max(self.plan.analyses[name].term.n_columns for name in names)
        return JobSize(
            n_subjects=max(
                len(self.plan.designs[key].rows) for key in self.list_design_keys(names)
            ),
            n_vertices=self.n_vertices,
            n_resamples=n_columns * max(self.config.resamples, *min_resamples),
            n_phenotypes=len(names),
            has_clusters=has_clusters,
        )
