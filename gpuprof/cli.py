"""The command line: arguments, messages and exit statuses. It imports little, for `--help`."""

import argparse
import gc
import logging
import os
import re
import resource
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

from gpuprof import __version__
from gpuprof.errors import GpuprofError, UsageError

FAILED, BAD_USAGE = 1, 2
OVERRIDE = re.compile(r"[+~]{0,2}(hydra/[\w/]+|[A-Za-z_][\w.]*)=", re.ASCII)

COMMANDS = {
    "profile": "estimate gender, age and other traits",
    "audit": "report who is in a corpus, what is wrong with it and what to keep",
    "extract": "write acoustic features",
    "tracks": "write speech, pitch and formants for each 10 ms frame",
    "train": "train a model on labelled speech",
    "evaluate": "score a model on labelled speech, with a report",
    "experiment": "split, train and evaluate; sweep settings with -m",
    "bench": "check, then time, this machine",
    "demo": "run the whole job on synthetic voices",
    "fetch": "download what a model needs, to use it offline later",
}
INPUT = "an audio file, folder, manifest or corpus; or a setting as KEY=VALUE"
TABLE = "a .parquet, .csv or .jsonl file"
MODEL = "best (the default), classic, or a model's folder"
SETTINGS = """\
settings, as KEY=VALUE after any command:
  features=NAME   kalluri (formants, harmonics, fstats), jaid (egemaps, functionals, voice),
                  any one of those streams, or embedding
  system=NAME     kalluri, jaid or fusion
  device=NAME     auto, cpu, cuda, cuda:N, or all for every GPU
  labels=FILE     a table of labels by speaker or file
  match=RULE      how it names recordings: file, speaker, name, folder or top
  traits=[A,B]    the labels to learn besides gender
  keep=[A,B]      input columns to carry to the output, or keep=all
  pool=speaker    one profile for each speaker
  shard=I/N       the I-th of N parts of the corpus, from 0
  engine=ray      run on a Ray cluster
  overwrite=true  compute a finished output again, and keep no copy of it

exit status: 0 all rows ok, 3 some rows not ok, 2 bad usage, 1 anything else
"""


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str, epilog: str = SETTINGS) -> None:
        layout = argparse.RawDescriptionHelpFormatter
        super().__init__(prog, description=description, epilog=epilog, formatter_class=layout)


def _top_parser() -> Parser:
    listed = "".join(f"  {name:<12}{summary}\n" for name, summary in COMMANDS.items())
    description = "Acoustic features and speaker profiles for speech corpora, on a GPU or CPU."
    parser = Parser("gpuprof", f"{description}\n\ncommands:\n{listed}")
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="takes --help too")
    parser.add_argument("--version", action="version", version=f"gpuprof {__version__}")
    return parser


def _command_parser(command: str) -> Parser:
    parser = Parser(f"gpuprof {command}", COMMANDS[command])
    add = parser.add_argument
    if command in ("demo", "fetch"):
        add("words", nargs="*", metavar="KEY=VALUE", help="a setting")
    elif command in ("audit", "train", "evaluate", "experiment"):
        add("words", nargs="*", metavar="CORPUS", help=INPUT)
        add("-o", "--output", metavar="DIR", required=True, help="the folder to write")
    else:
        add("words", nargs="*", metavar="INPUT", help=INPUT)
        written = {"profile": f"{TABLE}; without it, a table is printed", "bench": "a .json file"}
        needed = command not in written
        add("-o", "--output", metavar="FILE", required=needed, help=written.get(command, TABLE))
    if command in ("profile", "audit", "evaluate", "fetch"):
        add("--model", metavar="NAME|DIR", help=MODEL)
    if command == "extract":
        add("--model", metavar="NAME|DIR", help="gives fstats its UBM; by default classic")
    if command == "tracks":
        add("--plot", metavar="PNG", help="also draw the first recordings")
    if command == "experiment":
        add("-m", "--multirun", action="store_true", help="try each value of KEY=A,B,C")
    if command == "bench":
        add("--compare", metavar="OLD.json", help="compare with an earlier result")
    return parser


def parse(words: Sequence[str]) -> argparse.Namespace:
    """The command, its options, its `inputs` and its `overrides`."""
    command = _top_parser().parse_args(words[:1]).command
    parser = _command_parser(command)
    arguments = parser.parse_intermixed_args(words[1:])
    arguments.command, arguments.inputs, arguments.overrides = command, [], []
    for word in arguments.words:
        is_setting = OVERRIDE.match(word) and not os.path.lexists(word)
        (arguments.overrides if is_setting else arguments.inputs).append(word)
    most = {"demo": 0, "fetch": 0, "bench": 1}.get(command)
    if most is not None and len(arguments.inputs) > most:
        parser.error(f"unexpected argument {arguments.inputs[most]!r}")
    if most is None and not arguments.inputs:
        hint = f" (no such file: {arguments.overrides[0]})" if arguments.overrides else ""
        parser.error(f"an input is needed{hint}")
    return arguments


def main(words: Sequence[str] | None = None) -> int:
    """Runs one command and returns its exit status."""
    try:
        arguments = parse(sys.argv[1:] if words is None else words)
    except SystemExit as exit:
        return int(exit.code or 0)
    if words is None:
        _spare_a_ulimit()
    try:
        with _messages_on_stderr():
            with _uncollected() if words is None else nullcontext():
                from gpuprof.commands import run
            return run(arguments)
    except BrokenPipeError:  # As in `gpuprof profile ... | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except (GpuprofError, OSError) as error:
        print(f"gpuprof: {error}", file=sys.stderr)
        return BAD_USAGE if isinstance(error, UsageError) else FAILED
    except KeyboardInterrupt:
        resumes = (
            arguments.command in ("profile", "audit", "extract", "tracks") and arguments.output
        )
        hint = "; the same command goes on from here" if resumes else ""
        print(f"gpuprof: interrupted{hint}", file=sys.stderr)
        return FAILED


def _spare_a_ulimit() -> None:
    """Arrow's own allocator sets a gigabyte aside, which counts against one even if never used."""
    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_DATA, resource.RLIMIT_AS))
    if any(limit != resource.RLIM_INFINITY for limit in limits):
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


@contextmanager
def _uncollected() -> Iterator[None]:
    """Imports make a great many objects and little garbage: spares the collector walking them."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since a progress bar swaps the stream to keep lines above itself.
        print(self.format(record), file=sys.stderr)


@contextmanager
def _messages_on_stderr() -> Iterator[None]:
    logger, handler = logging.getLogger("gpuprof"), _Messages()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
