"""The command line: arguments, messages and exit statuses. It imports little, for `--help`."""

import argparse
import gc
import os
import re
import resource
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from gpuprof import __version__
from gpuprof.errors import GpuprofError, UsageError
from gpuprof.help import COMMANDS, described, epilogue
from gpuprof.messages import messages_on_stderr

FAILED, BAD_USAGE = 1, 2
OVERRIDE = re.compile(r"[+~]{0,2}(hydra/[\w/]+|[A-Za-z_][\w.]*)=", re.ASCII)

INPUT = "an audio file, folder, manifest, archive, corpus or URL; or a setting as KEY=VALUE"
TABLE = "a .parquet, .csv, .tsv or .jsonl file, or - for CSV on stdout"
MODEL = "best (the default), classic, or a model's folder"
OPTIONS = ("model", "output", "plot", "compare")
"""They may also be written as settings are."""
SWITCHES = ("overwrite", "allow_urls", "cache", "remove_hum")
TABULATING = ("profile", "extract", "tracks")
LONG_OPTION = re.compile(r"--[A-Za-z][\w.-]*", re.ASCII)


class Parser(argparse.ArgumentParser):
    def __init__(self, description: str, command: str | None = None) -> None:
        name, layout = f"gpuprof {command or ''}".strip(), argparse.RawDescriptionHelpFormatter
        super().__init__(name, description=description, formatter_class=layout)
        self.command = command
        self.options = {"--help"}

    def add(self, *names: str, **options: Any) -> None:
        self.options.update(names)
        self.add_argument(*names, **options)

    def format_help(self) -> str:
        self.epilog = self.command and epilogue(self.command)
        return super().format_help()


def _top_parser() -> Parser:
    listed = "".join(f"  {name:<12}{command.summary}\n" for name, command in COMMANDS.items())
    parser = Parser(
        "Acoustic features and speaker profiles for speech corpora, on a GPU or CPU.\n\n"
        f"commands:\n{listed}\nStart with gpuprof demo, or gpuprof audit FOLDER -o audit."
    )
    parser.add("command", choices=COMMANDS, metavar="COMMAND", help="takes --help too")
    parser.add("--version", action="version", version=f"gpuprof {__version__}")
    return parser


def _command_parser(command: str) -> Parser:
    parser = Parser(COMMANDS[command].summary, command)
    add = parser.add
    if command == "settings":
        add("words", nargs="*", metavar="WORD", help="list only the settings that mention it")
    elif command in ("demo", "fetch"):
        add("words", nargs="*", metavar="KEY=VALUE", help="a setting")
    elif command in ("audit", "train", "evaluate", "experiment"):
        add("words", nargs="*", metavar="CORPUS", help=INPUT)
        add("-o", "--output", metavar="DIR", required=True, help="the folder to write")
    else:
        add("words", nargs="*", metavar="INPUT", help=INPUT)
        written = {"profile": f"{TABLE}; without it, a table is printed", "bench": "a .json file"}
        needed = command == "extract"
        add("-o", "--output", metavar="FILE", required=needed, help=written.get(command, TABLE))
    if command in ("profile", "audit", "evaluate", "fetch"):
        add("--model", metavar="NAME|DIR", help=MODEL)
    if command == "extract":
        add("--model", metavar="NAME|DIR", help="gives fstats another UBM than the default")
    if command == "tracks":
        add("--plot", metavar="PNG", help="draw the first recordings; -o is then optional")
    if command == "experiment":
        add("-m", "--multirun", action="store_true", help="try each value of KEY=A,B,C")
    if command == "bench":
        add("--compare", metavar="OLD.json", help="compare with an earlier result")
    return parser


def parse(words: Sequence[str]) -> argparse.Namespace:
    """The command, its options, its `inputs` and its `overrides`."""
    command = _top_parser().parse_args(words[:1]).command
    parser = _command_parser(command)
    arguments = parser.parse_intermixed_args([*_respelt(words[1:], parser)])
    arguments.command, arguments.inputs, arguments.overrides = command, [], []
    for word in arguments.words:
        is_setting = OVERRIDE.match(word) and not os.path.lexists(word)
        (arguments.overrides if is_setting else arguments.inputs).append(word)
    most = {"demo": 0, "fetch": 0, "bench": 1, "settings": 1}.get(command)
    if most is not None and len(arguments.inputs) > most:
        parser.error(f"unexpected argument {arguments.inputs[most]!r}")
    if most is None and not arguments.inputs:
        hint = f" (no such file: {arguments.overrides[0]})" if arguments.overrides else ""
        parser.error(f"an input is needed{hint}")
    if command == "tracks" and not (arguments.output or arguments.plot):
        parser.error("give -o FILE, --plot PNG or both")
    if getattr(arguments, "output", None) == "-" and command not in TABULATING:
        parser.error(f"-o - is for the tables of {', '.join(TABULATING)}")
    return arguments


def _respelt(words: Sequence[str], parser: Parser) -> Iterator[str]:
    """`model=classic` as an option, and `--device cpu` as a setting."""
    waiting = deque(words)
    while waiting and (word := waiting.popleft()) != "--":
        key, is_pair, value = word.partition("=")
        is_option = any(option.startswith(key) for option in parser.options)
        if is_pair and key in OPTIONS and f"--{key}" in parser.options:
            yield word if os.path.lexists(word) else f"--{word}"
        elif LONG_OPTION.fullmatch(key) and not is_option:
            name = key[2:].replace("-", "_")
            if not is_pair:
                following = waiting[0] if waiting else "--"
                is_switch = name in SWITCHES and following not in ("true", "false")
                value = "true" if is_switch or following.startswith("--") else waiting.popleft()
            yield f"{name}={value}"
        else:
            yield word
    yield from ["--", *waiting] if waiting else ()


def main(words: Sequence[str] | None = None) -> int:
    """Runs one command and returns its exit status."""
    try:
        arguments = parse(sys.argv[1:] if words is None else words)
    except SystemExit as exit:
        return int(exit.code or 0)
    if words is None:
        _spare_a_ulimit()
    try:
        if arguments.command == "settings":
            word = next(iter(arguments.inputs), "")
            print(described(word=word) or f"No setting mentions {word!r}.", flush=True)
            return 0
        with messages_on_stderr():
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
        resumes = arguments.command in (*TABULATING, "audit") and arguments.output not in (
            None,
            "-",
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
