import errno
import json
import os
import sys
import threading

import pandas as pd
import pyarrow.parquet as pq
import pytest
import soundfile

import gpuprof
from gpuprof import source
from gpuprof.audio import process
from gpuprof.benchmarks.scale import finished_rows, measure, rows_that_differ
from gpuprof.engine import resume, tabulation
from gpuprof.engine.parts import Parts
from gpuprof.engine.workers.step import Step
from gpuprof.errors import GpuprofError, UsageError
from gpuprof.output import joining, tables
from gpuprof.output.destination import Output
from tests.clips import clip, write_clips

ROWS = 6


def extract(inputs, output=None, **settings):
    return gpuprof.extract(inputs, output, features="formants", batch_seconds=0.1, **settings)


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found, expected, atol=1e-4, check_dtype=False)


@pytest.fixture(autouse=True)
def a_part_for_each_batch(monkeypatch):
    monkeypatch.setattr(tabulation, "PIECE_SECONDS", 0)
    monkeypatch.setattr(resume, "ENCODING_THREADS", 1)  # So that parts reach the disk in order.


@pytest.fixture
def clips(tmp_path):
    return write_clips(tmp_path / "clips", ROWS, broken=[1])


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out" / "table.parquet"


@pytest.fixture
def analysed(monkeypatch):
    """The clips that reach a batch, by their rows."""
    names, analyse = [], Step.__call__

    def spy(self, pack):
        names.extend(f"{row:02}.wav" for row in pack.rows)
        return analyse(self, pack)

    monkeypatch.setattr(Step, "__call__", spy)
    return names


def interrupt(inputs, output, after, **settings):
    """Ctrl-C once so many parts are on the disk."""
    commit, committed = Parts.commit, []

    def counted(self, *part):
        committed.append(commit(self, *part))
        if len(committed) == after:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Parts, "commit", counted)
        with pytest.raises(KeyboardInterrupt):
            extract(inputs, output, **settings)


@pytest.mark.parametrize("least_rows", [1, 100], ids=["encoded", "raw"])
def test_an_interrupted_run_goes_on_to_the_table_of_an_unbroken_one(
    clips, output, analysed, monkeypatch, least_rows
):
    monkeypatch.setattr(joining, "LEAST_GROUP_ROWS", least_rows)
    interrupt(clips, output, after=4)
    assert not output.exists()
    analysed.clear()
    assert extract(clips, output) == {"ok": 5, "unreadable": 1}
    assert sorted(analysed) == ["04.wav", "05.wav"]
    assert_same(pd.read_parquet(output), extract(clips))
    assert os.listdir(output.parent) == [output.name]


@pytest.mark.slow
def test_killed_runs_lose_and_double_no_row(tmp_path, output):
    clips = write_clips(tmp_path / "many", 40)
    script = "from gpuprof import cli; import gpuprof.engine.tabulation as t; t.PIECE_SECONDS = 0"
    words = ("extract", clips, "-o", output, "features=formants", "batch_seconds=0.1")
    command = (sys.executable, "-c", f"{script}; cli.main()", *words)
    for rows in (1, 12):
        assert measure(*command, kill_when=lambda _, r=rows: finished_rows(output) >= r).killed
    extract(clips, output)
    extract(clips, tmp_path / "unbroken.parquet")
    assert (
        rows_that_differ(pq.read_table(output), pq.read_table(tmp_path / "unbroken.parquet")) == 0
    )


