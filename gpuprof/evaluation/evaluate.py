"""A stored model against the labels of speakers it has never heard."""

from pathlib import Path

import numpy as np

from gpuprof.conf.schema import Config
from gpuprof.corpus.people import name_speakers
from gpuprof.corpus.read import Corpus, read_labelled
from gpuprof.corpus.splits import Sides
from gpuprof.dsp.precision import full_precision
from gpuprof.engine.devices.choice import resolve_device
from gpuprof.errors import UsageError
from gpuprof.evaluation.estimates import GROUPS, Baselines, constant_guess
from gpuprof.evaluation.outputs import make_folder
from gpuprof.evaluation.splits import (
    Split,
    is_bundled,
    labels_of,
    own_fold,
    training_recordings,
    training_speakers,
)
from gpuprof.evaluation.study import Study, announce
from gpuprof.evaluation.trial import Fitted, Trial
from gpuprof.models.model import Model
from gpuprof.models.store import load_model, locate

WITHOUT_TRAINING = ("labels", "subgroups", "duration")


@full_precision()
def evaluate(inputs: Corpus, model: str | Path, output: str | Path, config: Config) -> int:
    """Tests the corpus's test side, or all of it if it has none or `config.folds` is set.

    Writes the files that `experiment` does, and returns the exit status.
    """
    if others := [name for name in config.analyses.run if name not in WITHOUT_TRAINING]:
        raise UsageError(f"the analysis {others[0]} trains models: run it with `experiment`")
    recordings = read_labelled(inputs, config)
    own = own_fold(recordings) if config.folds is None else None
    if own:
        recordings = recordings.take(own.test)
    labels = labels_of(recordings)
    stored = load_model(model, resolve_device(config.device))
    name = locate(model).name if is_bundled(model) else str(model)
    if heard := training_speakers(stored, model, recordings):
        raise UsageError(
            f"{name_speakers(heard)} in the training data of the model {name}: evaluate it on "
            "other speakers, or rename them if they are other people"
        )
    if copies := training_recordings(stored, recordings):
        raise UsageError(
            f"the model {name} was trained on {len(copies):,} of these recordings, such as "
            f"{copies[0]}: evaluate it on other speakers"
        )
    if not set(stored.traits) & set(labels.traits) and np.isnan(labels.female).all():
        raise UsageError(
            f"the model {name} estimates {', '.join(['gender', *stored.traits])}, and the corpus "
            "has none of these labels"
        )
    stored.fetch()
    make_folder(Path(output))

    none = np.zeros(0, dtype=int)
    fold = Sides(none, none, np.arange(len(recordings)))
    study = Study(recordings, Split([fold], labels.groups, bool(own)), stored.extractor, config)
    trial = Trial(recordings, fold, config, Fitted(stored.extractor, stored.system))
    study.add(trial, Baselines(constant_guess(study.truth, fold.test, _training_means(stored))))
    description = (
        f"A stored model, trained on {stored.summary['speakers']:,} other speakers, on "
        f"{'the test side of the corpus' if own else 'the whole corpus'}."
    )
    return announce(study.write(Path(output), description, {}, name), Path(output))


def _training_means(model: Model) -> dict[str, dict[str, float]]:
    keys = {group: "mean" if group == "all" else f"mean_{group}" for group in GROUPS}
    return {
        trait: {group: summary[key] for group, key in keys.items() if summary[key] is not None}
        for trait, summary in model.summary["traits"].items()
    }
