import json
import os
import re
import subprocess
import sys
from dataclasses import MISSING, fields
from pathlib import Path

import numpy as np
import pytest
import torch

from gpuprof.errors import GpuprofError, UsageError
from gpuprof.models import store
from gpuprof.models.encoding import PARTS
from gpuprof.models.model import checksum
from gpuprof.models.store import load_extractor, load_model, save_model
from tests.models.helpers import JAID, model_of, outputs, people, small_model, with_traits


@pytest.fixture
def folder(tmp_path):
    save_model(small_model(), tmp_path / "model")
    return tmp_path / "model"


def edit(folder, change, signed=False):
    index = json.loads((folder / "model.json").read_text())
    change(index)
    if signed:
        tensors = (folder / index["tensors"]).read_bytes()
        index["checksum"] = checksum([index["summary"], index["model"]], tensors)
    (folder / "model.json").write_text(json.dumps(index))


def tensors_of(folder):
    (path,) = folder.glob("*.safetensors")
    return path


@pytest.mark.parametrize("name", ["kalluri", "jaid"])
def test_a_stored_model_gives_the_same_estimates_on_any_device(name, tmp_path, device):
    dataset = people(40, JAID) if name == "jaid" else people(40)
    awkward = dict.fromkeys(["tensor", "größe.cm/2"], dataset.traits["age"])
    model = model_of(with_traits(dataset, **awkward), name=name)
    save_model(model, tmp_path)
    loaded = load_model(tmp_path, device)
    values = loaded.estimate(dataset.tensors(device), torch.full((120,), 3.0, device=device))
    assert loaded.summary == model.summary
    assert loaded.fingerprint() == model.fingerprint()
    for column, expected in outputs(model, dataset).items():
        assert torch.allclose(values[column].cpu(), expected, atol=1e-3)


def test_the_extractor_comes_back_with_its_settings_and_ubm(folder):
    extractor, original = load_extractor(folder / "model.json"), small_model().extractor
    assert extractor.settings == original.settings
    assert extractor.streams["fstats"].fingerprint() == original.streams["fstats"].fingerprint()


