"""The correlation spectrum under independence and under spiked models (A&S 5.3, Figure 4)."""

from dataclasses import dataclass

import numpy as np
lazy from scipy.linalg import eigvals_banded

from linproj_pipe.utils.typing import FloatArray

SPIKE_COUNTS = 2, 10
N_COMPARED_DIRECTIONS = 20
_MIN_SIMULATIONS = 10
_MAX_SIMULATIONS = 200
_TARGET_SIMULATED_ENTRIES = 4_000_000
# The leading eigenvectors of the banded form decay exponentially beyond a few hundred entries.
MAX_BANDED_ORDER = 1000


@dataclass(frozen=True)
class SpikedSpectrum:
    """The distribution of the leading sample eigenvalues under a spiked model.

    Attributes
    ----------
    mean, sd : (min(20, rank),) ndarray
        The mean and standard deviation over the simulations.
    """

    mean: FloatArray
    sd: FloatArray


def compute_marchenko_pastur_range(n_vertices: int, dof: int) -> tuple[float, float]:
    """Return (1 ± √(V/m))², the range of λ̃ for V = `n_vertices` independent vertices, m = `dof`."""
    root_ratio = (n_vertices / dof) ** 0.5
    return (1 - root_ratio) ** 2, (1 + root_ratio) ** 2


def simulate_spiked_spectra(
    eigenvalues: FloatArray, n_vertices: int, dof: int
) -> dict[int, SpikedSpectrum]:
    """Simulate the sample spectrum under spiked models that are fitted to `eigenvalues`.

    A model with K spikes has V independent variables. The first K have the variances λ̃_1 to λ̃_K,
    and each of the others has the variance Σ_{j>K} λ̃_j/(V − K).

    Parameters
    ----------
    eigenvalues : (rank,) ndarray
        λ̃_j, in descending order.
    n_vertices, dof : int
        V and m.

    Returns
    -------
    dict of int to SpikedSpectrum
        Keyed by K, for each K in `SPIKE_COUNTS` that is less than the rank.
    """
    rng = np.random.default_rng(0)
    # Large matrices get fewer simulations: they are slow, and their eigenvalues vary little.
    n_simulations = _TARGET_SIMULATED_ENTRIES // min(dof, n_vertices) ** 2
    n_simulations = int(np.clip(n_simulations, _MIN_SIMULATIONS, _MAX_SIMULATIONS))
    spectra = {}
    for n_spikes in SPIKE_COUNTS:
        if n_spikes < len(eigenvalues):
            bulk_variance = float(eigenvalues[n_spikes:].sum()) / (n_vertices - n_spikes)
            simulated = [
                draw_spiked_eigenvalues(rng, eigenvalues[:n_spikes], bulk_variance, n_vertices, dof)
                for _ in range(n_simulations)
            ]
            leading = np.array(simulated)[:, : min(N_COMPARED_DIRECTIONS, len(eigenvalues))]
            spectra[n_spikes] = SpikedSpectrum(leading.mean(axis=0), leading.std(axis=0, ddof=1))
    return spectra


def draw_spiked_eigenvalues(
    rng: np.random.Generator,
    spike_variances: FloatArray,
    bulk_variance: float,
    n_vertices: int,
    dof: int,
) -> FloatArray:
    """Draw the eigenvalues of XᵀX/m under a spiked model, without drawing the m × V matrix X.

    Rotations that preserve its distribution reduce Xᵀ to a matrix L with K + 1 diagonals:
    χ_(m−i) on the main one, χ_(V−K−i) on the lowest, and standard normals between, with each row
    scaled by its variable's standard deviation. LᵀL is a Wishart matrix in banded form.

    Parameters
    ----------
    rng : numpy.random.Generator
    spike_variances : (n_spikes,) ndarray
        The variances of the first K variables.
    bulk_variance : float
        The variance of each other variable.
    n_vertices, dof : int
        V and m.

    Returns
    -------
    (min(dof, n_vertices, MAX_BANDED_ORDER),) ndarray
        The eigenvalues, in descending order. If the order is limited, only the first
        `N_COMPARED_DIRECTIONS` are accurate.
    """
    n_spikes, order = len(spike_variances), min(dof, n_vertices)
    columns = np.arange(order)  # i
    diagonals = rng.standard_normal((n_spikes + 1, order))  # of L
    diagonals[0] = np.sqrt(rng.chisquare(dof - columns))
    diagonals[n_spikes] = np.sqrt(rng.chisquare(np.maximum(n_vertices - n_spikes - columns, 1)))
    rows = np.arange(n_spikes + 1)[:, None] + columns
    standard_deviations = np.sqrt(np.append(spike_variances, bulk_variance))
    diagonals *= standard_deviations[np.minimum(rows, n_spikes)] * (rows < n_vertices)
    bands = np.zeros((n_spikes + 1, order))  # of LᵀL
    for offset in range(n_spikes + 1):
        n_terms, band_length = n_spikes + 1 - offset, order - offset
        products = diagonals[offset:, :band_length] * diagonals[:n_terms, offset:]
        bands[offset, :band_length] = products.sum(axis=0)
    eigenvalues: FloatArray = eigvals_banded(bands[:, :MAX_BANDED_ORDER], lower=True)[::-1] / dof
    return eigenvalues
