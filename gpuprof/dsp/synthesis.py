"""A source-filter synthesiser whose pitch, formants and tract length are known."""

from dataclasses import dataclass

import numpy as np

from gpuprof.units import FRAME_RATE, HOP, SAMPLE_RATE, Decibels, Hertz, Samples, Seconds

REFERENCE_TRACT_CM = 17.5
VOWELS = np.array(
    [
        [730, 1090, 2440],
        [270, 2290, 3010],
        [390, 1990, 2550],
        [530, 1840, 2480],
        [660, 1720, 2410],
        [570, 840, 2410],
        [440, 1020, 2240],
        [300, 870, 2240],
        [640, 1190, 2390],
    ]
)
"""F1 to F3 of men in Peterson and Barney (1952), taken as those of the reference tract."""
UPPER_FORMANTS = np.arange(3500, 10_000, 1000)
GLOTTAL_CORNER: Hertz = 120.0
RESPONSE: Samples = 1024
LEAD: Samples = 32
PEAK = 0.5
MARGIN: Seconds = 0.2
PENTATONIC = (0, 2, 4, 7, 9)
"""Semitones above the key."""


@dataclass(frozen=True)
class Voice:
    """Jitter and shimmer are Praat's local measures, as fractions."""

    f0: Hertz = 120.0
    tract_length: float = REFERENCE_TRACT_CM
    jitter: float = 0.005
    shimmer: float = 0.03


@dataclass(frozen=True)
class Speech:
    """A synthetic recording and the truth about it.

    Attributes:
        samples: float32 at 16 kHz.
        f0: Hz for each frame, NaN where unvoiced.
        formants: Hz, shape (frames, 4), NaN where unvoiced.
    """

    samples: np.ndarray
    f0: np.ndarray
    formants: np.ndarray


@dataclass(frozen=True)
class Person:
    """Nobody real: age in years, height in cm."""

    voice: Voice
    gender: str
    age: float
    height: float


def _resonances(voice: Voice, lowest_three: np.ndarray) -> np.ndarray:
    """Every formant below the Nyquist frequency, shape (frames, formants)."""
    scale = REFERENCE_TRACT_CM / voice.tract_length
    upper = UPPER_FORMANTS[UPPER_FORMANTS * scale < SAMPLE_RATE / 2 - 100]
    return scale * np.hstack([lowest_three, np.tile(upper, (len(lowest_three), 1))])


def _perturbation(local: float, count: int, random: np.random.Generator) -> np.ndarray:
    """Factors about 1 whose successive differences average `local`."""
    noise = random.standard_normal(max(count, 2))
    return 1 + noise[:count] * local / np.abs(np.diff(noise)).mean()


