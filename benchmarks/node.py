"""`gpuprof bench`: checks this node's results, then times it."""

import json
import logging
import resource
import socket
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from gpuprof.audio.arrays import from_array
from gpuprof.audio.pool import DecoderPool
from gpuprof.benchmarks import ceiling, material, node_report, stages
from gpuprof.benchmarks.agreement import Check, agreement, agreement_with_cpu, encoder_agreement
from gpuprof.benchmarks.timing import Rate, hardware, rate, seconds
from gpuprof.conf.schema import Config, FeatureSettings
from gpuprof.corpus.read import read_recordings, sources
from gpuprof.dsp.device import CPU
from gpuprof.dsp.precision import full_precision
from gpuprof.engine.devices.choice import named_gpus, obstacle, resolve_device
from gpuprof.engine.loading import open_extractor, open_model
from gpuprof.engine.products import Extraction, Product, Profiling
from gpuprof.engine.resume import write
from gpuprof.engine.run import Run
from gpuprof.engine.tabulation import Tabulation
from gpuprof.engine.workers.threads import lasting_threads
from gpuprof.errors import UsageError
from gpuprof.features.encoders.files import is_here
from gpuprof.features.extractor import Extractor
from gpuprof.files import atomic
from gpuprof.kernels.cards import usable_gpu
from gpuprof.reference.kalluri import Analysis, analyse, mixture
from gpuprof.units import SAMPLE_RATE, Seconds

logger = logging.getLogger(__name__)

Row = node_report.Row

CHECKED_SECONDS = 25.0
CORPUS_SECONDS = {"cpu": 1200.0, "cuda": 40_000.0}
"""For each core or GPU."""
BEST_SECONDS = {"cpu": 40.0, "cuda": 15_000.0}
DECODED_SECONDS_PER_CORE = 1200.0
CEILING_SECONDS = 5 * 3600.0


@full_precision()
def run(corpus: Path | None, output: Path | None, compare: Path | None, config: Config) -> int:
    """The exit status: 1 if a device disagrees with the reference, and then nothing is timed."""
    if output is not None and output.suffix != ".json":
        raise UsageError(f"bench writes JSON: {output} must end in .json")
    earlier = None if compare is None else node_report.read(compare)
    devices = _devices(config.device)
    name = "all" if len(devices) > 1 else str(devices[0])
    config = replace(config, device=name, overwrite=True, shard=None, pool=None, engine="local")
    clips = material.speech_clips(corpus)
    result: dict[str, Any] = {
        "format": node_report.FORMAT,
        "host": socket.gethostname(),
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "hardware": hardware(),
        "speech": "synthetic" if corpus is None else str(corpus),
        "features": config.features.streams,
        "rates": [],
    }

    logger.info("Checking against the CPU reference.")
    checks, reference = _check(material.filled(clips, CHECKED_SECONDS), devices, config)
    result["checks"] = [
        {"device": device, **asdict(check), "passed": check.passed} for device, check in checks
    ]
    result["passed"] = all(check.passed for _, check in checks)
    node_report.print_checks(result)
    if result["passed"]:
        rows = [_row("reference", "cpu", "kalluri, float64, one core", reference)]
        result["rates"] = rows = [*rows, *_time(clips, devices, config)]
        result["host_ceiling"] = next(row["median"] for row in rows if row["group"] == "ceiling")
        result["peak_host_bytes"] = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        result["limit"], result["busy"] = node_report.limit(rows), node_report.is_busy(rows)
        node_report.print_rates(result, earlier)
        if result["busy"]:
            logger.warning("The timings vary widely: this machine is busy, and they are too low.")
    else:
        logger.error("This node's results disagree with the CPU reference. Do not use it.")
    if output is not None:
        output.parent.mkdir(parents=True, exist_ok=True)
        with atomic(output) as file:
            file.write(json.dumps(result, indent=1).encode())
        if result["passed"]:
            node_report.plot(result, output.with_suffix(".png"))
    return 0 if result["passed"] else 1


def _devices(name: str) -> list[torch.device]:
    """For `auto`, every GPU. One that fails its proof stays, so that it fails a check here."""
    if name == "cpu" or not usable_gpu():
        return [resolve_device(name)]
    gpus = named_gpus("all" if name == "auto" else name)
    return gpus if gpus[-1].index < torch.cuda.device_count() else [resolve_device(name)]


def _has_encoder(settings: FeatureSettings) -> bool:
    return is_here(settings.embedding.encoder, settings.embedding.revision)


def _extractor(config: Config, features: FeatureSettings) -> Extractor:
    return open_extractor(None, replace(config, device="cpu", features=features))


def _check(
    clips: Sequence[np.ndarray], devices: Sequence[torch.device], config: Config
) -> tuple[list[tuple[str, Check]], Rate]:
    """Every device's checks, and the reference's own speed."""
    kalluri = _extractor(config, replace(config.features, streams=FeatureSettings().streams))
    ubm = mixture(kalluri.get_submodule("fstats.ubm"))
    expected: list[Analysis] = []
    with threadpool_limits(1):
        runs = [
            seconds(lambda clip=clip: expected.append(analyse(clip, kalluri.settings, ubm)))  # type: ignore[misc]
            / material.duration([clip])
            for clip in clips
        ]
    jaid = _extractor(config, replace(config.features, streams=["egemaps", "functionals", "voice"]))
    checks = []
    for device in devices:
        if device != CPU and (cause := obstacle(device)):
            logger.error("%s cannot be used, since %s.", device, cause)
            checks.append((str(device), Check("a short clip", 0, 1)))
            continue
        found = agreement(clips, expected, kalluri, device, config.kernels)
        if device != CPU:
            found += agreement_with_cpu(clips, jaid, device)
        if _has_encoder(config.features):
            found.append(encoder_agreement(clips, config.features, device))
        checks += [(str(device), check) for check in found]
    return checks, Rate.of(1, runs)


