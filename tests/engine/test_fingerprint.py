import sys

import numpy as np
import pytest
import soundfile

from gpuprof import source
from gpuprof.audio.augment import Augmentation
from gpuprof.conf.schema import Config, FeatureSettings
from gpuprof.corpus.read import read_recordings
from gpuprof.dsp.device import CPU
from gpuprof.engine import fingerprint
from gpuprof.engine.analysis import Analysis
from gpuprof.engine.products import Profiling, Tracking
from gpuprof.engine.run import decode_here
from gpuprof.engine.workers.step import Pack, Step
from gpuprof.features.extractor import Extractor
from gpuprof.features.tracks import FrameTracks
from gpuprof.kernels.threads import torch_threads
from gpuprof.models.store import load_model
from tests.clips import clip
from tests.runs import on_cpu
from tests.streams import SIGNAL_STREAMS, fitted_extractor

MODULES = {
    **{
        name: lambda name=name: Analysis(
            fitted_extractor(SIGNAL_STREAMS, for_model=True).only([name]), on_cpu()
        )
        for name in SIGNAL_STREAMS
    },
    "classic": lambda: Profiling(load_model("classic"), Config(device="cpu")),
    "tracks": lambda: Tracking(FrameTracks(FeatureSettings(["egemaps"])), on_cpu()),
}


@pytest.mark.parametrize("name", MODULES)
def test_it_covers_every_file_that_runs_between_audio_and_values(name, tmp_path, monkeypatch):
    soundfile.write(tmp_path / "a.flac", clip(0), 22_050)
    analysis, transform, covered, ran = MODULES[name](), Augmentation(1), set(), set()
    monkeypatch.setattr(fingerprint, "code_version", lambda *m: covered.update(source.reached(*m)))
    fingerprint.fingerprint(analysis, transform)
    audio = decode_here(read_recordings([tmp_path]))
    sys.setprofile(lambda frame, *_: ran.add(frame.f_globals.get("__name__", "")))
    try:
        with torch_threads(1):
            Step(analysis, CPU, 10, transform)(Pack(np.arange(1), [*audio]))
    finally:
        sys.setprofile(None)
    ours = {m for m in ran if m.startswith("gpuprof.") and not m.startswith("gpuprof.conf")}
    assert {"gpuprof.audio.augment", "gpuprof.audio.readers.sndfile"} <= ours
    assert ours - covered <= {"gpuprof.corpus.read"}


def test_settings_that_change_rows_change_it_and_others_do_not():
    extractor = fitted_extractor()

    def of(**settings):
        return fingerprint.fingerprint(Analysis(extractor, on_cpu(**settings)))

    assert of() == of(workers=3, batch_seconds=5, engine="ray")
    assert len({of(), of(kernels="torch"), of(min_speech=1.0)}) == 3


def test_each_reading_of_the_same_weights_gives_the_same():
    """Otherwise no run could resume another, or use its cache."""

    def of_new_streams():
        named = Extractor(FeatureSettings(["distilled"])), load_model("classic").extractor
        return tuple(fingerprint.fingerprint(Analysis(each, on_cpu())) for each in named)

    assert of_new_streams() == of_new_streams()
