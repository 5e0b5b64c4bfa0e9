"""What an audit measures of each recording: its profile, its faults, and what to know it by."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from gpuprof.auditing.signatures import signatures
from gpuprof.auditing.snr import snr
from gpuprof.conf.run import RunSettings
from gpuprof.dsp.batch import Batch
from gpuprof.dsp.device import constant, to_device
from gpuprof.dsp.speech import speech_frames
from gpuprof.engine.analysis import Analysed, Hints
from gpuprof.engine.cuts import of_voice
from gpuprof.engine.outcome import Outcome
from gpuprof.engine.products import Profiling
from gpuprof.errors import UsageError
from gpuprof.hearing.voices.grouping import MOST_VOICES
from gpuprof.hearing.voices.network import DIMENSIONS
from gpuprof.hearing.voices.turns import Turns, mean_voiceprints
from gpuprof.models.dataset import GENDERS
from gpuprof.models.model import EVIDENCE, Model
from gpuprof.output.columns import nullable, whole_numbers
from gpuprof.units import FRAME_RATE, SAMPLE_RATE

AGE_BANDS = (0, 13, 20, 30, 40, 50, 60)
"""Where each begins, in years."""
VOICE_WIDTH = 2 + len(AGE_BANDS)
"""A voice is its seconds of speech, the probability that it is female, and that of each band."""
COUNTS = ("sample_rate", "channels")
MEASURES = ("snr", "loudness", "clipped_fraction", "bandwidth")
VERDICTS = ("duplicate_of", "suspect", "removed")
METERED = dict(zip(COUNTS, ("rate", "channels"), strict=True)) | {m: m for m in MEASURES[1:]}
PRIVATE = "audit:"
"""Starts the columns that only the summary needs. Each cell is an array's bytes."""
MAIN, OTHERS, VOICEPRINT, BITS, CONTOUR, SPREAD = (
    PRIVATE + name for name in ("main", "others", "voiceprint", "bits", "contour", "spread")
)
VOICEPRINT_SCALE = 250


@constant
def band_edges() -> np.ndarray:
    return np.array(AGE_BANDS[1:], float)


class Auditing(Profiling):
    """Args:
    compares_voices: whether any speaker has enough recordings for voiceprints to be of use.
    """

    is_metered = True

    def __init__(self, model: Model, settings: RunSettings, compares_voices: bool) -> None:
        super().__init__(model, settings)
        self.shows_evidence, self.compares_voices = True, compares_voices
        if taken := {*COUNTS, *MEASURES, *VERDICTS}.intersection(model.columns):
            raise UsageError(
                f"an audit has a column {min(taken)} of its own, and this model has a trait of "
                "that name: train it under another"
            )

    def identity(self) -> Sequence[object]:
        return *super().identity(), self.compares_voices

    def analyse(
        self, waveforms: list[Tensor | None], device: torch.device, hints: Hints = ()
    ) -> Analysed:
        levels = [hint and hint.levels for hint in hints]
        analysed = super().analyse(waveforms, device, hints)
        for column, name in METERED.items():
            values = [getattr(each, name) if each else np.nan for each in levels]
            analysed.values[column] = torch.tensor(values, dtype=torch.float32)
        return analysed

    def estimate(self, batch: Batch) -> dict[str, Tensor]:
        values = self.compute(batch)
        seconds = speech_frames(batch)[0].counts.float() / FRAME_RATE
        sure = values["gender_probability"]
        female = torch.where(values["gender"] == GENDERS.index("female"), sure, 1 - sure)
        shares = seconds.new_full((len(batch), len(AGE_BANDS)), torch.nan)
        if EVIDENCE + "age" in values:
            said = values["age"], values[EVIDENCE + "age"], seconds
            shares = self.compute.predictor.shares("age", *said, band_edges(batch.device))
        return values | {MAIN: torch.column_stack([seconds, female, shares])}

    def as_recorded(self, batch: Batch) -> dict[str, Tensor]:
        if not batch.frames.total:  # Silence gives the same blanks, and has frames.
            batch = Batch([torch.zeros(SAMPLE_RATE)] * len(batch), batch.device)
        return dict(zip((BITS, CONTOUR, SPREAD), signatures(batch), strict=True), snr=snr(batch))

    def of_voices(self, batch: Batch, ok: np.ndarray, turns: dict[int, Turns]) -> dict[str, Tensor]:
        others = batch.samples.new_full((len(batch), MOST_VOICES - 1, VOICE_WIDTH), torch.nan)
        further = [(row, n) for row, own in turns.items() for n in range(2, own.speakers + 1)]
        if further:
            heard = [of_voice(batch.waveform(row), turns[row], number) for row, number in further]
            rows, numbers = to_device(np.array(further).T, batch.device)
            voices = self.estimate(Batch(heard, batch.device, self.kernels))
            others[rows, numbers - 2] = voices[MAIN]
        prints = others.new_zeros(len(batch), DIMENSIONS)
        if self.compares_voices and ok.any():
            prints = mean_voiceprints(batch, ok)
        return {
            OTHERS: others,
            VOICEPRINT: (VOICEPRINT_SCALE * prints).round().clamp(-127, 127).char(),
        }

    def tabulate(self, outcome: Outcome, recordings: pa.Table) -> pa.Table:
        table, values = super().tabulate(outcome, recordings), outcome.values
        speaks = table["status"].to_numpy() != "no_speech"
        columns = {name: whole_numbers(values[name]) for name in COUNTS}
        columns |= {name: nullable(values[name]) for name in MEASURES}
        columns["snr"] = nullable(np.where(speaks, values["snr"], np.nan))
        for name in (MAIN, VOICEPRINT, BITS, CONTOUR, SPREAD):
            columns[name] = _packed(values[name], np.ones(len(table), int))
        present = np.isfinite(values[OTHERS][..., 0])
        columns[OTHERS] = _packed(values[OTHERS][present], present.sum(1))
        for name, column in columns.items():
            table = table.append_column(name, column)
        return table


def _packed(values: np.ndarray, counts: np.ndarray) -> pa.Array:
    """A cell of bytes for each count of rows."""
    offsets = np.append(0, np.cumsum(counts)) * values[:1].nbytes
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(values.tobytes())]
    return pa.Array.from_buffers(pa.large_binary(), len(counts), buffers)


def unpacked(column: pa.ChunkedArray, kind: type, width: int) -> np.ndarray:
    """The rows of all its cells; shape (rows, width)."""
    parts = [np.zeros(0, np.uint8)]
    for chunk in filter(len, column.chunks):
        _, offsets, data = chunk.buffers()
        start, stop = np.frombuffer(offsets, np.int64)[[chunk.offset, chunk.offset + len(chunk)]]
        parts.append(np.frombuffer(data or b"", np.uint8)[start:stop])
    return np.concatenate(parts).view(kind).reshape(-1, width)
