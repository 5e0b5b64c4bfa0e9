"""Metrics in words: the verdict that opens a report, and the cells of its tables."""

from collections.abc import Sequence

from gpuprof.models.systems.system import GENDER
from gpuprof.scoring.metrics import Json

UNITS = {"age": "years", "height": "cm", "shoulder": "cm", "waist": "cm", "weight": "kg"}
EXCUSES = {
    "median": ("median, which also hears no speech", "Skewed labels can explain its lead over the"),
    "gender_mean": (
        "mean of each gender",
        "Telling the genders apart can explain its lead over the pooled",
    ),
}
BY_CHANCE = ", which may be no better than chance"


def with_unit(trait: str, quantity: str = "") -> str:
    unit = f" ({UNITS[trait]})" if trait in UNITS else ""
    return f"{trait} {quantity}".strip() + unit


def headline(by_mode: Json) -> Json:
    """A trait's main cell: every test recording on its own, with the gender predicted."""
    return by_mode["predicted_gender"]["utterance"]["all"]


def unbeaten(cell: Json, rivals: Sequence[str] = ("mean", "median", "gender_mean")) -> str | None:
    """The first guess on which the model does not improve by more than chance."""
    return next((name for name in rivals if name in cell and not cell[name]["beaten"]), None)


def verdict(scores: Json) -> list[str]:
    """A sentence for each trait on which the model does no better than a guess."""
    sentences = []
    for trait, by_mode in scores["traits"].items():
        cell = headline(by_mode)
        if (rival := unbeaten(cell)) == "mean":
            chance = " by more than chance" if cell["mean"]["gain"] > 0 else ""
            sentences.append(
                f"The model does not beat the training mean{chance} for {trait}: "
                f"{_against(trait, cell, 'mean')}."
            )
        elif rival:
            guess, cause = EXCUSES[rival]
            sentences.append(
                f"For {trait} the model does not clearly beat the training {guess}: "
                f"{_against(trait, cell, rival)}. {cause} mean's {cell['mean']['mae']:.2f}."
            )
    return sentences + [
        f"For {trait} the model does not clearly beat a guess: {_balanced(cell)}."
        for trait, cell in scores["classes"].items()
        if trait != GENDER and not cell["beats_chance"]
    ]


def findings(scores: Json) -> list[str]:
    """A sentence for each trait that draws no verdict, and one for gender."""
    sentences = [
        f"For {trait} the model beats the training mean: {_against(trait, headline(own), 'mean')}."
        for trait, own in scores["traits"].items()
        if not unbeaten(headline(own))
    ]
    for trait, cell in scores["classes"].items():
        if trait == GENDER:
            share, doubt = percent(cell["accuracy"]), "" if cell["beats_chance"] else BY_CHANCE
            sentences.append(
                f"Gender is right in {share} of {cell['utterances']:,} recordings{doubt}."
            )
        elif cell["beats_chance"]:
            sentences.append(f"For {trait} the model beats a guess: {_balanced(cell)}.")
    return sentences


def _balanced(cell: Json) -> str:
    own, chance = percent(cell["balanced_accuracy"]), percent(cell["chance"])
    return f"its balanced accuracy is {own} against {chance} ({_test(cell['p'])})"


def _against(trait: str, cell: Json, rival: str) -> str:
    error = f"{cell['mae']:.2f} {UNITS.get(trait, '')}".strip()
    own = cell[rival]
    return f"its mean absolute error is {error} against {own['mae']:.2f} ({_test(own['p'])})"


def _test(p: float | None) -> str:
    return "too few speakers for a test" if p is None else f"p {'= ' * (p >= 0.001)}{p_value(p)}"


def p_value(p: float | None) -> str | None:
    return None if p is None else "< 0.001" if p < 0.001 else f"{p:.3f}"


def percent(fraction: float | None) -> str | None:
    return None if fraction is None else f"{100 * fraction:.1f}%"


def with_interval(value: float, interval: list[float] | None) -> str:
    return f"{value:.2f}" + (f" ({interval[0]:.2f} to {interval[1]:.2f})" if interval else "")


def dig(tree: Json, *keys: str) -> "float | None":
    """The value at the end of `keys`, or None where a branch is missing."""
    for key in keys[:-1]:
        tree = tree.get(key, {})
    return tree.get(keys[-1])
