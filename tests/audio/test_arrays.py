from itertools import cycle

import numpy as np
import pytest
import torch

from gpuprof.audio.arrays import from_array, from_arrays
from gpuprof.audio.decode import Source
from gpuprof.audio.tensors import from_tensors
from gpuprof.audio.transfer import waveforms
from gpuprof.audio.waveform import load
from gpuprof.errors import AudioError, UsageError
from tests.audio.files import save, sndfile_bytes, sound

SOUND = sound(1, 22_050)
INTEGERS = (SOUND * 32768).astype(np.int16)


@pytest.mark.parametrize(
    "values",
    [
        SOUND,
        SOUND.astype(np.float64),
        INTEGERS,
        INTEGERS.astype(">i2"),
        INTEGERS.astype(np.int32) << 16,
        (INTEGERS.astype(np.int32) + 32768).astype(np.uint16),
        INTEGERS.tolist(),
        SOUND[None],
        np.stack([SOUND, -SOUND], 0),
        np.stack([0 * INTEGERS, INTEGERS], 1),
        torch.tensor(SOUND, requires_grad=True),
        torch.tensor(INTEGERS),
    ],
    ids=lambda values: "",
)
def test_an_array_gives_the_waveform_of_its_file(tmp_path, device, values):
    file = load(Source(save(tmp_path, sndfile_bytes(SOUND, 22_050))))
    array = from_array(values, 22_050)
    assert array.duration == 1
    torch.testing.assert_close(waveforms([array], device)[0].cpu(), file.waveform())


@pytest.mark.parametrize(
    ("values", "rate", "status"),
    [([], 16_000, "empty"), ([0, np.inf], 16_000, "invalid_samples"), (SOUND, 16, "unsupported")],
)
def test_a_bad_array_has_its_status(values, rate, status):
    with pytest.raises(AudioError, match=status):
        from_array(values, rate)


@pytest.mark.parametrize(
    ("values", "rate"), [(np.zeros((2, 2, 9)), 8000), (["a"], 8000), (SOUND, None), (SOUND, 44.1)]
)
def test_what_is_no_recording_is_a_usage_error(values, rate):
    with pytest.raises(UsageError):
        from_array(values, rate)


def test_tensors_on_a_device_give_the_waveforms_of_arrays(device):
    other = np.random.default_rng(0).normal(0, 0.1, len(SOUND)).astype(np.float32)
    arrays = [
        *(SOUND, SOUND.astype(np.float64), SOUND.astype(np.float16), SOUND[None], SOUND[:, None]),
        *(INTEGERS, INTEGERS.astype(np.int32) << 16, INTEGERS.astype(np.int64)),
        *(INTEGERS.astype(np.int64) << 16, ((INTEGERS >> 8) + 128).astype(np.uint8)),
        *(np.stack([SOUND, -SOUND]), np.stack([0 * INTEGERS, INTEGERS], 1)),
        np.stack([SOUND, other, 1e-3 * other]),
        *(SOUND[:0], np.append(SOUND, np.nan), np.stack([SOUND, np.inf + SOUND]), SOUND * 1e12),
    ]
    given = [*zip(arrays, cycle([22_050, 16_000, 48_000])), (SOUND, 16)]
    expected = waveforms([*from_arrays(given)], torch.device("cpu"))
    found = from_tensors([(torch.from_numpy(array).to(device), rate) for array, rate in given])
    assert [each is None for each in found] == [False] * 13 + [True] * 5
    for ours, theirs in zip(found[:13], expected, strict=False):
        torch.testing.assert_close(ours.cpu(), theirs)
    assert expected[13:] == [None] * 5
