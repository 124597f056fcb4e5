"""The demo study: smooth thickness on fsaverage5 in two cohorts, and in a trial of three visits."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.freesurfer.mghformat import MGHImage
from scipy.sparse import block_diag, csr_array

from linproj_pipe.io.templates import load_fsaverage5_map, load_fsaverage_mesh
from linproj_pipe.io.tsv_json import convert_to_rows, write_tsv
from linproj_pipe.utils.typing import BoolArray, FloatArray

N_SUBJECTS = 140
SEED = 2
HEMISPHERES = "L", "R"
EFFECT_CENTRE = -58.0, -30.0, 8.0  # left superior temporal cortex, in mm on the pial surface
_EFFECT_RADIUS = 12.0
# Standard deviations in mm, set so that the first two eigenvalues explain about 26% and 10%.
_GLOBAL_SD, _GRADIENT_SD, _COARSE_NOISE_SD, _FINE_NOISE_SD = 0.110, 0.070, 0.13, 0.14
_THINNING_PER_YEAR = 0.011
_N_TRIAL_SUBJECTS, _N_VISITS = 40, 3
_RESCAN_NOISE_SD, _EXTRA_THINNING_PER_YEAR = 0.06, 0.015


@dataclass(frozen=True)
class DemoCohort:
    """A simulated cohort.

    Attributes
    ----------
    thickness : (n_subjects, n_vertices) ndarray of float32
        In mm, left hemisphere first, 0 on the medial wall.
    columns : dict of str to list of str or (n_subjects,) ndarray
        The participants table, by column name.
    """

    thickness: FloatArray
    columns: dict[str, list[str] | FloatArray]


def simulate_cohort(seed: int = SEED, n_subjects: int = N_SUBJECTS) -> DemoCohort:
    """Simulate the demo cohort.

    score_1 is associated with global thickness, score_2 with thickness around `EFFECT_CENTRE`,
    and score_3 is independent of thickness.
    """
    rng = np.random.default_rng(seed)
    pial = np.vstack(
        [load_fsaverage_mesh(hemisphere, shape="pial").coordinates for hemisphere in HEMISPHERES]
    )
    averaging_matrix = _build_averaging_matrix()
    template = np.concatenate(
        [load_fsaverage5_map("thick", hemisphere) for hemisphere in HEMISPHERES]
    )
    template = _smooth_values(averaging_matrix, np.maximum(template, 1.8), n_steps=4)

    age = rng.uniform(8, 50, n_subjects).round(1)
    is_male = rng.random(n_subjects) < 0.5
    global_factor, gradient_factor, focal_factor, *noise = _draw_uncorrelated_factors(
        rng, 5, age, is_male
    )
    anterior_gradient = (pial[:, 1] - pial[:, 1].mean()) / pial[:, 1].std()
    focal_profile = np.exp(-((np.linalg.norm(pial - EFFECT_CENTRE, axis=1) / _EFFECT_RADIUS) ** 2))
    thickness = (
        template
        + (_GLOBAL_SD * global_factor - _THINNING_PER_YEAR * (age - 25) + 0.02 * is_male)[:, None]
        + _GRADIENT_SD * np.outer(gradient_factor, anterior_gradient)
        + 0.3 * np.outer(focal_factor, focal_profile)
        + _COARSE_NOISE_SD * _draw_smooth_noise(rng, averaging_matrix, n_subjects, n_steps=150)
        + _FINE_NOISE_SD * _draw_smooth_noise(rng, averaging_matrix, n_subjects, n_steps=10)
    )

    def make_score(signal: FloatArray, correlation: float, error: FloatArray) -> FloatArray:
        return (100 + 15 * (correlation * signal + np.sqrt(1 - correlation**2) * error)).round(1)

    return DemoCohort(
        thickness=np.where(_build_cortex_mask(), thickness, 0).astype(np.float32),
        columns={
            "participant_id": [f"sub-{number:03}" for number in range(1, n_subjects + 1)],
            "age": age,
            "sex": np.where(is_male, "male", "female").tolist(),
            "score_1": make_score(global_factor, 0.235, noise[0]),
            "score_2": make_score(focal_factor, -0.65, noise[1]),
            "score_3": (100 + 15 * rng.normal(size=n_subjects)).round(1),
        },
    )


def simulate_trial(seed: int) -> DemoCohort:
    """Simulate yearly visits, in which the patients' anterior cortex thins faster."""
    baseline, rng = simulate_cohort(seed, _N_TRIAL_SUBJECTS), np.random.default_rng([seed, 1])
    subjects, visits = np.divmod(np.arange(_N_TRIAL_SUBJECTS * _N_VISITS), _N_VISITS)
    years = (visits + (visits > 0) * rng.uniform(-0.2, 0.2, len(visits))).round(2)
    is_patient = subjects % 2 == 1
    anterior = np.concatenate([load_fsaverage_mesh(x).coordinates[:, 1] for x in HEMISPHERES])
    profile = 2 * (anterior - anterior.min()) / np.ptp(anterior)
    rates = _THINNING_PER_YEAR + _EXTRA_THINNING_PER_YEAR * np.outer(is_patient, profile)
    rates += rng.normal(0, 0.005, _N_TRIAL_SUBJECTS)[subjects, None]
    noise = _draw_smooth_noise(rng, _build_averaging_matrix(), len(visits), n_steps=10)
    noise += rng.normal(0, 0.2, (len(visits), 1))
    thickness = baseline.thickness[subjects] - years[:, None] * rates + _RESCAN_NOISE_SD * noise
    columns: dict[str, Any] = {name: np.array(x)[subjects] for name, x in baseline.columns.items()}
    columns |= {"session": 1 + visits, "years": years}
    columns["diagnosis"] = np.where(is_patient, "patient", "control")
    return DemoCohort(
        np.where(baseline.thickness[subjects] != 0, thickness, 0).astype("f4"), columns
    )


