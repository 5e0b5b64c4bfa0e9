"""A stored model against the labels of speakers it has never heard."""

from pathlib import Path

import numpy as np

from gpuprof.conf.schema import Config
from gpuprof.corpus.read import Corpus, read_labelled
from gpuprof.corpus.splits import Sides
from gpuprof.engine.loading import open_model
from gpuprof.errors import UsageError
from gpuprof.evaluation.cross_validation import Study
from gpuprof.evaluation.leaks import refuse_training_data
from gpuprof.evaluation.protocol import NOBODY, Split, labels_of, own_fold
from gpuprof.evaluation.results import announce, check_results, write_results
from gpuprof.models.model import Model
from gpuprof.models.store import is_bundled, locate
from gpuprof.output.destination import make_folder
from gpuprof.scoring.metrics import Json

WITHOUT_TRAINING = ("labels", "subgroups", "duration", "conditions")


def evaluate(inputs: Corpus, model: str | Path | Model, output: Path, config: Config) -> Json:
    """Tests the corpus's test side, or all of it if it has none or `config.folds` is set.

    Writes the files that `experiment` does, and returns the metrics.
    """
    if others := [name for name in config.analyses.run if name not in WITHOUT_TRAINING]:
        raise UsageError(f"the analysis {others[0]} trains models: run it with `experiment`")
    if isinstance(model, Model):
        name, bundled = "in memory", False
    else:
        bundled = is_bundled(model)
        name = locate(model).name if bundled else str(model)
    model = open_model(model, config)
    recordings = read_labelled(inputs, config, {t: model.classes.get(t, []) for t in model.traits})
    if own := own_fold(recordings) if config.folds is None else None:
        recordings = recordings.take(own.test)
    labels = labels_of(recordings)
    refuse_training_data(model, name, bundled, recordings)
    if not {*model.traits} & {*labels.traits, *labels.classes} and np.isnan(labels.female).all():
        raise UsageError(
            f"the model {name} estimates {', '.join(['gender', *model.traits])}, and the corpus "
            "has none of these labels"
        )
    check_results(labels, config)
    model.fetch()
    make_folder(output)
    study = Study(labels, Split([Sides(NOBODY, NOBODY, labels.numbers)], bool(own)), config, model)
    return announce(write_results(study, study.run(config), config, output, name), output)
