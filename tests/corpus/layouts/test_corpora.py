import shutil

import numpy as np
import pytest

from gpuprof.audio.decode import Source
from gpuprof.corpus.columns import traits
from gpuprof.corpus.read import read_recordings, sources
from gpuprof.errors import UsageError
from tests.audio.files import mutated, save
from tests.corpus.trees import column, rows, tree

SPEAKERS = """; A comment of more than seven words in all
ABC0  F  1  TRN  01/01/86  01/01/66  5'05"  WHT  BS   A REMARK
ABC1  M  2  TST  01/01/86  ??/??/??  5'11   ???  ??
"""
NISP_SPEAKERS = """Speaker_ID Gender Mother_Tongue Height Shoulder_size Waist_size Weight Age State
Hin_0009 Male Hindi 170 44 NIL 60.5 20.5 Two Words
"""


@pytest.mark.parametrize(
    ("table", "prefix", "suffixes", "spell"),
    [
        ("DOC/SPKRINFO.TXT", "", [".WAV"], str.upper),
        ("doc/spkrinfo.txt", "", [".wav"], str.lower),
        ("SPKRINFO.TXT", "data/", [".WAV", ".WAV.wav"], str),
    ],
)
def test_timit_in_each_of_its_copies(tmp_path, table, prefix, suffixes, spell):
    stems = [prefix + spell(stem) for stem in ("TEST/DR2/MABC1/SX9", "TRAIN/DR1/FABC0/SA1")]
    tree(tmp_path, [stem + suffix for stem in stems for suffix in [*suffixes, ".PHN"]])
    labels = "speaker", "gender", "split", "age", "height"
    expected = [("MABC1", "male", "test", None, 180.34), ("FABC0", "female", "train", 20, 165.1)]
    assert rows(read_recordings(tree(tmp_path, {table: SPEAKERS})), *labels) == expected
    assert rows(read_recordings(tmp_path / prefix / spell("TEST")), *labels) == expected[:1]


def test_nisp_keeps_a_speaker_who_lacks_one_label(tmp_path):
    files = {
        "total_spkrinfo.list": NISP_SPEAKERS,
        "test_spkrID": "Hin_0009___TST\n",
        "Hindi_master/x/y/Hin_0009_Eng_m_0000.wav": "",
    }
    table = read_recordings(tree(tmp_path, files))
    assert rows(table, "speaker", "split", "language", *traits(table)) == [
        ("Hin_0009", "test", "en", 20.5, 170, 60.5, 44)
    ]


def test_common_voice_reads_columns_by_name_and_splits_by_speaker(tmp_path):
    header = "client_id\tpath\tsentence\tup_votes\tage\tgender\tlocale\n"
    lines = [
        'x\ta.mp3\t"Open\t2\tfourties\tfemale_feminine\tde\n',
        'x\tb.mp3\tshut"\t3\tteens\tdo_not_wish_to_say\tde\n',
        "y\tc.mp3\t\t2\t\tmale\tde\n",
    ]
    files = {"validated.tsv": header + "".join(lines), "dev.tsv": header + lines[0]}
    release = tree(tmp_path / "de", files | {"clips/a.mp3": "", "clips/other.mp3": ""})
    expected = [(45, "female", "validation"), (17, None, "validation"), (None, "male", None)]
    for given in (release, tmp_path):
        table = read_recordings(given)
        assert (rows(table, "age", "gender", "split"), traits(table)) == (expected, ["age"])
    assert column(read_recordings(release / "dev.tsv"), "path") == [f"{release}/clips/a.mp3"]


