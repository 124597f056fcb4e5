"""Time each interface and each feature on a simulated cohort, from input files to results."""

import argparse
import re
import shutil
import tempfile
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from cohorts import ANALYSIS, FORMATS, HEMISPHERE_SPELLINGS, write_atlas, write_cohort, write_config
from measuring import measure_clean_run, measure_command, time_call
from nibabel.freesurfer.io import read_annot
from peer import read_cohort

from linproj_pipe import analyse, smooth
from linproj_pipe.io.templates import FSAVERAGE_NAMES, load_fsaverage_mesh
from linproj_pipe.launch.folders import SNAKEFILE

N_REGIONS, FWHM, TFCE_RESAMPLES = 1000, 10, 1000


def measure_interfaces(directory):
    print("linproj check:", measure_command(directory, "linproj", "check", "study.yaml"))
    snakemake_arguments = "--snakefile", SNAKEFILE, "--cores", "all", "--configfile", "study.yaml"
    print("snakemake:", measure_command(directory, "snakemake", *snakemake_arguments))
    print("linproj run:", measure_clean_run(directory))
    print("linproj run, nothing to do:", measure_command(directory, "linproj", "run", "study.yaml"))


def build_feature_cases(directory, n_vertices):
    """Return, per feature, the settings for `linproj run` and any equivalent Python call."""
    with chdir(directory):
        thickness, phenotype, covariates = read_cohort()
    call = partial(analyse, thickness, phenotype[:, 0], covariates)
    left, right = (
        load_fsaverage_mesh(hemisphere, n_vertices // 2, shape="white")
        for hemisphere in HEMISPHERE_SPELLINGS
    )
    mesh = (
        np.vstack([left.coordinates, right.coordinates]),
        np.vstack([left.faces, right.faces + n_vertices // 2]),
    )
    atlas = write_atlas(directory, n_vertices, N_REGIONS)
    labels = [
        read_annot(directory / atlas.format(hemi=spelling))[0]
        for spelling in HEMISPHERE_SPELLINGS.values()
    ]
    regions = np.concatenate([labels[0] + 1, labels[1] + 1 + N_REGIONS // 2])
    extra_analyses = {
        f"other_{index}": ANALYSIS | {"phenotype": f"other_{index}"} for index in range(10)
    }

    def build_cluster_case(method, **settings):
        config = {"analyses": {"score": ANALYSIS | {"clusters": [method]}}, **settings}
        return config, partial(call, mesh=mesh, clusters=[method], **settings)

    print(f"analyse: {time_call(call):.1f} s")
    return {
        "10 analyses": ({"analyses": extra_analyses}, None),
        f"{N_REGIONS:,} regions": ({"atlas": atlas}, partial(call, atlas=regions)),
        "cluster mass": build_cluster_case("mass"),
        f"TFCE, {TFCE_RESAMPLES:,} draws": build_cluster_case("tfce", resamples=TFCE_RESAMPLES),
        f"smoothing by {FWHM} mm": ({"smoothing": FWHM}, partial(smooth, thickness, mesh, FWHM)),
    }


def build_design_cases(directory):
    """Add columns to the table, and return the same as `build_feature_cases` for each design."""
    with chdir(directory):
        thickness = read_cohort()[0]
    table, rng = pd.read_table(directory / "table.tsv"), np.random.default_rng(1)
    rows = np.arange(len(table))
    table = table.assign(
        dx=rng.choice([*"abc"], len(rows)),
        site=[f"site{row % 4}" for row in rows],
        half=rng.choice(["first", "second"], len(rows)),
        kin=[f"kin{row // 2}" for row in rows],
        owner=[f"owner{row // 3}" for row in rows],
        years=rows % 3 + rng.uniform(0, 0.3, len(rows)),
    )
    table.to_csv(directory / "table.tsv", sep="\t", index=False)

    def build_case(changes, settings=None, **arguments):
        analysis = ANALYSIS | changes
        call = partial(analyse, thickness, data=table, **analysis, **arguments)
        return {"analyses": {"score": analysis}, **(settings or {})}, call

    halves = {x: ANALYSIS | {"subset": {"half": x}} for x in ("first", "second")}

    def replicate():
        discovery = analyse(thickness, data=table, **halves["first"])
        return analyse(thickness, data=table, replicates=discovery, **halves["second"])

    shutil.copytree(directory / "surf", directory / "copy")
    measures = {name: {"surfaces": f"{name}/{FORMATS['MGH'][0]}"} for name in ("surf", "copy")}
    return {
        "three groups and their pairs": build_case({"phenotype": "dx", "contrast": [*"abc"]}),
        "a spline": build_case({"phenotype": "bs(age, df=4)", "covariates": ["sex"]}),
        "variance groups": build_case({}, {"variance_groups": "site"}, variance_groups="site"),
        "families": build_case({}, {"family_column": "kin"}, families="kin"),
        "three visits": build_case(
            {"phenotype": "years", "time": "years"}, {"subject_column": "owner"}, subjects="owner"
        ),
        "permutation": build_case({}, {"resampling": "permutation"}, resampling="permutation"),
        "two measures": ({"surfaces": None, "measures": measures}, None),
        "discovery and replication": (
            {"analyses": halves | {"second": halves["second"] | {"replicates": "first"}}},
            replicate,
        ),
    }


def main():
    sizes = {name: 2 * count for count, name in FSAVERAGE_NAMES.items()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subjects", type=int, default=60)
    parser.add_argument("--mesh", choices=sizes, default="fsaverage5")
    parser.add_argument("--features", default="", help="a regular expression for their names")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        write_cohort(directory := Path(temporary), arguments.subjects, sizes[arguments.mesh])
        measure_interfaces(directory)
        cases = build_feature_cases(directory, sizes[arguments.mesh]) | build_design_cases(
            directory
        )
        for name, (settings, call) in cases.items():
            if re.search(arguments.features, name):
                write_config(directory, **settings)
                python_summary = f"; in Python {time_call(call):.1f} s" if call else ""
                print(f"{name}: {measure_clean_run(directory)}{python_summary}", flush=True)


if __name__ == "__main__":
    main()
