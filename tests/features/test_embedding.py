import copy
import pickle
import socket
from dataclasses import replace
from pathlib import Path

import huggingface_hub.constants
import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch._subclasses.fake_tensor import FakeTensorMode

import gpuprof
from gpuprof.conf.embedding import EmbeddingSettings
from gpuprof.conf.load import load_config
from gpuprof.conf.schema import FeatureSettings
from gpuprof.dsp import device as crossing
from gpuprof.dsp.speech import gain
from gpuprof.dsp.synthesis import Voice, utterance
from gpuprof.errors import GpuprofError, UsageError
from gpuprof.features.alignment import aligned
from gpuprof.features.embedding import Embedding
from gpuprof.features.encoders.chunks import CHUNK_TOKENS
from gpuprof.features.encoders.whisper import WINDOW, log_mel
from gpuprof.features.tokens import speech_tokens
from gpuprof.kernels import launcher
from gpuprof.models.store import load_extractor
from gpuprof.training.prepare import extractor_of
from gpuprof.units import HOP
from tests.encoders import CONFIG, DEPTH, WIDTH, moved, tiny_whisper
from tests.streams import babble, batch_of


def stream_of(settings, for_model=False):
    return Embedding(FeatureSettings(embedding=settings, for_model=for_model))


@pytest.fixture
def stream(tmp_path):
    return stream_of(tiny_whisper(tmp_path, precision="float32"))


