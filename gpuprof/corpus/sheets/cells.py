"""One cell's text to its value. A cell that cannot be taken at its word raises `ValueError`."""

import math
import re
import unicodedata
from typing import NamedTuple

from gpuprof.audio.limits import MAX_CHANNELS
from gpuprof.units import Seconds

MISSING = {"na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", "nil", "unknown", "missing"}
GENDERS = {
    **dict.fromkeys(("f", "female", "woman", "girl", "w", "feminine", "female_feminine"), "female"),
    **dict.fromkeys(("m", "male", "man", "boy", "masculine", "male_masculine"), "male"),
    **dict.fromkeys(
        ("other", "o", "x", "u", "d", "diverse", "nb", "nonbinary", "non-binary"), None
    ),
    **dict.fromkeys(("intersex", "transgender", "do_not_wish_to_say", "prefer not to say"), None),
}
SPLITS = {
    **dict.fromkeys(("train", "training", "trn"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev", "devel", "development"), "validation"),
    **dict.fromkeys(("test", "testing", "tst", "eval", "evaluation"), "test"),
}
_DECADES = ("twenties", "thirties", "forties", "fifties", "sixties", "seventies", "eighties")
AGE_WORDS = {
    **{"teens": 17, "fourties": 45, "nineties": 95},  # Common Voice spells it so.
    **{word: 25 + 10 * index for index, word in enumerate(_DECADES)},
    **{f"{decade}s": decade + 5 for decade in range(20, 100, 10)},
}
INCH, FOOT, POUND = 2.54, 30.48, 0.45359237


def _units(factors: dict[str, float]) -> dict[str, float]:
    return {name: factor for names, factor in factors.items() for name in names.split()}


LENGTHS = _units(
    {
        "cm centimetres centimeters": 1,
        "mm": 0.1,
        "m metres meters": 100,
        'in inch inches "': INCH,
        "ft feet": FOOT,
    }
)
TIMES = _units(
    {"s sec secs second seconds": 1, "ms msec millis milliseconds": 0.001, "min minutes": 60}
)
CHANNELS = {**dict.fromkeys(("a", "l", "left"), 0), **dict.fromkeys(("b", "r", "right"), 1)}


class Measure(NamedTuple):
    """A trait's own unit, its plausible range in that unit, and the factors from other units."""

    unit: str
    lowest: float
    highest: float
    factors: dict[str, float]


MEASURES = {
    "age": Measure("years", 0, 120, _units({"y yr yrs year years yo": 1, "mo months": 1 / 12})),
    "height": Measure("cm", 40, 275, LENGTHS),
    "weight": Measure("kg", 2, 400, _units({"kg kgs kilograms": 1, "lb lbs pounds": POUND})),
    "shoulder": Measure("cm", 10, 100, LENGTHS),
    "waist": Measure("cm", 25, 250, LENGTHS),
}
LARGEST_IN_METRES = 2.75
LARGEST_IN_INCHES = 84

_NUMBER = r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d{1,3})?"
_QUANTITY = re.compile(rf'({_NUMBER}) ?([a-z"]*)\.?')
_FEET_AND_INCHES = re.compile(
    r"""(\d) ?(?:'|ft\.?|feet|foot)[ ,-]*(?:(\d\d?(?:[.,]\d+)?) ?(?:"|''|in\.?|inch|inches)?)?"""
)
_METRES_AND_CENTIMETRES = re.compile(r"([12]) ?m ?(\d\d)")
_GROUPED = re.compile(
    r"[-+]?[1-9]\d{0,2}(?P<mark>[,. '])\d{3}(?:(?P=mark)\d{3})*(?P<rest>[.,]\d+)?"
)
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]\d(?:[.,]\d+)?)")
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u2032\u201c\u201d\u2212", "'''\"\"-")


def plain(cell: str) -> str | None:
    """Lower case, with plain quotes, spaces and digits; None if the cell marks a gap."""
    text = unicodedata.normalize("NFKC", cell).translate(_TYPOGRAPHY).casefold().strip()
    return None if text in MISSING or not text.strip("?-.\u2013\u2014") else text


def gender(text: str) -> str | None:
    if text not in GENDERS:
        raise ValueError("is not a gender: write female or male, or leave it empty")
    return GENDERS[text]


def split(text: str) -> str:
    if (side := split_named(text)) is None:
        raise ValueError("is not a split: write train, validation or test")
    return side


def split_named(name: str) -> str | None:
    """By the first word of a cell or a folder's name, as in `train-clean-100` or `eval92`."""
    return SPLITS.get(re.split(r"[\W\d_]", name.lower())[0])


def channel(text: str) -> int:
    """Counted from 0."""
    digits = text.removesuffix(".0")
    if text not in CHANNELS and not (digits.isdecimal() and int(digits) < MAX_CHANNELS):
        raise ValueError("is not a channel: write 0 or A for the first, 1 or B for the second")
    return CHANNELS[text] if text in CHANNELS else int(digits)


class AmbiguousError(ValueError):
    """A number, but it is not clear which."""


def number(text: str, decimal_mark: str | None) -> float:
    """`decimal_mark` settles `1,234` and `1.234`. Without it the first is ambiguous."""
    if grouped := _GROUPED.fullmatch(text):
        mark = grouped["mark"]
        if grouped["rest"] or text.count(mark) > 1 or mark not in ",.":
            text = text.replace(mark, "")
        elif mark != (decimal_mark or "."):
            raise AmbiguousError("may have a decimal or a thousands mark: write it as 1234.5")
    if not re.fullmatch(_NUMBER, text) or not math.isfinite(value := float(text.replace(",", "."))):
        raise ValueError("is not a number")
    return value


def _quantity(text: str, unit: str, factors: dict[str, float]) -> tuple[float, str]:
    """The number, and its unit from the cell or else the header. The comma is a decimal one."""
    match = _QUANTITY.fullmatch(text)
    if not match:
        raise ValueError("is not a number")
    unit = match[2] or unit
    if unit and unit not in factors:
        raise ValueError(f"is in {unit!r}, which is not one of {', '.join(factors)}")
    return float(match[1].replace(",", ".")), unit


def measure(text: str, trait: str, unit: str) -> float:
    """An age or body measure in years, cm or kg. `unit` is the header's, or empty."""
    known = MEASURES[trait]
    if trait == "age" and text in AGE_WORDS:
        return AGE_WORDS[text]
    if trait == "height" and (match := _FEET_AND_INCHES.fullmatch(text)):
        inches = float((match[2] or "0").replace(",", "."))
        if inches >= 12:
            raise ValueError("has 12 inches or more")
        value = (12 * int(match[1]) + inches) * INCH
    elif trait == "height" and (match := _METRES_AND_CENTIMETRES.fullmatch(text)):
        value = int(match[1] + match[2])
    else:
        value, unit = _quantity(text, unit, known.factors)
        if not unit and known.unit == "cm" and value <= LARGEST_IN_METRES:
            unit = "m"
        if trait == "height" and (
            known.factors[unit] == FOOT if unit else value <= LARGEST_IN_INCHES
        ):
            raise ValueError(
                "may be feet, inches or neither: write 5'11\" or 180 cm, or head the column "
                "'height (in)'"
            )
        value *= known.factors.get(unit, 1)
    if not known.lowest <= value <= known.highest:
        raise ValueError(f"is outside {known.lowest} to {known.highest} {known.unit}")
    return round(value, 9)


def age_span(text: str) -> float:
    return 6 if text == "teens" else 10 if text in AGE_WORDS else 0


def seconds(text: str, unit: str, decimal_mark: str | None) -> Seconds:
    if match := _CLOCK.fullmatch(text):
        return 3600 * int(match[1] or 0) + 60 * int(match[2]) + float(match[3].replace(",", "."))
    digits, suffix = re.fullmatch(r"(.*?) ?([a-z]*)", text, re.DOTALL).groups()  # type: ignore[union-attr]
    if (suffix or unit or "s") not in TIMES:
        raise ValueError("is not a time in seconds")
    return number(digits, decimal_mark) * TIMES[suffix or unit or "s"]
