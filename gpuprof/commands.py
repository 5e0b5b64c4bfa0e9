"""What each command calls."""

import logging
from argparse import Namespace
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from gpuprof import api
from gpuprof.conf.load import configure, load_config
from gpuprof.engine.inputs import Inputs
from gpuprof.engine.loading import open_model
from gpuprof.output.plot import PLOTTED_RECORDINGS
from gpuprof.output.terminal import print_audit, print_profiles

logger = logging.getLogger(__name__)

SOME_ROWS_NOT_OK = 3


def run(arguments: Namespace) -> int:
    """The exit status."""
    return globals()[arguments.command](arguments)


def profile(arguments: Namespace) -> int:
    inputs, config = Inputs.of(arguments.inputs), configure(arguments.overrides)
    job = api.profiling(inputs, arguments.output, arguments.model, config)
    if arguments.output is not None:
        return _summarise(api.deliver(job, arguments.output), arguments)
    table, statuses = job.table()
    print_profiles(table)
    return _summarise(statuses, arguments)


def audit(arguments: Namespace) -> int:
    options = {"model": arguments.model, "overrides": arguments.overrides}
    summary = api.audit(arguments.inputs, arguments.output, **options)
    print_audit(summary, Path(arguments.output, "report.html"))
    return 0 if {*summary["statuses"]} <= {"ok"} else SOME_ROWS_NOT_OK


def extract(arguments: Namespace) -> int:
    options = {"model": arguments.model, "overrides": arguments.overrides}
    return _summarise(api.extract(arguments.inputs, arguments.output, **options), arguments)


def tracks(arguments: Namespace) -> int:
    inputs, config = Inputs.of(arguments.inputs), configure(arguments.overrides)
    job = api.tracking(inputs, arguments.output, arguments.plot, config)
    if arguments.output is not None:
        return _summarise(api.deliver(job, arguments.output), arguments)
    # Only the plot is wanted, so the recordings that it has no room for are not analysed.
    tables: list[pa.Table] = []
    statuses, done = Counter[str](), 0
    while done < len(job.corpus) and (room := PLOTTED_RECORDINGS - statuses["ok"]) > 0:
        some = job.corpus.slice(done, max(room, done - statuses["ok"]))
        table, counted = replace(job, corpus=some, preview=None).table()
        tables, statuses, done = [*tables, table], statuses + counted, done + len(some)
    assert job.preview is not None
    job.preview(tables)
    return _summarise(statuses, arguments)


def train(arguments: Namespace) -> int:
    model = api.train(arguments.inputs, arguments.output, overrides=arguments.overrides)
    return SOME_ROWS_NOT_OK if model.summary["skipped"] else 0


def evaluate(arguments: Namespace) -> int:
    options = {"model": arguments.model, "overrides": arguments.overrides}
    metrics = api.evaluate(arguments.inputs, arguments.output, **options)
    return SOME_ROWS_NOT_OK if metrics["unusable"] else 0


def experiment(arguments: Namespace) -> int:
    if arguments.multirun:
        from gpuprof.evaluation.sweeps.plan import sweep

        return sweep(arguments.inputs, Path(arguments.output), arguments.overrides)
    metrics = api.experiment(arguments.inputs, arguments.output, overrides=arguments.overrides)
    return SOME_ROWS_NOT_OK if metrics["unusable"] else 0


def bench(arguments: Namespace) -> int:
    from gpuprof.benchmarks import node

    names = (next(iter(arguments.inputs), None), arguments.output, arguments.compare)
    corpus, output, compare = (None if name is None else Path(name) for name in names)
    return node.run(corpus, output, compare, load_config(arguments.overrides))


def demo(arguments: Namespace) -> int:
    from gpuprof import demo

    return demo.run(load_config(arguments.overrides))


def fetch(arguments: Namespace) -> int:
    open_model(arguments.model, configure(["device=cpu", *arguments.overrides])).fetch()
    logger.info("The model needs no network from now on.")
    return 0


def _summarise(statuses: Counter[str], arguments: Namespace) -> int:
    unit = "recording" if configure(arguments.overrides).rows == "recording" else "row"
    total = statuses.total()
    counts = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
    logger.info("%s %s%s: %s.", f"{total:,}", unit, "" if total == 1 else "s", counts or "none")
    return 0 if statuses["ok"] == total else SOME_ROWS_NOT_OK
