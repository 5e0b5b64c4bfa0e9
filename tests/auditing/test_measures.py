import io

import numpy as np
import pytest
import soundfile
import torch
from scipy.signal import resample_poly

from gpuprof.audio.augment import add_noise, compress, telephone
from gpuprof.auditing.copies import originals
from gpuprof.auditing.signatures import signatures
from gpuprof.auditing.snr import snr
from gpuprof.benchmarks.clips import clips_of
from gpuprof.dsp.batch import Batch
from gpuprof.dsp.synthesis import population, utterance

CPU = torch.device("cpu")
VOICES = [person.voice for person in population(4, 3)]


def batch(clips, device=CPU):
    return Batch([torch.as_tensor(clip, dtype=torch.float32) for clip in clips], device)


def firsts(clips, device=CPU):
    return originals(*(part.cpu().numpy() for part in signatures(batch(clips, device)))).tolist()


def said(number):
    return utterance(VOICES[number % 4], 3, number, snr=60).samples


@pytest.mark.parametrize("slope", [0, 1])
def test_snr_follows_added_noise_whatever_the_gain_and_padding(device, slope):
    random, ratios = np.random.default_rng(0), [0, 10, 20, 30]
    noisy = [add_noise(said(n), random, ratio, slope) for n, ratio in enumerate(ratios)]
    found = snr(batch(noisy, device)).cpu()
    np.testing.assert_allclose(found, ratios, atol=3)
    moved = snr(batch([np.pad(clip / 100, 16_000) for clip in noisy], device)).cpu()
    np.testing.assert_allclose(moved, found, atol=0.7)


def test_every_copy_leads_to_the_first_and_no_other_take_does(device):
    random, takes = np.random.default_rng(0), [said(number) for number in range(40)]
    copies = [
        compress(takes[5], random, 0.8),
        telephone(takes[5], random),
        np.pad(takes[5] / 50, (4321, 9000)),
        np.zeros(9000),
        np.zeros(9000),
        takes[7],
    ]
    assert firsts(takes + copies, device) == [*range(40), 5, 5, 5, 43, 44, 7]


def test_a_copy_is_found_among_many_rows():
    """Too many for every row to meet every other."""
    random, count = np.random.default_rng(0), 50_000
    bits, contours = (random.integers(0, 256, (count, width), np.uint8) for width in (64, 288))
    spreads, rows = random.uniform(0.5, 2, count), np.arange(0, 400, 4)
    flips = np.packbits(random.random((len(rows), 512)) < 0.08, 1)
    bits[-100:], contours[-100:] = bits[rows] ^ flips, contours[rows]
    spreads[-100:] = spreads[rows] * 1.005
    assert originals(bits, contours, spreads).tolist() == [*range(count - 100), *rows]


@pytest.mark.corpus
def test_readings_of_one_sentence_are_no_copies_but_their_opus_files_are(data):
    clips = [clip.numpy() for clip in clips_of(data / "saarbruecken" / "speakers.csv", 300)]
    copies = []
    for clip in clips[:20]:
        file = io.BytesIO()
        soundfile.write(file, resample_poly(clip, 3, 1) / 4, 48_000, "OPUS", format="OGG")
        copies.append(resample_poly(soundfile.read(io.BytesIO(file.getvalue()))[0], 1, 3))
    assert firsts(clips + copies) == [*range(300), *range(20)]
