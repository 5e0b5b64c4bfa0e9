"""An audit's folder: measurements that resume and shard as any table, and the four results."""

import json
import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
from filelock import FileLock

from gpuprof.auditing.measuring import Auditing
from gpuprof.auditing.report import headlines, page, problems
from gpuprof.auditing.summary import breakdown_columns, summarise
from gpuprof.auditing.suspects import can_compare
from gpuprof.conf.schema import Config
from gpuprof.corpus.columns import SCHEMA
from gpuprof.engine.inputs import Inputs
from gpuprof.engine.resume import write
from gpuprof.engine.shards import complete_shards, shard_count
from gpuprof.engine.tabulation import Tabulation
from gpuprof.errors import UsageError
from gpuprof.models.model import Model
from gpuprof.output.destination import Output, make_folder, publish, refuse_inputs
from gpuprof.output.tables import write_tables
from gpuprof.scoring.metrics import Json

logger = logging.getLogger(__name__)

TABLE, MANIFEST, REPORT, SUMMARY = "recordings.parquet", "kept.csv", "report.html", "summary.json"
WORK, WHOLE, SHARDS = ".measurements", "all.parquet", "shards.parquet"


def run_audit(
    inputs: Inputs, folder: Path, open_model: Callable[[], Model], config: Config
) -> Json:
    """Returns the summary; or only its own `statuses`, for a shard that others have yet to join."""
    if config.pool:
        logger.info("An audit always pools each speaker's recordings: pool= is unused.")
    for name in (TABLE, MANIFEST, REPORT, SUMMARY):
        refuse_inputs(folder / name, [*inputs.paths, *filter(None, [config.labels])])
    config, corpus = replace(config, pool=None), inputs.labelled(config)
    breakdown_columns(corpus, config)  # A wrong column is refused before the work.
    inputs.with_kept(corpus, config)
    make_folder(folder / WORK)
    product = Auditing(open_model(), config, can_compare(corpus, config.rows))

    def measure(name: str, shard: str | None) -> Counter[str]:
        recordings, audio = corpus.select(SCHEMA.names), inputs.audio if inputs.held else None
        job = Tabulation(product, recordings, replace(config, shard=shard), audio)
        return write(job, folder / WORK / name)

    whole, shards = folder / WORK / WHOLE, folder / WORK / SHARDS
    if config.shard:
        statuses = measure(SHARDS, config.shard)
        try:
            files = complete_shards(shards)
        except UsageError:
            logger.info("Shard %s is done. The last one to finish writes the report.", config.shard)
            return {"statuses": dict(statuses)}
    elif (count := shard_count(shards)) and not (config.overwrite or whole.exists()):
        for index in range(count):
            measure(SHARDS, f"{index}/{count}")
        files = complete_shards(shards)
    else:
        measure(WHOLE, None)
        files = [whole]
    names = [path.rstrip("/") for path in inputs.paths] or ["recordings in memory"]
    title = f"Audit of {names[0]}{' and others' if names[1:] else ''}"
    with FileLock(folder / WORK / "lock"):  # Two shards may finish at once.
        return conclude(files, corpus, product.compute, config, folder, title)


def _measurements(path: Path) -> pa.Table:
    import pyarrow.parquet as pq

    with path.open("rb") as file:
        table = pq.ParquetFile(file)
        groups = [table.read_row_group(number) for number in range(table.num_row_groups)]
    return pa.concat_tables(groups or [table.schema_arrow.empty_table()]).replace_schema_metadata()


def conclude(
    files: list[Path], corpus: pa.Table, model: Model, config: Config, folder: Path, title: str
) -> Json:
    """Writes the results of these measurements. `summary.json` is last, and marks them whole."""
    audit = summarise(pa.concat_tables(map(_measurements, files)), corpus, model, config)
    overwrite = config.overwrite
    output = Output(folder / TABLE, overwrite)
    with output.locked(), output.replacing() as file:
        write_tables([audit.recordings], file, ".parquet", False)
    publish(folder / MANIFEST, audit.kept, overwrite)
    publish(folder / REPORT, page(audit, title), overwrite)
    audit.summary |= {"headlines": headlines(audit.summary), "problems": problems(audit)}
    publish(folder / SUMMARY, json.dumps(audit.summary, indent=1, allow_nan=False), overwrite)
    return audit.summary