def test_kaldi_cuts_segments_and_never_runs_a_command(tmp_path):
    files = {
        "wav.scp": f"r1\taudio/a b.wav\r\nr2 touch {tmp_path}/ran |\r\n\r\n",
        "segments": "u1 r1 0.5 2\nu2  r1 2 -1\nu3 r2 0 1\nu4 r9 0 1\nu5 r1 3\n",
        "utt2spk": "u2 007\nu1 008\n",
        "spk2gender": "007 f\n008 m\n",
        "spk2height": "007 1.6\n",
    }
    tree(tmp_path, ["audio/a b.wav"])
    table = read_recordings(tree(tmp_path / "data" / "train", files))
    first, second, *bad = sources(table)
    path = f"{tmp_path}/audio/a b.wav"
    assert (first, second) == (Source(path, None, 0.5, 2), Source(path, None, 2, None))
    for error, cause in zip(bad, ["never run", "not in wav.scp", "row 5"], strict=True):
        assert cause in error.detail
    assert rows(table, "id", "speaker", "gender", "height")[:3] == [
        ("u1", "008", "male", None),
        ("u2", "007", "female", 160),
        ("u3", None, None, None),
    ]
    assert not (tmp_path / "ran").exists()


def test_kaldi_directories_in_a_corpus_list_each_file_once_with_its_split(tmp_path):
    files = {"train/wav.scp": "a W/a.wav", "train/split2/1/wav.scp": "a W/a.wav"}
    files |= {"test/wav.scp": "b W/b.wav", "train_sub/wav.scp": "a W/a.wav"}
    tree(tmp_path, ["W/a.wav", "W/b.wav", "W/c.wav"])
    table = read_recordings(tree(tmp_path, files))
    assert rows(table, "id", "split") == [("b", "test"), ("a", "train"), ("W/c.wav", None)]


def test_a_kaldi_label_with_two_values_names_its_line(tmp_path):
    tree(tmp_path, {"wav.scp": "a a.wav", "utt2spk": "a s", "spk2age": "s 3\ns 4"})
    with pytest.raises(UsageError, match="spk2age, row 2"):
        read_recordings(tmp_path)


@pytest.mark.parametrize(
    "files",
    [
        {
            "wav.scp": "a a.wav\nb b.wav\n",
            "segments": "u a 0 1\n",
            "utt2spk": "u s",
            "spk2age": "s 3",
        },
        {"DOC/SPKRINFO.TXT": SPEAKERS, "FABC0/SA1.WAV": ""},
        {"total_spkrinfo.list": NISP_SPEAKERS, "Hin_0009_Eng_m_0000.wav": ""},
    ],
    ids=["kaldi", "timit", "nisp"],
)
def test_a_mutated_layout_gives_a_table_or_a_message(tmp_path, files):
    random, outcomes = np.random.default_rng(0), set()
    for name in [name for name in files if files[name]] * 40:
        save(tree(tmp_path, files), mutated(files[name].encode(), random, 1000), name)
        try:
            outcomes.add(bool(list(sources(read_recordings(tmp_path)))))
        except UsageError:
            outcomes.add(False)
    assert outcomes == {True, False}


@pytest.mark.corpus
@pytest.mark.parametrize(
    ("corpus", "count", "speakers"),
    [("commonvoice", 1654, 1197), ("speechocean762", 625, 125), ("timit-sample", 160, 16)],
)
def test_real_corpora_are_fully_labelled(data, corpus, count, speakers):
    table = read_recordings(data / corpus)
    assert (len(table), len(set(column(table, "speaker")))) == (count, speakers)
    assert table["age"].null_count == table["gender"].null_count == 0


@pytest.mark.corpus
def test_the_real_nisp_table_labels_every_speaker(data, tmp_path):
    for file in (data / "labels/nisp").iterdir():
        shutil.copyfile(file, tmp_path / file.name)
    _, *lines = (tmp_path / "total_spkrinfo.list").read_text().splitlines()
    table = read_recordings(tree(tmp_path, [f"M/{line[:8]}_Eng_f_0000.wav" for line in lines]))
    assert traits(table) == ["age", "height", "weight", "shoulder", "waist"]
    assert (len(table), table["gender"].null_count, table["split"].null_count) == (345, 0, 0)
