import numpy as np
import pytest
import torch

from gpuprof.conf.schema import FeatureSettings
from gpuprof.dsp.batch import Batch
from gpuprof.dsp.synthesis import Voice, utterance, vowel
from gpuprof.features.extractor import build_stream

CPU = torch.device("cpu")


def measure(clips, device=CPU, **settings):
    stream = build_stream("phonetics", FeatureSettings(**settings))
    batch = Batch([torch.as_tensor(clip, dtype=torch.float32) for clip in clips], device)
    return dict(zip(stream.columns, stream(batch).cpu().numpy().T, strict=True))


def harmonic_voice(f0, h1_h2):
    time = np.arange(16_000) / 16_000
    phase = 2 * np.pi * f0 * (time + 0.001 * np.sin(2 * np.pi * 5 * time))
    sizes = [10 ** (h1_h2 / 20), *(2 / number for number in range(2, 12))]
    return sum(size * np.sin(number * phase) for number, size in enumerate(sizes, 1)) / 20


def test_h1_h2_is_that_of_the_first_two_harmonics_despite_vibrato(device):
    cases = [(f0, tilt) for f0 in (75, 130, 240, 420) for tilt in (-6, 0, 12)]
    found = measure([harmonic_voice(*case) for case in cases], device)["h1_h2"]
    np.testing.assert_allclose(found, [tilt for _, tilt in cases], atol=0.3)


def test_tract_length_is_the_synthesisers(device):
    voices = [Voice(100, 18.5), Voice(130, 16.5), Voice(210, 14.5), Voice(270, 12.5)]
    found = measure([utterance(voice, 4, 1).samples for voice in voices], device)["tract_length"]
    np.testing.assert_allclose(found, [voice.tract_length for voice in voices], rtol=0.04)


def test_cpps_and_intensity_are_praats(device):
    parselmouth = pytest.importorskip("parselmouth")
    from gpuprof.benchmarks.phonetics import praat_cpps

    clips = [
        vowel(Voice(110), 0.8, 0.002, 0.02, 45).samples,
        vowel(Voice(220, 15), 0.8, 0.025, 0.1, 12).samples,
        utterance(Voice(150), 1.2, 2).samples,
    ]
    found, sounds = measure(clips, device), [parselmouth.Sound(clip, 16_000) for clip in clips]
    np.testing.assert_allclose(found["cpps"], [*map(praat_cpps, sounds)], atol=0.25)
    np.testing.assert_allclose(
        found["intensity_mean"], [s.get_intensity() for s in sounds], atol=0.01
    )


def test_digital_silence_is_left_out_and_a_model_hears_no_level_either():
    clip = utterance(Voice(150), 1.5, 3).samples
    brief, long = measure([np.pad(clip, pause) + 0.01 for pause in (3200, 32_000)])["cpps"]
    assert long == pytest.approx(brief, abs=0.05)
    for values in measure([clip, np.pad(clip / 30, 16_000)], for_model=True).values():
        assert values[0] == pytest.approx(values[1], abs=0.1)


def test_gemaps_has_opensmiles_columns_and_the_values_of_egemaps():
    opensmile = pytest.importorskip("opensmile")
    small, large = (build_stream(name, FeatureSettings()) for name in ("gemaps", "egemaps"))
    assert [*small.columns] == opensmile.Smile(opensmile.FeatureSet.GeMAPSv01b).feature_names
    batch = Batch([torch.from_numpy(utterance(Voice(), 1).samples)], CPU)
    wanted = dict(zip(large.columns, large(batch)[0].tolist(), strict=True))
    assert small(batch)[0].tolist() == [wanted[name] for name in small.columns]


def test_the_tracks_of_functionals_are_what_it_pools():
    stream = build_stream("functionals", FeatureSettings())
    batch = Batch([torch.from_numpy(utterance(Voice(), 1).samples)], CPU)
    pooled = dict(zip(stream.columns, stream(batch)[0].tolist(), strict=True))
    tracks = stream.tracks(batch)
    assert len(tracks) == 14
    for name, track in tracks.items():
        assert track.nanmean().item() == pytest.approx(pooled[f"{name}_amean"], rel=1e-4)
