"""Simulated cohorts, written as surface files with their table and config."""

import os
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import yaml
from nibabel import cifti2, gifti
from nibabel.freesurfer.io import write_annot, write_morph_data
from scipy.spatial import KDTree

from linproj_pipe.api.anatomy import convert_anatomy
from linproj_pipe.io.templates import FSAVERAGE_NAMES, load_fsaverage_mesh
from linproj_pipe.surface.smoothing import Smoother

HEMISPHERE_SPELLINGS = {"L": "lh", "R": "rh"}
ANALYSIS = {"phenotype": "score", "covariates": ["age", "sex"]}
_N_WAVES = 30
_NOISE_SD = 0.2
_SCANS_PER_BATCH = 64


def _write_mgh(path, values):
    nib.MGHImage(values.reshape(len(values), 1, 1, *values.shape[1:]), None).to_filename(path)


def _write_nifti(path, values):
    nib.Nifti2Image(values[:, None, None], None).to_filename(path)


def _write_gifti(path, values):
    gifti.GiftiImage(darrays=[gifti.GiftiDataArray(values)]).to_filename(path)


def _write_cifti(path, values):
    size = len(values) // 2
    left, right = (
        cifti2.BrainModelAxis.from_surface(np.arange(size), size, f"Cortex{hemisphere}")
        for hemisphere in ("Left", "Right")
    )
    axes = cifti2.ScalarAxis(["thickness"]), left + right
    cifti2.Cifti2Image(values[None], axes).to_filename(path)


FORMATS = {
    "MGH": ("{subject}_{hemi}.mgh", _write_mgh),
    "MGZ": ("{subject}_{hemi}.mgz", _write_mgh),
    "curv": ("{subject}_{hemi}.thickness", write_morph_data),
    "GIFTI": ("{subject}_{hemi}.shape.gii", _write_gifti),
    "CIFTI": ("{subject}.dscalar.nii", _write_cifti),
    "NIfTI": ("{subject}_{hemi}.nii.gz", _write_nifti),
    "text": ("{subject}_{hemi}.txt", lambda path, values: np.savetxt(path, values, "%.6g")),
    "MGZ stack": ("{hemi}.all.mgz", _write_mgh),
}


def write_cohort(
    directory: Path, n_subjects: int, n_vertices: int, file_format: str = "MGH", fwhm: float = 10
) -> None:
    """Write full-rank maps of low-frequency sinusoids plus noise, with a table and config.

    On an fsaverage mesh, the noise is smoothed by `fwhm` mm and then restored to its variance.
    The column `score` is weakly correlated with the loading of one sinusoid.
    """
    rng, (pattern, write) = np.random.default_rng(0), FORMATS[file_format]
    coordinates = np.vstack(
        [_make_coordinates(hemisphere, n_vertices // 2) for hemisphere in HEMISPHERE_SPELLINGS]
    )
    waves = np.sin(coordinates @ rng.normal(0, 0.05, (3, _N_WAVES))).astype(np.float32)
    loadings = rng.standard_normal((n_subjects, _N_WAVES), np.float32)
    mean = 2.5 + 0.4 * waves[:, 0]
    noise = _generate_noise(rng, n_subjects, n_vertices, fwhm)
    scans = (mean + waves @ (0.06 * row) + next(noise) for row in loadings)
    ids = [f"sub-{index:05}" for index in range(n_subjects)]

    (directory / "surf").mkdir(parents=True)
    maps_by_subject = (
        zip(ids, scans, strict=True) if "{subject}" in pattern else [("", np.array([*scans]).T)]
    )
    for subject, values in maps_by_subject:
        spellings = HEMISPHERE_SPELLINGS.values() if "{hemi}" in pattern else [""]
        for spelling, part in zip(spellings, np.split(values, len(spellings)), strict=True):
            write(directory / "surf" / pattern.format(subject=subject, hemi=spelling), part)
    table = {
        "id": ids,
        "age": rng.uniform(8, 80, n_subjects),
        "sex": rng.choice(["F", "M"], n_subjects),
        "score": rng.normal(size=n_subjects) + 0.3 * loadings[:, 1],
        **{f"other_{index}": rng.normal(size=n_subjects) for index in range(10)},
    }
    pd.DataFrame(table).to_csv(directory / "table.tsv", sep="\t", index=False)
    write_config(directory, file_format)


def write_config(directory: Path, file_format: str = "MGH", **settings) -> None:
    config = {"participants": "table.tsv", "surfaces": f"surf/{FORMATS[file_format][0]}"}
    config |= {"analyses": {"score": ANALYSIS}, **settings}
    (directory / "study.yaml").write_text(yaml.safe_dump(config))


def write_atlas(directory: Path, n_vertices: int, n_regions: int) -> str:
    """Label each vertex by its nearest seed vertex, and return the value of the setting `atlas`."""
    n_seeds = n_regions // 2
    numbers = np.arange(1, n_seeds + 1)
    colours = np.column_stack([numbers % 256, numbers // 256, *np.zeros((2, n_seeds), int)])
    for hemisphere, spelling in HEMISPHERE_SPELLINGS.items():
        coordinates = _make_coordinates(hemisphere, n_vertices // 2)
        labels = KDTree(coordinates[:n_seeds]).query(coordinates)[1]
        write_annot(
            directory / f"{spelling}.atlas.annot", labels, colours, [f"r{n}" for n in numbers]
        )
    return "{hemi}.atlas.annot"


def _make_coordinates(hemisphere, n_vertices):
    """Return fsaverage's coordinates, or random ones if no fsaverage mesh has `n_vertices`."""
    if n_vertices in FSAVERAGE_NAMES:
        return load_fsaverage_mesh(hemisphere, n_vertices).coordinates
    return np.random.default_rng(ord(hemisphere)).normal(0, 40, (n_vertices, 3))


def load_surface(n_vertices):
    """Return the mid-thickness surface of both hemispheres, at the scale of a typical brain."""
    name = FSAVERAGE_NAMES[n_vertices // 2]
    return convert_anatomy(name, dict.fromkeys("LR", n_vertices // 2))[0].surface


def _generate_noise(rng, n_subjects, n_vertices, fwhm):
    is_smoothed = fwhm and n_vertices // 2 in FSAVERAGE_NAMES
    smoother = is_smoothed and Smoother(load_surface(n_vertices), np.ones(n_vertices, bool), fwhm)
    for start in range(0, n_subjects, _SCANS_PER_BATCH):
        noise = (
            rng.random((min(_SCANS_PER_BATCH, n_subjects - start), n_vertices), np.float32) - 0.5
        )
        if smoother:
            noise = smoother.smooth_maps(noise, True, os.process_cpu_count())
        yield from noise * (_NOISE_SD / float(noise[0].std()))
