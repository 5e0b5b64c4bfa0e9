"""`gpuprof demo`: the whole job on synthetic voices, so that it needs no data and no network."""

import logging
import time
from contextlib import chdir
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np
import pyarrow as pa
import soundfile

from gpuprof import api
from gpuprof.audio.augment import add_noise
from gpuprof.auditing.running import REPORT, run_audit
from gpuprof.conf.schema import Config
from gpuprof.dsp.synthesis import Person, population, utterance
from gpuprof.engine.inputs import Inputs
from gpuprof.engine.loading import open_model
from gpuprof.output.tables import read_csv, write_table
from gpuprof.output.terminal import print_audit, print_profiles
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
        train_model([training], model := Path(scratch, "model"), config)
        started = time.perf_counter()
        table, _ = api.profiling(Inputs.of(unseen), None, model, config).table()
        elapsed = time.perf_counter() - started
        _print_errors(table, known, new, elapsed)
        print("\nAn audit of them, with noise, clipping, a copy and a wrong label put in:\n")
        _spoil(unseen)
        report = Path(mkdtemp(prefix="gpuprof-demo-"))
        with chdir(scratch):  # So that the page's title is a short one.
            given = Inputs.of(unseen.relative_to(scratch))
            summary = run_audit(given, report, partial(open_model, model, config), config)
    print_audit(summary, report / REPORT)
    print("\nNext, on your own recordings: gpuprof audit FOLDER -o audit")
    return 0


def _print_errors(table: pa.Table, known: list[Person], new: list[Person], elapsed: float) -> None:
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


def _spoil(manifest: Path) -> None:
    rows = read_csv(manifest)
    files = [manifest.parent / name for name in rows["path"][:3]]
    first, second, third = (soundfile.read(file, dtype="float32")[0] for file in files)
    soundfile.write(files[0], add_noise(first, np.random.default_rng(0), 5) / 2, SAMPLE_RATE)
    soundfile.write(files[1], (20 * second).clip(-1, 1), SAMPLE_RATE)
    soundfile.write(manifest.with_name("copy.mp3"), third / 4, SAMPLE_RATE)
    rows.loc[len(rows)] = rows.loc[2].to_dict() | {"path": "copy.mp3"}
    rows.loc[rows["height"][3:-1].idxmax(), "gender"] = "female"
    rows.to_csv(manifest, index=False)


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
