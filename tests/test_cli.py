import csv
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import soundfile

import gpuprof
from gpuprof.cli import COMMANDS, main, parse
from gpuprof.conf.load import check_keys
from gpuprof.conf.meanings import settings
from gpuprof.engine.run import Run
from tests.clips import PEOPLE, clip, write_clips


@pytest.fixture(autouse=True)
def in_a_folder_of_clips(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_clips(tmp_path / "clips", 3, broken=[1])


def imported_by(*words):
    script = "import sys; from gpuprof.cli import main; main(); print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", script, *words], capture_output=True, check=True)
    return set(run.stdout.decode().splitlines()[-1].split())


def test_help_imports_nothing_heavy():
    assert not imported_by("--help") & {"torch", "numpy", "pyarrow", "hydra", "rich"}


def test_profiling_one_clip_imports_only_what_it_needs():
    imported = imported_by("profile", "clips/00.wav", "--model", "classic")
    assert "numba" in imported
    assert not imported & {"sklearn", "matplotlib", "transformers", "hydra", "av", "ray"}


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(command, capsys):
    assert main([command, "--help"]) == 0
    text = capsys.readouterr().out
    assert f"usage: gpuprof {command}" in text
    for example in re.findall(r"^  gpuprof (.*)", text.partition("examples:")[2], re.M):
        check_keys(parse(shlex.split(example)).overrides)
    assert all(f"\n  {key}" in text for key in COMMANDS[command].settings)
    assert ("audit.min_snr=10" in text) == (command == "audit")


def test_every_setting_is_listed_with_a_meaning(capsys):
    assert all(meaning for _, _, meaning in settings())
    assert main(["settings", "pitch"]) == 0
    listed = capsys.readouterr().out
    assert "features.voice.floor=75" in listed
    assert "workers" not in listed


def test_options_and_settings_may_be_spelt_either_way():
    words = "profile a.wav --device cpu --overwrite b.wav --min-speech=1 model=classic"
    given = parse(words.split())
    assert given.overrides == ["device=cpu", "overwrite=true", "min_speech=1"]
    assert (given.inputs, given.model) == (["a.wav", "b.wav"], "classic")


def test_a_setting_that_the_features_ignore_is_a_warning_with_the_right_one(capsys):
    for section, warned in (("pitch", True), ("voice", False)):
        main(["extract", "clips/00.wav", "-o-", "features=voice", f"features.{section}.floor=50"])
        assert ("Did you mean features.voice.floor?" in capsys.readouterr().err) == warned


def test_stdout_and_tsv_hold_what_a_csv_does(capsys):
    for output in ("a.csv", "a.tsv", "-"):
        assert main(["extract", "clips", "--features", "fstats", "-o", output]) == 3
    assert capsys.readouterr().out == Path("a.csv").read_text()
    with open("a.csv") as commas, open("a.tsv") as tabs:
        assert [*csv.reader(tabs, delimiter="\t")] == [*csv.reader(commas)]


def test_a_plot_needs_no_table_and_has_formants_only_where_there_is_voice():
    assert main(["tracks", "clips/00.wav", "--plot", "a.svg"]) == 0
    voiced = gpuprof.tracks("clips/00.wav").dropna(subset=["f0", "f1"])
    points = re.findall(r"<use [^>]*fill: #d55e00", Path("a.svg").read_text())
    assert len(points) == len(voiced) + 1  # And one in the legend.


def test_profile_prints_a_table_and_counts_statuses_on_stderr(capsys):
    assert main(["profile", "clips", "--model", "classic"]) == 3
    out, err = capsys.readouterr()
    assert [line.split()[1] for line in out.splitlines()] == ["status", "ok", "unreadable", "ok"]
    assert "3 recordings: 2 ok, 1 unreadable." in err


def test_a_clean_run_exits_with_0_and_keeps_stdout_empty(capsys):
    assert main(["profile", "clips/00.wav", "-o", "p.jsonl", "--model", "classic"]) == 0
    assert capsys.readouterr().out == ""
    with open("p.jsonl") as file:
        assert json.load(file)["gender"] in ("female", "male")


