import logging

import pytest

from gpuprof.corpus.read import read_recordings
from gpuprof.errors import UsageError
from tests.corpus.trees import column, rows, tree


@pytest.fixture
def label(tmp_path):
    def read(files, labels, match="auto"):
        tree(tmp_path / "audio", files)
        tree(tmp_path, {"labels.csv": labels})
        return read_recordings(tmp_path / "audio", tmp_path / "labels.csv", match)

    return read


@pytest.mark.parametrize(
    "files",
    [
        ["007/a.wav", "012/a.wav"],
        ["007/012/a.wav", "012/99/a.wav"],
        ["all/007/take/a.wav", "all/012/take/a.wav"],
        ["007_012.wav", "012-b.wav"],
        ["007.wav", "012.wav"],
    ],
)
@pytest.mark.parametrize("labels", ["speaker,age\n012,40\n007,30", "Our ID,age\n12,40\n7,30"])
def test_speakers_are_found_in_folders_or_at_the_start_of_names(label, files, labels):
    table = label(files, labels)
    assert column(table, "age") == [30, 40]
    if "007.wav" not in files:  # An id that is a whole name is the file's.
        assert column(table, "speaker") == ["007", "012"]


@pytest.mark.parametrize("name", ["é.wav", "e\u0301", "x/é.wav", "audio\\x\\é.WAV", "./audio/x/é"])
def test_files_are_found_by_any_ending_of_their_path(label, caplog, name):
    table = label(["x/b.wav", "x/é.wav"], f"file,speaker,bmi\n{name},007,21\nother.wav,8,22")
    assert rows(table, "speaker", "bmi") == [(None, None), ("007", 21)]
    assert "no row for 1 recordings, such as x/b.wav" in caplog.text


def test_labels_replace_those_of_a_manifest_where_they_have_a_value(tmp_path):
    manifest = "path,speaker,age\na.wav,s,20\nb.wav,t,21\n"
    tree(tmp_path, {"m.csv": manifest, "l.csv": "speaker,age,sex\ns,30,\nt,,F\nt,,F\n"})
    table = read_recordings(tmp_path / "m.csv", tmp_path / "l.csv")
    assert rows(table, "age", "gender") == [(30, None), (21, "female")]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("speaker,age\nzoe,3", "matches no recording"),
        ("file,age\na.wav,3", "row 2 fits both"),
        ("speaker,age\nann,3\nben,4\nann,5", "row 4: 'ann' has another age in row 2"),
        ("age,height\n3,99", "needs rows under a column"),
    ],
)
def test_labels_that_do_not_fit_say_why(label, labels, message):
    with pytest.raises(UsageError, match=message):
        label(["ann/a.wav", "ben/a.wav"], labels)


@pytest.mark.corpus
def test_heightceleb_labels_a_voxceleb_folder(data, tmp_path):
    tree(tmp_path, ["wav/id10001/video/00001.wav"])
    table = read_recordings(tmp_path, data / "labels/heightceleb/height_celeb.csv")
    assert rows(table, "speaker", "gender", "split", "height") == [
        ("id10001", "male", "train", 175)
    ]


def numbered(folders, files):
    return [f"{folder}/{file:02}.wav" for folder in folders for file in files]


def ages(speakers, header="speaker"):
    return f"{header},age\n" + "".join(f"{speaker},{20 + speaker}\n" for speaker in speakers)


@pytest.mark.parametrize("header", ["speaker", "ID"])
def test_take_numbers_do_not_become_speakers(label, caplog, header):
    with caplog.at_level(logging.INFO):
        table = label(numbered([1, 2, 3, 4], [1, 2, 3]), ages([1, 2, 3], header))
    assert column(table, "speaker") == [name for name in "1234" for _ in range(3)]
    assert column(table, "age") == [age for age in (21, 22, 23, None) for _ in range(3)]
    assert "labels 9 of 12 recordings by the file's folder" in caplog.text
    assert "folder 4 has no labels" in caplog.text


@pytest.mark.parametrize(
    ("files", "choices"),
    [
        (numbered([1, 2], [1, 2, 3]), "match=name.*match=folder"),  # Or sessions, then speakers.
        (numbered(["anna", "ben"], [1, 2, 3]), "as takes do.*match=name"),
        ([f"{a}/{b}/x.wav" for a in (1, 2, 3) for b in (1, 2, 3)], "match=folder .*match=top"),
        (numbered([2], [1, 2, 3]), "match=name.*match=folder"),
    ],
)
def test_where_rules_disagree_the_choice_is_named(label, files, choices):
    with pytest.raises(UsageError, match=choices):
        label(files, ages([1, 2, 3]))


@pytest.mark.parametrize(
    ("match", "expected"), [("name", "123123"), ("folder", "111222"), ("top", "111222")]
)
def test_a_setting_states_the_rule(label, match, expected):
    table = label(numbered([1, 2], [1, 2, 3]), ages([1, 2, 3]), match)
    assert column(table, "age") == [20 + int(digit) for digit in expected]


def test_a_rule_that_does_not_fit_is_refused(label):
    with pytest.raises(UsageError, match="match=file does not suit"):
        label(["1/a.wav"], ages([1]), "file")
    with pytest.raises(UsageError, match="not the start of the file's name"):
        label(["1/a.wav"], ages([1]), "name")


@pytest.mark.parametrize("cut", ["onset,offset\na.wav,30,2,4", "channel\na.wav,30,1"])
def test_labels_of_a_part_do_not_pass_for_the_whole_files(label, cut):
    with pytest.raises(UsageError, match="picks a part of each file"):
        label(["a.wav"], f"path,age,{cut}")


def test_notes_may_differ_between_a_speakers_rows(label):
    assert column(label(["ann/a.wav"], "speaker,age,notes\nann,3,x\nann,3,y"), "age") == [3]
