"""Each measure beside its peers, in one process on one core.

python -m gpuprof.benchmarks.peers [MEASURE...] [--speech CORPUS]
"""

import argparse
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import librosa
import numpy as np
import soundfile
import torch
import torchaudio
from parselmouth import Sound
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

import gpuprof
from gpuprof import functional
from gpuprof.benchmarks import material, praat
from gpuprof.benchmarks.clips import cpu_batches
from gpuprof.benchmarks.egemaps import smile
from gpuprof.benchmarks.phonetics import praat_cpps
from gpuprof.benchmarks.timing import Rate, hardware, print_table, rate
from gpuprof.benchmarks.voice import our_perturbation, their_perturbation
from gpuprof.conf.schema import FeatureSettings
from gpuprof.dsp import lpc, mel
from gpuprof.dsp.batch import Batch
from gpuprof.dsp.formants import formants
from gpuprof.dsp.mfcc import CEPSTRA, mfcc
from gpuprof.dsp.pitch import pitch
from gpuprof.dsp.resample import KAISER_BETA, ROLLOFF, ZERO_CROSSINGS
from gpuprof.dsp.speech import speech_frames
from gpuprof.dsp.voice.cepstrum import cepstral_prominence
from gpuprof.engine.loading import shipped_stream
from gpuprof.features.ubm import Ubm
from gpuprof.features.voice import hnr_statistics
from gpuprof.reference.kalluri import analyse, mixture
from gpuprof.units import HOP, SAMPLE_RATE

MEASURES = "pitch formants mfcc lpc cpps perturbation hnr resampling ubm roots all_roots"
MEASURES += " kalluri egemaps jaid"
CORPUS_SECONDS = 1800.0
SLOW_STRIDE = 8
"""The reference and `np.roots` get every eighth clip or frame."""
EM_STEPS = 5
SETTINGS = FeatureSettings()
Race = Iterator[tuple[str, Rate]]
"""gpuprof first, then each peer."""