def write_demo(table_path: Path, surface_directory: Path) -> None:
    """Write the demo study as a TSV table, and one MGH file per scan and hemisphere."""
    cohorts = {
        "first": simulate_cohort(),
        "second": simulate_cohort(SEED + 3),
        "trial": simulate_trial(SEED + 2),
    }
    surface_directory.mkdir(parents=True, exist_ok=True)
    rows, numbers = [], dict[tuple[str, str], int]()
    for name, cohort in cohorts.items():
        for row, thickness in zip(convert_to_rows(cohort.columns), cohort.thickness, strict=True):
            number = numbers.setdefault((name, row["participant_id"]), len(numbers) + 1)
            defaults = {
                "participant_id": "",
                "cohort": name,
                "session": 1,
                "years": 0,
                "diagnosis": None,
            }
            rows.append(row := defaults | row | {"participant_id": f"sub-{number:03}"})
            for hemisphere, values in zip(("lh", "rh"), np.split(thickness, 2), strict=True):
                stem = f"{row['participant_id']}_ses-{row['session']}_{hemisphere}"
                image = MGHImage(values[:, None, None], np.eye(4))
                image.to_filename(surface_directory / f"{stem}.thickness.fsaverage5.mgh")
    write_tsv(table_path, list(rows[0]), rows)


def _build_cortex_mask() -> BoolArray:
    """Build the cortex mask from the faces of the flat map, which omits the medial wall."""
    flat_meshes = [load_fsaverage_mesh(hemisphere, shape="flat") for hemisphere in HEMISPHERES]
    in_flat_map = np.concatenate(
        [np.isin(np.arange(len(mesh.coordinates)), mesh.faces) for mesh in flat_meshes]
    )
    # Smoothing and thresholding close the flat map's narrow relaxation cuts.
    smoothed = _smooth_values(_build_averaging_matrix(), in_flat_map.astype(np.float32), n_steps=12)
    mask: BoolArray = smoothed > 0.55
    return mask


def _build_averaging_matrix() -> csr_array:
    meshes = map(load_fsaverage_mesh, HEMISPHERES)
    blocks = [mesh.build_adjacency(np.ones(len(mesh.coordinates), bool)) for mesh in meshes]
    adjacency = block_diag(blocks, dtype=np.float32)
    return csr_array(adjacency / adjacency.sum(axis=1)[:, None])


def _smooth_values(averaging_matrix: csr_array, values: FloatArray, n_steps: int) -> FloatArray:
    for _ in range(n_steps):
        values = averaging_matrix @ values
    return values


def _draw_smooth_noise(
    rng: np.random.Generator, averaging_matrix: csr_array, n_maps: int, n_steps: int
) -> FloatArray:
    white_noise = rng.standard_normal((averaging_matrix.shape[0], n_maps), np.float32)
    noise = _smooth_values(averaging_matrix, white_noise, n_steps).T
    return noise / float(noise.std())


def _draw_uncorrelated_factors(
    rng: np.random.Generator, n_factors: int, *covariates: FloatArray | BoolArray
) -> FloatArray:
    """Draw (n_factors, n_subjects) factors of variance 1.

    Their sample correlations with each other and with `covariates` are exactly 0, so that each
    simulated effect has its nominal size.
    """
    n_subjects = len(covariates[0])
    columns = np.column_stack(
        [np.ones(n_subjects), *covariates, rng.normal(size=(n_subjects, n_factors))]
    )
    basis, upper_triangular = np.linalg.qr(columns)
    rows: FloatArray = (basis * np.sign(np.diag(upper_triangular)))[:, -n_factors:].T * np.sqrt(
        n_subjects
    )
    return rows
