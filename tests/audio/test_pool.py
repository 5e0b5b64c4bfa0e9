import itertools
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
import soundfile
import torch

from gpuprof.audio import pool as pools
from gpuprof.audio import process
from gpuprof.audio.decode import Source
from gpuprof.audio.pool import DecoderPool, new_reading
from gpuprof.audio.transfer import _stretches, waveforms
from gpuprof.audio.waveform import Decoded, load
from gpuprof.errors import AudioError, GpuprofError
from tests.audio.files import ENCODERS, mutated, save, sndfile_bytes, sound, tar_bytes

FAULTY = """
import os, signal
from gpuprof.audio import decode, process
def open_file(path, whole, real=decode.open_file):
    if fault := getattr(signal, os.path.basename(path), None):
        signal.raise_signal(fault)
    return real(path, whole)
decode.open_file = open_file
process.serve()
"""
CAPPED = "import resource; resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30)); "


@pytest.fixture
def clips(tmp_path):
    """Clip n is n + 1 hundredths of a second long."""
    return [
        Source(save(tmp_path, sndfile_bytes(sound((n + 1) / 100)), f"{n}.wav")) for n in range(60)
    ]


def outcomes(results):
    return [round(100 * r.duration) if isinstance(r, Decoded) else r.detail for r in results]


def test_results_come_in_order_with_errors_in_their_place(clips, monkeypatch):
    monkeypatch.setattr(pools, "AHEAD_BYTES", 30_000)
    items = [*clips[:30], Source("gone.wav"), AudioError("a", "b"), *clips[30:]]
    with DecoderPool(3) as pool:
        for _ in range(2):
            assert outcomes(pool.map(items)) == [
                *range(1, 31),
                "no such file",
                "b",
                *range(31, 61),
            ]
        assert list(pool.map([])) == []


def test_a_crash_or_a_hang_costs_one_row(clips, monkeypatch):
    monkeypatch.setattr(process, "ENTRY", FAULTY)
    items = [*clips[:9], Source("SIGKILL"), *clips[9:12], Source("SIGSTOP"), *clips[12:20]]
    with DecoderPool(1, patience=1) as pool:
        assert outcomes(pool.map(items)) == [
            *range(1, 10),
            "the decoder crashed: killed",
            *range(10, 13),
            "the decoder hung for 1 s",
            *range(13, 21),
        ]


def test_a_worker_killed_from_outside_costs_no_row(clips):
    with DecoderPool(1) as pool:
        list(pool.map(clips[:1]))
        os.kill(pool.idle[0].process.pid, signal.SIGKILL)
        assert outcomes(pool.map(clips)) == list(range(1, 61))


def test_a_worker_that_cannot_start_stops_the_run(clips, monkeypatch):
    monkeypatch.setattr(process, "ENTRY", "raise SystemExit(7)")
    with DecoderPool(1) as pool, pytest.raises(GpuprofError, match="does not start"):
        list(pool.map(clips))


def test_reading_ahead_is_bounded_and_leaving_early_leaves_nothing(clips, monkeypatch):
    monkeypatch.setattr(pools, "AHEAD_BYTES", 100_000)
    drawn, threads = itertools.count(), threading.active_count()
    with DecoderPool(2) as pool:
        first = pool.idle[0].process
        results = pool.map(clips[0] for _ in drawn)
        assert len(list(itertools.islice(results, 300))) == 300
    assert next(drawn) < 300 + 150
    assert (threading.active_count(), first.poll() is None) == (threads, False)


