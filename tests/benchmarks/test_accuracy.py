import pandas as pd
import pytest
import soundfile

from gpuprof.benchmarks import accuracy
from gpuprof.dsp.synthesis import population, utterance
from gpuprof.evaluation import analyses, trial


def test_every_recording_is_estimated_once_by_a_model_that_never_heard_its_speaker(
    tmp_path, monkeypatch, capsys
):
    rows = []
    for number, person in enumerate(population(10) * 2):
        soundfile.write(
            tmp_path / f"{number}.wav", utterance(person.voice, 1, number).samples, 16_000
        )
        rows.append(
            [f"{number}.wav", f"s{number % 10}", person.gender, person.age, "ab"[number % 10 > 6]]
        )
    manifest = tmp_path / "corpus.csv"
    pd.DataFrame(rows, columns=["path", "speaker", "gender", "age", "corpus"]).to_csv(
        manifest, index=False
    )
    predict = trial.predict

    def unheard(model, dataset):
        assert not model.known_speakers(dataset.rows["speaker"].to_pylist())
        return predict(model, dataset)

    monkeypatch.setattr(trial, "predict", unheard)
    settings = ["system=fusion", "system.fusion.streams=[formants]", "system.augment=1"]
    accuracy.main(
        [str(manifest), *settings, "--leave-out", "b", "-o", str(tmp_path / "all.parquet")]
    )
    estimates = pd.read_parquet(tmp_path / "all.parquet")
    clean = estimates.query("test == 'folds' and variant == 'clean'")
    assert len(clean) == clean.row.nunique() == 20
    assert list(estimates.query("test == 'left out'").corpus) == ["b"] * 6
    assert [shares.sum() for shares in clean.bands] == pytest.approx([1] * 20, abs=1e-4)
    assert set(estimates.variant) == {"clean", analyses.MIXED, *analyses.CONDITIONS}
    assert str(round((clean.predicted - clean.true).abs().mean(), 3)) in capsys.readouterr().out
