"""The analyses of Kalluri et al. (2020) that compare variants. Errors are per recording."""

from dataclasses import dataclass, field, replace

from torch import Tensor

from gpuprof.conf.schema import Config
from gpuprof.conf.streams import FstatsSettings
from gpuprof.conf.system import MEMBERS, SystemSettings
from gpuprof.dsp.batch import Batch
from gpuprof.dsp.device import to_host
from gpuprof.dsp.speech import speech
from gpuprof.engine.loading import open_extractor
from gpuprof.errors import UsageError
from gpuprof.evaluation.leaks import training_speakers
from gpuprof.evaluation.papers.comparison import Comparison, Variants
from gpuprof.evaluation.trial import Trial
from gpuprof.features.extractor import Extractor
from gpuprof.models.store import is_bundled, load_model
from gpuprof.models.systems.kalluri import COMBINATIONS
from gpuprof.training.fit import fit_model
from gpuprof.units import FRAME_RATE, HOP, Seconds


def _settings(trial: Trial, members: list[str]) -> SystemSettings:
    return replace(trial.config.system, name="kalluri", members=members)


def streams(trial: Trial) -> Variants:
    members = {member.replace("_", " "): [member] for member in MEMBERS}
    members |= {name.capitalize(): own for name, own in COMBINATIONS.items()}
    return trial.compare({name: _settings(trial, own) for name, own in members.items()})


@dataclass(frozen=True)
class Crop:
    """Keeps a recording from its first speech until `seconds` of speech have passed.

    Attributes:
        frames: the speech frames of each row, filled as they are found; crops can share it.
    """

    seconds: Seconds
    frames: dict[int, list[int]] = field(default_factory=dict)

    def __call__(self, waveform: Tensor, row: int) -> Tensor:
        if row not in self.frames:
            spoken = to_host(speech(Batch([waveform], waveform.device)))
            self.frames[row] = spoken.nonzero()[0].tolist()
        kept = self.frames[row][: round(self.seconds * FRAME_RATE)]
        return waveform[kept[0] * HOP : (kept[-1] + 1) * HOP] if kept else waveform

    def key(self, row: int) -> str:
        return f"crop {self.seconds}"


def duration(trial: Trial) -> Variants:
    frames: dict[int, list[int]] = {}
    crops = {f"{s:g} s": Crop(s, frames) for s in sorted(set(trial.config.analyses.durations))}
    return {name: trial.test(trial.model, crop) for name, crop in {**crops, "whole": None}.items()}


def with_foreign_ubm(config: Config) -> Extractor:
    """`fstats`, which hears as the experiment does."""
    features = replace(config.features, streams=["fstats"], for_model=True, fstats=FstatsSettings())
    try:
        return open_extractor(config.analyses.ubm, replace(config, features=features))
    except UsageError as error:
        raise UsageError(f"analyses.ubm={config.analyses.ubm}: {error}") from error


def foreign_ubm(trial: Trial) -> Variants:
    config, location = (
        replace(trial.config, system=_settings(trial, ["fstats"])),
        trial.config.analyses.ubm,
    )
    lender, extractor = load_model(location), with_foreign_ubm(config)
    model = fit_model(extractor, trial.side(extractor, "train"), config, whole=False).model
    heard = training_speakers(lender, is_bundled(location), trial.labels.rows)
    name = f"UBM of {location}{', which heard speakers of this corpus' * bool(heard)}"
    return trial.compare({"UBM of this corpus": config.system}) | {name: trial.test(model)}


COMPARISONS = {
    "streams": Comparison(
        "Each stream, and their combinations",
        "fstats averages the mel spectrum within each class of sound of a background model (UBM). "
        "formants describes pitch and four resonances, and harmonics the frequencies and "
        "amplitudes of narrow spectral peaks. Each Comb averages the estimates of fstats and "
        "formants with those of the harmonic frequencies (1), amplitudes (2) or both (3).",
        streams,
        "utterance",
        gender=True,
    ),
    "duration": Comparison(
        "Error against duration",
        "The model, trained on whole recordings, hears only the first seconds of speech of each "
        "test recording. A recording with less speech than that is heard in full.",
        duration,
        "utterance",
        axis="seconds of speech",
    ),
    "foreign_ubm": Comparison(
        "A background model from another corpus",
        "fstats alone, with the background model (UBM) of these training speakers and with that "
        "of a stored model. The regression is trained on this corpus in both rows.",
        foreign_ubm,
        "utterance",
    ),
}
