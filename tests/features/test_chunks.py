import numpy as np
import pytest
import torch

from gpuprof.dsp.ragged import Ragged
from gpuprof.dsp.speech import gain
from gpuprof.features.encoders.chunks import Chunks
from gpuprof.features.tokens import speech_tokens
from tests.streams import batch_of


def chunks_of(lengths, loud_only):
    tokens = Ragged(np.array(lengths), torch.device("cpu"))
    return Chunks(
        batch_of(np.zeros(9)).given({speech_tokens: (tokens, None), gain: None}), loud_only
    )


@pytest.mark.parametrize(
    ("loud_only", "expected"),
    [(False, [256, 130, 130, *[220] * 4]), (True, [256, 130, 130, *[176] * 5])],
)
def test_a_sentence_stays_whole_and_longer_speech_is_cut_evenly(loud_only, expected):
    chunks = chunks_of([256, 0, 260, 880], loud_only)
    assert (chunks.stop - chunks.start).tolist() == expected


@pytest.mark.parametrize("seed", range(4))
def test_every_token_is_in_one_chunk_of_its_own_recording(seed):
    lengths = np.random.default_rng(seed).integers(0, 1500, 30)
    chunks = chunks_of(lengths, bool(seed % 2))
    assert np.array_equal(chunks.start[1:], chunks.stop[:-1])
    assert np.array_equal(np.bincount(chunks.owner, chunks.stop - chunks.start, 30), lengths)
    by_length = chunks.by_length(16)
    assert sorted(np.concatenate([*by_length.values()])) == [*range(len(chunks.start))]
    for length, alike in by_length.items():
        assert set(length - (chunks.stop - chunks.start)[alike]) <= set(range(16))
