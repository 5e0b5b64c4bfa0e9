import numpy as np
import pyarrow as pa
import torch

from gpuprof.conf.fusion import FusionSettings
from gpuprof.conf.schema import Config, FeatureSettings
from gpuprof.conf.system import SystemSettings
from gpuprof.dsp.synthesis import Voice, utterance
from gpuprof.features.distilled import small_whisper, unpacked
from gpuprof.features.encoders.linear import Linear
from gpuprof.features.encoders.whisper import Whisper
from gpuprof.features.extractor import Extractor
from gpuprof.training import distil
from gpuprof.training.fit import fit_model
from tests.encoders import WIDTH as ENCODER_WIDTH
from tests.encoders import tiny_whisper
from tests.models.helpers import people
from tests.streams import batch_of

WIDTH, HIDDEN = 64, 96


def random_whisper():
    block = [(3 * WIDTH, WIDTH), (WIDTH, WIDTH), (HIDDEN, WIDTH), (WIDTH, HIDDEN)]
    shapes = [(WIDTH, 240), (WIDTH, 3 * WIDTH), *block * distil.DEPTH]
    layers = [Linear(torch.randn(s) / s[1] ** 0.5, torch.randn(s[0]) / 10) for s in shapes]
    return Whisper.of_layers(layers, torch.randn(256, WIDTH) / 10, 1, torch.float32)


def lessons_of(count):
    """The answer is the size of two bands, which no linear layer gives."""
    bands = torch.randn(count, 8, 1, 2).expand(-1, -1, 4, -1).flatten(1, 2).repeat(1, 1, 40)
    return [distil.Lesson(b, torch.arange(16) < 14, b[::4, :2].abs()) for b in bands]


def test_pruning_drops_the_units_that_add_nothing(monkeypatch):
    torch.manual_seed(0)
    start, lesson = random_whisper(), distil.stacked(lessons_of(400))
    for block in start.blocks:
        block[3].weight[:, ::2] = 0
    monkeypatch.setattr(distil, "HIDDEN_UNITS", HIDDEN // 2)
    smaller = small_whisper(*distil.pruned(start, [lesson]), torch.float32)
    start.stride, start.positions = smaller.stride, start.positions[::2]
    assert smaller.blocks[2][2].weight.shape == (HIDDEN // 2, WIDTH)
    before, after = ([*each.hear(lesson.bands, lesson.valid)][-1] for each in (start, smaller))
    assert (before - after).norm() < 0.05 * before.norm()


def test_the_stored_encoder_comes_to_hold_the_answers(monkeypatch):
    torch.manual_seed(0)
    start, lessons, new = random_whisper(), lessons_of(480), distil.stacked(lessons_of(300))
    monkeypatch.setattr(distil, "GROUP_WINDOWS", 256)
    monkeypatch.setattr(distil, "WARM_STEPS", 10)

    def error(epochs):
        weights = distil.fit(start, lessons, epochs, np.random.default_rng(0))
        layers = small_whisper(*unpacked(weights), torch.float32).hear(new.bands, new.valid)
        found = torch.nn.functional.pad([*layers][-1][new.heard], (0, 1), value=1)
        return np.linalg.lstsq(found.numpy(), new.answers[new.heard].numpy())[1].sum()

    assert error(6) < 0.7 * error(1)


def test_the_teachers_tokens_average_to_the_coordinates_that_it_uses(tmp_path):
    encoder = tiny_whisper(tmp_path, thinning_layer=2, padded=True, precision="float32")
    extractor = Extractor(FeatureSettings(["embedding"], True, loud_only=True, embedding=encoder))
    clips = [utterance(Voice(100 + 5 * n), 1.5, seed=n).samples for n in range(24)]
    dataset = people(24, {"embedding": 4 * ENCODER_WIDTH}, each=1)
    dataset.features["embedding"] = extractor(batch_of(*clips))["embedding"].numpy()
    system = SystemSettings(name="fusion", fusion=FusionSettings(["embedding"], 8, parts=2))
    teacher = fit_model(extractor, dataset, Config(device="cpu", system=system)).model

    lessons = [distil.teach(teacher, [torch.from_numpy(clip)])[0] for clip in clips]
    found = torch.stack([each.answers[each.heard].float().mean(0) for each in lessons])
    means = torch.from_numpy(dataset.features["embedding"])
    parts = [m.regressor.transform(means[:, m.inputs["embedding"]]) for m in teacher.system.members]
    assert (found - torch.cat(parts, 1)).norm() < 0.6 * found.norm()


def test_whole_speakers_are_held_out_and_never_a_nameless_row():
    names = [f"speaker {number}" for number in range(500)]
    first, second, nameless = distil.held_out(
        pa.table({"speaker": names * 2 + [None] * 500})
    ).reshape(3, -1)
    assert np.array_equal(first, second)
    assert 70 < first.sum() < 130
    assert not nameless.any()
