"""A picture of the tracks of the first few recordings, over their spectrograms."""

import logging
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuprof.errors import UsageError
from gpuprof.files import atomic
from gpuprof.units import FRAME_RATE, HOP, SAMPLE_RATE

logger = logging.getLogger(__name__)

PLOTTED_RECORDINGS = 6
PLOTTED_SECONDS = 30
HIGHEST_HERTZ = 5500
DYNAMIC_RANGE_DECIBELS = 65
FORMANT_COLOURS = {"f1": "#d55e00", "f2": "#009e73", "f3": "#cc79a7", "f4": "#e69f00"}
PITCH_COLOUR = "#0072b2"


def check_picture(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise UsageError(f"cannot plot to {path}: its name must end in .png, .svg or .pdf")


def _first_tracks(tables: Iterable[pa.Table]) -> list[pa.Table]:
    """The opening frames of the first recordings that have any."""
    found: list[pa.Table] = []
    for table in tables:
        table = table.filter(table["time"].is_valid())
        for name in pc.unique(table["id"]).to_pylist()[: PLOTTED_RECORDINGS - len(found)]:
            frames = table.filter(pc.equal(table["id"], name))
            found.append(frames.slice(0, PLOTTED_SECONDS * FRAME_RATE))
        if len(found) == PLOTTED_RECORDINGS:
            break
    return found


def plot_tracks(
    path: Path, samples_of: Callable[[str], np.ndarray], tables: Iterable[pa.Table]
) -> None:
    """Draws from the tables of `tracks`, and the 16 kHz samples of the recording with each id."""
    from matplotlib.figure import Figure

    tracks = _first_tracks(tables)
    if not tracks:
        logger.warning("No recording has frames, so %s was not drawn.", path)
        return
    figure = Figure(figsize=(11, 3.6 * len(tracks)), layout="constrained")
    axes = figure.subplots(2 * len(tracks), height_ratios=[5, 2] * len(tracks))
    for frames, upper, lower in zip(tracks, axes[::2], axes[1::2], strict=True):
        _draw(frames, samples_of(frames["id"][0].as_py())[: len(frames) * HOP], upper, lower)
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=110)


def _draw(frames: pa.Table, samples: np.ndarray, upper: Any, lower: Any) -> None:
    from matplotlib.mlab import specgram

    time = frames["time"].to_numpy()
    span = (time[0] - 0.5 / FRAME_RATE, time[-1] + 0.5 / FRAME_RATE)
    # A window of 8 ms shows formants and not harmonics.
    power = specgram(np.diff(samples, prepend=0), 128, SAMPLE_RATE, noverlap=96, pad_to=512)[0]
    level = 10 * np.log10(np.maximum(power / np.max(power), 10 ** (-DYNAMIC_RANGE_DECIBELS / 10)))
    upper.imshow(level, "Greys", aspect="auto", origin="lower", extent=(*span, 0, SAMPLE_RATE / 2))
    voiced = frames.filter(frames["f0"].is_valid())
    for name, colour in FORMANT_COLOURS.items():
        points = voiced["time"].to_numpy(), voiced[name].to_numpy()
        upper.plot(*points, ".", ms=2.5, color=colour, label=name.upper())
    upper.set_title(frames["id"][0].as_py(), loc="left", fontsize=10, parse_math=False)
    upper.set(xlim=span, ylim=(0, HIGHEST_HERTZ), ylabel="Formants (Hz)", xticklabels=[])

    whole_height = lower.get_xaxis_transform()
    speech = frames["speech"].to_numpy()
    lower.fill_between(time, 0, 1, speech, color="0.9", transform=whole_height, label="speech")
    lower.plot(time, frames["f0"].to_numpy(), ".", ms=2.5, color=PITCH_COLOUR, label="F0")
    lower.set(xlim=span, xlabel="Time (s)", ylabel="Pitch (Hz)")
    for panel in (upper, lower):
        panel.legend(loc="upper left", bbox_to_anchor=(1, 1), markerscale=4, frameon=False)
