import os
import re
import sys
import time
from functools import cache
from pathlib import Path

from linproj_pipe.cohort.input_files import list_table_paths
from linproj_pipe.config.schema import parse_config
from linproj_pipe.utils.errors import InputError
from linproj_pipe.launch.hooks import read_errors_since
from linproj_pipe.launch.folders import DEMO_CONFIG
from linproj_pipe.launch.folders import LOG_DIRECTORY
from linproj_pipe.launch.folders import CACHE_DIRECTORY
from linproj_pipe.launch.folders import VERDICTS_NAME
from linproj_pipe.launch.format_1 import VALIDATION_FILES
from linproj_pipe.launch.job_cache import INDEX_NAME
from linproj_pipe.launch.job_cache import JobCache
from linproj_pipe.launch.locks import acquire_run_lock
from linproj_pipe.launch.os_errors import explain_os_error
from linproj_pipe.launch.publishing import Publication
from linproj_pipe.launch.publishing import build_result_pattern
from linproj_pipe.launch.study import compute_plan_key
from linproj_pipe.launch.study import dump_settings
from linproj_pipe.launch.study import get_demo_entry
from linproj_pipe.launch.study import get_output_directory
from linproj_pipe.launch.study import make_config_name
from linproj_pipe.launch.study import load_study_config
from linproj_pipe.report.text.captions import CAPTIONS

CONDA_ENVIRONMENT = "../../envs/linproj.yaml"
STEP_SCRIPT = "../scripts/run_step.py"
START_TIME = time.time()
STOP_MESSAGES = []
REQUESTED_TARGETS = set()


def load_study():
    """Return the config, its files, the output directory and the cache directory.

    Snakemake's `config` parses values such as 0506 as numbers, so the files are read again.
    Their paths, and a module's prefix, come from undocumented attributes of `workflow`.
    """
    if workflow.modifier.is_main_snakefile():
        files = workflow.overwrite_configfiles
        study_config = load_study_config(files, workflow.config_settings.config, DEMO_CONFIG)
    else:
        files, study_config = [workflow.main_snakefile], parse_config(config)
    paths = str(get_output_directory(study_config)), CACHE_DIRECTORY
    return study_config, files, *(Path(workflow.modifier.modify_path(path)) for path in paths)


try:
    STUDY_CONFIG, CONFIG_FILES, OUTPUT_DIRECTORY, CACHE_ROOT = load_study()
except InputError as error:
    raise WorkflowError(str(error)) from None

CACHE = JobCache(CACHE_ROOT)
CONFIG_NAME = make_config_name(STUDY_CONFIG, CONFIG_FILES, OUTPUT_DIRECTORY)


def get_entry_pattern(step):
    return directory(f"{CACHE_DIRECTORY}/entries/{step}/{{name,[^/.]+}}.{{key,[0-9a-f]+}}")


def get_log_pattern(step):
    return f"{LOG_DIRECTORY}/{step}/{{name}}.{{key}}.log"


def parse_entry(entry):
    step, name, key = re.split("[/.]", entry)
    return step, {"name": name, "key": key}


@cache
def request_entry(entry):
    """Return the entry's path. Force its job if it is invalid, whatever the rerun triggers."""
    step, wildcards = parse_entry(entry)
    path = getattr(rules, step).output[0].format(**wildcards)
    # Snakemake skips a missing file if the outputs that depend on it exist.
    is_essential = step in ("plan", "rank", "publish")
    if workflow.is_main_process and (is_essential or Path(path).exists()):
        if not CACHE.is_valid(entry):
            workflow.dag.forcefiles.add(str(path))
    return path


def read_job(wildcards):
    return CACHE.read_job(wildcards.key)


def get_job_inputs(wildcards):
    """Return the upstream entries, as `ancient` because the job's key covers their content."""
    return [ancient(request_entry(entry)) for entry in read_job(wildcards)["upstream"]]


@cache
def start_run():
    """Return the plan's entry. Commands that execute no job take no lock and write nothing."""
    if workflow.is_main_process and workflow.execution_settings and not workflow.dryrun:
        acquire_run_lock(Path.cwd())
        CACHE.remove_temporary_files()
    return f"plan/all.{compute_plan_key(STUDY_CONFIG, CONFIG_NAME, OUTPUT_DIRECTORY)}"


def get_plan_inputs(wildcards):
    """Return the demo's entry, or else the tables, which are declared only for `--summary`.

    The plan's key determines whether it reruns.
    """
    if demo_entry := get_demo_entry(STUDY_CONFIG):
        return [request_entry(demo_entry)]
    paths = [str(Path(path).absolute()) for path in list_table_paths(STUDY_CONFIG)]
    # The plan job explains a missing table, and Snakemake would parse braces as a wildcard.
    return [ancient(path) for path in paths if os.path.isfile(path) and "{" not in path]


def get_plan_job(wildcards):
    destination = {
        "output_directory": str(OUTPUT_DIRECTORY),
        "config_name": CONFIG_NAME,
        "plan_entry": f"plan/{wildcards.name}.{wildcards.key}",
    }
    arguments = {"settings": dump_settings(STUDY_CONFIG), "destination": destination}
    return {"arguments": arguments, "outputs": {"index_path": INDEX_NAME}}


def read_checkpoint_index(entry):
    request_entry(entry)
    step, wildcards = parse_entry(entry)
    getattr(checkpoints, step).get(**wildcards)
    return CACHE.read_index(entry)


def get_target_input(target):
    """Return the entry of the target's `publish` job, or the output of `stop`."""
    REQUESTED_TARGETS.add(target)
    try:
        index = read_checkpoint_index(start_run())
        names, entry = index["analysis_names"], index["targets"][target]
        while True:
            if not all(map(CACHE.is_valid, CACHE.read_job(entry)["upstream"])):
                Publication(
                    OUTPUT_DIRECTORY, CACHE.root, CONFIG_NAME, target, names
                ).check_destination()
            if entry.startswith("publish/"):
                return request_entry(entry)
            entry = read_checkpoint_index(entry)["targets"][target]
    except (InputError, OSError) as error:
        STOP_MESSAGES.append(explain_os_error(error) if isinstance(error, OSError) else str(error))
        workflow.dag.forcefiles.add(str(rules.stop.output[0]))
        return rules.stop.output[0]


def get_result_file_input(wildcards):
    is_validation = re.fullmatch(VALIDATION_FILES, wildcards.result)
    return get_target_input("validate" if is_validation else "all")


def print_job_errors():
    """Print the jobs' errors last, where no other message scrolls them out of view."""
    print(f"\n{read_errors_since(Path(LOG_DIRECTORY), START_TIME)}", end="", file=sys.stderr)


def print_outcome():
    """Print the verdicts, and the paths of the pages."""
    if "all" in REQUESTED_TARGETS and (path := OUTPUT_DIRECTORY / VERDICTS_NAME).exists():
        print(f"\n{path.read_text(encoding='utf-8')}", end="", file=sys.stderr)
    pages = {"all": ("Report", "report.html"), "validate": ("Validation", "validation.html")}
    for title, name in map(pages.get, sorted(REQUESTED_TARGETS)):
        if (page_path := OUTPUT_DIRECTORY / name).exists():
            print(f"\n{title}: {page_path.absolute()}", file=sys.stderr)
