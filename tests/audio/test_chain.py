import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuprof.audio.decode import Decoder, Source
from gpuprof.audio.readers.framing import framing
from gpuprof.audio.waveform import assemble, load
from gpuprof.errors import AudioError
from tests.audio.files import ENCODERS, mutated, save, sndfile_bytes, sound

ID3V1 = b"TAG".ljust(128, b"\0")


def read(folder, content, **where):
    return load(Source(save(folder, content), **where))


@pytest.mark.parametrize(
    ("kind", "tag"),
    [("mp3", b""), ("mp3", ID3V1), ("mp3-bare", ID3V1), ("vorbis", b""), ("opus", b"")],
)
def test_joined_files_give_the_samples_of_each_in_turn(tmp_path, kind, tag):
    parts = [ENCODERS[kind](sound(seconds)) + tag for seconds in (2, 3)]
    parts.append(parts[0])  # An Ogg stream then has the serial number of another.
    expected = np.concatenate([read(tmp_path, part).samples for part in parts])
    whole = read(tmp_path, b"".join(parts))
    np.testing.assert_allclose(whole.samples, expected, atol=1e-4)
    assert whole.flags == ()


@pytest.mark.parametrize("kind", ["mp3", "vorbis", "opus"])
def test_segments_of_any_link_in_any_order_are_slices_of_the_whole(tmp_path, kind):
    path = save(tmp_path, b"".join(ENCODERS[kind](sound(seconds)) for seconds in (2, 3, 1)))
    whole, decoder = load(Source(path)).samples, Decoder()
    for start, end in ((5.25, 5.75), (0, 1), (1.5, 5.5), (2, 5), (3, None), (0, 2)):
        found = assemble(decoder.blocks(Source(path, None, start, end))).samples
        expected = whole[int(16_000 * start) : end and int(16_000 * end)]
        np.testing.assert_allclose(found, expected, atol=0.02)
    with pytest.raises(AudioError, match="the segment ends at 7 s but the file at 6"):
        load(Source(path, None, 4, 7))


@pytest.mark.parametrize("format", ["MP3", "OGG"])
@pytest.mark.parametrize("rates", [(44_100, 22_050), (8000, 48_000)])
def test_links_may_differ_in_rate_and_channels(tmp_path, format, rates):
    first, second = sound(2, rates[0]), sound(3, rates[1])[:, None].repeat(2, 1)
    content = b"".join(map(sndfile_bytes, (first, second), rates, [format] * 2))
    whole = read(tmp_path, content)
    assert whole.duration == pytest.approx(5, abs=0.02)
    assert np.correlate(whole.waveform().numpy()[32_000:], sound(3)[:47_000]).max() > 0.04 * 47_000
    assert read(tmp_path, content, start=3, end=4).duration == pytest.approx(1, abs=0.001)


@pytest.mark.parametrize("kind", ["flac", "mp3", "mp3-bare", "vorbis", "opus", "m4a"])
@pytest.mark.parametrize("size", [600, 5000])
@pytest.mark.parametrize("filling", [b"", b"\0", b"\x55"])
def test_a_hole_gives_a_flag_or_a_status(tmp_path, kind, size, filling):
    noisy = sound(12) + np.random.default_rng(0).normal(0, 0.05, 192_000).astype("f4")
    content = ENCODERS[kind](noisy)
    middle = len(content) // 2
    assert read(tmp_path, content).flags == ()
    try:
        flags = read(tmp_path, content[:middle] + filling * size + content[middle + size :]).flags
    except AudioError as error:
        flags = (error.status,)
    assert flags in (("damaged",), ("truncated",), ("unreadable",))


def test_a_picture_in_a_tag_is_no_link(tmp_path):
    content = ENCODERS["mp3"](sound(1))
    picture = ENCODERS["mp3-bare"](sound(2))
    size = bytes(len(picture) >> shift & 127 for shift in (21, 14, 7, 0))
    tag = b"ID3\3\0\0" + size + picture
    assert read(tmp_path, tag + content + tag).duration == 1


@given(st.sampled_from(["mp3", "mp3-bare", "vorbis"]), st.integers(0, 10_000))
def test_the_links_of_any_bytes_are_in_order_and_within_them(kind, seed):
    content = mutated(2 * ENCODERS[kind](sound(0.5)), np.random.default_rng(seed), 9000)
    try:
        edges = [edge for link in framing(content).links for edge in link]
    except AudioError as error:
        edges = [] if error.status == "truncated" else [-1]
    assert [0, *edges, len(content)] == sorted([0, *edges, len(content)])