def test_a_failure_of_the_source_of_items_reaches_the_consumer(clips):
    with DecoderPool(1) as pool, pytest.raises(ZeroDivisionError):
        list(pool.map(clips[1 // n] for n in (1, 0)))


def test_a_long_file_streams_through_a_worker(tmp_path, clips):
    samples = sound(25, 48_000)
    late = samples * (np.arange(len(samples)) > 23 * 48_000)
    source = Source(save(tmp_path, sndfile_bytes(np.stack([late, -late], 1), 48_000)))
    with DecoderPool(1) as pool:
        long, short = pool.map([source, clips[0]])
    assert (long.rate, long.duration, short.duration) == (16_000, 25, 0.01)
    torch.testing.assert_close(long.waveform(), Decoded(late, 48_000, 25).waveform())


def test_a_second_run_sees_changed_files_and_the_new_folder(tmp_path, monkeypatch):
    with DecoderPool(1) as pool:
        for hundredths in (1, 2):
            save(tmp_path / str(hundredths), sndfile_bytes(sound(hundredths / 100)))
            monkeypatch.chdir(tmp_path / str(hundredths))
            assert outcomes(pool.map([Source("a.wav")])) == [hundredths]


def test_decoding_imports_no_torch(clips):
    script = (
        "import sys; from gpuprof.audio.pool import *;"
        f"assert next(DecoderPool(1).map([Source({clips[0].path!r})])).rate;"
        "assert not {'torch', 'av', 'soundfile'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")
def test_mutated_headers_give_rows_and_neither_crash_nor_hang(tmp_path, monkeypatch):
    monkeypatch.setattr(process, "ENTRY", CAPPED + process.ENTRY)
    random, items = np.random.default_rng(0), []
    originals = [(encode(sound(0.3)), None) for encode in ENCODERS.values()]
    originals += [
        (tar_bytes([("a.wav", originals[0][0])], mode), "a.wav") for mode in ("w", "w:gz")
    ]
    for (content, member), reach in itertools.product(originals, [64, 200, 10_000] * 15):
        path = save(tmp_path, mutated(content, random, reach), str(len(items)))
        items.append(Source(path, member, *random.choice([(None, None), (0.1, 0.2)])))
    with DecoderPool(1) as pool:
        results = list(pool.map(items))
    errors = [result for result in results if isinstance(result, AudioError)]
    assert [e for e in errors if "decoder" in e.detail or "Error" in e.detail] == []
    decoded = [result for result in results if isinstance(result, Decoded)]
    assert min(len(errors), len(decoded)) > 100
    assert all(np.isfinite(result.samples).all() and result.duration < 60 for result in decoded)


def test_short_files_arrive_together_in_the_memory_given_and_as_they_were_decoded(clips):
    given = []

    def allocate(count):
        given.append(np.empty(count, np.uint8))
        return given[-1]

    with DecoderPool(1, allocate) as pool:
        decoded = list(pool.map(clips))
    assert {each.samples.dtype for each in decoded} == {np.dtype(np.int16)}
    assert all(any(np.shares_memory(each.samples, g) for g in given) for each in decoded)
    assert len(_stretches(decoded)) == len(given) < 15


def test_a_batch_of_any_rates_and_types_gives_each_files_own_waveform(tmp_path, device):
    forms = itertools.product([8000, 16_000, 44_100, 48_000], ["PCM_16", "FLOAT"], [0.003, 0.3])
    items = [Source("gone.wav")]
    for number, (rate, subtype, seconds) in enumerate([*forms] * 2):
        items.append(Source(str(tmp_path / f"{number}.wav")))
        soundfile.write(items[-1].path, sound(seconds, rate) + number / 100, rate, subtype)
    with DecoderPool(1) as pool:
        decoded = list(pool.map(items))
    missing, *found = waveforms(decoded, device)
    assert missing is None
    for waveform, source in zip(found, items[1:], strict=True):
        torch.testing.assert_close(waveform.cpu(), load(source).waveform())


def test_a_recording_too_long_for_memory_is_refused_by_its_header(clips):
    with DecoderPool(1) as pool:
        results = list(pool.map(clips[:4], new_reading(longest=0.025)))
    statuses = [getattr(result, "status", "ok") for result in results]
    assert statuses == ["ok", "ok", "out_of_memory", "out_of_memory"]
