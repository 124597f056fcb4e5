"""The jobs of a study that concern all its measures, and its targets."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from linproj_pipe.cohort.plan import PendingDiscovery, Plan
from linproj_pipe.config.schema import Config
from linproj_pipe.launch.folders import VERDICTS_NAME
from linproj_pipe.launch.job_cache import INDEX_NAME, RESULTS_NAME, JobCache
from linproj_pipe.launch.resources import JobSize
from linproj_pipe.launch.study import dump_settings, get_output_directory, is_demo
from linproj_pipe.steps.jobs.measure_jobs import MeasureJobs
from linproj_pipe.steps.jobs.writer import ALL_PLAN_FIELDS, JobWriter
from linproj_pipe.validation.registry import CASES, COHORT_STUDIES


class JobGraph(JobWriter):
    """A builder of a study's jobs.

    Each `add_…` method writes a job and the upstream jobs that it needs, and returns its cache
    entry. Adding the same job twice has no further effect.

    Parameters
    ----------
    cache : JobCache
    plans : sequence of Plan
        One per measure.
    config : Config
    destination : dict of str to str
        The `output_directory`, `config_name` and `plan_entry` of the `publish` jobs.
    """

    def __init__(
        self, cache: JobCache, plans: Sequence[Plan], config: Config, destination: dict[str, str]
    ) -> None:
        super().__init__(cache)
        self.config, self.destination = config, destination
        self.measures = [MeasureJobs(self, plan, config) for plan in plans]
        self._jobs_by_name = {**dict.fromkeys(jobs.plan.analyses, jobs) for jobs in self.measures}
        # An analysis of several measures has the result of each, and any other has only its own.
        self._names_by_test: dict[str, list[str]] = {}
        for name, jobs in self._jobs_by_name.items():
            test_name = jobs.plan.analyses[name].description["parent"] or name
            self._names_by_test.setdefault(test_name, []).append(name)

    @property
    def analysis_names(self) -> list[str]:
        """The names of the config's analyses, and of every result directory."""
        return [*self.config.analyses | self._names_by_test | self._jobs_by_name]

    @property
    def summary_row_paths(self) -> list[str]:
        return [*jobs.summary_row_paths for jobs in self.measures]

    def add_analyse(self, test_name: str) -> str:
        """Add the job that computes the maps and tables of all measures of one analysis."""
        names = self._names_by_test[test_name]
        plans, sizes = [], []
        inputs: dict[str, list[str]] = {
            "store_paths": [],
            "scan_summary_paths": [],
            "decomposition_paths": [],
            "discovery_paths": [],
        }
        for name in names:
            jobs = self._jobs_by_name[name]
            key = (analysis := jobs.plan.analyses[name]).design_key
            selection = {"analyses": {name: analysis}, "designs": {key: jobs.plan.designs[key]}}
            plans.append(jobs.select_plan("space", "vertex_order", "projections", **selection))
            sizes.append(jobs.compute_job_size([name], bool(analysis.cluster_tests.methods)))
            inputs["store_paths"] += jobs.list_store_paths([key])
            inputs["scan_summary_paths"] += jobs.list_scan_summary_paths([key])
            inputs["decomposition_paths"] += [f"{jobs.add_decompose(key)}/{key}.pickle"]
            if isinstance(analysis.discovery, PendingDiscovery):
                inputs["discovery_paths"].append(self._add_summary(analysis.discovery.name))
        return self.add_job(
            "analyse",
            test_name,
            plan=plans,
            arguments={"inference_settings": self.measures[0].inference_settings},
            inputs=inputs,
            outputs={"result_directory": RESULTS_NAME},
            size=replace(
                sizes[0], n_vertices=max(size.n_vertices for size in sizes), n_measures=len(sizes)
            ),
        )

    def _add_summary(self, name: str) -> str:
        """Add the job that writes the result `name`, and return the path of its summary.json."""
        test_name = self._jobs_by_name[name].plan.analyses[name].description["parent"] or name
        return f"{self.add_analyse(test_name)}/{RESULTS_NAME}/{name}/summary.json"

    def add_rank(self) -> str:
        """Add the checkpoint that selects each screen's top phenotypes."""
        return self.add_job(
            "rank",
            plan=[jobs.select_plan(*ALL_PLAN_FIELDS) for jobs in self.measures],
            arguments={"settings": dump_settings(self.config), "destination": self.destination},
            inputs={"summary_row_paths": self.summary_row_paths},
            outputs={"index_path": INDEX_NAME},
        )

    def add_results(self, top_phenotypes: Sequence[str] = ()) -> str:
        """Add the jobs of the target `all`. In a screen, only `top_phenotypes` are analysed."""
        single_tests = [
            test_name
            for test_name, (name, *_) in self._names_by_test.items()
            if not self._jobs_by_name[name].plan.analyses[name].screen
        ]
        analysis_entries = {
            **dict.fromkeys(self._names_by_test[test_name], self.add_analyse(test_name))
            for test_name in (*single_tests, *top_phenotypes)
        }
        summary_paths = {
            name: f"{entry}/{RESULTS_NAME}/{name}/summary.json"
            for name, entry in analysis_entries.items()
        }
        shared_paths = [*summary_paths.values()] if self.config.figures.z_limit == "shared" else []
        figure_entries = {
            name: self._jobs_by_name[name].add_figures(name, entry, shared_paths)
            for name, entry in analysis_entries.items()
        }
        quality_entries = [
            jobs.add_quality(names)
            for jobs in self.measures
            if (names := [name for name in analysis_entries if name in jobs.plan.analyses])
        ]
        report_entry = self.add_job(
            "report",
            plan=[jobs.select_plan("measure_name", "space") for jobs in self.measures],
            arguments={
                "is_simulated": is_demo(self.config),
                "z_limit": self.config.figures.z_limit,
                "own_discoveries": self._list_own_discoveries(),
            },
            inputs={
                "summary_paths": list(summary_paths.values()),
                "figure_directories": [
                    f"{entry}/{RESULTS_NAME}/{name}/figures"
                    for name, entry in figure_entries.items()
                ],
                "summary_row_paths": self.summary_row_paths,
                "warning_paths": [f"{entry}/warnings.json" for entry in quality_entries],
            },
            outputs={
                "page_path": f"{RESULTS_NAME}/report.html",
                "summary_table_path": f"{RESULTS_NAME}/summary.tsv",
                "verdict_path": f"{RESULTS_NAME}/{VERDICTS_NAME}",
                "methods_path": f"{RESULTS_NAME}/methods.txt",
                "description_path": f"{RESULTS_NAME}/dataset_description.json",
            },
        )
        entries = [
            *analysis_entries.values(),
            *figure_entries.values(),
            *quality_entries,
            report_entry,
        ]
        return self.add_publish("all", list(dict.fromkeys(entries)))

    def add_validation(self) -> str:
        """Add the jobs of `validate`, on the first measure and a screen's first phenotype."""
        config, validation = self.config, self.config.validation
        jobs = self.measures[0]
        requested_name = validation.analysis or next(iter(config.analyses))
        name = next(
            name
            for name, analysis in jobs.plan.analyses.items()
            if (analysis.screen or analysis.description["parent"] or name) == requested_name
        )
        dataset_entry = self.add_job(
            "validation_sample",
            plan=jobs.select_analyses([name], "space", "vertex_order"),
            arguments={"analysis_name": name, "max_vertices": validation.vertices},
            inputs={"store_paths": jobs.list_store_paths(jobs.list_design_keys([name]))},
            outputs={"dataset_path": "dataset.pickle"},
        )
        dataset_path = f"{dataset_entry}/dataset.pickle"
        inference_settings = {
            key: value for key, value in jobs.inference_settings.items() if key != "resamples"
        }
        experiment_entries = [
            self.add_job(
                "experiment",
                f"{study}-{case}",
                arguments={
                    "study": study,
                    "case": case,
                    "n_cohorts": validation.cohorts,
                    "inference_settings": inference_settings,
                },
                inputs={"dataset_paths": [dataset_path] if study in COHORT_STUDIES else []},
                outputs={"outcome_path": "outcome.pickle"},
                size=JobSize(n_simulated_cohorts=validation.cohorts),
            )
            for study, cases in CASES.items()
            for case in cases
        ]
        report_entry = self.add_job(
            "validation_report",
            arguments={
                "analysis_name": requested_name,
                "n_cohorts": validation.cohorts,
                "alpha": config.alpha,
                "is_simulated": is_demo(config),
                "features": jobs.plan.space.vocabulary.plural,
            },
            inputs={
                "outcome_paths": [f"{entry}/outcome.pickle" for entry in experiment_entries],
                "dataset_path": dataset_path,
            },
            outputs={
                "page_path": f"{RESULTS_NAME}/validation.html",
                "table_path": f"{RESULTS_NAME}/validation.tsv",
            },
        )
        return self.add_publish("validate", [report_entry])

    def add_publish(self, target: str, entries: list[str]) -> str:
        """Add the job that copies the results in `entries` to the output directory."""
        arguments = {
            "target": target,
            "entries": entries,
            "analysis_names": self.analysis_names,
            "settings": dump_settings(self.config),
        }
        return self.add_job(
            "publish",
            target,
            arguments=arguments | self.destination,
            outputs={"settings_path": "config.yaml"},
            after=entries,
        )

    def _list_own_discoveries(self) -> list[str]:
        """List the replications whose discovery is in this study's output directory."""
        directory = get_output_directory(self.config).resolve()
        return [
            *self._names_by_test[name]
            for name, analysis in self.config.analyses.items()
            if analysis.replicates and Path(analysis.replicates).resolve().parent == directory
        ]