def _row(group: str, device: object, name: str, speed: Rate, **more: Any) -> Row:
    return {"group": group, "device": str(device), "name": name, **asdict(speed), **more}


def _time(
    clips: Sequence[np.ndarray], devices: Sequence[torch.device], config: Config
) -> Iterator[Row]:
    extractor = _extractor(config, config.features)
    for device in devices:
        logger.info("Timing the stages on %s.", device)
        # As in a run, where each core works on a batch of its own.
        yield from (
            lasting_threads(device, 1).submit(_time_device, clips, extractor, device).result()
        )
        if device != CPU:
            torch.cuda.empty_cache()  # For the GPU's own process, in the runs below.
    logger.info("Timing decoding, the host and whole runs.")
    product = Extraction(extractor, config)
    with TemporaryDirectory(prefix="gpuprof-") as scratch:
        yield from _time_decoding(clips, config, Path(scratch))
        yield from _time_host(clips, product, devices[0], config, Path(scratch))
        yield from _time_runs(clips, product, devices, config, Path(scratch))


@torch.no_grad()
def _time_device(
    clips: Sequence[np.ndarray], extractor: Extractor, device: torch.device
) -> list[Row]:
    timed = {
        "stage": stages.stage_rates(clips, extractor, device),
        "kernel": stages.kernel_rates(clips, extractor.settings.harmonics, device),
    }
    rows = [_row(group, device, *item) for group, rates in timed.items() for item in rates.items()]
    for size, (speed, peak) in stages.batch_rates(clips, extractor, device).items():
        rows.append(_row("batch", device, f"{size:g} s", speed, seconds=size, peak_bytes=peak))
    if _has_encoder(extractor.settings):
        speed = stages.encoder_rate(clips, extractor.settings, device)
        rows.append(_row("encoder", device, "embedding stream, on one core or GPU", speed))
    return rows


def _cores(config: Config) -> int:
    return config.workers or torch.get_num_threads()


def _time_decoding(clips: Sequence[np.ndarray], config: Config, scratch: Path) -> Iterator[Row]:
    wanted = _cores(config) * DECODED_SECONDS_PER_CORE
    with DecoderPool(_cores(config)) as pool:
        for kind, sample_rate in material.FORMATS.items():
            length = material.write_files(clips, scratch / kind, kind, wanted)
            files = list(sources(read_recordings([scratch / kind])))
            speed = rate(partial(_decode, pool, files), length)
            yield _row("decode", "node", f"{kind}, {sample_rate / 1000:g} kHz", speed)


def _decode(pool: DecoderPool, files: list[Any]) -> None:
    deque(pool.map(files), maxlen=0)


def _time_host(
    clips: Sequence[np.ndarray],
    product: Product,
    device: torch.device,
    config: Config,
    scratch: Path,
) -> Iterator[Row]:
    """The first row is the `host_ceiling`."""
    clips, corpus = ceiling.clips_of_one_length(clips), scratch / "ceiling"
    length = material.write_files(clips, corpus, "flac", CEILING_SECONDS)
    profiling = Profiling(open_model("classic", replace(config, device="cpu")), config)
    for name, real in (("features", product), ("profile", profiling)):
        stand_in = ceiling.StandIn(real, clips[0])
        busiest, together = ceiling.host_rates(stand_in, corpus, length, device, config)
        yield _row("ceiling", "node", f"{name}, by the busiest thread", busiest)
        yield _row("ceiling", "node", f"{name}, by all threads together", together)


def _time_runs(
    clips: Sequence[np.ndarray],
    product: Product,
    devices: Sequence[torch.device],
    config: Config,
    scratch: Path,
) -> Iterator[Row]:
    """Waveforms in memory go to one GPU, and files to all."""
    kind, cores = devices[0].type, _cores(config)
    shares = cores if kind == "cpu" else 1
    wanted = CORPUS_SECONDS[kind] * shares
    length = material.write_files(clips, scratch / "corpus", "flac", wanted * len(devices))
    recordings = read_recordings([scratch / "corpus"])
    decoded = [from_array(clip, SAMPLE_RATE) for clip in clips]

    def in_memory(module: Product, seconds: Seconds) -> Rate:
        chosen = material.filled(clips, seconds)
        rows = recordings.slice(0, len(chosen))
        run = Run(module, rows, config, audio=lambda _: islice(cycle(decoded), len(rows)))
        return rate(lambda: deque(run.outcomes(), maxlen=0), material.duration(chosen[: len(rows)]))

    yield _row("whole", "node", "waveforms in memory", in_memory(product, wanted))
    to_file = partial(write, Tabulation(product, recordings, config), scratch / "features.parquet")
    yield _row("whole", "node", "flac files to parquet", rate(to_file, length))
    if _has_encoder(FeatureSettings()):
        speed = in_memory(
            Profiling(open_model("best", config), config), BEST_SECONDS[kind] * shares
        )
        yield _row("encoder", "node", "profile with best, waveforms in memory", speed)
