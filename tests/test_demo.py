import re

from gpuprof.cli import main


def test_the_demo_learns_height_and_says_that_its_voices_are_synthetic(
    capsys, tmp_path, monkeypatch
):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert main(["demo"]) == 0
    printed = capsys.readouterr().out
    error, guess = re.search(r"height: mean error (\S+) cm.* gives (\S+)", printed).groups()
    assert float(error) < float(guess) / 2
    assert "synthetic" in printed
    for finding in ("is noisy", "is clipped", "is the same sound", "labelled with a gender"):
        assert finding in printed