def test_predicting_imports_neither_scikit_learn_nor_cuml(folder):
    script = (
        "import sys, torch; from gpuprof.models.store import load_model;"
        "model = load_model(sys.argv[1]);"
        "values = {n: torch.ones(1, s.width) for n, s in model.extractor.streams.items()};"
        "model.estimate(values, torch.ones(1));"
        "print({'sklearn', 'cuml'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, folder], text=True) == "set()\n"


@pytest.mark.parametrize("name", ["kalluri", "jaid", "fusion"])
def test_a_model_in_format_1_still_opens_and_gives_its_estimates(name):
    stored = Path(__file__).parent / "format-1"
    case = json.loads((stored / "expected.json").read_text())[name]
    features = {stream: torch.tensor(rows) for stream, rows in case["features"].items()}
    values = load_model(stored / name).estimate(features, torch.full((2,), 3.0))
    for column, expected in case["estimates"].items():
        assert np.allclose(values[column], expected, atol=1e-3)


def flip_a_byte(folder):
    content = bytearray(tensors_of(folder).read_bytes())
    content[-5] ^= 1
    tensors_of(folder).write_bytes(content)


@pytest.mark.parametrize(
    "damage",
    [
        flip_a_byte,
        lambda folder: tensors_of(folder).write_bytes(tensors_of(folder).read_bytes()[:999]),
        lambda folder: tensors_of(folder).unlink(),
        lambda folder: (folder / "model.json").write_bytes(b""),
        lambda folder: (folder / "model.json").write_bytes(b'{"format": \xff'),
        lambda folder: edit(folder, lambda index: index.pop("model")),
        lambda folder: edit(folder, lambda index: index["summary"].pop("speaker_digests")),
        lambda folder: edit(folder, lambda index: index.update(format_version="one")),
        lambda folder: edit(folder, lambda index: index.update(tensors="../other.safetensors")),
        lambda folder: edit(folder, lambda i: i["model"]["features"]["harmonics"].update(order=60)),
        lambda folder: edit(
            folder, lambda i: i["model"]["predictor"].update(part="store.Path"), True
        ),
    ],
)
def test_a_damaged_model_is_refused_and_can_be_replaced(folder, damage):
    damage(folder)
    with pytest.raises(UsageError, match=r"the model in .*model is damaged"):
        load_model(folder)
    save_model(small_model(), folder)
    assert load_model(folder).traits == ["age"]


def test_a_newer_model_asks_for_an_upgrade(folder):
    edit(folder, lambda index: index["model"]["features"].update(new=1), signed=True)
    with pytest.raises(UsageError, match="needs the setting 'new': upgrade"):
        load_model(folder)
    edit(folder, lambda index: index.update(format_version=3))
    with pytest.raises(UsageError, match=r"newer format version 3.*upgrade"):
        load_model(folder)


def test_a_setting_added_since_takes_its_default(folder):
    edit(folder, lambda index: index["model"]["features"].pop("voice"), signed=True)
    assert load_model(folder).extractor.settings == small_model().extractor.settings


def test_other_line_endings_do_not_count_as_damage(folder):
    (folder / "model.json").write_bytes(
        (folder / "model.json").read_bytes().replace(b"\n", b"\r\n")
    )
    assert load_model(folder).fingerprint() == small_model().fingerprint()


def test_a_wrong_name_lists_the_bundled_models(folder, monkeypatch):
    monkeypatch.setattr(store, "BUNDLED", folder.parent)
    assert load_model("model").traits == ["age"]
    with pytest.raises(UsageError, match=r"no such folder\. The bundled models are model"):
        load_model("modle")
    with pytest.raises(UsageError, match=r"it has no model\.json"):
        load_model(folder.parent)


@pytest.mark.parametrize("name", ["thesis.txt", "model.json"])
@pytest.mark.parametrize("text", ['{"layers": 3}', "[]", "words"])
def test_a_folder_that_is_not_a_model_is_left_alone(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    for destination in (tmp_path, tmp_path / name, tmp_path / name / "below"):
        with pytest.raises(UsageError, match=r"is not a (model|folder)"):
            save_model(small_model(), destination)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, text)]


def test_replacing_a_model_keeps_the_other_files_in_its_folder(folder):
    (folder / "notes.txt").write_text("mine")
    other = model_of(people(6))
    save_model(other, folder)
    assert load_model(folder).fingerprint() == other.fingerprint()
    assert sorted(path.suffix for path in folder.iterdir()) == [".json", ".safetensors", ".txt"]


@pytest.mark.parametrize("writes", [0, 1])
def test_a_failed_save_leaves_the_old_model(folder, monkeypatch, writes):
    outcomes = iter([None] * writes)

    def fill_up(descriptor):
        if next(outcomes, "full"):
            raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", fill_up)
    with pytest.raises(GpuprofError, match="No space left"):
        save_model(model_of(people(6)), folder)
    assert load_model(folder).fingerprint() == small_model().fingerprint()


@pytest.mark.parametrize("name", ["jaid", "fusion"])
def test_a_model_in_format_1_is_saved_in_format_2_with_tags_that_name_no_module(name, tmp_path):
    name = Path(__file__).parent / "format-1" / name
    save_model(load_model(name), tmp_path)
    text = (tmp_path / "model.json").read_text()
    assert json.loads(text)["format_version"] == 2
    assert {"system", "all_ages"} & set(re.findall(r'"part": "(.*)"', text))
    assert not re.search(r'"part": ".*\.', text)
    assert load_model(tmp_path).fingerprint() == load_model(name).fingerprint()


def test_the_tags_and_fields_of_format_2_stay():
    stored = json.loads((Path(__file__).parent / "format-2.json").read_text())
    for tag, names in stored.items():
        now = {field.name: field for field in fields(PARTS[tag])}
        assert set(names) <= set(now)
        for added in (now[name] for name in set(now) - set(names)):
            assert (added.default, added.default_factory) != (MISSING, MISSING)
