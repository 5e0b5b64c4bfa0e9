"""Trains the encoder of the `distilled` stream.

    python -m gpuprof.training.distil CORPUS... -o WEIGHTS.safetensors

It starts from the first layers of a smaller Whisper, with half the tokens and fewer hidden units.
From them a linear layer learns to give each token of `best`'s encoder, in the coordinates that
`best` uses. No label takes part.
"""

import logging
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import batched, chain
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa
import torch
from scipy.signal import resample_poly
from torch import Tensor
from torch.nn import functional
from torch.optim.lr_scheduler import LambdaLR

from gpuprof.audio.augment import Augmentation
from gpuprof.conf.embedding import EmbeddingSettings
from gpuprof.dsp.banks import cosines
from gpuprof.dsp.batch import Batch
from gpuprof.dsp.device import CPU
from gpuprof.engine.run import decode_here
from gpuprof.errors import AudioError
from gpuprof.features.distilled import DEPTH, STRIDE, packed, small_whisper
from gpuprof.features.encoders.chunks import CHUNK_TOKENS, Chunks
from gpuprof.features.encoders.linear import Linear
from gpuprof.features.encoders.loading import find_checkpoint
from gpuprof.features.encoders.means import PADDING_TOKENS, LayerMeans
from gpuprof.features.encoders.whisper import Whisper
from gpuprof.features.loud import NOISE_POWER, loud_part
from gpuprof.kernels.threads import single_threaded_pool
from gpuprof.models.model import Model
from gpuprof.models.regressors.regressor import Regressor
from gpuprof.models.store import load_model
from gpuprof.training.networks import train_network

logger = logging.getLogger(__name__)

TEACHER, START = "best", "openai/whisper-tiny"
HIDDEN_UNITS = 768
HELD_OUT_ONE_IN = 5
STRETCHES = (20, 18, 22, 19, 21, 17)
"""Twentieths of its length that each copy of a recording lasts. Each is another voice."""
DEGRADED_ONE_IN = 3
RECORDINGS_AT_ONCE, TEACHER_WINDOWS = 16, 512
EPOCHS, WARM_STEPS = 4, 50
LEARNING_RATE = 0.016
"""Of the size of a layer's weights."""
GROUP_WINDOWS, GROUPS_PER_STEP = 1920, 2
SAMPLED_GROUPS = 40
EVENING = 0.25
"""The power of its spread by which each coordinate is divided, so that small ones count too."""
CURVES, COLOUR = 7, 0.015
"""Smooth changes of the spectrum that only the student hears, in the units of `log_mel`."""


