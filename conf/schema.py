"""The whole configuration."""

from dataclasses import dataclass, field

from gpuprof.conf.audit import AuditSettings
from gpuprof.conf.embedding import EmbeddingSettings
from gpuprof.conf.evaluation import EvaluationSettings
from gpuprof.conf.run import RunSettings
from gpuprof.conf.streams import FormantSettings, FstatsSettings, HarmonicSettings, PitchSettings
from gpuprof.conf.system import SystemSettings
from gpuprof.conf.voice import VoiceSettings


@dataclass
class FeatureSettings:
    # The streams to extract, as a list; features=NAME sets it.
    streams: list[str] = field(default_factory=lambda: ["formants", "harmonics", "fstats"])
    # True makes streams that copy a standard ignore the level and the surrounding silence.
    for_model: bool = False
    # Silences music, animals and machines, and refuses a recording that has nothing else. Null
    # means no, but in training it means yes unless the corpus is of other sounds, such as vowels.
    speech_only: bool | None = None
    # Streams hear only loud speech, over a floor of noise, and so ignore how faint a file is.
    loud_only: bool = False
    pitch: PitchSettings = field(default_factory=PitchSettings)
    formants: FormantSettings = field(default_factory=FormantSettings)
    harmonics: HarmonicSettings = field(default_factory=HarmonicSettings)
    fstats: FstatsSettings = field(default_factory=FstatsSettings)
    voice: VoiceSettings = field(default_factory=VoiceSettings)
    embedding: EmbeddingSettings = field(default_factory=EmbeddingSettings)


@dataclass
class Config(RunSettings, EvaluationSettings):
    features: FeatureSettings = field(default_factory=FeatureSettings)
    system: SystemSettings = field(default_factory=SystemSettings)
    audit: AuditSettings = field(default_factory=AuditSettings)
