"""Runs every command and Python block of the walk-throughs, on synthetic voices."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
import soundfile
from praatio import textgrid

from gpuprof.cli import main
from gpuprof.dsp.synthesis import population, utterance

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
SMALL = ["features.fstats.components=4", "features.fstats.iterations=2", "system.svr.folds=2"]
RESULTS = {
    "audit": ["audit/report.html", "features.parquet"],
    "features": ["egemaps.csv", "voice.tsv", "vowels.csv", "anna.png", "frames.csv"],
    "training": ["my-model/model.json", "sweep/report.html", "kalluri/report.html"],
    "cluster": ["profiles.parquet", "audit/report.html"],
}


def write_corpus(count):
    """As the guides describe it, and the same recordings laid out as TIMIT."""
    people, table = [], []
    grid = textgrid.Textgrid()
    grid.addTier(textgrid.IntervalTier("phones", [(0.3, 1.0, "a")], 0, 1.5))
    for number, person in enumerate(population(count, 5)):
        name, sex = "anna" if number == 0 else f"p{number}", person.gender[0].upper()
        code, side = f"AA{chr(65 + number)}0", "TST" if number >= count - 4 else "TRN"
        for path in (f"speech/{name}/1.wav", f"TIMIT/DR1/{sex}{code}/SA1.WAV"):
            Path(path).parent.mkdir(parents=True)
            soundfile.write(path, utterance(person.voice, 1.5, number).samples, 16_000)
        Path(f"grids/{name}").mkdir(parents=True)
        grid.save(f"grids/{name}/1.TextGrid", "long_textgrid", True)
        labels = {trait: getattr(person, trait) for trait in ("gender", "age", "height")}
        people.append({"speaker": name, **labels, "accent": ["north", "south"][number % 2]})
        feet, inches = divmod(round(person.height / 2.54), 12)
        table.append(f"{code} {sex} 1 {side} 01/01/86 01/01/{40 + number} {feet}'{inches}\"")
    Path("TIMIT/SPKRINFO.TXT").write_text("\n".join(table))
    (rows := pd.DataFrame(people)).to_csv("people.csv", index=False)
    rows.assign(path="speech/" + rows.speaker + "/1.wav").to_csv("clips.csv", index=False)


@pytest.mark.parametrize(
    "guide",
    [
        pytest.param(page, id=page.stem, marks=[pytest.mark.slow] * (page.stem == "training"))
        for page in sorted((ROOT / "docs/guides").glob("*.md"))
    ],
)
def test_a_walk_through_runs_as_written(guide, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_corpus(16 if guide.stem == "training" else 3)
    for kind, block in re.findall(r"```(sh|python)\n(.*?)```", guide.read_text(), re.S):
        if kind == "python":
            exec(block, {})
            continue
        array = re.search(r"--array=0-(\d+)", block)
        for task in range(int(array[1]) + 1 if array else 1):
            for line in block.replace("$SLURM_ARRAY_TASK_ID", str(task)).splitlines():
                if words := shlex.split(line, comments=True):
                    trains = words[1] in ("train", "experiment")
                    assert main([*words[1:], *SMALL * trains]) == 0, line
    assert all(Path(name).exists() for name in RESULTS[guide.stem])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
