"""The `phonetics` stream against Praat, against synthetic voices, and against height.

python -m gpuprof.benchmarks.phonetics CORPUS...    # needs the `peers` extra
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from parselmouth import Sound
from parselmouth.praat import call

from gpuprof import api
from gpuprof.benchmarks.clips import clips_of
from gpuprof.benchmarks.concordance import concordance
from gpuprof.benchmarks.timing import print_table
from gpuprof.corpus.read import read_recordings
from gpuprof.dsp.synthesis import VOWELS, population, utterance, vowel
from gpuprof.units import SAMPLE_RATE

CLIPS = 60
CPPS_SETTINGS = ("no", 0.01, 0.001, 60, 330, 0.05, "Parabolic", 0.001, 0, "Straight", "Robust")


def praat_cpps(sound: Sound) -> float:
    return call(call(sound, "To PowerCepstrogram", 60, 0.002, 5000, 50), "Get CPPS", *CPPS_SETTINGS)


def ours(clips: Sequence[np.ndarray]) -> pd.DataFrame:
    options = {"features": "phonetics", "remove_hum": False, "sample_rate": SAMPLE_RATE}
    return api.extract(list(clips), **options)  # type: ignore[arg-type]


def against_praat(clips: Sequence[np.ndarray]) -> Iterator[str]:
    found, sounds = ours(clips), [Sound(clip, SAMPLE_RATE) for clip in clips]
    theirs = {
        "cpps": [*map(praat_cpps, sounds)],
        "intensity_mean": [call(s.to_intensity(), "Get mean", 0, 0, "energy") for s in sounds],
    }
    for name, values in theirs.items():
        mine, error = found[name].to_numpy(), found[name] - values
        yield f"{concordance(mine, np.array(values)):.3f}; {error.mean():+.2f} ± {error.std():.2f}"


def synthetic_vowels() -> list[np.ndarray]:
    """From clear to very hoarse."""
    random = np.random.default_rng(0)
    faults = random.uniform([0.001, 0.01, 10], [0.03, 0.1, 50], (CLIPS, 3)).tolist()
    return [
        vowel(person.voice, 1.5, jitter, shimmer, snr, seed, seed % len(VOWELS)).samples
        for seed, (person, (jitter, shimmer, snr)) in enumerate(
            zip(population(CLIPS), faults, strict=True)
        )
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="*", type=Path)
    corpora = parser.parse_args().corpora
    sets = {str(corpus): [c.numpy() for c in clips_of(corpus, CLIPS)] for corpus in corpora}
    sets["synthetic vowels"] = synthetic_vowels()
    rows = [[name, *against_praat(clips)] for name, clips in sets.items()]
    print_table(["Concordance; dB from Praat", "cpps", "intensity_mean"], rows)

    voices = [person.voice for person in population(CLIPS, 7)]
    found = ours([utterance(voice, 4, seed).samples for seed, voice in enumerate(voices)])
    errors = np.abs(found.tract_length / [voice.tract_length for voice in voices] - 1)
    print(f"tract_length: median error {errors.median():.1%}, {np.mean(errors < 0.05):.0%} in 5%")
    for corpus in corpora:
        if "height" in read_recordings([corpus], strict=False).column_names:
            table: pd.DataFrame = api.extract(corpus, features="phonetics", keep="all")
            people = table.groupby(["gender", "speaker"])[["tract_length", "height"]].mean()
            for name, own in [("all", people), *people.groupby("gender")]:
                print(f"r with height, {name}: {own.corr().iloc[0, 1]:.2f} of {len(own)} speakers")


if __name__ == "__main__":
    main()
