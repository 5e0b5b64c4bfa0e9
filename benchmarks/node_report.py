"""A node check's result as text and as a plot, and its comparison with an earlier one."""

import json
from pathlib import Path
from typing import Any

from gpuprof.benchmarks.timing import Rate, print_table
from gpuprof.errors import UsageError
from gpuprof.files import atomic

Result = dict[str, Any]
Row = dict[str, Any]

FORMAT = 1
NOTABLE_CHANGE = 0.1
BUSY_SPREAD, BUSY_SHARE = 0.1, 1 / 3
"""On a busy machine, at least that share of the timings has more than that spread."""
TITLES = {
    "reference": "CPU reference",
    "stage": "Stage, on one core or GPU",
    "kernel": "Harmonics kernel, on one core or GPU",
    "batch": "Batch size, on one core or GPU",
    "encoder": "Encoder",
    "decode": "Decode ceiling, all cores",
    "ceiling": "Host ceiling for one GPU, with no analysis",
    "whole": "Whole run",
}


def _key(row: Row) -> tuple[str, str, str]:
    return row["group"], row["device"], row["name"]


def _rate(row: Row) -> Rate:
    return Rate(*(float(row[field]) for field in ("median", "lowest", "highest")))


def read(path: Path) -> Result:
    try:
        result = json.loads(path.read_bytes())
        if result["format"] > FORMAT:
            raise UsageError(f"{path} comes from a newer gpuprof: upgrade to compare with it")
        result["rates"] = {_key(row): _rate(row) for row in result["rates"]}
    except UsageError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{path} is not a result of `gpuprof bench`: {error!r}") from None
    return result


def limit(rows: list[Row]) -> str:
    """What to improve first: decoding, the host's other work, or the slowest stage."""
    slowest = min((row for row in rows if row["group"] == "stage"), key=lambda row: row["median"])
    decoding = next(row for row in rows if row["group"] == "decode" and "flac" in row["name"])
    in_memory, from_files = (row["median"] for row in rows if row["group"] == "whole")
    if decoding["median"] < in_memory:
        return "decoding"
    return "reading files and writing rows" if from_files < in_memory / 2 else slowest["name"]


def is_busy(rows: list[Row]) -> bool:
    """Whether runs of the same work differ so widely that something else must be running."""
    timed = [row for row in rows if row["group"] not in ("reference", "ceiling")]
    return sum(_rate(row).spread > BUSY_SPREAD for row in timed) >= BUSY_SHARE * len(timed)


def print_checks(result: Result) -> None:
    print(f"{result['host']}, {result['date']}")
    print(", ".join(f"{name}: {value or 'none'}" for name, value in result["hardware"].items()))
    print(f"speech: {result['speech']}, features: {' '.join(result['features'])}\n")
    rows = [
        [c["name"], c["device"], f"{c['share']:.2%}", f"{c['required']:.1%}", c["passed"]]
        for c in result["checks"]
    ]
    header = ["Agreement with the reference", "Device", "Share", "Required", "Result"]
    print_table(header, [[*row[:-1], "ok" if row[-1] else "MISMATCH"] for row in rows])


def _change(now: Rate, before: Rate | None) -> str:
    if before is None:
        return "not measured"
    change = now.median / before.median - 1
    apart = now.highest < before.lowest or now.lowest > before.highest
    verdict = (" slower" if change < 0 else " faster") * (apart and abs(change) > NOTABLE_CHANGE)
    return f"{change:+.0%}{verdict}"


def print_rates(result: Result, earlier: Result | None) -> None:
    for group, title in TITLES.items():
        rows = [row for row in result["rates"] if row["group"] == group]
        if not rows:
            continue
        columns = {
            title: [row["name"] for row in rows],
            "Device": [row["device"] for row in rows],
            "Times real time": [_rate(row) for row in rows],
        }
        if all(row.get("peak_bytes") for row in rows):
            columns["Peak GPU memory"] = [f"{row['peak_bytes'] / 1e9:.2f} GB" for row in rows]
        if earlier is not None:
            before = [earlier["rates"].get(_key(row)) for row in rows]
            columns["Against the earlier result"] = list(map(_change, map(_rate, rows), before))
        print_table(list(columns), list(zip(*columns.values(), strict=True)))
    print(
        f"Host ceiling: {result['host_ceiling']:,.0f} times real time. No run can be faster, and "
        "this is not the speed of one."
    )
    print(f"Peak host memory: {result['peak_host_bytes'] / 1e9:.2f} GB")
    print(f"This node is limited by: {result['limit']}")
    for field in ("hardware", "speech", "features") if earlier is not None else ():
        if earlier is not None and earlier.get(field) != result[field]:
            print(f"The earlier result had other {field}: {earlier.get(field)}")


def plot(result: Result, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 5.5), layout="constrained")
    bars, curves = figure.subplots(1, 2, width_ratios=[3, 2])
    rows = result["rates"]
    devices = list(dict.fromkeys(row["device"] for row in rows if row["group"] == "batch"))
    for group in ("stage", "decode", "whole"):
        shown = [r for r in rows if r["group"] == group and r["device"] in (devices[0], "node")]
        spread = [(r["median"] - r["lowest"], r["highest"] - r["median"]) for r in shown]
        names, medians = [r["name"] for r in shown], [r["median"] for r in shown]
        bars.barh(names, medians, xerr=list(zip(*spread, strict=True)), label=TITLES[group])
    bars.set(xscale="log", xlabel="times real time", title=f"Limited by: {result['limit']}")
    bars.invert_yaxis()
    bars.legend(loc="lower right")
    for device in devices:
        sized = [row for row in rows if row["group"] == "batch" and row["device"] == device]
        curves.plot([r["seconds"] for r in sized], [r["median"] for r in sized], "o-", label=device)
    curves.set(xscale="log", xlabel="seconds of audio in a batch", ylabel="times real time")
    curves.set_ylim(bottom=0)
    curves.legend()
    figure.suptitle(", ".join([result["hardware"]["cpu"], *set(result["hardware"]["gpus"])]))
    with atomic(path) as file:
        figure.savefig(file, format="png", dpi=110)
