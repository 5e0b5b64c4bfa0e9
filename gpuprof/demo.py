"""`gpuprof demo`: the whole job on synthetic voices, so that it needs no data and no network."""

import logging
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import soundfile

from gpuprof import api
from gpuprof.conf.schema import Config
from gpuprof.dsp.synthesis import Person, population, utterance
from gpuprof.engine.inputs import Inputs
from gpuprof.output.tables import write_table
from gpuprof.output.terminal import print_profiles
from gpuprof.training.train import train_model
from gpuprof.units import SAMPLE_RATE, Seconds

logger = logging.getLogger(__name__)

TRAINING_VOICES, NEW_VOICES, SHOWN = 120, 40, 8
CLIP: Seconds = 3.0
TRAITS = {"age": "years", "height": "cm"}


def run(config: Config) -> int:
    print("Every voice here is synthetic. Real speech is far harder: see the model card.\n")
    people = population(TRAINING_VOICES + NEW_VOICES, config.seed)
    known, new = people[:TRAINING_VOICES], people[TRAINING_VOICES:]
    config = replace(config, cache=False)
    with TemporaryDirectory(prefix="gpuprof-") as scratch:
        logger.info("Synthesising %d voices.", len(people))
        training = _write_corpus(known, Path(scratch, "training"), 0)
        unseen = _write_corpus(new, Path(scratch, "new"), TRAINING_VOICES)
        logger.info("Training a %s model on %d of them.", config.system.name, len(known))
        train_model([training], Path(scratch, "model"), config)
        started = time.perf_counter()
        table, _ = api.profiling(Inputs.of(unseen), None, Path(scratch, "model"), config).table()
        elapsed = time.perf_counter() - started

    shown = table
    for trait in TRAITS:
        shown = shown.append_column(f"true_{trait}", [[getattr(p, trait) for p in new]])
    print_profiles(shown.slice(0, SHOWN))
    print(f"\nProfiled {len(new)} new voices, {len(new) * CLIP:.0f} s, in {elapsed:.2f} s.")
    right = sum(
        p.gender == found for p, found in zip(new, table["gender"].to_pylist(), strict=True)
    )
    print(f"  gender: {right} of {len(new)} right")
    for trait, unit in TRAITS.items():
        truth = np.array([getattr(person, trait) for person in new])
        error = np.nanmean(np.abs(table[trait].to_numpy() - truth))
        guess = np.abs(np.mean([getattr(person, trait) for person in known]) - truth).mean()
        print(f"  {trait}: mean error {error:.1f} {unit}; guessing the mean gives {guess:.1f}")
    print("\nNext, on your own recordings: gpuprof profile FOLDER -o profiles.csv")
    return 0


def _write_corpus(people: list[Person], folder: Path, first: int) -> Path:
    """A clip of each person, and their manifest."""
    folder.mkdir()
    rows = []
    for number, person in enumerate(people, first):
        name = f"voice{number:03}"
        soundfile.write(
            folder / f"{name}.wav", utterance(person.voice, CLIP, number).samples, SAMPLE_RATE
        )
        labels = {trait: getattr(person, trait) for trait in ("gender", *TRAITS)}
        rows.append({"path": f"{name}.wav", "speaker": name, **labels})
    write_table(pa.Table.from_pylist(rows), folder / "manifest.csv")
    return folder / "manifest.csv"
