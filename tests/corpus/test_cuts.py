import pytest

from gpuprof.corpus.columns import traits
from gpuprof.corpus.read import read_recordings
from gpuprof.errors import UsageError
from tests.corpus.trees import rows, tree


@pytest.fixture
def read(tmp_path):
    def read(headers, *lines):
        tree(tmp_path, {"m.csv": f"path,{headers}\n" + "".join(f"a.wav,{n}\n" for n in lines)})
        return read_recordings(tmp_path / "m.csv")

    return read


@pytest.mark.parametrize(
    ("headers", "cells"),
    [
        *((names, "10,18") for names in ("onset,offset", "xmin,xmax", "tmin,tmax", "from,to")),
        *((names, "10,18") for names in ("begin_time,end_time", "Begin Time (s),End Time (s)")),
        *((names, "10,18") for names in ("segStart,segEnd", "t_start,t_stop", "Onset [sec],End")),
        *((names, "10,8") for names in ("onset,duration", "offset,duration", "start,dur")),
        ("onset_ms,offset_ms", "10000,18000"),
        ("start,duration (ms)", "10,8000"),
        ("Begin Time - hh:mm:ss,End Time - hh:mm:ss", "00:00:10,00:00:18"),
        ("start_sample,end_sample,sample_rate", "80000,144000,8000"),
        ("start_sample,start,end_sample,end", "80000,10,144000,18"),
        ("start,end,duration,offset", "10,18,8,10"),
        ("start_t,length,duration", "10,128000,8"),
    ],
)
def test_a_stretch_is_read_under_any_usual_names(read, headers, cells):
    table = read(headers, cells)
    assert (rows(table, "start", "end"), traits(table)) == ([(10, 18)], [])


@pytest.mark.parametrize(
    ("headers", "cells", "message"),
    [
        ("start_sample,end_sample", "1,2", "'start_sample' may not be a time.*sample_rate"),
        ("Start (frames),End (frames)", "1,2", "not be a time in seconds"),
        ("onset", "40", "may be a time or a label"),
        ("start,offset", "1,2", "may be a start or an end"),
        ("start,length", "1,16000", "'length' may not be a time"),
        ("start,word_start,end", "1,2,3", "both 'start' and 'word_start'"),
        ("start,end,offset", "1,2,3", "both 'start' and 'offset'"),
    ],
)
def test_a_time_that_cannot_be_used_is_refused(read, headers, cells, message):
    with pytest.raises(UsageError, match=message):
        read(headers, cells)


def test_columns_that_only_sound_like_cuts_cut_nothing(read):
    table = read(
        "age_at_onset,from,to,channel,duration,start_date", "40,en,de,telephone,3,2020-01-02"
    )
    assert rows(table, "start", "end", "channel", "age_at_onset") == [(None, None, None, 40)]


@pytest.mark.parametrize("header", ["stops", "tot", "tons", "finish", "to"])
def test_a_label_is_not_taken_for_an_end(read, header):
    assert rows(read(header, "3"), "end", header) == [(None, 3)]


def test_channels_count_from_0(read):
    table = read("Channel", "0", "B", "left", "", "both")
    assert table["channel"].to_pylist() == [0, 1, 0, None, None]
    assert "'both' is not a channel" in table["problem"][4].as_py()
    with pytest.raises(UsageError, match="holds 1 and 2"):
        read("channel", "1", "2")
