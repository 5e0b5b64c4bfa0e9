"""Settings of the voice-quality stream."""

from dataclasses import dataclass

from gpuprof.conf.streams import PitchSettings


@dataclass
class VoiceSettings(PitchSettings):
    """The defaults are Praat's."""

    # The lowest pitch that the voice stream searches, in Hz. It also sets the length of windows.
    floor: float = 75.0
    # The highest pitch that it searches, in Hz.
    ceiling: float = 600.0
