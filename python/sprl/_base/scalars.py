"""Checks on single values."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Collection
from typing import Any

import numpy as np

_COMPARISONS = {
    "above": operator.gt,
    "at_least": operator.ge,
    "below": operator.lt,
    "at_most": operator.le,
}


def check_number(name: str, value: Any, **bounds: float) -> float:
    """`bounds` are among above, at_least, below and at_most. Infinity needs at_most=inf."""
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    if not all(_COMPARISONS[word](value, bound) for word, bound in bounds.items()):
        limits = [f"{w.replace('_', ' ')} {b:g}" for w, b in bounds.items() if math.isfinite(b)]
        raise ValueError(f"{name} must be {' and '.join(limits)}, not {value}.")
    if not math.isfinite(value) and "at_most" not in bounds:
        raise ValueError(f"{name} must be finite, not {value}.")
    return float(value)


def check_count(name: str, value: Any, at_least: int, at_most: float = math.inf) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool):
        raise TypeError(f"{name} must be a whole number, not {value!r}.")
    check_number(name, value, at_least=at_least, at_most=at_most)
    return int(value)


def check_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def check_choice(name: str, value: Any, choices: Collection[Any]) -> Any:
    if not isinstance(value, str | bool | np.bool_) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return next(choice for choice in choices if choice == value)
