"""How well `profile` tells one voice from two, on conversations made of a corpus's recordings.

    python -m gpuprof.benchmarks.voices CORPUS... [--held-out] [--half 1] [--degraded]
    python -m gpuprof.benchmarks.voices FOLDER --rttm turns.rttm

Each speaker reads alone, and pairs take turns of 2 to 6 s at one level, for up to 30 s. With an
RTTM, the recordings are real conversations, and their turns are compared with it.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

import gpuprof
from gpuprof.audio.augment import degrade
from gpuprof.audio.waveform import Decoded
from gpuprof.corpus.annotations import read_rttm
from gpuprof.corpus.read import read_recordings
from gpuprof.engine.run import decode_here
from gpuprof.training.voiceprints import held_out
from gpuprof.units import FRAME_RATE, HOP, SAMPLE_RATE, Seconds

LONGEST: Seconds = 30.0
TURN: tuple[Seconds, Seconds] = (2.0, 6.0)
LEVEL = 0.05
PAIRS, READINGS = 150, 3
LEAST_LEAD = 0.05
"""Over half of the speech. With less, neither voice is the main one."""
LEAST_SPEAKING: Seconds = 2.0
"""Someone who says less in a real conversation is not counted."""


class Speaker(NamedTuple):
    gender: str
    clips: list[np.ndarray]


class Talk(NamedTuple):
    """Attributes:
    truth: for each frame, the index of its speaker among `genders`.
    """

    kind: str
    samples: np.ndarray
    truth: np.ndarray
    genders: list[str]


def speakers_of(corpus: str, only_held_out: bool = False) -> list[Speaker]:
    """Those with several recordings."""
    table = read_recordings([corpus], strict=False)
    table = table.filter(held_out(table)) if only_held_out else table
    found = defaultdict(list)
    for row, audio in zip(table.to_pylist(), decode_here(table), strict=True):
        if isinstance(audio, Decoded):
            clip = audio.waveform().numpy()
            found[row["speaker"], row["gender"]].append(LEVEL * (clip - clip.mean()) / clip.std())
    return [Speaker(gender, clips) for (_, gender), clips in found.items() if len(clips) > 1]


def talks(speakers: Sequence[Speaker], random: np.random.Generator) -> Iterator[Talk]:
    def reading(speaker: Speaker) -> np.ndarray:
        return np.concatenate([speaker.clips[n] for n in random.permutation(len(speaker.clips))])

    def turns(speaker: Speaker) -> list[np.ndarray]:
        frames = np.cumsum(random.uniform(*TURN, int(LONGEST)) * FRAME_RATE).astype(int)
        return [turn for turn in np.split(reading(speaker), frames * HOP) if len(turn)]

    most = int(LONGEST * SAMPLE_RATE)
    for speaker in speakers:
        for samples in (reading(speaker)[:most] for _ in range(READINGS)):
            yield Talk("one person", samples, np.zeros(len(samples) // HOP, int), [speaker.gender])
    for _ in range(PAIRS):
        pair = [speakers[n] for n in random.choice(len(speakers), 2, replace=False)]
        taken = [turn for both in zip(*map(turns, pair), strict=False) for turn in both]
        truth = np.repeat(np.arange(len(taken)) % 2, [*map(len, taken)])[HOP // 2 : most : HOP]
        genders = [speaker.gender for speaker in pair]
        kind = "one gender" if genders[0] == genders[1] else "mixed"
        yield Talk(kind, np.concatenate(taken)[:most], truth, genders)


def scores(made: Sequence[Talk], model: str) -> pd.DataFrame:
    """One row for each talk."""
    arrays = [talk.samples for talk in made]
    options: dict[str, Any] = {"sample_rate": SAMPLE_RATE}
    voices: Any = gpuprof.profile(arrays, model=model, rows="voice", **options)
    frames: Any = gpuprof.tracks(arrays, **options)
    speech = {name: own.to_numpy(bool) for name, own in frames.groupby("id").speech}
    rows = []
    for name, own in voices.groupby(voices.id.str.partition("@")[0]):
        talk = made[int(name)]
        spoken = np.array(talk.genders)[talk.truth[: len(speech[name])][speech[name]]]
        women = np.mean(spoken == "female")
        found = own.speech_duration[own.gender == "female"].sum() / own.speech_duration.sum()
        right = (own.gender.iloc[0] == "female") == (women > 0.5)
        rows.append(
            {
                "kind": talk.kind,
                "seconds": len(talk.samples) / SAMPLE_RATE,
                "flagged": len(own) > 1,
                "count right": len(own) == len(talk.genders),
                "main gender right": float(right) if abs(women - 0.5) >= LEAST_LEAD else np.nan,
                "women's share, error": abs(found - women),
            }
        )
    return pd.DataFrame(rows)


def against_rttm(folder: str, rttm: str, model: str) -> pd.DataFrame:
    """For each file: the voices, and the share of lone speech that goes to the right one."""
    found: Any = gpuprof.profile(folder, model=model, rows="turn")
    rows, given = [], read_rttm(rttm)
    for path, turns in found.groupby("path"):
        stretches = given[Path(path).stem]
        names = sorted({str(stretch.speaker) for stretch in stretches})
        times = np.arange(0, max(stretch.end for stretch in stretches), 1 / FRAME_RATE)
        truth = np.zeros((len(names), len(times)), int)
        for start, end, _, speaker, _ in stretches:
            truth[names.index(str(speaker)), (times >= start) & (times < end)] = 1
        heard = np.zeros(len(times), int)
        for turn in turns.dropna(subset="voice").itertuples():
            heard[(times >= turn.start) & (times < turn.end)] = turn.voice
        alone = truth * (truth.sum(0) == 1)
        overlap = alone @ (heard[:, None] == np.arange(1, heard.max() + 1))
        rows.append(
            {
                "people": np.sum(truth.sum(1) >= LEAST_SPEAKING * FRAME_RATE),
                "voices": heard.max(),
                "lone seconds": alone.sum() / FRAME_RATE,
                "right": overlap[linear_sum_assignment(-overlap)].sum() / FRAME_RATE,
            }
        )
    return pd.DataFrame(rows)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpora", nargs="+")
    parser.add_argument("--model", default="classic")
    parser.add_argument("--held-out", action="store_true", help="only speakers kept from training")
    parser.add_argument("--half", type=int, choices=(0, 1), help="every other woman and man")
    parser.add_argument("--degraded", action="store_true", help="through noise, lines and codecs")
    parser.add_argument("--rttm")
    options = parser.parse_args(arguments)
    for corpus in options.corpora:
        if options.rttm:
            table = against_rttm(corpus, options.rttm, options.model)
            print(table.to_string(), table.sum().to_string(), sep="\n")
            continue
        random, speakers = np.random.default_rng(0), speakers_of(corpus, options.held_out)
        if options.half is not None:
            speakers = sorted(speakers, key=lambda speaker: speaker.gender)[options.half :: 2]
        made = [*talks(speakers, random)]
        if options.degraded:
            made = [t._replace(samples=degrade(t.samples, random, n)) for n, t in enumerate(made)]
        kinds = scores(made, options.model).groupby("kind")
        print(corpus, kinds.mean().assign(talks=kinds.size()).round(3).to_string(), sep="\n")


if __name__ == "__main__":
    main()
