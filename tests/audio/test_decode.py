import os
import struct

import numpy as np
import pytest
import soundfile
import torch

from gpuprof.audio.decode import Decoder, Source
from gpuprof.audio.readers import reader
from gpuprof.audio.waveform import assemble, load
from gpuprof.errors import AudioError
from tests.audio.files import (
    ENCODERS,
    ffmpeg_bytes,
    save,
    sndfile_bytes,
    sound,
    with_data_size,
)

SOUND = sound()


def waveform(folder, content, **where):
    return load(Source(save(folder, content), **where)).waveform().numpy()


def failure(path, **where):
    with pytest.raises(AudioError) as caught:
        load(Source(str(path), **where))
    return caught.value


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(reader, "BLOCK_VALUES", 5000)


@pytest.mark.parametrize(
    ("subtype", "tolerance"),
    [
        *((exact, 0) for exact in ("PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")),
        *((coarse, 0.02) for coarse in ("PCM_U8", "ULAW", "ALAW")),
    ],
)
@pytest.mark.parametrize("endian", ["LITTLE", "BIG"])
def test_every_wav_encoding_gives_the_samples(tmp_path, subtype, tolerance, endian):
    content = sndfile_bytes(SOUND, subtype=subtype, endian=endian)
    np.testing.assert_allclose(waveform(tmp_path, content), SOUND, atol=tolerance + 1e-7)


@pytest.mark.parametrize("kind", ENCODERS)
def test_every_container_is_known_by_its_content(tmp_path, kind):
    decoded = waveform(tmp_path, ENCODERS[kind](SOUND))
    assert len(decoded) == pytest.approx(len(SOUND), abs=2000)
    best = np.correlate(decoded, SOUND[:8000], "valid").max()
    assert best / np.square(SOUND[:8000]).sum() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("kind", ENCODERS)