class Races:
    """Single measures go from waveforms in memory, and feature sets from WAV files to a table."""

    def __init__(self, clips: Sequence[np.ndarray], scratch: Path) -> None:
        self.clips, self.scratch, self.seconds = clips, scratch, material.duration(clips)
        self.tensors = [torch.from_numpy(clip) for clip in clips]
        self.sounds = [Sound(clip, SAMPLE_RATE) for clip in clips]
        self.corpus_seconds = material.write_files(clips, scratch / "wav", "wav", CORPUS_SECONDS)
        self.files = sorted(map(str, (scratch / "wav").iterdir()))[: len(clips)]

    def _ours(self, measure: Callable[[Batch], object]) -> tuple[str, Rate]:
        return "gpuprof", rate(lambda: [*map(measure, cpu_batches(self.tensors))], self.seconds)

    def _each(self, measure: Callable[[Any], object], inputs: Sequence[Any]) -> Rate:
        return rate(lambda: [*map(measure, inputs)], self.seconds)

    def _table(self, features: str) -> tuple[str, Rate]:
        corpus, output = self.scratch / "wav", self.scratch / "table.parquet"
        settings: dict[str, Any] = {"device": "cpu", "workers": 1, "overwrite": True}
        return "gpuprof", rate(
            lambda: gpuprof.extract(corpus, output, features=features, **settings),
            self.corpus_seconds,
        )

    def pitch(self) -> Race:
        yield self._ours(lambda batch: pitch(batch, SETTINGS.pitch))
        yield "Praat", self._each(praat.praat_pitch, self.sounds)

    def formants(self) -> Race:
        yield self._ours(lambda batch: formants(batch, SETTINGS.formants))
        yield "Praat", self._each(lambda sound: sound.to_formant_burg(0.01), self.sounds)

    def mfcc(self) -> Race:
        """Clip by clip, with the same frames, bands and coefficients."""
        yield "gpuprof", self._each(functional.mfcc, self.tensors)
        framing: dict[str, Any] = {"n_fft": mel.FFT_SIZE, "win_length": mel.WINDOW}
        framing |= {"hop_length": HOP, "n_mels": mel.BANDS}
        theirs = partial(librosa.feature.mfcc, sr=SAMPLE_RATE, n_mfcc=CEPSTRA, **framing)
        yield "librosa", self._each(lambda clip: theirs(y=clip), self.clips)
        transform = torchaudio.transforms.MFCC(SAMPLE_RATE, CEPSTRA, melkwargs=framing)
        yield "torchaudio", self._each(transform, self.tensors)

    def lpc(self) -> Race:
        """Order 18 of 25 ms frames. librosa's method is Burg's, and torchaudio has none."""
        frames = [functional.frame(x) * torch.hamming_window(mel.WINDOW) for x in self.tensors]
        yield "gpuprof", self._each(lambda own: functional.lpc(own, 18), frames)
        yield "librosa", self._each(lambda own: librosa.lpc(own.numpy(), order=18), frames)

    def cpps(self) -> Race:
        yield self._ours(cepstral_prominence)
        seconds = material.duration(self.clips[::SLOW_STRIDE])
        yield "Praat", rate(lambda: [*map(praat_cpps, self.sounds[::SLOW_STRIDE])], seconds)

    def perturbation(self) -> Race:
        yield self._ours(our_perturbation)
        yield "Praat", self._each(their_perturbation, self.sounds)

    def hnr(self) -> Race:
        yield self._ours(lambda batch: hnr_statistics(batch, SETTINGS.voice))
        yield "Praat", self._each(praat.praat_hnr, self.sounds)

    def resampling(self) -> Race:
        """From 48 kHz. torchaudio's default filter is an eighth as long as ours."""
        waveforms = [clip.repeat_interleave(3) for clip in self.tensors]
        rates: dict[str, Any] = {"orig_sr": 48_000, "target_sr": SAMPLE_RATE}
        yield "gpuprof", self._each(lambda x: functional.resample(x, 48_000), waveforms)
        yield "librosa", self._each(lambda x: librosa.resample(x.numpy(), **rates), waveforms)
        yield "torchaudio", self._each(torchaudio.transforms.Resample(48_000), waveforms)
        same = ("sinc_interp_kaiser", ZERO_CROSSINGS, ROLLOFF, KAISER_BETA)
        transform = torchaudio.transforms.Resample(48_000, SAMPLE_RATE, *same)
        yield "torchaudio, with our filter", self._each(transform, waveforms)

    def ubm(self) -> Race:
        """In frames a second, for each step of EM, both in float32."""
        frames = torch.cat([*map(mfcc, cpu_batches(self.tensors))]).repeat(3, 1)
        components, work = SETTINGS.fstats.components, len(frames) * EM_STEPS
        peer = GaussianMixture(components, covariance_type="diag", max_iter=EM_STEPS, tol=0)
        peer.set_params(init_params="random_from_data", reg_covar=1e-3, random_state=0)
        yield "gpuprof", rate(lambda: Ubm(components, 3 * CEPSTRA).fit(frames, EM_STEPS, 0), work)
        # Its fit ends with one more E step, counted here as half a step.
        work += len(frames) // 2
        yield "scikit-learn", rate(lambda: peer.fit(frames.numpy()), work)

    @cached_property
    def _coefficients(self) -> torch.Tensor:
        batch, settings = Batch(self.tensors, torch.device("cpu")), SETTINGS.harmonics
        centres, length = batch.centres[speech_frames(batch)[1]], settings.window * SAMPLE_RATE
        lags = lpc.autocorrelation(batch.samples, centres, round(length), settings.order)
        return lpc.levinson(lags)[0]

    def _numpy_roots(self, work_per_frame: float) -> Rate:
        rows = np.insert(self._coefficients[:: SLOW_STRIDE**2].numpy(), 0, 1, axis=1)
        return rate(lambda: [*map(np.roots, rows)], len(rows) * work_per_frame)

    def roots(self) -> Race:
        """In order-80 frames a second."""
        yield "gpuprof", rate(lambda: lpc.roots(self._coefficients), len(self._coefficients))
        yield "`np.roots`", self._numpy_roots(1)

    def all_roots(self) -> Race:
        whole = torch.nn.functional.pad(self._coefficients, (1, 0), value=1.0)
        yield "gpuprof", rate(lambda: functional.roots(whole), len(whole))
        yield "`np.roots`", self._numpy_roots(1)

    def kalluri(self) -> Race:
        yield self._table("kalluri")
        ubm = mixture(shipped_stream("fstats").get_submodule("ubm"))
        files, seconds = self.files[::SLOW_STRIDE], material.duration(self.clips[::SLOW_STRIDE])
        yield (
            "CPU reference",
            rate(lambda: [analyse(soundfile.read(f)[0], SETTINGS, ubm) for f in files], seconds),
        )
        yield "`np.roots` alone", self._numpy_roots(self.seconds / len(self._coefficients))

    def egemaps(self) -> Race:
        yield self._table("egemaps")
        yield "openSMILE", self._each(smile().process_file, self.files)

    def jaid(self) -> Race:
        yield self._table("jaid")
        peer = smile().process_file
        both = self._each(lambda file: (peer(file), praat.praat_voice(Sound(file))), self.files)
        yield "openSMILE and Praat", both


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", help=f"any of: {MEASURES}; by default all")
    parser.add_argument("--speech", type=Path, help="real speech; by default it is synthetic")
    arguments = parser.parse_args()
    if unknown := set(arguments.measures) - set(MEASURES.split()):
        parser.error(f"unknown measure {min(unknown)}")
    print(hardware())
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # Decoder processes inherit it.
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    speech, rows = arguments.speech, []
    clips = material.speech_clips(speech)
    with TemporaryDirectory(prefix="gpuprof-") as scratch, threadpool_limits(1):
        races = Races(clips, Path(scratch))
        for measure in arguments.measures or MEASURES.split():
            (_, ours), *peers = getattr(races, measure)()
            rows += [
                [measure, ours, *peer, f"{ours.median / peer[1].median:.1f}"] for peer in peers
            ]
    print_table(["Measure", "gpuprof", "Peer", "Its speed", "Ratio"], rows)


if __name__ == "__main__":
    main()