def test_layers_agree_with_transformers_on_an_unpadded_chunk(tmp_path):
    from transformers import WhisperConfig
    from transformers.models.whisper.modeling_whisper import WhisperEncoder

    tokens = 21
    settings = tiny_whisper(tmp_path, layers=[DEPTH - 1])
    ours = stream_of(settings).checkpoint.open(torch.device("cpu"), "float32")
    windows = torch.tensor(babble()[1]).unfold(0, ours.window, 2 * HOP)[None, 10:42]
    layers = list(ours(windows, torch.arange(32)[None] < tokens))

    peer = WhisperEncoder(WhisperConfig(**CONFIG, max_source_positions=tokens)).eval()
    stored = load_file(tmp_path / "model.safetensors")
    weights = {name.removeprefix("model.encoder."): values for name, values in stored.items()}
    positions = weights["embed_positions.weight"] = weights["embed_positions.weight"][:tokens]
    assert not peer.load_state_dict(weights, strict=False).unexpected_keys
    mel = log_mel(windows[:, :tokens].unfold(2, WINDOW, HOP).flatten(1, 2), 80)
    expected = peer(mel.mT, output_hidden_states=True).hidden_states[1:DEPTH]
    for found, wanted in zip(layers, expected, strict=True):
        torch.testing.assert_close(found[:, :tokens], wanted - positions, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("thinning_layer", [None, 1])
def test_padded_is_nearer_to_whisper_on_thirty_seconds(tmp_path, thinning_layer):
    def last_layer(windows, thinning_layer, padded):
        stream = stream_of(tiny_whisper(tmp_path, padded=padded))
        encoder = stream.checkpoint.open(torch.device("cpu"), "float32")
        return [*encoder(windows, torch.ones(windows.shape[:2], dtype=bool), thinning_layer)][-1][0]

    windows = torch.tensor(babble()[1]).unfold(0, WINDOW + HOP, 2 * HOP)[None, 10:42]
    whole = last_layer(torch.nn.functional.pad(windows, (0, 0, 0, 1500 - 32)), None, False)
    whole = whole[: 32 : 2 if thinning_layer else 1]
    bare, padded = (last_layer(windows, thinning_layer, each) for each in (False, True))
    assert (padded - whole).norm() < 0.2 * (bare - whole).norm()


def test_a_new_model_is_padded_and_an_earlier_one_stays_as_it_was():
    assert extractor_of(load_config(["system=best"])).settings.embedding.padded
    off = load_config(["system=best", "features.embedding.padded=false"])
    assert not extractor_of(off).settings.embedding.padded
    earlier = load_extractor(Path(__file__).parents[1] / "models" / "format-1" / "fusion")
    assert not earlier.settings.embedding.padded


def test_mel_bands_agree_with_whispers_own():
    from transformers import WhisperFeatureExtractor

    samples = babble()[0] + np.random.default_rng(0).normal(0, 0.01, len(babble()[0]))
    expected = WhisperFeatureExtractor()(samples, sampling_rate=16_000).input_features[0].T
    windows = torch.tensor(samples[2 * HOP - WINDOW // 2 :]).float().unfold(0, WINDOW, HOP)
    found = log_mel(windows, 80)
    np.testing.assert_allclose(found[:, :-1], expected[2 : 2 + len(found), :-1], atol=1e-3)


@pytest.mark.parametrize(("precision", "layer"), [("auto", None), ("float32", None), ("int8", 1)])
def test_neighbours_change_nothing(tmp_path, device, precision, layer):
    chosen = {"precision": precision, "thinning_layer": layer, "padded": precision != "float32"}
    stream = stream_of(tiny_whisper(tmp_path, **chosen), True)
    together = stream(batch_of(*babble(), np.zeros(50), babble()[0], device=device))
    alone = torch.cat([stream(batch_of(samples, device=device)) for samples in babble()])
    assert together.shape == (6, stream.width)
    torch.testing.assert_close(together[:4], alone, atol=2e-3, rtol=0, equal_nan=True)
    assert together[4].isnan().all()


def test_gain_and_surrounding_silence_change_nothing(stream):
    before = stream(aligned(batch_of(*babble())))
    after = stream(aligned(batch_of(*(np.pad(x / 30, (7777, 20_000)) for x in babble()))))
    assert (before - after).norm(dim=1).max() < 0.01 * torch.pdist(before).min()


@pytest.mark.parametrize(("precision", "error"), [("auto", 0.02), ("int8", 0.05)])
def test_lower_precision_agrees(tmp_path, stream, precision, error):
    exact, fast = (
        stream(batch_of(*babble())),
        stream_of(tiny_whisper(tmp_path, precision=precision))(batch_of(*babble())),
    )
    assert (exact - fast).norm(dim=1).max() < error * exact.norm(dim=1).min()


def test_thinning_leaves_earlier_layers_as_they_are_and_later_ones_near(tmp_path, stream):
    thinning = stream_of(tiny_whisper(tmp_path, precision="float32", thinning_layer=2))
    plain, thinned = (each(batch_of(*babble())).view(4, 2, WIDTH) for each in (stream, thinning))
    assert torch.equal(plain[:, 0], thinned[:, 0])
    assert 0 < (plain - thinned).norm() < 0.15 * plain.norm()


def test_only_a_setting_that_it_does_not_read_is_called_unused(tmp_path, caplog):
    given = [f"embedding.encoder={tiny_whisper(tmp_path).encoder}", "pitch.floor=70"]
    overrides = [f"features.{setting}" for setting in given]
    gpuprof.extract(babble()[0], sample_rate=16_000, features="embedding", overrides=overrides)
    unused = [message for message in caplog.messages if "no effect" in message]
    assert unused == ["features.pitch.floor has no effect on embedding."]


def test_chunks_of_a_long_recording_count_every_spoken_token_once(stream, monkeypatch):
    class Energy:
        window, ignores_neighbours = 320, False

        def __call__(self, windows, valid, thinning_layer, noise):
            assert windows.shape[1] <= CHUNK_TOKENS
            return [windows.square().mean(2, keepdim=True).expand(-1, -1, WIDTH)] * DEPTH

    monkeypatch.setattr(type(stream.checkpoint), "open", lambda *_: Energy())
    batch = batch_of(utterance(Voice(140), 30, seed=1).samples)
    _, centres, spoken = speech_tokens(batch)
    assert len(centres) > 2 * CHUNK_TOKENS
    windows = batch.samples.unfold(0, 320, 1)[centres[spoken] - 160] * gain(batch)
    assert float(stream(batch)[0, 0]) == pytest.approx(float(windows.square().mean()), rel=1e-4)


@pytest.mark.skipif(torch.cuda.is_available(), reason="fake constants would outlive the test")
def test_no_tensor_of_the_encoder_is_left_on_the_cpu(tmp_path, monkeypatch):
    stream, answers = stream_of(tiny_whisper(tmp_path), for_model=True), []
    monkeypatch.setattr(crossing, "_read_back", lambda v: answers.append(v.numpy()) or v.numpy())
    shape = stream(batch_of(*babble())).shape
    encoder = stream.checkpoint.open(torch.device("cpu"), "auto")
    monkeypatch.setattr(type(stream.checkpoint), "open", lambda *_: encoder)
    monkeypatch.setattr(crossing, "_read_back", lambda _: answers.pop(0))
    monkeypatch.setattr(launcher.Kernel, "launch", lambda *_, **__: None)
    with FakeTensorMode(allow_non_fake_inputs=True):
        encoder = moved(encoder, "cuda")
        found = stream(batch_of(*babble(), device="cuda"))
    assert (found.device.type, found.shape) == ("cuda", shape)


def test_a_batch_without_speech_gives_nulls(stream):
    assert stream(batch_of(np.zeros(8000), np.zeros(0))).isnan().all()


def test_a_waveform_encoder_runs_through_transformers(tmp_path):
    from transformers import Wav2Vec2Config, Wav2Vec2Model

    sizes = {"hidden_size": 32, "intermediate_size": 32, "conv_dim": [8] * 7}
    config = Wav2Vec2Config(**sizes, num_hidden_layers=3, num_attention_heads=2)
    Wav2Vec2Model(config).save_pretrained(tmp_path)
    stream = stream_of(EmbeddingSettings(str(tmp_path), layers=[1, 2]))
    together = stream(batch_of(*babble()))
    assert together.shape == (4, 64)
    assert torch.pdist(together).min() > 0.01
    torch.testing.assert_close(stream(batch_of(babble()[2]))[0], together[2])


def test_settings_record_the_weights_and_refuse_others(tmp_path, stream):
    before = stream.fingerprint()
    recorded = copy.deepcopy(stream.settings.embedding)
    assert recorded.layers == [1, 2]
    assert pickle.loads(pickle.dumps(stream)).fingerprint() == before
    assert stream_of(replace(recorded, padded=True)).fingerprint() != before
    assert stream_of(tiny_whisper(tmp_path, seed=1, precision="float32")).fingerprint() != before
    with pytest.raises(UsageError, match="have changed"):
        stream_of(recorded).fetch()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("config.json", "{", "does not describe a model"),
        ("config.json", '{"model_type": "whisper"}', "does not describe a model"),
        ("config.json", '{"model_type": "bert"}', "holds a bert model"),
        ("model.safetensors", "cut short", "damaged"),
        ("model.safetensors", "\x02" + "\0" * 7 + "{}", "does not hold 2 layers"),
        ("model.safetensors", None, "has no model.safetensors"),
    ],
)
def test_a_wrong_folder_is_named(tmp_path, name, content, message):
    settings = tiny_whisper(tmp_path)
    (tmp_path / name).unlink() if content is None else (tmp_path / name).write_text(content)
    with pytest.raises(UsageError, match=message):
        stream_of(settings)(batch_of(babble()[0]))


def test_a_layer_past_the_last_is_refused(tmp_path):
    with pytest.raises(UsageError, match=f"has {DEPTH}"):
        stream_of(tiny_whisper(tmp_path, layers=[DEPTH + 1])).fetch()


@pytest.mark.parametrize("told", [True, False])
def test_offline_and_uncached_names_the_model_that_needs_no_download(tmp_path, monkeypatch, told):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", told)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **__: pytest.fail("retries"))
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{refusing.getsockname()[1]}/weights"
        monkeypatch.setattr(huggingface_hub, "hf_hub_url", lambda *_, **__: url)
        with pytest.raises(GpuprofError, match="--model classic"):
            stream_of(EmbeddingSettings()).fetch()


def test_a_cached_encoder_opens_offline(tmp_path, monkeypatch):
    commit = "ab" * 20
    snapshots = tmp_path / "models--some--encoder" / "snapshots"
    snapshots.mkdir(parents=True)
    tiny_whisper(snapshots / commit)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    stream = stream_of(EmbeddingSettings("some/encoder", commit))
    assert stream(batch_of(babble()[0])).isfinite().all()
    assert stream.settings.embedding.encoder == "some/encoder"