def test_a_file_cut_short_is_never_taken_for_whole(tmp_path, kind):
    content = ENCODERS[kind](sound(5))
    status = failure(save(tmp_path, content[: len(content) * 7 // 10 + 1])).status
    assert status == ("unreadable" if kind == "m4a" else "truncated")  # M4A's index comes last.


@pytest.mark.parametrize("size", [0, 2048, 0x7FFF0000, 0x7FFFF000, 0x7FFFFFFF, 0xFFFFFFFF])
@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
def test_a_streamed_wav_is_read_to_its_end(tmp_path, size, subtype):
    content = with_data_size(sndfile_bytes(SOUND, subtype=subtype), size)
    np.testing.assert_array_equal(waveform(tmp_path, content), SOUND)


@pytest.mark.parametrize("tail", [b"LIST" + struct.pack("<I", 9000) + b"x" * 9000, b"ID3" * 3000])
def test_tags_after_the_samples_are_not_audio(tmp_path, tail):
    np.testing.assert_array_equal(waveform(tmp_path, sndfile_bytes(SOUND) + tail), SOUND)


def test_a_streamed_flac_has_no_length_and_is_whole(tmp_path):
    content = bytearray(ENCODERS["flac"](SOUND))
    content[22:26] = bytes(4)
    np.testing.assert_array_equal(waveform(tmp_path, content), SOUND)


def test_a_variable_rate_mp3_without_a_header_is_read_past_its_guessed_length(tmp_path):
    def part(rate):
        options = {"write_xing": "0", "id3v2_version": "0"}
        return ffmpeg_bytes(sound(2), 16_000, "mp3", "libmp3lame", options, b=rate)

    assert load(Source(save(tmp_path, part("160k") + part("16k")))).duration > 4


def test_tags_that_are_not_utf8_do_no_harm(tmp_path):
    content = ENCODERS["m4a"](SOUND).replace(b"Lavf", b"\xe9\xff\xe9\xff")
    assert load(Source(save(tmp_path, content))).duration == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("content", "status"),
    [
        (b"", "empty"),
        (sndfile_bytes(SOUND[:0]), "empty"),
        (b"<html>Not found</html>" * 99, "unreadable"),
        (np.random.default_rng(0).bytes(50_000), "unreadable"),
        (sndfile_bytes(np.append(SOUND, np.nan), subtype="FLOAT"), "invalid_samples"),
        (sndfile_bytes(np.append(SOUND, 1e200), subtype="DOUBLE"), "invalid_samples"),
        (sndfile_bytes(SOUND, rate=100), "unsupported"),
        (sndfile_bytes(SOUND, rate=2_000_000), "unsupported"),
        (sndfile_bytes(np.zeros((9, 300))), "unsupported"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_has_its_status(tmp_path, content, status):
    assert failure(save(tmp_path, content)).status == status


def test_a_playlist_does_not_lead_to_other_files(tmp_path):
    save(tmp_path, sndfile_bytes(SOUND), "other.wav")
    playlist = f"ffconcat version 1.0\nfile {tmp_path}/other.wav\n"
    assert failure(save(tmp_path, playlist.encode())).status == "unreadable"


def test_what_is_not_a_file_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "pipe.wav")
    assert failure(tmp_path / "pipe.wav").status == failure(tmp_path).status == "unreadable"
    assert failure(tmp_path / "gone.wav").status == "missing"


def test_a_recording_past_the_limit_is_refused_but_its_segments_are_not(tmp_path):
    path = save(tmp_path, with_data_size(sndfile_bytes(SOUND, rate=8000), 0xFFFFFFFF))
    os.truncate(path, 25 * 3600 * 16_000)
    assert "the limit is 24" in failure(path).detail
    assert load(Source(path, start=89_000, end=89_001)).duration == 1


@pytest.mark.parametrize("kind", ["wav", "sphere", "flac", "mp3", "mp3-bare", "opus", "m4a"])
def test_segments_in_any_order_are_slices_of_the_whole(tmp_path, kind):
    path = save(tmp_path, ENCODERS[kind](sound(6)))
    whole, decoder = load(Source(path)), Decoder()
    for start, end in [(4, 5), (0.25, 1), (2.5, 3.5), (3.5, 4), (5, None)]:
        part = assemble(decoder.blocks(Source(path, start=start, end=end)))
        expected = whole.samples[round(start * whole.rate) : end and round(end * whole.rate)]
        np.testing.assert_allclose(part.samples, expected, atol=0.02)


def test_a_segment_of_webm_is_as_exact_as_its_millisecond_clock(tmp_path):
    path = save(tmp_path, ENCODERS["webm"](sound(6)))
    part = load(Source(path, start=4, end=4.5)).samples
    around = load(Source(path)).samples[4 * 48_000 - 48 :][: len(part) + 96]
    assert np.correlate(around, part).max() == pytest.approx(part @ part, rel=0.01)


def test_a_segment_outside_its_file_is_an_error(tmp_path):
    path = save(tmp_path, sndfile_bytes(SOUND))
    assert load(Source(path, start=0.5, end=1.2)).duration == 0.5
    assert failure(path, start=0.5, end=3).status == "truncated"
    assert failure(path, start=2, end=3).status == "empty"


@pytest.mark.parametrize("rate", [8000, 16_000, 44_100, 192_000])
@pytest.mark.parametrize("format", ["WAV", "FLAC"])
def test_a_long_recording_read_in_blocks_is_the_same(tmp_path, request, rate, format):
    source = Source(save(tmp_path, sndfile_bytes(sound(1.3, rate), rate, format)))
    whole = load(source)
    request.getfixturevalue("small_blocks")
    streamed = load(source)
    assert (whole.rate, streamed.rate, streamed.duration) == (rate, 16_000, whole.duration)
    torch.testing.assert_close(streamed.waveform(), whole.waveform())


HISS = np.random.default_rng(0).integers(-2, 3, len(SOUND)) / 32768
LATE = SOUND * (np.arange(len(SOUND)) > 9000)


@pytest.mark.parametrize(
    ("channels", "expected"),
    [
        ([SOUND, SOUND], SOUND),
        ([SOUND, -SOUND], SOUND),
        ([0 * SOUND, SOUND], SOUND),
        ([SOUND, HISS + 0.25], SOUND),
        ([HISS, SOUND, -SOUND, SOUND, 0 * SOUND, -SOUND], SOUND),
        ([LATE, -LATE], LATE),
        ([HISS, LATE], LATE),
        ([SOUND - LATE, LATE], SOUND / 2),
    ],
)
@pytest.mark.usefixtures("small_blocks")
def test_dead_and_inverted_channels_change_nothing(tmp_path, channels, expected):
    content = sndfile_bytes(np.stack(channels, 1))
    np.testing.assert_allclose(waveform(tmp_path, content), expected, atol=1e-7)


def test_clipping_is_flagged_at_any_level_and_through_a_codec(tmp_path):
    def flags(content):
        return load(Source(save(tmp_path, content))).flags

    clipped = np.clip(4 * SOUND, -1, 1)
    assert flags(sndfile_bytes(clipped)) == flags(sndfile_bytes(clipped / 10)) == ("clipped",)
    assert flags(ENCODERS["mp3"](clipped)) == ("clipped",)
    assert flags(sndfile_bytes(2.49 * sound(1, 48_000), 48_000)) == ()


@pytest.mark.corpus
@pytest.mark.parametrize(
    ("name", "same_as"),
    [
        ("123_1pcle_shn.sph", "123_1pcle.wav"),
        ("123_2alaw.sph", "123_2alaw.wav"),
        ("streamed_size_zero.wav", "LJ002-0020.wav"),
        ("streamed_size_ffffffff.wav", "LJ002-0020.wav"),
    ],
)
@pytest.mark.parametrize("where", [{}, {"start": 0.7, "end": 1.2}])
def test_real_files_equal_their_plain_wav(data, name, same_as, where):
    one, other = (load(Source(str(data / "formats" / file), **where)) for file in (name, same_as))
    assert torch.equal(one.waveform(), other.waveform())


@pytest.mark.corpus
def test_every_real_format_decodes_but_the_broken_ones(data):
    failed = {}
    for path in (data / "formats").iterdir():
        try:
            duration = load(Source(str(path))).duration
            if path.suffix == ".wav" and "streamed" not in path.name:
                assert duration == soundfile.info(path).duration
        except AudioError as error:
            failed[path.name.removeprefix("test-44100Hz-le-1ch-4bytes-")] = error.status
    assert failed == {
        "early-eof.wav": "truncated",
        "incomplete-chunk.wav": "truncated",
        "test1_empty.wav": "empty",
    }


@pytest.mark.corpus
def test_a_cut_shorten_file_is_truncated(data, tmp_path):
    content = (data / "formats" / "123_1pcle_shn.sph").read_bytes()
    assert failure(save(tmp_path, content[:20_000])).status == "truncated"
