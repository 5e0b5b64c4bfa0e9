"""Speech, pitch and formants for every frame."""

from torch import Tensor, nn

from gpuprof.conf.schema import FeatureSettings
from gpuprof.dsp.batch import Batch
from gpuprof.dsp.formants import formants
from gpuprof.dsp.pitch import pitch
from gpuprof.dsp.speech import speech
from gpuprof.features.encoders.means import ENCODED
from gpuprof.features.extractor import Extractor
from gpuprof.features.loud import loud_part

WITHOUT_DESCRIPTORS = ("formants", "harmonics", "fstats", "patches", *ENCODED)


class FrameTracks(nn.Module):
    """`speech`, `f0` and `f1` to `f4`, then the frame descriptors of the settings' streams."""

    per_frame = True

    def __init__(self, settings: FeatureSettings) -> None:
        super().__init__()
        self.settings, self.speech_only = settings, bool(settings.speech_only)
        self.extractor = Extractor(
            settings, [name for name in settings.streams if name not in WITHOUT_DESCRIPTORS]
        )

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Each of shape (frames,)."""
        batch = loud_part(batch) if self.settings.loud_only else batch
        tracks = {"speech": speech(batch), "f0": pitch(batch, self.settings.pitch)}
        for number, track in enumerate(formants(batch, self.settings.formants).T, 1):
            tracks[f"f{number}"] = track
        for stream_name, stream in self.extractor.streams.items():
            for name, track in stream.tracks(batch).items():
                tracks[f"{stream_name}_{name}" if name in tracks else name] = track
        return tracks

    def fingerprint(self) -> str:
        return repr((self.settings, list(self.extractor.streams)))
