"""Fixed matrices of spectral analysis: mel filters, cosines and windowed sincs."""

import numpy as np

from gpuprof.units import SAMPLE_RATE, Hertz, Samples

MEL_BREAK: Hertz = 700.0
SLANEY_BREAK: Hertz = 1000.0
SLANEY_LOG_SLOPE = 27 / 15 / np.log(6.4)
"""His scale has 15 steps up to the break, and 27 more for each factor of 6.4 above it."""


def mel_edges(bands: int, lowest: Hertz, highest: Hertz) -> np.ndarray:
    """Hz, evenly spaced on the mel scale of HTK; shape (bands + 2,)."""
    return np.geomspace(MEL_BREAK + lowest, MEL_BREAK + highest, bands + 2) - MEL_BREAK


def triangles(edges: np.ndarray, fft_size: Samples) -> np.ndarray:
    """Filters that rise to 1 at each inner edge; shape (fft_size // 2 + 1, len(edges) - 2)."""
    bins = np.fft.rfftfreq(fft_size, 1 / SAMPLE_RATE)
    return np.stack([np.interp(bins, edges, peak) for peak in np.eye(len(edges))[1:-1]], axis=1)


def slaney_filters(bands: int, fft_size: Samples) -> np.ndarray:
    """`triangles` of equal area up to the Nyquist frequency, on Slaney's mel scale."""
    top = 1 + SLANEY_LOG_SLOPE * np.log(SAMPLE_RATE / 2 / SLANEY_BREAK)
    steps = np.linspace(0, top, bands + 2)
    edges = SLANEY_BREAK * np.where(steps < 1, steps, np.exp((steps - 1) / SLANEY_LOG_SLOPE))
    return triangles(edges, fft_size) * 2 / (edges[2:] - edges[:-2])


def cosines(cepstra: int, bands: int) -> np.ndarray:
    """The first columns of the orthonormal DCT-II; shape (bands, cepstra)."""
    basis = np.cos(np.pi / bands * np.outer(np.arange(bands) + 0.5, np.arange(cepstra)))
    return basis / np.linalg.norm(basis, axis=0)


def kaiser_sincs(
    inputs: Samples, outputs: Samples, zero_crossings: int, rolloff: float, beta: float
) -> tuple[np.ndarray, Samples]:
    """The low-pass filters that make `outputs` samples of each `inputs`, and their reach.

    Returns:
        shape (outputs, reach + inputs + reach). Each sums to 1, or a DC offset would leave a
        faint tone.
    """
    crossings_per_period = rolloff * min(inputs, outputs)
    reach = int(np.ceil(zero_crossings * inputs / crossings_per_period))
    periods = np.arange(-reach, inputs + reach) / inputs - np.arange(outputs)[:, None] / outputs
    crossings = (periods * crossings_per_period).clip(-zero_crossings, zero_crossings)
    filters = np.sinc(crossings) * np.i0(beta * np.sqrt(1 - (crossings / zero_crossings) ** 2))
    return filters / filters.sum(1, keepdims=True), reach
