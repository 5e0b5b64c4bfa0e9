"""What the commands say about themselves."""

import textwrap
from typing import NamedTuple

WIDTH, KEY_WIDTH = 96, 28
READING = ("labels", "match", "segments", "tier", "allow_urls")
ROWS = ("rows", "window", "hop", "keep")
RUNNING = ("device", "workers", "shard", "engine", "overwrite")
SCORING = ("traits", "analyses.run", "analyses.by", "labels", "match", "device")
CHOICES = {
    "features": "kalluri (the default) or jaid, each three streams; or one stream: egemaps, "
    "gemaps, voice, phonetics, functionals, formants, harmonics, fstats, patches, distilled "
    "or embedding.",
    "system": "kalluri (the default), jaid or fusion; or the recipe of best or classic.",
    "experiment": "kalluri or jaid: the paper's system and all its analyses.",
}
"""The settings that stand for several others."""
STATUSES = "exit status: 0 all rows ok, 3 some rows not ok, 2 bad usage, 1 anything else"


class Command(NamedTuple):
    """Attributes:
    settings: those that its help shows; one that ends in a dot stands for its section.
    """

    summary: str
    examples: tuple[str, ...]
    settings: tuple[str, ...] = ()


COMMANDS = {
    "audit": Command(
        "report who is in a corpus, what is wrong with it and what to keep",
        ("speech/ -o audit", "clips.csv -o audit audit.min_snr=20 'audit.by=[accent]'"),
        ("audit.", *READING, *ROWS, *RUNNING),
    ),
    "profile": Command(
        "estimate gender, age and other traits",
        ("talk.wav", "speech/ -o profiles.csv --model classic", "interview.mp3 rows=voice"),
        ("pool", *ROWS, *READING, *RUNNING),
    ),
    "extract": Command(
        "write acoustic features",
        ("speech/ -o features.parquet features=egemaps", "vowels/ -o - features=phonetics"),
        ("features", "features.streams", "remove_hum", *ROWS, *READING, *RUNNING),
    ),
    "tracks": Command(
        "write speech, pitch and formants for each 10 ms frame",
        ("talk.wav --plot talk.png", "talk.wav -o talk.tsv features=phonetics"),
        ("features", "features.pitch.", "features.formants.", "remove_hum", *READING, "device"),
    ),
    "train": Command(
        "train a model on labelled speech",
        ("TIMIT/ -o model", "speech/ labels=people.xlsx -o model 'traits=[age,accent]'"),
        ("system", "traits", "system.augment", *READING, "seed", "device", "cache"),
    ),
    "evaluate": Command(
        "score a model on labelled speech, with a report",
        ("clips.csv --model model -o report",),
        SCORING,
    ),
    "experiment": Command(
        "split, train and evaluate; sweep settings with -m",
        ("TIMIT/ -o report experiment=kalluri", "clips.csv -o sweep -m system.svr.C=1,10,100"),
        ("experiment", "system", "folds", "seed", *SCORING),
    ),
    "bench": Command(
        "check, then time, this machine",
        ("-o node.json", "speech/ --compare node.json features=jaid"),
        ("features", "device", "workers"),
    ),
    "demo": Command("train, profile and audit on synthetic voices", ("",), ("device", "seed")),
    "fetch": Command("download what a model needs, to use it offline later", ("--model best",)),
    "settings": Command("list every setting with its meaning", ("", "pitch")),
}


def described(wanted: tuple[str, ...] | None = None, word: str = "") -> str:
    """These settings, or all whose key or meaning has the word, each with its default."""
    from gpuprof.conf.load import as_word
    from gpuprof.conf.meanings import settings

    known = {key: (f"{key}=NAME", meaning) for key, meaning in CHOICES.items()}
    known |= {key: (f"{key}={as_word(default)}", meaning) for key, default, meaning in settings()}
    keys = [key for key, pair in known.items() if word.lower() in " ".join(pair).lower()]
    if wanted is not None:
        keys = [
            k for own in wanted for k in keys if k == own or (own[-1] == "." and k.startswith(own))
        ]
    lines = []
    for head, meaning in map(known.__getitem__, keys):
        first, *rest = textwrap.wrap(meaning, WIDTH - KEY_WIDTH)
        alone = len(head) > KEY_WIDTH - 4
        lines += [f"  {head}"] if alone else [f"  {head:<{KEY_WIDTH - 2}}{first}"]
        lines += [" " * KEY_WIDTH + line for line in [first] * alone + rest]
    return "\n".join(lines)


def epilogue(name: str) -> str:
    command = COMMANDS[name]
    examples = (f"  gpuprof {name} {words}".rstrip() for words in command.examples)
    parts = ["\n".join(["examples:", *examples])]
    if command.settings:
        heading = "settings, with their defaults (gpuprof settings lists all):"
        parts += [f"{heading}\n{described(command.settings)}", STATUSES]
    return "\n\n".join(parts)
