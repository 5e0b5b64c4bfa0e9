import pickle

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

import gpuprof
from gpuprof.corpus.read import read_recordings
from gpuprof.engine.run import Run
from tests.clips import clip, write_clips

WAVEFORMS = [torch.from_numpy(clip(number)) / 32768 for number in range(3)]
LENGTHS = torch.tensor([len(waveform) for waveform in WAVEFORMS])


def test_a_padded_batch_gives_the_values_of_extract(device):
    module = gpuprof.Features("formants", 16_000).to(device)
    padded = pad_sequence(WAVEFORMS, batch_first=True, padding_value=0.5).to(device)
    values = module(padded.requires_grad_(), LENGTHS)
    table = gpuprof.extract(WAVEFORMS, features="formants", sample_rate=16_000)
    assert (values.device.type, values.requires_grad) == (device.type, False)
    np.testing.assert_allclose(values.cpu(), table[module.columns], atol=1e-3)


def test_silence_is_a_row_of_nan():
    values = gpuprof.Features("formants", 16_000)([torch.zeros(16_000), WAVEFORMS[0]])
    assert values.isnan().all(1).tolist() == [True, False]


def test_a_parents_precision_changes_no_value():
    module = gpuprof.Features("kalluri", 16_000)
    expected = module(WAVEFORMS[0])
    parent = pickle.loads(pickle.dumps(torch.nn.Sequential(module))).half()
    with torch.autocast("cpu"):
        torch.testing.assert_close(parent(WAVEFORMS[0]), expected)
    assert expected.shape == (1, len(module.columns))


@pytest.mark.parametrize("lengths", [[1.0, 0.5, 0.7], [100, 100], [10**6] * 3])
def test_lengths_that_are_not_counts_of_samples_are_refused(lengths):
    with pytest.raises(gpuprof.UsageError, match="lengths"):
        gpuprof.Features("formants", 16_000)(WAVEFORMS, lengths)


def test_a_profiler_gives_the_estimates_of_profile():
    values = gpuprof.Profiler("classic", 16_000)(WAVEFORMS)
    table = gpuprof.profile(WAVEFORMS, model="classic", sample_rate=16_000)
    np.testing.assert_allclose(values["age"], table["age"], atol=1e-2)
    assert values["gender"].tolist() == list(table["gender"] == "female")


def test_a_module_starts_no_run(monkeypatch):
    monkeypatch.delattr("gpuprof.engine.run.Run.outcomes")
    module = gpuprof.Features("formants", 16_000, batch_seconds=2)
    together = module([*WAVEFORMS, torch.full((9000,), torch.nan), WAVEFORMS[0]])
    torch.testing.assert_close(together[:3], torch.cat([module(w) for w in WAVEFORMS]))
    assert together[3].isnan().all()
    torch.testing.assert_close(together[4], together[0])


def test_the_engine_runs_a_module_to_the_same_values(tmp_path):
    module = gpuprof.Features("formants", 16_000)
    recordings = read_recordings([write_clips(tmp_path / "clips", 3)])
    _, values = Run(module, recordings, module.config).collect()
    np.testing.assert_allclose(values["formants"], module(WAVEFORMS), atol=1e-4)


def test_a_module_splits_a_batch_that_does_not_fit(monkeypatch):
    module = gpuprof.Features("formants", 16_000)
    expected, forward = module(WAVEFORMS), module.compute.forward

    def small(batch):
        if len(batch) > 1:
            raise torch.OutOfMemoryError
        return forward(batch)

    monkeypatch.setattr(module.compute, "forward", small)
    torch.testing.assert_close(module(WAVEFORMS), expected)