def _phonate(
    voice: Voice,
    f0: np.ndarray,
    formants: np.ndarray,
    loudness: np.ndarray,
    random: np.random.Generator,
) -> np.ndarray:
    """Sums the tract's response to each glottal pulse. The tracks have one row a frame."""
    length = len(f0) * HOP
    cycles = np.concatenate([[0], np.cumsum(f0) / FRAME_RATE])
    even = np.interp(np.arange(cycles[-1]), cycles, np.arange(len(cycles)) * HOP)
    times = np.cumsum(np.diff(even) * _perturbation(voice.jitter, len(even) - 1, random))
    strength = np.interp(times, (np.arange(len(f0)) + 0.5) * HOP, loudness)
    strength *= _perturbation(voice.shimmer, len(times), random)
    sounding = (strength > 0) & (times < length)
    times, strength = times[sounding], strength[sounding]

    angles = np.linspace(0, np.pi, RESPONSE // 2 + 1)
    delay = np.exp(-1j * angles)
    glottis = np.exp(-2 * np.pi * GLOTTAL_CORNER / SAMPLE_RATE)
    source = (1 - delay) / (1 - glottis * delay) ** 2
    source *= np.cos(angles / 2) ** 0.25  # Nothing at Nyquist, where a fractional delay rings.
    shapes, shape_of = np.unique(formants[(times // HOP).astype(int)], axis=0, return_inverse=True)
    tract = np.ones((len(shapes), len(angles)), complex)
    for formant in shapes.T[:, :, None]:
        radius = np.exp(-np.pi * (50 + 0.04 * formant) / SAMPLE_RATE)
        first = -2 * radius * np.cos(2 * np.pi * formant / SAMPLE_RATE)
        tract *= (1 + first + radius**2) / (1 + (first + radius**2 * delay) * delay)
    shift = np.exp(-1j * angles * (LEAD + times[:, None] % 1))
    responses = np.fft.irfft(source * tract[shape_of] * shift) * strength[:, None]
    places = times.astype(int)[:, None] + np.arange(RESPONSE)
    summed = np.bincount(places.ravel(), responses.ravel(), length + LEAD)
    return summed[LEAD : LEAD + length].astype(float)


def _record(
    sound: np.ndarray,
    f0: np.ndarray,
    formants: np.ndarray,
    voiced: np.ndarray,
    snr: Decibels,
    random: np.random.Generator,
) -> Speech:
    level = np.sqrt(np.square(sound).sum() / max(1, voiced.sum() * HOP))
    sound = sound + random.standard_normal(len(sound)) * level * 10 ** (-snr / 20)
    return Speech(
        (sound * PEAK / max(np.abs(sound).max(), 1e-9)).astype(np.float32),
        np.where(voiced, f0, np.nan),
        np.where(voiced[:, None], formants[:, :4], np.nan),
    )


def vowel(
    voice: Voice,
    seconds: Seconds,
    jitter: float = 0.0,
    shimmer: float = 0.0,
    snr: Decibels = 60.0,
    seed: int = 0,
    quality: int = 0,
) -> Speech:
    """One row of `VOWELS`, sustained, with exactly this jitter and shimmer and white noise."""
    random, frames = np.random.default_rng(seed), round(seconds * FRAME_RATE)
    voice = Voice(voice.f0, voice.tract_length, jitter, shimmer)
    f0, loudness = np.full(frames, float(voice.f0)), np.ones(frames)
    formants = _resonances(voice, np.tile(VOWELS[quality], (frames, 1)))
    sound = _phonate(voice, f0, formants, loudness, random)
    return _record(sound, f0, formants, loudness > 0, snr, random)


def utterance(voice: Voice, seconds: Seconds, seed: int = 0, snr: Decibels = 50.0) -> Speech:
    """Babble: gliding vowels with intonation, between fricatives and short gaps."""
    random, frames = np.random.default_rng(seed), round(seconds * FRAME_RATE)
    margin = min(round(MARGIN * FRAME_RATE), frames // 8)
    loudness, hiss, at = np.zeros(frames), np.zeros(frames), margin
    while (length := min(int(random.integers(14, 36)), frames - margin - at)) >= 6:
        swell = np.sin(np.pi * (np.arange(length) + 0.5) / length) ** 0.5
        loudness[at : at + length] = swell * random.uniform(0.4, 1)
        gap = int(random.integers(4, 14))
        hiss[at + length : min(at + length + gap, frames - margin)] = random.random() < 0.6
        at += length + gap

    def wander(targets: np.ndarray, step: int) -> np.ndarray:
        return np.interp(np.arange(frames) / step, np.arange(len(targets)), targets)

    f0 = voice.f0 * np.exp(wander(random.normal(0, 0.1, frames // 25 + 2), 25))
    targets = VOWELS[random.integers(len(VOWELS), size=frames // 18 + 2)]
    formants = _resonances(voice, np.stack([wander(track, 18) for track in targets.T], 1))
    sound = _phonate(voice, f0, formants, loudness, random)
    noise = np.diff(random.standard_normal(len(sound) + 2), 2)
    sound += noise * np.repeat(hiss, HOP) * 0.1 * sound.std()
    return _record(sound, f0, formants, loudness > 0, snr, random)


def hum(length: int, hertz: Hertz, harmonics: int = 11, drift: float = 0.0) -> np.ndarray:
    """Falling harmonics with an RMS of 1, whose pitch moves by `drift` Hz a second."""
    time = np.arange(length) / SAMPLE_RATE
    cycles = hertz * time + drift * time**2 / 2
    orders = np.arange(1, harmonics + 1)[:, None]
    wave = (np.sin(2 * np.pi * orders * cycles + orders**2) / orders).sum(0)
    return wave / wave.std()


def music(length: int, seed: int = 0) -> np.ndarray:
    """A bass, a chord and a tune on a pentatonic scale, and drums, with an RMS of 1."""
    random = np.random.default_rng(seed)
    beat, key = int(random.uniform(0.2, 0.6) * SAMPLE_RATE), random.uniform(45, 90)
    samples = np.arange(length)
    sound = random.standard_normal(length) * np.exp(-(samples % beat) / random.uniform(100, 1500))
    sound *= random.uniform(0, 2)
    for octave, beats in ((0, 2), (1, 4), (2, 4), (2, 4), (3, 1)):
        note, since = np.divmod(samples, beat * beats)
        pitches = key * 2 ** (octave + random.choice(PENTATONIC, note[-1] + 1) / 12)
        orders = np.arange(1, SAMPLE_RATE / 2 / pitches.max())
        overtones = random.random(len(orders)) * orders ** -random.uniform(0.7, 2)
        cycle = RESPONSE * np.fft.irfft(np.append(0, 1j * overtones), RESPONSE)
        phases = (since * pitches[note] * RESPONSE / SAMPLE_RATE).astype(int) % RESPONSE
        sound += cycle[phases] * np.exp(-random.uniform(0, 5) * since / (beat * beats))
    return sound / sound.std()


def population(count: int, seed: int = 0) -> list[Person]:
    """Women and men in turn, aged 6 to 80. Tract length follows height, and pitch follows age."""
    random, people = np.random.default_rng(seed), []
    for index in range(count):
        female, age = index % 2 == 0, random.uniform(6, 80)
        grown = min(1.0, (age - 6) / 11)
        height = 116 + grown * (48 if female else 61) + random.normal(0, 6)
        tract = height * (0.098 - 0.008 * grown * female) + random.normal(0, 0.2)
        adult_f0 = 230 - 0.7 * age if female else 100 + 0.5 * age
        f0 = (280 + grown * (adult_f0 - 280)) * np.exp(random.normal(0, 0.05))
        voice = Voice(f0, tract, jitter=0.003 + age * 1e-4, shimmer=0.02 + age * 5e-4)
        people.append(Person(voice, "female" if female else "male", age, height))
    return people
