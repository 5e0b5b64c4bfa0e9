import numpy as np
import pytest
import torch
from scipy import signal

from gpuprof.audio.decode import Source
from gpuprof.audio.waveform import Decoded, load
from gpuprof.corpus.read import read_recordings, sources
from gpuprof.dsp.batch import Batch
from gpuprof.dsp.synthesis import Voice, utterance, vowel
from gpuprof.hearing.probes import character
from gpuprof.hearing.quality import PURE_TONE, assess
from tests.audio.files import ENCODERS, save
from tests.streams import batch_of

TIME = np.arange(32_000) / 16_000
SPEECH = utterance(Voice(), 3, 0).samples


def judge(waveforms, device="cpu", **options):
    tensors = [torch.as_tensor(waveform, dtype=torch.float32) for waveform in waveforms]
    return assess(Batch(tensors, torch.device(device)), **options)


def tone(frequency):
    return np.sin(2 * np.pi * frequency * TIME)


def noise(slope, length=32_000):
    """Of unit power, which falls with frequency to the power of `slope`."""
    spectrum = np.fft.rfft(np.random.default_rng(slope).normal(size=length))
    shaped = spectrum / np.fft.rfftfreq(length, 1 / 16_000).clip(10) ** (slope / 2)
    samples = np.fft.irfft(shaped, length)
    return samples / samples.std()


def in_silence(samples):
    return np.pad(samples, 16_000)


@pytest.mark.parametrize(
    ("cause", "waveforms"),
    [
        ("digital silence", [0 * TIME]),
        ("DC", [0 * TIME + 0.3, Decoded(np.full(99_999, 0.3, "f4"), 44_100, 0).waveform()]),
        ("tone", [tone(frequency) for frequency in (50, 120, 220, 440, 1000, 7000)]),
        ("tone", [tone(697) + tone(1209), signal.chirp(TIME, 100, 2, 3000), in_silence(tone(440))]),
        ("tone", [tone(440) * (TIME % 1 < 0.5) + 0.01 * noise(1), tone(220) + 0.2 * noise(1)]),
        ("noise", [noise(0), noise(1), noise(2), in_silence(noise(1)), noise(0) * TIME]),
        ("noise", [np.round(0.3 * noise(0)) / 32768, sum(tone(50 * k) / k for k in range(1, 12))]),
    ],
)
def test_what_is_not_speech_is_named(device, cause, waveforms):
    result = judge(waveforms, device)
    assert set(result.status) == {"no_speech"}
    assert all(cause in detail for detail in result.detail)
    assert not result.speech_duration.any()


@pytest.mark.parametrize("kind", ["mp3", "m4a"])
def test_a_lossy_codec_does_not_make_speech_of_it(tmp_path, kind):
    contents = (
        ENCODERS[kind](x.astype("f4")) for x in (0 * TIME + 0.3, tone(440) / 3, noise(1) / 9)
    )
    waveforms = [load(Source(save(tmp_path, content))).waveform() for content in contents]
    assert judge(waveforms).status == ["no_speech"] * 3


def test_a_thump_louder_than_the_speech_is_no_tone():
    thump = 30 * SPEECH.std() * tone(80)[:3200] * np.hanning(3200)
    assert judge([np.concatenate([SPEECH, SPEECH, thump])]).status == ["ok"]


def test_too_little_speech_is_too_short_unless_the_caller_allows_it():
    syllable = vowel(Voice(), 0.15).samples
    assert judge([SPEECH[:1], SPEECH[:159]]).status == ["too_short"] * 2
    assert judge([syllable, in_silence(syllable), SPEECH[:5]]).status == ["too_short"] * 3
    assert judge([syllable, SPEECH[:5]], min_speech=0).status == ["ok", "too_short"]


def test_speech_passes_at_any_level_in_noise_and_beside_any_neighbour(device):
    noisy = [SPEECH + SPEECH.std() * noise(slope, len(SPEECH)) for slope in (0, 1)]
    changed = [SPEECH * 1e-4, SPEECH * 32768, SPEECH / 100 + 0.3, in_silence(SPEECH)]
    result = judge([0 * TIME, SPEECH, *changed, *noisy, SPEECH[:9]], device)
    assert result.status == ["no_speech", *["ok"] * 7, "too_short"]
    np.testing.assert_allclose(result.speech_duration[2:6], result.speech_duration[1], atol=0.05)


@pytest.mark.parametrize(("jitter", "snr"), [(0, 60), (0.02, 20)])
def test_sustained_vowels_pass(jitter, snr):
    vowels = [
        vowel(Voice(f0, tract), 0.7, jitter, 4 * jitter, snr, quality=quality).samples
        for f0, tract in ((80, 18), (220, 14.5), (500, 11))
        for quality in range(3)
    ]
    assert set(judge(vowels).status) == {"ok"}


def test_a_narrow_band_and_little_speech_are_flagged():
    telephone = Decoded(signal.resample_poly(SPEECH, 1, 2), 8000, 3).waveform()
    result = judge([SPEECH, telephone, vowel(Voice(), 0.6).samples])
    assert result.flags == [(), ("narrow_band",), ("little_speech",)]


@pytest.mark.corpus
@pytest.mark.parametrize("corpus", ["commonvoice", "speechocean762", "timit-sample"])
def test_real_speech_passes_also_when_faint_or_noisy(data, corpus):
    rows = list(sources(read_recordings(data / corpus)))
    clips = [load(source).waveform().numpy() for source in rows[:: len(rows) // 12]]
    faint = [np.round(clip * 327.68) / 32768 for clip in clips]
    noisy = [clip + 0.3 * clip.std() * noise(1, len(clip)) for clip in clips]
    assert set(judge([*clips, *faint, *noisy]).status) == {"ok"}


def test_soft_vowels_that_are_nearly_two_tones_pass():
    vowels = [vowel(Voice(f0), 1, 0.003, 0.01, quality=1).samples for f0 in range(150, 300, 10)]
    soft = [signal.lfilter(*signal.butter(2, 200, fs=16_000), samples) for samples in vowels]
    assert (character(batch_of(*soft)).beyond_lines < PURE_TONE).sum() >= 3
    assert set(judge(soft).status) == {"ok"}


def test_speech_after_a_long_beep_passes():
    assert judge([np.concatenate([0.2 * np.tile(tone(1000), 15), SPEECH])]).status == ["ok"]
