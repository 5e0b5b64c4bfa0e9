"""What a kernel may call besides arithmetic: branch-free choices, casts and scratch arrays.

A kernel is written for one item. On CUDA and in scalar CPU kernels its values are plain numbers
and the definitions below apply. In a SIMD kernel they are vectors with one item a lane, and
`simd.py` supplies the same operations for those.
"""

from collections.abc import Callable
from typing import Any

type Array = Any
"""A tensor as a kernel sees it. Index it with one number, or lane value, per axis."""

type Value = Any
"""One item's number or truth value."""

type Body = Callable[..., None]

type Scratch = Callable[[int, Any], Array]
"""`scratch(size, dtype)`: an uninitialised one-axis array private to the item.

`size` is a literal or a name bound in the factory, not an expression.
"""


def where(condition: Value, chosen: Value, otherwise: Value) -> Value:
    return chosen if condition else otherwise


def any_lane(condition: Value) -> bool:
    """Whether some item that runs in step with this one meets the condition."""
    return condition


def cast(value: Value, dtype: Any) -> Value:
    return dtype(value)


def fetch(array: Array, start: Value, count: int, scratch: Array) -> None:
    """Copies `count` values of a one-axis array to the front of a scratch array.

    In lanes this is several times as quick as a loop.
    """
    for index in range(count):
        scratch[index] = array[start + index]


def stow(scratch: Array, count: int, array: Array, start: Value) -> None:
    """The reverse of `fetch`."""
    for index in range(count):
        array[start + index] = scratch[index]