class Lesson(NamedTuple):
    """One chunk, or a stack of those that are equally long.

    Attributes:
        bands, valid: as `Whisper.hear` takes them.
        answers: the teacher's, shape (tokens, coordinates).
    """

    bands: Tensor
    valid: Tensor
    answers: Tensor

    @property
    def heard(self) -> Tensor:
        """Which tokens are no padding."""
        return self.valid[..., :: STRIDE // 2]


def held_out(table: pa.Table) -> np.ndarray:
    """The rows that the encoder never hears, on which `benchmarks.accuracy` can test it."""
    names = table["speaker"].to_pylist()
    return np.array([bool(n) and zlib.crc32(n.encode()) % HELD_OUT_ONE_IN == 0 for n in names])


def copies_of(samples: Tensor, row: int) -> Iterator[Tensor]:
    for copy, length in enumerate(STRETCHES):
        stretched = torch.from_numpy(resample_poly(samples.numpy(), length, STRETCHES[0])).float()
        yield stretched if (row + copy) % DEGRADED_ONE_IN else Augmentation(copy)(stretched, row)


@torch.no_grad()
def teach(teacher: Model, waveforms: Sequence[Tensor]) -> list[Lesson]:
    stream = cast(LayerMeans, teacher.extractor.streams["embedding"])
    encoder = cast(Whisper, stream.encoder(CPU))
    parts = [
        (cast(Regressor, member.regressor).transform, member.inputs[stream.name])
        for member in teacher.system.members
        if stream.name in member.inputs
    ]
    chunks, lessons = Chunks(loud_part(Batch(waveforms, CPU)), loud_only=True), list[Lesson]()
    for length, alike in chunks.by_length(PADDING_TOKENS).items():
        for some in np.array_split(alike, -(-len(alike) * length // TEACHER_WINDOWS)):
            windows, valid, _ = chunks.padded(some, length, encoder.window)
            bands = encoder.bands(windows, NOISE_POWER)
            layers = [*encoder.hear(bands, valid, stream.thinning_layer)]
            count, wanted = length // (STRIDE // 2), (layers[n - 1] for n in stream.layers)
            tokens = torch.cat([each[:, :: each.shape[1] // count] for each in wanted], 2)
            parted = [project(tokens[..., columns].flatten(0, 1)) for project, columns in parts]
            answers = torch.cat(parted, 1).unflatten(0, (-1, count))
            lessons += map(Lesson, bands.half(), valid, answers.half())
    return lessons


def lessons_of(table: pa.Table, teacher: Model) -> list[Lesson]:
    decoded = enumerate(decode_here(table.filter(~held_out(table))))
    usable = [(a.waveform(), row) for row, a in decoded if not isinstance(a, AudioError)]

    def of(some: Sequence[tuple[Tensor, int]]) -> list[Lesson]:
        return teach(teacher, [copy for each in some for copy in copies_of(*each)])

    with single_threaded_pool(torch.get_num_threads()) as pool:
        return [*chain.from_iterable(pool.map(of, batched(usable, RECORDINGS_AT_ONCE)))]


def groups_of(lessons: Sequence[Lesson], random: np.random.Generator) -> list[list[Lesson]]:
    """Every lesson once, among others of its length."""
    by_length, groups = defaultdict(list), list[list[Lesson]]()
    for number in random.permutation(len(lessons)):
        by_length[len(lessons[number].valid)].append(lessons[number])
    for length, alike in by_length.items():
        groups += map(list, batched(alike, GROUP_WINDOWS // length))
    return [groups[number] for number in random.permutation(len(groups))]


def stacked(group: Sequence[Lesson]) -> Lesson:
    bands, valid, answers = map(torch.stack, zip(*group, strict=True))
    return Lesson(bands.float(), valid, answers.float())


def _regression(inputs: Tensor, outputs: Tensor, penalty: float) -> Linear:
    centred = (inputs - inputs.mean(0)).double()
    gram = centred.T @ centred + penalty * torch.eye(inputs.shape[1])
    weight = torch.linalg.solve(gram, centred.T @ outputs.double()).T.float().contiguous()
    return Linear(weight, outputs.mean(0) - weight @ inputs.mean(0))


def _outputs(student: Whisper, lesson: Lesson) -> Tensor:
    """The layers side by side, for each token that is heard."""
    return torch.cat([*student.hear(lesson.bands, lesson.valid)], 2)[lesson.heard]


def pruned(start: Whisper, sample: Sequence[Lesson]) -> tuple[list[Linear], Tensor]:
    """Keeps the hidden units that add most, and lets them stand in for the others."""
    layers = cast(list[Linear], [start.first, start.second, *chain(*start.blocks)])
    positions = start.positions[: CHUNK_TOKENS : STRIDE // 2]
    for at in range(4, len(layers), 4):
        (widen, narrow), seen = layers[at : at + 2], list[Tensor]()

        def watched(values: Tensor, layer: Linear = narrow, seen: list[Tensor] = seen) -> Tensor:
            seen.append(values.flatten(0, 1))
            return layer(values)

        student = small_whisper(layers[: at + 2], positions, torch.float32)
        student.blocks[-1][-1] = cast(Linear, watched)
        for lesson in sample:
            _outputs(student, lesson)
        units = torch.cat(seen)
        kept = (units.std(0) * narrow.weight.norm(dim=0)).argsort(descending=True)[:HIDDEN_UNITS]
        layers[at] = Linear(widen.weight[kept], widen.bias[kept])
        layers[at + 1] = _regression(units[:, kept], narrow(units), penalty=1)
    return [Linear(*map(torch.clone, layer)) for layer in layers], positions


def fit(
    start: Whisper, lessons: Sequence[Lesson], epochs: int, random: np.random.Generator
) -> dict[str, Tensor]:
    sample = [*map(stacked, groups_of(lessons, random)[:SAMPLED_GROUPS])]
    layers, positions = pruned(start, sample)
    student = small_whisper(layers, positions, torch.float32)
    outputs = torch.cat([_outputs(student, lesson) for lesson in sample])
    spread, centre = torch.std_mean(outputs, 0)
    means = torch.stack([each.answers[each.heard].float().mean(0) for each in lessons])
    scale = means.std(0) ** -EVENING
    answers = torch.cat([lesson.answers[lesson.heard] for lesson in sample]) * scale
    head = _regression((outputs - centre) / spread, answers, penalty=100)
    curves = torch.from_numpy(cosines(CURVES, sample[0].bands.shape[2])).float().T
    curves *= COLOUR / curves.amax(1, True)

    rates = [
        {"params": p, "lr": LEARNING_RATE * float(p.square().mean().sqrt())}
        for p in chain(*layers, head)
    ]
    weights = [each.requires_grad_() for each in chain(*layers, head)]
    optimiser = torch.optim.Adam(rates, betas=(0.9, 0.98), fused=True)
    groups = chain.from_iterable(groups_of(lessons, random) for _ in range(epochs))
    steps = [*batched(groups, GROUPS_PER_STEP)]
    schedule = LambdaLR(optimiser, lambda step: min((step + 1) / WARM_STEPS, 1 - step / len(steps)))

    def study(group: list[Lesson], colours: Tensor) -> tuple[Tensor, ...]:
        """The loss, and its gradients."""
        lesson = stacked(group)
        lesson.bands.add_(colours[: len(group)] @ curves)
        given = head((_outputs(student, lesson) - centre) / spread)
        loss = functional.mse_loss(given, lesson.answers[lesson.heard] * scale)
        return loss.detach(), *torch.autograd.grad(loss, weights)

    with single_threaded_pool(torch.get_num_threads()) as pool:
        for number, step in enumerate(steps):
            colours = random.standard_normal((len(step), GROUP_WINDOWS, 1, CURVES), np.float32)
            studied = pool.map(study, step, torch.from_numpy(colours))
            loss, *gradients = (reduce(torch.add, own) for own in zip(*studied, strict=True))
            for weight, gradient in zip(weights, gradients, strict=True):
                weight.grad = gradient
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
            optimiser.step()
            schedule.step()
            if number % 200 == 0:
                logger.info("Step %d of %d: loss %.2f", number, len(steps), loss / len(step))
    return packed([Linear(each.weight.detach(), each.bias.detach()) for each in layers], positions)


def starting_encoder() -> Whisper:
    settings = EmbeddingSettings(START, layers=[DEPTH])
    return cast(Whisper, find_checkpoint(settings).open(CPU, "float32"))


def train(table: pa.Table, epochs: int, random: np.random.Generator) -> dict[str, Tensor]:
    start, lessons = starting_encoder(), lessons_of(table, load_model(TEACHER))
    logger.info("Training on %d chunks", len(lessons))
    return fit(start, lessons, epochs, random)


if __name__ == "__main__":
    train_network(train, __doc__, ("--epochs", EPOCHS))
