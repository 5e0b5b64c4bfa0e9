"""Gathers what each fold found, and writes it up. `evaluate` and `experiment` share this."""

import json
import logging
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa

from gpuprof.conf.evaluation import ANALYSES
from gpuprof.conf.schema import Config
from gpuprof.engine.cache import cached_collect
from gpuprof.engine.fingerprint import digest, recording_keys
from gpuprof.errors import UsageError
from gpuprof.evaluation import jaid, kalluri, outputs, report
from gpuprof.evaluation.correlations import correlate
from gpuprof.evaluation.estimates import Baselines, Estimates, merge
from gpuprof.evaluation.labels import describe_labels, subgroup_errors
from gpuprof.evaluation.metrics import Json, score
from gpuprof.evaluation.page import Section, render
from gpuprof.evaluation.papers import beside_paper, is_full_timit
from gpuprof.evaluation.splits import Split, truth_of
from gpuprof.evaluation.trial import Trial
from gpuprof.evaluation.wording import findings, verdict
from gpuprof.features.extractor import Extractor

logger = logging.getLogger(__name__)

COMPARISONS = kalluri.COMPARISONS | jaid.COMPARISONS


class Study:
    """Args:
    common: the streams that all folds share. They are extracted here, for every row at once.
    """

    def __init__(
        self, recordings: pa.Table, split: Split, common: Extractor, config: Config
    ) -> None:
        self.recordings, self.split, self.config = recordings, split, config
        self.truth = truth_of(recordings)
        self.statuses, _ = cached_collect(
            recordings, common if config.cache else common.only([]), config
        )
        self.ok = np.array(self.statuses["status"].to_pylist()) == "ok"
        if not self.ok[split.tested].any():
            first = self.statuses.take(split.tested[:1]).to_pylist()[0]
            raise UsageError(
                "no test recording can be used; the first is {path}: {status}: {detail}".format(
                    **first
                )
            )
        self.estimates: list[Estimates] = []
        self.baselines: list[Baselines] = []
        self.variants: dict[str, dict[str, list[Estimates]]] = defaultdict(dict)
        self.correlations: tuple[Json, Section] | None = None

    def add(self, trial: Trial, baselines: Baselines) -> None:
        """Runs one fold: the system itself, then each analysis."""
        self.estimates.append(trial.estimate(trial.main))
        self.baselines.append(baselines)
        for analysis in dict.fromkeys(self.config.analyses.run):
            if analysis in COMPARISONS:
                logger.info("Analysis: %s", analysis)
                for name, estimates in COMPARISONS[analysis].variants(trial).items():
                    self.variants[analysis].setdefault(name, []).append(estimates)
            elif analysis == "correlations" and self.correlations is None:
                self.correlations = correlate(trial.training(self.config.system)[1])

    def write(self, output: Path, description: str, extra: Json, model: str | None = None) -> Json:
        """Writes the four files and returns the metrics, of which `extra` becomes a part."""
        config, truth, estimates = self.config, self.truth, merge(self.estimates)
        medians = [each.median for each in self.baselines if each.median]
        baselines = Baselines(
            merge([each.mean for each in self.baselines]), merge(medians) if medians else None
        )
        scores = score(truth, estimates, baselines, config.seed)
        if not any(scores.values()):
            raise UsageError("no usable test recording has a label that the model estimates")
        analyses = self._analyses(estimates, baselines)
        metrics = {
            "format": outputs.FORMAT,
            "verdict": verdict(scores["traits"]),
            "cautions": self._cautions(),
            "protocol": self._protocol(description),
            "unusable": Counter(self.statuses.filter(~self.ok)["status"].to_pylist()),
            "not_estimated": [trait for trait in truth.traits if trait not in scores["traits"]],
            **scores,
            **extra,
            "analyses": {name: data for name, (data, _) in analyses.items()},
        }

        sections = [
            report.trait_section(trait, by_mode, truth, estimates)
            for trait, by_mode in scores["traits"].items()
        ]
        if scores["gender"]:
            sections.append(report.gender_section(scores["gender"]))
        if config.analyses.paper and self.split.own and is_full_timit(self.recordings):
            sections.insert(0, beside_paper(config.analyses.paper, metrics["analyses"]))
        settings = outputs.describe_settings(config, model)
        sections += [section for _, section in analyses.values()] + [report.closing(settings)]
        subject = f"The {config.system.name} system" if model is None else f"The model {model}"
        corpora = ", ".join(map(str, self.recordings["corpus"].unique().to_pylist()))
        files = {
            "config.yaml": settings,
            "predictions.csv": self._predictions(estimates, baselines),
            "report.html": render(f"{subject} on {corpora}", report.opening(metrics), sections),
            outputs.METRICS: json.dumps(metrics, indent=1, allow_nan=False) + "\n",
        }
        for name, content in files.items():
            outputs.publish(output / name, content, config.overwrite)
        return metrics

    def _analyses(
        self, estimates: Estimates, baselines: Baselines
    ) -> dict[str, tuple[Json, Section]]:
        truth, split = self.truth, self.split
        train = split.folds[0].train if split.own and len(split.folds[0].train) else None
        sides = (
            {"all": split.tested} if train is None else {"training": train, "test": split.tested}
        )
        found = {}
        for name in (name for name in ANALYSES if name in self.config.analyses.run):
            if name in COMPARISONS:
                variants = {key: merge(folds) for key, folds in self.variants[name].items()}
                found[name] = COMPARISONS[name].present(
                    truth, variants, baselines, self.config.seed
                )
            elif name == "labels":
                found[name] = describe_labels(truth, sides)
            elif name == "subgroups":
                found[name] = subgroup_errors(truth, estimates, baselines, train)
            elif self.correlations:
                found[name] = self.correlations
        return {name: result for name, result in found.items() if result[0]}

    def _protocol(self, description: str) -> Json:
        tested = self.split.tested[self.ok[self.split.tested]]
        return {
            "description": description,
            "split": "corpus" if self.split.own else "folds",
            "folds": len(self.split.folds),
            "split_digest": digest([fold.test.tolist() for fold in self.split.folds]),
            "test_recordings": len(tested),
            "test_speakers": len(np.unique(self.truth.speakers[tested])),
        }

    def _cautions(self) -> list[str]:
        """Signs of a leak that names of speakers cannot show."""
        cautions = []
        if unnamed := self.recordings["speaker"].null_count:
            cautions.append(
                f"{unnamed:,} recordings name no speaker, so nothing can confirm that their "
                "speakers were unheard in training. Add a speaker column."
            )
        keys = np.array(recording_keys(self.recordings), dtype=object)
        copies = 0
        for fold in self.split.folds:
            heard = set(keys[fold.train[self.ok[fold.train]]]) - {None}
            copies += sum(key in heard for key in keys[fold.test])
        if copies:
            cautions.append(
                f"{copies:,} test recordings are exact copies of training recordings under "
                "another speaker's name, so these errors are too low."
            )
        return cautions

    def _predictions(self, estimates: Estimates, baselines: Baselines) -> pa.Table:
        """Every test recording, and any other that could not be used."""
        folds = np.zeros(len(self.ok), dtype=int)
        for number, fold in enumerate(self.split.folds, start=1):
            folds[fold.test] = number
        names = self.statuses.append_column("speaker", self.recordings["speaker"])
        names = names.append_column("fold", pa.array(folds, mask=folds == 0))
        table = outputs.predictions_table(names, self.truth, estimates, baselines.mean)
        return table.filter((folds > 0) | ~self.ok)


def announce(metrics: Json, output: Path) -> int:
    """Logs the findings, and returns the exit status."""
    for sentence in (*metrics["verdict"], *metrics["cautions"]):
        logger.warning("%s", sentence)
    for sentence in findings(metrics):
        logger.info("%s", sentence)
    logger.info("Wrote %s", output / "report.html")
    return outputs.exit_status(metrics)
