import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
import torch

from gpuprof import source
from gpuprof.audio.augment import Augmentation
from gpuprof.conf.load import load_config
from gpuprof.corpus.read import read_recordings
from gpuprof.dsp.synthesis import Voice, utterance
from gpuprof.engine import cache
from gpuprof.engine.cache import cached_collect, cached_fit
from gpuprof.engine.cache_store import Shelf, cache_folder
from gpuprof.engine.run import Run
from gpuprof.features.extractor import Extractor
from tests.runs import collect

BOTH = ["formants", "harmonics"]


def speak(path, f0):
    soundfile.write(path, utterance(Voice(f0=f0), 1.2).samples, 16_000)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUPROF_CACHE", str(tmp_path / "cache"))
    (tmp_path / "audio").mkdir()
    for f0 in (100, 150, 200):
        speak(tmp_path / "audio" / f"{f0}.wav", f0)
    return tmp_path / "audio"


@pytest.fixture
def computed(monkeypatch):
    """The streams and the count of recordings of each extraction."""
    calls = []

    class Watched(Run):
        def outcomes(self, rows=None):
            count = len(self.recordings if rows is None else rows)
            calls.append((list(self.analysis.compute.streams), count))
            return super().outcomes(rows)

    monkeypatch.setattr(cache, "Run", Watched)
    return calls


def extract(folder, *overrides, transform=None, using=cached_collect):
    config = load_config(["device=cpu", *overrides])
    return using(read_recordings([folder]), Extractor(config.features, BOTH), config, transform)


def assert_same(one, other):
    assert one[0].equals(other[0])
    for name in BOTH:
        np.testing.assert_allclose(one[1][name], other[1][name], atol=1e-4)


def test_cached_results_are_the_engines_and_only_failures_are_tried_again(folder, computed):
    soundfile.write(folder / "silence.wav", np.zeros(16_000), 16_000)
    (folder / "broken.wav").write_text("not audio")
    expected = extract(folder, using=collect)
    assert_same(extract(folder), expected)
    assert_same(extract(folder), expected)
    assert computed == [(BOTH, 5), (BOTH, 1)]


def test_the_key_is_the_content_and_not_the_name_or_time(folder, computed):
    extract(folder)
    copy = shutil.copytree(folder, folder.with_name("copy"))
    assert "copy" in extract(copy)[0]["path"][0].as_py()
    before = (folder / "100.wav").stat()
    speak(folder / "100.wav", 300)
    os.utime(folder / "100.wav", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert_same(extract(folder), extract(folder, using=collect))
    assert computed == [(BOTH, 3), (BOTH, 1)]


def test_a_file_that_changes_during_a_run_does_not_poison_its_old_key(folder, monkeypatch):
    expected = extract(folder, using=collect)
    with monkeypatch.context() as patch:
        pieces = Run.pieces
        patch.setattr(
            Run, "pieces", lambda *given: speak(folder / "100.wav", 300) or pieces(*given)
        )
        extract(folder)
    speak(folder / "100.wav", 100)
    assert_same(extract(folder), expected)


def test_a_setting_reaches_only_the_streams_that_it_affects(folder, computed):
    for setting in ("seed=1", "system.svr.C=3", "features.harmonics.order=60"):
        extract(folder, setting)
    extract(folder, "features.pitch.floor=70")
    assert computed == [(BOTH, 3), (["harmonics"], 3), (["formants"], 3)]


@pytest.mark.parametrize(
    ("module", "again"),
    [
        ("gpuprof.dsp.pitch", [["formants"]]),
        ("gpuprof.kernels.roots", [BOTH]),
        ("gpuprof.audio.decode", [BOTH]),
        ("gpuprof.audio.augment", [BOTH]),
        ("gpuprof.features.alignment", [BOTH]),
        ("gpuprof.features.extractor", [BOTH]),
        ("gpuprof.features.egemaps", []),
    ],
)
def test_an_edit_reaches_only_the_streams_that_import_it(
    folder, computed, monkeypatch, request, module, again
):
    source.code_version.cache_clear()
    extract(folder, transform=Augmentation(1))
    text = source._source
    monkeypatch.setattr(source, "_source", lambda name: text(name) + "#" * (name == module))
    source.code_version.cache_clear()
    request.addfinalizer(source.code_version.cache_clear)
    extract(folder, transform=Augmentation(1))
    assert [streams for streams, _ in computed[1:]] == again


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-99], lambda data: data[:-999] + b"\1\2" + data[-997:]],
    ids=["emptied", "cut short", "two bytes"],
)
def test_a_damaged_entry_is_computed_again(folder, computed, damage):
    expected = extract(folder)
    (entry,) = cache_folder().glob("harmonics-*/*.npz")
    entry.write_bytes(damage(entry.read_bytes()))
    assert_same(extract(folder), expected)
    assert_same(extract(folder), expected)
    assert computed == [(BOTH, 3), (["harmonics"], 3)]


def test_the_least_recently_used_go_when_the_cache_is_full(folder):
    shelf, row = Shelf("any", gigabytes=35e-6), np.zeros((1, 10_000), np.uint8)
    for key in "abc":
        shelf.write([key], row)
        for path in shelf.folder.glob("*.npz"):
            os.utime(path, (0, path.stat().st_mtime - 10))
    list(shelf.read({"a"}))
    shelf.write(["d"], row)
    assert {keys[0] for keys, _ in shelf.read(set("abcd"))} == set("acd")


def test_jobs_side_by_side_share_one_extraction(folder, computed):
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(extract, [folder] * 3)
    assert computed == [(BOTH, 3)]
    for other in others:
        assert_same(first, other)


def test_a_cache_that_is_off_or_cannot_be_written_changes_no_result(folder):
    expected = extract(folder, "cache=false")
    assert not cache_folder().parent.exists()
    cache_folder().parent.write_text("a file in the way")
    assert_same(extract(folder), expected)


def test_a_transform_keeps_its_rows_and_is_cached_only_if_it_has_a_key(folder, computed):
    def shorten(waveform, row):
        return waveform[: 19_000 - 1000 * row]

    expected = extract(folder, transform=shorten)
    shorten.key = lambda row: f"shorten {row}"
    extract(folder / "100.wav", transform=shorten)
    assert_same(extract(folder, transform=shorten), expected)
    extract(folder)
    assert [count for _, count in computed] == [3, 1, 2, 3]


def test_a_ubm_is_trained_once_for_its_speech_and_seed(folder, monkeypatch):
    trained, fit = [], cache._fit
    monkeypatch.setattr(cache, "_fit", lambda *given: trained.append(fit(*given)))

    def means(inputs, seed):
        config = load_config(["device=cpu", "features.fstats.components=4", f"seed={seed}"])
        extractor = Extractor(config.features, ["fstats"])
        cached_fit(extractor, read_recordings([inputs]), config)
        return extractor.streams["fstats"].ubm.means

    assert torch.equal(means(folder, 0), means(folder, 0))
    assert len(trained) == 1
    means(folder, 1), means(folder / "100.wav", 0)
    assert len(trained) == 3
