"""Recording conditions to train with and to test under: rooms, microphones, noise, codecs.

Each takes a mono 16 kHz waveform and a generator, and returns a waveform of the same length.
"""

import io
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import soundfile
import torch
from scipy import fft
from torch import Tensor

from gpuprof.dsp import synthesis
from gpuprof.units import SAMPLE_RATE, Decibels, Hertz, Seconds

TELEPHONE_BAND: tuple[Hertz, Hertz] = (300.0, 3400.0)
MU = 255
FILTER_TAIL = 2048
"""Samples of padding, so that a filter's response does not wrap round."""


def _filtered(samples: np.ndarray, response: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Applies a zero-phase filter, given as its amplitude at each frequency."""
    size = fft.next_fast_len(len(samples) + FILTER_TAIL, real=True)
    amplitude = response(np.maximum(fft.rfftfreq(size, 1 / SAMPLE_RATE), 1.0)).astype(np.float32)
    return fft.irfft(fft.rfft(samples, size) * amplitude, size)[: len(samples)]


def _peak(samples: np.ndarray) -> float:
    return float(np.abs(samples).max()) or 1.0


def add_noise(
    samples: np.ndarray, random: np.random.Generator, snr: Decibels, slope: float = 0.0
) -> np.ndarray:
    """Adds steady noise whose power falls as frequency ** -slope: 0 is white and 1 pink."""
    noise = random.standard_normal(len(samples), dtype=np.float32)
    noise = _filtered(noise, lambda hertz: np.maximum(hertz, 50.0) ** (-slope / 2))
    return samples + noise * np.sqrt(samples.var() / np.mean(noise**2) / 10 ** (snr / 10))


def reverberate(
    samples: np.ndarray, random: np.random.Generator, decay: Seconds, direct: Decibels = 3.0
) -> np.ndarray:
    """A room whose echoes fall by 60 dB in `decay`, `direct` below the direct sound in all."""
    time = np.arange(int(decay * SAMPLE_RATE)) / SAMPLE_RATE
    response = random.standard_normal(len(time)) * 10 ** (-3 * time / decay) * (time > 0.003)
    response *= 10 ** (-direct / 20) / np.linalg.norm(response)
    response[0] = 1
    size = fft.next_fast_len(len(samples) + len(response), real=True)
    spectrum = fft.rfft(samples, size) * fft.rfft(response.astype(np.float32), size)
    return fft.irfft(spectrum, size)[: len(samples)]


def colour(samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Another microphone: a smooth random response, about 4 dB either way."""
    octaves = np.linspace(np.log2(60), np.log2(SAMPLE_RATE / 2), 9)
    decibels = random.normal(0, 3.5, len(octaves)) + random.normal(0, 1) * (octaves - 10)
    return _filtered(
        samples, lambda hertz: 10 ** (np.interp(np.log2(hertz), octaves, decibels) / 20)
    )


def telephone(
    samples: np.ndarray, random: np.random.Generator, band: tuple[Hertz, Hertz] = TELEPHONE_BAND
) -> np.ndarray:
    """A band-pass filter, with 8-bit mu-law companding half the time."""
    low, high = band
    order = random.choice([4, 8])

    def response(hertz: np.ndarray) -> np.ndarray:
        edges = (1 + (low / hertz) ** (2 * order)) * (1 + (hertz / high) ** (4 * order))
        return edges**-0.5 * _below_4_khz(hertz)

    samples = _filtered(samples, response)
    if random.random() < 0.5:
        return samples
    scale = 2 * _peak(samples)
    steps = np.round(127 * np.log1p(MU * np.abs(samples) / scale) / np.log1p(MU))
    companded = np.sign(samples) * np.expm1(steps / 127 * np.log1p(MU)) * scale / MU
    return _filtered(companded, _below_4_khz)


def _below_4_khz(hertz: np.ndarray) -> np.ndarray:
    return np.clip((4000 - hertz) / 200, 0, 1)


def compress(samples: np.ndarray, random: np.random.Generator, level: float = 0.9) -> np.ndarray:
    """Through MP3 or Vorbis and back; `level` runs from 0, the best quality, to below 1."""
    container = random.choice(["MP3", "OGG"])
    scale = 2 * _peak(samples)
    encoded = io.BytesIO()
    with soundfile.SoundFile(
        encoded, "w", SAMPLE_RATE, 1, format=container, compression_level=level
    ) as file:
        # libsndfile's Vorbis encoder overflows the stack when given minutes at once.
        for start in range(0, len(samples), SAMPLE_RATE):
            file.write(samples[start : start + SAMPLE_RATE] / scale)
    encoded.seek(0)
    decoded = soundfile.read(encoded, dtype="float32")[0][: len(samples)] * scale
    return np.pad(decoded, (0, len(samples) - len(decoded)))


def degrade(samples: np.ndarray, random: np.random.Generator, turn: int) -> np.ndarray:
    """A random microphone and room, then by `turn` noise, a telephone line or a codec."""
    if random.random() < 0.7:
        samples = colour(samples, random)
    if random.random() < (0.7 if turn % 3 == 2 else 0.2):
        samples = reverberate(samples, random, random.uniform(0.15, 0.7), random.uniform(0, 12))
    if turn % 3 == 0:
        return add_noise(samples, random, random.uniform(6, 20), max(0, random.uniform(-0.7, 1.8)))
    if random.random() < 0.3:
        samples = add_noise(samples, random, random.uniform(20, 40), random.uniform(0, 2))
    if turn % 3 == 1:
        band = (300.0, 3400.0) if random.random() < 0.7 else (random.uniform(30, 200), 3900.0)
        return telephone(samples, random, band)
    return compress(samples, random, random.uniform(0.5, 0.95))


def _over(samples: np.ndarray, sound: np.ndarray, snr: Decibels) -> np.ndarray:
    """`sound` has an RMS of 1."""
    return samples + (sound * samples.std() * 10 ** (-snr / 20)).astype(np.float32)


def add_music(samples: np.ndarray, random: np.random.Generator, snr: Decibels) -> np.ndarray:
    bed = synthesis.music(len(samples), int(random.integers(2**32)))
    return _over(samples, bed, snr)


def add_hum(samples: np.ndarray, random: np.random.Generator, snr: Decibels) -> np.ndarray:
    mains = synthesis.hum(len(samples), random.choice([50, 60]) + random.normal(0, 0.1))
    return _over(samples, mains, snr)


def round_faint(samples: np.ndarray, peak: Decibels) -> np.ndarray:
    """As a 16-bit file whose peak is at this level holds it."""
    step = _peak(samples) / (2**15 * 10 ** (peak / 20))
    return np.round(samples / step) * step


def mishap(samples: np.ndarray, random: np.random.Generator, turn: int) -> np.ndarray:
    """Sometimes hum, and then by `turn` a music bed or the rounding of a faint file."""
    if random.random() < 0.2:
        samples = add_hum(samples, random, random.uniform(14, 35))
    if turn % 2:
        return add_music(samples, random, random.uniform(8, 25))
    return round_faint(samples, random.uniform(-58, -40))


@dataclass(frozen=True)
class Augmentation:
    """The `transform` of a corpus run that makes degraded copy number `copy`, counted from 1.

    Any four successive copies of a recording hold each of noise, a telephone line, a codec and a
    `mishap`.
    """

    copy: int
    seed: int = 0

    def key(self, row: int) -> str:
        """Names what is done to a row, for the feature cache."""
        return repr(self)

    def __call__(self, waveform: Tensor, row: int) -> Tensor:
        if len(waveform) < 2:
            return waveform
        samples = waveform.cpu().numpy()
        # The recording seeds it, so that its copy is the same in any corpus and any order.
        own = zlib.crc32(np.signbit(samples).tobytes())
        random = np.random.default_rng([self.seed, self.copy, own])
        lap, turn = divmod(own + self.copy, 4)
        change = partial(mishap, turn=lap) if turn == 3 else partial(degrade, turn=turn)
        degraded = change(samples - samples.mean(), random)
        return torch.from_numpy(degraded.astype(np.float32))
