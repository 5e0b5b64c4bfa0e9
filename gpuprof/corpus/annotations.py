"""RTTM and TextGrid files to lists of stretches, by the name of the recording."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from gpuprof.audio.storage.names import printable
from gpuprof.corpus.sheets.formats import read_text
from gpuprof.errors import UsageError
from gpuprof.units import Seconds

NUMBER = r"(\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
TURN = re.compile(
    rf"SPEAKER\s+(?P<file>.+?)\s+(?P<channel>\S+)\s+(?P<start>{NUMBER})\s+(?P<length>{NUMBER})"
    r"\s+(?![\d.])\S+\s+\S+\s+(?P<speaker>.+?)(?:\s+(?:<NA>|[\d.]+)){0,2}"
)
"""Names of files and speakers may hold spaces."""


class Stretch(NamedTuple):
    start: Seconds
    end: Seconds
    channel: int | None = None
    speaker: str | None = None
    label: str | None = None


def nist_channels(names: Iterable[str]) -> dict[str, int]:
    """From 0, for channels named A, B and so on, or counted from 1 unless one of them is 0."""
    names = set(names)
    first = 0 if "0" in names else 1
    numbers = {name: int(name) - first for name in names if name.isdecimal() and len(name) < 4}
    return numbers | {n: ord(n.upper()) - ord("A") for n in names if re.fullmatch("[A-Za-z]", n)}


def read_rttm(path: str) -> dict[str, list[Stretch]]:
    """Diarisers write channel 1 for a mix, so channels count only where a file has another."""
    turns = defaultdict(list)
    for number, line in enumerate(map(str.strip, read_text(path).split("\n")), start=1):
        if line.split(maxsplit=1)[:1] == ["SPEAKER"]:
            if not (turn := TURN.fullmatch(line[:1000])):
                raise UsageError(f"{printable(path)}, line {number}: not a turn in RTTM's form")
            turns[turn["file"]].append(turn)
        elif line and not re.match(r";;|#|[A-Z][A-Z_/-]+\s", line):
            raise UsageError(f"{printable(path)}, line {number}: not a line of RTTM")
    return {file: sorted(_stretches(own), key=lambda s: s.start) for file, own in turns.items()}


def _stretches(turns: list[re.Match[str]]) -> Iterable[Stretch]:
    channels = nist_channels(turn["channel"] for turn in turns)
    for turn in turns:
        start, speaker = float(turn["start"]), turn["speaker"]
        channel = channels.get(turn["channel"]) if any(channels.values()) else None
        end = round(start + float(turn["length"]), 9)
        yield Stretch(start, end, channel, None if speaker == "<NA>" else speaker)


def read_textgrid(path: str, tier: str | None) -> list[Stretch]:
    """The intervals that have text. Without a `tier`, only one may have any."""
    from praatio.utilities.textgrid_io import parseTextgridStr

    name, text = printable(path), read_text(path)
    if "ooTextFile" not in text[:100]:
        raise UsageError(f"{name} is not a TextGrid: in Praat, save it as a text file")
    try:
        tiers = [
            (
                own["name"],
                [
                    Stretch(float(a), float(b), label=c.strip())
                    for a, b, c in own["entries"]
                    if c.strip()
                ],
            )
            for own in parseTextgridStr(text)["tiers"]
            if own["class"] == "IntervalTier"
        ]
    except Exception as error:  # praatio fails in more ways than it declares.
        raise UsageError(f"{name} is a damaged TextGrid: {error!r}") from None
    chosen = [own for called, own in tiers if (own if tier is None else called == tier)]
    if len(chosen) > 1 or (tier is not None and not chosen):
        names = ", ".join(repr(called) for called, _ in tiers) or "none"
        raise UsageError(f"name one tier of {name} with tier=. Its interval tiers are {names}")
    return chosen[0] if chosen else []
