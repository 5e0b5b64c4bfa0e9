import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from praatio import textgrid

import gpuprof
from gpuprof.corpus.annotations import read_rttm
from gpuprof.corpus.read import read_recordings
from gpuprof.dsp.synthesis import Voice, utterance
from gpuprof.errors import UsageError

LOW, HIGH = (utterance(Voice(f0), 2, 0).samples for f0 in (110, 220))


def turn(file, start, length, speaker, channel=1):
    return f"SPEAKER {file} {channel} {start} {length} <NA> <NA> {speaker} <NA> <NA>\n"


def talk(path, samples=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.concatenate([LOW, HIGH]) if samples is None else samples, 16_000)


def grid(path, encoding="utf-8", form="long_textgrid", **tiers):
    made = textgrid.Textgrid(0, 4)
    for name, entries in tiers.items():
        made.addTier(textgrid.IntervalTier(name, entries, 0, 4))
    made.addTier(textgrid.PointTier("tones", [(1, "H*")], 0, 4))
    path.parent.mkdir(parents=True, exist_ok=True)
    made.save(str(path), form, includeBlankSpaces=True)
    path.write_text(path.read_text("utf-8"), encoding, newline="\r\n")


def cut(inputs, segments, tier=None):
    return read_recordings(inputs, segments=(str(segments), tier), given=True).to_pandas()


def test_an_rttm_gives_each_turn_a_row_and_its_speakers_hold_within_a_recording(tmp_path):
    for name in ("call 1", "b", "unlisted"):
        talk(tmp_path / f"{name}.wav")
    lines = [turn("call 1", 2, 2, "A"), turn("call 1", 0, 2, "B"), turn("b.wav", 0, 2, "A")]
    (tmp_path / "all.rttm").write_text(";; by hand\n" + "".join(lines))
    rows = gpuprof.extract(tmp_path, features="voice", segments=tmp_path / "all.rttm")
    assert rows.status.tolist() == ["ok", "ok", "ok", "missing"]
    assert rows[["speaker", "start", "end"]][:3].values.tolist() == [
        ["A", 0, 2],
        ["B", 0, 2],
        ["A", 2, 4],
    ]
    assert (rows.f0_median[:3] > 160).tolist() == [False, False, True]
    pooled = gpuprof.profile(tmp_path, model="classic", segments=tmp_path, pool="speaker")
    assert pooled.speaker.dropna().tolist() == ["A", "B", "A"]


def test_an_rttms_channels_count_only_where_it_has_a_second(tmp_path):
    talk(tmp_path / "a.wav")
    for channels, expected in (
        ((1, 1), [-1, -1]),
        ((1, 2), [0, 1]),
        ("AB", [0, 1]),
        ((0, 1), [0, 1]),
    ):
        (tmp_path / "a.rttm").write_text("".join(turn("a", 0, 1, "x", c) for c in channels))
        assert cut(tmp_path, tmp_path).channel.fillna(-1).tolist() == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("form", ["long_textgrid", "short_textgrid"])
def test_a_textgrids_text_is_the_label(tmp_path, encoding, form):
    talk(tmp_path / "a.wav")
    grid(
        tmp_path / "a.TextGrid",
        encoding,
        form,
        words=[(0, 1.5, 'say "é"'), (2, 4, "007")],
        notes=[],
    )
    rows = gpuprof.extract(tmp_path, features=["formants"], segments=tmp_path)
    assert rows[["label", "start", "end"]].values.tolist() == [['say "é"', 0, 1.5], ["007", 2, 4]]


def test_among_several_tiers_one_must_be_named(tmp_path):
    talk(tmp_path / "a.wav")
    grid(tmp_path / "a.TextGrid", words=[(0, 2, "hi")], phones=[(0, 1, "h"), (1, 2, "i")])
    assert len(cut(tmp_path, tmp_path, "phones")) == 2
    for tier in (None, "phone"):
        with pytest.raises(UsageError, match=r"tier=\. Its interval tiers are 'words', 'phones'"):
            cut(tmp_path, tmp_path, tier)


def test_files_of_one_name_are_told_apart_by_their_folders_or_refused(tmp_path):
    for speaker in ("ann", "bob"):
        talk(tmp_path / "audio" / speaker / "01.wav")
        grid(tmp_path / "grids" / speaker / "01.TextGrid", words=[(0, 1, speaker)])
    assert cut(tmp_path / "audio", tmp_path / "grids")["given:label"].tolist() == ["ann", "bob"]
    with pytest.raises(UsageError, match="has one 01 for both"):
        cut(tmp_path / "audio", tmp_path / "grids" / "ann")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.rttm", turn("other", 0, 1, "x"), "names any of the recordings"),
        ("a.rttm", turn("a", 0, 1, "x") + turn("a", "1,5", 1, "x"), "line 2"),
        ("a.csv", "start,end\n0,1\n", "not a line of RTTM"),
        ("a.TextGrid", "ooBinaryFile", "save it as a text file"),
    ],
)
def test_annotations_that_cannot_be_used_say_why(tmp_path, name, text, cause):
    talk(tmp_path / "a.wav")
    (tmp_path / name).write_text(text)
    with pytest.raises(UsageError, match=cause):
        cut(tmp_path / "a.wav", tmp_path / name)


@given(st.from_regex(r"[a-z0-9é]+( [a-z0-9]+){0,2}", fullmatch=True), st.floats(0, 1e4))
def test_any_file_name_and_time_come_back(tmp_path_factory, name, start):
    path = tmp_path_factory.mktemp("rttm") / "a.rttm"
    path.write_text(turn(name, start, 1, "Ann Lee"), "utf-8")
    (stretch,) = read_rttm(str(path))[name]
    assert (stretch.start, stretch.speaker) == (start, "Ann Lee")


def test_kaldis_sides_pick_channels_unless_each_has_its_own_file(tmp_path):
    (tmp_path / "wav.scp").write_text("c-A c.wav\nc-B c.wav\nd-B d.wav\ne-B e-B.wav\n")
    (tmp_path / "reco2file_and_channel").write_text("c-A c A\nc-B c B\nd-B d B\ne-B e B\n")
    assert read_recordings(tmp_path)["channel"].to_pylist() == [0, 1, 1, None]
    (tmp_path / "segments").write_text("one c-B 0 1\ntwo c-A 1 2\n")
    assert read_recordings(tmp_path)["channel"].to_pylist() == [1, 0]