def test_any_name_on_disk_is_a_path_and_stays_text_in_a_csv():
    names = ["=1+1.wav", "device=cpu", "a,b [1].wav", "${x}.wav", "日本語.wav", "-x.wav"]
    for name in names:
        soundfile.write(name, clip(0), 16_000, format="WAV")
    assert main(["extract", "features=formants", "-o", "t.csv", "--", *names]) == 0
    with open("t.csv", encoding="utf-8-sig") as file:
        paths = [row["path"] for row in csv.DictReader(file)]
    assert paths == ["'=1+1.wav", *names[1:5], "'-x.wav"]


def test_inputs_options_and_settings_come_in_any_order():
    arguments = parse(["extract", "seed=1", "a.wav", "-o", "t.csv", "d/k=v.wav", "features=voice"])
    assert arguments.inputs == ["a.wav", "d/k=v.wav"]
    assert arguments.overrides == ["seed=1", "features=voice"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "COMMAND"),
        ("profil clips", "invalid choice"),
        ("profile", "an input is needed"),
        ("profile a=b.wav", "no such file: a=b.wav"),
        ("demo clips", "unexpected argument"),
        ("extract clips", "-o/--output"),
        ("extract clips -o t.xlsx", "must end in"),
        ("extract clips -o t.csv devise=cpu", "Did you mean device"),
        ("extract clips -o t.csv features=formants pool=speaker", "profile only"),
        ("extract clips -o clips/00.wav/t.csv features=formants", "cannot write"),
        ("train clips -o model shard=0/2", "shard= is for profile"),
        ("profile clips --model nowhere", "not a model"),
        ("tracks clips -o t.csv --plot clips/00.wav", "must end in .png"),
    ],
)
def test_bad_usage_exits_with_2_and_says_why(words, message, capsys):
    assert main(words.split()) == 2
    assert message in capsys.readouterr().err


def test_train_stores_a_model_and_reports_a_skipped_file(tmp_path):
    write_clips(tmp_path / "clips", len(PEOPLE), broken=[1])
    rows = "".join(f"{n:02}.wav,s{n},{person.age:.0f}\n" for n, person in enumerate(PEOPLE))
    (tmp_path / "a,b=c.csv").write_text(f"path,speaker,age\n{rows}")
    words = "train clips -o model labels=a,b=c.csv system.members=[formants]"
    assert main(words.split()) == 3
    assert main(["fetch", "--model", "model"]) == 0
    assert main(["profile", "clips/00.wav", "--model", "model"]) == 0


def test_a_file_name_cannot_move_the_cursor(tmp_path, capsys):
    (tmp_path / "clips/00.wav").rename("a\x1b[2J\n.wav")
    main(["profile", "a\x1b[2J\n.wav", "--model", "classic"])
    assert capsys.readouterr().out.splitlines()[1].startswith("a\\x1b[2J\\n.wav")


def test_ctrl_c_exits_with_1_and_says_how_to_go_on(monkeypatch, capsys):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Run, "outcomes", interrupted)
    assert main(["tracks", "clips", "-o", "t.csv"]) == 1
    assert "the same command goes on" in capsys.readouterr().err


def test_tracks_draws_a_picture(tmp_path):
    (tmp_path / "clips/00.wav").rename("clips/$\\bad{math$.wav")
    assert main(["tracks", "clips", "-o", "t.parquet", "--plot", "plots/t.png"]) == 3
    assert (tmp_path / "plots/t.png").read_bytes().startswith(b"\x89PNG")


def test_a_picture_alone_goes_past_recordings_that_fail(tmp_path):
    write_clips(tmp_path / "many", 8, broken=range(7))
    assert main(["tracks", "many", "--plot", "t.svg"]) == 3
    assert "07.wav" in (tmp_path / "t.svg").read_text()


def test_a_terminal_gets_a_progress_bar(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    main(["tracks", "clips", "-o", "t.csv"])
    assert "3/3" in capsys.readouterr().err
