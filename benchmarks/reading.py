"""Time the ingest step per file format, and `linproj check` on 10,000 subjects."""

import tempfile
from contextlib import chdir
from functools import partial
from pathlib import Path

from cohorts import FORMATS, write_cohort
from measuring import measure_command, time_call

from linproj_pipe.cohort.planning import make_plans
from linproj_pipe.config.schema import parse_config
from linproj_pipe.config_files import load_settings
from linproj_pipe.steps import ingest
from linproj_pipe.steps.jobs import pickles

N_SCANS, N_VERTICES = 64, 327_684


def time_ingest(file_format):
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        write_cohort(Path(), N_SCANS, N_VERTICES, file_format)
        plan = make_plans(parse_config(load_settings(Path("study.yaml"))))[0]
        pickles.save_pickle(plan_path := Path("plan"), plan)
        (batch,) = plan.batches
        return time_call(
            partial(
                ingest.run_step, plan_path, batch, {}, Path("chunks.npy"), Path("scan_summaries")
            )
        )


def main():
    for file_format in FORMATS:
        milliseconds = 1000 * time_ingest(file_format) / N_SCANS
        print(f"{file_format}: {milliseconds:.1f} ms per scan", flush=True)
    with tempfile.TemporaryDirectory() as temporary:
        write_cohort(directory := Path(temporary), 10_000, 20_484)
        print(
            "linproj check, 10,000 × 20,484:",
            measure_command(directory, "linproj", "check", "study.yaml"),
        )


if __name__ == "__main__":
    main()
