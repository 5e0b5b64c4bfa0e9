"""Split, train and evaluate."""

from pathlib import Path

from gpuprof.conf.schema import Config
from gpuprof.corpus.read import Corpus, read_labelled
from gpuprof.evaluation.cross_validation import Study
from gpuprof.evaluation.papers.kalluri import with_foreign_ubm
from gpuprof.evaluation.protocol import labels_of, make_split
from gpuprof.evaluation.results import announce, check_results, write_results
from gpuprof.models.dataset import Dataset
from gpuprof.output.destination import make_folder
from gpuprof.scoring.metrics import Json
from gpuprof.training.fit import check_fit


def experiment(inputs: Corpus, output: Path, config: Config) -> Json:
    """Writes the files of `write_results` into `output`, and returns the metrics."""
    study = plan_study(labels_of(read_labelled(inputs, config)), config)
    make_folder(output)
    return announce(write_results(study, study.run(config), config, output), output)


def plan_study(labels: Dataset, config: Config) -> Study:
    """Refuses, before any audio is read, what would fail later."""
    split = make_split(labels, config)
    check_fit(labels, config)
    check_results(labels, config)
    if "foreign_ubm" in config.analyses.run:
        with_foreign_ubm(config)
    return Study(labels, split, config)