def test_a_file_changed_between_runs_is_done_again_even_with_its_old_time(clips, output, analysed):
    interrupt(clips, output, after=5)
    before = (clips / "02.wav").stat()
    soundfile.write(clips / "02.wav", clip(7), 16_000)
    os.utime(clips / "02.wav", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (clips / "02.wav").stat().st_size == before.st_size
    analysed.clear()
    extract(clips, output)
    assert sorted(analysed) == ["02.wav", "05.wav"]
    assert_same(pd.read_parquet(output), extract(clips))


def test_a_file_changed_while_it_was_read_is_done_again(clips, output, monkeypatch):
    commit = Parts.commit

    def change_first(self, start, *part):
        if start == 0:
            soundfile.write(clips / "00.wav", clip(9), 16_000)
        commit(self, start, *part)

    with monkeypatch.context() as patch:
        patch.setattr(Parts, "commit", change_first)
        extract(clips, output)
    extract(clips, output)
    assert_same(pd.read_parquet(output), extract(clips))


def test_a_file_removed_between_runs_shifts_no_row(clips, output):
    interrupt(clips, output, after=ROWS)
    (clips / "02.wav").unlink()
    extract(clips, output)
    assert_same(pd.read_parquet(output), extract(clips))


def test_other_settings_use_no_old_row_and_destroy_none(clips, output, analysed):
    other = {"overrides": ["features.formants.order=16"]}
    interrupt(clips, output, after=4)
    analysed.clear()
    interrupt(clips, output, after=1, **other)
    assert "00.wav" in analysed
    analysed.clear()
    extract(clips, output)
    assert sorted(analysed) == ["04.wav", "05.wav"]
    assert_same(pd.read_parquet(output), extract(clips))


def test_other_arrays_use_no_old_row(output):
    interrupt([clip(0), clip(1)], output, after=1, sample_rate=16_000)
    arrays = [clip(2), clip(3)]
    extract(arrays, output, sample_rate=16_000)
    assert_same(pd.read_parquet(output), extract(arrays, sample_rate=16_000))


def test_a_damaged_part_is_done_again(clips, output):
    interrupt(clips, output, after=3)
    next(output.parent.glob("*/*-0-1-*.arrow")).write_bytes(b"")
    extract(clips, output)
    assert_same(pd.read_parquet(output), extract(clips))


@pytest.mark.parametrize("writes", [2, ROWS])
def test_a_full_disk_keeps_the_earlier_table_and_the_finished_rows(
    clips, output, analysed, monkeypatch, writes
):
    output.parent.mkdir()
    output.write_text("earlier")
    room = iter(range(writes))

    def fsync(_):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(GpuprofError, match=r"No space left.*same command"):
            extract(clips, output)
    assert output.read_text() == "earlier"
    analysed.clear()
    extract(clips, output)
    assert len(analysed) == ROWS - writes
    assert_same(pd.read_parquet(output), extract(clips))


def test_a_finished_table_is_computed_again_only_on_request(clips, output, analysed):
    statuses = extract(clips, output)
    assert extract(clips, output) == statuses
    assert len(analysed) == ROWS
    extract(clips, output, overwrite=True)
    assert len(analysed) == 2 * ROWS


def test_a_different_earlier_table_is_kept_unless_told(clips, tmp_path):
    output = tmp_path / "table.csv"
    output.write_text("months of work")
    extract(clips, output)
    extract(clips, output)
    extract(clips / "00.wav", output, overwrite=True)
    assert [path.read_text() for path in tmp_path.glob("table.csv.*")] == ["months of work"]
    assert len(pd.read_csv(output)) == 1


def test_a_private_table_stays_private(clips, tmp_path):
    output = tmp_path / "table.csv"
    output.touch(mode=0o600)
    extract(clips / "00.wav", output)
    assert output.stat().st_mode & 0o777 == 0o600


def test_a_second_run_on_one_path_is_refused_by_any_name(clips, output, tmp_path):
    (tmp_path / "link.parquet").symlink_to(output)
    with Output(output, overwrite=False).locked():
        for name in (output, tmp_path / "link.parquet", output):
            with pytest.raises(GpuprofError, match="another run"):
                extract(clips, name)


def test_an_input_is_never_the_output(clips):
    manifest = clips / "list.csv"
    manifest.write_text("path\n00.wav\n")
    with pytest.raises(UsageError, match="also an input"):
        extract(manifest, clips / ".." / "clips" / "list.csv", overwrite=True)
    with pytest.raises(UsageError, match="also an input"):
        extract(clips, manifest, labels=manifest)
    assert manifest.read_text() == "path\n00.wav\n"


@pytest.mark.parametrize(("suffix", "count"), [(".parquet", 8), (".csv", 2), (".jsonl", 2)])
def test_shards_read_back_as_one_table(clips, output, suffix, count):
    output = output.with_suffix(suffix)
    for index in range(1, count):
        extract(clips, output, shard=f"{index}/{count}")
    with pytest.raises(UsageError, match=f"lacks shard 0/{count}"):
        gpuprof.read_shards(output)
    extract(clips, output, shard=f"0/{count}")
    expected = extract(clips)
    assert_same(gpuprof.read_shards(output), expected)
    if suffix == ".parquet":
        assert_same(pd.read_parquet(output), expected)


def test_shards_of_different_runs_never_share_a_folder(clips, output):
    extract(clips, output, shard="0/2")
    for other in ({"shard": "1/3"}, {"shard": "1/2", "kernels": "torch"}):
        with pytest.raises(UsageError, match="other inputs, settings or shard count"):
            extract(clips, output, **other)
    extract(clips, output, shard="0/1", overwrite=True)
    assert len(pd.read_parquet(output)) == ROWS


FLAKY = """
import os, signal
from gpuprof.audio import decode, process
def open_file(path, whole, real=decode.open_file):
    if os.path.basename(path) == "03.wav":
        signal.raise_signal(signal.SIGKILL)
    return real(path, whole)
decode.open_file = open_file
process.serve()
"""


@pytest.mark.parametrize("finished", [False, True])
def test_a_row_whose_decoder_failed_is_tried_again(clips, output, analysed, monkeypatch, finished):
    with monkeypatch.context() as patch:
        patch.setattr(process, "ENTRY", FLAKY)
        if finished:
            assert extract(clips, output) == {"ok": 4, "unreadable": 2}
        else:
            interrupt(clips, output, after=ROWS)
    analysed.clear()
    assert extract(clips, output) == {"ok": 5, "unreadable": 1}
    assert sorted(analysed) == (["01.wav", "03.wav"] if finished else ["03.wav"])
    assert_same(pd.read_parquet(output), extract(clips))
    analysed.clear()
    extract(clips, output)
    assert analysed == []


@pytest.mark.parametrize("command", ["extract", "tracks"])
def test_files_that_were_missing_join_a_finished_table_at_their_own_cost(
    clips, output, analysed, monkeypatch, command
):
    monkeypatch.setattr(tables, "GROUP_BYTES", 3000)  # Row groups that end inside a recording.
    call, paths = getattr(gpuprof, command), sorted(clips.iterdir())
    for lost in (paths[0], paths[4]):
        lost.rename(lost.with_suffix(".away"))
    assert call(paths, output)["missing"] == 2
    for lost in (paths[0], paths[4]):
        lost.with_suffix(".away").rename(lost)
    analysed.clear()
    assert call(paths, output) == {"ok": 5, "unreadable": 1}
    assert sorted(analysed) == ["00.wav", "01.wav", "04.wav"]
    call(paths, fresh := output.with_name("fresh.parquet"))
    assert rows_that_differ(pq.read_table(output), pq.read_table(fresh)) == 0


def test_a_pooled_table_is_made_again_when_a_missing_file_appears(clips, output, tmp_path):
    manifest = tmp_path / "list.csv"
    manifest.write_text(f"path,speaker\n{clips}/00.wav,a\n{tmp_path}/late.wav,a\n")
    counts = []
    for _ in range(2):
        gpuprof.profile(manifest, output, model="classic", pool="speaker")
        counts.append(pd.read_parquet(output)["recordings"].item())
        soundfile.write(tmp_path / "late.wav", clip(2), 16_000)
    assert counts == [1, 2]


def test_edited_code_uses_no_old_row(clips, output, analysed, monkeypatch, request):
    extract(clips, output)
    text = source._source
    monkeypatch.setattr(source, "_source", lambda m: text(m) + "#" * m.endswith(".pitch"))
    source.code_version.cache_clear()
    request.addfinalizer(source.code_version.cache_clear)
    extract(clips, output)
    assert len(analysed) == 2 * ROWS


@pytest.mark.parametrize("suffix", [".parquet", ".csv", ".jsonl"])
def test_rows_are_encoded_once_and_not_by_the_driving_thread(clips, output, monkeypatch, suffix):
    monkeypatch.setattr(joining, "LEAST_GROUP_ROWS", 1)
    threads = []

    def spy(given, *rest, **more):
        threads.extend([threading.current_thread()] * sum(map(len, given)))
        tables.write_tables(given, *rest, **more)

    for module in (resume, joining):
        monkeypatch.setattr(module, "write_tables", spy)
    extract(clips, output.with_suffix(suffix))
    assert len(threads) == ROWS
    assert threading.current_thread() not in threads


def test_the_footer_states_the_format_and_the_counts(clips, output):
    extract(clips, output)
    for metadata in (pq.read_metadata(output).metadata, pq.read_table(output).schema.metadata):
        note = json.loads(metadata[b"gpuprof"])
        assert (note["format"], note["statuses"]) == (1, {"ok": 5, "unreadable": 1})
